"""What learners share that see only the outcome of the action they took."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population
from bayesdecide.constraints.standard import Budget, with_costs
from bayesdecide.data.choices import read_choice
from bayesdecide.data.ownership import owned
from bayesdecide.data.tables import align, as_frame, column, numbers
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.losses.base import AppliedLoss, as_loss
from bayesdecide.messages.text import listing
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.online.learner import Learner, drawn

# The (unit, action) chances of some of a batch's units, at a price per unit of money.
Preference = Callable[[slice, float], np.ndarray]
_OWN = ("action", "outcome", "loss", "round learned", "spent")
_WAITING, _CANCELLED = -1, -2


class Bandit(Learner):
    """Choices wait, by their units' index labels, until `learn` brings their outcomes."""

    def __init__(
        self,
        actions: Sequence[Any],
        loss: Any,
        features: Iterable[Hashable],
        policies: Mapping[Any, Any],
        rounds: int,
        budget: Budget | None,
        seed: int,
    ) -> None:
        super().__init__(list(actions), rounds, seed)
        if isinstance(features, str) or not (budget is None or isinstance(budget, Budget)):
            raise InputError("features must be a list of columns, and budget a constraints.Budget.")
        self.loss, self.features, self.policies = as_loss(loss), list(features), dict(policies)
        if budget and budget.per_unit is not None:
            budget = replace(budget, total=budget.per_unit * rounds, per_unit=None)
        self._budget: Any = budget and with_costs([budget], self.loss.cost)[0]
        self._units: list[pd.DataFrame] = []
        self._rows: list[
            list[float]
        ] = []  # `_OWN`, with the action's position, and then the chances
        self._waiting: dict[Hashable, int] = {}
        self._state = {
            "chosen": 0,
            "learned": 0,
            "spent": 0.0,
            "price": 0.0,
            "explored": 0.0,
            "delay": 0,
        }

    @property
    def spent(self) -> float:
        """What has been spent of the budget."""
        return self._state["spent"]

    def choose(self, units: Any) -> pd.Series:
        """Return an action for each row of a table. Its index labels must not be awaiting an outcome."""
        frame, state = as_frame(units, "units").copy(), self._state
        if repeated := [
            *frame.index[frame.index.duplicated()],
            *(k for k in frame.index if k in self._waiting),
        ]:
            raise InputError(
                f"The labels {listing(repeated, 5)} repeat, or still await an outcome. Give each "
                "arrival its own label, or cancel the earlier choice."
            )
        if clash := [name for name in (*_OWN, *self._chance_columns) if name in frame.columns]:
            raise InputError(
                f"The learner's record needs the column names {listing(clash)}. Rename or drop them."
            )
        for name in self.features:
            column(frame, name, "feature")
        self.loss, self._budget = owned((self.loss, self._budget), frame)
        costs, size = self._costs(frame), len(frame)
        prefer, lots = self._preference(frame, costs), self._rng.random(size)
        # Some rounds always go to every action alike, so that the logs can judge any other policy.
        explore = 0.5 / np.sqrt(
            1 + (state["chosen"] + np.arange(size))[:, None] / len(self.actions)
        )
        chances = np.empty(costs.shape)
        for some in [slice(i, i + 1) for i in range(size)] if self._budget else [slice(None)]:
            chances[some] = (1 - explore[some]) * prefer(some, state["price"]) + explore[
                some
            ] / len(self.actions)
            if self._budget:
                self._pace(chances[some][0], costs[some][0], lots[some], costs.max())
            state["chosen"] += len(lots[some])
        chosen = drawn(chances, lots)
        state["explored"] += float(explore.sum())
        state["delay"] += size * len(self._waiting) + size * (size - 1) // 2
        self._waiting |= zip(
            frame.index, range(len(self._rows), len(self._rows) + size), strict=True
        )
        self._rows += np.column_stack(
            [
                chosen,
                np.tile([np.nan, np.nan, _WAITING], (size, 1)),
                costs[np.arange(size), chosen],
                chances,
            ]
        ).tolist()
        self._units.append(frame)
        return pd.Series(pd.Index(self.actions).take(chosen), frame.index, name="action")

    def learn(self, units: Any, actions: pd.Series, outcomes: pd.Series) -> None:
        """Take the outcomes of earlier choices, in any order. Actions and outcomes are matched by label."""
        frame = as_frame(units, "units")
        rows = self._awaited(frame)
        if not (isinstance(actions, pd.Series) and isinstance(outcomes, pd.Series)):
            raise InputError(
                "The actions and the outcomes must be Series with the units' index labels."
            )
        actions, outcomes = (
            own.iloc[align(own.index, frame.index, "The actions and outcomes")]
            for own in (actions, outcomes)
        )
        table, y = np.array(rows), numbers(outcomes)
        chosen = table[:, 0].astype(int)
        if (faulty := (pd.Index(self.actions).get_indexer(actions) != chosen) | np.isnan(y)).any():
            raise InputError(
                f"The units {listing(frame.index[faulty], 5)} have no outcome, or another action "
                "than was chosen. Cancel those, and learn from the rest."
            )
        applied, losses = AppliedLoss(self.loss, self.actions, frame), np.empty(len(y))
        for index in np.unique(chosen):
            own = np.flatnonzero(chosen == index)
            losses[own] = applied.expected(Certain(y[None, own]), self.actions[index], own)[0]
        self._update(frame, chosen, table[np.arange(len(y)), len(_OWN) + chosen], losses)
        for label, row, *seen in zip(frame.index, rows, y.tolist(), losses.tolist(), strict=True):
            row[1:4] = [*seen, self._state["learned"]]
            self._state["learned"] += 1
            del self._waiting[label]

    def cancel(self, units: Any) -> None:
        """Withdraw choices that were never carried out, and return their cost to the budget."""
        frame = as_frame(units, "units")
        for label, row in zip(frame.index, self._awaited(frame), strict=True):
            row[3] = _CANCELLED
            self._state["spent"] -= row[4]
            self._state["chosen"] -= 1
            del self._waiting[label]

    def to_frame(self) -> pd.DataFrame:
        record = self._record()
        record = record[record["round learned"] >= 0]
        return record.assign(action=pd.Index(self.actions).take(record["action"].astype(int)))

    def to_logs(self, **options: Any) -> Logs:
        """Return the finished rounds as `Logs`, with weights that keep intervals valid for adaptive data."""
        return self._logs("outcome", self.features, options)

    def regret_curve(self) -> pd.Series:
        """Return an estimate of the regret after each round, since the rivals' losses were not all seen."""
        table = self.to_frame()
        if table.empty:
            return pd.Series(dtype=float, name="regret")
        chosen = pd.Index(self.actions).get_indexer(table["action"])
        rounds = np.arange(len(table))
        loss = table["loss"].to_numpy()
        excess = loss - np.append(loss[0], loss.cumsum()[:-1] / rounds[1:])
        ratios = (
            self._advice(table, self._rivals)[:, rounds, chosen]
            / table[self._chance_columns].to_numpy()[rounds, chosen]
        )
        return pd.Series(((1 - ratios) * excess).cumsum(axis=1).max(axis=0), name="regret")

    @abstractmethod
    def _preference(self, units: pd.DataFrame, costs: np.ndarray) -> Preference: ...

    @abstractmethod
    def _update(
        self, units: pd.DataFrame, chosen: np.ndarray, chance: np.ndarray, losses: np.ndarray
    ) -> None: ...

    @property
    @abstractmethod
    def _loss_scale(self) -> float: ...

    @property
    def _rivals(self) -> list[Any]:
        return list(self.policies.values())

    def _advice(self, units: pd.DataFrame, policies: Sequence[Any]) -> np.ndarray:
        """Return the (policy, unit, action) chances."""
        shape = (len(self.actions), len(units))
        return np.array(
            [
                np.broadcast_to(read_choice(own, units, self.actions).table(), shape).T
                for own in policies
            ]
        )

    def _costs(self, units: pd.DataFrame) -> np.ndarray:
        if not self._budget:
            return np.zeros((len(units), len(self.actions)))
        costs = np.broadcast_to(
            self._budget.costs(Population(units, self.actions, np.ones(len(units)), 0)),
            (len(self.actions), len(units)),
        ).T
        if costs.min(axis=1).any():
            raise InputError(
                "To pace a budget, every unit needs an action that costs nothing, and none that costs less."
            )
        return costs

    def _pace(
        self, chances: np.ndarray, costs: np.ndarray, lot: np.ndarray, dearest: float
    ) -> None:
        """Bar what is not affordable, and move the price by how far spending is from an even pace."""
        state, left = self._state, self._budget.total - self._state["spent"]
        chances[costs > max(left, 0)] = 0
        chances /= chances.sum()
        state["spent"] += float(costs[drawn(chances[None], lot)[0]])
        over = chances @ costs - left / max(1, self.rounds - state["chosen"])
        step = self._loss_scale / (dearest**2 * np.sqrt(self.rounds)) if dearest else 0
        state["price"] = max(0.0, float(state["price"] + step * max(over, -dearest)))

    def _awaited(self, units: pd.DataFrame) -> list[list[float]]:
        if unknown := [
            *(k for k in units.index if k not in self._waiting),
            *units.index[units.index.duplicated()],
        ]:
            raise InputError(
                f"No choice awaits an outcome for the units {listing(unknown, 5)}. Call choose "
                "first, and learn once."
            )
        return [self._rows[self._waiting[label]] for label in units.index]

    def _specification(self) -> str:
        return (
            f"{super()._specification()}, with the policies {list(self.policies)} and the budget "
            f"{self._budget and self._budget.total}"
        )

    def _record(self) -> pd.DataFrame:
        self._units = [pd.concat(self._units)] if self._units else []
        names = [*_OWN, *self._chance_columns]
        values = np.array(self._rows).reshape(-1, len(names)).T
        return (self._units[0] if self._units else pd.DataFrame()).assign(
            **dict(zip(names, values, strict=True))
        )

    def _restore(self, record: pd.DataFrame) -> None:
        names = [*_OWN, *self._chance_columns]
        self._units = [record.drop(columns=names)] * bool(len(record))
        self._rows = record[names].to_numpy().tolist()
        self._waiting = {
            label: i for i, label in enumerate(record.index) if self._rows[i][3] == _WAITING
        }
