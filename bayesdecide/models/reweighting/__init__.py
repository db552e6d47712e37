"""Turning the draws under one prior into draws under another, by importance weights."""
