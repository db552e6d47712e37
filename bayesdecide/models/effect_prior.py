"""A prior on an action's average effect, in the outcome's own units."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from numbers import Real
from statistics import NormalDist

from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing, number, percent


@dataclass(frozen=True)
class EffectPrior:
    """A normal prior on an action's effect, averaged over the fitted units.

    It leaves alone what the model assumes about how the effect differs between units.

    Parameters
    ----------
    action : label or dose
    low, high : float
        The effect is likely to lie between these, in the outcome's units.
    chance : float, default 0.9
        How likely.
    against : label or dose, optional
        What the action is compared with. By default the only other action, or the lowest dose.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> print(bd.EffectPrior("training", -500, 2000, against="none"))
    the effect of 'training' against 'none' is 90% likely to lie between -500 and 2,000
    """

    action: Hashable
    low: float
    high: float
    chance: float = field(default=0.9, kw_only=True)
    against: Hashable | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        is_valid = (
            all(isinstance(value, Real) for value in (self.low, self.high, self.chance))
            and -math.inf < self.low < self.high < math.inf
            and 0 < self.chance < 1
        )
        if not is_valid:
            raise InputError(
                "EffectPrior takes an action, then finite numbers with low below high, and a chance "
                f"between 0 and 1, not {listing([self.action, self.low, self.high, self.chance])}."
            )

    @property
    def mean(self) -> float:
        """The prior's centre."""
        return (self.low + self.high) / 2

    @property
    def deviation(self) -> float:
        """The prior's standard deviation."""
        return (self.high - self.mean) / NormalDist().inv_cdf((1 + self.chance) / 2)

    def __str__(self) -> str:
        against = "" if self.against is None else f" against {self.against!r}"
        return (
            f"the effect of {self.action!r}{against} is {percent(self.chance)} likely to lie "
            f"between {number(self.low)} and {number(self.high)}"
        )


def resolved_effect_prior(prior: object, trial: Trial) -> EffectPrior:
    """Check a prior's actions against a trial, and fill in what the action is compared with."""
    if not isinstance(prior, EffectPrior):
        raise InputError(f"effect_prior must be a bayesdecide.EffectPrior, not {prior!r}.")
    named = [prior.action] if prior.against is None else [prior.action, prior.against]
    if trial.roles.continuous:
        _require_tried_doses(named, trial)
        comparators = [float(trial.dose.min())]
    else:
        _require_known_labels(named, trial)
        comparators = [action for action in trial.actions if action != prior.action]
    if prior.against is None and len(comparators) == 1:
        prior = replace(prior, against=comparators[0])
    if prior.against is None or prior.against == prior.action:
        raise InputError(f"Say with against= which other action {prior.action!r} is compared with.")
    return prior


def _require_tried_doses(doses: list[Hashable], trial: Trial) -> None:
    low, high = float(trial.dose.min()), float(trial.dose.max())
    if not all(isinstance(dose, Real) and low <= float(dose) <= high for dose in doses):
        raise InputError(
            f"The prior's doses must be from {low:g} to {high:g}, not {listing(doses)}."
        )


def _require_known_labels(actions: list[Hashable], trial: Trial) -> None:
    unknown = [action for action in actions if action not in trial.actions]
    if unknown:
        raise InputError(
            f"A prior is given for {listing(unknown)}, but the actions are {listing(trial.actions, 30)}."
        )
