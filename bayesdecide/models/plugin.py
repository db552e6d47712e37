"""Predict, then optimise: the point estimates that the Bayes rule is compared with."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdecide.core import distributions
from bayesdecide.core.distributions import Distribution
from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import PlugIn
from bayesdecide.core.trial import Trial
from bayesdecide.models.families.base import Family, Part
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.models.model import parts_of
from bayesdecide.models.regression import Estimate, Regression
from bayesdecide.models.regressors import MOST_LEVELS, Regressors

_ROWS_PER_COEFFICIENT = 3
_WEAK = 10.0  # the spread of a prior on the extras that only keeps them finite


@dataclass(frozen=True, eq=False)
class _FittedPart:
    response: str
    by_action: list[Estimate]
    extras: dict[str, np.ndarray]
    regularised: bool


class RegressionPlugIn(PlugIn):
    """A regression of the model's family with action × feature terms: one fit per action."""

    def __init__(self, trial: Trial, family: Family) -> None:
        self._family, self._regressors = family.for_plug_in(), Regressors(trial)
        self._actions = len(trial.actions)
        matrix = self._regressors(trial.x)
        self._parts = [
            _fit_part(part, matrix[part.rows], trial.arm[part.rows], self._actions)
            for part in parts_of(self._family, trial)
        ]
        self.description = (
            f"a {self._family.name.replace('_', ' ')} regression with action × feature terms, "
            + (
                "with a ridge chosen by cross-validation because maximum likelihood is ill-posed here"
                if any(part.regularised for part in self._parts)
                else "fitted by maximum likelihood"
            )
            + f", pooling all but a feature's {MOST_LEVELS} commonest levels"
            * self._regressors.pools_levels
        )

    def forecast(self, encoded: np.ndarray) -> Sequence[Distribution]:
        return self._shifted(self._regressors(encoded), None, 0)

    def perturbed(self, encoded: np.ndarray) -> list[Sequence[Distribution]]:
        matrix = self._regressors(encoded)
        return [self._shifted(matrix, part, sign) for part in self._parts for sign in (1, -1)]

    def _shifted(self, matrix: np.ndarray, moved: _FittedPart | None, sign: int) -> list[Distribution]:
        forecast = []
        for action in range(self._actions):
            values = {}
            for part in self._parts:
                estimate = part.by_action[action]
                shift = sign * np.sqrt(estimate.variance(matrix)) if part is moved else 0
                values[part.response] = (matrix @ estimate.coefficients + shift)[None]
                values |= {k: v[None, [action % len(v)]] for k, v in part.extras.items()}
            forecast.append(self._family.distribution(values))
        return forecast


def _fit_part(part: Part, matrix: np.ndarray, arm: np.ndarray, actions: int) -> _FittedPart:
    name, extras = part.likelihood.responses[0], part.first_extras()
    bounds = np.searchsorted(arm, np.arange(actions + 1))
    arms = [slice(bounds[action], bounds[action + 1]) for action in range(actions)]

    def regression(rows: slice) -> Regression:
        own = {key: np.broadcast_to(v, len(arm))[rows] for key, v in part.per_row(extras).items()}
        return Regression(part.likelihood, matrix[rows], part.y[rows], part.weight[rows], own)

    def refit_extras(estimates: list[Estimate]) -> None:
        fitted = [matrix[rows] @ e.coefficients for rows, e in zip(arms, estimates, strict=True)]
        part.improve_extras({name: np.concatenate(fitted)}, extras, _WEAK)

    grams = [matrix[rows].T @ matrix[rows] for rows in arms]
    rank = np.linalg.matrix_rank(sum(grams), hermitian=True)
    if np.diff(bounds).min() >= _ROWS_PER_COEFFICIENT * rank and all(
        np.linalg.matrix_rank(gram, hermitian=True) == rank for gram in grams
    ):
        estimates = [regression(rows).maximum_likelihood() for rows in arms]
        for _ in range(len(extras)):
            refit_extras(estimates)
            estimates = [
                regression(rows).maximum_likelihood(estimate.coefficients)
                for rows, estimate in zip(arms, estimates, strict=True)
            ]
        if all(estimate.exists for estimate in estimates):
            return _FittedPart(name, estimates, extras, regularised=False)
    # Shrink each action's slopes toward slopes that all actions share, and those toward zero.
    extras = part.first_extras()
    pooled = np.column_stack([np.eye(actions)[arm], matrix[:, 1:]])
    shared = replace(regression(slice(None)), matrix=pooled, free=actions).ridge().coefficients
    part.improve_extras({name: pooled @ shared}, extras, 1.0)
    estimates = []
    for action, rows in enumerate(arms):
        start = np.append(shared[action], shared[actions:])
        own = replace(regression(rows), offset=matrix[rows] @ start).ridge()
        estimates.append(replace(own, coefficients=start + own.coefficients))
    return _FittedPart(name, estimates, extras, regularised=True)


class EstimatorPlugIn(PlugIn):
    """A user's estimator with ``fit`` and ``predict``, fitted once per action."""

    def __init__(self, trial: Trial, family: Family, estimator: Any) -> None:
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")) or isinstance(estimator, type):
            raise InputError(
                "plug_in must be an estimator with fit and predict, as in scikit-learn, or Draws "
                f"from a point estimate, not {estimator!r}."
            )
        self.description = f"{type(estimator).__name__}, fitted once per action"
        self._regressors = Regressors(trial)
        self._binary = family if isinstance(family, Bernoulli) else None
        self._fits = []
        for action in range(len(trial.actions)):
            x, y = trial.x[trial.arm == action], trial.y[trial.arm == action]
            y = self._binary.standardise(y) if self._binary else y
            fitted = deepcopy(estimator)
            fitted.fit(self._matrix(x), y)
            self._fits.append((fitted, (y - self._predict(fitted, x)).std() + 1e-6 * trial.y.std()))

    def forecast(self, encoded: np.ndarray) -> Sequence[Distribution]:
        means = [(self._predict(fitted, encoded)[None], noise) for fitted, noise in self._fits]
        if self._binary:
            return [self._binary.with_chance(np.clip(mean, 0, 1)) for mean, _ in means]
        return [distributions.Normal(mean, np.full((1, 1), noise)) for mean, noise in means]

    def _matrix(self, x: np.ndarray) -> np.ndarray:
        matrix = self._regressors(x)
        return matrix[:, 1:] if matrix.shape[1] > 1 else matrix

    def _predict(self, fitted: Any, x: np.ndarray) -> np.ndarray:
        if self._binary and hasattr(fitted, "predict_proba"):
            return fitted.predict_proba(self._matrix(x)) @ fitted.classes_
        return np.asarray(fitted.predict(self._matrix(x)), dtype=float).reshape(len(x))
