"""The sceptical and the enthusiastic prior (Spiegelhalter, Freedman and Parmar 1994).

Both are sized by the estimated effect, or by two of its standard deviations if that is more. The
sceptic expects no effect, and gives one that large a probability of 5%. The enthusiast expects twice
as much, in the direction that lowers the loss, and gives the other direction a probability of 5%.
"""

from dataclasses import replace

import numpy as np

from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.reweighting.beliefs import average_effect
from bayesdecide.models.variants import fits_of
from bayesdecide.studies.switches import TIPPING_SHARE, Original

STANCES = ("sceptical", "enthusiastic")
_MOST_ACTIONS = 3  # every further belief makes the importance weights less even
_MOST_UNITS = 200  # only the sign of their covariance with the effect is needed


def beliefs_of(stance: str, original: Original) -> list[EffectPrior]:
    """Return a sceptic's or an enthusiast's beliefs about the actions that the decision uses."""
    problem = original.problem
    posterior = fits_of(problem.spec.evidence)[0]
    actions = problem.evidence.actions
    n_units = len(problem.weight)
    sample = np.arange(0, n_units, 1 + n_units // _MOST_UNITS)
    mean_losses = problem.losses(sample).mean(axis=2)  # (action, draw)
    beliefs = []
    for index in _main_actions(original):
        belief = EffectPrior(actions[index], -1, 1, against=actions[problem.baseline])
        effect = average_effect(posterior, belief)
        size = max(abs(effect.mean()), 2 * effect.std())
        if stance == "sceptical":
            ends = (-size, size)
        else:
            over_baseline = mean_losses[index] - mean_losses[problem.baseline]
            covariance = (effect - effect.mean()) @ over_baseline
            good_direction = -np.sign(covariance) or 1
            ends = (0, 4 * good_direction * size)
        low, high = sorted(ends)
        beliefs.append(replace(belief, low=float(low), high=float(high)))
    return beliefs


def _main_actions(original: Original) -> np.ndarray:
    """Return the positions of the most used actions besides the baseline. Ties go to the least risk."""
    problem = original.problem
    others = np.delete(np.arange(len(problem.evidence.actions)), problem.baseline)
    shares = (original.choice @ problem.weight)[others] / len(problem.weight)
    total_risks = (original.weighted_risk.risk @ problem.weight)[others]
    ranked = others[np.lexsort((total_risks, -shares))]
    if problem.evidence.continuous:
        return ranked[:1]
    n_in_use = (shares >= TIPPING_SHARE).sum()
    return ranked[: np.clip(n_in_use, 1, _MOST_ACTIONS)]
