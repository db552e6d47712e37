"""One search for each class of rules."""
