"""Predict, then optimise: the point estimates that the Bayes rule is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from bayesdecide import distributions
from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import PlugIn
from bayesdecide.models.families.base import Family, Part, groups_of, parts_of
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.regression.estimators import (
    MeanFunction,
    SklearnEstimator,
    estimator_columns,
    fit_mean,
    is_estimator,
)
from bayesdecide.regression.glm import Regression, RegressionFit
from bayesdecide.regression.regressors import MOST_LEVELS, Regressors

_ROWS_PER_COEFFICIENT = 3  # with fewer, maximum likelihood mostly fits noise
_WEAK_PRIOR_SD = 10.0  # of the extras under maximum likelihood: it only keeps them finite
_RIDGE_PRIOR_SD = 1.0  # of the extras where the data are too few for that
_MIN_NOISE = 1e-6  # of the outcome's standard deviation, for an estimator that fits every row


@dataclass(frozen=True, eq=False, kw_only=True)
class _FittedPart:
    """One part of a family's likelihood, with a fit for each action, or one for all doses."""

    response: str
    by_group: list[RegressionFit]
    extras: dict[str, np.ndarray]
    regularised: bool


class _Shift(NamedTuple):
    """A move of one part's response by a standard error, up or down."""

    part: _FittedPart | None
    sign: int


_NO_SHIFT = _Shift(part=None, sign=0)


class RegressionPlugIn(PlugIn):
    """A regression of the model's family with action × feature terms.

    Labelled actions each get their own fit. A dose enters as a quadratic, with its linear term
    multiplied by every feature.
    """

    def __init__(self, trial: Trial, family: Family) -> None:
        self._family = family.for_plug_in()
        self._regressors = Regressors(trial)
        self._trials_position = trial.position("trials")
        self._continuous = trial.roles.continuous
        matrix = self._regressors(trial.x)
        if self._continuous:
            self._dose_mean = trial.dose.mean()
            self._dose_sd = trial.dose.std()
            matrix = self._with_dose(matrix, trial.dose)
        self._parts = [_fit_part(part, matrix[part.rows]) for part in parts_of(self._family, trial)]
        self.description = self._describe()

    def forecast(self, encoded: np.ndarray, actions: Sequence[Any]) -> Sequence[Distribution]:
        return self._shifted_forecasts(encoded, actions, baseline=0, shifts=[_NO_SHIFT])[0]

    def perturbed(
        self, encoded: np.ndarray, actions: Sequence[Any], baseline: int
    ) -> list[Sequence[Distribution]]:
        shifts = [_Shift(part, sign) for part, sign in product(self._parts, (1, -1))]
        return self._shifted_forecasts(encoded, actions, baseline, shifts)

    def _describe(self) -> str:
        method = "fitted by maximum likelihood"
        if any(part.regularised for part in self._parts):
            method = "with a ridge chosen by cross-validation because maximum likelihood is ill-posed here"
        if self._regressors.pools_levels:
            method += f", pooling all but a feature's {MOST_LEVELS} commonest levels"
        terms = "a quadratic in the dose and dose" if self._continuous else "action"
        name = self._family.name.replace("_", " ")
        return f"a {name} regression with {terms} × feature terms, {method}"

    def _with_dose(self, design: np.ndarray, dose: np.ndarray | float) -> np.ndarray:
        standardised = (dose - self._dose_mean) / self._dose_sd
        column = np.broadcast_to(standardised, len(design))[:, None]
        return np.hstack([design, column * design, column**2])

    def _shifted_forecasts(
        self, encoded: np.ndarray, actions: Sequence[Any], baseline: int, shifts: Sequence[_Shift]
    ) -> list[Sequence[Distribution]]:
        """Return every action's distribution under each shift."""
        design = self._regressors(encoded)
        # One fit serves all doses, so their errors are those of their differences from the baseline.
        reference = self._with_dose(design, actions[baseline]) if self._continuous else 0
        known = {}
        if self._trials_position is not None:
            known["trials"] = encoded[None, :, self._trials_position]
        by_action = []
        for index, action in enumerate(actions):
            matrix = self._with_dose(design, action) if self._continuous else design
            group = 0 if self._continuous else index
            by_shift = [self._parameters(matrix, reference, group, shift) for shift in shifts]
            by_action.append([self._family.distribution(known | values) for values in by_shift])
        return list(zip(*by_action, strict=True))

    def _parameters(
        self, matrix: np.ndarray, reference: np.ndarray | float, group: int, shift: _Shift
    ) -> dict[str, np.ndarray]:
        """Return the family's responses and extras as a single draw."""
        values = {}
        for part in self._parts:
            fit = part.by_group[group]
            response = matrix @ fit.coefficients
            if part is shift.part:
                response += shift.sign * np.sqrt(fit.variance(matrix - reference))
            values[part.response] = response[None]
            for name, extra in part.extras.items():
                index = group if len(extra) > 1 else 0  # an extra may be shared by all groups
                values[name] = extra[None, [index]]
        return values


def _fit_part(part: Part, matrix: np.ndarray) -> _FittedPart:
    """Fit by maximum likelihood where that is well posed, and otherwise by ridge regression."""
    bounds = np.searchsorted(part.group, np.arange(part.groups + 1))  # rows are sorted by group
    groups = [slice(start, stop) for start, stop in pairwise(bounds)]
    if _is_well_posed(matrix, groups):
        fitted = _fit_by_maximum_likelihood(part, matrix, groups)
        if all(fit.exists for fit in fitted.by_group):
            return fitted
    return _fit_by_ridge(part, matrix, groups)


