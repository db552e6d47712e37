"""Exponential weights over policies, where only the chosen action's outcome is seen."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesdecide.constraints.standard import Budget
from bayesdecide.errors import InputError
from bayesdecide.online.bandit import Bandit, Preference
from bayesdecide.online.learner import checked_range, scaled


class Exp4(Bandit):
    """Compete with the best of some policies, with no assumption about the outcomes.

    Parameters
    ----------
    policies : dict
        By name: policies, actions, or functions from a table to actions or probabilities.
    actions : list
    loss : Loss or callable
    rounds : int
        How many arrivals are planned.
    loss_range : (float, float)
        The least and the greatest possible loss.
    features : list of str
        For the outcome model of `to_logs`.
    rate : float, optional
        For losses scaled to run from 0 to 1. By default ``sqrt(2 ln(policies) / (rounds * actions))``.
    budget : Budget, optional
        It is paced over the rounds, and never overspent.
    seed : int
    """

    def __init__(
        self,
        policies: Mapping[Any, Any],
        actions: Sequence[Any],
        loss: Any,
        *,
        rounds: int,
        loss_range: tuple[float, float],
        features: Iterable[Hashable] = (),
        rate: float | None = None,
        budget: Budget | None = None,
        seed: int = 0,
    ) -> None:
        if (
            not isinstance(policies, Mapping)
            or len(policies) < 2
            or not (rate is None or 0 < rate < np.inf)
        ):
            raise InputError(
                "Exp4 needs a dict of two or more policies by name, and a rate above zero."
            )
        super().__init__(actions, loss, features, policies, rounds, budget, seed)
        self._range = checked_range(loss_range)
        self.rate = float(rate or np.sqrt(2 * np.log(len(policies)) / (rounds * len(self.actions))))
        self._state |= {"totals": [0.0] * len(policies), "costs": [0.0] * len(policies)}

    @property
    def probabilities(self) -> pd.Series:
        """Each policy's weight."""
        return pd.Series(
            self._weights(self._state["price"]), list(self.policies), name="probability"
        )

    @property
    def bound(self) -> float:
        state = self._state
        # Exploring costs its share of the rounds, and raises each round's variance by under twice that.
        variance = (
            len(self.actions) * (state["chosen"] + 2 * state["explored"]) / 2 + state["delay"]
        )
        total = np.log(len(self.policies)) / self.rate + self.rate * variance + state["explored"]
        return np.nan if self._budget else float(self._loss_scale * total)

    @property
    def _loss_scale(self) -> float:
        return self._range[1] - self._range[0]

    def _weights(self, price: float) -> np.ndarray:
        totals = np.array(self._state["totals"]) + price / self._loss_scale * np.array(
            self._state["costs"]
        )
        return special.softmax(-self.rate * totals)

    def _preference(self, units: pd.DataFrame, costs: np.ndarray) -> Preference:
        advice = self._advice(units, self._rivals)
        return lambda some, price: np.tensordot(self._weights(price), advice[:, some], 1)

    def _update(
        self, units: pd.DataFrame, chosen: np.ndarray, chance: np.ndarray, losses: np.ndarray
    ) -> None:
        advice, state = self._advice(units, self._rivals), self._state
        estimates = advice[:, np.arange(len(chosen)), chosen] @ (
            scaled(losses, self._range) / chance
        )
        state["totals"] = (state["totals"] + estimates).tolist()
        state["costs"] = (state["costs"] + np.tensordot(advice, self._costs(units), 2)).tolist()

    def _specification(self) -> str:
        return f"{super()._specification()}, with losses in {self._range} and a rate of {self.rate:.6g}"
