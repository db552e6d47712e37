"""Whether a rule keeps its limits on rows other than those that it was found for.

A rule's use of a limit needs no outcome, so it is counted on every row of the table. A rule that just
fills a limit passes it on half of all new tables, so an excess is read in three ways:

    kept       there is none, or it is both small and within sampling error
    broken     it is beyond sampling error
    undecided  it is within sampling error, but not small

Few rows therefore widen only the undecided range, in which nothing is deployed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.typing import NAType

from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.data.choices import Choice
from bayesdecide.messages.text import listing, number
from bayesdecide.policies.base import Policy
from bayesdecide.policies.limit_use import readings

# The standard errors are those of these rows. The allowance is wide because a rule that just fills a limit
# also has the sampling error of the rows that it was found for.
_MOST_STANDARD_ERRORS = 3.5
_SMALL_EXCESS = 0.05  # as a fraction of the limit: the most that is let pass as sampling error
_ROUNDING = 1e-9  # relative to the terms of a total


class Use(NamedTuple):
    """Sums over units of what they use of a linear limit, averaged over any lottery between actions."""

    total: float
    squares: float
    magnitude: float  # of the total's terms, which sets its rounding error

    @classmethod
    def of(cls, probabilities: np.ndarray, usage: np.ndarray) -> Use:
        """Take (action, unit) tables."""
        terms = probabilities * usage
        return cls(
            total=float(terms.sum()),
            squares=float((terms * usage).sum()),
            magnitude=float(np.abs(terms).sum()),
        )

    def excess(self, bound: float) -> float:
        """Return by how much the total passes a bound, beyond rounding."""
        return self.total - bound - _ROUNDING * self.magnitude


def scaled_constraints(policy: Any, rows: int) -> tuple[Constraint, ...]:
    """Return a policy's limits, with counts and totals in proportion to so many rows."""
    if not isinstance(policy, Policy):
        return ()
    ratio = rows / (policy._units or rows)
    return tuple(constraint.scaled(ratio) for constraint in policy.constraints)


def check_limits(
    constraints: tuple[Constraint, ...], choice: Choice, population: Population
) -> pd.DataFrame:
    """Measure each limit, and say whether it is ``kept``. That is missing where the rows cannot tell."""
    n_units = len(population.units)
    probabilities = np.broadcast_to(choice.table(), (choice.actions, n_units))
    table = readings(constraints, probabilities, population, strict=False)
    table.loc[table["use"].isna(), "kept"] = pd.NA
    for index, constraint in enumerate(constraints):
        is_exceeded = table["kept"].iloc[index] is np.False_
        if not is_exceeded:
            continue
        limits = constraint.limits(population)
        if limits:
            uses = [Use.of(probabilities, limit.table(population)) for limit in limits]
            kept = judge_uses(uses, bounds=[limit.bound for limit in limits], n_units=n_units)
            table.iloc[index, table.columns.get_loc("kept")] = kept
    return table


def judge_uses(uses: Sequence[Use], *, bounds: Sequence[float], n_units: int) -> bool | NAType:
    """Return True if a constraint's linear limits are kept, False if one is broken, and else NA."""
    excess = np.array([use.excess(bound) for use, bound in zip(uses, bounds, strict=True)])
    variance = np.array([max(use.squares - use.total**2 / n_units, 0) for use in uses])
    if (excess > _MOST_STANDARD_ERRORS * np.sqrt(variance)).any():
        return False
    return True if (excess <= _SMALL_EXCESS * np.abs(bounds)).all() else pd.NA


def broken_limits(limits: pd.DataFrame) -> list[str]:
    """Name the limits that could be measured, and were not kept."""
    return limits.index[~limits["kept"].fillna(True)].tolist()


def limit_doubts(constraints: Sequence[Constraint], limits: pd.DataFrame) -> list[str]:
    """Give a sentence for each limit that these rows leave open, and that other rows could settle."""
    doubts = []
    for constraint, use, kept in zip(constraints, limits["use"], limits["kept"], strict=True):
        if kept is not pd.NA:
            continue
        if not np.isnan(use):
            doubts.append(
                f"on these rows the use is {number(use)}, against the limit that {constraint}, "
                "and they are too few to tell whether that is chance."
            )
        elif constraint.columns and not isinstance(constraint, TailLimit):
            doubts.append(
                f"these rows cannot measure the limit that {constraint}, which needs "
                f"{listing(constraint.columns)}."
            )
    return doubts
