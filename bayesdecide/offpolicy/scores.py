"""Scores: for each row and action, an estimate of the loss that is right on average.

With m a model of the loss, L the loss that was seen and w the importance weight, action a scores
``m(a) + w(a) * (L - m(logged action))``. That is right on average if either m or the propensities are.
Inverse-propensity weighting takes the mean of L for m, and the direct method leaves out the second term.
Where the weights are estimated, both m and w are then adjusted for every confounder.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.data.amounts import Units
from bayesdecide.data.choices import Choice
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.identification.confounders import Confounders
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.messages.text import listing
from bayesdecide.offpolicy.adjustment import Calibration, ConfounderRegression, Fit
from bayesdecide.offpolicy.crossfit import CrossFit, Model
from bayesdecide.offpolicy.learners import regress
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.runtime.parallel import in_parallel

_POSTERIOR_DRAWS = 100
_ROBUST = ("dr", "switch", "shrinkage")


class Weighed(NamedTuple):
    """For one policy and each row: the modelled loss, the importance weight, and the model's error.

    `calibrated` is that weight once it balances every confounder, where they are adjusted for.
    """

    modelled: np.ndarray
    ratio: np.ndarray
    calibrated: np.ndarray
    residual: np.ndarray

    @property
    def is_calibrated(self) -> bool:
        """Whether the confounders are adjusted for."""
        return self.calibrated is not self.ratio


class Corrections(NamedTuple):
    """What `offpolicy.adjustment` adds to the model of the loss, and to each policy's weights."""

    confounders: Confounders
    model: Fit
    weights: list[Fit]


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
        self._totals = np.sum([totals for _, totals in parts], axis=0)

    @cached_property
    def constants(self) -> np.ndarray:
        """The mean loss of each action for everyone."""
        weight = self.sample.trial.weight
        if self.adjustment is None:
            return self._totals / weight.sum()
        by_row, by_action = self._shifts
        totals = self._totals + by_row @ weight + by_action * weight.sum()
        for tile in self.sample.tiles():
            moved = by_row[tile] + self.sample.logged.take(tile).mean_of(by_action[:, None])
            totals -= self._weighted_totals(tile, moved)
        return totals / weight.sum()

    @property
    def adjustment(self) -> ConfounderRegression | None:
        """The regression on the confounders, if these logs need one."""
        return self.logs.adjustment

    def adjusted(self, rows: Units) -> tuple[np.ndarray, np.ndarray]:
        """Return some rows' (action, row) modelled losses and their residuals, after any adjustment."""
        if self.adjustment is None:
            return self.modelled(rows), self.residual[rows]
        by_row, by_action = self._shifts
        shift = by_row[rows] + by_action[:, None]
        residual = self.residual[rows] - self.sample.logged.take(rows).mean_of(shift)
        return self.modelled(rows) + shift, residual

    def table(self) -> np.ndarray:
        """Return the (action, row) scores."""
        table = np.empty((len(self.logs.actions), len(self.sample)))
        for tile in self.sample.tiles():
            table[:, tile], residual = self.adjusted(tile)
            if self.estimator != "direct":
                table[:, tile] += self._propensities.ratios(tile) * residual
        return table

    def weigh(self, choices: list[Choice]) -> list[Weighed]:
        """Score some policies in one pass. The first is the one being judged."""
        modelled = np.empty((len(choices), len(self.sample)))
        ratios = np.empty_like(modelled)

        def fill(tile: slice) -> None:
            table = self.modelled(tile)
            for index, choice in enumerate(choices):
                modelled[index, tile] = choice.take(tile).mean_of(table)
                ratios[index, tile] = self._propensities.ratio(choice.take(tile), tile)

        list(self._by_tile(fill))
        if (corrections := self.corrections(choices, ratios)) is not None:
            return self._corrected(corrections, choices, modelled, ratios)
        residual = self.residual
        if (slopes := self.slopes(choices[0], ratios[0])).any():
            slope = slopes[self.sample.fold]
            residual = residual - slope * choices[0].chance_of(self.sample.logged)
            for index, choice in enumerate(choices):
                modelled[index] += slope * choice.chance_of(choices[0])
        return [
            Weighed(modelled=losses, ratio=ratio, calibrated=ratio, residual=residual)
            for losses, ratio in zip(modelled, ratios, strict=True)
        ]

    def corrections(
        self, choices: list[Choice], ratios: Iterable[np.ndarray]
    ) -> Corrections | None:
        """Learn the adjustment for some policies, of which the first is judged, if one is needed."""
        if self.adjustment is None:
            return None
        calibration = Calibration(self.adjustment, judged=choices[0])
        return Corrections(
            confounders=self.adjustment.confounders,
            model=calibration.of_residuals(self.residual),
            weights=[calibration.of_weights(*pair) for pair in zip(choices, ratios, strict=True)],
        )

    def _corrected(
        self,
        corrections: Corrections,
        choices: list[Choice],
        modelled: np.ndarray,
        ratios: np.ndarray,
    ) -> list[Weighed]:
        """Apply the corrections. A partition has no adjustment of its own, and leaves its clusters in."""
        adjustment, logged, judged = self.adjustment, self.sample.logged, choices[0]
        matrix = adjustment.matrix if adjustment else corrections.confounders(self.sample.trial.x)
        unexplained = self.residual - corrections.model.at(matrix, logged, judged)
        residual = adjustment.within(unexplained) if adjustment else unexplained
        cluster_effects = unexplained - residual
        found = []
        for index, choice in enumerate(choices):
            modelled[index] += corrections.model.at(matrix, choice, judged) + cluster_effects
            calibrated = ratios[index] + corrections.weights[index].at(matrix, logged, judged)
            if adjustment:
                calibrated = 1 + adjustment.within(calibrated)
            found.append(Weighed(modelled[index], ratios[index], calibrated, residual))
        return found

    @cached_property
    def _shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """What the adjustment adds to the modelled loss: a part for each row, and one for each action."""
        assert self.adjustment is not None
        fit, by_row = self.adjustment.split(self.residual)
        return by_row, fit.actions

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
        logs = self.logs
        if self.estimator in ("ipw", "self_normalised"):
            return None
        if isinstance(logs.outcome_model, Evidence):
            return CrossFit.fitted(self.sample, self._from_posterior(logs.outcome_model))
        if not self.loss.loss.linear:
            return self._cross_fitted(self.seen)
        # A model of the outcome serves every linear loss, with costs and values that are no features.
        if "outcome" not in logs.fitted_models:
            logs.fitted_models["outcome"] = self._cross_fitted(self.sample.trial.y)
        return logs.fitted_models["outcome"]

    def confounders_part(self) -> np.ndarray:
        """Return the part of each row's modelled loss that was fitted in sample, to the confounders."""
        if self.adjustment is None or self.predicted is None or self.logs.outcome_model is not None:
            return np.zeros(len(self.sample))
        return self.adjustment.matrix @ self.adjustment.split(self.seen)[0].confounders

    def _cross_fitted(self, target: np.ndarray) -> CrossFit:
        """Fit each fold's model. The default one learns only what the confounders leave.

        A model that shrank the confounders would mistake the rest of them for an effect that differs
        between levels, and no additive adjustment could take that out again.
        """
        logs, trial = self.logs, self.sample.trial
        adjustment = self.adjustment if logs.outcome_model is None else None
        confounders = coefficients = None
        if adjustment is not None:
            fit, by_row = adjustment.split(target)
            confounders, coefficients = adjustment.confounders, fit.confounders
            target = target - by_row + np.mean(by_row - adjustment.matrix @ coefficients)

        def fit_to(rows: np.ndarray) -> Model:
            predict = regress(
                trial.subset(rows),
                target[rows],
                logs.actions,
                logs.outcome_model,
                guards_bias=not logs.propensities.given.known,
            )

            def model(sample: Sample, chosen: np.ndarray) -> np.ndarray:
                x = sample.trial.x[chosen]
                return (
                    predict(x)
                    if confounders is None
                    else predict(x) + confounders(x) @ coefficients
                )

            return model

        return CrossFit.fitted(self.sample, fit_to)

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
        residual = self.seen[tile] - self.sample.logged.take(tile).mean_of(table)
        totals = table[:, 0] * weight.sum() if table.shape[1] == 1 else table @ weight
        return residual, totals + self._weighted_totals(tile, residual)

    def _weighted_totals(self, tile: slice, residual: np.ndarray) -> np.ndarray:
        """Return what some rows' residuals add to each action's total score."""
        trial, actions = self.sample.trial, len(self.logs.actions)
        if self.estimator == "direct":
            return np.zeros(actions)
        weighted = trial.weight[tile] * residual
        if self.logs.continuous:
            return self._propensities.ratios(tile) @ weighted
        return np.bincount(trial.arm[tile], weighted * self._propensities.inverse[tile], actions)

    def _from_posterior(self, posterior: Evidence) -> Callable[[np.ndarray], Model]:
        logs, units, roles = self.logs, self.sample.units, self.sample.trial.roles
        if not logs.continuous and not set(logs.actions) <= set(posterior.actions):
            raise InputError(f"The outcome_model needs the actions {listing(logs.actions, 30)}.")
        learned = (
            posterior.trial
            and TrainingRows.of(posterior.trial).seen(units, (roles.outcome, roles.action)).any()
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
