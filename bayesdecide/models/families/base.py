"""What the samplers, the PyMC model and the plug-in regression need from a family.

A family has two kinds of parameter. A *response*, such as the log odds, is a function of the features
and the action. An *extra* parameter, such as a gamma's shape, has one value for each action, or one
for all. Both are on a standard scale, so that the priors do not depend on the outcome's units.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

# Responses and extra parameters by name, as numbers, arrays or PyTensor variables.
type Values = Mapping[str, Any]
# Each independent part of a likelihood, with the rows that it covers and their standardised outcomes.
type Split = list[tuple[Likelihood, np.ndarray | slice, np.ndarray]]

FAMILIES: dict[str, type[Family]] = {}  # each class that defines a `name` enters itself

# Newton's method for the extra parameters. They are logarithms, so these limits suit them all.
_NEWTON_STEPS = 12
_NEWTON_TOLERANCE = 0.01
_MAX_NEWTON_STEP = 1  # far from the mode, the quadratic approximation overshoots
_DIFFERENCE_STEP = 1e-2
_EXTRA_RANGE = (-9, 15)  # keeps a value finite where the data would send it to a boundary

_ROUNDING_GRID = 2**16  # steps in one standard unit
_MAX_EXPONENT = 50
_CEILING_FACTOR = 10  # times the largest outcome, so that no mean which the data support is cut


class Extra(NamedTuple):
    """An extra parameter, with a normal prior around `centre`."""

    name: str
    centre: float
    by_action: bool = True


@dataclass(frozen=True)
class Family(ABC):
    """A family, whose fields are the constants that free its responses from the outcome's units."""

    name: ClassVar[str]
    description: ClassVar[str]
    holds: ClassVar[str] = "any number"  # the possible outcomes, in words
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
    def split(self, y: np.ndarray) -> Split:
        """Return the likelihood's independent parts, each with its rows and their outcomes."""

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
    discrete: ClassVar[bool] = False  # `constant` depends on the outcome, which has few values
    conjugate: ClassVar[bool] = False  # normal noise of one size per action

    def split(self, y: np.ndarray) -> Split:
        return [(self, slice(None), self.standardise(y))]

    @abstractmethod
    def standardise(self, y: np.ndarray) -> np.ndarray:
        """Return the outcome as the other methods take it."""

    @abstractmethod
    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        """Return each row's log density less `constant`, and then its gradient in each response."""

    @abstractmethod
    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        """Return each row's information about each response.

        That is minus the log density's second derivative, or a positive stand-in for it. The sampler's
        speed depends on it, but the posterior does not.
        """

    def constant(self, y: np.ndarray, values: Values) -> np.ndarray | float:
        """Return the slow terms of the log density, which are computed once per distinct row.

        They may depend on the extra parameters, and on the outcome only if the family is `discrete`.
        """
        return 0.0

    @abstractmethod
    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        """Add the observed variable to the PyMC model in context."""


