"""The chance that each logged action had, known or estimated, and the weights that follow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayesdecide.data.amounts import Units
from bayesdecide.data.choices import Choice
from bayesdecide.identification.confounders import Confounders
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number, percent
from bayesdecide.offpolicy.crossfit import CrossFit, Model
from bayesdecide.offpolicy.learners import classify, regress
from bayesdecide.offpolicy.level_shares import LevelShares, rescale
from bayesdecide.offpolicy.sample import Sample

LEAST_ROWS = 30  # of an action or a policy, for them to count as evidence
_THIN_OF_EQUAL_SHARE = 0.02
_THIN_OF_OWN_SHARE = 0.2
_SURPRISE = 5.0  # standard errors
CHECKED = 200_000


@dataclass(frozen=True, eq=False)
class Given:
    """What the user said: an (action, row or 1) table, the logged action's chance, or neither."""

    actions: tuple[Any, ...]
    table: np.ndarray | None
    logged_chance: np.ndarray | None
    model: Any
    clip: float | None
    bandwidth: float | None

    @property
    def known(self) -> bool:
        """Whether any chances were given."""
        return self.logged_chance is not None

    def subset(self, rows: np.ndarray) -> Given:
        """Return those of some rows."""
        table = (
            self.table if self.table is None or self.table.shape[1] == 1 else self.table[:, rows]
        )
        return replace(
            self,
            table=table,
            logged_chance=None if self.logged_chance is None else self.logged_chance[rows],
        )

    def fitted(self, sample: Sample, learned: Propensities | None = None) -> Propensities:
        """Estimate what was not given, by what was `learned` from other rows if anything was."""
        table, logged_chance = self.table, self.logged_chance
        thin = _thin_chances(sample, self.actions) if learned is None else learned.thin
        if logged_chance is None:
            models = getattr(learned and learned.chances, "models", None)
            chances = (
                CrossFit(sample, models)
                if models
                else CrossFit.fitted(sample, lambda rows: self._estimated(sample, rows))
            )
            logged_chance = np.concatenate(
                [sample.logged.take(t).mean_of(chances(t)) for t in sample.tiles()]
            )
            return Propensities(self, sample, logged_chance, chances, thin)
        if table is None:
            return Propensities(self, sample, logged_chance, None, thin)
        return Propensities(
            self,
            sample,
            logged_chance,
            lambda rows: table if table.shape[1] == 1 else table[:, rows],
            thin,
        )

    def _estimated(self, sample: Sample, rows: np.ndarray) -> Model:
        trial = sample.trial.subset(rows)
        if not trial.roles.continuous:
            predict = classify(trial, self.model)
            return lambda new, chosen: predict(new.trial.x[chosen])
        # A dose is its prediction plus noise, whose density is a smoothed histogram.
        plain = replace(
            trial, roles=replace(trial.roles, continuous=False), actions=(0,), arm=0 * trial.arm
        )
        centre, grid = regress(plain, trial.dose, (0,), self.model), np.array(self.actions)
        noise = trial.dose - centre(trial.x)[0]
        width = 0.5 * noise.std() * len(noise) ** -0.2 + 1e-3 * np.ptp(grid)
        points, sorted_noise = np.linspace(-np.ptp(grid), np.ptp(grid), 801), np.sort(noise)

        def density(new: Sample, chosen: np.ndarray) -> np.ndarray:
            below = np.searchsorted(sorted_noise, points) / len(noise)
            middle = centre(new.trial.x[chosen])
            ends = [
                np.clip(grid + side * 2 * width, grid[0], grid[-1])[:, None] for side in (-1, 1)
            ]
            low, high = (np.interp(end - middle, points, below) for end in ends)
            return (high - low) / (ends[1] - ends[0])

        return density


