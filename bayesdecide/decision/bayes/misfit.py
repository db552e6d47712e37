"""Checking a loss that depends on the outcome's shape against the outcomes that were seen.

This is a posterior predictive check (Gelman, Meng and Stern 1996) whose statistic is the mean loss.
"""

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import number

_MOST_ROWS = 2000  # so that the check costs little beside the decision
_REPLICATES = 100
_FEWEST_ROWS = 30  # with fewer, the mean loss is too skewed to judge by standard errors
_STANDARD_ERRORS = 3.5  # high, since every decision checks every action


def misfit_of(evidence: Evidence, loss: Loss) -> tuple[Diagnostic, ...]:
    """Compare the fitted rows' mean loss under their logged actions with that of replicates."""
    if evidence.trial is None or evidence.outcomes or not evidence.is_distribution:
        return ()
    trial = evidence.trial.sample(_MOST_ROWS)
    try:
        losses = _seen_and_replicated(evidence.thinned(_REPLICATES), loss, trial)
    except InputError:  # the loss needs columns that only the new units have
        return ()
    groups = {f" under {action!r}": trial.arm == arm for arm, action in enumerate(trial.actions)}
    if evidence.continuous:
        groups = {"": np.ones(len(trial.arm), bool)}
    diagnostics = []
    for name, rows in groups.items():
        if rows.sum() < _FEWEST_ROWS:
            continue
        means = losses[:, rows].mean(axis=1)
        seen = means[0]
        replicated = means[1:]
        is_far = abs(seen - replicated.mean()) > _STANDARD_ERRORS * replicated.std()
        if is_far and not replicated.min() <= seen <= replicated.max():
            message = (
                f"The loss rests on a part of the outcome's distribution that the family misfits: "
                f"the fitted rows{name} lost {number(seen)} on average, where the model expects "
                f"{number(replicated.mean())}. Try another family."
            )
            diagnostics.append(Diagnostic("loss_misfit", message))
    return tuple(diagnostics)


def _seen_and_replicated(evidence: Evidence, loss: Loss, trial: Trial) -> np.ndarray:
    """Return each row's observed loss, and beneath it that of one replicate for each draw."""
    units, encoded = evidence.read_units(trial.table.iloc[trial.rows])
    applied_loss = AppliedLoss.to(evidence, loss, units)
    rng = np.random.default_rng(0)
    losses = []
    for arm in np.unique(trial.arm):
        rows = np.flatnonzero(trial.arm == arm)
        action = trial.actions[arm]
        forecast = evidence.respond(encoded[rows])(action)
        replicates = forecast.from_normal(rng.standard_normal(forecast.mean.shape))
        outcomes = np.vstack([trial.y[rows], replicates])
        losses.append(applied_loss.expected(Certain(outcomes), action, rows))
    return np.hstack(losses)
