"""The adapter for users' scikit-learn estimators: their columns, their weights and their means."""

from collections.abc import Callable
from copy import deepcopy
from inspect import Parameter, signature
from typing import Any, Protocol

import numpy as np

from bayesdecide.errors import InputError

type MeanFunction = Callable[[np.ndarray], np.ndarray]  # from a matrix to each row's mean outcome


class SklearnEstimator(Protocol):
    """An estimator, a pipeline or a search that follows scikit-learn's conventions."""

    @property
    def fit(self) -> Callable[..., object]:
        """Takes a matrix and its outcomes."""

    @property
    def predict(self) -> Callable[..., object]:
        """Takes a matrix."""


def is_estimator(candidate: object) -> bool:
    """Tell whether something can fit and predict. An estimator's class is not one."""
    if isinstance(candidate, type):
        return False
    return hasattr(candidate, "fit") and hasattr(candidate, "predict")


def estimator_columns(design: np.ndarray, *further: np.ndarray | float) -> np.ndarray:
    """Turn a matrix from `Regressors` into an estimator's input, with further columns such as a dose.

    An estimator has an intercept of its own, so the constant stays only if there is no other column.
    """
    if further:
        columns = [np.broadcast_to(values, len(design)) for values in further]
        return np.column_stack([design[:, 1:], *columns])
    return design[:, 1:] if design.shape[1] > 1 else design


def fit_mean(
    estimator: SklearnEstimator,
    matrix: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    *,
    allow_classifier: bool = True,
) -> MeanFunction:
    """Fit a copy of an estimator, and return the function that predicts the mean outcome.

    A classifier takes each distinct outcome as a class, and its mean weighs those by their probabilities.
    """
    if allow_classifier and hasattr(estimator, "predict_proba"):
        outcomes, classes = np.unique(y, return_inverse=True)
        if len(outcomes) == 1:  # most classifiers refuse a single class
            return lambda new: np.full(len(new), outcomes[0], dtype=float)
        classifier = fitted_copy(estimator, matrix, classes, weight)
        return lambda new: classifier.predict_proba(new) @ outcomes
    regressor = fitted_copy(estimator, matrix, y, weight)
    return lambda new: np.asarray(regressor.predict(new), dtype=float).reshape(len(new))


def fitted_copy(
    estimator: SklearnEstimator, matrix: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> Any:
    """Fit a copy of an estimator, with weights if they vary."""
    model = deepcopy(estimator)
    if np.ptp(weight) == 0:
        model.fit(matrix, y)
        return model
    keyword = weight_keyword(model)
    if keyword is None:
        raise InputError(
            f"The rows have weights, but {type(model).__name__} takes no sample_weight. Use an "
            "estimator that does."
        )
    model.fit(matrix, y, **{keyword: weight / weight.mean()})
    return model


def weight_keyword(estimator: SklearnEstimator) -> str | None:
    """Return the keyword by which an estimator's `fit` takes weights, if it does."""
    from sklearn import get_config

    parameters = signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if hasattr(estimator, "steps"):  # a pipeline passes on keywords that start with a step's name
        step_name, last_step = estimator.steps[-1]
        keyword = weight_keyword(last_step)
        return None if keyword is None else f"{step_name}__{keyword}"
    wrapped = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return "sample_weight" if wrapped is None else weight_keyword(wrapped)
