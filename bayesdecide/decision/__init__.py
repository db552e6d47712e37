"""Wiring evidence and a loss into a decision."""
