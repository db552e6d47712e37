"""The fast sampler against closed forms, enumeration and PyMC."""

import os
import subprocess
import sys
from itertools import combinations_with_replacement, product
from math import factorial, perm
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from sampler_checks import largest_z_between, z_scores
from scipy import special
from simulations import effects, fit, trial

import bayesdecide as bd
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.response import factors
from bayesdecide.models.response.function import MAX_TERMS
from bayesdecide.models.response.sampler.chain import ResponseChain
from bayesdecide.models.response.sampler.collapsed import collapsed_update

FIXED = bd.Priors(learn_scales=False, noise=0.7)
LONG = {"draws": 4000, "patience": 0, "family": "normal"}


def standardised_outcome(model):
    return (model.trial.y - model.family.centre) / model.family.spread


def smooth_covariance(model):
    """Return the prior covariance of the fitted rows' responses, without product terms."""
    layout = model.layouts["mean"]
    basis = model.basis.expand(model.design(model.trial.x))
    codes = layout.codes[model.trial.arm]
    columns = np.hstack(
        [basis * shape * code[:, None] for shape, code in zip(layout.shape, codes.T, strict=True)]
    )
    return columns @ columns.T


@pytest.mark.parametrize("size", [0.3, 0.03], ids=["joint draws", "single draws"])
def test_with_fixed_scales_the_draws_are_the_gaussian_process_posterior(size):
    table = trial(200)
    sizes = {"linear": size, "curve": size}
    table = table.assign(arm=np.arange(200) % 3, town=(table.index % 17).astype(str) + "t")
    priors = FIXED.additive().replace(baseline=sizes, effect=sizes)
    posterior = fit(table, features=["age", "score", "town", "site"], priors=priors, **LONG)
    model = posterior.model
    prior = smooth_covariance(model)
    gain = np.linalg.solve(prior + 0.7**2 * np.eye(200), prior)
    mean = gain.T @ standardised_outcome(model)
    variance = np.diag(prior - prior @ gain)
    drawn = posterior.expected_outcome().values[:, :, model.trial.rows, model.trial.arm]
    drawn = (drawn - model.family.centre) / model.family.spread
    assert np.abs(z_scores(drawn, mean)).max() < 4.5
    assert np.abs(z_scores((drawn - mean) ** 2, variance)).max() < 4.5


def test_collapsed_updates_alone_give_a_scale_its_exact_posterior():
    table = trial(300)
    # The action follows the feature, so that an effect's curves are correlated.
    table["arm"] = table["score"] + 2 * (table["age"] % 10 == 0) > 0.5
    model = fit(table, features=["score"], family="normal").model
    layout = model.layouts["mean"]
    rng = np.random.default_rng(0)
    block = [block.name for block in model.basis.blocks].index("curve")
    design = model.designs()[0]
    curves = slice(*layout.starts[block : block + 2])
    chain = ResponseChain(
        rng, layout, model.basis, model.factor_dictionary, design=design, arm=model.trial.arm
    )
    response = 0.2 * design[curves][0] + rng.normal(size=300)
    chain.set_weights(np.ones(300))
    chain.set_response(response)
    chain.stats.residual_products[:] = chain.stats.response_products  # all coefficients are zero
    chain.state.pool_scale[:] = 0.1

    @numba.njit
    def run(rng, layout, stats, state, drawn):
        for index in range(len(drawn)):
            collapsed_update(rng, layout, stats, state, function=2, block=block)
            drawn[index] = np.log(state.scale[2, block])

    drawn = np.empty(200_000)
    run(rng, layout, chain.stats, chain.state, drawn)

    # Quadrature over the scale's logarithm, with the coefficients integrated out exactly.
    columns = (design[curves] * layout.codes[model.trial.arm, 2]).T * layout.shape[2, curves]
    eigenvalues, eigenvectors = np.linalg.eigh(columns.T @ columns)
    scale = np.geomspace(1e-7, 1e3, 2000)
    signal = np.outer(scale**2, eigenvalues)
    gradient = eigenvectors.T @ columns.T @ response
    explained = signal / (1 + signal) * gradient**2 / eigenvalues
    log_evidence = (explained - np.log1p(signal)).sum(axis=1) / 2
    log_prior = np.log(scale / (1 + (scale / 0.1) ** 2))
    probability = special.softmax(log_evidence + log_prior)
    assert drawn.mean() == pytest.approx(probability @ np.log(scale), abs=0.03)


