"""The best choices for every budget at once (the multi-arm Qini path of Sverdrup et al. 2025).

A unit's actions that are ever worth their cost lie on the lower convex hull of loss against cost. Moving
along it is a step, and the best use of any budget takes all units' steps in order of gain per cost.
"""

from typing import NamedTuple

import numpy as np


class Path(NamedTuple):
    """Each unit's cheapest action, and the steps from there in order.

    A step moves one `unit` from the action `before` to the action `after`, and adds `spend` and `gain`.
    """

    start: np.ndarray
    unit: np.ndarray
    before: np.ndarray
    after: np.ndarray
    spend: np.ndarray
    gain: np.ndarray


def path_of(risk: np.ndarray, cost: np.ndarray, allowed: np.ndarray, baseline: int) -> Path:
    """Return the path for (action, unit) tables."""
    start = _cheapest_actions(risk, cost, allowed, baseline)
    units = np.arange(len(start))  # those that may have another step
    current = start
    last_rate = np.full(len(start), np.inf)
    steps = []
    while True:
        spend = cost[:, units] - cost[current, units]
        gain = risk[current, units] - risk[:, units]
        is_step = allowed[:, units] & (spend > 0)
        rates = np.divide(gain, spend, out=np.zeros(gain.shape), where=is_step)
        moving = np.flatnonzero(rates.max(axis=0) > 0)
        after = rates.argmax(axis=0)[moving]
        units = units[moving]
        # Rounding must not reorder a unit's steps.
        last_rate = np.minimum(last_rate[moving], rates[after, moving])
        steps.append(
            (last_rate, units, current[moving], after, spend[after, moving], gain[after, moving])
        )
        if len(units) == 0:
            break
        current = after
    rate, *fields = map(np.concatenate, zip(*steps, strict=True))
    order = np.argsort(-rate, kind="stable")
    return Path(start, *(values[order] for values in fields))


def _cheapest_actions(
    risk: np.ndarray, cost: np.ndarray, allowed: np.ndarray, baseline: int
) -> np.ndarray:
    """Return each unit's cheapest allowed action. Ties go to the least risk, and then to the baseline."""
    is_cheapest = allowed & (cost == np.where(allowed, cost, np.inf).min(axis=0))
    actions = np.where(is_cheapest, risk, np.inf).argmin(axis=0)
    least_risk = risk[actions, np.arange(len(actions))]
    actions[is_cheapest[baseline] & (risk[baseline] == least_risk)] = baseline
    return actions
