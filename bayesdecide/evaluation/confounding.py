"""How far hidden confounding could move a gain that was estimated from logs.

The bounds are those of the marginal sensitivity model (Tan 2006; Kallus and Zhou 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.criteria.confounding import worst_inverse_propensities
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number
from bayesdecide.offpolicy.contrasts import Contrast
from bayesdecide.offpolicy.sample import MeanEstimate

_MOST_GAMMA = 1000.0  # the search stops here, far beyond any plausible confounding
_LOG_GAMMA_TOLERANCE = 1e-6  # well under the digits that are printed


class Bound(NamedTuple):
    """A bound on the gain, and the far end of its 95% interval."""

    gain: float
    interval_end: float


class GainParts(NamedTuple):
    """Each row's gain is its term in `fixed`, plus `per_weight` times its inverse propensity."""

    fixed: Contrast
    per_weight: np.ndarray
    inverse_propensity: np.ndarray

    def lower(self, gamma: float) -> Bound:
        """Return the least gain that confounding of this strength allows."""
        estimate = self._with_most_weight_on(-self.per_weight, gamma)
        return Bound(gain=estimate.mean, interval_end=estimate.interval()[0])

    def upper(self, gamma: float) -> Bound:
        """Return the greatest."""
        estimate = self._with_most_weight_on(self.per_weight, gamma)
        return Bound(gain=estimate.mean, interval_end=estimate.interval()[1])

    def _with_most_weight_on(self, values: np.ndarray, gamma: float) -> MeanEstimate:
        trial = self.fixed.sample.trial
        weights = worst_inverse_propensities(
            values, trial.arm, trial.weight, self.inverse_propensity, gamma
        )
        return replace(self.fixed, terms=self.fixed.terms + weights * self.per_weight).estimate()


@dataclass(frozen=True, eq=False, repr=False)
class ConfoundingBounds(NotebookDisplay):
    """The gain if something unseen multiplied or divided each row's odds of its action by up to Γ."""

    _parts: GainParts
    _gammas: tuple[float, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return a row per Γ: the bounds ``gain_low`` and ``gain_high``, and with sampling error too."""
        rows = []
        for gamma in self._gammas:
            lower = self._parts.lower(gamma)
            upper = self._parts.upper(gamma)
            rows.append((lower.gain, upper.gain, lower.interval_end, upper.interval_end))
        return pd.DataFrame(
            rows,
            index=pd.Index(self._gammas, name="gamma"),
            columns=["gain_low", "gain_high", "interval_low", "interval_high"],
        )

    @cached_property
    def vanishes_at(self) -> float:
        """The Γ at which the lower bound reaches zero: one if there is no gain, infinite past 1,000."""
        return _first_zero(lambda gamma: self._parts.lower(gamma).gain)

    @cached_property
    def unproven_at(self) -> float:
        """The same for the lower end of its interval."""
        return _first_zero(lambda gamma: self._parts.lower(gamma).interval_end)

    @property
    def headline(self) -> str:
        """The finding in a sentence."""
        if self.vanishes_at == 1:
            return "There is no gain even without hidden confounding."
        if np.isinf(self.vanishes_at):
            return f"No hidden confounding up to Γ = {_MOST_GAMMA:,.0f} explains the gain away."
        unproven = (
            "is not established even without any"
            if self.unproven_at == 1
            else f"is unproven from Γ = {number(self.unproven_at)}"
        )
        return (
            "Something unseen that changed the odds of an action by a factor of Γ = "
            f"{number(self.vanishes_at)} "
            f"could explain the gain away. With sampling error, it {unproven}."
        )

    def __repr__(self) -> str:
        return f"{self.headline}\n\n{self.to_frame().to_string(float_format=number)}"


def _first_zero(lower_bound: Callable[[float], float]) -> float:
    """Return the Γ at which a bound that falls with Γ reaches zero."""
    from scipy.optimize import brentq  # slow to import

    def at_log(log_gamma: float) -> float:
        return lower_bound(np.exp(log_gamma))

    if at_log(0.0) <= 0:
        return 1.0
    if at_log(np.log(_MOST_GAMMA)) > 0:
        return np.inf
    return float(np.exp(brentq(at_log, 0, np.log(_MOST_GAMMA), xtol=_LOG_GAMMA_TOLERANCE)))
