"""Exponential weights, where every expert's loss is seen after each round."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.online.learner import Learner, checked_range, drawn, scaled


class Hedge(Learner):
    """Follow experts in proportion to ``exp(-rate * their total loss)``. Its bound holds for any losses.

    Parameters
    ----------
    experts : list
        Their labels.
    rounds : int
        How many are planned.
    loss_range : (float, float)
    rate : float, optional
        For losses scaled to run from 0 to 1. By default ``sqrt(8 ln(experts) / rounds)``.
    seed : int

    Examples
    --------
    >>> hedge = Hedge(["a", "b"], rounds=1000)
    >>> hedge.update(pd.DataFrame({"a": [1, 0] * 500, "b": [0, 1] * 500}))
    >>> round(hedge.regret, 6), round(hedge.bound, 6)
    (9.303945, 18.616487)
    """

    def __init__(
        self,
        experts: Sequence[Any],
        *,
        rounds: int,
        loss_range: tuple[float, float] = (0, 1),
        rate: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(list(experts), rounds, seed)
        self._range = checked_range(loss_range)
        self.rate = float(np.sqrt(8 * np.log(len(self.actions)) / rounds) if rate is None else rate)
        if not 0 < self.rate < np.inf:
            raise InputError(f"The rate must be above zero, not {rate!r}.")
        self._rounds = [np.empty((0, 2 * len(self.actions) + 1))]  # losses, chances, and the choice
        # The next round's lot is drawn ahead, so that the record holds what `choose` said.
        self._state = {"totals": [0.0] * len(self.actions), "lot": self._rng.random()}

    @property
    def probabilities(self) -> pd.Series:
        """Each expert's chance in the next round."""
        return pd.Series(
            special.softmax(-self.rate * np.array(self._state["totals"])),
            self.actions,
            name="probability",
        )

    @property
    def bound(self) -> float:
        width = self._range[1] - self._range[0]
        return float(
            width
            * (np.log(len(self.actions)) / self.rate + self.rate * sum(map(len, self._rounds)) / 8)
        )

    def choose(self) -> Any:
        """Return the expert to follow in the next round."""
        return self.actions[
            drawn(self.probabilities.to_numpy()[None], np.array([self._state["lot"]]))[0]
        ]

    def update(self, losses: Any) -> None:
        """Take each expert's loss: a dict or a Series for one round, or a table of rounds in order."""
        table = pd.DataFrame([dict(losses)]) if isinstance(losses, Mapping | pd.Series) else losses
        if not isinstance(table, pd.DataFrame) or set(table.columns) != set(self.actions):
            raise InputError(
                f"Give a loss for each of the experts {listing(self.actions)}, by name."
            )
        values = table.reindex(columns=self.actions).to_numpy(float)
        totals = np.vstack([self._state["totals"], scaled(values, self._range)]).cumsum(axis=0)
        chances = special.softmax(-self.rate * totals[:-1], axis=1)
        lots = np.append(self._state["lot"], self._rng.random(len(values)))
        self._rounds.append(np.column_stack([values, chances, drawn(chances, lots[:-1])]))
        self._state = {"totals": totals[-1].tolist(), "lot": lots[-1]}

    def regret_curve(self) -> pd.Series:
        """Return the regret after each round, on average over the lots."""
        losses, chances, _ = self._parts()
        return pd.Series(
            (losses * chances).sum(axis=1).cumsum() - losses.cumsum(axis=0).min(axis=1),
            name="regret",
        )

    def to_frame(self) -> pd.DataFrame:
        losses, chances, chosen = self._parts()
        return pd.DataFrame(chances, columns=self._chance_columns).assign(
            action=pd.Index(self.actions).take(chosen), loss=losses[np.arange(len(chosen)), chosen]
        )

    def to_logs(self, **options: Any) -> Logs:
        """Return the rounds as `Logs` whose outcome is the ``loss``."""
        return self._logs("loss", [], options)

    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        table, experts = np.vstack(self._rounds), len(self.actions)
        return table[:, :experts], table[:, experts:-1], table[:, -1].astype(int)

    def _specification(self) -> str:
        return f"{super()._specification()}, with losses in {self._range} and a rate of {self.rate:.6g}"

    def _record(self) -> pd.DataFrame:
        return pd.DataFrame(
            np.vstack(self._rounds),
            columns=[*(f"loss of {a}" for a in self.actions), *self._chance_columns, "choice"],
        )

    def _restore(self, record: pd.DataFrame) -> None:
        self._rounds = [record.to_numpy()]
