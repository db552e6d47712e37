"""Refining a dose beyond its grid."""

import numpy as np

from bayesdecide.data.rounding import rounded_within
from bayesdecide.evidence.base import Response
from bayesdecide.losses.base import AppliedLoss

_SUBDIVISIONS = 32


def vertex(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the lowest point of the parabola through each column's three points, within them."""
    slopes = np.diff(values, axis=0) / np.diff(points, axis=0)
    middles, bend = (points[1:] + points[:-1]) / 2, slopes[1] - slopes[0]
    lowest = middles[0] - slopes[0] * (middles[1] - middles[0]) / np.where(bend > 0, bend, np.inf)
    return np.clip(lowest, points[0], points[2])


def refine(
    loss: AppliedLoss,
    response: Response,
    risk: np.ndarray,
    allowed: np.ndarray,
    chosen: np.ndarray,
    own: np.ndarray,
    tile: slice,
) -> np.ndarray:
    """Return each unit's dose, and put its losses in `own`.

    A parabola through the best grid point and its neighbours proposes a dose, which is kept only
    if its own risk is lower. So a loss with a jump, such as a fee for any dose, is never misjudged.
    """
    grid, unit = np.array(loss.actions), np.arange(len(chosen))
    three = np.clip(chosen, 1, len(grid) - 2) + np.arange(-1, 2)[:, None]
    # Proposals lie on a fine lattice, so that a loss sees one dose at a time, for many units.
    step = np.ptp(grid) / (len(grid) - 1) / _SUBDIVISIONS
    proposed = grid[0] + step * np.round((vertex(grid[three], risk[three, unit]) - grid[0]) / step)
    dose = grid[chosen]
    worth_trying = allowed[three, unit].all(axis=0) & (np.abs(proposed - dose) > step / 2)
    for value in np.unique(proposed[worth_trying]):
        units = np.flatnonzero(worth_trying & (proposed == value))
        value = float(np.clip(rounded_within(value, step / 2), grid[0], grid[-1]))
        losses = loss.expected(response(value, units), value, tile.start + units)
        better = losses.mean(axis=0) < risk[chosen[units], units]
        dose[units[better]], own[:, units[better]] = value, losses[:, better]
    return dose
