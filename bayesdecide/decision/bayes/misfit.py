"""Checking a loss that depends on the outcome's shape against the outcomes that were seen."""

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import number

_MOST_ROWS, _REPLICATES = 2000, 100
_STANDARD_ERRORS = 3.5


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
    found = []
    for name, rows in ({"": trial.arm >= 0} if evidence.continuous else groups).items():
        if rows.sum() < 30:
            continue
        means = losses[:, rows].mean(axis=1)
        seen, replicated = means[0], means[1:]
        far = abs(seen - replicated.mean()) > _STANDARD_ERRORS * replicated.std()
        if far and not replicated.min() <= seen <= replicated.max():
            message = (
                f"The loss rests on a part of the outcome's distribution that the family misfits: "
                f"the fitted rows{name} lost {number(seen)} on average, where the model expects "
                f"{number(replicated.mean())}. Try another family."
            )
            found.append(Diagnostic("loss_misfit", message))
    return tuple(found)


def _seen_and_replicated(evidence: Evidence, loss: Loss, trial: Trial) -> np.ndarray:
    """Return each row's own loss, and beneath it that of one replicate for each draw."""
    frame, encoded = evidence.read_units(trial.table.iloc[trial.rows])
    applied, rng, losses = AppliedLoss.to(evidence, loss, frame), np.random.default_rng(0), []
    for arm in np.unique(trial.arm):
        rows, action = np.flatnonzero(trial.arm == arm), trial.actions[arm]
        outcome = evidence.respond(encoded[rows])(action)
        values = np.vstack(
            [trial.y[rows], outcome.at_score(rng.standard_normal(outcome.mean.shape))]
        )
        losses.append(applied.expected(Certain(values), action, rows))
    return np.hstack(losses)
