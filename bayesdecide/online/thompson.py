"""Thompson sampling: each action is given with the posterior chance that it is the best."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.standard import Budget
from bayesdecide.data.trial import trusted_tables
from bayesdecide.errors import ConvergenceWarning
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.models.fit import fit
from bayesdecide.models.posterior import Posterior
from bayesdecide.online.bandit import Bandit, Preference

_LEAST_ROWS = 10  # of each action, before the first fit
_GROWTH = 1.25


class Thompson(Bandit):
    """Draw actions from this package's posterior, which is fitted again as the rows grow by a quarter.

    Until each action has ten outcomes, all are equally likely. No bound on the regret is proven.

    Parameters
    ----------
    actions : list
    loss : Loss or callable
    features : list of str
    rounds : int
        How many arrivals are planned.
    policies : dict, optional
        Rivals for the regret, beside each action for everyone.
    budget : Budget, optional
        It is paced over the rounds, and never overspent.
    seed : int
    **options
        For `fit`, such as ``family`` and ``priors``.
    """

    def __init__(
        self,
        actions: Sequence[Any],
        loss: Any,
        *,
        features: Iterable[Hashable],
        rounds: int,
        policies: Mapping[Any, Any] | None = None,
        budget: Budget | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(actions, loss, features, policies or {}, rounds, budget, seed)
        self._options: dict[str, Any] = {
            "draws": 100,
            "patience": 0,
            "progress": False,
            "continuous": False,
            "seed": seed,
        } | options
        self._posterior: Posterior | None = None
        self._state |= {"fitted": 0, "scale": 0.0}

    @property
    def posterior(self) -> Posterior | None:
        """The fit behind the latest choices. Its chains are short, so fit afresh for a final decision."""
        if self._posterior is None and self._state["fitted"]:
            table = self.to_frame()
            with (
                warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
                trusted_tables(),
            ):
                self._posterior = fit(
                    table[table["round learned"] < self._state["fitted"]],
                    outcome="outcome",
                    action="action",
                    features=self.features,
                    **self._options,
                )
        return self._posterior

    @property
    def bound(self) -> float:
        return np.nan

    @property
    def _loss_scale(self) -> float:
        return self._state["scale"]

    @property
    def _rivals(self) -> list[Any]:
        return [*self.actions, *self.policies.values()]

    def _preference(self, units: pd.DataFrame, costs: np.ndarray) -> Preference:
        state, actions = self._state, len(self.actions)
        if state["learned"] >= max(_GROWTH * state["fitted"], _LEAST_ROWS * actions):
            table = self.to_frame()
            if (
                table["outcome"].nunique() > 1
                and table["action"].value_counts().reindex(self.actions).ge(_LEAST_ROWS).all()
            ):
                self._posterior = None
                state["fitted"] = state["learned"]
                state["scale"] = 2 * float(table["loss"].std())
        if (posterior := self.posterior) is None:
            return lambda some, price: np.full(costs[some].shape, 1 / actions)
        evidence = posterior.for_loss(self.loss.linear)
        applied = AppliedLoss(self.loss, self.actions, units)
        encoded = evidence.read_units(units)[1]
        tables = [
            applied.table(list(map(evidence.respond(encoded[t]), self.actions)), t)
            for t in evidence.tiles(len(units))
        ]
        risk = np.concatenate(tables, axis=2).T  # (unit, draw, action)

        def prefer(some: slice, price: float) -> np.ndarray:
            best = (risk[some] + price * costs[some, None]).argmin(axis=2)
            return (best[..., None] == np.arange(actions)).mean(axis=1)

        return prefer

    def _update(
        self, units: pd.DataFrame, chosen: np.ndarray, chance: np.ndarray, losses: np.ndarray
    ) -> None:
        """Leave the outcomes in the record, for the next fit."""

    def _restore(self, record: pd.DataFrame) -> None:
        super()._restore(record)
        self._posterior = None