@dataclass(frozen=True, eq=False)
class Part:
    """A likelihood with its rows.

    Attributes
    ----------
    likelihood : Likelihood
    rows : array or slice
        Which of the trial's rows it covers.
    y, weight : (row,) array
        Their standardised outcomes, and their weights.
    group : (row,) array
        Which value of an extra parameter each row uses.
    groups : int
        The number of groups.
    known : mapping
        Other values that the likelihood takes for each row, such as its trials.
    """

    likelihood: Likelihood
    rows: np.ndarray | slice
    y: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    groups: int
    known: Values

    def per_row(self, extras: Values) -> dict[str, np.ndarray]:
        """Return the known values and the extra parameters, for each row."""
        return {**self.known, **_by_row(extras, self.group)}

    def log_density(self, responses: Values, extras: Values) -> np.ndarray:
        """Return the weighted log density of each group."""
        by_row = self.likelihood.evaluate(self.y, {**responses, **self.per_row(extras)})[0]
        total = np.bincount(self.group, self.weight * by_row, self.groups)
        group, y, weight = self._distinct_rows
        constant = self.likelihood.constant(y, _by_row(extras, group))
        return total + np.bincount(group, weight * constant, self.groups)

    def log_posterior(
        self, responses: Values, extras: Values, extra: Extra, spread: float
    ) -> np.ndarray:
        """Return the log posterior of each value of one extra parameter, given everything else.

        `spread` is the standard deviation of its prior.
        """
        log_likelihood = self.log_density(responses, extras)
        if not extra.by_action:
            log_likelihood = log_likelihood.sum()
        log_prior = -(((extras[extra.name] - extra.centre) / spread) ** 2) / 2
        return log_prior + log_likelihood

    def initial_extras(self) -> dict[str, np.ndarray]:
        """Return the extra parameters at their priors' centres."""
        return {
            extra.name: np.full(self.groups if extra.by_action else 1, extra.centre)
            for extra in self.likelihood.extras
        }

    def maximise_extras(
        self, responses: Values, extras: dict[str, np.ndarray], spread: float
    ) -> dict[str, np.ndarray]:
        """Move `extras` to their modes by Newton's method, and return their standard errors.

        `spread` is the standard deviation of their priors.
        """
        standard_errors = {}
        h = _DIFFERENCE_STEP
        for extra in self.likelihood.extras:
            for _ in range(_NEWTON_STEPS):
                value = extras[extra.name]
                below, at, above = (
                    self.log_posterior(
                        responses, extras | {extra.name: value + shift}, extra, spread
                    )
                    for shift in (-h, 0, h)
                )
                gradient = (above - below) / (2 * h)
                precision = np.maximum((2 * at - above - below) / h**2, spread**-2)
                step = np.clip(gradient / precision, -_MAX_NEWTON_STEP, _MAX_NEWTON_STEP)
                extras[extra.name] = np.clip(value + step, *_EXTRA_RANGE)
                standard_errors[extra.name] = precision**-0.5
                if np.abs(extras[extra.name] - value).max() < _NEWTON_TOLERANCE:
                    break
        return standard_errors

    @cached_property
    def _distinct_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The group, outcome and total weight of the rows that `constant` can tell apart."""
        key = self.group
        if self.likelihood.discrete:
            key = self.group + self.groups * self.y
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        return self.group[first], self.y[first], np.bincount(inverse, self.weight)


def groups_of(trial: Trial) -> tuple[np.ndarray, int]:
    """Return each row's group, and the number of groups. Each action is one, but all doses share one."""
    if trial.roles.continuous:
        return np.zeros_like(trial.arm), 1
    return trial.arm, len(trial.actions)


def parts_of(family: Family, trial: Trial) -> list[Part]:
    """Attach a trial's rows to each part of a family."""
    group, n_groups = groups_of(trial)
    trials_column = trial.position("trials")
    return [
        Part(
            likelihood=likelihood,
            rows=rows,
            y=y,
            weight=trial.weight[rows],
            group=group[rows],
            groups=n_groups,
            known={} if trials_column is None else {"trials": trial.x[rows, trials_column]},
        )
        for likelihood, rows, y in family.split(trial.y)
    ]


def _by_row(extras: Values, group: np.ndarray) -> dict[str, np.ndarray]:
    """Look up each row's value of the extra parameters. One that all groups share is left to broadcast."""
    return {name: value if len(value) == 1 else value[group] for name, value in extras.items()}


def rounded(standard: np.ndarray) -> np.ndarray:
    """Round standardised outcomes far below any noise, so that a change of units gives the same chains."""
    return np.round(standard * _ROUNDING_GRID) / _ROUNDING_GRID


def bounded_exp(exponent: np.ndarray) -> np.ndarray:
    """Return the exponential, short of overflow: a unit far outside the data still gets a number."""
    return np.exp(np.clip(exponent, -_MAX_EXPONENT, _MAX_EXPONENT))


def ceiling_for(y: np.ndarray) -> float:
    """Return the greatest mean that a log link may predict.

    The exponential of a heavy-tailed prior has no mean, so where the data say little (a new level,
    an arm of zeros), one draw would otherwise decide the action.
    """
    return _CEILING_FACTOR * float(y.max())
