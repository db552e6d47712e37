"""Fitting users' scikit-learn estimators to weighted rows."""

from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np

from bayesdecide.errors import InputError


def fitted_copy(estimator: Any, matrix: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Any:
    """Fit a copy of an estimator, a pipeline or a search, with weights if they vary."""
    model = deepcopy(estimator)
    if np.ptp(weight) == 0:
        model.fit(matrix, y)
    elif keyword := weight_keyword(model):
        model.fit(matrix, y, **{keyword: weight / weight.mean()})
    else:
        raise InputError(
            f"The rows have weights, but {type(model).__name__} takes no sample_weight. Use an "
            "estimator that does."
        )
    return model


def weight_keyword(estimator: Any) -> str | None:
    """Return the keyword by which an estimator's `fit` takes weights, if it does."""
    from sklearn import get_config

    parameters = signature(estimator.fit).parameters.values()
    if any(each.name == "sample_weight" for each in parameters):
        return "sample_weight"
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        return None
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if hasattr(estimator, "steps"):  # a pipeline passes on keywords that start with a step's name
        name, last = estimator.steps[-1]
        keyword = weight_keyword(last)
        return keyword and f"{name}__{keyword}"
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return "sample_weight" if inner is None else weight_keyword(inner)
