"""Noise never chooses an action: a likelihood is integrated, or its units share random numbers."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from made_up_models import PEOPLE, ROWS, adopt, arm, data, model_of, trace_at_one
from scipy import stats

import bayesdecide as bd

pytestmark = pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
UNITS = pd.DataFrame({"x": [1.0, 3.0, 1.0]})
TABLE = PEOPLE.assign(y=1 + np.arange(ROWS) % 2)
POSITIVE = np.linspace(0, 60, 60_001)[1:] - 0.0005
REAL = np.concatenate([-POSITIVE, POSITIVE])
COUNTS = np.arange(200)


def posterior_of(likelihood, table=TABLE, draws=100):
    """Return a posterior whose outcome has the given likelihood at ``mu = 1 + arm / 2 + x / 4``."""

    def build(table):
        mu = 1 + pm.Normal("a") * arm(table) / 2 + data("x", table["x"]) / 4
        likelihood(mu, observed=table["y"])

    return adopt(build, table, trace=trace_at_one(model_of(build, table), draws))


def named(kind, parameters):
    return lambda mu, **observed: kind("y", **parameters(mu), **observed)


INTEGRATED = {
    "zero-inflated": (pm.ZeroInflatedPoisson, lambda mu: {"psi": 0.6, "mu": mu}, COUNTS),
    "hurdle": (pm.HurdleNegativeBinomial, lambda mu: {"psi": 0.6, "mu": mu, "alpha": 3}, COUNTS),
    "truncated count": (
        pm.Truncated,
        lambda mu: {"dist": pm.Poisson.dist(mu), "lower": 1, "upper": 4},
        COUNTS,
    ),
    "censored count": (
        pm.Censored,
        lambda mu: {"dist": pm.Poisson.dist(mu), "lower": 1, "upper": 3},
        COUNTS,
    ),
    "ordered": (pm.OrderedLogistic, lambda mu: {"eta": mu, "cutpoints": [0, 1, 3]}, COUNTS),
    "beta-binomial": (pm.BetaBinomial, lambda mu: {"n": 5, "alpha": mu, "beta": 2}, COUNTS),
    "mixture": (
        pm.NormalMixture,
        lambda mu: {"w": [0.8, 0.2], "mu": pt.stack([mu, 3 * mu], axis=-1), "sigma": [1, 2]},
        REAL,
    ),
    "truncated normal": (pm.TruncatedNormal, lambda mu: {"mu": -5 * mu, "lower": 0}, POSITIVE),
    "exponential": (pm.Exponential, lambda mu: {"scale": mu}, POSITIVE),
    "Weibull": (pm.Weibull, lambda mu: {"alpha": 1.5, "beta": mu}, POSITIVE),
    "half-normal": (pm.HalfNormal, lambda mu: {"sigma": mu}, POSITIVE),
    "inverse gamma": (pm.InverseGamma, lambda mu: {"alpha": 6, "beta": 5 * mu}, POSITIVE),
    "Pareto": (pm.Pareto, lambda mu: {"alpha": 4 * mu, "m": 0.5}, POSITIVE),
    "uniform": (pm.Uniform, lambda mu: {"lower": -mu, "upper": 2 + mu}, REAL),
    "Laplace": (pm.Laplace, lambda mu: {"mu": mu, "b": 2}, REAL),
    "asymmetric": (pm.AsymmetricLaplace, lambda mu: {"mu": mu, "b": 2, "kappa": 0.7}, REAL),
    "logistic": (pm.Logistic, lambda mu: {"mu": mu, "s": 2}, REAL),
    "Gumbel": (pm.Gumbel, lambda mu: {"mu": mu, "beta": 2}, REAL),
    "skew-normal": (pm.SkewNormal, lambda mu: {"mu": mu, "sigma": 2, "alpha": 3}, REAL),
}


@pytest.mark.parametrize(("kind", "parameters", "grid"), INTEGRATED.values(), ids=INTEGRATED)
def test_expected_losses_match_those_from_pymcs_density(kind, parameters, grid):
    posterior = posterior_of(named(kind, parameters), draws=2)
    log_density = pm.logp(kind.dist(**parameters(pt.constant(1.75))), grid)
    weights = np.exp(log_density.eval(mode="FAST_COMPILE"))
    treated = posterior.forecast(posterior.read_units(UNITS)[1])[1]
    assert posterior.knows_parameters
    assert treated.mean[0, 0] == pytest.approx(np.average(grid, weights=weights), rel=1e-4)
    truth = np.average(np.arctan(grid), weights=weights)
    assert treated.expect(np.arctan)[0, 0] == pytest.approx(truth, abs=1e-3)


def test_a_small_effect_on_a_zero_inflated_count_decides_alike_for_all():
    posterior = posterior_of(named(*INTEGRATED["zero-inflated"][:2]))
    for cost, action in [(0.299, 1), (0.301, 0)]:
        decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={1: cost}), baseline=0)
        assert (decision.actions == action).all()


def random_gamma(mu, rng=None, size=None):
    return rng.gamma(mu, size=size)


SIMULATED = {
    "a transformed variable": (
        lambda mu, **observed: pm.CustomDist(
            "y", mu, dist=lambda mu, size: pt.exp(pm.Normal.dist(mu, 0.5, size=size)), **observed
        ),
        lambda mu: np.exp(mu + 0.125),
    ),
    "a function that draws": (
        lambda mu, **observed: pm.CustomDist(
            "y",
            mu,
            logp=lambda y, mu: pm.logp(pm.Gamma.dist(mu, 1), y),
            random=random_gamma,
            **observed,
        ),
        lambda mu: mu,
    ),
    "two sources of noise": (
        named(pm.ExGaussian, lambda mu: {"mu": 0, "sigma": 1, "nu": mu}),
        lambda mu: mu,
    ),
    "a truncated variable": (
        named(pm.Truncated, lambda mu: {"dist": pm.Exponential.dist(scale=mu), "lower": 0.5}),
        lambda mu: mu + 0.5,
    ),
    "a mixture": (
        named(
            pm.Mixture,
            lambda mu: {"w": [0.5, 0.5], "comp_dists": pm.Wald.dist(mu[:, None] * [1, 2], 30)},
        ),
        lambda mu: 1.5 * mu,
    ),
}


@pytest.mark.parametrize(("likelihood", "mean"), SIMULATED.values(), ids=SIMULATED)
def test_simulated_units_get_the_same_risks_in_any_batch(likelihood, mean):
    posterior = posterior_of(likelihood, draws=50)
    together = posterior.expected_outcome(UNITS).to_numpy().reshape(100, 3, 2)
    alone = posterior.expected_outcome(UNITS.head(1)).to_numpy().reshape(100, 2)
    assert not posterior.knows_parameters
    assert together[:, 0] == pytest.approx(together[:, 2], rel=1e-12)
    assert together[:, 0] == pytest.approx(alone, rel=1e-12)
    # The treated first unit and the untreated second have the same distribution.
    assert together[:, 0, 1] == pytest.approx(together[:, 1, 0], rel=1e-12)
    assert alone[:, 1].mean() == pytest.approx(mean(1.75), rel=0.15)


def test_replicates_of_a_simulated_outcome_give_each_unit_its_own_noise():
    posterior = posterior_of(SIMULATED["two sources of noise"][0])
    replicates = posterior.predictive(UNITS).sel(action=0).to_numpy().reshape(-1, 3)
    assert abs(stats.spearmanr(replicates[:, 0], replicates[:, 2]).statistic) < 0.25


def test_a_distribution_that_is_drawn_in_a_loop_is_refused():
    truncated = named(pm.Truncated, lambda mu: {"dist": pm.Wald.dist(mu, 3), "lower": 0.5})
    with pytest.raises(bd.InputError, match="cannot share random numbers"):
        posterior_of(truncated)
