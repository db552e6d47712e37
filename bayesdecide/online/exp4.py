"""Exponential weights over policies, where only the chosen action's outcome is seen (Auer et al. 2002).

Each policy's loss is estimated by inverse propensity weighting, and its weight falls exponentially
with the total of those estimates.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesdecide.constraints.standard import Budget
from bayesdecide.errors import InputError
from bayesdecide.losses.base import Loss
from bayesdecide.online.bandit import Bandit, Preference
from bayesdecide.online.learner import SavedState
from bayesdecide.online.loss_range import LossRange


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
        The learning rate, for losses scaled to run from 0 to 1. By default
        ``sqrt(2 ln(policies) / (rounds * actions))``.
    budget : Budget, optional
        It is paced over the rounds, and never overspent.
    seed : int

    References
    ----------
    Auer, P., Cesa-Bianchi, N., Freund, Y. and Schapire, R. E. (2002). The nonstochastic multiarmed
    bandit problem. SIAM Journal on Computing 32.

    Examples
    --------
    Here only those who get the offer respond, and the learner finds that out.

    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> policies = {"never": "none", "always": "offer"}
    >>> loss = bd.losses.NetBenefit(1)
    >>> learner = bd.online.Exp4(policies, ["none", "offer"], loss, rounds=200, loss_range=(-1, 0))
    >>> arrivals = pd.DataFrame({"age": range(20, 70)})
    >>> actions = learner.choose(arrivals)
    >>> learner.learn(arrivals, actions, outcomes=(actions == "offer").astype(float))
    >>> learner.probabilities.idxmax()
    'always'
    """

    _saved_name = "Exp4"

    def __init__(
        self,
        policies: Mapping[Any, Any],
        actions: Sequence[Hashable],
        loss: Loss | Callable[..., Any],
        *,
        rounds: int,
        loss_range: tuple[float, float],
        features: Iterable[Hashable] = (),
        rate: float | None = None,
        budget: Budget | None = None,
        seed: int = 0,
    ) -> None:
        has_policies = isinstance(policies, Mapping) and len(policies) >= 2
        if not has_policies or not (rate is None or 0 < rate < np.inf):
            raise InputError(
                "Exp4 needs a dict of two or more policies by name, and a rate above zero."
            )
        super().__init__(
            actions,
            loss,
            features=features,
            policies=policies,
            rounds=rounds,
            budget=budget,
            seed=seed,
        )
        self._range = LossRange.checked(loss_range)
        if rate is None:
            rate = np.sqrt(2 * np.log(len(policies)) / (rounds * len(self.actions)))
        self.rate = float(rate)
        self._total_losses = np.zeros(len(policies))  # estimated, and scaled
        self._total_costs = np.zeros(len(policies))

    @property
    def probabilities(self) -> pd.Series:
        """Each policy's weight."""
        return pd.Series(self._weights(self._price), list(self.policies), name="probability")

    @property
    def bound(self) -> float:
        if self._budget is not None:
            return np.nan
        # Exploring costs its share of the rounds, and raises each round's variance by under twice that.
        explored = self._total_exploration
        variance = len(self.actions) * (self._n_chosen + 2 * explored) / 2 + self._total_delay
        scaled_bound = np.log(len(self.policies)) / self.rate + self.rate * variance + explored
        return float(self._range.width * scaled_bound)

    @property
    def _loss_scale(self) -> float:
        return self._range.width

    def _weights(self, price: float) -> np.ndarray:
        priced_losses = self._total_losses + price / self._range.width * self._total_costs
        return special.softmax(-self.rate * priced_losses)

    def _preference(self, units: pd.DataFrame, costs: np.ndarray) -> Preference:
        advice = self._advice(units)
        return lambda rows, price: np.tensordot(self._weights(price), advice[:, rows], 1)

    def _update(
        self, units: pd.DataFrame, chosen: np.ndarray, propensity: np.ndarray, losses: np.ndarray
    ) -> None:
        advice = self._advice(units)
        weighted_losses = self._range.scaled(losses) / propensity
        estimates = advice[:, np.arange(len(chosen)), chosen] @ weighted_losses
        costs = np.tensordot(advice, self._costs(units), 2)
        self._total_losses = self._total_losses + estimates
        self._total_costs = self._total_costs + costs

    def _specification(self) -> str:
        return f"{super()._specification()}, with losses in {self._range} and a rate of {self.rate:.6g}"

    def _saved_state(self) -> SavedState:
        totals = {"totals": self._total_losses.tolist(), "costs": self._total_costs.tolist()}
        return super()._saved_state() | totals

    def _restore(self, record: pd.DataFrame, state: SavedState) -> None:
        super()._restore(record, state)
        self._total_losses = np.array(state["totals"])
        self._total_costs = np.array(state["costs"])
