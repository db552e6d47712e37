"""A short fit, whose residuals say how large the noise is before the real fit needs to know."""

from dataclasses import replace

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.noise.dispersion import learn_dispersion
from bayesdecide.models.noise.outliers import is_absorbed
from bayesdecide.models.noise.residuals import PilotFit, coarse, fitted_means
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.model import ResponseModel

# The first round ends before product terms start, so that it cannot chase outliers.
_SWEEPS_BY_ROUND = (9, 50, 40, 40)
# A normal fit goes on to sample its noise's size, so its pilot needs fewer rows.
_MOST_ROWS, _MOST_ROWS_IF_NORMAL = 40_000, 6000
_SETTLED = 0.6  # another round is run if the dispersion fell below this share of the one assumed


def fit_pilot(trial: Trial, family: Family) -> PilotFit:
    """Fit in rounds, each with the dispersion and the outliers that the last one showed.

    The result is one draw, whose residuals, unlike the posterior mean's, are not shrunk by overfitting.
    """
    from bayesdecide.models.response.sampler.runner import Chain
    from bayesdecide.models.response.sampler.sampling import stacked

    most_rows = _MOST_ROWS_IF_NORMAL if family.additive else _MOST_ROWS
    model = ResponseModel.build(trial.sample(most_rows), family, Priors())
    designs = model.designs()
    trials = trial.position("trials")
    exposure = np.ones(len(trial.y)) if trials is None else trial.x[:, trials]
    pilot = PilotFit(
        means=exposure * trial.y.sum() / exposure.sum(),
        explained=np.zeros(len(trial.y), bool),
        influence=_influence(trial, model),
    )
    group, _ = groups_of(trial)
    dispersion = learn_dispersion(trial, family, pilot, by_features=False)
    chain = None
    for index, sweeps in enumerate(_SWEEPS_BY_ROUND):
        assumed = dispersion
        current = replace(model, dispersion=assumed)
        chain = Chain(current, designs, np.random.SeedSequence(index), earlier=chain)
        chain.warm_up(sweeps, lambda: None)
        means = fitted_means(trial, [model.predictor(stacked(chain.sample(1, 1, lambda: None)))])
        # Rows that stood out together, and that the fit has followed, were signal and not noise.
        winsorised = assumed.outliers.winsorised(trial)
        followed = (winsorised != trial.y) & is_absorbed(
            winsorised, family, means, assumed.sizes[group]
        )
        pilot = pilot._replace(means=means, explained=pilot.explained | followed)
        dispersion = learn_dispersion(trial, family, pilot, by_features=False)
        has_fallen = dispersion.sizes[group].mean() < _SETTLED * assumed.sizes[group].mean()
        if index and not (followed.any() or has_fallen):
            break
    return pilot


def _influence(trial: Trial, model: ResponseModel) -> np.ndarray:
    """Return the square of what the pilot's adjustment leaves of each row's action."""
    assert model.adjustment is not None
    predicted = model.adjustment.predicted_action(trial.x)
    if trial.roles.continuous:
        centred = (trial.dose - trial.dose.mean()) / (2 * trial.dose.std())
        return coarse((centred - predicted.sum(axis=1)) ** 2) + 1e-6
    # Among labels, that is the distance from the row's prediction to the corner for its own action.
    corners = np.eye(len(trial.actions))[:, 1:] - trial.counts[1:] / len(trial.y)
    along = corners @ model.adjustment.directions
    squares = (corners**2).sum(axis=1)[trial.arm] + (
        predicted * (predicted - 2 * along[trial.arm])
    ).sum(axis=1)
    return coarse(np.maximum(squares, 1e-6))
