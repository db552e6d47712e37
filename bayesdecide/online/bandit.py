"""What contextual bandits share: they see only the outcome of the action that they took.

A subclass says which actions it prefers. This class mixes in uniform exploration, paces any budget,
and keeps each choice until its outcome arrives.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population
from bayesdecide.constraints.standard import Budget, with_costs
from bayesdecide.data.choices import read_choice
from bayesdecide.data.ownership import mark_owners
from bayesdecide.data.tables import align, as_frame, column, numbers
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.losses.base import AppliedLoss, Loss, as_loss
from bayesdecide.messages.text import listing
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.online.learner import Learner, SavedState, draw_actions

# The (unit, action) probabilities of some of a batch's units, at a price per unit of money.
type Preference = Callable[[slice, float], np.ndarray]

# A round is a list of floats: these columns, and then each action's probability.
_COLUMNS = ("action", "outcome", "loss", "round learned", "spent")
_ACTION, _OUTCOME, _LOSS, _ROUND_LEARNED, _SPENT = range(len(_COLUMNS))
# What "round learned" holds for a round that has no outcome.
_WAITING = -1
_CANCELLED = -2
# The share of uniform choices in the first round. More gives better logs, and more regret.
_FIRST_EXPLORATION = 0.5
_LABELS_SHOWN = 5


class Bandit(Learner):
    """Choices wait, by their units' index labels, until `learn` brings their outcomes."""

    def __init__(
        self,
        actions: Sequence[Hashable],
        loss: Loss | Callable[..., Any],
        *,
        features: Iterable[Hashable],
        policies: Mapping[Any, Any],
        rounds: int,
        budget: Budget | None,
        seed: int,
    ) -> None:
        super().__init__(list(actions), rounds, seed)
        if isinstance(features, str) or not (budget is None or isinstance(budget, Budget)):
            raise InputError("features must be a list of columns, and budget a constraints.Budget.")
        self.loss = as_loss(loss)
        self.features = list(features)
        self.policies = dict(policies)
        self._budget = None if budget is None else _total_budget(budget, self.loss, rounds)
        self._batches: list[pd.DataFrame] = []
        self._rows: list[list[float]] = []
        self._waiting: dict[Hashable, int] = {}  # the row of each label that awaits its outcome
        self._n_chosen = 0
        self._n_learned = 0
        self._spent = 0.0
        self._price = 0.0  # the budget's shadow price, in loss per unit of money
        self._total_exploration = 0.0
        self._total_delay = 0  # over all choices, how many earlier ones were still waiting

    @property
    def spent(self) -> float:
        """What has been spent of the budget."""
        return self._spent

    def choose(self, units: Any) -> pd.Series:
        """Return an action for each row of a table. Its index labels must not be awaiting an outcome."""
        frame = as_frame(units, "units").copy()
        self._check_arrivals(frame)
        self.loss, self._budget = mark_owners((self.loss, self._budget), frame)
        costs = self._costs(frame)
        prefer = self._preference(frame, costs)
        uniforms = self._rng.random(len(frame))
        exploration = self._exploration(len(frame))
        if self._budget is None:
            probabilities = _with_exploration(prefer(slice(None), self._price), exploration)
            self._n_chosen += len(frame)
        else:
            probabilities = self._paced(prefer, exploration, costs, uniforms)
        chosen = draw_actions(probabilities, uniforms)
        self._total_exploration += float(exploration.sum())
        self._await_outcomes(frame, chosen, costs, probabilities)
        return pd.Series(pd.Index(self.actions).take(chosen), frame.index, name="action")

    def learn(self, units: Any, actions: pd.Series, outcomes: pd.Series) -> None:
        """Take the outcomes of earlier choices, in any order. Actions and outcomes are matched by label."""
        frame = as_frame(units, "units")
        rows = self._awaited(frame)
        table = np.array(rows)
        chosen = table[:, _ACTION].astype(int)
        y = self._checked_outcomes(frame, chosen, actions, outcomes)
        losses = self._realised_losses(frame, chosen, y)
        propensity = table[np.arange(len(y)), len(_COLUMNS) + chosen]
        self._update(frame, chosen, propensity, losses)
        for label, row, outcome, loss in zip(
            frame.index, rows, y.tolist(), losses.tolist(), strict=True
        ):
            row[_OUTCOME] = outcome
            row[_LOSS] = loss
            row[_ROUND_LEARNED] = self._n_learned
            self._n_learned += 1
            del self._waiting[label]

    def cancel(self, units: Any) -> None:
        """Withdraw choices that were never carried out, and return their cost to the budget."""
        frame = as_frame(units, "units")
        for label, row in zip(frame.index, self._awaited(frame), strict=True):
            row[_ROUND_LEARNED] = _CANCELLED
            self._spent -= row[_SPENT]
            self._n_chosen -= 1
            del self._waiting[label]

    def to_frame(self) -> pd.DataFrame:
        record = self._record()
        finished = record[record["round learned"] >= 0]
        return finished.assign(action=pd.Index(self.actions).take(finished["action"].astype(int)))

    def to_logs(self, **options: Any) -> Logs:
        """Return the finished rounds as `Logs`, with weights that keep intervals valid for adaptive data."""
        return self._logs("outcome", self.features, options)

    def regret_curve(self) -> pd.Series:
        """Return an estimate of the regret after each round, by inverse propensity weighting.

        It is an estimate because the losses of the actions that were not chosen were never seen.
        """
        table = self.to_frame()
        if table.empty:
            return pd.Series(dtype=float, name="regret")
        chosen = pd.Index(self.actions).get_indexer(table["action"])
        rounds = np.arange(len(table))
        loss = table["loss"].to_numpy()
        # Taking off the mean of the earlier rounds lowers the variance.
        earlier_mean = np.append(loss[0], loss.cumsum()[:-1] / rounds[1:])
        propensity = table[self._probability_columns].to_numpy()[rounds, chosen]
        importance_weights = self._advice(table)[:, rounds, chosen] / propensity
        by_comparator = ((1 - importance_weights) * (loss - earlier_mean)).cumsum(axis=1)
        return pd.Series(by_comparator.max(axis=0), name="regret")

    @abstractmethod
    def _preference(self, units: pd.DataFrame, costs: np.ndarray) -> Preference:
        """Return what the learner would do with a batch if it did not explore."""

    @abstractmethod
    def _update(
        self, units: pd.DataFrame, chosen: np.ndarray, propensity: np.ndarray, losses: np.ndarray
    ) -> None:
        """Learn from the losses of some choices, or raise before changing anything."""

    @property
    @abstractmethod
    def _loss_scale(self) -> float:
        """The width of the losses' range, which sets how fast the budget's price moves."""

    @property
    def _comparators(self) -> list[Any]:
        """The fixed policies against which regret is measured."""
        return list(self.policies.values())

    def _advice(self, units: pd.DataFrame) -> np.ndarray:
        """Return the (comparator, unit, action) probabilities."""
        shape = (len(self.actions), len(units))
        tables = [read_choice(policy, units, self.actions).table() for policy in self._comparators]
        return np.array([np.broadcast_to(table, shape).T for table in tables])

    def _check_arrivals(self, units: pd.DataFrame) -> None:
        still_waiting = [label for label in units.index if label in self._waiting]
        repeated = [*units.index[units.index.duplicated()], *still_waiting]
        if repeated:
            raise InputError(
                f"The labels {listing(repeated, _LABELS_SHOWN)} repeat, or still await an outcome. "
                "Give each arrival its own label, or cancel the earlier choice."
            )
        taken = [name for name in self._record_columns if name in units.columns]
        if taken:
            raise InputError(
                f"The learner's record needs the column names {listing(taken)}. Rename or drop them."
            )
        for name in self.features:
            column(units, name, "feature")

    def _exploration(self, n_units: int) -> np.ndarray:
        """Return the (unit, 1) share of each round that goes to every action alike.

        It never reaches zero, so that the logs can judge any other policy.
        """
        n_before = self._n_chosen + np.arange(n_units)
        return _FIRST_EXPLORATION / np.sqrt(1 + n_before[:, None] / len(self.actions))

    def _costs(self, units: pd.DataFrame) -> np.ndarray:
        """Return the (unit, action) costs that count against the budget."""
        if self._budget is None:
            return np.zeros((len(units), len(self.actions)))
        population = Population(units, self.actions, np.ones(len(units)), 0)
        costs = np.broadcast_to(self._budget.costs(population), (len(self.actions), len(units))).T
        if costs.min(axis=1).any():
            raise InputError(
                "To pace a budget, every unit needs an action that costs nothing, and none that costs less."
            )
        return costs

    def _paced(
        self, prefer: Preference, exploration: np.ndarray, costs: np.ndarray, uniforms: np.ndarray
    ) -> np.ndarray:
        """Return (unit, action) probabilities, spending for each unit before the next is seen."""
        assert self._budget is not None and self._budget.total is not None
        probabilities = np.empty(costs.shape)
        largest_cost = costs.max()
        for position, unit_costs in enumerate(costs):
            unit = slice(position, position + 1)
            money_left = self._budget.total - self._spent
            probabilities[unit] = _with_exploration(prefer(unit, self._price), exploration[unit])
            affordable = probabilities[position]
            affordable[unit_costs > max(money_left, 0)] = 0
            affordable /= affordable.sum()
            (chosen,) = draw_actions(probabilities[unit], uniforms[unit])
            self._spent += float(unit_costs[chosen])
            self._move_price(affordable @ unit_costs, money_left, largest_cost)
            self._n_chosen += 1
        return probabilities

    def _move_price(self, expected_cost: float, money_left: float, largest_cost: float) -> None:
        """Take a step of dual gradient ascent, by how far spending is from an even pace."""
        even_pace = money_left / max(1, self.rounds - self._n_chosen)
        overspending = max(expected_cost - even_pace, -largest_cost)
        step = self._loss_scale / (largest_cost**2 * np.sqrt(self.rounds)) if largest_cost else 0
        self._price = max(0.0, float(self._price + step * overspending))

    def _await_outcomes(
        self, units: pd.DataFrame, chosen: np.ndarray, costs: np.ndarray, probabilities: np.ndarray
    ) -> None:
        n_units = len(units)
        self._total_delay += n_units * len(self._waiting) + n_units * (n_units - 1) // 2
        rows = np.full((n_units, len(_COLUMNS)), np.nan)
        rows[:, _ACTION] = chosen
        rows[:, _ROUND_LEARNED] = _WAITING
        rows[:, _SPENT] = costs[np.arange(n_units), chosen]
        self._waiting |= {label: row for row, label in enumerate(units.index, len(self._rows))}
        self._rows += np.hstack([rows, probabilities]).tolist()
        self._batches.append(units)

    def _awaited(self, units: pd.DataFrame) -> list[list[float]]:
        """Return the rows of some units' choices, or refuse units that await no outcome."""
        not_waiting = [label for label in units.index if label not in self._waiting]
        unknown = [*not_waiting, *units.index[units.index.duplicated()]]
        if unknown:
            raise InputError(
                f"No choice awaits an outcome for the units {listing(unknown, _LABELS_SHOWN)}. "
                "Call choose first, and learn once."
            )
        return [self._rows[self._waiting[label]] for label in units.index]

    def _checked_outcomes(
        self, units: pd.DataFrame, chosen: np.ndarray, actions: pd.Series, outcomes: pd.Series
    ) -> np.ndarray:
        """Return the outcomes in the units' order, or refuse those of actions that were not chosen."""
        if not (isinstance(actions, pd.Series) and isinstance(outcomes, pd.Series)):
            raise InputError(
                "The actions and the outcomes must be Series with the units' index labels."
            )
        role = "The actions and outcomes"
        taken = actions.iloc[align(actions.index, units.index, role)]
        y = numbers(outcomes.iloc[align(outcomes.index, units.index, role)])
        faulty = (pd.Index(self.actions).get_indexer(taken) != chosen) | np.isnan(y)
        if faulty.any():
            raise InputError(
                f"The units {listing(units.index[faulty], _LABELS_SHOWN)} have no outcome, or another "
                "action than was chosen. Cancel those, and learn from the rest."
            )
        return y

    def _realised_losses(
        self, units: pd.DataFrame, chosen: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        loss = AppliedLoss(self.loss, self.actions, units)
        losses = np.empty(len(y))
        for position in np.unique(chosen):
            rows = np.flatnonzero(chosen == position)
            losses[rows] = loss.expected(Certain(y[None, rows]), self.actions[position], rows)[0]
        return losses

    @property
    def _record_columns(self) -> list[str]:
        return [*_COLUMNS, *self._probability_columns]

    def _specification(self) -> str:
        total = None if self._budget is None else self._budget.total
        return f"{super()._specification()}, with the policies {list(self.policies)} and the budget {total}"

    def _record(self) -> pd.DataFrame:
        units = pd.DataFrame()
        if self._batches:
            units = pd.concat(self._batches)
            self._batches = [units]  # so that the next call joins only the newer batches
        names = self._record_columns
        columns = np.array(self._rows).reshape(-1, len(names)).T
        return units.assign(**dict(zip(names, columns, strict=True)))

    def _saved_state(self) -> SavedState:
        return {
            "chosen": self._n_chosen,
            "learned": self._n_learned,
            "spent": self._spent,
            "price": self._price,
            "explored": self._total_exploration,
            "delay": self._total_delay,
        }

    def _restore(self, record: pd.DataFrame, state: SavedState) -> None:
        self._batches = [record.drop(columns=self._record_columns)] if len(record) else []
        self._rows = record[self._record_columns].to_numpy().tolist()
        self._waiting = {
            label: row
            for row, label in enumerate(record.index)
            if self._rows[row][_ROUND_LEARNED] == _WAITING
        }
        self._n_chosen = state["chosen"]
        self._n_learned = state["learned"]
        self._spent = state["spent"]
        self._price = state["price"]
        self._total_exploration = state["explored"]
        self._total_delay = state["delay"]


def _total_budget(budget: Budget, loss: Loss, rounds: int) -> Budget:
    """Return a budget for all the rounds, with the loss's costs if it states none."""
    if budget.per_unit is not None:
        budget = replace(budget, total=budget.per_unit * rounds, per_unit=None)
    (with_cost,) = with_costs([budget], loss.cost)
    assert isinstance(with_cost, Budget)
    return with_cost


def _with_exploration(preferred: np.ndarray, exploration: np.ndarray) -> np.ndarray:
    n_actions = preferred.shape[1]
    return (1 - exploration) * preferred + exploration / n_actions
