"""The built-in model in PyMC. It reads the same arrays of priors as the fast sampler."""

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesdecide.models.base import Samples, draw_count
from bayesdecide.models.families.base import Part
from bayesdecide.models.response.factors import (
    CONSTANT_PROBABILITY,
    FACTORS_PER_TERM,
    FEATURE_CONCENTRATION,
    FactorDictionary,
)
from bayesdecide.models.response.function import BLOCK_DF, MAX_TERMS, POOL_DF, Layout
from bayesdecide.models.response.variables import Variable, variables_of

if TYPE_CHECKING:
    from bayesdecide.models.response.model import ResponseModel


def to_pymc(model: "ResponseModel") -> pm.Model:
    """Write the model for the standardised outcome, in non-centred form."""
    with pm.Model(model=None) as pymc_model:
        for part, design in zip(model.parts, model.designs(), strict=True):
            arm = model.trial.arm[part.rows]
            responses = {
                name: _response(model, name, design, arm) for name in part.likelihood.responses
            }
            parameters = {**responses, **_noise_parameters(model, part), **part.known}
            name = "outcome" if len(model.parts) == 1 else f"outcome_{part.likelihood.name}"
            outcome = part.likelihood.observe(pm, name, part.y, parameters)
            if (part.weight != 1).any():
                # The observed variable has counted each row once already.
                log_density = pm.logp(outcome, pymc_model.rvs_to_values[outcome])
                pm.Potential(f"{name}_weights", (part.weight - 1) * log_density)
    return pymc_model


def samples_from_pymc(model: "ResponseModel", variables: Samples) -> Samples:
    """Put PyMC's flat variables back into the arrays that the Gibbs sampler keeps."""
    n_draws = draw_count(variables)
    noise_names = (*model.extra_names, "typical_noise")
    samples = {name: variables[name] for name in noise_names if name in variables}
    for response in model.layouts:
        coefficient, scale, pool_scale = variables_of(model, response)
        for variable, if_not_sampled in ((coefficient, 0.0), (scale, 1.0), (pool_scale, 0.0)):
            samples[variable.name] = np.full((n_draws, *variable.sampled.shape), if_not_sampled)
            if variable.labels:
                samples[variable.name][:, variable.sampled] = variables[variable.name]
    return samples


def _response(
    model: "ResponseModel", name: str, design: np.ndarray, arm: np.ndarray
) -> TensorVariable:
    """Return each row's response under its logged action."""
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
    if layout.term_probability.any():
        response += _terms(name, layout, model.factor_dictionary, design=design, codes=codes)
    return response


def _scales(layout: Layout, scale: Variable, pool: Variable) -> TensorVariable:
    """Return the (function, block) scales, which are one where they are not learned."""
    scales = pt.ones(layout.pool.shape)
    if not scale.labels:
        return scales
    sizes = layout.pool_size[pool.sampled]
    shared = pm.HalfStudentT(pool.name, nu=POOL_DF, sigma=sizes, dims=pool.dimension)
    relative = pm.HalfStudentT(f"{scale.name}_relative", nu=BLOCK_DF, sigma=1, dims=scale.dimension)
    position = (np.cumsum(pool.sampled) - 1)[layout.pool[scale.sampled]]
    learned = pm.Deterministic(scale.name, relative * shared[position], dims=scale.dimension)
    return scales[np.nonzero(scale.sampled)].set(learned)


def _terms(
    name: str,
    layout: Layout,
    factor_dictionary: FactorDictionary,
    *,
    design: np.ndarray,
    codes: np.ndarray,
) -> TensorVariable:
    """Return each row's sum of product terms. One more owner than the functions marks an empty slot."""
    empty = len(layout.term_probability)
    owner = pm.Categorical(
        f"{name}_term_owner",
        np.append(layout.term_probability, 1 - layout.term_probability.sum()),
        shape=MAX_TERMS,
        initval=np.full(MAX_TERMS, empty),
    )
    factors = _term_factors(name, factor_dictionary)
    has_mass = _is_allowed(factors, factor_dictionary) | pt.eq(owner, empty)
    pm.Potential(f"{name}_terms_allowed", pt.where(has_mass, 0.0, -np.inf))
    coefficients = _term_coefficients(name, layout, owner)
    products = _factor_values(factors, factor_dictionary, design).prod(axis=1)
    codes_by_owner = pt.as_tensor(np.vstack([codes.T, np.zeros(len(codes))]))
    return pt.dot(coefficients, products * codes_by_owner[owner])


