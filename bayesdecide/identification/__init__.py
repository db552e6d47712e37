"""What a causal reading of the data rests on: confounders, dropout and overlap."""
