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

# Narrower than the default, so that few simulated data sets are absurd.
_NARROW = {"level": 0.7, "interactions": 1.5}
CALIBRATION_PRIORS = bd.Priors().replace(baseline=_NARROW, effect=_NARROW, dispersion=0.5)
_WARM_UP = 150  # past the last time that a sampler estimates its weights
_ABSURD = 1e4  # the priors' Cauchy tails sometimes give counts or noise beyond this


def z_scores(draws, expected):
    """Return how many Monte Carlo standard errors (chain, draw, ...) draws are from their means."""
    return (draws.mean(axis=(0, 1)) - expected) / _standard_error(draws)


def largest_z_between(one, other):
    """Return the largest z statistic between two samplers' means and between their spreads."""

    def largest_z(first, second):
        difference = first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))
        return np.abs(difference / np.hypot(_standard_error(first), _standard_error(second))).max()

    centre = (one.mean(axis=(0, 1)) + other.mean(axis=(0, 1))) / 2
    return max(largest_z(one, other), largest_z(np.abs(one - centre), np.abs(other - centre)))


def _standard_error(draws):
    return arviz_stats.mcse(draws, chain_axis=0, draw_axis=1)


def calibration_p_value(name, *, runs, draws, thin, distort=None):
    """Return one p-value for simulation-based calibration (Talts et al. 2018) of a family's sampler.

    Each run draws a truth from the prior, simulates outcomes, and ranks the truth among posterior
    draws. If the sampler is right, every quantity's rank is uniform. `distort` may change the model
    that the sampler is given, to show that the check can fail.
    """
    model = _small_model(name)
    rng = np.random.default_rng(1)
    truths = model.prior_samples(runs, seed=2)
    ranks = []
    for run in range(runs):
        truth = {key: value[run : run + 1] for key, value in truths.items()}
        y = _simulate_outcomes(model, truth, rng)
        if y is None:
            continue
        simulated = replace(model, trial=replace(model.trial, y=y))
        assumed = simulated if distort is None else distort(simulated)
        chain = Chain(assumed, assumed.designs(), np.random.SeedSequence(run))
        chain.warm_up(_WARM_UP, lambda: None)
        samples = stacked(chain.sample(draws, thin, lambda: None))
        values = np.hstack([_quantities(simulated, truth), _quantities(simulated, samples)])
        values += rng.uniform(0, 1e-12, size=(1, 1 + draws))  # breaks ties among counts of terms
        ranks.append((values[:, 1:] < values[:, :1]).sum(axis=1))
    uniform = (np.array(ranks) + rng.random(np.shape(ranks))) / (1 + draws)
    # The folded ranks show a posterior that is too wide or too narrow.
    folded = np.abs(2 * uniform - 1)
    p_values = stats.kstest(np.hstack([uniform, folded]), "uniform", axis=0).pvalue
    return min(1.0, p_values.min() * len(p_values))  # Bonferroni's correction


def _fixed_family(name) -> Family:
    """Return a family whose constants do not depend on data, as calibration needs."""
    family = FAMILIES[name]
    match name:
        case "hurdle" | "hurdle_lognormal":
            amount = _fixed_family(family.amount_family.name)
            return family(occurs=_fixed_family("bernoulli"), amount=amount)
        case "bernoulli" | "binomial" | "beta_binomial" | "quasi_binomial":
            return family(centre=-0.5)
        case "poisson" | "negative_binomial" | "quasi_poisson":
            return family(centre=1.0, spread=0.5, unit=1.0)
        case "gamma":
            return family(size=1.0, spread=0.5)
        case "lognormal":
            return family(centre=0.0, spread=0.5)
        case _:
            return family(centre=0.0, spread=1.0)


def _small_model(name, rows=80):
    """Return a model with a feature of each kind, whose outcomes are only placeholders."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": rng.uniform(size=rows),
            "z": rng.integers(4, size=rows),
            "g": rng.choice(list("abc"), rows),
            "a": np.arange(rows) % 2,
            "y": np.arange(rows) % 3 > 0,
            "n": 4,
        }
    )
    trials = "n" if FAMILIES[name].has_trials else None
    trial = read_trial(table, "y", "a", ["x", "z", "g"], trials=trials)
    if name in ("gamma", "lognormal"):
        trial = replace(trial, y=trial.y + 1)
    return ResponseModel.build(trial, _fixed_family(name), CALIBRATION_PRIORS)


def _simulate_outcomes(model, truth, rng):
    """Return outcomes under one draw of the parameters, or None if they would be absurd."""
    trial = model.trial
    noise = rng.normal(size=(1, len(trial.y)))
    response = model.predictor(truth)(trial.x)
    outcomes = [response(action) for action in trial.actions]
    is_count = model.family.name in ("poisson", "quasi_poisson", "negative_binomial")
    if is_count and sum(outcome.mean.max() for outcome in outcomes) > _ABSURD:
        return None
    y = np.choose(trial.arm, [outcome.from_normal(noise)[0] for outcome in outcomes])
    if model.family.name == "heteroscedastic" and np.abs(y).max() > _ABSURD:
        return None  # selecting on the data keeps the ranks uniform
    return y


def _quantities(model, samples):
    """Return (quantity, draw): effects, a mean, the fit to the data, scales and term counts."""
    responses = model.predictor(samples).responses(model.trial.x)
    quantities = []
    for part in model.parts:
        quantities += [samples[extra.name][:, 0] for extra in part.likelihood.extras]
        quantities.append(_log_likelihoods(part, model.trial, responses, samples))
    curve = [block.name for block in model.basis.blocks].index("curve")
    for name, (control, treated) in responses.items():
        effect = treated - control
        quantities += [effect[:, 0], effect.mean(axis=1), control[:, 7]]
        quantities += [samples[f"{name}_scale"][:, 0, curve], samples[f"{name}_pool_scale"][:, 2]]
        if f"{name}_term_owner" in samples:
            n_terms = (samples[f"{name}_term_owner"] >= 0).sum(axis=1)
            quantities += [n_terms, samples[f"{name}_term_scale"][:, 0]]
    return np.array(quantities, dtype=float)


def _log_likelihoods(part, trial, responses, samples):
    """Return each draw's log-likelihood. Its rank shows a sampler that ignores the data."""
    rows = np.arange(len(trial.y))[part.rows]
    likelihood = part.likelihood
    logged = {name: responses[name][trial.arm[rows], :, rows].T for name in likelihood.responses}
    totals = []
    for draw in range(len(logged[likelihood.responses[0]])):
        drawn = {name: values[draw] for name, values in logged.items()}
        extras = {extra.name: samples[extra.name][draw] for extra in likelihood.extras}
        totals.append(part.log_density(drawn, extras).sum())
    return totals
