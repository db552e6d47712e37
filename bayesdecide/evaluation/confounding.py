"""How far hidden confounding could move a gain that was estimated from logs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.criteria.confounding import tilted
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import number
from bayesdecide.offpolicy.contrasts import Contrast

_FARTHEST = 1000.0


class GainParts(NamedTuple):
    """Each row's gain is its term in `fixed`, plus `pull` times its inverse propensity."""

    fixed: Contrast
    pull: np.ndarray
    inverse: np.ndarray

    def extreme(self, gamma: float, sign: int) -> tuple[float, float]:
        """Return the greatest gain, or with a negative sign the least, and the far end of its interval."""
        trial = self.fixed.sample.trial
        weights = tilted(sign * self.pull, trial.arm, trial.weight, self.inverse, gamma)
        estimate = replace(self.fixed, terms=self.fixed.terms + weights * self.pull).estimate()
        return estimate.mean, estimate.interval()[sign > 0]


@dataclass(frozen=True, eq=False, repr=False)
class ConfoundingBounds(Shown):
    """The gain if something unseen multiplied or divided each row's odds of its action by up to Γ."""

    _parts: GainParts
    _gammas: tuple[float, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return a row per Γ: the bounds ``gain_low`` and ``gain_high``, and with sampling error too."""
        rows = [
            [*self._parts.extreme(gamma, -1), *self._parts.extreme(gamma, 1)]
            for gamma in self._gammas
        ]
        table = pd.DataFrame(
            rows,
            pd.Index(self._gammas, name="gamma"),
            ["gain_low", "interval_low", "gain_high", "interval_high"],
        )
        return table[["gain_low", "gain_high", "interval_low", "interval_high"]]

    @cached_property
    def vanishes_at(self) -> float:
        """The Γ at which the lower bound reaches zero: one if there is no gain, infinite past 1,000."""
        return self._crossing(0)

    @cached_property
    def unproven_at(self) -> float:
        """The same for the lower end of its interval."""
        return self._crossing(1)

    @property
    def headline(self) -> str:
        """The finding in a sentence."""
        if self.vanishes_at == 1:
            return "There is no gain even without hidden confounding."
        if np.isinf(self.vanishes_at):
            return f"No hidden confounding up to Γ = {_FARTHEST:,.0f} explains the gain away."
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

    def _crossing(self, end: int) -> float:
        from scipy.optimize import brentq

        def least(log_gamma: float) -> float:
            return self._parts.extreme(np.exp(log_gamma), -1)[end]

        if least(0.0) <= 0:
            return 1.0
        return (
            np.inf
            if least(np.log(_FARTHEST)) > 0
            else float(np.exp(brentq(least, 0, np.log(_FARTHEST), xtol=1e-6)))
        )