@dataclass(frozen=True, eq=False)
class Propensities:
    """The chances of a sample's actions.

    Attributes
    ----------
    logged_chance : numpy.ndarray
        Each logged action's chance.
    chances : callable or None
        Gives all actions' chances for some rows, if they are known or estimated.
    thin : numpy.ndarray
        For each action the chance, or for a dose the density, below which the logs say next to nothing.
    level_shares, multiplier, stood_for
        The `Rescaling` of estimated chances within levels and clusters, if there is one.
    """

    given: Given
    sample: Sample
    logged_chance: np.ndarray
    chances: Callable[[Units], np.ndarray] | None
    thin: np.ndarray
    level_shares: LevelShares | None = None
    multiplier: np.ndarray | None = None
    stood_for: np.ndarray | None = None

    @cached_property
    def modelled_inverse(self) -> np.ndarray:
        """One over each logged action's chance, after any clipping."""
        return 1 / np.maximum(self.logged_chance, self._floor)

    @cached_property
    def inverse(self) -> np.ndarray:
        """The same after any rescaling to the levels' own shares."""
        if self.multiplier is None:
            return self.modelled_inverse
        most = 1 / self.given.clip if self.given.clip else np.inf
        return np.clip(self.modelled_inverse * self.multiplier, 1, most)

    def rescaled_to_levels(self, confounders: Confounders) -> Propensities:
        """Return estimated propensities that know each level's and cluster's own shares of the actions."""
        rescaling = rescale(self.sample, confounders, self.modelled_inverse)
        return replace(self, **rescaling._asdict())

    @cached_property
    def clipped(self) -> int:
        """How many rows' chances were raised."""
        return int((self.logged_chance < self._floor).sum())

    def ratio(self, choice: Choice, rows: Units) -> np.ndarray:
        """Return the importance weight of some rows, for a choice for those rows."""
        if self.sample.trial.roles.continuous:
            return choice.mean_of(self.ratios(rows))
        return choice.chance_of(self.sample.logged.take(rows)) * self.inverse[rows]

    def ratios(self, rows: Units) -> np.ndarray:
        """Return the (action, row) weights of the rules that give everyone one action."""
        logged = self.sample.logged.take(rows)
        if not self.sample.trial.roles.continuous:
            return logged.table() * self.inverse[rows]
        grid = np.array(self.given.actions)[:, None] / self._bandwidth
        assert logged.position is not None
        dose = np.interp(logged.position, np.arange(len(grid)), grid[:, 0])
        # A kernel at the edge loses half its mass.
        inside = ndtr(grid[-1] - grid) - ndtr(grid[0] - grid)
        return (
            np.exp(-((grid - dose) ** 2) / 2)
            / (np.sqrt(2 * np.pi) * self._bandwidth * inside)
            * self.inverse[rows]
        )

    def everywhere(self) -> set[int]:
        """Return the actions that known chances show to have been possible for all, or nearly all."""
        sample, table = self.sample, self.given.table
        if not self.given.known or sample.trial.roles.continuous or self.diagnostics:
            return set()
        if table is not None and table.shape[1] == 1:
            return set(range(len(table)))
        # An action's weights average to the share of rows for which it was possible.
        weight = self.inverse * sample.stands_for
        mean, square = (np.bincount(sample.trial.arm, weight**k) / len(sample) for k in (1, 2))
        error = np.sqrt(square / len(sample))
        return set(np.flatnonzero((mean > 1 - error) & (error < 0.02)).tolist())

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """What was clipped, and whether known chances disagree with the actions that were taken."""
        found = []
        if self.clipped:
            message = (
                f"The propensities of {count(self.clipped, 'row')} were raised, to at most "
                f"{number(np.max(self._floor, where=self.logged_chance < self._floor, initial=0))}, which "
                "trades variance for bias."
            )
            found.append(Diagnostic("clipped", message))
        if self.given.known and (worst := self._mismatch()):
            found.append(Diagnostic("propensity_mismatch", worst))
        return tuple(found)

    @property
    def _floor(self) -> np.ndarray:
        if self.given.clip or self.given.known:
            return np.broadcast_to(self.given.clip or 0.0, len(self.logged_chance))
        return self.sample.logged.mean_of(self.thin[:, None])

    @cached_property
    def _bandwidth(self) -> float:
        step = self.given.actions[1] - self.given.actions[0]
        return max(
            self.given.bandwidth
            or 0.8 * self.sample.trial.dose.std() * len(self.logged_chance) ** -0.2,
            step / 2,
        )

    def _mismatch(self) -> str | None:
        sample, actions = self.sample, self.given.actions
        if self.chances is None:  # the weights of one action can average under one, but never over
            means = np.bincount(sample.trial.arm, self.inverse * sample.stands_for) / len(sample)
            action = int(means.argmax())
            if sample.trial.roles.continuous or means[action] < 1.2:
                return None
            mean, error = sample.estimate(self.inverse * (sample.trial.arm == action))[:2]
            if mean < 1.2 + _SURPRISE * error:
                return None
            return (
                f"The propensities are too small for {actions[action]!r}: its rows stand for "
                f"{percent(mean)} of all rows."
            )
        rows = np.arange(0, len(sample), 1 + len(sample) * len(actions) // (8 * CHECKED))
        surprises = surprises_of(sample, self.chances(rows), rows)
        if surprises.max() < _SURPRISE:
            return None
        action = int(surprises.argmax())
        return (
            f"The propensities do not match the logs: {actions[action]!r} was taken in "
            f"{percent(np.mean(sample.trial.arm == action))} of rows, and they promise "
            f"{percent(self.chances(rows)[action].mean())}, or promise it to other rows."
        )


def _thin_chances(sample: Sample, actions: tuple[Any, ...]) -> np.ndarray:
    """Return the chance below which each action is too rare to learn about.

    An action that is rare everywhere but has enough rows, such as a small holdout, is evidence. It is
    thin only where it is much rarer still.
    """
    if sample.trial.roles.continuous:
        return np.full(len(actions), _THIN_OF_EQUAL_SHARE / (actions[-1] - actions[0]))
    counts = sample.trial.counts
    by_own_share = np.where(counts >= LEAST_ROWS, _THIN_OF_OWN_SHARE * counts / len(sample), 1.0)
    return np.minimum(_THIN_OF_EQUAL_SHARE / len(actions), by_own_share)


def surprises_of(sample: Sample, chances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return by how many standard errors each action's count, or its pattern, departs from its chances."""
    missed, worst = sample.logged.take(rows).table() - chances, np.zeros(len(chances))
    groups = None if sample.clusters is None else sample.clusters[rows]
    weight = sample.stands_for[rows]
    for along in (weight, weight * (chances - chances.mean(axis=1, keepdims=True))):
        terms = missed * along
        variance = np.broadcast_to(chances * (1 - chances) * along**2, missed.shape).sum(axis=1)
        if groups is not None:
            variance = np.maximum(
                variance, [np.sum(np.bincount(groups, term) ** 2) for term in terms]
            )
        worst = np.maximum(worst, np.abs(terms.sum(axis=1)) / np.sqrt(variance + 1))
    return worst
