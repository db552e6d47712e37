"""Drawing the built-in model's parameters from its prior."""

from typing import TYPE_CHECKING

import numpy as np

from bayesdecide.models.base import Samples
from bayesdecide.models.families.base import Part
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.factors import CONSTANT_CHANCE, FEATURE_CONCENTRATION, Catalogue
from bayesdecide.models.response.function import BLOCK_DF, MAX_TERMS, POOL_DF, Layout
from bayesdecide.models.response.prior.density import deviations

if TYPE_CHECKING:
    from bayesdecide.models.response.model import ResponseModel


def draw_prior(model: "ResponseModel", count: int, seed: int) -> Samples:
    """Return independent draws, in the arrays that the sampler keeps."""
    rng, samples = np.random.default_rng(seed), dict[str, np.ndarray]()
    for name, layout in model.layouts.items():
        own = _smooth(rng, layout, count)
        if layout.term_chance.any():
            own |= _terms(rng, layout, model.catalogue, count)
        samples |= {f"{name}_{key}": values for key, values in own.items()}
    for part in model.parts:
        samples |= _extras(rng, part, model.priors, count)
    return samples


def balanced_prior(model: "ResponseModel", count: int, seed: int) -> Samples:
    """Give every action each draw's effects in turn, so that chance favours none of them.

    A dose's effects are given with each sign instead.
    """
    dose = model.trial.roles.continuous
    turns = 2 if dose else len(model.trial.actions)
    drawn, copies = draw_prior(model, -(-count // turns), seed), []
    for turn in range(turns):
        own = dict(drawn)
        for extra in (extra for part in model.parts for extra in part.likelihood.extras):
            own[extra.name] = np.roll(drawn[extra.name], turn, axis=1)
        for name, layout in model.layouts.items():
            functions = np.arange(len(layout.pool))
            sign = np.where(functions > 0, (-1) ** (turn * dose), 1)
            order = np.append(0, np.roll(functions[1:], turn * (not dose)))
            own[f"{name}_coefficient"] = drawn[f"{name}_coefficient"][:, order] * sign[:, None]
            own[f"{name}_scale"] = drawn[f"{name}_scale"][:, order]
            if (owner := drawn.get(f"{name}_term_owner")) is not None:
                own[f"{name}_term_owner"] = np.where(owner < 0, -1, order.argsort()[owner])
                own[f"{name}_term_coefficient"] = drawn[f"{name}_term_coefficient"] * sign[owner]
        copies.append(own)
    return {name: np.concatenate([own[name] for own in copies]) for name in drawn}


def _smooth(rng: np.random.Generator, layout: Layout, count: int) -> dict[str, np.ndarray]:
    pools = layout.pool_size * np.abs(rng.standard_t(POOL_DF, (count, len(layout.pool_size))))
    relative = np.abs(rng.standard_t(BLOCK_DF, (count, *layout.pool.shape)))
    scale = np.where(layout.pool >= 0, pools[:, layout.pool] * relative, 1)
    coefficient = deviations(layout, scale) * rng.standard_normal((count, *layout.shape.shape))
    return {"pool_scale": pools, "scale": scale, "coefficient": coefficient}


def _terms(
    rng: np.random.Generator, layout: Layout, catalogue: Catalogue, count: int
) -> dict[str, np.ndarray]:
    owner = np.full((count, MAX_TERMS), -1)
    factors = np.zeros((count, MAX_TERMS, len(CONSTANT_CHANCE)), int)
    features, size = max(1, int(catalogue.feature.max()) + 1), layout.term_size
    for draw in range(count):
        while True:  # the prior is conditioned on every term being allowed
            counts = rng.multinomial(MAX_TERMS, [*layout.term_chance, 0])[:-1]
            popularity = rng.dirichlet(np.full(features, FEATURE_CONCENTRATION / features))
            chances = np.cumsum(popularity[catalogue.feature[1:]] * catalogue.chance[1:])
            uniform = rng.random((2, counts.sum(), len(CONSTANT_CHANCE)))
            own = (1 + np.searchsorted(chances, uniform[0] * chances[-1])) * (
                uniform[1] >= CONSTANT_CHANCE
            )
            feature = catalogue.feature[own]
            repeats = (feature == np.roll(feature, 1, axis=1)) & (feature >= 0)
            if (
                not repeats.any()
                and (((own > 0).sum(axis=1) > 1) | catalogue.alone[own].any(axis=1)).all()
            ):
                break
        owner[draw, : len(own)] = np.repeat(np.arange(len(size)), counts)
        factors[draw, : len(own)] = own
    scale = np.tile(size, (count, 1))
    if np.isfinite(layout.term_df):
        scale *= np.sqrt(layout.term_df / rng.chisquare(layout.term_df, scale.shape))
    coefficient = (
        np.take_along_axis(scale, owner, 1) * rng.standard_normal(owner.shape) * (owner >= 0)
    )
    return {
        "term_owner": owner,
        "term_factors": factors,
        "term_scale": scale,
        "term_coefficient": coefficient,
    }


def _extras(
    rng: np.random.Generator, part: Part, priors: Priors, count: int
) -> dict[str, np.ndarray]:
    if not part.likelihood.conjugate:
        return {
            name: centre + priors.dispersion * rng.standard_normal((count, len(centre)))
            for name, centre in part.first_extras().items()
        }
    typical, ratio = np.full(count, priors.noise), np.ones((count, part.groups))
    if priors.learn_scales:
        typical = typical * np.abs(rng.standard_normal(count))
        ratio = priors.noise_pooling / rng.chisquare(priors.noise_pooling, ratio.shape)
    return {"typical_noise": typical, "log_noise": np.log(typical[:, None] * np.sqrt(ratio))}
