"""The models that predict a logged value, or the action, from the features.

Each is fitted to some rows of a trial, and returns a function from encoded features to an (action, unit)
table. They are chosen to be quick. The small confounders that they shrink are left to `adjustment`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from bayesdecide.data.trial import Trial
from bayesdecide.regression.estimators import fitted_copy, weight_keyword
from bayesdecide.regression.regressors import Regressors

Predictor = Callable[[np.ndarray], np.ndarray]

_ROWS_FOR_TREES = 400
_FEW_ACTIONS = 8  # with more, the trees are shared by all actions, which keeps a table quick
_PRIOR_VARIANCES = (1.0, 0.03, 0.001)  # of a logistic regression's coefficients
_PENALTIES = np.logspace(-2, 7, 19)
_TREES: dict[str, Any] = {
    "max_iter": 150,
    "learning_rate": 0.15,
    "max_leaf_nodes": 12,
    "n_iter_no_change": 6,
}


def regress(
    trial: Trial, y: np.ndarray, actions: Sequence[Any], estimator: Any, *, guards_bias: bool = True
) -> Predictor:
    """Fit a user's estimator, or ridge regressions followed by boosted trees on what they leave.

    A model that `guards_bias` keeps the trees if they help at all. Otherwise they must be worth their time.
    """
    regressors, centre, spread = Regressors(trial), np.average(y, weights=trial.weight), y.std()
    if spread == 0:
        return lambda x: np.full((len(actions), len(x)), centre)
    if estimator is not None:
        return _own(trial, y, actions, estimator, regressors)
    y, matrix = ((y - centre) / spread).round(7), regressors(trial.x)
    if trial.roles.continuous:
        mean, size = trial.dose.mean(), trial.dose.std()
        given, grid = (trial.dose - mean) / size, (np.array(actions) - mean) / size
        powers, terms = np.vander(given, 4, True)[:, 2:], matrix.shape[1]
        design = np.hstack([matrix, given[:, None] * matrix, powers])
        fitted = ridge([(design, y, trial.weight)])[0]
        slopes, residual = fitted[:terms] + np.outer(grid, fitted[terms:-2]), y - design @ fitted
        slopes[:, 0] += np.vander(grid, 4, True)[:, 2:] @ fitted[-2:]
    else:
        given, grid = trial.arm, np.arange(len(actions))
        slopes = _by_action(matrix, y, trial)
        residual = y - np.einsum("ut,ut->u", matrix, slopes[trial.arm])
    few = trial.roles.continuous or len(actions) <= _FEW_ACTIONS
    inputs = np.column_stack([trial.x, given]) if few else trial.x
    trees = _boosted(inputs, residual, trial.weight, least_gain=0.0 if guards_bias else 0.01)

    def predict(x: np.ndarray) -> np.ndarray:
        table = slopes @ regressors(x).T
        if trees is not None:
            table += (
                [trees(np.column_stack([x, np.full(len(x), own)])) for own in grid]
                if few
                else trees(x)
            )
        table *= spread
        return np.add(table, centre, out=table)

    return predict


def classify(trial: Trial, estimator: Any) -> Predictor:
    """Fit a user's classifier, or the most flexible model of the action that the last rows allow.

    Missing a confounder costs bias, and a needless one only precision. So the features are always used,
    and a logistic regression is shrunk further only while it is shown to be worse than ignoring them.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression

    regressors, actions = Regressors(trial), len(trial.actions)

    def fitted(model: Any, rows: slice) -> Predictor:
        arm, weight = trial.arm[rows], trial.weight[rows]
        shares = (np.bincount(arm, weight, actions) / weight.sum())[:, None]
        if model is None or np.count_nonzero(shares) < 2 or regressors(trial.x[:1]).shape[1] == 1:
            return lambda x: np.repeat(shares, len(x), axis=1)
        # The chance of an action given the features is learned consistently without weights too.
        weight = weight if weight_keyword(model) else np.ones(len(arm))
        model = _alone(fitted_copy, model, regressors(trial.x[rows])[:, 1:], arm, weight)

        def predict(x: np.ndarray) -> np.ndarray:
            table = np.zeros((actions, len(x)))
            table[model.classes_] = _alone(model.predict_proba, regressors(x)[:, 1:]).T
            return table

        return predict

    if estimator is not None:
        return fitted(estimator, slice(None))
    cut = len(trial.y) * 3 // 4

    def log_scores(model: Any) -> np.ndarray:
        chances = fitted(model, slice(cut))(trial.x[cut:])
        logged = chances[trial.arm[cut:], np.arange(len(trial.y) - cut)]
        return trial.weight[cut:] * np.log(logged + 1e-3 / actions)

    by_shares = log_scores(None)
    for variance in _PRIOR_VARIANCES:
        chosen = LogisticRegression(alpha=1 / variance, max_iter=300)
        lead = log_scores(chosen) - by_shares
        if lead.sum() >= -lead.std() * len(lead) ** 0.5:
            break
    if (
        cut >= 2 * _ROWS_FOR_TREES
        and actions <= _FEW_ACTIONS
        and np.bincount(trial.arm[:cut]).min() >= 30
    ):
        trees = HistGradientBoostingClassifier(early_stopping=True, random_state=0, **_TREES)
        if (log_scores(trees) - by_shares).sum() > max(lead.sum(), 0):
            chosen = trees
    return fitted(chosen, slice(None))


