"""An alternative estimate from the rows whose level or cluster holds one action only.

Their level's own coefficient takes up their outcomes, so the adjusted estimate lends them the effect of
the other rows. That is an extrapolation: one-time customers need not respond as regulars do. The
alternative compares them with each other instead, which is right if their actions were random given the
other features. Nothing in the logs can choose between the two, so an interval covers both.

A row counts here only so far as similar levels do not already stand for its own, as they do in
`offpolicy.level_shares` when levels clearly differ in their shares. Nothing stands for a level of one row.

Let u be such a row's residual with its level's or cluster's effect left in, and w the difference of two
policies' importance weights. The alternative moves the gain by the covariance of w and u among those
rows, times their share. It therefore fades away with that share, and where they all had the same action.
"""

from dataclasses import dataclass

import numpy as np

from bayesdecide.data.amounts import Units
from bayesdecide.data.choices import Choice
from bayesdecide.offpolicy.adjustment import Calibration
from bayesdecide.offpolicy.propensities import LEAST_ROWS
from bayesdecide.offpolicy.sample import AlternativeEstimate, MeanEstimate, Sample
from bayesdecide.offpolicy.scores import Scores


@dataclass(frozen=True, eq=False, kw_only=True)
class SingleActionRows:
    """The rows of a sample whose level or cluster holds one action only.

    Attributes
    ----------
    marked : (row,) array
        From zero to one, how far each row counts as one of them.
    residual : (row,) array
        The u of this module's docstring.
    inverse : (row,) array
        Their inverse propensities, scaled so that each action's rows stand for all of them.
    """

    sample: Sample
    marked: np.ndarray
    residual: np.ndarray
    inverse: np.ndarray

    @classmethod
    def of(cls, scores: Scores, calibration: Calibration) -> SingleActionRows | None:
        """Find the rows, if there are any."""
        sample = scores.sample
        regression = calibration.adjustment
        propensities = scores.logs.propensities
        one_action_rows, one_action_columns = regression.single_action_levels()
        marked = one_action_rows.astype(float)
        if propensities.coverage is not None:
            marked *= 1 - propensities.coverage
        if not marked.any():
            return None
        effect_of_following = calibration.of_residuals(scores.residual).followed
        values = scores.residual + scores.confounders_part()
        if effect_of_following:
            values = values - effect_of_following * calibration.judged.probability_of(sample.logged)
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

    def alternative_for(
        self, scores: Scores, one: Choice, other: Choice, differs: np.ndarray
    ) -> AlternativeContrast:
        """Return what is needed to estimate one policy's gain over another from these rows."""
        propensities = scores.logs.propensities
        rescaled = self.inverse / propensities.inverse

        def ratio(choice: Choice) -> np.ndarray:
            if choice is self.sample.logged:
                return np.ones(len(self.sample))
            return propensities.ratio(choice, slice(None)) * rescaled

        differs = np.broadcast_to(differs, len(self.sample))
        return AlternativeContrast(
            uncompared=self, multiplier=ratio(other) - ratio(one), differs=differs
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class AlternativeContrast:
    """For two policies: each row's w, and the probability that they give it different actions."""

    uncompared: SingleActionRows
    multiplier: np.ndarray
    differs: np.ndarray

    def estimate(self, adjusted: MeanEstimate, rows: Units) -> AlternativeEstimate | None:
        """Return the alternative to the adjusted estimate of a gain over some rows, if there is one."""
        sample = self.uncompared.sample
        weight = sample.trial.weight[rows]
        marked = self.uncompared.marked[rows]
        marked_weight = weight * marked
        differing_weight = marked_weight @ self.differs[rows]
        if not differing_weight > 0:
            return None

        def centred(values: np.ndarray) -> np.ndarray:
            return values - np.average(values, weights=marked_weight)

        multiplier = self.multiplier[rows]
        covariance_terms = marked * centred(multiplier) * centred(self.uncompared.residual[rows])
        shift = sample.estimate(covariance_terms, rows)
        # This share of the gain no longer rests on the adjusted estimate, and so sheds its error.
        compared_weight = min(
            marked_weight @ np.maximum(multiplier, 0),
            marked_weight @ np.maximum(-multiplier, 0),
            differing_weight,
        )
        replaced_share = compared_weight / (weight @ self.differs[rows])
        error = np.hypot((1 - replaced_share) * adjusted.error, shift.error)
        return AlternativeEstimate(shift=shift.mean, error=float(error))


def _normalised(inverse: np.ndarray, marked: np.ndarray, sample: Sample) -> np.ndarray:
    """Let each action's rows stand for all the marked ones, or for fewer if they are too few to tell."""
    arm = sample.trial.arm
    weight = sample.trial.weight * marked
    represented = np.maximum(np.bincount(arm, weight * inverse), 1e-12 * weight.sum())
    reliability = np.minimum(np.bincount(arm, marked) / LEAST_ROWS, 1)
    return inverse * (reliability * weight.sum() / represented)[arm]
