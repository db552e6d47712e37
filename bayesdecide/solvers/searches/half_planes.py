"""The best half-plane, exactly.

Any dividing line can be slid until it touches a point on its inner side, so it is enough to turn a line
about each point. That costs a sort per point. Most points are ruled out first, by bounding the cost of
every line that passes through them within each of many narrow ranges of directions.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.searches.regions import RegionCosts

_SAME_ANGLE = 1e-11  # points this nearly in line are in line; decimals are seldom exact in binary
_SAME_HEIGHT = 1e-9  # along a normal, in scaled units; it keeps the bounds valid under rounding
_SPREAD_QUANTILES = (0.1, 0.9)  # scale the axes, so that outliers do not flatten the other points
# Directions per root of the number of points. More give tighter bounds, at two sorts each.
_DIRECTIONS_PER_ROOT = 4

# The sizes of jobs are fixed, so that the result does not depend on the cores.
_PIVOTS_PER_BATCH = 16
_BOUNDING_JOBS = 8

# Rough seconds per point, which decide whether threads pay.
_SECONDS_PER_BATCH = 2e-6
_SECONDS_PER_DIRECTION = 1e-7


class HalfPlane(NamedTuple):
    """A half-plane's cost, its inward normal, and which units are inside."""

    value: float
    normal: np.ndarray
    inside: np.ndarray


def better_half_planes(
    x: np.ndarray, costs: RegionCosts, *, cutoff: float, tolerance: float, clock: Clock
) -> Iterator[HalfPlane]:
    """Yield ever cheaper half-planes of (unit, 2) points. Units with a missing coordinate stay outside."""
    known = ~np.isnan(x).any(axis=1)
    if not known.any():
        return
    # As complex numbers the points have one dimension, in which `unique` is much quicker.
    distinct, point_of_unit = np.unique(x[known, 0] + 1j * x[known, 1], return_inverse=True)
    points = np.column_stack([distinct.real, distinct.imag])
    change = np.array([np.bincount(point_of_unit, row[known]) for row in costs.change])
    priced = np.array([np.bincount(point_of_unit, row[known]) for row in costs.priced])
    spread = _spread(points)

    constant = costs.dual_bound + costs.priced[0, ~known].sum()
    bounds = _lower_bounds((points - np.median(points, axis=0)) / spread, priced, clock) + constant
    by_bound = np.argsort(bounds, kind="stable")

    def turn_about(pivot: int) -> tuple[float, np.ndarray]:
        return _best_through((points - points[pivot]) / spread, pivot, change, costs)

    for start in range(0, len(points), _PIVOTS_PER_BATCH):
        batch = by_bound[start : start + _PIVOTS_PER_BATCH]
        pivots = batch[bounds[batch] < cutoff].tolist()
        if not pivots:
            return
        clock.show("Searching lines", start / np.count_nonzero(bounds < cutoff))
        results = clock.map(turn_about, pivots, _SECONDS_PER_BATCH * len(points))
        for pivot, (value, scaled_normal) in zip(pivots, results, strict=True):
            if value < cutoff:
                cutoff = value - tolerance
                normal = scaled_normal / spread
                inside = np.zeros(len(x), bool)
                inside[known] = ((points - points[pivot]) @ normal >= 0)[point_of_unit]
                yield HalfPlane(value=value, normal=normal, inside=inside)


def _spread(points: np.ndarray) -> np.ndarray:
    """Return a positive scale for each axis."""
    low, high = np.quantile(points, _SPREAD_QUANTILES, axis=0)
    extent = np.ptp(points, axis=0)
    return np.where(high > low, high - low, np.where(extent > 0, extent, 1.0))


def _lower_bounds(points: np.ndarray, priced: np.ndarray, clock: Clock) -> np.ndarray:
    """Return, for each point, a lower bound on the priced cost of any line through it."""
    n_ranges = int(_DIRECTIONS_PER_ROOT * len(points) ** 0.5) + 2
    angles = np.linspace(0, np.pi, n_ranges + 1)
    normals = np.array([np.cos(angles), np.sin(angles)])

    def bound_over(ranges: np.ndarray) -> np.ndarray:
        bound = np.full(len(points), np.inf)
        for index in ranges:
            heights = normals[:, index : index + 2].T @ points.T
            bound = np.minimum(bound, _bound_between(heights, priced))
            clock.check()
        return bound

    jobs = np.array_split(np.arange(n_ranges), _BOUNDING_JOBS)
    seconds = _SECONDS_PER_DIRECTION * n_ranges * len(points)
    return np.min(clock.map(bound_over, jobs, seconds), axis=0)


def _bound_between(heights: np.ndarray, priced: np.ndarray) -> np.ndarray:
    """Bound the lines through each point whose normal lies between two, given (2, point) heights on those.

    Such a normal is a mixture of the two, so each point's height lies between its two ends. Only the
    points that are surely below the line or surely above it are counted, with either side as the inside.
    """
    low = np.minimum(*heights) - _SAME_HEIGHT
    high = np.maximum(*heights) + _SAME_HEIGHT
    by_low = low.argsort()
    by_high = high.argsort()
    low = low[by_low]
    high = high[by_high]
    cost_of_lowest = _from_zero(priced[:, by_high].cumsum(axis=1))
    cost_of_highest = _from_zero(priced[::-1, by_low[::-1]].cumsum(axis=1))
    total = np.empty(heights.shape)
    total[:, by_low] = cost_of_lowest[:, np.searchsorted(high, low)]
    total[:, by_high] += cost_of_highest[:, len(low) - np.searchsorted(low, high, "right")]
    return total.min(axis=0)


def _best_through(
    offsets: np.ndarray, pivot: int, change: np.ndarray, costs: RegionCosts
) -> tuple[float, np.ndarray]:
    """Return the cost and the normal of the best half-plane whose edge passes through one point."""
    angle = np.arctan2(offsets[:, 1], offsets[:, 0]) + _SAME_ANGLE
    crossing_angle = np.mod(angle, np.pi)
    order = np.argsort(crossing_angle)
    order = order[order != pivot]
    starts_on_left = ((angle >= 0) & (angle < np.pi))[order]

    # As the line turns past a point, that point changes sides. Between two crossings is an arc.
    if len(order):
        arc_ends = np.concatenate([crossing_angle[order[-1:]] - np.pi, crossing_angle[order]])
    else:
        arc_ends = np.array([0, np.pi])
    crossings = _from_zero(change[:, order] * np.where(starts_on_left, -1, 1))
    first_left = change[:, order] @ starts_on_left
    left = first_left[:, None] + crossings[:, : len(arc_ends) - 1].cumsum(axis=1)

    # The pivot is inside, whichever side that is.
    sides = left + change[:, [pivot]], change.sum(axis=1, keepdims=True) - left
    is_real_arc = np.diff(arc_ends) > _SAME_ANGLE
    values = np.where(is_real_arc, [costs.values(side) for side in sides], np.inf)
    side, arc = np.unravel_index(values.argmin(), values.shape)
    direction = (arc_ends[arc] + arc_ends[arc + 1]) / 2 - _SAME_ANGLE
    to_left = np.array([-np.sin(direction), np.cos(direction)])
    return float(values.min()), to_left if side == 0 else -to_left


def _from_zero(table: np.ndarray) -> np.ndarray:
    """Put a column of zeros first."""
    return np.pad(table, ((0, 0), (1, 0)))