def _alone(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call scikit-learn on one thread. Its own threads spin, and are many times slower on a busy machine."""
    with _threads().limit(limits=1, user_api="openmp"):
        return call(*arguments, **options)


@cache
def _threads() -> ThreadpoolController:
    import sklearn.ensemble  # noqa: F401 (its OpenMP library must be loaded to be found)

    return ThreadpoolController()


def _by_action(matrix: np.ndarray, y: np.ndarray, trial: Trial) -> np.ndarray:
    """Return each action's coefficients: shared ones, and its own departures shrunk toward those."""
    weight, actions = trial.weight, len(trial.actions)
    shared = ridge([(matrix, y, weight)])[0]
    residual, order = y - matrix @ shared, np.argsort(trial.arm, kind="stable")
    groups = np.split(order, np.bincount(trial.arm, minlength=actions).cumsum()[:-1])
    levels = ridge([(matrix[rows, :1], residual[rows], weight[rows]) for rows in groups])
    residual = residual - levels[trial.arm, 0]
    slopes = shared + ridge([(matrix[rows], residual[rows], weight[rows]) for rows in groups])
    slopes[:, 0] += levels[:, 0]
    return slopes


def ridge(parts: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Fit several regressions with one penalty, chosen by generalised cross-validation."""
    pieces, squares, used, rows = [], np.zeros(len(_PENALTIES)), np.zeros(len(_PENALTIES)), 0
    for matrix, y, weight in parts:
        values, vectors = np.linalg.eigh(matrix.T @ (weight[:, None] * matrix))
        values, moments = np.maximum(values, 0), vectors.T @ (matrix.T @ (weight * y))
        inverse = 1 / (values + _PENALTIES[:, None])
        squares += weight @ y**2 - (inverse * (2 - values * inverse)) @ moments**2
        used, rows = used + inverse @ values, rows + len(y)
        pieces.append((vectors, inverse * moments))
    best = np.argmin((squares + 1e-12) / np.maximum(1 - 1.2 * used / rows, 1e-9) ** 2)
    return np.array([vectors @ shrunk[best] for vectors, shrunk in pieces])


def _boosted(
    x: np.ndarray, residual: np.ndarray, weight: np.ndarray, least_gain: float
) -> Predictor | None:
    """Return boosted trees, or None unless they cut the last fifth's squared error by this share."""
    usable = np.flatnonzero(np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0))
    if len(x) < _ROWS_FOR_TREES or len(usable) == 0:
        return None
    from sklearn.ensemble import HistGradientBoostingRegressor

    cut, x = len(x) * 4 // 5, x[:, usable]
    weights: Any = (None, None) if np.ptp(weight) == 0 else (weight[:cut], weight[cut:])
    model = HistGradientBoostingRegressor(
        early_stopping=True, tol=1e-4 * residual.var(), random_state=0, **_TREES
    )
    _alone(
        model.fit,
        x[:cut],
        residual[:cut],
        weights[0],
        X_val=x[cut:],
        y_val=residual[cut:],
        sample_weight_val=weights[1],
    )
    if model.validation_score_[-1] < (1 - least_gain) * model.validation_score_[0]:
        return None
    return lambda new: _alone(model.predict, new[:, usable])


def _own(
    trial: Trial, y: np.ndarray, actions: Sequence[Any], estimator: Any, regressors: Regressors
) -> Predictor:
    def columns(x: np.ndarray, dose: Any) -> np.ndarray:
        matrix = regressors(x)
        return (
            np.column_stack([matrix[:, 1:], dose * matrix[:, 0]])
            if trial.roles.continuous
            else matrix[:, int(matrix.shape[1] > 1) :]
        )

    def fitted(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        if len(np.unique(y[rows])) < 2:
            return lambda matrix: np.full(len(matrix), y[rows][0] if len(rows) else y.mean())
        weight = trial.weight[rows] if trial.roles.weights else np.ones(len(rows))
        matrix = columns(trial.x[rows], trial.dose[rows] if trial.roles.continuous else None)
        if not hasattr(estimator, "predict_proba"):
            return fitted_copy(estimator, matrix, y[rows], weight).predict
        values, codes = np.unique(y[rows], return_inverse=True)
        model = fitted_copy(estimator, matrix, codes, weight)
        return lambda new: model.predict_proba(new) @ values

    if trial.roles.continuous:
        models = [fitted(np.arange(len(y)))] * len(actions)
    else:
        models = [fitted(np.flatnonzero(trial.arm == arm)) for arm in range(len(actions))]
    return lambda x: np.array(
        [model(columns(x, action)) for model, action in zip(models, actions, strict=True)]
    )
