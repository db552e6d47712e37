"""From evidence and a loss to a decision.

`decide` gathers its arguments in a `DecisionSpec`. The evidence's kind picks a `Problem` from
``problems/``, which is solved and then summarised as a `Decision` from ``results/``.
"""
