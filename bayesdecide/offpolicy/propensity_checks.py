"""Whether stated propensities agree with the actions that were taken."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from bayesdecide.data.amounts import Units
from bayesdecide.messages.text import percent
from bayesdecide.offpolicy.sample import Sample

_MISMATCH_Z = 5.0  # standard errors: strict, since a mismatch bars a rule from deployment
_MAX_CELLS = 1_600_000  # of the (action, row) table that is checked, which trades power for time
# The mean weight of an action's rows may be a little above one, if propensities were rounded.
_MAX_MEAN_WEIGHT = 1.2


def mismatch_z(sample: Sample, table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return by how many standard errors each action departs from some rows' table of propensities.

    It is the larger of two statistics: for the action's count, and for its trend along the propensities.
    """
    residual = sample.logged.take(rows).table() - table
    weight = sample.relative_dropout_weight[rows]
    trend = weight * (table - table.mean(axis=1, keepdims=True))
    largest = np.zeros(len(table))
    for direction in (weight, trend):
        terms = residual * direction
        row_variance = np.broadcast_to(table * (1 - table) * direction**2, residual.shape)
        variance = row_variance.sum(axis=1)
        if sample.clusters is not None:
            clusters = sample.clusters[rows]
            clustered = [np.sum(np.bincount(clusters, by_row) ** 2) for by_row in terms]
            variance = np.maximum(variance, clustered)
        # One more in the variance keeps a stray row of a very rare action from raising an alarm.
        largest = np.maximum(largest, np.abs(terms.sum(axis=1)) / np.sqrt(variance + 1))
    return largest


def table_mismatch(
    sample: Sample, table: Callable[[Units], np.ndarray], actions: Sequence[Hashable]
) -> str | None:
    """Describe the clearest disagreement with every action's propensities, if there is one."""
    rows = np.arange(0, len(sample), 1 + len(sample) * len(actions) // _MAX_CELLS)
    promised = table(rows)
    z = mismatch_z(sample, promised, rows)
    if z.max() < _MISMATCH_Z:
        return None
    action = int(z.argmax())
    return (
        f"The propensities do not match the logs: {actions[action]!r} was taken in "
        f"{percent(np.mean(sample.trial.arm == action))} of rows, and they promise "
        f"{percent(promised[action].mean())}, or promise it to other rows."
    )


def excess_weight(sample: Sample, inverse: np.ndarray, actions: Sequence[Hashable]) -> str | None:
    """Do the same from the logged actions' inverse propensities alone.

    One action's importance weights can average under one, but never over.
    """
    if sample.trial.roles.continuous:
        return None
    arm = sample.trial.arm
    mean_weights = np.bincount(arm, inverse * sample.relative_dropout_weight) / len(sample)
    action = int(mean_weights.argmax())
    if mean_weights[action] < _MAX_MEAN_WEIGHT:
        return None
    estimate = sample.estimate(inverse * (arm == action))
    if estimate.mean < _MAX_MEAN_WEIGHT + _MISMATCH_Z * estimate.error:
        return None
    return (
        f"The propensities are too small for {actions[action]!r}: its rows stand for "
        f"{percent(estimate.mean)} of all rows."
    )
