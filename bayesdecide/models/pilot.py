"""A short fit, whose residuals say how large the noise is before the real fit needs to know."""

import numpy as np

from bayesdecide.core.trial import Trial
from bayesdecide.models.families.base import Family
from bayesdecide.models.model import ResponseModel
from bayesdecide.models.noise.dispersion import Dispersion, learn_dispersion
from bayesdecide.models.noise.residuals import Residuals, fitted_means, residuals_of
from bayesdecide.models.priors import Priors

_SWEEPS = 60
# A normal fit goes on to sample its noise's size, so its pilot needs fewer rows.
_MOST_ROWS, _MOST_ROWS_IF_NORMAL = 40_000, 6000
_MOST_ROUNDS = 3
_SETTLED = 0.5  # another round is run if the dispersion fell below this share of the one assumed


def pilot_dispersion(trial: Trial, family: Family) -> tuple[Dispersion, Residuals]:
    """Return a quasi-likelihood's dispersion, and the residuals that it came from."""
    sampled = trial.sample(_MOST_ROWS_IF_NORMAL if family.additive else _MOST_ROWS)
    if family.additive:
        residuals = _residuals(trial, sampled, family)
        return learn_dispersion(trial, family, residuals), residuals
    # The first guess charges everything to noise. Too large a guess blurs the fit, so it is refined.
    trials = trial.position("trials")
    exposure = np.ones(len(trial.y)) if trials is None else trial.x[:, trials]
    residuals = residuals_of(family, trial, exposure * trial.y.sum() / exposure.sum())
    for _ in range(_MOST_ROUNDS):
        assumed = _overall(residuals)
        residuals = _residuals(trial, sampled.tempered(1 / assumed), family)
        if _overall(residuals) > _SETTLED * assumed:
            break
    return learn_dispersion(trial, family, residuals), residuals


def _overall(residuals: Residuals) -> float:
    return float(np.float32(residuals.values @ residuals.values / residuals.variance.sum() + 1e-8))


def _residuals(trial: Trial, sampled: Trial, family: Family) -> Residuals:
    """Fit some rows, and return every row's residual under the chain's last draw.

    One draw's residuals, unlike the posterior mean's, are not shrunk by overfitting.
    """
    from bayesdecide.models.gibbs.runner import Chain
    from bayesdecide.models.sampling import stacked

    model = ResponseModel.build(sampled, family, Priors())
    chain = Chain(model, model.designs(), np.random.SeedSequence(0))
    chain.warm_up(_SWEEPS, lambda: None)
    draw = stacked(chain.sample(1, 1, lambda: None))
    return residuals_of(family, trial, fitted_means(trial, [model.replay(draw)]))
