"""The priors of the built-in model, as plain data."""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from bayesdecide.errors import InputError

_FUNCTIONS = ("baseline", "effect", "log_noise")
_NUMBERS = ("noise", "noise_pooling", "dispersion")
_MOST_INTERACTIONS = 10  # the product terms of all the functions share a fixed number of slots
_LEAST_NUMBER = 1e-6  # unlike a function's sizes, those numbers cannot be zero


def _require_size(name: str, value: object, least: float = 0.0) -> None:
    if not isinstance(value, int | float) or not least <= value < math.inf:
        raise InputError(
            f"The prior's {name} must be a finite number of at least {least:g}, not {value!r}."
        )


@dataclass(frozen=True)
class FunctionPrior:
    """The Gaussian-process prior of one function of the features.

    Sizes are in standard deviations of the outcome (for families with a link, in units of the
    log-odds or of the log mean), so they do not depend on the outcome's units. A size of zero
    removes that part of the function.

    Parameters
    ----------
    level : float
        Standard deviation of the function's constant.
    linear : float
        Typical size of a slope per standard deviation of a feature, or of a category's level.
    curve : float
        Typical size of a feature's smooth departure from a straight line.
    cluster : float
        Typical size of a cluster's own departure.
    smoothness : float
        The k-th wiggle of a curve has a size proportional to ``k ** -smoothness``.
    interactions : float
        The rate of product terms, which are steps and products of two or three features. Before
        seeing data, about half this many are expected.
    interaction_size : float
        Standard deviation of a product term's coefficient.

    References
    ----------
    Carvalho, Polson and Scott (2010). The horseshoe estimator for sparse signals. *Biometrika* 97.

    Examples
    --------
    An effect that is the same for everyone:

    >>> import bayesdecide as bd
    >>> constant = bd.FunctionPrior(
    ...     level=1, linear=0, curve=0, cluster=0, smoothness=1.5, interactions=0, interaction_size=0
    ... )
    >>> bd.Priors(effect=constant).effect.linear
    0
    """

    level: float
    linear: float
    curve: float
    cluster: float
    smoothness: float
    interactions: float
    interaction_size: float

    def __post_init__(self) -> None:
        for field in fields(self):
            _require_size(field.name, getattr(self, field.name))
        if self.interactions > _MOST_INTERACTIONS:
            raise InputError(
                f"The prior's interactions must be at most {_MOST_INTERACTIONS}, not {self.interactions}."
            )


@dataclass(frozen=True)
class Priors:
    """Everything that the built-in model assumes before it sees data.

    Parameters
    ----------
    baseline : FunctionPrior
        For the outcome averaged over the actions.
    effect : FunctionPrior
        For the difference between any two actions.
    noise : float
        Scale of the half-normal prior on the typical noise, in the outcome's standard deviations.
    noise_pooling : float
        How many rows' worth of belief ties each action's noise to the typical noise.
    log_noise : FunctionPrior
        For the logarithm of the noise, in the family where it depends on the features.
    dispersion : float
        Standard deviation of the logarithm of other families' shape parameters.
    learn_scales : bool
        If false, every size and the normal family's noise are fixed at the values given instead of learned.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> sceptical = bd.Priors().replace(effect={"level": 0.1, "linear": 0.02})
    >>> sceptical.effect.level
    0.1
    """

    baseline: FunctionPrior = FunctionPrior(
        level=2.0,
        linear=0.2,
        curve=0.1,
        cluster=0.5,
        smoothness=1.5,
        interactions=3.0,
        interaction_size=0.5,
    )
    effect: FunctionPrior = FunctionPrior(
        level=1.0,
        linear=0.1,
        curve=0.03,
        cluster=0.25,
        smoothness=1.5,
        interactions=1.5,
        interaction_size=0.5,
    )
    noise: float = 1.0
    noise_pooling: float = 6.0
    log_noise: FunctionPrior = FunctionPrior(
        level=1.0,
        linear=0.1,
        curve=0.05,
        cluster=0.1,
        smoothness=2.0,
        interactions=0.0,
        interaction_size=0.5,
    )
    dispersion: float = 1.5
    learn_scales: bool = True

    def __post_init__(self) -> None:
        for name in _FUNCTIONS:
            if not isinstance(getattr(self, name), FunctionPrior):
                raise InputError(
                    f"The {name} prior must be a FunctionPrior. To change some of its values, "
                    f"use Priors().replace({name}={{'linear': 0.05}})."
                )
        for name in _NUMBERS:
            _require_size(name, getattr(self, name), least=_LEAST_NUMBER)

    def replace(self, **changes: Any) -> Priors:
        """Return a copy with some values changed; a dict changes part of a function's prior."""
        for name, change in changes.items():
            if isinstance(change, dict) and name in _FUNCTIONS:
                changes[name] = _changed(getattr(self, name), change)
        return _changed(self, changes)

    def numbers(self) -> dict[str, float]:
        """Return every number by its full name, such as "effect.level"."""
        of_functions = {
            f"{function}.{name}": value
            for function in _FUNCTIONS
            for name, value in asdict(getattr(self, function)).items()
        }
        return of_functions | {name: getattr(self, name) for name in _NUMBERS}

    def additive(self) -> Priors:
        """Return a copy without product terms: the smooth additive Gaussian process."""
        return self.replace(**{name: {"interactions": 0.0} for name in _FUNCTIONS})

    def of(self, response: str) -> Priors:
        """Return priors whose baseline and effect are those of the named response."""
        if response != "log_noise":
            return self
        # An action multiplies the noise by the same factor for all units.
        constant = replace(self.log_noise, linear=0.0, curve=0.0, cluster=0.0, interactions=0.0)
        return self.replace(baseline=self.log_noise, effect=constant)


def _changed[P: (FunctionPrior, Priors)](prior: P, changes: dict[str, Any]) -> P:
    known = [field.name for field in fields(prior)]
    for name in changes:
        if name not in known:
            raise InputError(f"There is no prior named {name!r} here. Choose from {known}.")
    return replace(prior, **changes)
