"""Exponential weights, where every expert's loss is seen after each round (Freund and Schapire 1997).

With losses from 0 to 1, the expected regret after t rounds is at most
``ln(experts) / rate + rate * t / 8`` (Cesa-Bianchi and Lugosi 2006). The default rate minimises that
for the planned number of rounds.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.online.learner import Learner, SavedState, draw_actions
from bayesdecide.online.loss_range import LossRange


class _History(NamedTuple):
    losses: np.ndarray  # (round, expert)
    probabilities: np.ndarray  # (round, expert)
    chosen: np.ndarray  # the position of the expert that was followed


class Hedge(Learner):
    """Follow experts in proportion to ``exp(-rate * their total loss)``. Its bound holds for any losses.

    Parameters
    ----------
    experts : list
        Their labels.
    rounds : int
        How many are planned.
    loss_range : (float, float)
        The least and the greatest possible loss.
    rate : float, optional
        The learning rate, for losses scaled to run from 0 to 1. By default
        ``sqrt(8 ln(experts) / rounds)``.
    seed : int

    References
    ----------
    Freund, Y. and Schapire, R. E. (1997). A decision-theoretic generalization of on-line learning
    and an application to boosting. Journal of Computer and System Sciences 55.

    Cesa-Bianchi, N. and Lugosi, G. (2006). Prediction, Learning, and Games. Cambridge.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> hedge = bd.online.Hedge(["a", "b"], rounds=1000)
    >>> hedge.update(pd.DataFrame({"a": [1, 0] * 500, "b": [0, 1] * 500}))
    >>> round(hedge.regret, 6), round(hedge.bound, 6)
    (9.303945, 18.616487)
    """

    _saved_name = "Hedge"

    def __init__(
        self,
        experts: Sequence[Hashable],
        *,
        rounds: int,
        loss_range: tuple[float, float] = (0, 1),
        rate: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(list(experts), rounds, seed)
        n_experts = len(self.actions)
        self._range = LossRange.checked(loss_range)
        self.rate = float(np.sqrt(8 * np.log(n_experts) / rounds) if rate is None else rate)
        if not 0 < self.rate < np.inf:
            raise InputError(f"The rate must be above zero, not {rate!r}.")
        # A block of rows for each update, with the parts of `_History` side by side.
        self._blocks = [np.empty((0, 2 * n_experts + 1))]
        self._total_losses = np.zeros(n_experts)  # scaled
        # The next round's random number is drawn ahead, so that the record holds what `choose` said.
        self._next_uniform = self._rng.random()

    @property
    def probabilities(self) -> pd.Series:
        """Each expert's probability in the next round."""
        probabilities = special.softmax(-self.rate * self._total_losses)
        return pd.Series(probabilities, self.actions, name="probability")

    @property
    def bound(self) -> float:
        n_rounds = sum(map(len, self._blocks))
        scaled_bound = np.log(len(self.actions)) / self.rate + self.rate * n_rounds / 8
        return float(self._range.width * scaled_bound)

    def choose(self) -> Hashable:
        """Return the expert to follow in the next round."""
        probabilities = self.probabilities.to_numpy()[None]
        (chosen,) = draw_actions(probabilities, np.array([self._next_uniform]))
        return self.actions[chosen]

    def update(self, losses: Mapping[Any, float] | pd.Series | pd.DataFrame) -> None:
        """Take each expert's loss: a dict or a Series for one round, or a table of rounds in order."""
        table = pd.DataFrame([dict(losses)]) if isinstance(losses, Mapping | pd.Series) else losses
        if not isinstance(table, pd.DataFrame) or set(table.columns) != set(self.actions):
            raise InputError(
                f"Give a loss for each of the experts {listing(self.actions)}, by name."
            )
        values = table.reindex(columns=self.actions).to_numpy(float)
        totals = np.vstack([self._total_losses, self._range.scaled(values)]).cumsum(axis=0)
        probabilities = special.softmax(-self.rate * totals[:-1], axis=1)
        uniforms = np.append(self._next_uniform, self._rng.random(len(values)))
        chosen = draw_actions(probabilities, uniforms[:-1])
        self._blocks.append(np.column_stack([values, probabilities, chosen]))
        self._total_losses = totals[-1].copy()
        self._next_uniform = uniforms[-1]

    def regret_curve(self) -> pd.Series:
        """Return the regret after each round, in expectation over the random choices."""
        history = self._history()
        expected_total = (history.losses * history.probabilities).sum(axis=1).cumsum()
        best_total = history.losses.cumsum(axis=0).min(axis=1)
        return pd.Series(expected_total - best_total, name="regret")

    def to_frame(self) -> pd.DataFrame:
        losses, probabilities, chosen = self._history()
        return pd.DataFrame(probabilities, columns=self._probability_columns).assign(
            action=pd.Index(self.actions).take(chosen),
            loss=losses[np.arange(len(chosen)), chosen],
        )

    def to_logs(self, **options: Any) -> Logs:
        """Return the rounds as `Logs` whose outcome is the ``loss``."""
        return self._logs("loss", [], options)

    def _history(self) -> _History:
        table = np.vstack(self._blocks)
        n_experts = len(self.actions)
        return _History(
            losses=table[:, :n_experts],
            probabilities=table[:, n_experts:-1],
            chosen=table[:, -1].astype(int),
        )

    def _specification(self) -> str:
        return f"{super()._specification()}, with losses in {self._range} and a rate of {self.rate:.6g}"

    def _record(self) -> pd.DataFrame:
        loss_columns = [f"loss of {expert}" for expert in self.actions]
        columns = [*loss_columns, *self._probability_columns, "choice"]
        return pd.DataFrame(np.vstack(self._blocks), columns=columns)

    def _saved_state(self) -> SavedState:
        return {"totals": self._total_losses.tolist(), "lot": self._next_uniform}

    def _restore(self, record: pd.DataFrame, state: SavedState) -> None:
        self._blocks = [record.to_numpy()]
        self._total_losses = np.array(state["totals"])
        self._next_uniform = state["lot"]
