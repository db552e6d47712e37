"""A value or a gain as a mean over logged rows, with all that its interval must allow for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesdecide.data.amounts import Units
from bayesdecide.offpolicy.events import RareEvents, power_sums
from bayesdecide.offpolicy.sample import MeanEstimate, Sample
from bayesdecide.offpolicy.uncompared import AlternativeContrast

_Z = 1.96  # a bias is divided by this, so that it widens the 95% interval by about its own size


class Allowances(NamedTuple):
    """What the spread of the rows' terms does not show.

    Attributes
    ----------
    events : Events
    inflation : float
        Of the variance, for the columns that were adjusted for in sample.
    max_df : int or None
        The degrees of freedom that this adjustment leaves.
    bias : float
        How far trimming or shrinking the weights moved the estimate.
    alternative : AlternativeContrast or None
        For the rows that have no comparison in their level or cluster.
    """

    events: RareEvents
    inflation: float = 1.0
    max_df: int | None = None
    bias: float = 0.0
    alternative: AlternativeContrast | None = None

    def widen(
        self, estimate: MeanEstimate, influence_sums: np.ndarray, rows: Units = slice(None)
    ) -> MeanEstimate:
        """Apply them to a jackknife estimate over some rows. See `Events.allow_for` for the sums."""
        estimate = estimate._replace(
            error=estimate.error * self.inflation**0.5 + abs(self.bias) / _Z,
            df=estimate.df if self.max_df is None else min(estimate.df, self.max_df),
        )
        if self.alternative is not None:
            estimate = estimate._replace(alternative=self.alternative.estimate(estimate, rows))
        return self.events.allow_for(estimate, influence_sums)


@dataclass(frozen=True, eq=False)
class Contrast:
    """Each row's term in an estimate, and the `multiplier` that its residual has in that term."""

    sample: Sample
    terms: np.ndarray
    multiplier: np.ndarray
    allowances: Allowances

    def estimate(self, rows: Units = slice(None)) -> MeanEstimate:
        """Return the mean over all rows, or over some."""
        weight = self.sample.trial.weight[rows]
        influence = self.multiplier[rows] * (weight / weight.sum())
        jackknife = self.sample.estimate(self.terms[rows], rows)
        return self.allowances.widen(jackknife, power_sums(influence), rows)

    def is_one_sided(self, rows: Units) -> bool:
        """Tell whether some rows followed only one of two rules, so that a gain rests on the model."""
        multiplier = self.multiplier[rows]
        return bool((multiplier > 0).any() != (multiplier < 0).any())
