"""Scores: for each row and action, an estimate of the loss that is right on average.

With m a model of the loss, L the loss that was seen and w the importance weight, action a scores
``m(a) + w(a) * (L - m(logged action))``. That is right on average if either m or the propensities are.
Inverse-propensity weighting takes the mean of L for m, and the direct method leaves out the second term.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.core.amounts import Units
from bayesdecide.core.choices import Choice
from bayesdecide.core.distributions import Certain
from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import Evidence
from bayesdecide.core.parallel import in_parallel
from bayesdecide.core.provenance import Provenance
from bayesdecide.core.text import listing
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.offpolicy.crossfit import CrossFit, Model
from bayesdecide.offpolicy.learners import regress
from bayesdecide.offpolicy.logs import Logs

_POSTERIOR_DRAWS = 100
_ROBUST = ("dr", "switch", "shrinkage")


class Weighed(NamedTuple):
    """For one policy and each row: the modelled loss, the importance weight, and the model's error."""

    modelled: np.ndarray
    ratio: np.ndarray
    residual: np.ndarray


class Scores:
    """The scores of some logs under a loss. Tables of all rows and actions are made only on request."""

    def __init__(self, logs: Logs, loss: Loss, estimator: str) -> None:
        self.logs, self.sample, self.estimator = logs, logs.sample, estimator
        self.loss = AppliedLoss(loss, logs.actions, logs.sample.units, continuous=logs.continuous)
        self.seen = self._seen()
        # The first pass also gives each action's total, by which the best constant rule is picked.
        self.modelled, self._propensities = self._model(), logs.propensities
        parts = list(self._by_tile(self._first_pass))
        self.residual = np.concatenate([residual for residual, _ in parts])
        self.constants = (
            np.sum([totals for _, totals in parts], axis=0) / self.sample.trial.weight.sum()
        )

    def table(self) -> np.ndarray:
        """Return the (action, row) scores."""
        table = np.empty((len(self.logs.actions), len(self.sample)))
        for tile in self.sample.tiles():
            table[:, tile] = self.modelled(tile)
            if self.estimator != "direct":
                table[:, tile] += self._propensities.ratios(tile) * self.residual[tile]
        return table

    def weigh(self, choices: list[Choice]) -> list[Weighed]:
        """Score some policies in one pass. The first is the one being judged."""
        found = [
            Weighed(np.empty(len(self.sample)), np.empty(len(self.sample)), self.residual)
            for _ in choices
        ]

        def fill(tile: slice) -> None:
            table = self.modelled(tile)
            for choice, own in zip(choices, found, strict=True):
                own.modelled[tile] = choice.take(tile).mean_of(table)
                own.ratio[tile] = self._propensities.ratio(choice.take(tile), tile)

        list(self._by_tile(fill))
        own_model = self.logs.outcome_model is None and not self.logs.continuous
        return self._adapted(choices, found) if own_model and self.estimator in _ROBUST else found

    def _adapted(self, choices: list[Choice], found: list[Weighed]) -> list[Weighed]:
        """Add "the first policy would do this" to the model, with a coefficient from the other folds.

        A policy may know what the model does not, which would otherwise be left in the noise.
        """
        fold, pull = self.sample.fold, (found[0].ratio * self.sample.trial.weight) ** 2
        followed = choices[0].chance_of(self.sample.logged)
        parts = (
            (pull * followed * by) ** k
            for by, k in ((self.residual, 1), (followed, 1), (self.residual, 2))
        )
        moment, size, variance = (
            own.sum() - own for own in (np.bincount(fold, part) for part in parts)
        )
        # Shrinking by its own error keeps a coefficient that is mostly noise from adding any.
        slope = np.divide(
            moment**2 - variance, moment * size, out=np.zeros(len(size)), where=moment**2 > variance
        )
        if not slope.any():
            return found
        residual = self.residual - slope[fold] * followed
        for choice, own in zip(choices, found, strict=True):
            own.modelled[:] += slope[fold] * choice.chance_of(choices[0])
        return [own._replace(residual=residual) for own in found]

    def _by_tile(self, work: Callable[[slice], Any]) -> Iterator[Any]:
        tiles = self.sample.tiles()
        return in_parallel(work, tiles) if len(tiles) > 1 else map(work, tiles)

    def _model(self) -> Callable[[Units], np.ndarray]:
        """Return a function from rows to their modelled losses, which broadcast to (action, row)."""
        logs, trial = self.logs, self.sample.trial
        if self.estimator in ("ipw", "self_normalised"):
            mean = np.full((len(logs.actions), 1), np.average(self.seen, weights=trial.weight))
            return lambda rows: mean
        if isinstance(logs.outcome_model, Evidence):
            return CrossFit(self.sample, self._from_posterior(logs.outcome_model))

        def fit(target: np.ndarray, rows: np.ndarray) -> Model:
            predict = regress(trial.subset(rows), target[rows], logs.actions, logs.outcome_model)
            return lambda own: predict(trial.x[own])

        if not self.loss.loss.linear:
            return CrossFit(self.sample, lambda rows: fit(self.seen, rows))
        # A model of the outcome serves every linear loss, with costs and values that are no features.
        if "outcome" not in logs.fitted_models:
            logs.fitted_models["outcome"] = CrossFit(self.sample, lambda rows: fit(trial.y, rows))
        outcome = logs.fitted_models["outcome"]
        return lambda rows: self.loss.table([Certain(own[None]) for own in outcome(rows)], rows)[
            :, 0
        ]

    def _seen(self) -> np.ndarray:
        """Apply the loss to each row's own outcome and action; for a dose, to its neighbours on the grid."""
        position, y = self.sample.logged.position, self.sample.trial.y
        assert position is not None
        seen, below = (
            np.zeros(len(y)),
            position.astype(np.int16 if len(self.logs.actions) < 2**15 else int),
        )
        groups = np.split(np.argsort(below, kind="stable"), np.bincount(below).cumsum()[:-1])
        for index, rows in enumerate(groups):
            for action in range(
                index,
                min(index + 1 + self.logs.continuous, len(self.logs.actions)) if len(rows) else 0,
            ):
                losses = self.loss.expected(
                    Certain(y[None, rows]), self.logs.actions[action], rows
                )[0]
                seen[rows] += losses * (1 - np.abs(position[rows] - action))
        return seen

    def _first_pass(self, tile: slice) -> tuple[np.ndarray, np.ndarray]:
        table, weight, logged = (
            self.modelled(tile),
            self.sample.trial.weight[tile],
            self.sample.logged.take(tile),
        )
        residual, propensities = self.seen[tile] - logged.mean_of(table), self._propensities
        totals = table[:, 0] * weight.sum() if table.shape[1] == 1 else table @ weight
        if self.estimator == "direct":
            return residual, totals
        if self.logs.continuous:
            return residual, totals + propensities.ratios(tile) @ (weight * residual)
        return residual, totals + np.bincount(
            self.sample.trial.arm[tile], weight * residual * propensities.inverse[tile], len(totals)
        )

    def _from_posterior(self, posterior: Evidence) -> Callable[[np.ndarray], Model]:
        logs, units, roles = self.logs, self.sample.units, self.sample.trial.roles
        if not logs.continuous and not set(logs.actions) <= set(posterior.actions):
            raise InputError(f"The outcome_model needs the actions {listing(logs.actions, 30)}.")
        learned = (
            posterior.trial
            and Provenance.of(posterior.trial).seen(units, (roles.outcome, roles.action)).any()
        )

        def fit(rows: np.ndarray) -> Model:
            key = ("posterior", int(self.sample.fold[rows].astype(int) @ np.arange(len(rows))))
            if learned and key not in logs.fitted_models:
                logs.fitted_models[key] = posterior.refit(units.iloc[np.sort(rows)], brief=True)
            own = (
                logs.fitted_models.get(key, posterior)
                .for_loss(self.loss.loss.linear)
                .thinned(_POSTERIOR_DRAWS)
            )
            encoded = own.read_units(units)[1]

            def risk(some: np.ndarray) -> np.ndarray:
                response = own.respond(encoded[some])
                return self.loss.table([response(action) for action in logs.actions], some).mean(
                    axis=1
                )

            return lambda new: np.hstack(
                list(in_parallel(risk, (new[t] for t in own.tiles(len(new)))))
            )

        return fit
