"""What the samplers, the PyMC model and the plug-in regression need from a family."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution

# Responses and extra parameters by name, as arrays or PyTensor variables.
Values = Mapping[str, Any]


FAMILIES: dict[str, type[Family]] = {}  # each class that has a name of its own enters itself


class Extra(NamedTuple):
    """A parameter of the noise's shape, with a normal prior around `centre`."""

    name: str
    centre: float
    by_action: bool = True


@dataclass(frozen=True)
class Family(ABC):
    """A family, with the constants that free its responses from the outcome's units."""

    name: ClassVar[str]
    description: ClassVar[str]
    holds: ClassVar[str] = "any number"
    additive: ClassVar[bool] = False  # the mean is linear in the response
    has_trials: ClassVar[bool] = False
    quasi: ClassVar[bool] = False  # only the mean is modelled, and `models.noise` supplies the rest

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @staticmethod
    def cannot_hold(y: np.ndarray) -> np.ndarray:
        """Tell which outcomes are impossible under the family."""
        return np.zeros(len(y), dtype=bool)

    @classmethod
    @abstractmethod
    def learn(cls, y: np.ndarray) -> Self:
        """Set the constants from the outcomes."""

    @abstractmethod
    def split(self, y: np.ndarray) -> list[tuple[Likelihood, np.ndarray | slice, np.ndarray]]:
        """Return the likelihood's independent parts, each with its rows and its own outcome."""

    @abstractmethod
    def distribution(self, values: Values) -> Distribution:
        """Return the outcome's distribution, in the user's units."""

    def for_plug_in(self) -> Family:
        """Return the family of the plug-in regression, which has one response per part."""
        return self


@dataclass(frozen=True)
class Likelihood(Family):
    """A family in one part, whose responses are functions of the features and the action."""

    responses: ClassVar[tuple[str, ...]]
    extras: ClassVar[tuple[Extra, ...]] = ()
    discrete: ClassVar[bool] = False
    conjugate: ClassVar[bool] = False  # normal noise of one size per action

    def split(self, y: np.ndarray) -> list[tuple[Likelihood, np.ndarray | slice, np.ndarray]]:
        return [(self, slice(None), self.standardise(y))]

    @abstractmethod
    def standardise(self, y: np.ndarray) -> np.ndarray:
        """Return the outcome as the other methods take it."""

    @abstractmethod
    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        """Return each row's log density less `constant`, then its slope in each response."""

    @abstractmethod
    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        """Return minus each row's second derivative in each response, or a positive stand-in."""

    def constant(self, y: np.ndarray, values: Values) -> np.ndarray | float:
        """Return the slow terms of the log density, which are computed once per distinct row.

        They may depend on the extras, and on the outcome only if the family is `discrete`.
        """
        return 0.0

    @abstractmethod
    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        """Add the observed variable to the PyMC model in context."""


@dataclass(frozen=True, eq=False)
class Part:
    """A likelihood with its rows. `group` says which of the `groups` of extras each row uses.

    `known` holds other values that the likelihood takes for each row.
    """

    likelihood: Likelihood
    rows: np.ndarray | slice
    y: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    groups: int
    known: Values

    def per_row(self, extras: Values) -> dict[str, np.ndarray]:
        """Spread the extras, which have a value per group or one for all, over the rows."""
        return {**self.known, **{name: _take(value, self.group) for name, value in extras.items()}}

    def log_density(self, responses: Values, extras: Values) -> np.ndarray:
        """Return the weighted log density of each group."""
        rows = self.likelihood.evaluate(self.y, {**responses, **self.per_row(extras)})[0]
        group, y, weight = self._distinct
        shared = self.likelihood.constant(y, {k: _take(v, group) for k, v in extras.items()})
        total = np.bincount(self.group, self.weight * rows, self.groups)
        return total + np.bincount(group, weight * shared, self.groups)

    def log_posterior(self, responses: Values, extras: Values, extra: Extra, spread: float) -> Any:
        """Return the log posterior of each value of one extra, given everything else."""
        density = self.log_density(responses, extras)
        prior = -(((extras[extra.name] - extra.centre) / spread) ** 2) / 2
        return prior + (density if extra.by_action else density.sum())

    def first_extras(self) -> dict[str, np.ndarray]:
        """Return the extras at their priors' centres."""
        sizes = {True: self.groups, False: 1}
        return {e.name: np.full(sizes[e.by_action], e.centre) for e in self.likelihood.extras}

    def improve_extras(
        self, responses: Values, extras: dict[str, np.ndarray], spread: float
    ) -> dict[str, np.ndarray]:
        """Move `extras` to their modes by Newton's method, and return their standard errors."""
        errors, step = {}, 1e-2
        for extra in self.likelihood.extras:
            for _ in range(12):
                value = extras[extra.name]
                down, here, up = (
                    self.log_posterior(responses, {**extras, extra.name: value + h}, extra, spread)
                    for h in (-step, 0, step)
                )
                bend = np.maximum((2 * here - up - down) / step**2, spread**-2)
                change = np.clip((up - down) / (2 * step) / bend, -1, 1)
                extras[extra.name], errors[extra.name] = np.clip(value + change, -9, 15), bend**-0.5
                if np.abs(extras[extra.name] - value).max() < 0.01:
                    break
        return errors

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        key = self.group + (self.groups * self.y if self.likelihood.discrete else 0)
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        return self.group[first], self.y[first], np.bincount(inverse, self.weight)


def groups_of(trial: Trial) -> tuple[np.ndarray, int]:
    """Return each row's group and their number. Each action has its own noise, but all doses share one."""
    return (0 * trial.arm, 1) if trial.roles.continuous else (trial.arm, len(trial.actions))


def parts_of(family: Family, trial: Trial) -> list[Part]:
    """Attach a trial's rows to each part of a family."""
    group, groups = groups_of(trial)
    trials = trial.position("trials")
    return [
        Part(
            likelihood,
            rows,
            y,
            trial.weight[rows],
            group[rows],
            groups,
            {} if trials is None else {"trials": trial.x[rows, trials]},
        )
        for likelihood, rows, y in family.split(trial.y)
    ]


def _take(value: np.ndarray, group: np.ndarray) -> np.ndarray:
    return value if len(value) == 1 else value[group]


def rounded(standard: np.ndarray) -> np.ndarray:
    """Round far below any noise, so that a change of units gives the very same chains."""
    return np.round(standard * 2**16) / 2**16


def bounded_exp(exponent: np.ndarray) -> np.ndarray:
    """Return the exponential, short of overflow: a unit far outside the data still gets a number."""
    return np.exp(np.clip(exponent, -50, 50))


def ceiling_for(y: np.ndarray) -> float:
    """Return the greatest mean that a log link may predict.

    The exponential of a heavy-tailed prior has no mean, so where the data say little (a new level,
    an arm of zeros), one draw would otherwise decide the action.
    """
    return 10 * float(y.max())
