"""Judging an algorithm that learns as it goes, on logs in which actions were taken uniformly at random.

It is shown the rows in order, and learns only from those on which it chose the logged action. Those are
distributed as if it had been in charge (Li et al. 2011).
"""

from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.choices import read_choice
from bayesdecide.errors import InputError
from bayesdecide.losses.base import as_loss
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, number
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.scores import Scores


@dataclass(frozen=True, eq=False, repr=False)
class Replay(Shown):
    """The result of `replay`.

    Attributes
    ----------
    value : float
        Minus the mean loss over the rounds that the learner played.
    interval : tuple of float
        Its 95% interval, for this run of the learner.
    learner
        A copy of the learner, after those rounds.
    """

    value: float
    interval: tuple[float, float]
    learner: Any
    _rounds: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each round played, with its ``action`` and ``loss``."""
        return self._rounds.copy()

    def __repr__(self) -> str:
        return self.headline

    @property
    def headline(self) -> str:
        """The finding in a sentence."""
        low, high = map(number, self.interval)
        return (
            f"Over {count(len(self._rounds), 'round')} the learner's value was {number(self.value)} "
            f"(95% interval {low} to {high})."
        )


def replay(learner: Any, logs: Logs, loss: Any, *, batch: int = 1) -> Replay:
    """Run a learning algorithm against uniformly random logs.

    Parameters
    ----------
    learner
        Has ``choose(units)``, which returns an action for each row of a table, and
        ``learn(units, actions, outcomes)``. It is copied, and never sees an outcome before it chooses.
        If it has ``cancel(units)``, that is told of the choices that were not played.
    logs : Logs
    loss : Loss or callable
    batch : int
        How many rows it chooses for before it learns.

    Returns
    -------
    Replay
    """
    if not (
        hasattr(learner, "choose")
        and hasattr(learner, "learn")
        and isinstance(batch, Integral)
        and batch > 0
    ):
        raise InputError(
            "replay takes a learner with choose(units) and learn(units, actions, outcomes), and "
            "a batch from 1 up."
        )
    sample, roles, propensities = logs.sample, logs.sample.trial.roles, logs.propensities
    if (
        logs.continuous
        or not propensities.given.known
        or not np.allclose(propensities.logged_chance * len(logs.actions), 1, atol=0.02)
    ):
        raise InputError(
            "Replay needs logs whose propensities are known and equal for all actions. For other "
            "logs, evaluate a fixed policy."
        )
    learner = deepcopy(learner)
    units = sample.units.drop(columns=[roles.outcome, roles.action])
    played = []
    actions = pd.Series(pd.Index(logs.actions).take(sample.trial.arm), units.index, name="action")
    outcomes = pd.Series(sample.trial.y, units.index, name="outcome")
    for start in range(0, len(units), batch):
        rows = np.arange(start, min(start + batch, len(units)))
        shown = units.iloc[start : start + batch]
        matched = read_choice(learner.choose(shown), shown, logs.actions).chance_of(
            sample.logged.take(rows)
        )
        if ((matched > 0) & (matched < 1)).any():
            raise InputError("A learner must choose actions, not probabilities.")
        if hasattr(learner, "cancel") and not matched.all():
            learner.cancel(shown[matched == 0])
        if len(rows := rows[matched > 0]):
            learner.learn(units.iloc[rows], actions.iloc[rows], outcomes.iloc[rows])
            played.append(rows)
    if not played:
        raise InputError(
            "The learner never chose a logged action, so there is nothing to judge it by."
        )
    rows = np.concatenate(played)
    losses = Scores(logs, as_loss(loss), "ipw").seen[rows]
    estimate = sample.estimate(-losses, rows)
    return Replay(
        estimate.mean,
        estimate.interval(),
        learner,
        actions.iloc[rows].to_frame().assign(loss=losses),
    )
