"""Limits for `decide` and `solve` to keep to, inside the search and for every rule class.

An *action* here may be a list, which counts the units that get any of them. A *group* is a
true-or-false column's name or Series, a function of the units, or a dict such as
``{"site": "east", "age": slice(18, 25)}``. Shares and amounts per unit use the units' weights; counts
and totals are of the rows themselves. A limit's *shadow price* is the loss that relaxing it would save.
"""

from bayesdecide.constraints.base import Constraint
from bayesdecide.constraints.standard import Budget, Capacity, Eligible, Floor, OutcomeLimit, Parity
from bayesdecide.constraints.tails import Downside, Overspend

__all__ = [
    "Budget",
    "Capacity",
    "Constraint",
    "Downside",
    "Eligible",
    "Floor",
    "OutcomeLimit",
    "Overspend",
    "Parity",
]
