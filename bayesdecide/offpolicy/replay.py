"""Judging an algorithm that learns as it goes, on logs in which actions were taken uniformly at random.

It is shown the rows in order, and learns only from those on which it chose the logged action. Those are
distributed as if it had been in charge (Li et al. 2011).
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Protocol

import numpy as np
import pandas as pd

from bayesdecide.data.choices import read_choice
from bayesdecide.errors import InputError
from bayesdecide.losses.base import Loss, as_loss
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, number
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.scores import Scores

_UNIFORM_TOLERANCE = 0.02  # relative, which lets 0.33 pass for a third


class LearningAlgorithm(Protocol):
    """An algorithm that chooses actions, and learns from their outcomes."""

    def choose(self, units: pd.DataFrame, /) -> object:
        """Return an action for each row."""

    def learn(self, units: pd.DataFrame, actions: pd.Series, outcomes: pd.Series, /) -> object:
        """Take in the outcomes of some earlier choices."""


@dataclass(frozen=True, eq=False, repr=False)
class Replay[L: LearningAlgorithm](NotebookDisplay):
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
    learner: L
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


def replay[L: LearningAlgorithm](
    learner: L, logs: Logs, loss: Loss | Callable[..., object], *, batch: int = 1
) -> Replay[L]:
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

    Raises
    ------
    InputError
        Unless the propensities are known and equal for all actions.

    References
    ----------
    Li, Chu, Langford and Wang (2011). Unbiased offline evaluation of contextual-bandit-based news article
    recommendation algorithms. *Proceedings of WSDM*.

    Examples
    --------
    This learner tries each action once, and then keeps to the better one.

    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> class TryBoth:
    ...     def __init__(self):
    ...         self.latest = {"a": float("inf"), "b": float("inf")}
    ...
    ...     def choose(self, units):
    ...         return max(self.latest, key=self.latest.get)
    ...
    ...     def learn(self, units, actions, outcomes):
    ...         self.latest.update(zip(actions, outcomes))
    >>> table = pd.DataFrame({"arm": ["a", "b"] * 4, "sales": [1, 3, 2, 4, 1, 5, 0, 2]})
    >>> logs = bd.Logs(table, outcome="sales", action="arm", features=[], propensity=0.5)
    >>> result = bd.replay(TryBoth(), logs, bd.losses.NetBenefit(1))
    >>> result.to_frame()["action"].tolist()
    ['a', 'b', 'b', 'b', 'b']
    >>> round(result.value, 1)
    3.0
    """
    is_learner = hasattr(learner, "choose") and hasattr(learner, "learn")
    if not (is_learner and isinstance(batch, Integral) and batch > 0):
        raise InputError(
            "replay takes a learner with choose(units) and learn(units, actions, outcomes), and "
            "a batch from 1 up."
        )
    if not _is_uniformly_random(logs):
        raise InputError(
            "Replay needs logs whose propensities are known and equal for all actions. For other "
            "logs, evaluate a fixed policy."
        )
    learner = deepcopy(learner)
    sample = logs.sample
    labels = pd.Index(logs.actions).take(sample.trial.arm)
    actions = pd.Series(labels, index=sample.units.index, name="action")
    played = _play(learner, logs, actions, batch)
    losses = Scores(logs, as_loss(loss), "ipw").seen[played]
    estimate = sample.estimate(-losses, played)
    return Replay(
        value=estimate.mean,
        interval=estimate.interval(),
        learner=learner,
        _rounds=actions.iloc[played].to_frame().assign(loss=losses),
    )


def _is_uniformly_random(logs: Logs) -> bool:
    if logs.continuous or not logs.propensities.given.known:
        return False
    relative = logs.propensities.logged_propensity * len(logs.actions)
    return np.allclose(relative, 1, atol=_UNIFORM_TOLERANCE)


def _play(learner: LearningAlgorithm, logs: Logs, actions: pd.Series, batch: int) -> np.ndarray:
    """Show the learner every row, and return those on which it chose the logged action."""
    sample = logs.sample
    roles = sample.trial.roles
    units = sample.units.drop(columns=[roles.outcome, roles.action])
    outcomes = pd.Series(sample.trial.y, index=units.index, name="outcome")
    played = []
    for start in range(0, len(units), batch):
        rows = np.arange(start, min(start + batch, len(units)))
        shown = units.iloc[start : start + batch]
        choice = read_choice(learner.choose(shown), shown, logs.actions)
        p_match = choice.probability_of(sample.logged.take(rows))
        if ((p_match > 0) & (p_match < 1)).any():
            raise InputError("A learner must choose actions, not probabilities.")
        matches = p_match > 0
        if hasattr(learner, "cancel") and not matches.all():
            learner.cancel(shown[~matches])
        if matches.any():
            matched = rows[matches]
            learner.learn(units.iloc[matched], actions.iloc[matched], outcomes.iloc[matched])
            played.append(matched)
    if not played:
        raise InputError(
            "The learner never chose a logged action, so there is nothing to judge it by."
        )
    return np.concatenate(played)
