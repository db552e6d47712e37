"""The built-in model's prior density, for weighing the draws of one prior by another.

Whatever the outcome does not depend on is integrated out, since it would only add noise to the
weights: the spread of the product terms, and how the actions' levels divide into a baseline and effects.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import gammaln

from bayesdecide.models.base import Samples, Setting
from bayesdecide.models.response.function import MAX_TERMS, POOL_DF, POOLS, Layout

if TYPE_CHECKING:
    from bayesdecide.models.response.model import ResponseModel


def settings_of(model: "ResponseModel") -> dict[str, Setting]:
    """Return the priors' numbers. A sweep moves those at the top of a hierarchy that the model uses."""
    steps: dict[str, float] = {}
    for response, layout in model.layouts.items():
        roles = ("log_noise",) if response == "log_noise" else ("baseline", "effect")
        for function, role in enumerate(roles):
            kinds = {block.kind for block in model.basis.blocks}
            steps |= {f"{role}.{kind}": 3.0 for kind in kinds}
            if layout.term_chance[function] > 0:
                steps |= {f"{role}.interactions": 1.5, f"{role}.interaction_size": 1.3}
    for likelihood in (part.likelihood for part in model.parts):
        if likelihood.extras:
            steps["noise" if likelihood.conjugate else "dispersion"] = 3.0
    numbers = model.priors.numbers()
    return {name: Setting(v, steps.get(name, 1.0) if v else 1.0) for name, v in numbers.items()}


def same_parameters(one: "ResponseModel", other: "ResponseModel") -> bool:
    """Tell whether both models' priors have a density for the same quantities."""
    if one.family != other.family or one.basis is not other.basis:
        return False
    if one.priors.learn_scales != other.priors.learn_scales:
        return False
    if not one.priors.learn_scales and one.priors.noise != other.priors.noise:
        return False
    return all(
        np.array_equal(getattr(ours, name) > least, getattr(other.layouts[key], name) > least)
        for key, ours in one.layouts.items()
        for name, least in (("shape", 0), ("pool", -1), ("term_chance", 0))
    )


def log_prior(model: "ResponseModel", samples: Samples) -> np.ndarray:
    """Return each draw's log density, without the parts that no prior can change."""
    total = _extras(model, samples)
    for name, layout in model.layouts.items():
        coefficient = samples[f"{name}_coefficient"]
        deviation = deviations(layout, samples[f"{name}_scale"])
        total = total + _levels(layout.codes, coefficient[..., 0], deviation[..., 0])
        sampled = (layout.shape > 0) & (np.arange(layout.shape.shape[1]) > 0)
        total += log_normal(coefficient[:, sampled], deviation[:, sampled]).sum(axis=1)
        used = np.isin(np.arange(len(POOLS)), layout.pool)
        size = layout.pool_size[used]
        total += _log_t((samples[f"{name}_pool_scale"][:, used] / size) ** 2, 1, POOL_DF).sum(
            axis=1
        )
        total -= np.log(size).sum()
        if layout.term_chance.any():
            total += _terms(
                layout, samples[f"{name}_term_owner"], samples[f"{name}_term_coefficient"]
            )
    return total


def deviations(layout: Layout, scales: np.ndarray) -> np.ndarray:
    """Return the (draw, function, coefficient) prior standard deviations."""
    return layout.shape * np.repeat(
        np.where(layout.pool >= 0, scales, 1), np.diff(layout.starts), 2
    )


def log_normal(values: np.ndarray, deviation: np.ndarray | float) -> np.ndarray:
    """Return the log density of a centred normal, up to a constant."""
    return -((values / deviation) ** 2) / 2 - np.log(deviation)


def _log_t(squares: np.ndarray, dimensions: np.ndarray | int, df: float) -> np.ndarray:
    return -squares / 2 if np.isinf(df) else -(df + dimensions) / 2 * np.log1p(squares / df)


def _levels(codes: np.ndarray, level: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    sampled = deviation[0] > 0
    if not sampled.any():
        return np.zeros(len(level))
    _, strength, directions = np.linalg.svd(codes[:, sampled], full_matrices=False)
    seen = directions[strength > 1e-9 * strength[0]]
    covariance = (seen * deviation[:, None, sampled] ** 2) @ seen.T
    values = level[:, sampled] @ seen.T
    squares = (values * np.linalg.solve(covariance, values[..., None])[..., 0]).sum(axis=1)
    return -(squares + np.linalg.slogdet(covariance)[1]) / 2


def _terms(layout: Layout, owner: np.ndarray, coefficient: np.ndarray) -> np.ndarray:
    total = (MAX_TERMS - (owner >= 0).sum(axis=1)) * np.log1p(-layout.term_chance.sum())
    for function in np.flatnonzero(layout.term_chance):
        own, size = owner == function, layout.term_size[function]
        count, squares = own.sum(axis=1), (np.where(own, coefficient / size, 0) ** 2).sum(axis=1)
        total += count * np.log(layout.term_chance[function] / size)
        total += _log_t(squares, count, layout.term_df)
    return total


def _extras(model: "ResponseModel", samples: Samples) -> np.ndarray:
    priors, total = model.priors, np.zeros(len(next(iter(samples.values()))))
    for likelihood in (part.likelihood for part in model.parts):
        if not likelihood.conjugate:
            for extra in likelihood.extras:
                total += log_normal(samples[extra.name] - extra.centre, priors.dispersion).sum(
                    axis=1
                )
        elif priors.learn_scales:
            typical, half = samples["typical_noise"].reshape(-1, 1), priors.noise_pooling / 2
            ratio = half * typical**2 * np.exp(-2 * samples["log_noise"])
            total += (half * np.log(ratio) - ratio - gammaln(half)).sum(axis=1)
            total += log_normal(typical[:, 0], priors.noise)
    return total
