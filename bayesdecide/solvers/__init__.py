"""Searching a rule class under limits. The solvers know only tables of losses."""
