"""A second reading of the rows whose level or cluster holds one action only.

Their level's own coefficient takes up their outcomes, so the adjusted estimate lends them the effect of
the other rows. That is an extrapolation: one-time customers need not respond as regulars do. The second
reading compares them with each other instead, which is right if their actions were random given the other
features. Nothing in the logs can choose between the two, so an interval covers both.

A row counts here only so far as similar levels do not already stand for its own, as they do in
`offpolicy.level_shares` when levels clearly differ in their shares. Nothing stands for a level of one row.

Let u be such a row's residual with its level's or cluster's effect left in, and w the difference of two
policies' importance weights. The second reading moves the gain by the covariance of w and u among those
rows, times their share. It therefore fades away with that share, and where they all had the same action.
"""

from dataclasses import dataclass

import numpy as np

from bayesdecide.data.amounts import Units
from bayesdecide.data.choices import Choice
from bayesdecide.offpolicy.adjustment import Calibration
from bayesdecide.offpolicy.propensities import LEAST_ROWS
from bayesdecide.offpolicy.sample import MeanEstimate, Reading, Sample
from bayesdecide.offpolicy.scores import Scores


@dataclass(frozen=True, eq=False, kw_only=True)
class Uncompared:
    """Those rows of a sample.

    Attributes
    ----------
    marked : (row,) array
        From zero to one, how far each row counts as one of them.
    residual : (row,) array
        The u above.
    inverse : (row,) array
        Their inverse propensities, scaled so that each action's rows stand for all of them.
    """

    sample: Sample
    marked: np.ndarray
    residual: np.ndarray
    inverse: np.ndarray

    @classmethod
    def of(cls, scores: Scores, calibration: Calibration) -> Uncompared | None:
        """Find the rows, if there are any."""
        sample, regression = scores.sample, calibration.adjustment
        propensities = scores.logs.propensities
        one_action_rows, one_action_columns = regression.without_comparison()
        stood_for = 0.0 if propensities.stood_for is None else propensities.stood_for
        marked = one_action_rows * (1.0 - stood_for)
        if not marked.any():
            return None
        followed = calibration.of_residuals(scores.residual).followed
        values = scores.residual + scores.confounders_part()
        if followed:
            values = values - followed * calibration.judged.chance_of(sample.logged)
        # These coefficients average zero in each category, so the effects of any two are comparable.
        coefficients = regression.projection.coefficients(values)
        coefficients[one_action_columns] = 0
        inverse = propensities.modelled_inverse
        return cls(
            sample=sample,
            marked=marked,
            residual=values - regression.projection.matrix @ coefficients,
            inverse=inverse if scores.logs.continuous else _normalised(inverse, marked, sample),
        )

    def reread(self, scores: Scores, one: Choice, other: Choice, differs: np.ndarray) -> Rereading:
        """Return what is needed to read one policy's gain over another from these rows."""
        propensities = scores.logs.propensities
        rescaled = self.inverse / propensities.inverse

        def ratio(choice: Choice) -> np.ndarray:
            if choice is self.sample.logged:
                return np.ones(len(self.sample))
            return propensities.ratio(choice, slice(None)) * rescaled

        differs = np.broadcast_to(differs, len(self.sample))
        return Rereading(uncompared=self, multiplier=ratio(other) - ratio(one), differs=differs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rereading:
    """For two policies: each row's w, and the chance that they give it different actions."""

    uncompared: Uncompared
    multiplier: np.ndarray
    differs: np.ndarray

    def beside(self, first: MeanEstimate, rows: Units) -> Reading | None:
        """Return the second reading of a gain over some rows, given the first."""
        sample = self.uncompared.sample
        weight = sample.trial.weight[rows]
        marked_weight = weight * self.uncompared.marked[rows]
        if not marked_weight @ self.differs[rows] > 0:
            return None
        multiplier, residual = self.multiplier[rows], self.uncompared.residual[rows]
        terms = self.uncompared.marked[rows].copy()
        for values in (multiplier, residual):
            terms *= values - np.average(values, weights=marked_weight)
        shift = sample.estimate(terms, rows)
        # This share of the gain no longer rests on the first reading, and so sheds its error.
        compared = min(marked_weight @ np.maximum(sign * multiplier, 0) for sign in (1, -1))
        replaced = min(compared, marked_weight @ self.differs[rows]) / (weight @ self.differs[rows])
        error = np.hypot((1 - replaced) * first.error, shift.error)
        return Reading(shift=shift.mean, error=float(error))


def _normalised(inverse: np.ndarray, marked: np.ndarray, sample: Sample) -> np.ndarray:
    """Let each action's rows stand for all the marked ones, or for fewer if they are too few to tell."""
    arm = sample.trial.arm
    weight = sample.trial.weight * marked
    represented = np.maximum(np.bincount(arm, weight * inverse), 1e-12 * weight.sum())
    enough = np.minimum(np.bincount(arm, marked) / LEAST_ROWS, 1)
    return inverse * (enough * weight.sum() / represented)[arm]
