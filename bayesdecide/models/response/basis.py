"""The fixed functions of the features from which every response is built.

Each numeric feature gives a straight line and a few curves. The curves are the leading
eigenfunctions, under the data, of a Gaussian process from which the line has been removed. They
are nearly uncorrelated, which keeps the sampler fast, and they are stored as tables over knots,
so a saved fit predicts exactly as before. A category gives one indicator per level.

The values for a set of units are a float32 *design* with a column per unit. Its rows are a
constant, any adjustments, the curves, the lines, and then one row of level codes per category.
Coefficients follow the same order, except that a category has one coefficient per level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesdecide.data.features import Feature, informative

KINDS = ("level", "curve", "linear", "cluster")  # of blocks, named as in the prior
_KNOTS = 96  # in a curve's table; more would round its corners, and make saved fits larger
_COSINES = 32  # in the process's Fourier series, which is well beyond the curves that are kept
_FEWEST_CURVES = 5  # the number grows with the rows, as they can resolve more detail
_MOST_CURVES = 12
_DATA_MASS = 0.95  # of the measure under which the curves are orthogonal
_EVEN_MASS = 0.05  # the rest of it, which stops a curve from being huge on rare values
_LEAST_SINGULAR_VALUE = 1e-9  # a curve with less is rounding error
_MOST_DEVIATIONS = 1e6  # a line is cut off there, so that products of lines stay within float32
_EXPANDED_LEVELS = 64  # so few go quicker into a matrix product than they are looked up


@dataclass(frozen=True, eq=False)
class NumericBasis:
    """The line, curves and missingness indicator of the feature at position `feature`."""

    feature: int
    centre: float
    spread: float
    knots: np.ndarray
    curves: np.ndarray
    missing_share: float


class Block(NamedTuple):
    """Consecutive coefficients that share one prior scale. The constant's `feature` is -1."""

    kind: str
    feature: int
    size: int
    name: str


