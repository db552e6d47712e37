"""A short fit, whose residuals say how large the noise is before the real fit needs to know."""

from dataclasses import replace

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.noise.dispersion import Dispersion, learn_dispersion
from bayesdecide.models.noise.outliers import is_absorbed
from bayesdecide.models.noise.residuals import PilotFit, coarse, fitted_means
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.model import ResponseModel

# The first round ends before product terms start, so that it cannot chase outliers.
_SWEEPS_BY_ROUND = (9, 50, 40, 40)
_MOST_ROWS = 40_000  # more would leave less of the signal in the residuals, and take longer
_MOST_ROWS_IF_NORMAL = 6000  # a normal fit goes on to sample its noise's size, so it needs fewer
_STILL_FALLING = 0.6  # another round is run if the dispersion fell below this share of that assumed
_LEAST_INFLUENCE = 1e-6  # keeps the weight of a row whose action is predicted exactly above zero


def fit_pilot(trial: Trial, family: Family) -> PilotFit:
    """Fit in rounds, each with the dispersion and the outliers that the last one showed.

    The result is one draw, whose residuals, unlike the posterior mean's, are not shrunk by overfitting.
    """
    # numba is slow to import.
    from bayesdecide.models.response.runner import Chain
    from bayesdecide.models.response.sampling import stacked

    most_rows = _MOST_ROWS_IF_NORMAL if family.additive else _MOST_ROWS
    model = ResponseModel.build(trial.sample(most_rows), family, Priors())
    designs = model.designs()
    pilot = PilotFit(
        means=_pooled_means(trial),
        explained=np.zeros(len(trial.y), bool),
        influence=_influence(trial, model),
    )
    group, _ = groups_of(trial)
    dispersion = learn_dispersion(trial, family, pilot, by_features=False)
    chain = None
    for index, sweeps in enumerate(_SWEEPS_BY_ROUND):
        assumed = dispersion
        seed = np.random.SeedSequence(index)
        chain = Chain(replace(model, dispersion=assumed), designs, seed, earlier=chain)
        chain.warm_up(sweeps)
        draw = stacked(chain.sample(draws=1, thin=1))
        means = fitted_means(trial, [model.predictor(draw)])
        followed = _followed_outliers(trial, family, means, assumed)
        pilot = pilot._replace(means=means, explained=pilot.explained | followed)
        dispersion = learn_dispersion(trial, family, pilot, by_features=False)
        has_fallen = dispersion.sizes[group].mean() < _STILL_FALLING * assumed.sizes[group].mean()
        if index > 0 and not (followed.any() or has_fallen):
            break
    return pilot


def _pooled_means(trial: Trial) -> np.ndarray:
    """Return each row's mean if neither the features nor the action mattered."""
    trials_column = trial.position("trials")
    exposure = np.ones(len(trial.y)) if trials_column is None else trial.x[:, trials_column]
    return exposure * trial.y.sum() / exposure.sum()


def _followed_outliers(
    trial: Trial, family: Family, means: np.ndarray, dispersion: Dispersion
) -> np.ndarray:
    """Mark the rows that stood out together and that the fit has followed: signal, and not noise."""
    group, _ = groups_of(trial)
    winsorised = dispersion.outliers.winsorised(trial)
    is_outlier = winsorised != trial.y
    return is_outlier & is_absorbed(winsorised, family, means, dispersion.sizes[group])


def _influence(trial: Trial, model: ResponseModel) -> np.ndarray:
    """Return the square of what the pilot's adjustment leaves of each row's action."""
    assert model.adjustment is not None
    predicted = model.adjustment.predicted_action(trial.x)
    if trial.roles.continuous:
        centred = (trial.dose - trial.dose.mean()) / (2 * trial.dose.std())
        return coarse((centred - predicted.sum(axis=1)) ** 2) + _LEAST_INFLUENCE
    # Among labels, that is the squared distance from the row's prediction to its centred indicators.
    indicators = np.eye(len(trial.actions))[:, 1:] - trial.counts[1:] / len(trial.y)
    along_directions = indicators @ model.adjustment.directions
    squared_length = (indicators**2).sum(axis=1)[trial.arm]
    change = (predicted * (predicted - 2 * along_directions[trial.arm])).sum(axis=1)
    return coarse(np.maximum(squared_length + change, _LEAST_INFLUENCE))
