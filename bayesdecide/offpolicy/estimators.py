"""A policy's loss on each row, by each estimator. The mean is the estimate, and the spread its error."""

from typing import NamedTuple

import numpy as np

from bayesdecide.offpolicy.scores import Scores, Weighed

_CANDIDATES = 12


class Terms(NamedTuple):
    """Each row's part in the policy's risk, and in a comparison with another policy.

    They differ for inverse-propensity weighting, whose classical value is uncentred. `bias` is how far
    taming the weights moved the estimate, and `tamed` is how many weights it cut by a tenth or more.
    `multiplier` is the importance weight that the row's residual gets, before any calibration.
    """

    alone: np.ndarray
    paired: np.ndarray
    multiplier: np.ndarray
    bias: float = 0.0
    tamed: int = 0


def terms_of(scores: Scores, policy: Weighed) -> Terms:
    """Apply the scores' estimator."""
    modelled, ratio, weight = policy.modelled, policy.calibrated, scores.sample.trial.weight
    if scores.estimator == "direct":
        return Terms(modelled, modelled, np.zeros(len(ratio)))
    robust = modelled + ratio * policy.residual
    if scores.estimator in ("switch", "shrinkage") and policy.ratio.any():
        return _tamed(scores, policy, scores.sample.estimate(robust).mean)
    # Calibrated weights give the weighting estimators this same mean, and only this form has its error.
    if scores.estimator == "dr" or policy.is_calibrated:
        return Terms(robust, robust, policy.ratio)
    if scores.estimator == "self_normalised" and (total := np.average(ratio, weights=weight)) > 0:
        risk = np.average(ratio * scores.seen, weights=weight) / total
        linearised = risk + ratio * (scores.seen - risk) / total
        return Terms(linearised, linearised, ratio)
    return Terms(ratio * scores.seen if scores.estimator == "ipw" else robust, robust, ratio)


def _tamed(scores: Scores, policy: Weighed, unbiased: float) -> Terms:
    """Drop (Wang et al. 2017) or shrink (Su et al. 2020) large weights, to the least squared error."""
    ratio = policy.ratio
    best = np.inf, Terms(policy.modelled, policy.modelled, np.zeros(len(ratio)))
    levels = np.quantile(
        ratio[ratio > 0], 1 - np.geomspace(0.5, 1 / len(ratio), _CANDIDATES), method="higher"
    )
    for level in (np.inf, *np.unique(levels)[::-1]):
        eased = (
            ratio * (ratio <= level)
            if scores.estimator == "switch"
            else ratio / (1 + (ratio / level) ** 2)
        )
        calibrated = eased
        if scores.adjustment is not None:  # the eased weights must balance the confounders too
            calibrated = policy.calibrated - scores.adjustment.residuals(ratio - eased)
        terms = policy.modelled + calibrated * policy.residual
        mean, error = scores.sample.estimate(terms)[:2]
        if (squared := error**2 + (mean - unbiased) ** 2) < best[0]:
            cut = int((eased < 0.9 * ratio).sum())
            best = squared, Terms(terms, terms, eased, bias=mean - unbiased, tamed=cut)
    return best[1]
