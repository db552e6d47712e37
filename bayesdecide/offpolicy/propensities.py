"""The propensities of logged actions, known or estimated, and the importance weights that follow.

A propensity is an action's probability given the features (Rosenbaum and Rubin 1983), or a dose's
density. A row's importance weight, called its `ratio` here, is a policy's probability of the logged action
over that action's propensity.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayesdecide.data.amounts import Units
from bayesdecide.data.choices import Choice
from bayesdecide.identification.confounders import Confounders
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number
from bayesdecide.offpolicy.crossfit import CrossFit, Model
from bayesdecide.offpolicy.learners import classify, dose_density
from bayesdecide.offpolicy.level_shares import LevelShares, rescale
from bayesdecide.offpolicy.propensity_checks import excess_weight, table_mismatch
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.regression.estimators import SklearnEstimator

LEAST_ROWS = 30  # of an action or a policy: the customary size at which a mean is roughly normal
# Estimated propensities are clipped at these shares. Higher ones trade variance for bias.
_THIN_OF_EQUAL_SHARE = 0.02
_THIN_OF_OVERALL_SHARE = 0.2
_MAX_SHARE_ERROR = 0.02  # with a larger standard error, an untried region could go unnoticed
_BANDWIDTH_FACTOR = 0.8  # a wider kernel blurs the dose's effect, and a narrower one adds variance


@dataclass(frozen=True, eq=False, kw_only=True)
class PropensitySpec:
    """What the user said about the propensities.

    Attributes
    ----------
    actions : tuple
    table : (action, row or 1) array or None
        Every action's propensity, if that follows from what was stated.
    logged_propensity : (row,) array or None
        The logged action's propensity, unless it is to be estimated.
    model, clip, bandwidth
        The `propensity_model`, `clip` and `bandwidth` of `Logs`.
    """

    actions: tuple[Any, ...]
    table: np.ndarray | None = None
    logged_propensity: np.ndarray | None = None
    model: SklearnEstimator | None = None
    clip: float | None = None
    bandwidth: float | None = None

    @property
    def known(self) -> bool:
        """Whether the propensities were stated."""
        return self.logged_propensity is not None

    def subset(self, rows: np.ndarray) -> PropensitySpec:
        """Return those of some rows."""
        return replace(
            self,
            table=None if self.table is None else _columns_of(self.table, rows),
            logged_propensity=_rows_of(self.logged_propensity, rows),
        )

    def fitted(self, sample: Sample, learned: Propensities | None = None) -> Propensities:
        """Estimate what was not stated, by what was `learned` from other rows if anything was."""
        table: Callable[[Units], np.ndarray] | None
        if self.logged_propensity is None:
            table = self._cross_fitted(sample, learned)
            logged = np.concatenate(
                [sample.logged.take(tile).mean_of(table(tile)) for tile in sample.tiles()]
            )
        else:
            table = None if self.table is None else partial(_columns_of, self.table)
            logged = self.logged_propensity
        return Propensities(
            given=self,
            sample=sample,
            logged_propensity=logged,
            table=table,
            thin_below=_thin_below(sample, self.actions) if learned is None else learned.thin_below,
        )

    def _cross_fitted(self, sample: Sample, learned: Propensities | None) -> CrossFit:
        if learned is not None and isinstance(learned.table, CrossFit):
            return CrossFit(sample, learned.table.models)

        def fit(training_rows: np.ndarray) -> Model:
            trial = sample.trial.subset(training_rows)
            if trial.roles.continuous:
                predict = dose_density(trial, self.actions, self.model)
            else:
                predict = classify(trial, self.model)
            return lambda scored, rows: predict(scored.trial.x[rows])

        return CrossFit.fitted(sample, fit)


@dataclass(frozen=True, eq=False, kw_only=True)
class Propensities:
    """The propensities of a sample's actions.

    Attributes
    ----------
    given : PropensitySpec
    sample : Sample
    logged_propensity : (row,) array
        Each logged action's propensity.
    table : callable or None
        Gives the (action, row) propensities of some rows, if all actions' are known or estimated.
    thin_below : (action,) array
        The propensity below which the logs say next to nothing about each action.
    level_shares, multiplier, coverage
        The `Rescaling` of estimated propensities within levels and clusters, if there is one.
    """

    given: PropensitySpec
    sample: Sample
    logged_propensity: np.ndarray
    table: Callable[[Units], np.ndarray] | None
    thin_below: np.ndarray
    level_shares: LevelShares | None = None
    multiplier: np.ndarray | None = None
    coverage: np.ndarray | None = None

    @cached_property
    def modelled_inverse(self) -> np.ndarray:
        """One over each logged action's propensity, after any clipping."""
        return 1 / np.maximum(self.logged_propensity, self._clip_at)

    @cached_property
    def inverse(self) -> np.ndarray:
        """The same after any rescaling to the levels' own shares."""
        if self.multiplier is None:
            return self.modelled_inverse
        largest = 1 / self.given.clip if self.given.clip else np.inf
        return np.clip(self.modelled_inverse * self.multiplier, 1, largest)

    @cached_property
    def clipped(self) -> int:
        """How many rows' propensities were raised."""
        return int((self.logged_propensity < self._clip_at).sum())

    def rescaled_to_levels(self, confounders: Confounders) -> Propensities:
        """Return estimated propensities that know each level's and cluster's own shares of the actions."""
        rescaling = rescale(self.sample, confounders, self.modelled_inverse)
        return replace(self, **rescaling._asdict())

    def restricted_to(self, subsample: Sample, rows: np.ndarray) -> Propensities:
        """Return the propensities of a subsample, which holds these rows, without fitting again."""
        table = self.table
        return replace(
            self,
            sample=subsample,
            logged_propensity=self.logged_propensity[rows],
            table=None if table is None else lambda positions: table(rows[positions]),
            multiplier=_rows_of(self.multiplier, rows),
            coverage=_rows_of(self.coverage, rows),
        )

    def ratio(self, choice: Choice, rows: Units) -> np.ndarray:
        """Return the importance weight of some rows, for a choice for those rows."""
        if self.sample.trial.roles.continuous:
            return choice.mean_of(self.ratios(rows))
        return choice.probability_of(self.sample.logged.take(rows)) * self.inverse[rows]

    def ratios(self, rows: Units) -> np.ndarray:
        """Return the (action, row) weights of the rules that give everyone one action."""
        logged = self.sample.logged.take(rows)
        matches = self._kernel(logged) if self.sample.trial.roles.continuous else logged.table()
        return matches * self.inverse[rows]

    def always_possible(self) -> set[int]:
        """Return the actions that known propensities show to have been possible for all, or nearly all."""
        sample = self.sample
        if not self.given.known or sample.trial.roles.continuous or self.diagnostics:
            return set()
        table = self.given.table
        if table is not None and table.shape[1] == 1:
            return set(range(len(table)))
        # An action's weights average to the share of rows for which it was possible.
        weight = self.inverse * sample.relative_dropout_weight
        share = np.bincount(sample.trial.arm, weight) / len(sample)
        mean_square = np.bincount(sample.trial.arm, weight**2) / len(sample)
        error = np.sqrt(mean_square / len(sample))
        return set(np.flatnonzero((share > 1 - error) & (error < _MAX_SHARE_ERROR)).tolist())

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """What was clipped, and whether known propensities disagree with the actions that were taken."""
        diagnostics = []
        if self.clipped:
            clip_at = self._clip_at
            highest = clip_at[self.logged_propensity < clip_at].max()
            message = (
                f"The propensities of {count(self.clipped, 'row')} were raised, to at most "
                f"{number(highest)}, which trades variance for bias."
            )
            diagnostics.append(Diagnostic("clipped", message))
        mismatch = self._mismatch()
        if mismatch is not None:
            diagnostics.append(Diagnostic("propensity_mismatch", mismatch))
        return tuple(diagnostics)

    def _mismatch(self) -> str | None:
        if not self.given.known:
            return None
        if self.table is None:
            return excess_weight(self.sample, self.inverse, self.given.actions)
        return table_mismatch(self.sample, self.table, self.given.actions)

    @property
    def _clip_at(self) -> np.ndarray:
        """The least propensity that each row may have."""
        if self.given.clip or self.given.known:
            return np.broadcast_to(self.given.clip or 0.0, len(self.logged_propensity))
        return self.sample.logged.mean_of(self.thin_below[:, None])

    def _kernel(self, logged: Choice) -> np.ndarray:
        """Return the (dose, row) normal kernel around each dose of the grid (Kallus and Zhou 2018)."""
        assert logged.position is not None
        grid = np.array(self.given.actions)[:, None] / self._bandwidth
        dose = np.interp(logged.position, np.arange(len(grid)), grid[:, 0])
        mass_inside = ndtr(grid[-1] - grid) - ndtr(grid[0] - grid)  # one half at the grid's edge
        normaliser = np.sqrt(2 * np.pi) * self._bandwidth * mass_inside
        return np.exp(-((grid - dose) ** 2) / 2) / normaliser

    @cached_property
    def _bandwidth(self) -> float:
        bandwidth = self.given.bandwidth
        if bandwidth is None:
            n_rows = len(self.logged_propensity)
            bandwidth = _BANDWIDTH_FACTOR * self.sample.trial.dose.std() * n_rows**-0.2
        grid_step = self.given.actions[1] - self.given.actions[0]
        return max(
            bandwidth, grid_step / 2
        )  # a narrower kernel would miss doses between the grid's


def _thin_below(sample: Sample, actions: tuple[Any, ...]) -> np.ndarray:
    """Return the propensity below which each action is too rare to learn about.

    An action that is rare everywhere but has enough rows, such as a small holdout, is evidence. It is
    thin only where it is much rarer still.
    """
    if sample.trial.roles.continuous:
        return np.full(len(actions), _THIN_OF_EQUAL_SHARE / (actions[-1] - actions[0]))
    counts = sample.trial.counts
    by_share = np.where(counts >= LEAST_ROWS, _THIN_OF_OVERALL_SHARE * counts / len(sample), 1.0)
    return np.minimum(_THIN_OF_EQUAL_SHARE / len(actions), by_share)


def _columns_of(table: np.ndarray, rows: Units) -> np.ndarray:
    """Return some rows' part of an (action, row) table, which may have one column for all."""
    return table if table.shape[1] == 1 else table[:, rows]


def _rows_of(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]
