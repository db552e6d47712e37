"""The default and each named family recover a known truth, and refuse outcomes that they cannot hold."""

import numpy as np
import pytest
from scipy import special, stats
from simulations import codes, fit, trial

import bayesdecide as bd
from bayesdecide.models.families import FAMILIES

ROWS = 2500
TABLE = trial(ROWS).assign(n=np.arange(ROWS) % 12 + 1)


def truth(family, treated, table=TABLE):
    """Return a frozen distribution, and the probability of not being zero outright."""
    signal = (0.5 * table["score"] + treated * (0.3 + 0.3 * (table["site"] == "east"))).to_numpy()
    mean = np.exp(signal)
    plain = {
        "normal": stats.norm(signal),
        "heteroscedastic": stats.norm(signal, np.exp((table["age"] - 44) / 25)),
        "student_t": stats.t(3, signal),
        "bernoulli": stats.bernoulli(special.expit(signal)),
        "binomial": stats.binom(table["n"], special.expit(signal - 1)),
        "beta_binomial": stats.betabinom(
            table["n"], 4 * special.expit(signal - 1), 4 * special.expit(1 - signal)
        ),
        "poisson": stats.poisson(2 * mean),
        "negative_binomial": stats.nbinom(2, 1 / (1 + 1.5 * mean)),
        "gamma": stats.gamma(2, scale=50 * mean),
        "lognormal": stats.lognorm(0.8, scale=100 * mean),
    }
    if family in plain:
        return plain[family], 1.0
    return plain["gamma" if family == "hurdle" else "lognormal"], special.expit(0.5 + signal)


def simulate(family, seed=0):
    amount, p_nonzero = truth(family, TABLE["arm"] == "treated")
    rng = np.random.default_rng(seed)
    return TABLE.assign(y=amount.rvs(random_state=rng) * (rng.random(ROWS) < p_nonzero))


DEFAULT_FOR = {
    "normal": "normal",
    "bernoulli": "bernoulli",
    **dict.fromkeys(["heteroscedastic", "student_t"], "quasi_normal"),
    **dict.fromkeys(["binomial", "beta_binomial"], "quasi_binomial"),
    **dict.fromkeys(["poisson", "negative_binomial", "gamma", "lognormal"], "quasi_poisson"),
    **dict.fromkeys(["hurdle", "hurdle_lognormal"], "quasi_poisson"),
}


@pytest.mark.parametrize("family", DEFAULT_FOR)
@pytest.mark.parametrize(
    "named",
    [pytest.param(False, marks=pytest.mark.long), pytest.param(True, marks=pytest.mark.slow)],
)
def test_a_fit_recovers_means_and_tails(family, named):
    trials = "n" if FAMILIES[family].has_trials else None
    posterior = fit(
        simulate(family, 1), trials=trials, family=family if named else None, patience=1
    )
    assert posterior.family == (family if named else DEFAULT_FOR[family])
    units = TABLE.head(150)
    means = posterior.expected_outcome(units).sel(action="treated").values
    amount, p_nonzero = truth(family, True, units)
    true_means = p_nonzero * amount.mean()
    low, high = np.quantile(means, [0.005, 0.995], axis=(0, 1))
    assert np.mean((low < true_means) & (true_means < high)) > 0.85
    assert np.std(means.mean(axis=(0, 1)) - true_means) < 0.35 * np.std(true_means)
    point = np.median(amount.ppf(0.6)) + 0.01
    if family == "bernoulli":
        point -= 0.5  # between its two values
    tail = bd.decide(posterior, bd.losses.MissThreshold(point, miss="above"), units)
    assert np.abs(tail.risk.sel(action="treated") - p_nonzero * amount.sf(point)).mean() < 0.04
    assert "loss_misfit" not in codes(tail)
    assert posterior.check().to_frame()["fits"].mean() > 0.9


@pytest.mark.long
def test_rare_conversions_are_estimated_without_bias():
    table = trial(30_000)
    rng = np.random.default_rng(0)
    rate = special.expit(-5.5 + 0.6 * table["score"].to_numpy()[:, None] + [0, 0.6])
    table["y"] = rng.random(30_000) < np.where(table["arm"] == "treated", rate[:, 1], rate[:, 0])
    summary = fit(table, features=["score"]).to_frame()
    assert summary["mean"].values == pytest.approx(
        table.groupby("arm")["y"].mean().values, rel=0.05
    )
    assert ((summary["low"] < rate.mean(axis=0)) & (rate.mean(axis=0) < summary["high"])).all()


