"""Independent references for the sampler: simulation from the prior, and Monte Carlo tolerances."""

from dataclasses import replace

import arviz_stats
import numpy as np
import pandas as pd
from scipy import stats

import bayesdecide as bd
from bayesdecide.data.trial import read_trial
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.families.base import Family
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.runner import Chain
from bayesdecide.models.response.sampling import stacked


def z_scores(draws, expected):
    """Return how many Monte Carlo standard errors (chain, draw, ...) draws are from their means."""
    error = arviz_stats.mcse(draws, chain_axis=0, draw_axis=1)
    return (draws.mean(axis=(0, 1)) - expected) / error


def agree(one, other):
    """Return the largest z-score between two samplers' means and between their spreads."""
    centre = (one.mean(axis=(0, 1)) + other.mean(axis=(0, 1))) / 2
    worst = 0
    for first, second in ((one, other), (np.abs(one - centre), np.abs(other - centre))):
        errors = [arviz_stats.mcse(draws, chain_axis=0, draw_axis=1) for draws in (first, second)]
        gap = first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))
        worst = max(worst, np.abs(gap / np.hypot(*errors)).max())
    return worst


def unit_family(name) -> Family:
    """Return a family whose constants do not depend on data, as calibration needs."""
    constants = {
        "bernoulli": (-0.5,),
        "binomial": (-0.5,),
        "beta_binomial": (-0.5,),
        "poisson": (1.0, 0.5, 1.0),
        "gamma": (1.0, 0.5),
    }
    constants |= {"negative_binomial": constants["poisson"], "lognormal": (0.0, 0.5)}
    constants |= {f"quasi_{each}": constants[each] for each in ("poisson", "binomial")}
    if name.startswith("hurdle"):
        return FAMILIES[name](
            unit_family("bernoulli"), unit_family(FAMILIES[name].amount_family.name)
        )
    return FAMILIES[name](*constants.get(name, (0.0, 1.0)))


def small_model(name, priors, rows=80):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": rng.uniform(size=rows),
            "z": rng.integers(4, size=rows),
            "g": rng.choice(list("abc"), rows),
            "a": np.arange(rows) % 2,
            "y": np.arange(rows) % 3 > 0,
        }
    )
    trial = read_trial(
        table.assign(n=4),
        "y",
        "a",
        ["x", "z", "g"],
        trials="n" if FAMILIES[name].has_trials else None,
    )
    y = trial.y + (name in ("gamma", "lognormal"))
    return ResponseModel.build(replace(trial, y=y), unit_family(name), priors)


def calibration_p_values(name, priors=None, runs=100, sampler_priors=None, thin=8):
    """Simulation-based calibration: the truth's rank among posterior draws must be uniform."""
    tame = {"level": 0.7, "interactions": 1.5}
    priors = priors or bd.Priors().replace(baseline=tame, effect=tame, dispersion=0.5)
    model, rng = small_model(name, priors), np.random.default_rng(1)
    truths, x, arm = model.prior_samples(runs, seed=2), model.trial.x, model.trial.arm
    ranks = []
    for run in range(runs):
        truth = {key: value[run : run + 1] for key, value in truths.items()}
        noise = rng.normal(size=(1, len(x)))
        response = model.predictor(truth)(x)
        if (
            model.family.name in ("poisson", "quasi_poisson", "negative_binomial")
            and response(1).mean.max() + response(0).mean.max() > 1e4
        ):
            continue  # Cauchy tails give absurd counts, and selecting on the data keeps ranks uniform
        y = np.choose(arm, [response(action).at_score(noise)[0] for action in model.trial.actions])
        if model.family.name == "heteroscedastic" and np.abs(y).max() > 1e4:
            continue  # and absurd noise
        fitted = replace(model, trial=replace(model.trial, y=y), priors=sampler_priors or priors)
        chain = Chain(fitted, fitted.designs(), np.random.SeedSequence(run))
        chain.warm_up(150, lambda: None)
        draws = stacked(chain.sample(39, thin, lambda: None))
        jitter = rng.uniform(0, 1e-12, size=(1, 40))  # breaks ties among counts of terms
        values = np.hstack([_quantities(fitted, truth), _quantities(fitted, draws)]) + jitter
        ranks.append((values[:, 1:] < values[:, :1]).sum(axis=1))
    ranks = np.array(ranks) + rng.random(np.shape(ranks))
    # The folded ranks show a posterior that is too wide or too narrow.
    folded = np.hstack([ranks / 40, np.abs(ranks / 20 - 1)])
    return stats.kstest(folded, "uniform", axis=0).pvalue


def _quantities(model, samples):
    """Return (quantity, draw): effects, a mean, the fit to the data, scales and term counts."""
    predictor, trial = model.predictor(samples), model.trial
    responses, found = predictor.responses(trial.x), []
    for part in model.parts:
        extras = {extra.name: samples[extra.name] for extra in part.likelihood.extras}
        rows = np.arange(len(trial.y))[part.rows]
        logged = {k: responses[k][trial.arm[rows], :, rows].T for k in part.likelihood.responses}
        found += [value[:, 0] for value in extras.values()]
        found.append(
            [
                part.log_density(
                    *({k: v[d] for k, v in each.items()} for each in (logged, extras))
                ).sum()
                for d in range(len(next(iter(logged.values()))))
            ]
        )
    curve = [block.name for block in model.basis.blocks].index("curve")
    for name, (control, treated) in responses.items():
        found += [(treated - control)[:, 0], (treated - control).mean(axis=1), control[:, 7]]
        found += [samples[f"{name}_scale"][:, 0, curve], samples[f"{name}_pool_scale"][:, 2]]
        if f"{name}_term_owner" in samples:
            found += [
                (samples[f"{name}_term_owner"] >= 0).sum(axis=1),
                samples[f"{name}_term_scale"][:, 0],
            ]
    return np.array(found, dtype=float)
