"""Refining a dose beyond its grid."""

import numpy as np

from bayesdecide.data.rounding import rounded_within
from bayesdecide.evidence.base import Response
from bayesdecide.losses.base import AppliedLoss

_SUBDIVISIONS = 32  # of the grid's step; each distinct dose costs one call of the loss


def refine_doses(
    loss: AppliedLoss,
    response: Response,
    tile: slice,
    *,
    risk: np.ndarray,
    allowed: np.ndarray,
    chosen: np.ndarray,
    chosen_losses: np.ndarray,
) -> np.ndarray:
    """Return each unit's dose, and put that dose's losses in `chosen_losses`.

    A parabola through the best grid point and its neighbours proposes a dose, which is kept only
    if its own risk is lower. So a loss with a jump, such as a fee for any dose, is never misjudged.
    """
    grid = np.array(loss.actions)
    unit = np.arange(len(chosen))
    bracket = np.clip(chosen, 1, len(grid) - 2) + np.arange(-1, 2)[:, None]
    vertex = _vertex(grid[bracket], risk[bracket, unit])
    # Proposals lie on a fine lattice, so that a loss sees one dose at a time, for many units.
    step = np.ptp(grid) / (len(grid) - 1) / _SUBDIVISIONS
    proposed = grid[0] + step * np.round((vertex - grid[0]) / step)
    doses = grid[chosen]
    worth_trying = allowed[bracket, unit].all(axis=0) & (np.abs(proposed - doses) > step / 2)
    for proposal in np.unique(proposed[worth_trying]):
        units = np.flatnonzero(worth_trying & (proposed == proposal))
        dose = float(np.clip(rounded_within(proposal, step / 2), grid[0], grid[-1]))
        losses = loss.expected(response(dose, units), dose, tile.start + units)
        is_better = losses.mean(axis=0) < risk[chosen[units], units]
        doses[units[is_better]] = dose
        chosen_losses[:, units[is_better]] = losses[:, is_better]
    return doses


def _vertex(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the lowest point of the parabola through each column's three points, within them."""
    slopes = np.diff(values, axis=0) / np.diff(points, axis=0)
    midpoints = (points[1:] + points[:-1]) / 2
    rise = slopes[1] - slopes[0]
    # The slope is linear, and the vertex is where it crosses zero.
    lowest = midpoints[0] - slopes[0] * (midpoints[1] - midpoints[0]) / np.where(
        rise > 0, rise, np.inf
    )
    return np.clip(lowest, points[0], points[2])