def _is_well_posed(matrix: np.ndarray, groups: list[slice]) -> bool:
    """Tell whether each group has enough rows, and varies in every direction that the whole does."""
    grams = [matrix[rows].T @ matrix[rows] for rows in groups]
    rank = np.linalg.matrix_rank(sum(grams), hermitian=True)
    if min(rows.stop - rows.start for rows in groups) < _ROWS_PER_COEFFICIENT * rank:
        return False
    return all(np.linalg.matrix_rank(gram, hermitian=True) == rank for gram in grams)


def _fit_by_maximum_likelihood(part: Part, matrix: np.ndarray, groups: list[slice]) -> _FittedPart:
    """Fit the coefficients and the extras in turn."""
    response = part.likelihood.responses[0]
    extras = part.initial_extras()
    fits = [_regression(part, matrix, extras, rows).maximum_likelihood() for rows in groups]
    for _ in range(len(extras)):
        fitted = [matrix[rows] @ fit.coefficients for rows, fit in zip(groups, fits, strict=True)]
        part.maximise_extras({response: np.concatenate(fitted)}, extras, _WEAK_PRIOR_SD)
        fits = [
            _regression(part, matrix, extras, rows).maximum_likelihood(start=fit.coefficients)
            for rows, fit in zip(groups, fits, strict=True)
        ]
    return _FittedPart(response=response, by_group=fits, extras=extras, regularised=False)


def _fit_by_ridge(part: Part, matrix: np.ndarray, groups: list[slice]) -> _FittedPart:
    """Shrink each group's slopes toward slopes that all groups share, and those toward zero."""
    response = part.likelihood.responses[0]
    extras = part.initial_extras()
    n_groups = len(groups)
    pooled_matrix = np.column_stack([np.eye(n_groups)[part.group], matrix[:, 1:]])
    pooled = replace(_regression(part, pooled_matrix, extras, slice(None)), n_intercepts=n_groups)
    shared = pooled.ridge().coefficients
    part.maximise_extras({response: pooled_matrix @ shared}, extras, _RIDGE_PRIOR_SD)
    fits = []
    for group, rows in enumerate(groups):
        start = np.append(shared[group], shared[n_groups:])
        regression = _regression(part, matrix, extras, rows)
        departure = replace(regression, offset=matrix[rows] @ start).ridge()
        fits.append(replace(departure, coefficients=start + departure.coefficients))
    return _FittedPart(response=response, by_group=fits, extras=extras, regularised=True)


def _regression(
    part: Part, matrix: np.ndarray, extras: dict[str, np.ndarray], rows: slice
) -> Regression:
    """Return the regression of some of a part's rows, with the extras held fixed."""
    extras_by_row = {
        name: np.broadcast_to(values, len(part.y))[rows]
        for name, values in part.per_row(extras).items()
    }
    return Regression(
        likelihood=part.likelihood,
        matrix=matrix[rows],
        y=part.y[rows],
        weight=part.weight[rows],
        extras=extras_by_row,
    )


class _FittedEstimator(NamedTuple):
    mean: MeanFunction
    noise_sd: float


class EstimatorPlugIn(PlugIn):
    """A user's estimator, fitted once per labelled action, or once with the dose as a column."""

    def __init__(self, trial: Trial, family: Family, estimator: SklearnEstimator) -> None:
        if not is_estimator(estimator):
            raise InputError(
                "plug_in must be an estimator with fit and predict, as in scikit-learn, or Draws "
                f"from a point estimate, not {estimator!r}."
            )
        self.description = f"{type(estimator).__name__}, fitted to the same rows"
        self._regressors = Regressors(trial)
        self._continuous = trial.roles.continuous
        self._bernoulli = family if type(family) is Bernoulli else None
        self._trials_position = trial.position("trials")
        group, n_groups = groups_of(trial)
        min_noise = _MIN_NOISE * trial.y.std()
        self._fits = [
            self._fit(estimator, trial.subset(group == index), min_noise)
            for index in range(n_groups)
        ]

    def forecast(self, encoded: np.ndarray, actions: Sequence[Any]) -> Sequence[Distribution]:
        forecasts: list[Distribution] = []
        for index, action in enumerate(actions):
            fit = self._fits[0 if self._continuous else index]
            mean = fit.mean(self._columns(encoded, action))[None]
            if self._bernoulli is None:
                forecasts.append(distributions.Normal(mean, np.full((1, 1), fit.noise_sd)))
            else:
                forecasts.append(self._bernoulli.with_probability(np.clip(mean, 0, 1)))
        return forecasts

    def _fit(self, estimator: SklearnEstimator, rows: Trial, min_noise: float) -> _FittedEstimator:
        matrix = self._columns(rows.x, rows.dose if self._continuous else rows.arm)
        y = rows.y if self._bernoulli is None else self._bernoulli.standardise(rows.y)
        is_binary = self._bernoulli is not None
        mean = fit_mean(estimator, matrix, y, rows.weight, allow_classifier=is_binary)
        return _FittedEstimator(mean=mean, noise_sd=(y - mean(matrix)).std() + min_noise)

    def _columns(self, x: np.ndarray, action: np.ndarray | float) -> np.ndarray:
        """Return the estimator's input. The action enters only if it is a dose."""
        further = [action] if self._continuous else []
        if self._trials_position is not None:
            further.append(x[:, self._trials_position])
        return estimator_columns(self._regressors(x), *further)
