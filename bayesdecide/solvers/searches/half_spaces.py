"""The best half-space in any number of dimensions, as an integer program (Kitagawa and Tetenov 2018)."""

from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.highs import MAX_SCALED_BOUND, Program, entries_of, joined, solve_integer
from bayesdecide.solvers.search_state import TINY
from bayesdecide.solvers.searches.regions import RegionCosts

# The program sees only planes that part the units by this share of the features' ranges.
_MARGIN = 1e-6
_BOUND_TOLERANCE = 1e-7  # of the largest cost; HiGHS's bound may fall short of a proof by rounding


class HalfSpace(NamedTuple):
    """A half-space's weights, and which points are inside."""

    weights: np.ndarray
    inside: np.ndarray


def best_half_space(
    points: np.ndarray, change: np.ndarray, costs: RegionCosts, clock: Clock
) -> tuple[HalfSpace | None, float]:
    """Return the best half-space that was found in time, if any, and a lower bound on the cost of all.

    `change` is what each of the distinct (point, term) points adds to the cost and the uses if inside.
    """
    n_points = len(points)
    extent = np.ptp(points, axis=0)
    spread = np.where(extent > 0, extent, 1.0)
    design = np.column_stack([(points - np.median(points, axis=0)) / spread, np.ones(n_points)])
    scale = np.abs(change).max(axis=1) + TINY
    program = _program(design, change / scale[:, None], costs.room / scale[1:])

    is_binary = np.arange(len(program.cost)) < n_points
    solved = solve_integer(program, is_binary, clock)
    bound = costs.baseline_cost + (solved.lower_bound + _BOUND_TOLERANCE) * scale[0]
    if solved.x is None:
        return None, bound
    return HalfSpace(
        weights=solved.x[n_points:-1] / spread, inside=solved.x[:n_points] > 0.5
    ), bound


def _program(design: np.ndarray, change: np.ndarray, room: np.ndarray) -> Program:
    """Give each point a binary variable that is one inside, and then come the weights, within ±1.

    A big-M row for each point ties its variable to the sign of its weighted sum. The limits follow.
    """
    n_points, n_weights = design.shape
    points = np.arange(n_points)
    big_m = np.abs(design).sum(axis=1) + _MARGIN
    return Program(
        cost=np.append(change[0], np.zeros(n_weights)),
        entries=joined(
            entries_of(design, column=n_points),
            (points, points, -big_m),
            entries_of(change[1:], row=n_points),
        ),
        low=np.append(_MARGIN - big_m, np.full(len(room), -np.inf)),
        high=np.append(
            np.full(n_points, -_MARGIN), np.clip(room, -MAX_SCALED_BOUND, MAX_SCALED_BOUND)
        ),
        least=np.append(np.zeros(n_points), -np.ones(n_weights)),
        most=np.ones(n_points + n_weights),
    )
