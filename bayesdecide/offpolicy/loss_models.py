"""Cross-fitted models of each action's loss or outcome, from a regression or from a posterior."""

from collections.abc import Callable

import numpy as np

from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.messages.text import listing
from bayesdecide.offpolicy.crossfit import CrossFit, Model
from bayesdecide.offpolicy.learners import regress
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.runtime.parallel import in_parallel

_POSTERIOR_DRAWS = 100  # few are enough, since the residuals correct the model's errors


def cross_fit_regression(logs: Logs, target: np.ndarray) -> CrossFit:
    """Regress a value for each row. The default model learns only what the confounders leave.

    A model that shrank the confounders would mistake the rest of them for an effect that differs
    between levels, and no additive adjustment could take that out again.
    """
    estimator = logs.outcome_model
    assert not isinstance(estimator, Evidence)
    adjustment = logs.adjustment if estimator is None else None
    confounders = None
    coefficients = np.empty(0)
    if adjustment is not None:
        confounders = adjustment.confounders
        fitted, by_row = adjustment.split(target)
        coefficients = fitted.confounders
        # The confounders' part is added back to each prediction. Of the clusters', only the mean stays.
        target = target - by_row + np.mean(by_row - adjustment.matrix @ coefficients)

    def fit(training_rows: np.ndarray) -> Model:
        predict = regress(
            trial=logs.sample.trial.subset(training_rows),
            y=target[training_rows],
            actions=logs.actions,
            estimator=estimator,
            guards_bias=not logs.propensities.given.known,
        )

        def model(sample: Sample, rows: np.ndarray) -> np.ndarray:
            x = sample.trial.x[rows]
            if confounders is None:
                return predict(x)
            return predict(x) + confounders(x) @ coefficients

        return model

    return CrossFit.fitted(logs.sample, fit)


def cross_fit_posterior(
    logs: Logs, posterior: Evidence, loss_for: Callable[[Sample], AppliedLoss]
) -> CrossFit:
    """Model the loss by its posterior mean. A posterior that saw these rows is refitted for each fold.

    `loss_for` gives the loss as it applies to a sample, since the models may go on to serve other rows.
    """
    if not logs.continuous and not set(logs.actions) <= set(posterior.actions):
        raise InputError(f"The outcome_model needs the actions {listing(logs.actions, 30)}.")
    is_linear = loss_for(logs.sample).loss.linear
    needs_refit = _has_seen(posterior, logs.sample)

    def fit(training_rows: np.ndarray) -> Model:
        refitted = _refitted(posterior, logs, training_rows) if needs_refit else posterior
        draws = refitted.for_loss(is_linear).thinned(_POSTERIOR_DRAWS)

        def model(sample: Sample, rows: np.ndarray) -> np.ndarray:
            loss = loss_for(sample)
            _, encoded = draws.read_units(sample.units.iloc[rows])

            def risk(tile: slice) -> np.ndarray:
                respond = draws.respond(encoded[tile])
                outcomes = [respond(action) for action in logs.actions]
                return loss.table(outcomes, rows[tile]).mean(axis=1)

            return np.hstack(list(in_parallel(risk, draws.tiles(len(rows)))))

        return model

    return CrossFit.fitted(logs.sample, fit)


def _has_seen(posterior: Evidence, sample: Sample) -> bool:
    if posterior.trial is None:
        return False
    roles = sample.trial.roles
    seen = TrainingRows.of(posterior.trial).seen(sample.units, (roles.outcome, roles.action))
    return bool(seen.any())


def _refitted(posterior: Evidence, logs: Logs, rows: np.ndarray) -> Evidence:
    """Refit to the rows outside one fold, or reuse the fit that another loss made."""
    folds_checksum = int(logs.sample.fold[rows].astype(int) @ np.arange(len(rows)))
    key = ("posterior", folds_checksum)
    if key not in logs.fitted_models:
        units = logs.sample.units.iloc[np.sort(rows)]
        logs.fitted_models[key] = posterior.refit(units, brief=True)
    return logs.fitted_models[key]
