"""Rules that have been found: applying them, and their words, JSON and SQL."""
