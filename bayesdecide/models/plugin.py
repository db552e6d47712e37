"""Predict, then optimise: the point estimates that the Bayes rule is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, product
from typing import Any

import numpy as np

from bayesdecide import distributions
from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import PlugIn
from bayesdecide.models.families.base import Family, Part, parts_of
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.models.regression import Regression, RegressionFit
from bayesdecide.regression.estimators import fitted_copy
from bayesdecide.regression.regressors import MOST_LEVELS, Regressors

_ROWS_PER_COEFFICIENT = 3
_WEAK = 10.0  # the spread of a prior on the extras that only keeps them finite


@dataclass(frozen=True, eq=False)
class _FittedPart:
    response: str
    by_group: list[RegressionFit]
    extras: dict[str, np.ndarray]
    regularised: bool


class RegressionPlugIn(PlugIn):
    """A regression of the model's family with action × feature terms.

    Labelled actions each get their own fit. A dose enters as a quadratic, with its linear term
    multiplied by every feature.
    """

    def __init__(self, trial: Trial, family: Family) -> None:
        self._family, self._regressors = family.for_plug_in(), Regressors(trial)
        self._trials, self._dose = trial.position("trials"), _dose_scale(trial)
        matrix = self._columns(self._regressors(trial.x), trial.dose if self._dose else None)
        self._parts = [_fit_part(part, matrix[part.rows]) for part in parts_of(self._family, trial)]
        method = "fitted by maximum likelihood"
        if any(part.regularised for part in self._parts):
            method = "with a ridge chosen by cross-validation because maximum likelihood is ill-posed here"
        if self._regressors.pools_levels:
            method += f", pooling all but a feature's {MOST_LEVELS} commonest levels"
        terms = "a quadratic in the dose and dose" if self._dose else "action"
        name = self._family.name.replace("_", " ")
        self.description = f"a {name} regression with {terms} × feature terms, {method}"

    def forecast(self, encoded: np.ndarray, actions: Sequence[Any]) -> Sequence[Distribution]:
        return self._shifted(encoded, actions, 0, [(None, 0)])[0]

    def perturbed(
        self, encoded: np.ndarray, actions: Sequence[Any], baseline: int
    ) -> list[Sequence[Distribution]]:
        return self._shifted(encoded, actions, baseline, list(product(self._parts, (1, -1))))

    def _columns(self, plain: np.ndarray, dose: Any) -> np.ndarray:
        if self._dose is None:
            return plain
        standard = np.broadcast_to((dose - self._dose[0]) / self._dose[1], len(plain))[:, None]
        return np.hstack([plain, standard * plain, standard**2])

    def _shifted(
        self,
        encoded: np.ndarray,
        actions: Sequence[Any],
        baseline: int,
        shifts: Sequence[tuple[_FittedPart | None, int]],
    ) -> list[Sequence[Distribution]]:
        plain = self._regressors(encoded)
        known = {} if self._trials is None else {"trials": encoded[None, :, self._trials]}
        # One fit serves all doses, so their errors are those of their differences from the baseline.
        shared = self._columns(plain, actions[baseline]) if self._dose else 0
        by_action = []
        for index, action in enumerate(actions):
            matrix, group, forecasts = self._columns(plain, action), 0 if self._dose else index, []
            for moved, sign in shifts:
                values = dict(known)
                for part in self._parts:
                    estimate = part.by_group[group]
                    shift = (
                        sign * np.sqrt(estimate.variance(matrix - shared)) if part is moved else 0
                    )
                    values[part.response] = (matrix @ estimate.coefficients + shift)[None]
                    values |= {k: v[None, [group % len(v)]] for k, v in part.extras.items()}
                forecasts.append(self._family.distribution(values))
            by_action.append(forecasts)
        return list(zip(*by_action, strict=True))


def _dose_scale(trial: Trial) -> tuple[float, float] | None:
    return (trial.dose.mean(), trial.dose.std()) if trial.roles.continuous else None


def _fit_part(part: Part, matrix: np.ndarray) -> _FittedPart:
    arm, actions = part.group, part.groups
    name, extras = part.likelihood.responses[0], part.first_extras()
    bounds = np.searchsorted(arm, np.arange(actions + 1))
    arms = [slice(bounds[action], bounds[action + 1]) for action in range(actions)]

    def regression(rows: slice) -> Regression:
        own = {key: np.broadcast_to(v, len(arm))[rows] for key, v in part.per_row(extras).items()}
        return Regression(part.likelihood, matrix[rows], part.y[rows], part.weight[rows], own)

    def refit_extras(estimates: list[RegressionFit]) -> None:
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
    """A user's estimator, fitted once per labelled action, or once with the dose as a column."""

    def __init__(self, trial: Trial, family: Family, estimator: Any) -> None:
        if isinstance(estimator, type) or not all(
            hasattr(estimator, n) for n in ("fit", "predict")
        ):
            raise InputError(
                "plug_in must be an estimator with fit and predict, as in scikit-learn, or Draws "
                f"from a point estimate, not {estimator!r}."
            )
        self.description = f"{type(estimator).__name__}, fitted to the same rows"
        self._regressors, self._continuous = Regressors(trial), trial.roles.continuous
        self._binary = family if type(family) is Bernoulli else None
        self._trials, self._fits = trial.position("trials"), []
        group = trial.arm * (not self._continuous)
        for rows in (trial.subset(group == index) for index in range(group.max() + 1)):
            matrix = self._matrix(rows.x, rows.dose if self._continuous else None)
            y = self._binary.standardise(rows.y) if self._binary else rows.y
            fitted = fitted_copy(estimator, matrix, y, rows.weight)
            self._fits.append(
                (fitted, (y - self._predict(fitted, matrix)).std() + 1e-6 * trial.y.std())
            )

    def forecast(self, encoded: np.ndarray, actions: Sequence[Any]) -> Sequence[Distribution]:
        forecast = []
        for action, (fitted, noise) in zip(actions, cycle(self._fits)):
            mean = self._predict(fitted, self._matrix(encoded, action))[None]
            normal = distributions.Normal(mean, np.full((1, 1), noise))
            forecast.append(
                self._binary.with_chance(np.clip(mean, 0, 1)) if self._binary else normal
            )
        return forecast

    def _matrix(self, x: np.ndarray, dose: Any) -> np.ndarray:
        constant, *columns = self._regressors(x).T
        columns += [dose * constant] if self._continuous else []
        columns += [] if self._trials is None else [x[:, self._trials]]
        return np.column_stack(columns or [constant])

    def _predict(self, fitted: Any, matrix: np.ndarray) -> np.ndarray:
        if self._binary and hasattr(fitted, "predict_proba"):
            return fitted.predict_proba(matrix) @ fitted.classes_
        return np.asarray(fitted.predict(matrix), dtype=float).reshape(len(matrix))
