"""Judging a policy on logged outcomes, and advising whether to deploy it."""
