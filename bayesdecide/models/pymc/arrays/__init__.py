"""How the arrays in a user's model come from the table, so that new units can be given theirs."""
