"""What a fit leaves unexplained."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.models.base import Predictor, Samples
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.families.quasi import QuasiNormal, QuasiPoisson
from bayesdecide.runtime.parallel import runs

_TILE_ROWS = 20_000
_ROWS_PER_LEVEL = 200
_RESIDUAL_DRAWS = 12


class PilotFit(NamedTuple):
    """What a short fit says of each row.

    Attributes
    ----------
    means : (row,) array
    explained : (row,) array
        Whether the row once stood out, and the fit then followed it.
    influence : (row,) array
        The square of the part of its action that the confounders do not predict.
    """

    means: np.ndarray
    explained: np.ndarray
    influence: np.ndarray


class Fitted(NamedTuple):
    """Each row's mean under a typical draw, and every draw's (group, draw) mean over the rows."""

    means: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(
        cls, trial: Trial, samples: Samples, predictor_of: Callable[[Samples], Predictor]
    ) -> Fitted:
        """Evaluate a posterior's draws on its own rows."""
        response = predictor_of(samples)(trial.sample(_ROWS_PER_LEVEL).x)
        actions = [float(np.median(trial.dose))] if trial.roles.continuous else trial.actions
        levels = np.array([response(action).mean.mean(axis=1) for action in actions])
        # Single draws' residuals are not shrunk by overfitting, and no one draw sets them all.
        # Those with typical levels serve, since a draw's error in a level is no part of the noise.
        distance = np.abs(levels - np.median(levels, axis=1, keepdims=True)).max(axis=0)
        typical = distance.argsort(kind="stable")[:_RESIDUAL_DRAWS]
        singles = [predictor_of({k: v[[draw]] for k, v in samples.items()}) for draw in typical]
        return cls(means=fitted_means(trial, singles), levels=levels)


class Residuals(NamedTuple):
    """Each row's residual and its variance function ``V(mean)``, in the likelihood's own units."""

    values: np.ndarray
    variance: np.ndarray


def fitted_means(trial: Trial, predictors: Sequence[Predictor]) -> np.ndarray:
    """Return each row's mean under its own action. The rows take turns among replays of one draw each."""
    means = np.empty(len(trial.y))
    for turn, predictor in enumerate(predictors):
        rows = np.arange(turn, len(means), len(predictors))
        for tile in (rows[run] for run in runs(len(rows), _TILE_ROWS)):
            response = predictor(trial.x[tile])
            for arm in np.unique(trial.arm[tile]):
                units = np.flatnonzero(trial.arm[tile] == arm)
                means[tile[units]] = response(trial.actions[arm], units).mean[0]
    return means


def residuals_of(family: Family, trial: Trial, means: np.ndarray) -> Residuals:
    """Return the residuals from fitted means."""
    differences = trial.y - means
    if isinstance(family, QuasiNormal):
        # A draw's own error in an action's level is no part of the noise.
        group, _ = groups_of(trial)
        level = np.bincount(group, differences) / np.maximum(np.bincount(group), 1)
        values, variance = (differences - level[group]) / family.spread, np.ones(len(means))
    elif isinstance(family, QuasiPoisson):
        values, variance = differences / family.unit, means / family.unit
    else:
        values, variance = differences, means * (1 - means / trial.x[:, trial.position("trials")])
    return Residuals(coarse(values), coarse(variance) + 1e-12)


def coarse(values: np.ndarray) -> np.ndarray:
    """Round far below any noise, so that a change of units gives the very same chains."""
    return values.astype(np.float32).astype(float)
