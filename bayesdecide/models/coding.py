"""How the action enters a response."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Coding:
    """The weight of the baseline and of each effect under each logged action.

    Attributes
    ----------
    codes : (action, function)
    varying : int
        How many of the effects depend on the features.
    pools_levels : bool
        Whether the effects are many enough to learn the size of their constants.
    """

    codes: np.ndarray
    varying: int
    pools_levels: bool


def code_actions(count: int) -> Coding:
    """Give each action its own effect, scaled so that two actions differ by one effect's prior.

    No action is the reference. A feature that matters under one action alone then costs one
    coefficient, whichever action that is, and is estimated from that action's rows alone.
    """
    return Coding(np.column_stack([np.ones(count), np.eye(count) / np.sqrt(2)]), count, count > 4)
