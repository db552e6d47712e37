"""Thompson sampling: each action is given with the posterior probability that it is the best."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.standard import Budget
from bayesdecide.data.trial import trusted_tables
from bayesdecide.errors import ConvergenceWarning
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.models.fit import fit
from bayesdecide.models.posterior import Posterior
from bayesdecide.online.bandit import Bandit, Preference
from bayesdecide.online.learner import SavedState

# Rows of each action before the first fit. Fewer would start sooner, from a fit that is mostly prior.
_LEAST_ROWS = 10
# How much the rows grow between fits. Less would learn sooner, and spend longer fitting.
_GROWTH_BETWEEN_FITS = 1.25
# Draws of each chain. More would give finer probabilities, and slower fits and choices.
_DRAWS = 100
# The losses have no stated range, so this many standard deviations stand in for its width.
_LOSS_SCALE_IN_DEVIATIONS = 2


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
        Comparators for the regret, beside each action for everyone.
    budget : Budget, optional
        It is paced over the rounds, and never overspent.
    seed : int
    **options
        For `fit`, such as ``family`` and ``priors``.

    References
    ----------
    Thompson, W. R. (1933). On the likelihood that one unknown probability exceeds another in view
    of the evidence of two samples. Biometrika 25.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> loss = bd.losses.NetBenefit(1)
    >>> learner = bd.online.Thompson(["none", "offer"], loss, features=["age"], rounds=500)
    >>> arrivals = pd.DataFrame({"age": [25, 40, 60]})
    >>> actions = learner.choose(arrivals)
    >>> learner.learn(arrivals, actions, outcomes=pd.Series([1.0, 0.0, 1.0]))
    >>> learner.to_frame()[["age", "outcome", "chance of offer"]]
       age  outcome  chance of offer
    0   25      1.0              0.5
    1   40      0.0              0.5
    2   60      1.0              0.5
    """

    _saved_name = "Thompson"

    def __init__(
        self,
        actions: Sequence[Hashable],
        loss: Loss | Callable[..., Any],
        *,
        features: Iterable[Hashable],
        rounds: int,
        policies: Mapping[Any, Any] | None = None,
        budget: Budget | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(
            actions,
            loss,
            features=features,
            policies=policies or {},
            rounds=rounds,
            budget=budget,
            seed=seed,
        )
        defaults = {
            "draws": _DRAWS,
            "patience": 0,
            "progress": False,
            "continuous": False,
            "seed": seed,
        }
        self._fit_options: dict[str, Any] = defaults | options
        self._posterior: Posterior | None = None
        self._n_fitted = 0  # how many of the first outcomes the posterior rests on
        self._fitted_loss_scale = 0.0

    @property
    def posterior(self) -> Posterior | None:
        """The fit behind the latest choices. Its chains are short, so fit afresh for a final decision."""
        if self._posterior is None and self._n_fitted:
            table = self.to_frame()
            with (
                warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
                trusted_tables(),
            ):
                self._posterior = fit(
                    table[table["round learned"] < self._n_fitted],
                    outcome="outcome",
                    action="action",
                    features=self.features,
                    **self._fit_options,
                )
        return self._posterior

    @property
    def bound(self) -> float:
        return np.nan

    @property
    def _loss_scale(self) -> float:
        return self._fitted_loss_scale

    @property
    def _comparators(self) -> list[Any]:
        return [*self.actions, *self.policies.values()]

    def _preference(self, units: pd.DataFrame, costs: np.ndarray) -> Preference:
        n_actions = len(self.actions)
        self._expire_posterior_if_due()
        posterior = self.posterior
        if posterior is None:
            return lambda rows, price: np.full(costs[rows].shape, 1 / n_actions)
        losses = self._loss_draws(posterior, units)

        def probability_best(rows: slice, price: float) -> np.ndarray:
            best = (losses[rows] + price * costs[rows, None]).argmin(axis=2)
            return (best[..., None] == np.arange(n_actions)).mean(axis=1)

        return probability_best

    def _expire_posterior_if_due(self) -> None:
        """Have `posterior` fit again on all the outcomes so far, if there are enough new ones."""
        n_needed = max(_GROWTH_BETWEEN_FITS * self._n_fitted, _LEAST_ROWS * len(self.actions))
        if self._n_learned < n_needed:
            return
        table = self.to_frame()
        rows_by_action = table["action"].value_counts().reindex(self.actions)
        if table["outcome"].nunique() > 1 and rows_by_action.ge(_LEAST_ROWS).all():
            self._posterior = None
            self._n_fitted = self._n_learned
            self._fitted_loss_scale = _LOSS_SCALE_IN_DEVIATIONS * float(table["loss"].std())

    def _loss_draws(self, posterior: Posterior, units: pd.DataFrame) -> np.ndarray:
        """Return the (unit, draw, action) expected losses."""
        evidence = posterior.for_loss(self.loss.linear)
        loss = AppliedLoss(self.loss, self.actions, units)
        _, encoded = evidence.read_units(units)
        tables = []
        for tile in evidence.tiles(len(units)):
            outcome_under = evidence.respond(encoded[tile])
            tables.append(loss.table([outcome_under(action) for action in self.actions], tile))
        return np.concatenate(tables, axis=2).T

    def _update(
        self, units: pd.DataFrame, chosen: np.ndarray, propensity: np.ndarray, losses: np.ndarray
    ) -> None:
        """Leave the outcomes in the record, for the next fit."""

    def _saved_state(self) -> SavedState:
        return super()._saved_state() | {"fitted": self._n_fitted, "scale": self._fitted_loss_scale}

    def _restore(self, record: pd.DataFrame, state: SavedState) -> None:
        super()._restore(record, state)
        self._n_fitted = state["fitted"]
        self._fitted_loss_scale = state["scale"]
        self._posterior = None
