"""Scores: for each row and action, an estimate of the loss that is right on average.

With m a model of the loss, L the loss that was seen and w the importance weight, action a scores
``m(a) + w(a) * (L - m(logged action))``. That is right on average if either m or the propensities are.
Inverse-propensity weighting takes the mean of L for m, and the direct method leaves out the second term.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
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
from bayesdecide.offpolicy.sample import Sample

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
        self.loss = applied_to(logs.sample, loss, logs.actions)
        self.seen, self._propensities = seen_losses(self.loss, self.sample), logs.propensities
        self.modelled = self._model()
        # The first pass also gives each action's total, by which the best constant rule is picked.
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
        slope, fold = self.slopes(choices[0], found[0].ratio), self.sample.fold
        if not slope.any():
            return found
        residual = self.residual - slope[fold] * choices[0].chance_of(self.sample.logged)
        for choice, own in zip(choices, found, strict=True):
            own.modelled[:] += slope[fold] * choice.chance_of(choices[0])
        return [own._replace(residual=residual) for own in found]

    def slopes(self, choice: Choice, ratio: np.ndarray) -> np.ndarray:
        """Return each fold's coefficient on "the policy would do this", from the other folds.

        A policy may know what the model does not, which would otherwise be left in the noise.
        """
        if (
            self.logs.outcome_model is not None
            or self.logs.continuous
            or self.estimator not in _ROBUST
        ):
            return np.zeros(0)
        fold, pull = self.sample.fold, (ratio * self.sample.trial.weight) ** 2
        followed = choice.chance_of(self.sample.logged)
        parts = (
            (pull * followed * by) ** k
            for by, k in ((self.residual, 1), (followed, 1), (self.residual, 2))
        )
        moment, size, variance = (
            own.sum() - own for own in (np.bincount(fold, part) for part in parts)
        )
        # Shrinking by its own error keeps a coefficient that is mostly noise from adding any.
        return np.divide(
            moment**2 - variance, moment * size, out=np.zeros(len(size)), where=moment**2 > variance
        )

    @cached_property
    def centre(self) -> float:
        """The mean loss that was seen."""
        return float(np.average(self.seen, weights=self.sample.trial.weight))

    @cached_property
    def predicted(self) -> CrossFit | None:
        """The models of the loss, or of the outcome if that serves; None for weighting alone."""
        logs, trial = self.logs, self.sample.trial

        def fit(target: np.ndarray, rows: np.ndarray) -> Model:
            predict = regress(trial.subset(rows), target[rows], logs.actions, logs.outcome_model)
            return lambda new, own: predict(new.trial.x[own])

        if self.estimator in ("ipw", "self_normalised"):
            return None
        if isinstance(logs.outcome_model, Evidence):
            return CrossFit.fitted(self.sample, self._from_posterior(logs.outcome_model))
        if not self.loss.loss.linear:
            return CrossFit.fitted(self.sample, partial(fit, self.seen))
        # A model of the outcome serves every linear loss, with costs and values that are no features.
        if "outcome" not in logs.fitted_models:
            logs.fitted_models["outcome"] = CrossFit.fitted(self.sample, partial(fit, trial.y))
        return logs.fitted_models["outcome"]

    def _by_tile(self, work: Callable[[slice], Any]) -> Iterator[Any]:
        tiles = self.sample.tiles()
        return in_parallel(work, tiles) if len(tiles) > 1 else map(work, tiles)

    def _model(self) -> Callable[[Units], np.ndarray]:
        """Return a function from rows to their modelled losses, which broadcast to (action, row)."""
        if (predicted := self.predicted) is None:
            mean = np.full((len(self.logs.actions), 1), self.centre)
            return lambda rows: mean
        if isinstance(self.logs.outcome_model, Evidence) or not self.loss.loss.linear:
            return predicted

        def from_outcomes(rows: Units) -> np.ndarray:
            return self.loss.table([Certain(own[None]) for own in predicted(rows)], rows)[:, 0]

        return from_outcomes

    def _first_pass(self, tile: slice) -> tuple[np.ndarray, np.ndarray]:
        table = self.modelled(tile)
        weight = self.sample.trial.weight[tile]
        logged = self.sample.logged.take(tile)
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

            def risk(sample: Sample, chosen: np.ndarray) -> np.ndarray:
                encoded = own.read_units(sample.units.iloc[chosen])[1]
                loss = (
                    self.loss
                    if sample is self.sample
                    else applied_to(sample, self.loss.loss, logs.actions)
                )

                def part(tile: slice) -> np.ndarray:
                    response = own.respond(encoded[tile])
                    return loss.table([response(a) for a in logs.actions], chosen[tile]).mean(
                        axis=1
                    )

                return np.hstack(list(in_parallel(part, own.tiles(len(chosen)))))

            return risk

        return fit


def applied_to(sample: Sample, loss: Loss, actions: tuple[Any, ...]) -> AppliedLoss:
    """Check a loss's amounts against the logged rows."""
    return AppliedLoss(loss, actions, sample.units, continuous=sample.trial.roles.continuous)


def seen_losses(loss: AppliedLoss, sample: Sample) -> np.ndarray:
    """Apply a loss to each row's own outcome and action; for a dose, to its neighbours on the grid."""
    position, y, actions = sample.logged.position, sample.trial.y, loss.actions
    assert position is not None
    seen, neighbours = np.zeros(len(y)), 1 + sample.trial.roles.continuous
    below = position.astype(np.int16 if len(actions) < 2**15 else int)
    groups = np.split(np.argsort(below, kind="stable"), np.bincount(below).cumsum()[:-1])
    for index, rows in enumerate(groups):
        for action in range(index, min(index + neighbours, len(actions)) if len(rows) else 0):
            losses = loss.expected(Certain(y[None, rows]), actions[action], rows)[0]
            seen[rows] += losses * (1 - np.abs(position[rows] - action))
    return seen
