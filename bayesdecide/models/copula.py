"""The dependence between outcomes that were fitted one at a time, as a normal copula."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from bayesdecide.models.checks import logged_outcomes
from bayesdecide.models.posterior import Posterior

# These trade the precision of the correlations against time.
_RESIDUAL_ROWS = 3000
_RESIDUAL_DRAWS = 20
_EFFECT_ROWS = 500

_LEAST_SHARED_ROWS = 20  # outcomes that are seen together less often count as independent
_LEAST_TAIL = 1e-6  # keeps a wild row's normal quantile finite
_LEAST_MASS = 1e-7  # an outcome with less probability counts as continuous
_LEAST_ATTENUATION = 0.05  # limits the correction for discreteness, which magnifies noise too
# These keep the correlation matrix away from singular.
_MOST_CORRELATION = 0.99
_LEAST_EIGENVALUE = 1e-3


def normal_residuals(posterior: Posterior) -> pd.Series:
    """Return the mean of each row's latent normal given its outcome, by its position in the table."""
    trial = posterior.trial
    stride = 1 + len(trial.table) // _RESIDUAL_ROWS
    sample = trial.subset(trial.rows % stride == 0)
    predictor = posterior.thinned(_RESIDUAL_DRAWS).respond
    residuals = [np.empty(0)]
    for rows, outcome in logged_outcomes(sample, predictor):
        below = outcome.probability_below(sample.y[rows]).mean(axis=0)
        at_or_below = (1 - outcome.probability_above(sample.y[rows])).mean(axis=0)
        residuals.append(_truncated_normal_mean(below, at_or_below))
    return pd.Series(np.concatenate(residuals), index=sample.rows)


def copula_root(residuals: pd.DataFrame) -> np.ndarray:
    """Return the Cholesky factor of the latent normals' correlations, from a column for each outcome."""
    # A discrete outcome shows only part of the normal behind it, which weakens its correlations.
    attenuation = np.outer(residuals.std(), residuals.std()).clip(_LEAST_ATTENUATION, 1)
    correlation = _correlation(residuals) / attenuation
    return _correlation_root(np.clip(correlation, -_MOST_CORRELATION, _MOST_CORRELATION))


def paired(posteriors: Sequence[Posterior], residuals: pd.DataFrame) -> list[Posterior]:
    """Reorder each chain's draws so that the average effects are correlated as the residuals are.

    This is the method of Iman and Conover (1982). The first outcome's draws stay in order.
    """
    effects = np.array([_average_effect(posterior) for posterior in posteriors])
    _, n_chains, n_draws = effects.shape
    by_size = np.argsort(effects, kind="stable")
    ranks = np.argsort(by_size, kind="stable")
    independent = special.ndtri((ranks + 0.5) / n_draws)
    correlated = np.tensordot(_correlation_root(_correlation(residuals)), independent, 1)
    wanted_ranks = np.argsort(np.argsort(correlated))
    chain_starts = n_draws * np.arange(n_chains)[:, None]
    positions = chain_starts + np.take_along_axis(by_size, wanted_ranks, axis=2)
    return [
        posterior.with_draws(order) for posterior, order in zip(posteriors, positions, strict=True)
    ]


def _average_effect(posterior: Posterior) -> np.ndarray:
    """Return (chain, draw) values in proportion to the last action's effect against the first."""
    sample = posterior.trial.sample(_EFFECT_ROWS)
    response = posterior.respond(sample.x)
    effects = response(posterior.actions[-1]).mean - response(posterior.actions[0]).mean
    return (effects @ sample.weight).reshape(posterior.chains, -1)


def _truncated_normal_mean(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the mean of a standard normal between its quantiles at two probabilities."""
    low = np.clip(low, _LEAST_TAIL, 1 - _LEAST_TAIL)
    high = np.clip(high, _LEAST_TAIL, 1 - _LEAST_TAIL)
    bottom, top = special.ndtri(low), special.ndtri(high)
    partial_mean = (np.exp(-(bottom**2) / 2) - np.exp(-(top**2) / 2)) / np.sqrt(2 * np.pi)
    mass = high - low
    return np.where(mass > _LEAST_MASS, partial_mean / np.maximum(mass, _LEAST_MASS), bottom)


def _correlation(residuals: pd.DataFrame) -> np.ndarray:
    return residuals.corr(min_periods=_LEAST_SHARED_ROWS).fillna(0).to_numpy()


def _correlation_root(matrix: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor of a valid correlation matrix near this one."""
    values, vectors = np.linalg.eigh(np.where(np.eye(len(matrix)), 1, matrix))
    root = np.linalg.cholesky(vectors * np.maximum(values, _LEAST_EIGENVALUE) @ vectors.T)
    return root / np.linalg.norm(root, axis=1, keepdims=True)
