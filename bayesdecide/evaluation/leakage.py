"""Which logged rows helped to choose a policy, and so cannot judge it."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.choices import Choice
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.losses.base import Loss
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.scores import Scores

# A solved table is taken to hold the rows' noise if its correlation with them is both this large and so
# many standard errors from zero. Lower values would discard rows that are fresh, and higher ones miss leaks.
_LEAST_CORRELATION = 0.25
_LEAST_STANDARD_ERRORS = 4


def seen_by(policy: Any, logs: Logs, loss: Loss, *, whole_clusters: bool = True) -> np.ndarray:
    """Tell which rows helped to choose a policy, or if asked share a cluster with one that did."""
    training_rows = getattr(policy, "_learned_from", None)
    sample = logs.sample
    if training_rows is None:
        return np.zeros(len(sample), bool)
    roles = sample.trial.roles
    seen = training_rows.seen(sample.units, (roles.outcome, roles.action))
    is_solved_table = isinstance(training_rows, TrainingRows) and training_rows.losses is not None
    if is_solved_table and seen.any():
        seen = seen & _holds_noise_of(training_rows, policy.labels, logs, loss)
    if sample.clusters is None or not whole_clusters:
        return seen
    return np.isin(sample.clusters, sample.clusters[seen])


def _holds_noise_of(
    training_rows: TrainingRows, labels: tuple[Hashable, ...], logs: Logs, loss: Loss
) -> bool:
    """Tell whether a solved table holds the logs' noise, as doubly robust scores do and true risks do not."""
    assert training_rows.losses is not None
    if logs.continuous or set(labels) != set(logs.actions):
        return False
    positions = training_rows.positions(logs.sample.units)
    rows = np.flatnonzero(positions >= 0)
    actions = pd.Index(labels).get_indexer(logs.actions)
    table = training_rows.losses[np.ix_(actions, positions[rows])]

    logged = Choice(len(labels), logs.sample.trial.arm[rows])
    excess_of_logged = logged.mean_of(table) - table.mean(axis=0)
    noise = Scores(logs, loss, "dr").residual[rows]
    if not (excess_of_logged.std() and noise.std()):
        return False
    correlation = np.corrcoef(excess_of_logged, noise)[0, 1]
    threshold = max(_LEAST_CORRELATION, _LEAST_STANDARD_ERRORS / len(rows) ** 0.5)
    return bool(abs(correlation) > threshold)
