"""The built-in causal response model, its samplers and its posterior."""
