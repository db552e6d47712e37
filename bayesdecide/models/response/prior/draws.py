"""Drawing the built-in model's parameters from its prior."""

import math
from typing import TYPE_CHECKING

import numpy as np

from bayesdecide.models.base import Samples
from bayesdecide.models.families.base import Part
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.factors import (
    CONSTANT_PROBABILITY,
    FACTORS_PER_TERM,
    FEATURE_CONCENTRATION,
    FactorDictionary,
)
from bayesdecide.models.response.function import BLOCK_DF, MAX_TERMS, POOL_DF, Layout
from bayesdecide.models.response.prior.density import deviations
from bayesdecide.models.response.term_draws import TermDraws

if TYPE_CHECKING:
    from bayesdecide.models.response.model import ResponseModel


def draw_prior(model: "ResponseModel", count: int, seed: int) -> Samples:
    """Return independent draws, in the arrays that the sampler keeps."""
    rng = np.random.default_rng(seed)
    samples: dict[str, np.ndarray] = {}
    for response, layout in model.layouts.items():
        arrays = _draw_smooth_part(rng, layout, count)
        if layout.term_probability.any():
            arrays |= _draw_terms(rng, layout, model.factor_dictionary, count)
        samples |= {f"{response}_{key}": values for key, values in arrays.items()}
    for part in model.parts:
        samples |= _draw_noise(rng, part, model.priors, count)
    return samples


def balanced_prior(model: "ResponseModel", count: int, seed: int) -> Samples:
    """Give every action each draw's effects in turn, so that chance favours none of them.

    A dose's effects are given with each sign instead.
    """
    n_turns = 2 if model.trial.roles.continuous else len(model.trial.actions)
    samples = draw_prior(model, math.ceil(count / n_turns), seed)
    copies = [_turned(model, samples, turn) for turn in range(n_turns)]
    return {name: np.concatenate([copy[name] for copy in copies]) for name in samples}


def _turned(model: "ResponseModel", samples: Samples, turn: int) -> Samples:
    """Pass the effects on by `turn` actions, or change their sign `turn` times."""
    turned = dict(samples)
    for name in model.extra_names:
        turned[name] = np.roll(samples[name], turn, axis=1)
    for name, layout in model.layouts.items():
        # Function 0, the baseline, keeps its place and its sign.
        order = np.arange(len(layout.pool))
        sign = np.ones(len(order), int)
        if model.trial.roles.continuous:
            sign[1:] = (-1) ** turn
        else:
            order[1:] = np.roll(order[1:], turn)
        turned[f"{name}_coefficient"] = samples[f"{name}_coefficient"][:, order] * sign[:, None]
        turned[f"{name}_scale"] = samples[f"{name}_scale"][:, order]
        terms = TermDraws.of(samples, name)
        if terms is not None:
            turned |= terms._replace(
                owner=np.where(terms.owner < 0, -1, order.argsort()[terms.owner]),
                coefficient=terms.coefficient * sign[terms.owner],
            ).as_samples(name)
    return turned


def _draw_smooth_part(
    rng: np.random.Generator, layout: Layout, count: int
) -> dict[str, np.ndarray]:
    pool_scale = layout.pool_size * np.abs(rng.standard_t(POOL_DF, (count, len(layout.pool_size))))
    relative_scale = np.abs(rng.standard_t(BLOCK_DF, (count, *layout.pool.shape)))
    scale = np.where(layout.pool >= 0, pool_scale[:, layout.pool] * relative_scale, 1)
    coefficient = deviations(layout, scale) * rng.standard_normal((count, *layout.shape.shape))
    return {"pool_scale": pool_scale, "scale": scale, "coefficient": coefficient}


def _draw_terms(
    rng: np.random.Generator, layout: Layout, factor_dictionary: FactorDictionary, count: int
) -> dict[str, np.ndarray]:
    owner = np.full((count, MAX_TERMS), -1)
    factors = np.zeros((count, MAX_TERMS, FACTORS_PER_TERM), int)
    for draw in range(count):
        term_owners, term_factors = _draw_allowed_terms(rng, layout, factor_dictionary)
        owner[draw, : len(term_owners)] = term_owners
        factors[draw, : len(term_owners)] = term_factors
    scale = np.tile(layout.term_size, (count, 1))
    if np.isfinite(layout.term_df):
        scale *= np.sqrt(layout.term_df / rng.chisquare(layout.term_df, scale.shape))
    coefficient = np.take_along_axis(scale, owner, axis=1) * rng.standard_normal(owner.shape)
    return {
        "term_owner": owner,
        "term_factors": factors,
        "term_scale": scale,
        "term_coefficient": coefficient * (owner >= 0),
    }


def _draw_allowed_terms(
    rng: np.random.Generator, layout: Layout, factor_dictionary: FactorDictionary
) -> tuple[np.ndarray, np.ndarray]:
    """Return one draw's owners and factors, drawing again until every term is allowed."""
    n_features = max(1, int(factor_dictionary.feature.max()) + 1)
    while True:
        # The last count is of the empty slots, which take whatever probability is left.
        counts = rng.multinomial(MAX_TERMS, [*layout.term_probability, 0])[:-1]
        p_feature = rng.dirichlet(np.full(n_features, FEATURE_CONCENTRATION / n_features))
        cumulative = np.cumsum(
            p_feature[factor_dictionary.feature[1:]] * factor_dictionary.chance[1:]
        )
        for_factor, for_constant = rng.random((2, counts.sum(), FACTORS_PER_TERM))
        factors = 1 + np.searchsorted(cumulative, for_factor * cumulative[-1])
        factors[for_constant < CONSTANT_PROBABILITY] = 0
        if _are_allowed(factors, factor_dictionary):
            return np.repeat(np.arange(len(counts)), counts), factors


def _are_allowed(factors: np.ndarray, factor_dictionary: FactorDictionary) -> bool:
    """Tell whether every term is of different features, and is a product or may stand alone."""
    feature = factor_dictionary.feature[factors]
    repeats = (feature == np.roll(feature, 1, axis=1)) & (feature >= 0)
    is_product = (factors > 0).sum(axis=1) > 1
    may_stand_alone = factor_dictionary.alone[factors].any(axis=1)
    return not repeats.any() and bool((is_product | may_stand_alone).all())


def _draw_noise(
    rng: np.random.Generator, part: Part, priors: Priors, count: int
) -> dict[str, np.ndarray]:
    """Draw the likelihood's parameters that are not responses."""
    if not part.likelihood.conjugate:
        return {
            name: centre + priors.dispersion * rng.standard_normal((count, len(centre)))
            for name, centre in part.initial_extras().items()
        }
    typical = np.full(count, priors.noise)
    variance_ratio = np.ones((count, part.groups))
    if priors.learn_scales:
        typical = typical * np.abs(rng.standard_normal(count))
        chi_squared = rng.chisquare(priors.noise_pooling, variance_ratio.shape)
        variance_ratio = priors.noise_pooling / chi_squared
    log_noise = np.log(typical[:, None] * np.sqrt(variance_ratio))
    return {"typical_noise": typical, "log_noise": log_noise}
