"""Every distribution's closed forms and quadrature, against SciPy."""

import numpy as np
import pytest
from scipy import stats

import bayesdecide as bd
from bayesdecide import distributions as d
from bayesdecide.distributions.continuous import Beta, Weibull
from bayesdecide.distributions.location_scale import LocationScale
from bayesdecide.distributions.mixtures import by_composition
from bayesdecide.distributions.restricted import Censored, TruncatedCount


def tile(value, units=2):
    return np.full((400, units), float(value))


def column(value):
    return tile(value, 1)


CASES = {
    "normal": (d.Normal(tile(3), column(2)), stats.norm(3, 2)),
    "student": (d.StudentT(tile(3), column(2), column(6)), stats.t(6, 3, 2)),
    "gamma": (d.Gamma(tile(3), column(0.7)), stats.gamma(0.7, scale=3 / 0.7)),
    "lognormal": (d.LogNormal(tile(3), column(0.6)), stats.lognorm(0.6, scale=3 * np.exp(-0.18))),
    "weibull": (Weibull(tile(3), column(1.5)), stats.weibull_min(1.5, scale=3)),
    "beta": (Beta(tile(0.3), column(10)), stats.beta(3, 7)),
    "logistic": (LocationScale(stats.logistic(), tile(3), column(0.5)), stats.logistic(3, 0.5)),
    "poisson": (d.Count(tile(3), np.zeros((1, 1))), stats.poisson(3)),
    "negative binomial": (d.Count(tile(3), column(0.5)), stats.nbinom(2, 0.4)),
    "beta-binomial": (
        d.BetaBinomial(tile(3), np.full((1, 2), 10.0), column(5)),
        stats.betabinom(10, 1.5, 3.5),
    ),
    "binomial": (d.Count(tile(3), np.full((1, 2), -0.1)), stats.binom(10, 0.3)),
    "binary": (d.Mixture(tile(0.3), 0.0, d.Certain(tile(1))), stats.bernoulli(0.3)),
}
each_case = pytest.mark.parametrize(("ours", "theirs"), CASES.values(), ids=CASES)


@each_case
def test_moments_and_tails(ours, theirs):
    assert np.mean(ours.mean) == pytest.approx(theirs.mean())
    assert np.mean(ours.variance()) == pytest.approx(theirs.var())
    for point in (-1.0, 1.0, 4.5):
        assert ours.probability_below(point).mean() == pytest.approx(
            theirs.cdf(point - 1e-12), abs=1e-9
        )
        assert ours.probability_above(point).mean() == pytest.approx(theirs.sf(point), abs=1e-9)
        shortfall = theirs.expect(lambda y, point=point: np.maximum(point - y, 0))
        assert ours.shortfall(point).mean() == pytest.approx(shortfall, abs=1e-6)


@each_case
def test_smooth_functions_are_integrated_on_every_draw(ours, theirs):
    assert ours.expect(np.arctan) == pytest.approx(tile(theirs.expect(np.arctan)), abs=1e-4)


@each_case
def test_jumps_are_integrated_closely_on_every_draw_and_without_bias(ours, theirs):
    computed = ours.expect(lambda y: 1.0 * (y < 2.5))
    assert np.abs(computed - theirs.cdf(2.5)).max() < 0.002
    assert computed.mean() == pytest.approx(theirs.cdf(2.5), abs=5e-4)


@each_case
def test_quantiles(ours, theirs):
    z = np.linspace(-3, 3, 800).reshape(400, 2)
    assert ours.from_normal(z) == pytest.approx(theirs.ppf(stats.norm.cdf(z)))


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"student"}))
def test_exponential_moments(name):
    ours, theirs = CASES[name]
    exact = np.log(theirs.expect(lambda y: np.exp(-0.4 * np.maximum(y, -50))))
    assert ours.log_mean_exp(-0.4).mean() == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("name", ["student", "gamma", "lognormal", "negative binomial"])
def test_an_exponential_moment_that_does_not_exist_is_never_a_number(name):
    ours, _ = CASES[name]
    assert np.isposinf(ours.log_mean_exp(0.8)).all()
    with pytest.raises(bd.InputError, match="does not exist"), np.errstate(all="ignore"):
        ours.expect(lambda y: np.exp(0.8 * y))


