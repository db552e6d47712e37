"""Estimated importance weights, rescaled to each level's and each cluster's own shares of the actions.

A cross-fitted model shrinks small levels toward the overall shares, and never sees the clusters. Linear
calibration would then weigh each level by the variance of its action, and not by its size, which is wrong
wherever the effect differs between levels (Angrist 1998). So, one factor after another, the rows of each
action in a level are first made to stand for that whole level, as in post-stratification.

The factors are the categories, the calendar, the cells of pairs of features, and last the clusters. A
factor whose shares differ only by chance is left alone, since rescaling it would only add variance.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.identification.confounders import Confounders, indicators
from bayesdecide.offpolicy.sample import Sample

# Between these standard errors the rescaling is phased in, so that no estimate jumps at a threshold.
_Z_START = 2.0
_Z_FULL = 4.0
_ACTIONS_TESTED = 4  # the commonest ones: testing more costs time, and adds false alarms
_MAX_CELLS = 2**24  # of a (level, action) table, which is then 128 MB
_MAX_PAIRED = 8  # factors, since the number of pairs grows with its square
_ROWS_FOR_PAIRS = 50_000  # more would find weaker pairs, and take longer
_ROWS_PER_CELL = 4  # in sparser cells, most would hold one action only
_BANDS = 8  # of a number, for its pairs: more follow it more closely, with fewer rows in each cell
_MAX_LENT = 2.0  # times a level's own size: more would remove more bias, and add variance
_SPARE_LEVELS = 2  # in every factor, for unseen and for missing values


class Factor(NamedTuple):
    """Each row's level, from zero to `size` less one."""

    levels: np.ndarray
    size: int

    def crossed(self, other: Factor) -> Factor:
        """Return the cells of two factors."""
        return Factor(self.levels * other.size + other.levels, self.size * other.size)

    def take(self, rows: np.ndarray) -> Factor:
        """Return the levels of some rows."""
        return Factor(self.levels[rows], self.size)

    def within(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each row, less its level's mean."""
        sizes = np.maximum(np.bincount(self.levels), 1)
        return values - (np.bincount(self.levels, values) / sizes)[self.levels]


class LevelTotals(NamedTuple):
    """By (level, action): the rows, their sampling weight, and the weight that they stand for."""

    rows: np.ndarray
    weight: np.ndarray
    represented: np.ndarray

    @classmethod
    def of(cls, factor: Factor, trial: Trial, inverse: np.ndarray) -> LevelTotals:
        """Add up a trial's rows, given one over each logged action's propensity."""
        shape = (factor.size, len(trial.actions))
        cells = np.ravel_multi_index((factor.levels, trial.arm), shape)

        def totals(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)

        return cls(
            rows=totals(None),
            weight=totals(trial.weight),
            represented=totals(trial.weight * inverse),
        )

    def multipliers(self, strength: float) -> np.ndarray:
        """Return the (level, action) multipliers of the importance weights."""
        lent = self._lends * np.minimum(self._lacking_per_lender(), _MAX_LENT)
        wanted = self.weight.sum(axis=1, keepdims=True) * (1 + lent)
        full = np.divide(wanted, self.represented, out=np.ones(wanted.shape), where=self.rows > 0)
        return 1 + strength * (full - 1)

    def coverage(self, strength: float) -> np.ndarray:
        """Return how fully other levels stand for each level that holds one action only."""
        lacks = self.rows == 0
        covered = _MAX_LENT / np.maximum(self._lacking_per_lender(), _MAX_LENT)
        one_action = np.count_nonzero(self.rows, axis=1) == 1
        return strength * one_action * (lacks * covered).sum(axis=1) / (lacks.shape[1] - 1)

    @property
    def _lends(self) -> np.ndarray:
        """Mark the levels that have an action once, among others.

        They are the most like the levels of about their size that lack it, and so stand for those too,
        as in Good's (1953) estimate of unseen species.
        """
        return (self.rows == 1) & (self.rows.sum(axis=1, keepdims=True) > 1)

    def _lacking_per_lender(self) -> np.ndarray:
        """Return by (level, action) the ratio of those two weights, among levels of about its size."""
        size_class = np.log2(np.maximum(self.rows.sum(axis=1), 1)).astype(int)
        members = indicators(size_class, size_class.max() + 1)
        weight = self.weight.sum(axis=1, keepdims=True)
        lacking = members.T @ (weight * (self.rows == 0))
        # Extra weight on a row acts only through its difference from the rest of its level.
        lending = members.T @ (self._lends * (weight - self.weight))
        ratio = np.divide(lacking, lending, out=np.full(lacking.shape, np.inf), where=lending > 0)
        return ratio[size_class]


@dataclass(frozen=True, eq=False, kw_only=True)
class Factors:
    """Turns encoded units into factors: first the confounders that have levels, and then banded numbers.

    Attributes
    ----------
    coded : list of int
        The positions of the numbers that have a knot at every value, which makes those values levels.
    borders : dict
        Between the bands of each other number, by its position.
    """

    confounders: Confounders
    coded: list[int]
    borders: dict[int, np.ndarray]

    @classmethod
    def of(cls, confounders: Confounders, x: np.ndarray) -> Factors:
        """Choose them from a trial's encoded units."""
        coded = []
        borders = {}
        for position, knots in confounders.knots.items():
            present = x[~np.isnan(x[:, position]), position]
            if np.isin(present, knots).all():
                coded.append(position)
            else:
                borders[position] = np.quantile(present, np.arange(1, _BANDS) / _BANDS)
        return cls(confounders=confounders, coded=coded, borders=borders)

    def __call__(self, x: np.ndarray) -> list[Factor]:
        """Return the factors. Two more levels in each hold unseen and missing values."""
        categories = self.confounders.categories(x)
        for position in self.coded:
            values = x[:, position]
            knots = self.confounders.knots[position]
            levels = np.where(np.isin(values, knots), np.searchsorted(knots, values), np.nan)
            categories.append((levels, len(knots)))
        for position, borders in self.borders.items():
            values = x[:, position]
            bands = np.where(np.isnan(values), np.nan, np.digitize(values, borders))
            categories.append((bands, _BANDS))
        return [
            Factor(np.nan_to_num(levels, nan=n_levels + 1).astype(int), n_levels + _SPARE_LEVELS)
            for levels, n_levels in categories
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelShares:
    """The multipliers that were learned from a sample, which rescale the weights of any rows.

    Attributes
    ----------
    tables : dict
        The (level, action) multipliers, by the positions of a factor or of a pair.
    cluster_strength : float
        From zero to one, how fully the clusters are rescaled.
    """

    factors: Factors
    tables: dict[tuple[int, ...], np.ndarray]
    cluster_strength: float

    def multiplier(self, trial: Trial) -> np.ndarray:
        """Return each row's multiplier, apart from its cluster's."""
        factors = self.factors(trial.x) if self.tables else []
        multiplier = np.ones(len(trial.y))
        for positions, table in self.tables.items():
            multiplier *= table[_cells(factors, positions).levels, trial.arm]
        return multiplier


class Rescaling(NamedTuple):
    """A sample's `LevelShares`, each row's whole multiplier, and how fully other levels stand for it."""

    level_shares: LevelShares
    multiplier: np.ndarray
    coverage: np.ndarray


def rescale(sample: Sample, confounders: Confounders, inverse: np.ndarray) -> Rescaling:
    """Learn the rescaling from one over each logged action's estimated propensity."""
    trial = sample.trial
    read_factors = Factors.of(confounders, trial.x)
    factors = read_factors(trial.x)
    multiplier = np.ones(len(sample))
    coverage = np.zeros(len(sample))

    def post_stratify(factor: Factor, strength: float, *, is_absorbed: bool) -> np.ndarray:
        """Update every row's multiplier and coverage, and return the factor's own table."""
        totals = LevelTotals.of(factor, trial, inverse * multiplier)
        table = totals.multipliers(strength)
        multiplier[:] *= table[factor.levels, trial.arm]
        if is_absorbed:  # by the regression, which has no columns for the cells of a pair
            coverage[:] = np.maximum(coverage, totals.coverage(strength)[factor.levels])
        return table

    tables = {}
    strengths = _strengths(sample, factors, n_banded=len(read_factors.borders))
    for positions, strength in strengths.items():
        if strength > 0:
            cells = _cells(factors, positions)
            tables[positions] = post_stratify(cells, strength, is_absorbed=len(positions) == 1)
    cluster_strength = 0.0
    if sample.within_clusters:
        cluster_strength = _strength(_clusters(sample), trial.arm, len(trial.actions))
    if cluster_strength:
        post_stratify(_clusters(sample), cluster_strength, is_absorbed=True)
    shares = LevelShares(factors=read_factors, tables=tables, cluster_strength=cluster_strength)
    return Rescaling(level_shares=shares, multiplier=multiplier, coverage=coverage)


def _clusters(sample: Sample) -> Factor:
    assert sample.clusters is not None
    return Factor(sample.clusters, int(sample.clusters.max()) + 1)


def _cells(factors: list[Factor], positions: tuple[int, ...]) -> Factor:
    first = factors[positions[0]]
    return first if len(positions) == 1 else first.crossed(factors[positions[1]])


def _strengths(
    sample: Sample, factors: list[Factor], n_banded: int
) -> dict[tuple[int, ...], float]:
    """Return how fully to rescale each factor, and then each pair of those with the most levels.

    The last `n_banded` factors are numbers, which count only in pairs, since splines serve them alone.
    """
    rows = np.arange(len(sample))
    if sample.clusters is not None and not sample.within_clusters:
        rows = np.unique(sample.clusters, return_index=True)[1]  # one for each assignment
    arm = sample.trial.arm
    n_actions = len(sample.trial.actions)
    strengths: dict[tuple[int, ...], float] = {
        (position,): _strength(factor.take(rows), arm[rows], n_actions)
        for position, factor in enumerate(factors[: len(factors) - n_banded])
    }
    rows = rows[:: 1 + len(rows) // _ROWS_FOR_PAIRS]
    by_size = sorted(range(len(factors)), key=lambda position: -factors[position].size)
    for pair in combinations(by_size[:_MAX_PAIRED], 2):
        one, other = (factors[position].take(rows) for position in pair)
        n_cells = (one.size - _SPARE_LEVELS) * (other.size - _SPARE_LEVELS)
        if n_cells * _ROWS_PER_CELL <= len(rows):
            strengths[pair] = _strength(one.crossed(other), arm[rows], n_actions, (one, other))
    return strengths


def _strength(
    factor: Factor, arm: np.ndarray, n_actions: int, margins: tuple[Factor, ...] = ()
) -> float:
    """Return from zero to one how clearly rows of a level share their action, beyond any margins."""
    if factor.size * n_actions > _MAX_CELLS:
        return 0.0
    commonest = np.argsort(-np.bincount(arm), kind="stable")[: min(n_actions - 1, _ACTIONS_TESTED)]
    largest_z = 0.0
    for action in commonest:
        residual = (arm == action) - np.mean(arm == action)
        for margin in margins:
            residual = margin.within(residual)
        sums, squares, fourths = (np.bincount(factor.levels, residual**k) for k in (1, 2, 4))
        # Over the pairs of rows in a level, the products of independent residuals average zero.
        products = np.sum(sums**2 - squares)
        variance = 2 * np.sum(squares**2 - fourths)
        if variance > 1e-9:
            largest_z = max(largest_z, products / np.sqrt(variance))
    return float(np.clip((largest_z - _Z_START) / (_Z_FULL - _Z_START), 0, 1))
