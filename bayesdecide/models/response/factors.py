"""The catalogue of simple functions of one feature that product terms multiply together.

Every factor has one form. With d a unit's value in one row of the design less the factor's
``centre``, it is ``height + left * d`` where d is negative and ``height + right * d`` elsewhere.
A ``bounded`` factor is then cut to [0, 1] and has its corners rounded. That covers lines, curves,
hinges, sharp and soft steps, bumps and levels. Factor 0 is the constant, so a term of three
factors may depend on fewer than three features.

A term has prior mass only if its factors are of different features, and only a steep step may stand
alone. Other shapes of one feature are the basis's job, and two ways to say the same thing would
leave the chains stuck in one or the other.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesdecide.models.response.basis import Basis, NumericBasis

FACTORS_PER_TERM = 3
# The chance that each of a term's factors is the constant.
CONSTANT_CHANCE = np.array([0.0, 0.35, 0.8])
# Features' chances are Dirichlet with this total, so terms tend to use the same few features.
FEATURE_CONCENTRATION = 4.0
_STEPS, _KNOTS = 255, 31
_SHARP = 1e20
_LEAST_ROWS = 5
_MOST_ROWS = 50_000  # enough to place the thresholds


class Catalogue(NamedTuple):
    """All factors, by feature, and then in runs whose members differ only in their centre.

    Attributes
    ----------
    row : (factor,)
    form : (factor, 5)
        Centre, height, left, right and bounded.
    chance : (factor,)
        The prior among the factors of the same feature.
    feature, run : (factor,)
    place : (factor,)
        Shared by a feature's factors whose centres are close.
    mirror : (factor,)
        The factor that faces the other way.
    alone : (factor,)
        Whether the factor may be a term by itself.
    """

    row: np.ndarray
    form: np.ndarray
    chance: np.ndarray
    feature: np.ndarray
    run: np.ndarray
    place: np.ndarray
    mirror: np.ndarray
    alone: np.ndarray


class _Run(NamedTuple):
    weight: float
    row: int
    centre: np.ndarray | float
    height: float
    left: np.ndarray | float
    right: np.ndarray | float
    bounded: bool
    mirror: int = 0  # how many runs away its mirror images are
    alone: bool = False


def learn_catalogue(basis: Basis, x: np.ndarray) -> Catalogue:
    """List the factors for the fitted rows."""
    design = basis.design(x[:: 1 + len(x) // _MOST_ROWS])
    by_feature = [list(_numeric_runs(part, basis.start_of, design)) for part in basis.numeric]
    for row in range(basis.dense, len(design) - (basis.cluster is not None)):
        by_feature.append(list(_both_ways(1, row, np.unique(design[row]), 1.0, 1.0, -1.0)))
    pieces = [Catalogue(*(np.array([v]) for v in (0, [0, 1, 0, 0, 0], 0.0, -1, 0, 0, 0, False)))]
    size, places = 1, 1
    for feature, runs in enumerate(runs for runs in by_feature if runs):
        centres = np.sort(np.hstack([run.centre for run in runs]))
        borders = np.unique(centres[:: 1 + len(centres) // _KNOTS])
        for run in runs:
            form = np.column_stack(np.broadcast_arrays(*run[2:7]))
            count, share = len(form), run.weight / sum(each.weight for each in runs)
            same = np.ones(count, np.int64)
            pieces.append(
                Catalogue(
                    run.row * same,
                    form,
                    share / count * same,
                    feature * same,
                    len(pieces) * same,
                    places + np.searchsorted(borders, form[:, 0]),
                    size + np.arange(count) + run.mirror * count,
                    run.alone & (same > 0),
                )
            )
            size += count
        places += len(borders) + 1
    joined = Catalogue(*map(np.concatenate, zip(*pieces, strict=True)))
    return joined._replace(form=joined.form.astype(np.float32))


def _numeric_runs(
    part: NumericBasis, start: dict[tuple[int, str], int], design: np.ndarray
) -> Iterator[_Run]:
    if part.missing_share:
        yield from _both_ways(0.2, start[part.feature, "missing"], 0.0, 0.0, _SHARP, _SHARP)
    if not part.spread:
        return
    row = start[part.feature, "slope"]
    yield _Run(0.3, row, 0.0, 0.0, 0.7, 0.7, False)
    for index, weight in enumerate((0.06, 0.02)[: len(part.curves)]):
        yield _Run(weight, start[part.feature, "curve"] + index, 0.0, 0.0, 0.5, 0.5, False)
    ordered = np.sort(design[row]).astype(float)
    cuts, _ = _cuts(ordered, _STEPS)
    if len(cuts):
        yield from _both_ways(0.4, row, cuts, 0.0, _SHARP, _SHARP, alone=len(cuts) > 1)
    if len(cuts) < 2:
        return
    knots, ranks = _cuts(ordered, _KNOTS)
    yield _Run(0.07, row, knots, 0.0, 0.0, 1.0, False, mirror=1)
    yield _Run(0.07, row, knots, 0.0, -1.0, 0.0, False, mirror=-1)
    if len(cuts) < 8:
        return
    for reach in (0.15, 0.35):
        # Widths are in ranks, so that they suit a skewed feature too.
        ends = [np.quantile(ordered, np.clip(ranks + side * reach, 0, 1)) for side in (-1, 1)]
        left, right = (1 / np.maximum(np.abs(end - knots), 0.3 * reach) for end in ends)
        yield from _both_ways(0.08, row, knots, 0.5, left / 2, right / 2, alone=reach < 0.2)
        yield _Run(0.04, row, knots, 1.0, left / 1.5, -right / 1.5, True)


def _both_ways(
    weight: float,
    row: int,
    centre: np.ndarray | float,
    height: float,
    left: np.ndarray | float,
    right: np.ndarray | float,
    alone: bool = False,
) -> Iterator[_Run]:
    """Yield a run of bounded factors, and the run of one minus each."""
    yield _Run(weight / 2, row, centre, height, left, right, True, 1, alone)
    yield _Run(weight / 2, row, centre, 1 - height, -left, -right, True, -1, alone)


def _cuts(ordered: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return thresholds midway between observed values, spread over the rows, and their ranks."""
    below = np.flatnonzero(np.diff(ordered) > 0) + 1
    below = below[(below >= _LEAST_ROWS) & (below <= len(ordered) - _LEAST_ROWS)]
    if len(below) > most:
        wanted = np.linspace(0, len(ordered), most + 2)[1:-1]
        below = below[np.unique(np.minimum(np.searchsorted(below, wanted), len(below) - 1))]
    return (ordered[below - 1] + ordered[below]) / 2, below / len(ordered)
