"""The built-in model's prior density, for weighing the draws of one prior by another.

Whatever the outcome does not depend on is integrated out, since it would only add noise to the
weights: the spread of the product terms, and how the actions' levels divide into a baseline and effects.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import gammaln

from bayesdecide.models.base import Samples, Setting, draw_count
from bayesdecide.models.response.function import MAX_TERMS, POOL_DF, Layout, used_pools
from bayesdecide.models.response.term_draws import TermDraws

if TYPE_CHECKING:
    from bayesdecide.models.response.model import ResponseModel

# The factors by which a sensitivity study moves the prior's numbers. A longer step asks more of a
# decision, and makes importance weights less reliable.
_SCALE_STEP = 3.0
_TERM_RATE_STEP = 1.5
_TERM_SIZE_STEP = 1.3
_RANK_TOLERANCE = 1e-9  # relative to the largest singular value


def settings_of(model: "ResponseModel") -> dict[str, Setting]:
    """Return the priors' numbers. A study moves those at the top of a hierarchy that the model uses."""
    kinds = {block.kind for block in model.basis.blocks}
    steps: dict[str, float] = {}
    for response, layout in model.layouts.items():
        roles = ("log_noise",) if response == "log_noise" else ("baseline", "effect")
        for function, role in enumerate(roles):
            steps |= {f"{role}.{kind}": _SCALE_STEP for kind in kinds}
            if layout.term_probability[function] > 0:
                steps[f"{role}.interactions"] = _TERM_RATE_STEP
                steps[f"{role}.interaction_size"] = _TERM_SIZE_STEP
    for part in model.parts:
        if part.likelihood.extras:
            steps["noise" if part.likelihood.conjugate else "dispersion"] = _SCALE_STEP
    return {
        name: Setting(value, step=steps.get(name, 1.0) if value else 1.0)
        for name, value in model.priors.numbers().items()
    }


def same_parameters(one: "ResponseModel", other: "ResponseModel") -> bool:
    """Tell whether both models' priors have a density for the same quantities."""
    if one.family != other.family or one.basis is not other.basis:
        return False
    if one.priors.learn_scales != other.priors.learn_scales:
        return False
    if not one.priors.learn_scales and one.priors.noise != other.priors.noise:
        return False
    return all(_same_support(one.layouts[name], other.layouts[name]) for name in one.layouts)


def log_prior(model: "ResponseModel", samples: Samples) -> np.ndarray:
    """Return each draw's log density, without the parts that no prior can change."""
    total = _log_noise_prior(model, samples)
    for name, layout in model.layouts.items():
        coefficient = samples[f"{name}_coefficient"]
        deviation = deviations(layout, samples[f"{name}_scale"])
        total += _log_level_prior(layout.codes, coefficient[..., 0], deviation[..., 0])

        is_other_coefficient = layout.shape > 0
        is_other_coefficient[:, 0] = False
        total += log_normal(
            coefficient[:, is_other_coefficient], deviation[:, is_other_coefficient]
        ).sum(axis=1)

        is_used = used_pools(layout)
        pool_size = layout.pool_size[is_used]
        relative_scale = samples[f"{name}_pool_scale"][:, is_used] / pool_size
        total += _log_t(relative_scale**2, dimensions=1, df=POOL_DF).sum(axis=1)
        total -= np.log(pool_size).sum()

        terms = TermDraws.of(samples, name)
        if terms is not None and layout.term_probability.any():
            total += _log_term_prior(layout, terms)
    return total


def deviations(layout: Layout, scales: np.ndarray) -> np.ndarray:
    """Return the (draw, function, coefficient) prior standard deviations."""
    by_block = np.where(layout.pool >= 0, scales, 1)
    return layout.shape * np.repeat(by_block, np.diff(layout.starts), axis=2)


def log_normal(values: np.ndarray, deviation: np.ndarray | float) -> np.ndarray:
    """Return the log density of a centred normal, up to a constant."""
    return -((values / deviation) ** 2) / 2 - np.log(deviation)


def _same_support(one: Layout, other: Layout) -> bool:
    return (
        np.array_equal(one.shape > 0, other.shape > 0)
        and np.array_equal(one.pool >= 0, other.pool >= 0)
        and np.array_equal(one.term_probability > 0, other.term_probability > 0)
    )


def _log_t(squares: np.ndarray, dimensions: np.ndarray | int, df: float) -> np.ndarray:
    """Return a standard multivariate t's log density, up to a constant, from the sum of squares."""
    if np.isinf(df):
        return -squares / 2
    return -(df + dimensions) / 2 * np.log1p(squares / df)


def _log_level_prior(codes: np.ndarray, level: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Return the log density of the combinations of the functions' levels that reach the outcome."""
    sampled = deviation[0] > 0
    if not sampled.any():
        return np.zeros(len(level))
    _, singular_values, directions = np.linalg.svd(codes[:, sampled], full_matrices=False)
    identified = directions[singular_values > _RANK_TOLERANCE * singular_values[0]]
    covariance = (identified * deviation[:, None, sampled] ** 2) @ identified.T
    combinations = level[:, sampled] @ identified.T
    solved = np.linalg.solve(covariance, combinations[..., None])[..., 0]
    squares = (combinations * solved).sum(axis=1)
    return -(squares + np.linalg.slogdet(covariance).logabsdet) / 2


def _log_term_prior(layout: Layout, terms: TermDraws) -> np.ndarray:
    """Return the log density of the slots' owners and coefficients."""
    n_empty = MAX_TERMS - (terms.owner >= 0).sum(axis=1)
    total = n_empty * np.log1p(-layout.term_probability.sum())
    for function in np.flatnonzero(layout.term_probability):
        in_function = terms.owner == function
        n_terms = in_function.sum(axis=1)
        size = layout.term_size[function]
        squares = (np.where(in_function, terms.coefficient / size, 0) ** 2).sum(axis=1)
        total += n_terms * np.log(layout.term_probability[function] / size)
        total += _log_t(squares, dimensions=n_terms, df=layout.term_df)
    return total


def _log_noise_prior(model: "ResponseModel", samples: Samples) -> np.ndarray:
    """Return the log density of the likelihood's parameters that are not responses."""
    priors = model.priors
    total = np.zeros(draw_count(samples))
    for part in model.parts:
        if not part.likelihood.conjugate:
            for extra in part.likelihood.extras:
                centred = samples[extra.name] - extra.centre
                total += log_normal(centred, priors.dispersion).sum(axis=1)
        elif priors.learn_scales:
            # Each action's variance is inverse-gamma around the square of the typical noise.
            typical = samples["typical_noise"].reshape(-1, 1)
            shape = priors.noise_pooling / 2
            scaled_precision = shape * typical**2 * np.exp(-2 * samples["log_noise"])
            log_density = shape * np.log(scaled_precision) - scaled_precision - gammaln(shape)
            total += log_density.sum(axis=1)
            total += log_normal(typical[:, 0], priors.noise)
    return total
