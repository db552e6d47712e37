"""The fixed functions of the features from which every response is built.

Each numeric feature gives a straight line and a few curves. The curves are the leading
eigenfunctions, under the data, of a Gaussian process from which the line has been removed. They
are nearly uncorrelated, which keeps the sampler fast, and they are stored as tables over knots,
so a saved fit replays exactly. A category gives one indicator per level.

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
_KNOTS = 96
_COSINES = 32
_WRITTEN_OUT = 64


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
    """Consecutive coefficients that share one prior scale."""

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
        numeric = self.numeric
        return (
            Block("level", -1, 1, "level"),
            *(Block("level", position, 1, "adjustment") for position, _ in self.adjustments),
            *(Block("curve", n.feature, len(n.curves), "curve") for n in numeric if len(n.curves)),
            *(Block("linear", n.feature, 1, "slope") for n in numeric if n.spread),
            *(Block("linear", n.feature, 1, "missing") for n in numeric if n.missing_share),
            # Two more than the levels: one for unseen levels and one for missing cells.
            *(
                Block(
                    "cluster" if feature == self.cluster else "linear", feature, count + 2, "levels"
                )
                for feature, count in self.categories
            ),
        )

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each block's coefficients start, and then their total number."""
        return np.cumsum([0, *(block.size for block in self.blocks)])

    @cached_property
    def start_of(self) -> dict[tuple[int, str], int]:
        """Where each block starts, by its feature and name."""
        return {(b.feature, b.name): int(s) for b, s in zip(self.blocks, self.starts, strict=False)}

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
                design[start[part.feature, "slope"]] = np.clip(line, -1e6, 1e6)
            if part.missing_share:
                design[start[part.feature, "missing"]] = missing - part.missing_share
        for out, (feature, count) in zip(design[self.dense :], self.categories, strict=True):
            out[:] = np.where(x[:, feature] >= 0, x[:, feature], count + 1)
        return design

    def combine(self, coefficients: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return the (function, unit) values of (function, coefficient) weights."""
        # Few levels go quicker into the product than they are looked up, and categories come by size.
        written = int(np.searchsorted(self.level_starts, self.dense + _WRITTEN_OUT, "right")) - 1
        matrix = self.expand(design, written)
        values = coefficients[:, : matrix.shape[1]] @ matrix.T
        for start, codes in zip(
            self.level_starts[written:], design[self.dense + written :], strict=False
        ):
            values += coefficients.take(start + codes.astype(np.intp), axis=1)
        return values

    def expand(self, design: np.ndarray, categories: int | None = None) -> np.ndarray:
        """Return the ordinary (unit, coefficient) matrix, with the first categories' indicators, or all."""
        starts = self.level_starts[: None if categories is None else categories + 1]
        matrix = np.zeros((design.shape[1], starts[-1]))
        matrix[:, : self.dense] = design[: self.dense].T
        for start, codes in zip(starts[:-1], design[self.dense :], strict=False):
            matrix[np.arange(len(matrix)), start + codes.astype(np.intp)] = 1
        return matrix


def learn_basis(features: Sequence[Feature], x: np.ndarray) -> Basis:
    """Build the basis from the fitted rows, leaving out constant and repeated features."""
    most_curves = int(np.clip(round(1.5 * len(x) ** 0.2), 5, 12))
    numeric, categories = [], []
    for position in informative(features, x):
        feature, values = features[position], x[:, position]
        if feature.kind == "category":
            categories.append((position, len(feature.levels)))
        elif feature.describes:
            present = values[~np.isnan(values)]
            spread = float(present.std()) if np.ptp(present) else 0.0
            knots, curves = _curves(np.sort(present), most_curves)
            missing = 1 - len(present) / len(values)
            centre = float(present.mean())
            numeric.append(NumericBasis(position, centre, spread, knots, curves, missing))
    categories.sort(key=lambda category: category[1])  # the sampler saves most work on the last
    cluster = next((i for i, feature in enumerate(features) if feature.kind == "cluster"), None)
    if cluster is not None:
        categories.append((cluster, len(features[cluster].levels)))
    return Basis(tuple(numeric), tuple(categories), cluster)


def _curves(ordered: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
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
    left, weight = _locate(knots, ordered)
    mass = np.bincount(left, 1 - weight, len(knots)) + np.bincount(left + 1, weight, len(knots))
    # A little even mass stops a curve from being huge on rare values.
    root = np.sqrt(0.95 * mass / mass.sum() + 0.05 / len(knots))[:, None]
    frequency = np.arange(1, _COSINES + 1)
    process = root * np.cos(np.pi * np.outer(warped, frequency)) / frequency**2
    line, _ = np.linalg.qr(root * np.vander((knots - low) / (high - low), 2))
    shapes, sizes, _ = np.linalg.svd(process - line @ (line.T @ process), full_matrices=False)
    curves = (shapes / root).T[: min(most, len(knots) - 2, int((sizes > 1e-9).sum()))]
    return knots, curves * np.where(curves[:, -1:] < 0, -1, 1)


def _locate(knots: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the knot to the left of each value and its share of the way to the next."""
    left = np.clip(np.searchsorted(knots, values, "right") - 1, 0, len(knots) - 2)
    return left, np.clip((values - knots[left]) / np.diff(knots)[left], 0, 1)
