"""Writing support and eligibility into a problem's costs and uses, so that no search need know of them."""

import numpy as np

from bayesdecide.rules.classes import Unrestricted
from bayesdecide.solvers.search_problem import SearchProblem, open_to
from bayesdecide.solvers.search_state import ROUNDING, SearchState

# Uses count as whole cents if they are within a tolerance of them, and the largest is in this range.
# Below it they would all round to nothing, and above it a float soon cannot tell cents apart.
_CENT_TOLERANCE = 1e-9
_MIN_AMOUNT = 1e-3
_MAX_AMOUNT = 1e12


def search_state_of(
    search_problem: SearchProblem, cost: np.ndarray, forbidding: float, tighten: bool = True
) -> SearchState:
    """Return the state from which to search for an (action, unit) table of costs.

    An unrestricted rule is barred from what is unsupported or ineligible. A readable rule may be unable
    to avoid those, so it is charged `forbidding` for each unsupported choice, and an ineligible one has
    the baseline's cost and use. `tighten` rounds the bounds down, which is wrong for a mixture.
    """
    supported = search_problem.supported
    eligible = search_problem.eligible
    usage = search_problem.usage
    bounds = search_problem.bounds
    if isinstance(search_problem.rule, Unrestricted):
        cost = np.where(open_to(supported, eligible), cost, np.inf)
    else:
        if not supported.all():
            cost = cost + np.where(supported, 0.0, forbidding or 1.0)
        if not eligible.all():
            baseline = [search_problem.population.baseline]
            cost = np.where(eligible, cost, cost[baseline])
            usage = np.where(eligible, usage, usage[:, baseline])
    if tighten:
        bounds = np.array([_tightened(*limit) for limit in zip(usage, bounds, strict=True)])
    penalty = getattr(search_problem.rule, "penalty", 0.0) * len(search_problem.population.units)
    return SearchState(cost=cost, usage=usage, bounds=bounds, penalty=penalty)


def _tightened(usage: np.ndarray, bound: float) -> float:
    """Lower a bound to the nearest total that the uses can add up to, and leave room for rounding."""
    amounts = np.abs(usage)
    room = ROUNDING * float(amounts.max(axis=0).sum())
    step = _common_divisor(amounts)
    if step:
        bound = np.floor((bound + room) / step) * step
    return bound + room


def _common_divisor(amounts: np.ndarray) -> float:
    """Return a step of which every amount is a multiple, or zero if none is found."""
    largest = amounts.max()
    if ((amounts == 0) | (amounts == largest)).all():
        return largest
    if not _MIN_AMOUNT < largest < _MAX_AMOUNT:
        return 0.0
    cents = np.round(100 * amounts)
    if np.abs(100 * amounts - cents).max() < _CENT_TOLERANCE * max(1.0, largest):
        return np.gcd.reduce(cents.astype(np.int64), axis=None) / 100
    return 0.0
