"""What each outcome and action would lose. Smaller is better.

Wherever a loss takes an *amount* (a cost, a target, a threshold), it may be

- a number;
- the name of a column of the units, or a Series on their index;
- a dict from action to any of those, or a DataFrame with a column per action;
- a function of the action.

A cost must say which action it belongs to, and actions that it leaves out cost nothing.
With several outcomes, ``value`` is a dict from each outcome's name to its amount.
Any function ``loss(outcome, action, units)`` is a loss too.
"""

from bayesdecide.losses.base import Loss
from bayesdecide.losses.standard import (
    AsymmetricLinear,
    ExponentialUtility,
    Linex,
    MissThreshold,
    NetBenefit,
    PowerUtility,
    Quadratic,
)

__all__ = [
    "AsymmetricLinear",
    "ExponentialUtility",
    "Linex",
    "Loss",
    "MissThreshold",
    "NetBenefit",
    "PowerUtility",
    "Quadratic",
]
