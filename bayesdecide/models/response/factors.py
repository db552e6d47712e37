"""The dictionary of simple functions of one feature that product terms multiply together.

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
# The probability that each of a term's factors is the constant, which favours terms in two features.
CONSTANT_PROBABILITY = np.array([0.0, 0.35, 0.8])
# Features' probabilities are Dirichlet with this total, so terms tend to use the same few features
# (as in Linero 2018).
FEATURE_CONCENTRATION = 4.0

# Centres for each feature. More would place a factor more exactly, and leave more to search.
_STEP_CENTRES = 255
_SMOOTH_CENTRES = 31  # a hinge, a soft step or a bump changes little from one to the next
_LEAST_ROWS = 5  # on each side of a centre, so that a step cannot single out a row
_LEAST_CUTS_IF_SOFT = 8  # on fewer values, a soft step or a bump is much like a sharp one
_MOST_ROWS = 50_000  # enough to place the centres

# The prior weights of the shapes of one numeric feature, each spread evenly over its centres.
_MISSING_WEIGHT = 0.2
_LINE_WEIGHT = 0.3
_CURVE_WEIGHTS = (0.06, 0.02)
_STEP_WEIGHT = 0.4
_HINGE_WEIGHT = 0.07  # for each direction
_SOFT_STEP_WEIGHT = 0.08  # for each width
_BUMP_WEIGHT = 0.04  # for each width

# Lines and curves have unit variance, and are scaled down toward the size of a bounded factor.
_LINE_SLOPE = 0.7
_CURVE_SLOPE = 0.5
_SHARP = 1e20  # a slope so steep that a bounded factor is a step
# Soft steps reach this share of the rows to each side. Shares suit a skewed feature too.
_NARROW = 0.15
_WIDE = 0.35
_LEAST_WIDTH = 0.3  # in standard deviations for each share of the rows, where values are tied
_BUMP_WIDTH = 1.5  # relative to a soft step's


class FactorDictionary(NamedTuple):
    """All factors, by feature, and then in runs whose members differ only in their centre.

    Attributes
    ----------
    row : (factor,)
        The row of the design that the factor reads.
    form : (factor, 5)
        Centre, height, left, right and bounded.
    chance : (factor,)
        The prior probability among the factors of the same feature.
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
    """Factors of one shape, with a member for each centre, and the prior weight of them all."""

    weight: float
    row: int
    left: np.ndarray | float
    right: np.ndarray | float
    centre: np.ndarray | float = 0.0
    height: float = 0.0
    bounded: bool = False
    mirror: int = 0  # how many runs away its mirror images are
    alone: bool = False

    def form(self) -> np.ndarray:
        """Return the run's rows of `FactorDictionary.form`."""
        columns = (self.centre, self.height, self.left, self.right, self.bounded)
        return np.column_stack(np.broadcast_arrays(*columns))


