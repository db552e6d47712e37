"""A policy's loss on each row, by each estimator. The mean is the estimate, and the spread its error."""

from typing import NamedTuple

import numpy as np

from bayesdecide.offpolicy.scores import Scores, Weighed

_CANDIDATES = 12


class Terms(NamedTuple):
    """Each row's part in the policy's risk, and in a comparison with another policy.

    They differ for inverse-propensity weighting, whose classical value is uncentred. `bias` is how far
    taming the weights moved the estimate, and `tamed` is how many weights it cut by a tenth or more.
    """

    alone: np.ndarray
    paired: np.ndarray
    bias: float = 0.0
    tamed: int = 0


def terms_of(scores: Scores, policy: Weighed) -> Terms:
    """Apply the scores' estimator."""
    (modelled, ratio, residual), weight = policy, scores.sample.trial.weight
    if scores.estimator == "direct":
        return Terms(modelled, modelled)
    if scores.estimator == "self_normalised" and (total := np.average(ratio, weights=weight)) > 0:
        risk = np.average(ratio * scores.seen, weights=weight) / total
        linearised = risk + ratio * (scores.seen - risk) / total
        return Terms(linearised, linearised)
    robust = modelled + ratio * residual
    if scores.estimator in ("switch", "shrinkage") and ratio.any():
        return _tamed(scores, policy, scores.sample.estimate(robust).mean)
    return Terms(ratio * scores.seen if scores.estimator == "ipw" else robust, robust)


def _tamed(scores: Scores, policy: Weighed, unbiased: float) -> Terms:
    """Drop (Wang et al. 2017) or shrink (Su et al. 2020) large weights, to the least squared error."""
    ratio, best = policy.ratio, (np.inf, Terms(policy.modelled, policy.modelled))
    levels = np.quantile(
        ratio[ratio > 0], 1 - np.geomspace(0.5, 1 / len(ratio), _CANDIDATES), method="higher"
    )
    for level in (np.inf, *np.unique(levels)[::-1]):
        eased = (
            ratio * (ratio <= level)
            if scores.estimator == "switch"
            else ratio / (1 + (ratio / level) ** 2)
        )
        terms = policy.modelled + eased * policy.residual
        mean, error, _ = scores.sample.estimate(terms)
        if (squared := error**2 + (mean - unbiased) ** 2) < best[0]:
            best = squared, Terms(terms, terms, mean - unbiased, int((eased < 0.9 * ratio).sum()))
    return best[1]
