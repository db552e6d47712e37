"""Gradient-boosted trees (Friedman 2001), small enough to refit in every fold."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayesdecide.regression.threads import one_thread

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingClassifier

MIN_ROWS_FOR_TREES = 400  # with fewer, the rows held out are too few to tell whether trees help
_TOLERANCE = 1e-4  # of the outcome's variance: a smaller improvement is not worth another tree
# Few small trees, large steps and an early stop give up a little accuracy for speed.
_SETTINGS = {
    "max_iter": 150,
    "learning_rate": 0.15,
    "max_leaf_nodes": 12,
    "early_stopping": True,
    "n_iter_no_change": 6,
    "random_state": 0,
}


def boosted_classifier() -> "HistGradientBoostingClassifier":
    """Return an unfitted classifier."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(**_SETTINGS)


def boosted_regression(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, min_improvement: float
) -> Callable[[np.ndarray], np.ndarray] | None:
    """Fit trees to rows in random order, and return their predictor.

    The last fifth of the rows is held out. The result is None unless the trees cut its squared error by
    the share `min_improvement`.
    """
    varying = np.flatnonzero(np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0))
    if len(x) < MIN_ROWS_FOR_TREES or len(varying) == 0:
        return None
    from sklearn.ensemble import HistGradientBoostingRegressor

    x = x[:, varying]
    n_training = len(x) * 4 // 5
    is_weighted = np.ptp(weight) != 0
    model = HistGradientBoostingRegressor(tol=_TOLERANCE * y.var(), **_SETTINGS)
    with one_thread():
        model.fit(
            x[:n_training],
            y[:n_training],
            sample_weight=weight[:n_training] if is_weighted else None,
            X_val=x[n_training:],
            y_val=y[n_training:],
            sample_weight_val=weight[n_training:] if is_weighted else None,
        )
    error_before = -model.validation_score_[0]
    error_after = -model.validation_score_[-1]
    if error_after > (1 - min_improvement) * error_before:
        return None

    def predict(new_x: np.ndarray) -> np.ndarray:
        with one_thread():
            return model.predict(new_x[:, varying])

    return predict