def _term_factors(name: str, factor_dictionary: FactorDictionary) -> TensorVariable:
    """Return the (slot, factor) positions in the dictionary of factors."""
    n_features = max(1, int(factor_dictionary.feature.max()) + 1)
    p_feature = pt.ones(1)
    if n_features > 1:
        concentration = np.full(n_features, FEATURE_CONCENTRATION / n_features)
        p_feature = pm.Dirichlet(f"{name}_term_features", concentration)
    p_factor = p_feature[factor_dictionary.feature] * np.outer(
        1 - CONSTANT_PROBABILITY, factor_dictionary.chance
    )
    return pm.Categorical(
        f"{name}_term_factors",
        p_factor[:, 0].set(CONSTANT_PROBABILITY),
        shape=(MAX_TERMS, FACTORS_PER_TERM),
    )


def _is_allowed(factors: TensorVariable, factor_dictionary: FactorDictionary) -> TensorVariable:
    """Mark the terms that are of different features, and are products or may stand alone."""
    feature = pt.as_tensor(factor_dictionary.feature)[factors]
    repeats = (pt.eq(feature, pt.roll(feature, 1, axis=1)) & (feature >= 0)).any(axis=1)
    is_product = (factors > 0).sum(axis=1) > 1
    may_stand_alone = pt.as_tensor(factor_dictionary.alone)[factors].any(axis=1)
    return ~repeats & (is_product | may_stand_alone)


def _term_coefficients(name: str, layout: Layout, owner: TensorVariable) -> TensorVariable:
    scale = pt.as_tensor(layout.term_size)
    if np.isfinite(layout.term_df):
        half_df = layout.term_df / 2
        n_functions = len(layout.term_size)
        variance = pm.InverseGamma(f"{name}_term_variance", half_df, half_df, shape=n_functions)
        scale *= pt.sqrt(variance)
    standard = pm.Normal(f"{name}_term_standard", shape=MAX_TERMS)
    scale_by_owner = pt.concatenate([pm.Deterministic(f"{name}_term_scale", scale), pt.zeros(1)])
    return pm.Deterministic(f"{name}_term_coefficient", standard * scale_by_owner[owner])


def _factor_values(
    factors: TensorVariable, factor_dictionary: FactorDictionary, design: np.ndarray
) -> TensorVariable:
    """Return the (slot, factor, row) values, in the form that `factors.py` describes."""
    centre, height, left, right, bounded = (
        pt.as_tensor(column.astype(float))[factors][..., None]
        for column in factor_dictionary.form.T
    )
    distance = (
        pt.as_tensor(design.astype(float))[pt.as_tensor(factor_dictionary.row)[factors]] - centre
    )
    line = height + distance * pt.where(distance < 0, left, right)
    clipped = pt.clip(line, 0, 1)
    smoothstep = clipped**2 * (3 - 2 * clipped)
    return pt.where(bounded > 0, smoothstep, line)


def _noise_parameters(model: "ResponseModel", part: Part) -> dict[str, TensorVariable]:
    """Return each row's values of the likelihood's parameters that are not responses."""
    priors = model.priors
    if not part.likelihood.conjugate:
        by_row = {}
        for extra in part.likelihood.extras:
            n_groups = part.groups if extra.by_action else 1
            group = part.group if extra.by_action else np.zeros_like(part.group)
            by_group = pm.Normal(extra.name, extra.centre, priors.dispersion, shape=n_groups)
            by_row[extra.name] = by_group[group]
        return by_row
    if priors.learn_scales:
        typical = pm.HalfNormal("typical_noise", priors.noise)
        alpha = priors.noise_pooling / 2
        variance = pm.InverseGamma("noise_variance", alpha, alpha * typical**2, shape=part.groups)
    else:
        variance = pt.full(part.groups, priors.noise**2)
    return {"log_noise": pm.Deterministic("log_noise", pt.log(variance) / 2)[part.group]}
