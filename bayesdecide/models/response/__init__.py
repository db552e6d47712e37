"""The built-in model of the response to features and action."""
