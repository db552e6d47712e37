"""A short fit, whose residuals say how large the noise is before the real fit needs to know."""

from dataclasses import replace

import numpy as np

from bayesdecide.core.trial import Trial
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.model import ResponseModel
from bayesdecide.models.noise.outliers import is_absorbed, winsorise
from bayesdecide.models.noise.residuals import PilotFit, fitted_means, residuals_of
from bayesdecide.models.priors import Priors

# The first round ends before product terms start, so that it cannot chase outliers.
_SWEEPS_BY_ROUND = (9, 50, 40, 40)
# A normal fit goes on to sample its noise's size, so its pilot needs fewer rows.
_MOST_ROWS, _MOST_ROWS_IF_NORMAL = 40_000, 6000
_SETTLED = 0.6  # another round is run if the dispersion fell below this share of the one assumed


def fit_pilot(trial: Trial, family: Family) -> PilotFit:
    """Fit in rounds, each with the dispersion and the outliers that the last one showed.

    The result is one draw, whose residuals, unlike the posterior mean's, are not shrunk by overfitting.
    """
    from bayesdecide.models.gibbs.runner import Chain
    from bayesdecide.models.sampling import stacked

    most_rows = _MOST_ROWS_IF_NORMAL if family.additive else _MOST_ROWS
    model = ResponseModel.build(trial.sample(most_rows), family, Priors())
    designs = model.designs()
    trials = trial.position("trials")
    exposure = np.ones(len(trial.y)) if trials is None else trial.x[:, trials]
    means = exposure * trial.y.sum() / exposure.sum()
    dispersion = _dispersion(trial, family, means)
    explained = np.zeros(len(trial.y), bool)
    chain = None
    for index, sweeps in enumerate(_SWEEPS_BY_ROUND):
        working = np.where(explained, trial.y, winsorise(trial.y, family, means, dispersion))
        seen = replace(trial, y=working)
        # A normal fit samples the noise that it sees, and must still allow for what was cut off.
        sampled = _dispersion(seen, family, means) if family.additive else 1.0
        seen = replace(seen, weight=trial.weight * sampled / dispersion)
        current = replace(model, trial=seen.sample(most_rows))
        chain = Chain(current, designs, np.random.SeedSequence(index), earlier=chain)
        chain.warm_up(sweeps, lambda: None)
        means = fitted_means(trial, [model.replay(stacked(chain.sample(1, 1, lambda: None)))])
        # Rows that stood out together, and that the fit has followed, were signal and not noise.
        followed = (working != trial.y) & is_absorbed(working, family, means, dispersion)
        explained |= followed
        assumed, dispersion = dispersion, _dispersion(trial, family, means)
        if index and not followed.any() and dispersion.mean() > _SETTLED * assumed.mean():
            break
    return PilotFit(means=means, explained=explained)


def _dispersion(trial: Trial, family: Family, means: np.ndarray) -> np.ndarray:
    """Return each row's action's dispersion, kept from vanishing where an action has no events."""
    group, _ = groups_of(trial)
    residuals, variance = residuals_of(family, trial, means)
    pooled = residuals @ residuals / variance.sum() + 1e-8
    own = np.bincount(group, residuals**2)[group] / np.bincount(group, variance)[group]
    return np.maximum(own, 0.1 * pooled).astype(np.float32).astype(float)