@dataclass(frozen=True, eq=False)
class Basis:
    """The basis of all features. `categories` pairs a feature's position with its level count.

    The cluster, if there is one, is the last of them. `adjustments` pairs the position of a column
    that is never shrunk with the function that it enters.
    """

    numeric: tuple[NumericBasis, ...]
    categories: tuple[tuple[int, int], ...]
    cluster: int | None = None
    adjustments: tuple[tuple[int, int], ...] = ()

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """The coefficients' blocks, in order."""
        blocks = [Block("level", -1, 1, "level")]
        blocks += [Block("level", position, 1, "adjustment") for position, _ in self.adjustments]
        blocks += [
            Block("curve", part.feature, len(part.curves), "curve")
            for part in self.numeric
            if len(part.curves)
        ]
        blocks += [
            Block("linear", part.feature, 1, "slope") for part in self.numeric if part.spread
        ]
        blocks += [
            Block("linear", part.feature, 1, "missing")
            for part in self.numeric
            if part.missing_share
        ]
        for feature, n_levels in self.categories:
            kind = "cluster" if feature == self.cluster else "linear"
            # Two more than the levels: one for unseen levels and one for missing cells.
            blocks.append(Block(kind, feature, n_levels + 2, "levels"))
        return tuple(blocks)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each block's coefficients start, and then their total number."""
        return np.cumsum([0, *(block.size for block in self.blocks)])

    @cached_property
    def start_of(self) -> dict[tuple[int, str], int]:
        """Where each block starts, by its feature and name."""
        return {
            (block.feature, block.name): int(start)
            for block, start in zip(self.blocks, self.starts[:-1], strict=True)
        }

    @property
    def level_starts(self) -> np.ndarray:
        """Where each category's coefficients start, and then the total number of coefficients."""
        return self.starts[len(self.blocks) - len(self.categories) :]

    @property
    def dense(self) -> int:
        """How many rows of a design hold values instead of level codes."""
        return int(self.level_starts[0])

    def design(self, x: np.ndarray) -> np.ndarray:
        """Return the design of encoded units."""
        design = np.empty((self.dense + len(self.categories), len(x)), dtype=np.float32)
        design[0] = 1
        start = self.start_of
        for position, _ in self.adjustments:
            design[start[position, "adjustment"]] = x[:, position]
        for part in self.numeric:
            missing = np.isnan(x[:, part.feature])
            values = np.where(missing, part.centre, x[:, part.feature])
            if len(part.curves):
                row = start[part.feature, "curve"]
                left, weight = _locate(part.knots, values)
                curves = design[row : row + len(part.curves)]
                curves[:] = part.curves[:, left] + weight * np.diff(part.curves)[:, left]
                curves[:, missing] = 0
            if part.spread:
                line = (values - part.centre) / part.spread
                design[start[part.feature, "slope"]] = np.clip(
                    line, -_MOST_DEVIATIONS, _MOST_DEVIATIONS
                )
            if part.missing_share:
                design[start[part.feature, "missing"]] = missing - part.missing_share
        for codes, (feature, n_levels) in zip(design[self.dense :], self.categories, strict=True):
            codes[:] = np.where(x[:, feature] >= 0, x[:, feature], n_levels + 1)
        return design

    def combine(self, coefficients: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return the (function, unit) values of (function, coefficient) weights."""
        # Categories come in order of size, so the first are expanded and the rest are looked up.
        most_columns = self.dense + _EXPANDED_LEVELS
        n_expanded = int(np.searchsorted(self.level_starts, most_columns, "right")) - 1
        matrix = self.expand(design, n_expanded)
        values = coefficients[:, : matrix.shape[1]] @ matrix.T
        starts = self.level_starts[n_expanded:-1]
        for start, codes in zip(starts, design[self.dense + n_expanded :], strict=True):
            values += coefficients.take(start + codes.astype(np.intp), axis=1)
        return values

    def expand(self, design: np.ndarray, categories: int | None = None) -> np.ndarray:
        """Return the ordinary (unit, coefficient) matrix, with the first categories' indicators, or all."""
        starts = self.level_starts if categories is None else self.level_starts[: categories + 1]
        matrix = np.zeros((design.shape[1], starts[-1]))
        matrix[:, : self.dense] = design[: self.dense].T
        for start, codes in zip(starts[:-1], design[self.dense :], strict=False):
            matrix[np.arange(len(matrix)), start + codes.astype(np.intp)] = 1
        return matrix


def learn_basis(features: Sequence[Feature], x: np.ndarray) -> Basis:
    """Build the basis from the fitted rows, leaving out constant and repeated features."""
    most_curves = int(np.clip(round(1.5 * len(x) ** 0.2), _FEWEST_CURVES, _MOST_CURVES))
    numeric = []
    categories = []
    for position in informative(features, x):
        feature = features[position]
        if feature.kind == "category":
            categories.append((position, len(feature.levels)))
        elif feature.describes:
            numeric.append(_numeric_basis(position, x[:, position], most_curves))
    categories.sort(key=lambda category: category[1])  # the sampler saves most work on the last
    kinds = [feature.kind for feature in features]
    cluster = kinds.index("cluster") if "cluster" in kinds else None
    if cluster is not None:
        categories.append((cluster, len(features[cluster].levels)))
    return Basis(numeric=tuple(numeric), categories=tuple(categories), cluster=cluster)


def _numeric_basis(position: int, values: np.ndarray, most_curves: int) -> NumericBasis:
    present = values[~np.isnan(values)]
    knots, curves = _curves(np.sort(present), most_curves)
    return NumericBasis(
        feature=position,
        centre=float(present.mean()),
        spread=float(present.std()) if np.ptp(present) else 0.0,
        knots=knots,
        curves=curves,
        missing_share=1 - len(present) / len(values),
    )


def _curves(ordered: np.ndarray, most_curves: int) -> tuple[np.ndarray, np.ndarray]:
    """Return knots, and a (curve, knot) table of curves with unit variance."""
    low, high = ordered[0], ordered[-1]
    knots = np.unique(ordered)
    if len(knots) < 3:
        return knots, np.empty((0, len(knots)))
    # Distance is partly in rank, which resolves where the data are dense and ignores skew, and
    # partly in value, which keeps the tails from being squeezed flat.
    rank = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    warped = 0.5 * (rank - rank[0]) / (rank[-1] - rank[0]) + 0.5 * (knots - low) / (high - low)
    if len(knots) > _KNOTS:
        chosen = np.unique(np.searchsorted(warped, np.linspace(0, warped[-1], _KNOTS)))
        knots, warped = knots[chosen], warped[chosen]

    root_mass = np.sqrt(_mass_at(knots, ordered))[:, None]
    frequency = np.arange(1, _COSINES + 1)
    process = root_mass * np.cos(np.pi * np.outer(warped, frequency)) / frequency**2
    line, _ = np.linalg.qr(root_mass * np.vander((knots - low) / (high - low), 2))
    without_line = process - line @ (line.T @ process)
    eigenfunctions, singular_values, _ = np.linalg.svd(without_line, full_matrices=False)
    n_nonzero = int((singular_values > _LEAST_SINGULAR_VALUE).sum())
    curves = (eigenfunctions / root_mass).T[: min(most_curves, len(knots) - 2, n_nonzero)]
    # The decomposition leaves the signs open, so every curve is made to end above zero.
    return knots, curves * np.where(curves[:, -1:] < 0, -1, 1)


def _mass_at(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each knot's share of the values, by linear binning, mixed with an even share."""
    left, weight = _locate(knots, values)
    mass = np.bincount(left, 1 - weight, len(knots)) + np.bincount(left + 1, weight, len(knots))
    return _DATA_MASS * mass / mass.sum() + _EVEN_MASS / len(knots)


def _locate(knots: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the knot to the left of each value and its share of the way to the next."""
    left = np.clip(np.searchsorted(knots, values, "right") - 1, 0, len(knots) - 2)
    return left, np.clip((values - knots[left]) / np.diff(knots)[left], 0, 1)
