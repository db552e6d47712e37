"""What a fit leaves unexplained."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.models.base import Predictor, Samples
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.families.quasi import QuasiNormal, QuasiPoisson
from bayesdecide.runtime.parallel import runs

_TILE_ROWS = 20_000  # predicted at a time, which bounds the memory
_ROWS_PER_LEVEL = 200  # the levels only rank the draws, so a small sample of the rows will do
_RESIDUAL_DRAWS = 12  # more would depend less on any one draw, but would be less typical


class PilotFit(NamedTuple):
    """What a short fit says of each row.

    Attributes
    ----------
    means : (row,) array
    explained : (row,) array
        Whether the row was once an outlier, and the fit then followed it.
    influence : (row,) array
        The square of the part of its action that the confounders do not predict.
    """

    means: np.ndarray
    explained: np.ndarray
    influence: np.ndarray


class Fitted(NamedTuple):
    """A posterior's means for the rows that it was fitted to.

    Attributes
    ----------
    means : (row,) array
        Each row's mean under one of a few typical draws.
    levels : (group, draw) array
        Every draw's mean outcome under each group's action, averaged over a sample of the rows.
    """

    means: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(
        cls, trial: Trial, samples: Samples, predictor_of: Callable[[Samples], Predictor]
    ) -> Fitted:
        """Evaluate a posterior's draws on a trial's rows."""
        response = predictor_of(samples)(trial.sample(_ROWS_PER_LEVEL).x)
        actions = [float(np.median(trial.dose))] if trial.roles.continuous else trial.actions
        levels = np.array([response(action).mean.mean(axis=1) for action in actions])
        # Single draws' residuals are not shrunk by overfitting, and no one draw sets them all.
        # Those with typical levels serve, since a draw's error in a level is no part of the noise.
        distance = np.abs(levels - np.median(levels, axis=1, keepdims=True)).max(axis=0)
        typical_draws = distance.argsort(kind="stable")[:_RESIDUAL_DRAWS]
        predictors = [
            predictor_of({name: values[[draw]] for name, values in samples.items()})
            for draw in typical_draws
        ]
        return cls(means=fitted_means(trial, predictors), levels=levels)


class Residuals(NamedTuple):
    """Each row's residual and its variance function ``V(mean)``, on the likelihood's standard scale."""

    values: np.ndarray
    variance: np.ndarray


def fitted_means(trial: Trial, predictors: Sequence[Predictor]) -> np.ndarray:
    """Return each row's mean under its logged action. The rows take turns among predictors of one draw."""
    means = np.empty(len(trial.y))
    for turn, predictor in enumerate(predictors):
        rows = np.arange(turn, len(means), len(predictors))
        for run in runs(len(rows), _TILE_ROWS):
            tile = rows[run]
            response = predictor(trial.x[tile])
            for arm in np.unique(trial.arm[tile]):
                units = np.flatnonzero(trial.arm[tile] == arm)
                means[tile[units]] = response(trial.actions[arm], units).mean[0]
    return means


def residuals_of(family: Family, trial: Trial, means: np.ndarray) -> Residuals:
    """Return the residuals from fitted means, under a quasi-likelihood family."""
    differences = trial.y - means
    if isinstance(family, QuasiNormal):
        # A draw's error in an action's level is no part of the noise.
        group, _ = groups_of(trial)
        level_error = np.bincount(group, differences) / np.maximum(np.bincount(group), 1)
        values = (differences - level_error[group]) / family.spread
        variance = np.ones(len(means))
    elif isinstance(family, QuasiPoisson):
        values = differences / family.unit
        variance = means / family.unit
    else:
        trials = trial.x[:, trial.position("trials")]
        values = differences
        variance = means * (1 - means / trials)
    return Residuals(values=coarse(values), variance=coarse(variance) + 1e-12)


def coarse(values: np.ndarray) -> np.ndarray:
    """Round to single precision, far below any noise, so that a change of units gives the same chains."""
    return values.astype(np.float32).astype(float)
