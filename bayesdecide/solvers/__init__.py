"""Searching a rule class under limits. The solvers know only tables of losses.

`solve` is the public entry. It states a `SearchProblem`, which `driver` solves in up to three steps:

1. `column_generation` finds the limits' prices, a lower bound and the best mixture of rules. Its
   master problem is in `prices` for a table of losses, and in `minimax` for a worst case.
2. The class's own search, from `searches`, finds the best single rule within the limits.
3. For a worst case, `single_rule` repeats that search with cutting planes.
"""