SHAPES = {
    "rare windfalls": lambda rng, treated: (
        rng.normal(size=ROWS) + 12 * treated * (rng.random(ROWS) < 0.06)
    ),
    "two kinds of earner": lambda rng, treated: np.exp(
        rng.normal(0, 0.5, ROWS) - 4 * (rng.random(ROWS) < 0.1 + 0.2 * treated)
    ),
    "a rating": lambda rng, treated: rng.binomial(4, 0.6 + 0.1 * treated),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_the_recognised_family_does_not_trade_the_mean_for_the_shape(shape):
    table = TABLE.assign(y=shape(np.random.default_rng(0), (TABLE["arm"] == "treated").to_numpy()))
    groups = table.groupby("arm")["y"]
    assert np.abs((fit(table).to_frame()["mean"] - groups.mean()) / groups.sem()).max() < 1


@pytest.mark.long
@pytest.mark.parametrize("family", ["poisson", "gamma", "hurdle"])
def test_the_outcomes_units_change_no_family(family):
    table = simulate(family).head(500)
    one, other = (fit(table.assign(y=table["y"] * factor), patience=0) for factor in (1, 1e-9))
    assert other.family == one.family
    assert other.to_frame()["mean"].values * 1e9 == pytest.approx(
        one.to_frame()["mean"].values, rel=0.01
    )


@pytest.mark.parametrize(
    ("family", "value"),
    [
        ("bernoulli", 2),
        ("poisson", -1),
        ("negative_binomial", 2.37),
        ("gamma", 0),
        ("lognormal", -3),
        ("hurdle", -1),
        ("binomial", 13),
        ("poisson", 0.5),
    ],
)
def test_an_outcome_that_a_family_cannot_hold_is_refused_by_row(family, value):
    table = simulate(family).astype({"y": float})
    table.loc[17, "y"] = value
    with pytest.raises(bd.InputError, match=rf"{family} family holds.*1 row \(row 17: {value}"):
        fit(table, family=family, trials="n" if family == "binomial" else None)


def test_counts_that_vary_too_much_for_their_family_are_reported():
    assert "overdispersed" in codes(
        fit(
            simulate("negative_binomial").head(600), family="poisson", priors=bd.Priors().additive()
        )
    )


@pytest.fixture(scope="module")
def fits():
    table = simulate("lognormal").head(1200)
    return {family: fit(table, family=family) for family in ("normal", "lognormal", "gamma")}


@pytest.mark.long
def test_checks_and_decisions_notice_a_misfitted_tail(fits):
    wrong = fits["normal"]
    right = fits["lognormal"]
    assert not wrong.check().to_frame().loc[("treated", "1st percentile"), "fits"]
    loss = bd.losses.MissThreshold(10)
    assert "loss_misfit" in codes(bd.decide(wrong, loss))
    assert "loss_misfit" not in codes(bd.decide(right, loss))
    assert len(bd.plot(wrong.check()).lines) == 1


def test_the_prior_predictive_is_wider_and_covers_the_data(posterior):
    before = posterior.check(prior=True).to_frame()
    after = posterior.check().to_frame()
    assert before["fits"].all()
    width_before = before["high"] - before["low"]
    width_after = after["high"] - after["low"]
    assert width_before["treated", "mean"] > 10 * width_after["treated", "mean"]


@pytest.mark.long
def test_leave_one_out_matches_arviz_and_prefers_the_truth(fits):
    import arviz_stats

    table = bd.compare(fits).to_frame()
    assert table.index.tolist() == ["lognormal", "gamma", "normal"]
    assert table.loc["lognormal", "weight"] > 0.8
    theirs = arviz_stats.loo(fits["gamma"].to_datatree(pointwise=True))
    assert table.loc["gamma", "elpd"] == pytest.approx(theirs.elpd, abs=0.2)


@pytest.mark.long
def test_a_stack_has_the_weighted_risk_of_its_models(fits):
    comparison = bd.compare({name: fits[name] for name in ("normal", "gamma")})
    stack = comparison.stack()
    loss = bd.losses.Quadratic(100)
    units = TABLE.head(20)
    assert len(stack.weights) == 2 or min(comparison.to_frame()["weight"]) < 0.001
    reweighted = type(stack)(comparison.posteriors, {"normal": 0.4, "gamma": 0.6})
    risks = [bd.decide(fits[name], loss, units).risk.values for name in ("normal", "gamma")]
    assert bd.decide(reweighted, loss, units).risk.values == pytest.approx(
        0.4 * risks[0] + 0.6 * risks[1], rel=0.03
    )


@pytest.mark.long
def test_likelihoods_of_different_kinds_or_rows_are_not_compared(fits, posterior):
    with pytest.raises(bd.InputError, match="same rows"):
        bd.compare({"a": fits["normal"], "b": posterior})
    table = simulate("hurdle").head(300)
    with pytest.raises(bd.InputError, match="probability where the other gives a density"):
        bd.compare({name: fit(table, family=name) for name in ("normal", "hurdle")})


@pytest.mark.parametrize("family", [None, "hurdle_lognormal"])
def test_one_wild_draw_does_not_decide_where_a_log_link_has_no_data(family):
    table = simulate("lognormal").head(400)
    posterior = fit(table.assign(y=table["y"] * (table["arm"] == "treated")), family=family)
    assert (bd.decide(posterior, bd.losses.NetBenefit(1)).actions == "treated").all()
