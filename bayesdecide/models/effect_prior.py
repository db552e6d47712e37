"""A belief about an action's average effect, in the outcome's own units."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from statistics import NormalDist
from typing import Any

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
    >>> print(EffectPrior("training", -500, 2000, against="none"))
    the effect of 'training' against 'none' is 90% likely to lie between -500 and 2,000
    """

    action: Any
    low: float
    high: float
    chance: float = field(default=0.9, kw_only=True)
    against: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        numbers = all(isinstance(value, Real) for value in (self.low, self.high, self.chance))
        if not (numbers and -math.inf < self.low < self.high < math.inf and 0 < self.chance < 1):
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


def settled(belief: Any, trial: Trial) -> EffectPrior:
    """Check a belief's actions against a trial, and fill in what it is compared with."""
    if not isinstance(belief, EffectPrior):
        raise InputError(f"effect_prior must be a bayesdecide.EffectPrior, not {belief!r}.")
    named = [belief.action] if belief.against is None else [belief.action, belief.against]
    if trial.roles.continuous:
        low, high = float(trial.dose.min()), float(trial.dose.max())
        if not all(isinstance(dose, Real) and low <= float(dose) <= high for dose in named):
            raise InputError(
                f"The prior's doses must be from {low:g} to {high:g}, not {listing(named)}."
            )
        others = [low]
    else:
        if unknown := [action for action in named if action not in trial.actions]:
            raise InputError(
                f"A prior is given for {listing(unknown)}, but the actions are {listing(trial.actions, 30)}."
            )
        others = [action for action in trial.actions if action != belief.action]
    if belief.against is None and len(others) == 1:
        belief = replace(belief, against=others[0])
    if belief.against is None or belief.against == belief.action:
        raise InputError(
            f"Say with against= which other action {belief.action!r} is compared with."
        )
    return belief
