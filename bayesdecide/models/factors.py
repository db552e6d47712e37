"""The catalogue of simple functions of one feature that product terms multiply together.

Every factor has one form. With v a unit's value in one row of the design, it is
``offset + slope * v`` where ``low < v <= high``, and ``outside`` elsewhere. That covers lines,
curves, steps, hinges and levels. Factor 0 is the constant, so a term of three factors may depend
on fewer than three features.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesdecide.models.basis import Basis, NumericBasis

FACTORS_PER_TERM = 3
# The chance that each of a term's factors is the constant.
CONSTANT_CHANCE = np.array([0.0, 0.35, 0.8])
_STEPS, _HINGES = 255, 31
_LEAST_ROWS = 5
_MOST_ROWS = 50_000  # enough to place the thresholds


class Catalogue(NamedTuple):
    """All factors, sorted so that neighbours in a run differ only by their threshold.

    `form` has the columns low, high, offset, slope and outside. `chance` is the prior among the
    factors other than the constant, and `mirror` is the factor for the threshold's other side.
    """

    row: np.ndarray
    form: np.ndarray
    chance: np.ndarray
    feature: np.ndarray
    run: np.ndarray
    mirror: np.ndarray


class _Run(NamedTuple):
    weight: float
    row: int
    low: np.ndarray | float = -np.inf
    high: np.ndarray | float = np.inf
    offset: np.ndarray | float = 1.0
    slope: np.ndarray | float = 0.0
    outside: float = 0.0
    mirror: int = 0  # how many runs away the other side is


def learn_catalogue(basis: Basis, x: np.ndarray) -> Catalogue:
    """List the factors for the fitted rows. Every feature is equally likely beforehand."""
    design, start = basis.design(x[:: 1 + len(x) // _MOST_ROWS]), basis.start_of
    by_feature = [list(_numeric_runs(part, start, design)) for part in basis.numeric]
    for row in range(basis.dense, len(design)):
        levels = np.unique(design[row])
        by_feature.append(
            [
                _Run(1, row, levels - 0.5, levels + 0.5, mirror=1),
                _Run(1, row, levels - 0.5, levels + 0.5, offset=0.0, outside=1.0, mirror=-1),
            ]
        )
    by_feature = [runs for runs in by_feature if runs]
    rows, forms, chances, features, runs = [0], [[-np.inf, np.inf, 1, 0, 0]], [0.0], [-1], [0]
    mirrors = [0]
    for feature, feature_runs in enumerate(by_feature):
        total = sum(run.weight for run in feature_runs) * len(by_feature)
        for run in feature_runs:
            form = np.column_stack(np.broadcast_arrays(*run[2:7]))
            mirrors += (len(rows) + np.arange(len(form)) + run.mirror * len(form)).tolist()
            forms += form.tolist()
            rows += [run.row] * len(form)
            chances += [run.weight / total / len(form)] * len(form)
            features += [feature] * len(form)
            runs += [runs[-1] + 1] * len(form)
    return Catalogue(
        np.array(rows), np.array(forms, np.float32), np.array(chances), np.array(features),
        np.array(runs), np.array(mirrors),
    )  # fmt: skip


def _numeric_runs(
    part: NumericBasis, start: dict[tuple[int, str], int], design: np.ndarray
) -> Iterator[_Run]:
    if part.missing_share:
        row = start[part.feature, "missing"]
        yield from (_Run(0.1, row, low=0.0, mirror=1), _Run(0.1, row, high=0.0, mirror=-1))
    if not part.spread:
        return
    row = start[part.feature, "slope"]
    yield _Run(0.3, row, offset=0.0, slope=0.7)
    for index, weight in enumerate((0.06, 0.02)[: len(part.curves)]):
        yield _Run(weight, start[part.feature, "curve"] + index, offset=0.0, slope=0.5)
    ordered = np.sort(design[row]).astype(float)
    cuts = _cuts(ordered, _STEPS)
    if len(cuts):
        yield from (_Run(0.2, row, low=cuts, mirror=1), _Run(0.2, row, high=cuts, mirror=-1))
    if len(part.curves) and len(cuts):
        knots = _cuts(ordered, _HINGES)
        yield _Run(0.1, row, low=knots, offset=-knots, slope=1.0, mirror=1)
        yield _Run(0.1, row, high=knots, offset=knots, slope=-1.0, mirror=-1)


def _cuts(ordered: np.ndarray, most: int) -> np.ndarray:
    """Return thresholds midway between observed values, evenly spread over the rows."""
    below = np.flatnonzero(np.diff(ordered) > 0) + 1
    below = below[(below >= _LEAST_ROWS) & (below <= len(ordered) - _LEAST_ROWS)]
    if len(below) > most:
        wanted = np.linspace(0, len(ordered), most + 2)[1:-1]
        below = below[np.unique(np.minimum(np.searchsorted(below, wanted), len(below) - 1))]
    return (ordered[below - 1] + ordered[below]) / 2
