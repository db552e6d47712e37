"""The best choices for every budget at once (the multi-arm Qini path of Sverdrup et al. 2025).

A unit's actions that are ever worth their cost lie on the lower convex hull of loss against cost. Moving
along it is a step, and the best use of any budget takes all units' steps in order of gain per cost.
"""

from typing import NamedTuple

import numpy as np


class Path(NamedTuple):
    """Each unit's cheapest action, and the steps from there in order, with what each adds."""

    start: np.ndarray
    unit: np.ndarray
    before: np.ndarray
    after: np.ndarray
    spend: np.ndarray
    gain: np.ndarray


def path_of(risk: np.ndarray, cost: np.ndarray, allowed: np.ndarray, baseline: int) -> Path:
    """Return the path for (action, unit) tables."""
    cheapest = allowed & (cost == np.where(allowed, cost, np.inf).min(axis=0))
    start = np.where(cheapest, risk, np.inf).argmin(axis=0)
    unit, steps = np.arange(len(start)), []
    start[cheapest[baseline] & (risk[baseline] == risk[start, unit])] = baseline
    now, last = start, np.full(len(start), np.inf)
    while True:
        spend, gain = cost[:, unit] - cost[now, unit], risk[now, unit] - risk[:, unit]
        rates = np.divide(
            gain, spend, out=np.zeros(gain.shape), where=allowed[:, unit] & (spend > 0)
        )
        after, moving = rates.argmax(axis=0), np.flatnonzero(rates.max(axis=0) > 0)
        after, unit = after[moving], unit[moving]
        # Rounding must not reorder a unit's steps.
        last = np.minimum(last[moving], rates[after, moving])
        steps.append((last, unit, now[moving], after, spend[after, moving], gain[after, moving]))
        if len(unit) == 0:
            break
        now = after
    rate, *columns = map(np.concatenate, zip(*steps, strict=True))
    order = np.argsort(-rate, kind="stable")
    return Path(start, *(column[order] for column in columns))
