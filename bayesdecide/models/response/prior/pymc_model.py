"""The built-in model in PyMC. It reads the same arrays of priors as the fast sampler."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesdecide.models.base import Samples
from bayesdecide.models.families.base import Part
from bayesdecide.models.response.factors import CONSTANT_CHANCE, FEATURE_CONCENTRATION, Catalogue
from bayesdecide.models.response.function import BLOCK_DF, MAX_TERMS, POOL_DF, Layout
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.variables import Variable, variables_of


def to_pymc(model: ResponseModel) -> pm.Model:
    """Write the model for the standardised outcome, in non-centred form."""
    with pm.Model(model=None) as result:
        for part, rows in zip(model.parts, model.designs(), strict=True):
            arm = model.trial.arm[part.rows]
            values = {name: _response(model, name, rows, arm) for name in part.likelihood.responses}
            name = "outcome" if len(model.parts) == 1 else f"outcome_{part.likelihood.name}"
            seen = part.likelihood.observe(
                pm, name, part.y, {**values, **_extras(model, part), **part.known}
            )
            if (part.weight != 1).any():
                pm.Potential(
                    f"{name}_weights", (part.weight - 1) * pm.logp(seen, result.rvs_to_values[seen])
                )
    return result


def _response(model: ResponseModel, name: str, design: np.ndarray, arm: np.ndarray) -> Any:
    layout = model.layouts[name]
    coefficient, scale, pool = variables_of(model, name)
    for variable in (coefficient, scale, pool):
        if variable.labels:
            pm.modelcontext(None).add_coord(variable.dimension, variable.labels)
    function, column = np.nonzero(coefficient.sampled)
    block = np.searchsorted(layout.starts, column, "right") - 1
    deviation = layout.shape[function, column] * _scales(layout, scale, pool)[function, block]
    standard = pm.Normal(f"{name}_standard", dims=coefficient.dimension)
    weights = pm.Deterministic(coefficient.name, standard * deviation, dims=coefficient.dimension)
    codes = layout.codes[arm]
    by_function = pt.zeros(layout.shape.shape)[function, column].set(weights)
    response = (pt.dot(model.basis.expand(design), by_function.T) * codes).sum(axis=1)
    if layout.term_chance.any():
        response += _terms(name, layout, model.catalogue, design, codes)
    return response


def _scales(layout: Layout, scale: Variable, pool: Variable) -> Any:
    """Return the (function, block) scales, which are one where they are not learned."""
    scales = pt.ones(layout.pool.shape)
    if not scale.labels:
        return scales
    sizes = layout.pool_size[pool.sampled]
    shared = pm.HalfStudentT(pool.name, nu=POOL_DF, sigma=sizes, dims=pool.dimension)
    own = pm.HalfStudentT(f"{scale.name}_relative", nu=BLOCK_DF, sigma=1, dims=scale.dimension)
    position = (np.cumsum(pool.sampled) - 1)[layout.pool[scale.sampled]]
    learned = pm.Deterministic(scale.name, own * shared[position], dims=scale.dimension)
    return scales[np.nonzero(scale.sampled)].set(learned)


def _terms(
    name: str, layout: Layout, catalogue: Catalogue, design: np.ndarray, codes: np.ndarray
) -> Any:
    # The last owner stands for an empty slot.
    chances = np.append(layout.term_chance, 1 - layout.term_chance.sum())
    owner = pm.Categorical(
        f"{name}_term_owner", chances, shape=MAX_TERMS, initval=np.full(MAX_TERMS, len(chances) - 1)
    )
    count = max(1, int(catalogue.feature.max()) + 1)
    popularity = pt.ones(1)
    if count > 1:
        popularity = pm.Dirichlet(
            f"{name}_term_features", np.full(count, FEATURE_CONCENTRATION / count)
        )
    prior = popularity[catalogue.feature] * np.outer(1 - CONSTANT_CHANCE, catalogue.chance)
    factors = pm.Categorical(
        f"{name}_term_factors",
        prior[:, 0].set(CONSTANT_CHANCE),
        shape=(MAX_TERMS, len(CONSTANT_CHANCE)),
    )
    feature = pt.as_tensor(catalogue.feature)[factors]
    repeats = (pt.eq(feature, pt.roll(feature, 1, axis=1)) & (feature >= 0)).any(axis=1)
    allowed = ~repeats & (
        ((factors > 0).sum(axis=1) > 1) | pt.as_tensor(catalogue.alone)[factors].any(axis=1)
    )
    empty = pt.eq(owner, len(layout.term_chance))
    pm.Potential(f"{name}_terms_allowed", pt.where(allowed | empty, 0.0, -np.inf))
    size = pt.as_tensor(layout.term_size)
    if np.isfinite(layout.term_df):
        half = layout.term_df / 2
        size *= pt.sqrt(
            pm.InverseGamma(f"{name}_term_variance", half, half, shape=len(layout.term_size))
        )
    standard = pm.Normal(f"{name}_term_standard", shape=MAX_TERMS)
    size = pt.concatenate([pm.Deterministic(f"{name}_term_scale", size), pt.zeros(1)])
    weights = pm.Deterministic(f"{name}_term_coefficient", standard * size[owner])
    centre, height, left, right, bounded = (
        pt.as_tensor(column.astype(float))[factors][..., None] for column in catalogue.form.T
    )
    distance = pt.as_tensor(design.astype(float))[pt.as_tensor(catalogue.row)[factors]] - centre
    line = height + distance * pt.where(distance < 0, left, right)
    cut = pt.clip(line, 0, 1)
    product = pt.where(bounded > 0, cut**2 * (3 - 2 * cut), line).prod(axis=1)
    return pt.dot(
        weights, product * pt.as_tensor(np.vstack([codes.T, np.zeros(len(codes))]))[owner]
    )


def _extras(model: ResponseModel, part: Part) -> dict[str, Any]:
    priors = model.priors
    if not part.likelihood.conjugate:
        return {
            extra.name: pm.Normal(
                extra.name,
                extra.centre,
                priors.dispersion,
                shape=part.groups if extra.by_action else 1,
            )[part.group * extra.by_action]
            for extra in part.likelihood.extras
        }
    if priors.learn_scales:
        typical, half = pm.HalfNormal("typical_noise", priors.noise), priors.noise_pooling / 2
        variance = pm.InverseGamma("noise_variance", half, half * typical**2, shape=part.groups)
    else:
        variance = pt.full(part.groups, priors.noise**2)
    return {"log_noise": pm.Deterministic("log_noise", pt.log(variance) / 2)[part.group]}


def samples_from_pymc(model: ResponseModel, found: dict[str, np.ndarray]) -> Samples:
    """Put PyMC's flat variables back into the arrays that the fast sampler keeps."""
    count = len(next(iter(found.values())))
    extras = [extra.name for part in model.parts for extra in part.likelihood.extras]
    samples = {name: found[name] for name in (*extras, "typical_noise") if name in found}
    for response in model.layouts:
        for variable, fixed in zip(variables_of(model, response), (0.0, 1.0, 0.0), strict=True):
            samples[variable.name] = np.full((count, *variable.sampled.shape), fixed)
            if variable.labels:
                samples[variable.name][:, variable.sampled] = found[variable.name]
    return samples
