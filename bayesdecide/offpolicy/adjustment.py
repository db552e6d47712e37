"""Least-squares adjustment of the scores, wherever the propensities are estimated or clipped.

Cross-fitted models shrink small confounders, such as 200 stores with 7 rows each, and so leave their
joint effect in the estimate. Let X hold every column of `identification.confounders` and the action,
with the clusters absorbed. Two regressions on X, in sample and without shrinkage, take that effect out:

    m* = m + Xβ    so that the residuals r* are orthogonal to X
    w* = w + Xλ    so that the weighted rows have the mean of X that the policy would give all rows

The second is linear calibration (Deville and Särndal 1992), and together they are augmented balancing
weights. The mean of ``m* + w r*`` equals that of ``m* + w* r*``, so the first regression suffices to learn
a rule. Only w* shows how noisy that mean is.

When a policy is judged, X gains a last column: whether the row's action is the policy's. Otherwise what
the policy knows of the effect, and the model does not, would be shrunk toward the average effect.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayesdecide.data.choices import Choice
from bayesdecide.identification.confounders import Confounders, Projection, indicators
from bayesdecide.offpolicy.sample import Sample

_COLLINEAR = 1e-8  # the share of a column's size below which it only repeats others
_UNIDENTIFIED = 1e-3  # the relative error of a solution above which the equations have none
_DOSE_DEGREE = 3  # a cubic can rise and level off, and leaves most of the dose's variation
_MAX_LEVERAGE = 0.99  # keeps the variance finite where the columns are nearly as many as the rows
_MAX_SMOOTH_KNOTS = 24  # a number gets more only if each of its values is taken for a level


class Coefficients(NamedTuple):
    """Coefficients of the confounders, of each action, and of following the policy that is judged."""

    confounders: np.ndarray
    actions: np.ndarray
    followed: float

    def at(self, matrix: sparse.csr_array, choice: Choice, judged: Choice) -> np.ndarray:
        """Return each row's fitted value under a choice, given its row of the confounders' matrix."""
        fitted = matrix @ self.confounders + choice.mean_of(self.actions[:, None])
        return fitted + self.followed * judged.probability_of(choice) if self.followed else fitted


class ConfounderRegression:
    """The regression on the confounders and the action, for one sample."""

    def __init__(
        self,
        sample: Sample,
        actions: Sequence[Hashable],
        confounders: Confounders,
        *,
        absorbs_clusters: bool,
    ) -> None:
        self.sample = sample
        self.confounders = confounders
        self.absorbs_clusters = absorbs_clusters
        self.matrix = confounders(sample.trial.x)
        self.basis = _action_basis(sample, actions)
        if sample.trial.roles.continuous:
            action_columns = sparse.csr_array(sample.logged.table().T @ self.basis)
        else:
            action_columns = indicators(sample.trial.arm, len(actions)) @ self.basis
        self.projection = Projection(
            sparse.hstack([self.matrix, action_columns], format="csr"),
            sample.trial.weight,
            sample.clusters if absorbs_clusters else None,
        )
        gram, column_squares = self.projection.normal_equations()
        self._scale = np.sqrt(column_squares)
        self._gram = gram / np.outer(self._scale, self._scale)
        self._kept, upper_factor = _pivoted_cholesky(self._gram)
        self._factor = (upper_factor, False)  # as `cho_solve` takes it

    def within(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each row, less its mean in the absorbed cluster or else overall."""
        return values - self.projection.group_means(values)[self.projection.groups]

    def moments(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted sum of each column times a value's part within clusters."""
        return self.projection.matrix.T @ (self.projection.weight * self.within(values))

    def solve(self, moments: np.ndarray) -> np.ndarray:
        """Solve the normal equations. A column that repeats others gets no coefficient."""
        scaled = np.zeros(len(moments))
        if len(self._kept):
            scaled[self._kept] = linalg.cho_solve(self._factor, (moments / self._scale)[self._kept])
        return scaled / self._scale

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return what neither the columns nor the absorbed clusters explain."""
        return self.within(values - self.projection.matrix @ self.solve(self.moments(values)))

    def split(self, values: np.ndarray) -> tuple[Coefficients, np.ndarray]:
        """Return the regression of some values, and each row's fitted part that is not the action's."""
        coefficients = self.solve(self.moments(values))
        fit = self.unpack(coefficients)
        fitted = values - self.within(values - self.projection.matrix @ coefficients)
        return fit, fitted - self.sample.logged.mean_of(fit.actions[:, None])

    def single_action_levels(self) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows whose level or absorbed cluster holds one action only, and list such columns."""
        trial = self.sample.trial
        action = trial.dose if trial.roles.continuous else trial.arm
        _, action = np.unique(action, return_inverse=True)
        one_action = _holds_one_action(self.matrix, action)
        marked = self.matrix @ one_action > 0
        if self.absorbs_clusters:
            clusters = self.projection.groups
            marked |= _holds_one_action(indicators(clusters, clusters.max() + 1), action)[clusters]
        return marked, np.flatnonzero(one_action)

    def identifies(self, shift: np.ndarray) -> bool:
        """Tell whether the confounders leave any variation along a shift of the actions' shares."""
        moments = self.action_moments(shift)
        wanted = moments / self._scale
        reached = self._gram @ (self.solve(moments) * self._scale)
        return bool(np.abs(wanted - reached).max() <= _UNIDENTIFIED * np.abs(wanted).max())

    def identifies_every_action(self) -> bool:
        """Tell the same of all shifts at once."""
        # A shift in no special direction is identified only if every one is.
        return self.identifies(np.random.default_rng(0).normal(size=self.sample.logged.actions))

    def action_moments(self, shift: np.ndarray) -> np.ndarray:
        """Return how a shift of the actions' shares moves the weighted sum of each column."""
        moved = self.basis.T @ shift * self.projection.weight.sum()
        return np.concatenate([np.zeros(self.matrix.shape[1]), moved])

    def unpack(self, coefficients: np.ndarray, followed: float = 0.0) -> Coefficients:
        """Split the columns' coefficients, with one for each action."""
        confounders, terms = np.split(coefficients, [self.matrix.shape[1]])
        return Coefficients(confounders=confounders, actions=self.basis @ terms, followed=followed)

    @cached_property
    def inflation(self) -> float:
        """The factor by which in-sample residuals understate the variance, as in HC1.

        HC1 is that of MacKinnon and White (1985). Absorbed clusters are nested in the errors, and cost
        nothing. Where whole clusters were assigned, the leverage that counts is that on their means.
        """
        sample = self.sample
        if sample.clusters is not None and not sample.within_clusters and len(self._kept):
            leverage = self._mean_leverage_of(sample.clusters)
        else:
            n_absorbed = len(np.unique(self.projection.groups))
            leverage = len(self._kept) / max(len(sample) - n_absorbed, 1)
        return 1 / (1 - min(leverage, _MAX_LEVERAGE))

    def _mean_leverage_of(self, clusters: np.ndarray) -> float:
        """Return the mean leverage of the clusters' means."""
        weight = self.projection.weight
        sizes = np.bincount(clusters, weight)
        scaling = sparse.diags_array(1 / self._scale[self._kept])
        columns = self.projection.matrix[:, self._kept] @ scaling
        totals = indicators(clusters, len(sizes)).T @ sparse.diags_array(weight) @ columns
        overall = totals.sum(axis=0)
        between = (totals.T @ sparse.diags_array(1 / sizes) @ totals).toarray()
        between -= np.outer(overall, overall) / sizes.sum()
        return float(np.trace(linalg.cho_solve(self._factor, between)) / len(sizes))


@dataclass(frozen=True, eq=False)
class Calibration:
    """The adjustment with its last column: whether a row followed the policy that is `judged`."""

    adjustment: ConfounderRegression
    judged: Choice

    def of_residuals(self, residual: np.ndarray) -> Coefficients:
        """Return β, whose fitted values move from the residuals into the model."""
        adjustment = self.adjustment
        followed_moment = self._weight * self._followed @ adjustment.within(residual)
        fit = self._solve(adjustment.moments(residual), followed_moment)
        return self._with_mean(fit, np.average(residual, weights=self._weight))

    def of_weights(self, choice: Choice, ratio: np.ndarray) -> Coefficients:
        """Return λ, whose fitted values make a policy's importance weights balance every column."""
        adjustment = self.adjustment
        moments, followed_moment = self._shift(choice, adjustment.sample.logged)
        fit = self._solve(
            moments - adjustment.moments(ratio),
            followed_moment - self._weight * self._followed @ adjustment.within(ratio),
        )
        return self._with_mean(fit, 1 - np.average(ratio, weights=self._weight))

    def degrees_of_freedom(self, one: Choice, other: Choice) -> int:
        """Count the rows or clusters whose actions still vary so as to tell two policies apart, less two.

        This is Satterthwaite's (1946) count for the least-squares weights. Where it is small, the
        regression has fitted the very residuals that would have shown the noise.
        """
        adjustment = self.adjustment
        sample = adjustment.sample
        if not adjustment.identifies(one.shares(self._weight) - other.shares(self._weight)):
            return 0
        fit = self._solve(*self._shift(one, other))
        variances = (self._weight * adjustment.within(self._fitted(fit))) ** 2
        if sample.clusters is not None:
            variances = np.bincount(sample.clusters, variances)
        if not variances.any():
            return len(sample)
        return max(round(variances.sum() ** 2 / (variances @ variances)) - 2, 0)

    @property
    def _weight(self) -> np.ndarray:
        return self.adjustment.projection.weight

    @cached_property
    def _followed(self) -> np.ndarray:
        sample = self.adjustment.sample
        if sample.trial.roles.continuous:  # no logged dose is exactly the policy's
            return np.zeros(len(sample))
        return self.judged.probability_of(sample.logged)

    @cached_property
    def _partialled(self) -> tuple[np.ndarray, float]:
        """The last column's regression on the others, and its sum of squares that is left, if any."""
        adjustment = self.adjustment
        coefficients = adjustment.solve(adjustment.moments(self._followed))
        residual = adjustment.within(self._followed - adjustment.projection.matrix @ coefficients)
        squares = float(self._weight @ residual**2)
        is_collinear = squares <= _COLLINEAR * self._weight.sum()
        return coefficients, 0.0 if is_collinear else squares

    def _shift(self, one: Choice, other: Choice) -> tuple[np.ndarray, float]:
        """Return how much larger the columns' weighted sums are under one choice than under another."""
        shift = one.shares(self._weight) - other.shares(self._weight)
        followed = self.judged.probability_of(one) - self.judged.probability_of(other)
        return self.adjustment.action_moments(shift), float(np.sum(self._weight * followed))

    def _solve(self, moments: np.ndarray, followed_moment: float) -> Coefficients:
        """Solve with the last column partialled out, so that one factorisation serves every policy."""
        on_others, squares = self._partialled
        followed = (followed_moment - on_others @ moments) / squares if squares else 0.0
        others = self.adjustment.solve(moments) - followed * on_others
        return self.adjustment.unpack(others, followed)

    def _fitted(self, fit: Coefficients) -> np.ndarray:
        return fit.at(self.adjustment.matrix, self.adjustment.sample.logged, self.judged)

    def _with_mean(self, fit: Coefficients, mean: float) -> Coefficients:
        """Restore the intercept, which the regression absorbed."""
        intercept = mean - np.average(self._fitted(fit), weights=self._weight)
        return fit._replace(actions=fit.actions + intercept)


def confounders_of(sample: Sample, cluster: Hashable | None) -> Confounders:
    """Choose the columns. Where whole clusters were assigned, they are the independent units."""
    trial = sample.trial
    if sample.clusters is None or sample.within_clusters:
        return Confounders.of(trial)
    confounders = Confounders.of(trial, independent_units=int(sample.clusters.max()) + 1)
    # The clusters themselves would explain the action entirely, even if they are named as a feature.
    others = {i for i, feature in enumerate(trial.covariates) if feature.name != cluster}
    return replace(
        confounders,
        knots={i: knots for i, knots in confounders.knots.items() if i in others},
        level_counts={i: count for i, count in confounders.level_counts.items() if i in others},
    )


def without_levels(confounders: Confounders) -> Confounders:
    """Leave out the categories, and the numbers whose many knots make levels of their values."""
    smooth = {i: knots for i, knots in confounders.knots.items() if len(knots) <= _MAX_SMOOTH_KNOTS}
    return replace(confounders, knots=smooth, level_counts={})


def _pivoted_cholesky(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that do not repeat others, and the upper factor of their Gram matrix."""
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=_COLLINEAR)
    if gram.diagonal().max() <= _COLLINEAR:  # LAPACK takes a first pivot whatever its size
        rank = 0
    return pivots[:rank] - 1, factor[:rank, :rank]  # and it counts from one


def _holds_one_action(matrix: sparse.csr_array, action: np.ndarray) -> np.ndarray:
    """Tell for each column whether all the rows that it touches had the same action."""
    rows_by_action = (matrix.T @ indicators(action, action.max() + 1)).tocsr()
    rows_by_action.eliminate_zeros()
    return np.diff(rows_by_action.indptr) == 1


def _action_basis(sample: Sample, actions: Sequence[Hashable]) -> np.ndarray | sparse.csr_array:
    """Return the (action, column) terms: a dose's powers, or indicators of all but the commonest label."""
    trial = sample.trial
    if trial.roles.continuous:
        standard = (np.array(actions) - trial.dose.mean()) / trial.dose.std()
        degree = min(_DOSE_DEGREE, len(np.unique(trial.dose)) - 1)
        return np.vander(standard, degree + 1, increasing=True)[:, 1:]
    taken = np.flatnonzero(trial.counts)
    return sparse.eye_array(len(actions), format="csr")[:, taken[taken != trial.counts.argmax()]]