def learn_factor_dictionary(basis: Basis, x: np.ndarray) -> FactorDictionary:
    """List the factors for the fitted rows."""
    design = basis.design(x[:: 1 + len(x) // _MOST_ROWS])
    pieces = [_constant_factor()]
    n_factors = 1
    n_places = 1
    for feature, runs in enumerate(_runs_by_feature(basis, design)):
        centres = np.sort(np.hstack([run.centre for run in runs]))
        place_borders = np.unique(centres[:: 1 + len(centres) // _SMOOTH_CENTRES])
        total_weight = sum(run.weight for run in runs)
        for run in runs:
            form = run.form()
            size = len(form)
            piece = FactorDictionary(
                row=np.full(size, run.row),
                form=form,
                chance=np.full(size, run.weight / total_weight / size),
                feature=np.full(size, feature),
                run=np.full(size, len(pieces)),
                place=n_places + np.searchsorted(place_borders, form[:, 0]),
                mirror=n_factors + np.arange(size) + run.mirror * size,
                alone=np.full(size, run.alone),
            )
            pieces.append(piece)
            n_factors += size
        n_places += len(place_borders) + 1
    factor_dictionary = FactorDictionary(*map(np.concatenate, zip(*pieces, strict=True)))
    return factor_dictionary._replace(form=factor_dictionary.form.astype(np.float32))


def _constant_factor() -> FactorDictionary:
    return FactorDictionary(
        row=np.array([0]),
        form=np.array([[0, 1, 0, 0, 0]]),
        chance=np.array([0.0]),
        feature=np.array([-1]),
        run=np.array([0]),
        place=np.array([0]),
        mirror=np.array([0]),
        alone=np.array([False]),
    )


def _runs_by_feature(basis: Basis, design: np.ndarray) -> list[list[_Run]]:
    """Return the runs of each feature that has any. The cluster has none."""
    by_feature = [list(_numeric_runs(part, basis.start_of, design)) for part in basis.numeric]
    n_rows = len(design) if basis.cluster is None else len(design) - 1
    for row in range(basis.dense, n_rows):
        # A bump that is one at a level's code, and zero at its neighbours', is the level's indicator.
        levels = _Run(1, row, centre=np.unique(design[row]), height=1.0, left=1.0, right=-1.0)
        by_feature.append(list(_both_ways(levels)))
    return [runs for runs in by_feature if runs]


def _numeric_runs(
    part: NumericBasis, start: dict[tuple[int, str], int], design: np.ndarray
) -> Iterator[_Run]:
    """Yield the runs of as many shapes as a feature has distinct values for."""
    if part.missing_share:
        missing_row = start[part.feature, "missing"]
        yield from _both_ways(_Run(_MISSING_WEIGHT, missing_row, left=_SHARP, right=_SHARP))
    if not part.spread:
        return
    row = start[part.feature, "slope"]
    yield _Run(_LINE_WEIGHT, row, left=_LINE_SLOPE, right=_LINE_SLOPE)
    for index, weight in enumerate(_CURVE_WEIGHTS[: len(part.curves)]):
        curve_row = start[part.feature, "curve"] + index
        yield _Run(weight, curve_row, left=_CURVE_SLOPE, right=_CURVE_SLOPE)

    ordered = np.sort(design[row]).astype(float)
    cuts, _ = _cuts(ordered, _STEP_CENTRES)
    if len(cuts):
        steps = _Run(_STEP_WEIGHT, row, centre=cuts, left=_SHARP, right=_SHARP, alone=len(cuts) > 1)
        yield from _both_ways(steps)
    if len(cuts) < 2:
        return
    centres, ranks = _cuts(ordered, _SMOOTH_CENTRES)
    yield _Run(_HINGE_WEIGHT, row, centre=centres, left=0.0, right=1.0, mirror=1)
    yield _Run(_HINGE_WEIGHT, row, centre=centres, left=-1.0, right=0.0, mirror=-1)
    if len(cuts) >= _LEAST_CUTS_IF_SOFT:
        yield from _soft_runs(row, ordered, centres, ranks)


def _soft_runs(
    row: int, ordered: np.ndarray, centres: np.ndarray, ranks: np.ndarray
) -> Iterator[_Run]:
    """Yield soft steps and bumps, narrow and then wide."""

    def slope_to(end_ranks: np.ndarray, share: float) -> np.ndarray:
        ends = np.quantile(ordered, np.clip(end_ranks, 0, 1))
        return 1 / np.maximum(np.abs(ends - centres), _LEAST_WIDTH * share)

    for share in (_NARROW, _WIDE):
        left = slope_to(ranks - share, share)
        right = slope_to(ranks + share, share)
        soft_steps = _Run(
            _SOFT_STEP_WEIGHT,
            row,
            centre=centres,
            height=0.5,
            left=left / 2,
            right=right / 2,
            alone=share == _NARROW,
        )
        yield from _both_ways(soft_steps)
        yield _Run(
            _BUMP_WEIGHT,
            row,
            centre=centres,
            height=1.0,
            left=left / _BUMP_WIDTH,
            right=-right / _BUMP_WIDTH,
            bounded=True,
        )


def _both_ways(run: _Run) -> Iterator[_Run]:
    """Yield a run cut to [0, 1], and the run of one minus each factor. They share its weight."""
    half = run._replace(weight=run.weight / 2, bounded=True)
    yield half._replace(mirror=1)
    yield half._replace(height=1 - run.height, left=-run.left, right=-run.right, mirror=-1)


def _cuts(ordered: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return thresholds midway between observed values, spread over the rows, and their ranks."""
    n_below = np.flatnonzero(np.diff(ordered) > 0) + 1
    n_below = n_below[(n_below >= _LEAST_ROWS) & (n_below <= len(ordered) - _LEAST_ROWS)]
    if len(n_below) > most:
        evenly_spaced = np.linspace(0, len(ordered), most + 2)[1:-1]
        nearest = np.minimum(np.searchsorted(n_below, evenly_spaced), len(n_below) - 1)
        n_below = n_below[np.unique(nearest)]
    return (ordered[n_below - 1] + ordered[n_below]) / 2, n_below / len(ordered)
