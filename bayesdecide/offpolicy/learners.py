"""The nuisance models, which predict a logged value or the action from the features.

Each is fitted to some rows of a trial, in random order, and returns a function from encoded units to an
(action, unit) table. They are chosen to be quick. The small confounders that they shrink are left to
`offpolicy.adjustment`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.regression.boosting import boosted_regression
from bayesdecide.regression.estimators import (
    MeanFunction,
    SklearnEstimator,
    estimator_columns,
    fit_mean,
)
from bayesdecide.regression.propensity import Predictor, choose_classifier, fit_classifier
from bayesdecide.regression.regressors import Regressors
from bayesdecide.regression.ridge import ridge, ridge_by_group

_FEW_ACTIONS = 8  # with more, the trees are shared by all actions, which keeps a table quick
_WORTHWHILE_IMPROVEMENT = 0.01  # the share of the squared error that repays the trees' time
_DECIMALS = 7  # of a standardised value, so that a change of units gives the very same trees
_DENSITY_POINTS = 801  # at which the distribution function of a dose's noise is tabulated
_MIN_WINDOW = 1e-3  # of the doses' range, so that a dose with no noise still has a density


def classify(trial: Trial, estimator: SklearnEstimator | None) -> Predictor:
    """Model each action's probability, by a user's classifier or else by the default one."""
    regressors = Regressors(trial)
    if estimator is None:
        estimator = choose_classifier(trial, regressors)
    return fit_classifier(trial, regressors, estimator)


def dose_density(
    trial: Trial, doses: Sequence[float], estimator: SklearnEstimator | None
) -> Predictor:
    """Model the density on a grid of doses: the generalised propensity score (Hirano and Imbens 2004).

    A dose is its prediction plus noise, whose density is a smoothed histogram of the residuals.
    """
    one_action = replace(
        trial,
        roles=replace(trial.roles, continuous=False),
        actions=(0,),
        arm=np.zeros_like(trial.arm),
    )
    predict_dose = regress(one_action, trial.dose, (0,), estimator)
    noise = trial.dose - predict_dose(trial.x)[0]
    grid = np.array(doses)
    span = np.ptp(grid)
    points = np.linspace(-span, span, _DENSITY_POINTS)
    noise_cdf = np.searchsorted(np.sort(noise), points) / len(noise)
    # The window narrows at the usual rate for a kernel density (Silverman 1986).
    half_width = 2 * (0.5 * noise.std() * len(noise) ** -0.2 + _MIN_WINDOW * span)
    window_start = np.clip(grid - half_width, grid[0], grid[-1])[:, None]
    window_end = np.clip(grid + half_width, grid[0], grid[-1])[:, None]

    def density(x: np.ndarray) -> np.ndarray:
        predicted = predict_dose(x)
        below_start = np.interp(window_start - predicted, points, noise_cdf)
        below_end = np.interp(window_end - predicted, points, noise_cdf)
        return (below_end - below_start) / (window_end - window_start)

    return density


def regress(
    trial: Trial,
    y: np.ndarray,
    actions: Sequence[Any],
    estimator: SklearnEstimator | None,
    *,
    guards_bias: bool = True,
) -> Predictor:
    """Model `y` by a user's estimator, or by ridge regressions and then boosted trees on what they leave.

    A model that `guards_bias` keeps the trees if they help at all. Otherwise they must be worth their time.
    """
    mean = np.average(y, weights=trial.weight)
    sd = y.std()
    if sd == 0:
        return lambda x: np.full((len(actions), len(x)), mean)
    if estimator is not None:
        return _by_users_estimator(trial, y, actions, estimator)
    standardised = ((y - mean) / sd).round(_DECIMALS)
    min_improvement = 0.0 if guards_bias else _WORTHWHILE_IMPROVEMENT
    predict_standardised = _ridge_then_trees(trial, standardised, actions, min_improvement)

    def predict(x: np.ndarray) -> np.ndarray:
        table = predict_standardised(x)
        table *= sd
        table += mean
        return table

    return predict


def _ridge_then_trees(
    trial: Trial, y: np.ndarray, actions: Sequence[Any], min_improvement: float
) -> Predictor:
    regressors = Regressors(trial)
    matrix = regressors(trial.x)
    if trial.roles.continuous:
        logged = (trial.dose - trial.dose.mean()) / trial.dose.std()
        grid = (np.array(actions) - trial.dose.mean()) / trial.dose.std()
        coefficients, residual = _ridge_by_dose(matrix, y, trial.weight, dose=logged, grid=grid)
    else:
        logged = trial.arm
        grid = np.arange(len(actions))
        coefficients = ridge_by_group(matrix, y, trial.weight, group=logged, n_groups=len(actions))
        residual = y - np.einsum("ij,ij->i", matrix, coefficients[logged])
    trees_see_action = trial.roles.continuous or len(actions) <= _FEW_ACTIONS
    inputs = np.column_stack([trial.x, logged]) if trees_see_action else trial.x
    trees = boosted_regression(inputs, residual, trial.weight, min_improvement)

    def predict(x: np.ndarray) -> np.ndarray:
        table = coefficients @ regressors(x).T
        if trees is None:
            return table
        if trees_see_action:
            table += [trees(np.column_stack([x, np.full(len(x), action)])) for action in grid]
        else:
            table += trees(x)
        return table

    return predict


def _ridge_by_dose(
    matrix: np.ndarray, y: np.ndarray, weight: np.ndarray, *, dose: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a cubic in the dose, whose linear term varies with every column.

    Returns the columns' coefficients at each dose of the grid, and the rows' residuals.
    """
    n_columns = matrix.shape[1]
    design = np.hstack([matrix, dose[:, None] * matrix, _square_and_cube(dose)])
    fitted = ridge([(design, y, weight)])[0]
    main_effects, interactions, curve = np.split(fitted, [n_columns, 2 * n_columns])
    coefficients = main_effects + np.outer(grid, interactions)
    coefficients[:, 0] += _square_and_cube(grid) @ curve
    return coefficients, y - design @ fitted


def _square_and_cube(dose: np.ndarray) -> np.ndarray:
    return np.vander(dose, 4, increasing=True)[:, 2:]


def _by_users_estimator(
    trial: Trial, y: np.ndarray, actions: Sequence[Any], estimator: SklearnEstimator
) -> Predictor:
    """Fit the estimator once per labelled action, or once with the dose as a column."""
    regressors = Regressors(trial)
    # Weights for dropout alone are left out, so that an estimator need not take any.
    weight = trial.weight if trial.roles.weights else np.ones(len(y))

    def fit_to(rows: np.ndarray, *dose: np.ndarray) -> MeanFunction:
        if len(np.unique(y[rows])) < 2:
            constant = y[rows][0] if len(rows) else y.mean()
            return lambda matrix: np.full(len(matrix), constant)
        matrix = estimator_columns(regressors(trial.x[rows]), *dose)
        return fit_mean(estimator, matrix, y[rows], weight[rows])

    if trial.roles.continuous:
        mean = fit_to(np.arange(len(y)), trial.dose)
        return lambda x: np.array([mean(estimator_columns(regressors(x), a)) for a in actions])
    means = [fit_to(np.flatnonzero(trial.arm == arm)) for arm in range(len(actions))]
    return lambda x: np.array([mean(estimator_columns(regressors(x))) for mean in means])
