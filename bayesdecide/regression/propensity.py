"""Models of the propensity score: each action's probability given the features.

Missing a confounder costs bias, and a needless one only precision. So the default model always uses the
features, and is shrunk further only while it is shown to be worse than ignoring them.
"""

from collections.abc import Callable

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.regression.boosting import MIN_ROWS_FOR_TREES, boosted_classifier
from bayesdecide.regression.estimators import (
    SklearnEstimator,
    estimator_columns,
    fitted_copy,
    weight_keyword,
)
from bayesdecide.regression.logistic import logistic_model
from bayesdecide.regression.regressors import Regressors
from bayesdecide.regression.threads import one_thread

type Predictor = Callable[[np.ndarray], np.ndarray]  # from encoded units to an (action, unit) table

_PRIOR_VARIANCES = (1.0, 0.03, 0.001)  # of the logistic coefficients, from weak shrinkage to strong
_MAX_ITERATIONS = 300  # of the logistic fit, which is repeated for each variance and fold
_MAX_ACTIONS_FOR_TREES = 8  # each action needs trees of its own, which takes time
_MIN_ROWS_PER_ACTION = 30  # for trees, which hold out some rows of each action
_PROBABILITY_MARGIN = 1e-3  # of an equal share, so that no one held-out row decides a comparison


def fit_classifier(
    trial: Trial,
    regressors: Regressors,
    classifier: SklearnEstimator | None,
    rows: slice = slice(None),
) -> Predictor:
    """Fit a classifier of the action to some rows. With None, predict the actions' overall shares."""
    arm = trial.arm[rows]
    weight = trial.weight[rows]
    n_actions = len(trial.actions)
    shares = np.bincount(arm, weight, n_actions) / weight.sum()
    has_features = regressors(trial.x[:1]).shape[1] > 1
    if classifier is None or np.count_nonzero(shares) < 2 or not has_features:
        return lambda x: np.repeat(shares[:, None], len(x), axis=1)
    if not weight_keyword(classifier):
        # The probability of an action given the features is learned consistently without weights too.
        weight = np.ones(len(arm))
    matrix = estimator_columns(regressors(trial.x[rows]))
    with one_thread():
        model = fitted_copy(classifier, matrix, arm, weight)

    def predict(x: np.ndarray) -> np.ndarray:
        columns = estimator_columns(regressors(x))
        table = np.zeros((n_actions, len(x)))
        with one_thread():
            table[model.classes_] = model.predict_proba(columns).T
        return table

    return predict


def choose_classifier(trial: Trial, regressors: Regressors) -> SklearnEstimator:
    """Return the most flexible classifier that held-out rows allow: logistic, or boosted trees.

    The rows must be in random order, since the last quarter is held out.
    """
    n_training = len(trial.y) * 3 // 4
    n_actions = len(trial.actions)

    def held_out_log_likelihood(classifier: SklearnEstimator | None) -> np.ndarray:
        predict = fit_classifier(trial, regressors, classifier, slice(n_training))
        arm = trial.arm[n_training:]
        probability = predict(trial.x[n_training:])[arm, np.arange(len(arm))]
        return trial.weight[n_training:] * np.log(probability + _PROBABILITY_MARGIN / n_actions)

    without_features = held_out_log_likelihood(None)
    for prior_variance in _PRIOR_VARIANCES:
        logistic = logistic_model(prior_variance, max_iter=_MAX_ITERATIONS)
        improvement = held_out_log_likelihood(logistic) - without_features
        standard_error = improvement.std() * len(improvement) ** 0.5
        if improvement.sum() >= -standard_error:
            break
    if (
        n_training >= 2 * MIN_ROWS_FOR_TREES
        and n_actions <= _MAX_ACTIONS_FOR_TREES
        and np.bincount(trial.arm[:n_training]).min() >= _MIN_ROWS_PER_ACTION
    ):
        trees = boosted_classifier()
        trees_improvement = held_out_log_likelihood(trees) - without_features
        if trees_improvement.sum() > max(improvement.sum(), 0):
            return trees
    return logistic