def test_a_hurdle_mixes_zero_with_its_amount():
    amount, exact = CASES["gamma"]
    hurdle = d.Mixture(tile(0.6), 0.0, amount)
    assert hurdle.variance().mean() == pytest.approx(0.6 * exact.moment(2) - 1.8**2)
    assert hurdle.probability_below(2.0).mean() == pytest.approx(0.4 + 0.6 * exact.cdf(2))
    assert hurdle.probability_below(0.0).mean() == 0
    assert hurdle.log_mean_exp(-1.0).mean() == pytest.approx(
        np.log(0.4 + 0.6 * exact.expect(lambda y: np.exp(-y))), abs=1e-6
    )
    assert hurdle.from_normal(tile(stats.norm.ppf(0.39))).max() == 0
    assert hurdle.from_normal(tile(stats.norm.ppf(0.7))).mean() == pytest.approx(exact.median())


@pytest.mark.parametrize(
    ("excess", "theirs"),
    [(0, stats.poisson(300)), (0.5, stats.nbinom(2, 2 / 302)), (-0.001, stats.binom(1000, 0.3))],
)
def test_quantiles_of_large_counts(excess, theirs):
    z = np.linspace(-3, 3, 800).reshape(400, 2)
    assert d.Count(tile(300), column(excess)).from_normal(z) == pytest.approx(
        theirs.ppf(stats.norm.cdf(z))
    )


@pytest.mark.parametrize("rows", [1, 400], ids=["fixed limits", "limits by draw"])
@pytest.mark.parametrize(("lower", "upper"), [(2, np.inf), (-np.inf, 4), (2, 4)])
@pytest.mark.parametrize("name", ["normal", "gamma", "weibull", "logistic", "poisson"])
def test_a_censored_outcome_is_the_clipped_one(name, lower, upper, rows):
    latent, exact = CASES[name]
    censored = Censored(latent, np.full((rows, 1), lower), np.full((rows, 1), upper))
    clipped = exact.ppf((np.arange(200_000) + 0.5) / 200_000).clip(lower, upper)
    assert censored.mean.mean() == pytest.approx(clipped.mean(), abs=1e-3)
    assert censored.expect(np.arctan).mean() == pytest.approx(np.arctan(clipped).mean(), abs=1e-3)
    for point in (2, 3, 4, 5):
        assert censored.probability_below(point).mean() == pytest.approx(
            np.mean(clipped < point), abs=1e-4
        )


def test_a_hurdle_count_is_a_mixture_of_zero_and_a_truncated_count():
    count, exact = CASES["poisson"]
    positive = TruncatedCount(count, lower=np.ones((1, 1)), upper=np.full((1, 1), np.inf))
    hurdle = by_composition(np.array([tile(0.4), tile(0.6)]), [d.Certain(tile(0)), positive])
    probabilities = np.append(0.4, 0.6 * exact.pmf(np.arange(1, 30)) / exact.sf(0))
    assert hurdle.mean == pytest.approx(tile(probabilities @ np.arange(30)))
    assert np.exp(hurdle.log_density(np.array([0, 2])))[0] == pytest.approx(probabilities[[0, 2]])
    draws = hurdle.from_normal(stats.norm.ppf((np.arange(800) + 0.5) / 800).reshape(400, 2))
    shares = np.bincount(draws.ravel().astype(int), minlength=30) / 800
    assert shares == pytest.approx(probabilities, abs=0.002)
    assert np.max(hurdle.limits()[1]) == np.inf


def wide_draws(kind, spread):
    """Draws of three units' parameters, from narrow to wide."""
    rng = np.random.default_rng(0)
    mean = 1 + rng.normal(size=(400, 3)) * np.array([0.05, 0.2, 1]) * spread
    noise = np.exp(rng.normal(0, 0.1, (400, 1)))
    return {
        "normal": lambda: d.Normal(mean, noise),
        "heteroscedastic": lambda: d.Normal(mean, noise * np.exp(rng.normal(0, 0.1, (400, 3)))),
        "student": lambda: d.StudentT(mean, noise, 6 * noise[::-1] ** 3),
        "gamma": lambda: d.Gamma(np.exp(mean - 1), 3 * noise),
    }[kind]()


@pytest.mark.parametrize("spread", [0.5, 8])
@pytest.mark.parametrize("kind", ["normal", "heteroscedastic", "student", "gamma"])
def test_means_by_the_surrogate_match_closed_forms_draw_by_draw(kind, spread, monkeypatch):
    outcome = wide_draws(kind, spread)
    computed = [
        outcome.expect(lambda y: np.maximum(1 - y, 0)),
        outcome.shortfall(1.0),
        outcome.probability_below(1.0),
    ]
    monkeypatch.setattr(d.base, "FEWEST_DRAWS", np.inf)
    exact = [outcome.shortfall(1.0), outcome.shortfall(1.0), outcome.probability_below(1.0)]
    for approximate, truth in zip(computed, exact, strict=True):
        assert (
            np.sqrt(np.mean((approximate - truth) ** 2, axis=0)) < 0.02 * truth.std(axis=0)
        ).all()