def test_product_terms_match_enumeration():
    """Two binary features allow so few terms that all sets of up to two can be listed."""
    rng = np.random.default_rng(3)
    table = pd.DataFrame(list(product([0, 1], [0, 1], [0, 1])) * 6, columns=["u", "v", "arm"])
    table["y"] = 2.0 * table["u"] * table["v"] * table["arm"] + rng.normal(size=48)
    rates = {"interactions": 4.0, "interaction_size": 1.0}
    priors = FIXED.replace(baseline=rates, effect=rates)
    posterior = fit(table, features=["u", "v"], priors=priors, **LONG | {"draws": 12_000})
    model = posterior.model
    layout = model.layouts["mean"]
    factor_dictionary = model.factor_dictionary
    design = model.design(model.trial.x)
    y = standardised_outcome(model)

    def values(factor):
        centre, height, left, right, bounded = factor_dictionary.form[factor].astype(float)
        distance = design[factor_dictionary.row[factor]] - centre
        line = height + distance * np.where(distance < 0, left, right)
        return np.clip(line, 0, 1) if bounded else line

    constant = factors.CONSTANT_PROBABILITY
    two_slots = 2 * (constant[1] * (1 - constant[2]) + (1 - constant[1]) * constant[2])
    pairs = product(range(3), *(np.flatnonzero(factor_dictionary.feature == f) for f in (0, 1)))
    terms = [
        (
            owner,
            values(u) * values(v) * layout.codes[model.trial.arm, owner],
            layout.term_probability[owner]
            * two_slots
            * factor_dictionary.chance[u]
            * factor_dictionary.chance[v],
        )
        for owner, u, v in pairs
    ]
    base = smooth_covariance(model) + 0.7**2 * np.eye(48)
    half = factors.FEATURE_CONCENTRATION / 2
    mass = {}
    for count in range(3):
        urn = np.exp(special.betaln(half + count, half + count) - special.betaln(half, half))
        slots = perm(MAX_TERMS, count) / (1 - layout.term_probability.sum()) ** count
        for chosen in combinations_with_replacement(range(len(terms)), count):
            covariance = base + sum(np.outer(terms[t][1], terms[t][1]) for t in chosen)
            density = np.exp(
                -(y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(covariance)[1]) / 2
            )
            repeats = count - len(set(chosen))
            prior = np.prod([terms[t][2] for t in chosen]) / factorial(1 + repeats)
            owners = tuple(sorted(terms[t][0] for t in chosen))
            mass[owners] = mass.get(owners, 0) + urn * slots * prior * density
    owner = posterior.samples["mean_term_owner"]
    counts = np.stack([(owner == f).sum(axis=1) for f in range(3)], axis=1).reshape(2, -1, 3)
    listed = counts.sum(axis=2) <= 2
    assert listed.mean() > 0.3
    for owners, weight in mass.items():
        hit = (counts == np.bincount(owners, minlength=3) if owners else counts == 0).all(axis=2)
        assert abs(z_scores(hit - listed * weight / sum(mass.values()), 0)) < 4, owners


def outcomes_for(family, rows=300):
    table = trial(rows)
    rng = np.random.default_rng(4)
    y = table["y"].to_numpy()
    amount = np.exp(y / 3)
    by_family = {
        "bernoulli": y > 3,
        "poisson": rng.poisson(amount),
        "gamma": amount,
        "lognormal": amount,
    }
    by_family["negative_binomial"] = rng.poisson(amount * rng.gamma(2, 0.5, rows))
    by_family["hurdle"] = by_family["hurdle_lognormal"] = amount * (rng.random(rows) < 0.7)
    by_family["binomial"] = rng.binomial(6, special.expit(y - 3))
    by_family["beta_binomial"] = rng.binomial(6, special.expit(y - 3 + rng.normal(size=rows)))
    by_family["quasi_poisson"] = by_family["hurdle"]
    by_family["quasi_binomial"] = by_family["beta_binomial"]
    return table.assign(y=by_family.get(family, y), n=6)


def by_tier(names):
    tiers = {"normal": pytest.mark.long, "bernoulli": pytest.mark.long}
    return [pytest.param(name, marks=tiers.get(name, pytest.mark.slow)) for name in names]


@pytest.mark.parametrize("family", by_tier(FAMILIES))
def test_the_fast_sampler_agrees_with_nuts(family):
    table = outcomes_for(family)
    options = {"family": family, "priors": bd.Priors().additive(), "draws": 2000, "patience": 0}
    options["trials"] = "n" if FAMILIES[family].has_trials else None
    fast, nuts = (fit(table, sampler=sampler, **options) for sampler in ("gibbs", "nuts"))
    assert largest_z_between(effects(fast, table.head(20)), effects(nuts, table.head(20))) < 4.5
    ours, theirs = (posterior.to_datatree()["posterior"] for posterior in (fast, nuts))
    assert list(ours.data_vars) == list(theirs.data_vars)
    for name in ours.data_vars:
        if not name.endswith("coefficient"):
            transform = np.log if name.endswith("scale") else np.asarray
            assert (
                largest_z_between(transform(ours[name].values), transform(theirs[name].values)) < 5
            ), name


def test_nuts_refuses_product_terms(data):
    with pytest.raises(bd.InputError, match=r"priors.additive\(\)"):
        fit(data, sampler="nuts", priors=bd.Priors())


def test_the_pymc_model_with_product_terms_has_a_finite_density(posterior):
    model = posterior.to_pymc()
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(model.initial_point()))


@pytest.mark.slow
def test_the_run_that_compiles_gives_the_same_draws_as_the_next(tmp_path):
    script = "from simulations import *; print(effects(fit(trial())).sum())"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    cold, warm = (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=environment
        )
        for _ in range(2)
    )
    assert float(cold) == float(warm)
