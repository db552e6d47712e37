"""Whether a rule keeps its limits on rows other than those that it was found for."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Scope
from bayesdecide.core.choices import Choice
from bayesdecide.solvers.policy import Policy
from bayesdecide.solvers.readings import readings

# Standard errors of these rows. A rule that just fills a limit has a sampling error of its own too.
_TOLERANCE = 3.5


def scaled_constraints(policy: Any, rows: int) -> tuple[Constraint, ...]:
    """Return a policy's limits, with counts and totals in proportion to so many rows."""
    if not isinstance(policy, Policy):
        return ()
    return tuple(each.scaled(rows / (policy._units or rows)) for each in policy.constraints)


def check_limits(constraints: tuple[Constraint, ...], choice: Choice, scope: Scope) -> pd.DataFrame:
    """Measure each limit. One is ``kept`` unless it is passed by more than sampling error."""
    table = np.broadcast_to(choice.table(), (choice.actions, len(scope.units)))
    found = readings(constraints, table, scope, strict=False)
    for index, constraint in enumerate(constraints):
        if found["kept"].iloc[index] is np.False_ and (limits := constraint.limits(scope)):
            kept = all(_is_within(table, limit.table(scope), limit.bound) for limit in limits)
            found.iloc[index, found.columns.get_loc("kept")] = kept
    return found


def broken_limits(limits: pd.DataFrame) -> list[str]:
    """Name the limits that could be measured, and were not kept."""
    return limits.index[~limits["kept"].fillna(True)].tolist()


def _is_within(probabilities: np.ndarray, usage: np.ndarray, bound: float) -> bool:
    """Allow for the spread of a unit's use, over the units and over any lottery between actions."""
    mean = (probabilities * usage).sum(axis=0).mean()
    variance = (probabilities * (usage - mean) ** 2).sum(axis=0).mean()
    units = probabilities.shape[1]
    return bool(units * mean <= bound + _TOLERANCE * np.sqrt(units * variance))
