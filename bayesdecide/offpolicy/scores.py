"""Doubly robust scores: for each row and action, an estimate of the loss that is right on average.

With m a model of the loss, L the loss that was seen and w the importance weight, action a scores
``m(a) + w(a) * (L - m(logged action))``. That is right on average if either m or the propensities are
(Robins, Rotnitzky and Zhao 1994), and a rule is learned by minimising its mean (Athey and Wager 2021).
Inverse-propensity weighting takes the mean of L for m, and the direct method leaves out the second term.
Where the weights are estimated, both m and w are then adjusted for every confounder.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesdecide.data.amounts import Units
from bayesdecide.data.choices import Choice
from bayesdecide.distributions import Certain
from bayesdecide.evidence.base import Evidence
from bayesdecide.identification.confounders import Confounders
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.offpolicy.adjustment import Calibration, Coefficients, ConfounderRegression
from bayesdecide.offpolicy.crossfit import CrossFit
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.loss_models import cross_fit_posterior, cross_fit_regression
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.runtime.parallel import in_parallel

_DOUBLY_ROBUST = ("dr", "switch", "shrinkage")
_WEIGHTING_ONLY = ("ipw", "self_normalised")


class ScoreComponents(NamedTuple):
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
    model: Coefficients
    weights: list[Coefficients]


class Scores:
    """The scores of some logs under a loss. Tables of all rows and actions are made only on request.

    Attributes
    ----------
    seen : (row,) array
        The loss under the logged action.
    modelled : callable
        Gives some rows' modelled losses, in a shape that broadcasts to (action, row).
    residual : (row,) array
        The loss that was seen, less the modelled one.
    """

    def __init__(self, logs: Logs, loss: Loss, estimator: str) -> None:
        self.logs = logs
        self.sample = logs.sample
        self.estimator = estimator
        self.loss = applied_to(logs.sample, loss, logs.actions)
        self.seen = seen_losses(self.loss, self.sample)
        self._propensities = logs.propensities
        self.modelled = self._loss_model()
        # One pass also gives each action's total, by which the best constant rule is picked.
        parts = self._by_tile(self._residuals_and_totals)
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

    def weigh(self, choices: list[Choice]) -> list[ScoreComponents]:
        """Return the components of some policies' scores, in one pass. The first policy is judged."""
        modelled = np.empty((len(choices), len(self.sample)))
        ratios = np.empty_like(modelled)

        def fill(tile: slice) -> None:
            table = self.modelled(tile)
            for index, choice in enumerate(choices):
                modelled[index, tile] = choice.take(tile).mean_of(table)
                ratios[index, tile] = self._propensities.ratio(choice.take(tile), tile)

        self._by_tile(fill)
        corrections = self.corrections(choices, ratios)
        if corrections is not None:
            return self._corrected(corrections, choices, modelled, ratios)
        judged = choices[0]
        residual = self.residual
        slope_by_fold = self.slopes(judged, ratios[0])
        if slope_by_fold.any():
            slope = slope_by_fold[self.sample.fold]
            residual = residual - slope * judged.probability_of(self.sample.logged)
            for index, choice in enumerate(choices):
                modelled[index] += slope * choice.probability_of(judged)
        return [
            ScoreComponents(modelled=losses, ratio=ratio, calibrated=ratio, residual=residual)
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
            weights=[
                calibration.of_weights(choice, ratio)
                for choice, ratio in zip(choices, ratios, strict=True)
            ],
        )

    def _corrected(
        self,
        corrections: Corrections,
        choices: list[Choice],
        modelled: np.ndarray,
        ratios: np.ndarray,
    ) -> list[ScoreComponents]:
        """Apply the corrections. A partition has no adjustment of its own, and leaves its clusters in."""
        adjustment = self.adjustment
        logged = self.sample.logged
        judged = choices[0]
        matrix = adjustment.matrix if adjustment else corrections.confounders(self.sample.trial.x)
        unexplained = self.residual - corrections.model.at(matrix, logged, judged)
        residual = adjustment.within(unexplained) if adjustment else unexplained
        cluster_effects = unexplained - residual
        components = []
        for index, choice in enumerate(choices):
            modelled[index] += corrections.model.at(matrix, choice, judged) + cluster_effects
            calibrated = ratios[index] + corrections.weights[index].at(matrix, logged, judged)
            if adjustment:
                calibrated = 1 + adjustment.within(calibrated)
            components.append(
                ScoreComponents(
                    modelled=modelled[index],
                    ratio=ratios[index],
                    calibrated=calibrated,
                    residual=residual,
                )
            )
        return components

    @cached_property
    def _shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """What the adjustment adds to the modelled loss: a part for each row, and one for each action."""
        assert self.adjustment is not None
        coefficients, by_row = self.adjustment.split(self.residual)
        return by_row, coefficients.actions

    def slopes(self, choice: Choice, ratio: np.ndarray) -> np.ndarray:
        """Return each fold's coefficient on "the policy would do this", from the other folds.

        A policy may know what the model does not, which would otherwise be left in the noise.
        """
        is_default_model = self.logs.outcome_model is None and self.estimator in _DOUBLY_ROBUST
        if self.logs.continuous or not is_default_model:
            return np.zeros(0)

        def sum_outside_each_fold(values: np.ndarray) -> np.ndarray:
            by_fold = np.bincount(self.sample.fold, values)
            return by_fold.sum() - by_fold

        # Least squares with the squares of the weights minimises the variance of the estimate.
        followed = choice.probability_of(self.sample.logged)
        weighted = (ratio * self.sample.trial.weight) ** 2 * followed
        moment = sum_outside_each_fold(weighted * self.residual)
        moment_variance = sum_outside_each_fold((weighted * self.residual) ** 2)
        squares = sum_outside_each_fold(weighted * followed)
        # Shrinking by its own error keeps a coefficient that is mostly noise from adding any.
        return np.divide(
            moment**2 - moment_variance,
            moment * squares,
            out=np.zeros(len(squares)),
            where=moment**2 > moment_variance,
        )

    @cached_property
    def centre(self) -> float:
        """The mean loss that was seen."""
        return float(np.average(self.seen, weights=self.sample.trial.weight))

    @cached_property
    def predicted(self) -> CrossFit | None:
        """The models of the loss, or of the outcome if that serves; None for weighting alone."""
        logs = self.logs
        if self.estimator in _WEIGHTING_ONLY:
            return None
        if isinstance(logs.outcome_model, Evidence):
            return cross_fit_posterior(logs, logs.outcome_model, self._loss_for)
        if not self.loss.loss.linear:
            return cross_fit_regression(logs, self.seen)
        # A model of the outcome serves every linear loss, with costs and values that are no features.
        if "outcome" not in logs.fitted_models:
            logs.fitted_models["outcome"] = cross_fit_regression(logs, self.sample.trial.y)
        return logs.fitted_models["outcome"]

    def confounders_part(self) -> np.ndarray:
        """Return the part of each row's modelled loss that was fitted in sample, to the confounders."""
        if self.adjustment is None or self.predicted is None or self.logs.outcome_model is not None:
            return np.zeros(len(self.sample))
        coefficients, _ = self.adjustment.split(self.seen)
        return self.adjustment.matrix @ coefficients.confounders

    def _loss_for(self, sample: Sample) -> AppliedLoss:
        if sample is self.sample:
            return self.loss
        return applied_to(sample, self.loss.loss, self.logs.actions)

    def _by_tile[Result](self, work: Callable[[slice], Result]) -> list[Result]:
        tiles = self.sample.tiles()
        return list(in_parallel(work, tiles) if len(tiles) > 1 else map(work, tiles))

    def _loss_model(self) -> Callable[[Units], np.ndarray]:
        """Return a function from rows to their modelled losses, which broadcast to (action, row)."""
        predicted = self.predicted
        if predicted is None:
            mean = np.full((len(self.logs.actions), 1), self.centre)
            return lambda rows: mean
        if isinstance(self.logs.outcome_model, Evidence) or not self.loss.loss.linear:
            return predicted

        def from_outcomes(rows: Units) -> np.ndarray:
            outcomes = [Certain(means[None]) for means in predicted(rows)]
            return self.loss.table(outcomes, rows)[:, 0]

        return from_outcomes

    def _residuals_and_totals(self, tile: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return some rows' residuals, and their part in each action's total score."""
        table = self.modelled(tile)
        weight = self.sample.trial.weight[tile]
        residual = self.seen[tile] - self.sample.logged.take(tile).mean_of(table)
        totals = table[:, 0] * weight.sum() if table.shape[1] == 1 else table @ weight
        return residual, totals + self._weighted_totals(tile, residual)

    def _weighted_totals(self, tile: slice, residual: np.ndarray) -> np.ndarray:
        """Return what some rows' residuals add to each action's total score."""
        trial = self.sample.trial
        n_actions = len(self.logs.actions)
        if self.estimator == "direct":
            return np.zeros(n_actions)
        weighted = trial.weight[tile] * residual
        if self.logs.continuous:
            return self._propensities.ratios(tile) @ weighted
        return np.bincount(trial.arm[tile], weighted * self._propensities.inverse[tile], n_actions)


def applied_to(sample: Sample, loss: Loss, actions: tuple[Hashable, ...]) -> AppliedLoss:
    """Check a loss's amounts against the logged rows."""
    return AppliedLoss(loss, actions, sample.units, continuous=sample.trial.roles.continuous)


def seen_losses(loss: AppliedLoss, sample: Sample) -> np.ndarray:
    """Apply a loss to each row's own outcome and action; for a dose, to its neighbours on the grid."""
    position = sample.logged.position
    assert position is not None
    n_actions = len(loss.actions)
    n_neighbours = 2 if sample.trial.roles.continuous else 1
    below = position.astype(np.int16 if n_actions < 2**15 else int)  # short integers sort faster
    rows_by_action = np.split(np.argsort(below, kind="stable"), np.bincount(below).cumsum()[:-1])
    seen = np.zeros(len(sample))
    for first, rows in enumerate(rows_by_action):
        if len(rows) == 0:
            continue
        for action in range(first, min(first + n_neighbours, n_actions)):
            outcome = Certain(sample.trial.y[None, rows])
            losses = loss.expected(outcome, loss.actions[action], rows)[0]
            seen[rows] += losses * (1 - np.abs(position[rows] - action))
    return seen
