"""A policy's loss on each row, by each estimator. The mean is the estimate, and the spread its error.

With m the modelled loss, w the importance weight, L the loss that was seen and r its residual:

    direct             m
    ipw                w L                  Horvitz and Thompson 1952
    self_normalised    w L / mean(w)        Swaminathan and Joachims 2015
    dr                 m + w r              Dudík, Langford and Li 2011
    switch             dr, large w dropped  Wang, Agarwal and Dudík 2017
    shrinkage          dr, large w shrunk   Su, Dimakopoulou, Krishnamurthy and Dudík 2020
"""

from typing import NamedTuple

import numpy as np

from bayesdecide.offpolicy.scores import ScoreComponents, Scores

_N_THRESHOLDS = 12  # tried from the median weight to the largest, at one pass over the rows each
_NOTABLY_REDUCED = 0.9  # a weight that keeps less than this share is reported


class Terms(NamedTuple):
    """Each row's part in a policy's risk.

    Attributes
    ----------
    alone, paired : (row,) array
        The terms for the policy's own risk, and for a comparison with another policy. They differ for
        inverse-propensity weighting, whose classical value is uncentred.
    multiplier : (row,) array
        The importance weight that the row's residual gets, before any calibration.
    bias : float
        How far dropping or shrinking large weights moved the estimate.
    n_reduced : int
        How many weights that cut by a tenth or more.
    """

    alone: np.ndarray
    paired: np.ndarray
    multiplier: np.ndarray
    bias: float = 0.0
    n_reduced: int = 0


def terms_of(scores: Scores, policy: ScoreComponents) -> Terms:
    """Apply the scores' estimator."""
    estimator = scores.estimator
    if estimator == "direct":
        return _direct(policy)
    ratio = policy.calibrated
    robust = policy.modelled + ratio * policy.residual
    if estimator in ("switch", "shrinkage") and policy.ratio.any():
        return _with_best_threshold(scores, policy, scores.sample.estimate(robust).mean)
    # Calibrated weights give the weighting estimators this same mean, and only this form has its error.
    if estimator == "dr" or policy.is_calibrated:
        return Terms(alone=robust, paired=robust, multiplier=policy.ratio)
    if estimator == "ipw":
        return Terms(alone=ratio * scores.seen, paired=robust, multiplier=ratio)
    if estimator == "self_normalised":
        weight = scores.sample.trial.weight
        mean_ratio = np.average(ratio, weights=weight)
        if mean_ratio > 0:
            risk = np.average(ratio * scores.seen, weights=weight) / mean_ratio
            linearised = risk + ratio * (scores.seen - risk) / mean_ratio
            return Terms(alone=linearised, paired=linearised, multiplier=ratio)
    # No row followed the policy, so there are no weights to normalise or to reduce.
    return Terms(alone=robust, paired=robust, multiplier=ratio)


def _direct(policy: ScoreComponents) -> Terms:
    no_weights = np.zeros(len(policy.ratio))
    return Terms(alone=policy.modelled, paired=policy.modelled, multiplier=no_weights)


def _with_best_threshold(scores: Scores, policy: ScoreComponents, unbiased_risk: float) -> Terms:
    """Drop or shrink the weights above the threshold that has the least estimated squared error."""
    ratio = policy.ratio
    tail_shares = np.geomspace(0.5, 1 / len(ratio), _N_THRESHOLDS)
    thresholds = np.unique(np.quantile(ratio[ratio > 0], 1 - tail_shares, method="higher"))
    best = _direct(policy)
    least_squared_error = np.inf
    for threshold in (np.inf, *thresholds[::-1]):
        if scores.estimator == "switch":
            reduced = ratio * (ratio <= threshold)
        else:
            reduced = ratio / (1 + (ratio / threshold) ** 2)
        calibrated = reduced
        if scores.adjustment is not None:  # the reduced weights must balance the confounders too
            calibrated = policy.calibrated - scores.adjustment.residuals(ratio - reduced)
        terms = policy.modelled + calibrated * policy.residual
        estimate = scores.sample.estimate(terms)
        bias = estimate.mean - unbiased_risk
        squared_error = estimate.error**2 + bias**2
        if squared_error < least_squared_error:
            least_squared_error = squared_error
            n_reduced = int((reduced < _NOTABLY_REDUCED * ratio).sum())
            best = Terms(
                alone=terms, paired=terms, multiplier=reduced, bias=bias, n_reduced=n_reduced
            )
    return best
