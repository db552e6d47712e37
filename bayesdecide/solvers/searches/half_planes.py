"""The best half-plane, exactly.

Any dividing line can be slid until it touches a point on its inner side, so it is enough to turn a line
about each point. That costs a sort per point. Most points are ruled out first, by bounding the cost of
every line that passes through them within each of many narrow ranges of directions.
"""

from collections.abc import Iterator

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.searches.regions import Offer

_SAME_ANGLE = 1e-11  # points this nearly in line are in line; decimals are seldom exact in binary
_BATCH = 16


def better_half_planes(
    x: np.ndarray, offer: Offer, ceiling: float, tolerance: float, clock: Clock
) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Yield ever cheaper half-planes of (unit, 2) points, as their cost, their normal, and who is inside.

    Units with a missing coordinate stay outside.
    """
    known = ~np.isnan(x).any(axis=1)
    if not known.any():
        return
    distinct, point = np.unique(x[known, 0] + 1j * x[known, 1], return_inverse=True)
    points = np.column_stack([distinct.real, distinct.imag])
    change, priced = (
        np.array([np.bincount(point, row[known]) for row in t])
        for t in (offer.change, offer.priced)
    )
    low, high = np.quantile(points, [0.1, 0.9], axis=0)
    spread = np.where(
        high > low, high - low, np.ptp(points, axis=0) + (np.ptp(points, axis=0) == 0)
    )
    shift = offer.shift + offer.priced[0, ~known].sum()
    bounds = _bounds((points - np.median(points, axis=0)) / spread, priced, clock) + shift
    order = np.argsort(bounds, kind="stable")

    def turn(pivot: int) -> tuple[float, np.ndarray]:
        return _turned((points - points[pivot]) / spread, pivot, change, offer)

    for start in range(0, len(order), _BATCH):
        pivots = [
            pivot for pivot in order[start : start + _BATCH].tolist() if bounds[pivot] < ceiling
        ]
        if not pivots:
            return
        clock.show("Searching lines", start / np.count_nonzero(bounds < ceiling))
        for pivot, (value, normal) in zip(
            pivots, clock.map(turn, pivots, 2e-6 * len(points)), strict=True
        ):
            if value < ceiling:
                ceiling, inside = value - tolerance, np.zeros(len(x), bool)
                inside[known] = ((points - points[pivot]) @ (normal / spread) >= 0)[point]
                yield value, normal / spread, inside


def _bounds(points: np.ndarray, priced: np.ndarray, clock: Clock) -> np.ndarray:
    """Return, for each point, a lower bound on the priced cost of any line through it."""
    steps = int(4 * len(points) ** 0.5) + 2
    angles = np.linspace(0, np.pi, steps + 1)
    normals = np.array([np.cos(angles), np.sin(angles)])

    def least(run: np.ndarray) -> np.ndarray:
        bound = np.full(len(points), np.inf)
        for step in run:
            # A normal between two others is a mix of them, so each height lies between its two ends.
            one, other = normals[:, step : step + 2].T @ points.T
            low, high = np.minimum(one, other) - 1e-9, np.maximum(one, other) + 1e-9
            by_low, by_high = low.argsort(), high.argsort()
            low, high, total = low[by_low], high[by_high], np.empty((2, len(points)))
            below = np.pad(priced[:, by_high].cumsum(axis=1), ((0, 0), (1, 0)))
            above = np.pad(priced[::-1, by_low[::-1]].cumsum(axis=1), ((0, 0), (1, 0)))
            total[:, by_low] = below[:, np.searchsorted(high, low)]
            total[:, by_high] += above[:, len(low) - np.searchsorted(low, high, "right")]
            bound = np.minimum(bound, total.min(axis=0))
            clock.check()
        return bound

    runs = np.array_split(np.arange(steps), 8)
    return np.min(clock.map(least, runs, 1e-7 * steps * len(points)), axis=0)


def _turned(
    offsets: np.ndarray, pivot: int, change: np.ndarray, offer: Offer
) -> tuple[float, np.ndarray]:
    """Return the cost and the normal of the best half-plane whose edge passes through one point."""
    angle = np.arctan2(offsets[:, 1], offsets[:, 0]) + _SAME_ANGLE
    on_left, folded = (angle >= 0) & (angle < np.pi), np.mod(angle, np.pi)
    order = np.argsort(folded)
    order = order[order != pivot]
    # As the line turns past a point, that point changes sides.
    ends = (
        np.concatenate([folded[order[-1:]] - np.pi, folded[order]])
        if len(order)
        else np.array([0, np.pi])
    )
    moves = np.pad(change[:, order] * np.where(on_left[order], -1, 1), ((0, 0), (1, 0)))[
        :, : len(ends) - 1
    ]
    left = (change[:, order] @ on_left[order])[:, None] + moves.cumsum(axis=1)
    sides = left + change[:, [pivot]], change.sum(axis=1, keepdims=True) - left
    values = np.where(np.diff(ends) > _SAME_ANGLE, [offer.values(side) for side in sides], np.inf)
    side, gap = np.unravel_index(values.argmin(), values.shape)
    direction = (ends[gap] + ends[gap + 1]) / 2 - _SAME_ANGLE
    return float(values.min()), np.array([-np.sin(direction), np.cos(direction)]) * (1 - 2 * side)
