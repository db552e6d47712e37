"""With no options, the mean is as honest as the difference in means, and the shape is the residuals' own."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from simulations import codes

import bayesdecide as bd
from bayesdecide.data.trial import read_trial
from bayesdecide.models.noise import components
from bayesdecide.models.response.recognition import response_model


def trial(outcome, rows=1500, noise_features=0, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, noise_features))).add_prefix("noise")
    table["region"] = rng.choice(list("abcde"), rows)
    new = rng.random(rows) < 0.5
    y = outcome(rng, new, table["region"].to_numpy() == "c")
    return table.assign(arm=np.where(new, "new", "old"), y=y)


def fit(table, **options):
    features = table.columns.drop(["arm", "y"])
    return bd.fit(table, outcome="y", action="arm", features=features, progress=False, **options)


def effect_on(posterior, units):
    means = posterior.expected_outcome(units).mean("unit")
    return (means.sel(action="new") - means.sel(action="old")).to_numpy().ravel()


def welch(table):
    groups = table.groupby("arm")["y"]
    return groups.mean()["new"] - groups.mean()["old"], np.hypot(*groups.sem())


def rare(rng, probability, like):
    return rng.random(len(like)) < probability


def crashes(rng, new, inside):
    return rng.normal(0.5 * new) - 30 * rare(rng, 0.03 * new, new)


def crashes_in_a_region(rng, new, inside):
    return rng.normal(0.5 * new) - 30 * rare(rng, 0.15 * new * inside, new)


def jackpots(rng, new, inside):
    return rng.gamma(6, 10 - new) * np.where(rare(rng, 0.02 * new, new), 25, 1)


def jackpots_in_a_region(rng, new, inside):
    return rare(rng, 0.4, new) * rng.gamma(6, np.where(rare(rng, 0.3 * new * inside, new), 200, 10))


def bursts(rng, new, inside):
    return rng.poisson(2 - 0.3 * new + 50 * rare(rng, 0.02 * new, new))


@pytest.mark.parametrize(
    "outcome",
    [
        crashes,
        jackpots,
        *(
            pytest.param(outcome, marks=pytest.mark.long)
            for outcome in (bursts, crashes_in_a_region, jackpots_in_a_region)
        ),
    ],
)
def test_an_effect_in_a_tail_has_the_estimate_and_the_error_of_the_difference_in_means(outcome):
    table = trial(outcome)
    effect = effect_on(fit(table), table)
    difference, error = welch(table)
    assert effect.mean() == pytest.approx(difference, abs=0.5 * error)
    assert 0.85 * error < effect.std() < 1.3 * error


def test_a_tail_in_one_region_is_that_regions_effect_and_uncertainty():
    table = trial(crashes_in_a_region)
    posterior = fit(table)
    for inside, rows in table.groupby(table["region"] == "c"):
        effect = effect_on(posterior, rows)
        difference, error = welch(rows)
        assert effect.mean() == pytest.approx(difference, abs=error), inside
        assert 0.8 * error < effect.std() < 2 * error, inside


def test_a_tail_that_grows_with_the_dose_keeps_its_slope():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.random(1200)})
    table["y"] = rng.normal(size=1200) + 100 * (rng.random(1200) < 0.04 * table["arm"])
    line = smf.ols("y ~ arm", table).fit(cov_type="HC1")
    effect = np.subtract(*fit(table).average_outcomes(0.9, 0.1)) / 0.8
    assert effect.mean() == pytest.approx(line.params["arm"], abs=line.bse["arm"])
    assert effect.std() > 0.85 * line.bse["arm"]


def test_a_confounders_tail_does_not_become_the_actions_effect():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"keen": rng.random(900) < 0.5})
    table["arm"] = np.where(rng.random(900) < np.where(table["keen"], 0.85, 0.15), "new", "old")
    table["y"] = rng.normal(size=900) + 100 * table["keen"] * (table.index % 60 == 0)
    adjusted = smf.ols("y ~ keen + arm", table).fit(cov_type="HC1")
    error = adjusted.bse["arm[T.old]"]
    effect = effect_on(fit(table), table)
    assert effect.mean() == pytest.approx(-adjusted.params["arm[T.old]"], abs=0.6 * error)
    assert effect.std() > 0.85 * error


def test_a_few_wild_rows_do_not_buy_their_own_terms():
    def outcome(rng, new, inside):
        return rng.normal(size=len(new)) - 100 * new * (np.cumsum(new) <= 4)

    table = trial(outcome, noise_features=15)
    posterior = fit(table)
    difference, error = welch(table)
    effect = effect_on(posterior, table)
    assert effect.mean() == pytest.approx(difference, abs=0.7 * error)
    assert effect.std() > 0.9 * error
    by_unit = np.diff(posterior.expected_outcome(table).mean(("chain", "draw")))
    assert np.abs(by_unit).max() < 3


def test_a_small_segment_with_a_huge_effect_is_not_taken_for_outliers():
    table = trial(lambda rng, new, inside: rng.normal(size=len(new)), noise_features=2)
    segment = (table["noise0"] > 1.2) & (table["noise1"] > 0.8)
    table["y"] += 25 * segment * (table["arm"] == "new")
    posterior = fit(table)
    assert effect_on(posterior, table[segment]).mean() == pytest.approx(25, rel=0.15)
    assert abs(effect_on(posterior, table[~segment]).mean()) < 0.2


@pytest.fixture(scope="module")
def crashing():
    return fit(trial(crashes))


def test_a_loss_on_the_tail_sees_each_arms_own_tail(crashing):
    table = crashing.trial.table
    decision = bd.decide(crashing, bd.losses.MissThreshold(-10), baseline="old")
    seen = (table["y"] < -10).groupby(table["arm"]).mean()
    assert decision.risk.mean("unit").to_numpy() == pytest.approx(seen.to_numpy(), abs=0.003)
    assert (decision.actions == "old").all() and "loss_misfit" not in codes(decision)


def test_a_loss_on_the_bulk_is_as_sure_as_the_rows_allow(crashing):
    """The mean is uncertain because the tail is, and that must not blur where the bulk lies."""
    table = crashing.trial.table
    decision = bd.decide(crashing, bd.losses.MissThreshold(0), baseline="old")
    difference, error = welch(table.assign(y=table["y"] >= 0))
    assert decision.gain == pytest.approx(difference, abs=1.5 * error)
    assert 0.6 < np.ptp(decision.interval) / (3.92 * error) < 1.6


def test_a_tail_in_one_region_is_predicted_there_and_not_elsewhere():
    table = trial(crashes_in_a_region)
    loss = bd.losses.ExponentialUtility(value=1, risk_aversion=0.1)
    risk = bd.decide(fit(table), loss, baseline="old").risk.sel(action="new").to_pandas()
    treated = table[table["arm"] == "new"]
    seen = (10 * np.exp(-treated["y"] / 10)).groupby(treated["region"] == "c")
    error = risk.groupby(table["region"] == "c").mean() - seen.mean()
    assert (error.abs() < 2 * seen.sem()).all()


def ratings(rng, new, inside):
    polarised = rng.choice([1, 5], len(new), p=[0.3, 0.7])
    return np.where(new, polarised, rng.choice([3, 4, 5], len(new)))


def purchases_and_refunds(rng, new, inside):
    amount = rng.gamma(3, 10, len(new)) * np.where(rare(rng, 0.15, new), -1, 1)
    return amount * rare(rng, 0.3 + 0.2 * new, new)


@pytest.mark.parametrize(("outcome", "threshold"), [(ratings, 4), (purchases_and_refunds, 0)])
def test_values_that_many_rows_share_keep_their_probabilities(outcome, threshold):
    table = trial(outcome)
    posterior = fit(table)
    decision = bd.decide(posterior, bd.losses.MissThreshold(threshold), baseline="old")
    missed = (table["y"] < threshold).groupby(table["arm"])
    assert (
        np.abs(decision.risk.mean("unit").to_pandas() - missed.mean()) < 1.5 * missed.sem()
    ).all()
    commonest = table["y"].mode()[0]
    predicted = (posterior.predictive(table.head(50)) == commonest).mean()
    assert predicted == pytest.approx((table["y"] == commonest).mean(), abs=0.04)


def test_a_region_with_few_purchases_is_not_taken_for_a_quiet_one():
    def outcome(rng, new, inside):
        return rare(rng, np.where(inside, 0.002, 0.05), new) * rng.gamma(4, 25, len(new))

    model = response_model(read_trial(trial(outcome, 5000), "y", "arm", ["region"]), None, None)
    dispersion = model.trial.weight / model.parts[0].weight * model.family.unit
    assert dispersion.min() > 60  # the truth is 125 everywhere


def test_a_constant_arm_adds_no_uncertainty():
    table = trial(lambda rng, new, inside: new * rng.standard_t(4, len(new)), rows=600)
    assert effect_on(fit(table), table).std() == pytest.approx(welch(table)[1], rel=0.2)


@pytest.mark.long
@pytest.mark.parametrize("amount", [lambda rng, n: 1, lambda rng, n: rng.gamma(3, 10, n)])
def test_a_tenfold_effect_on_rare_events_is_not_shrunk(amount):
    table = trial(lambda rng, new, _: rare(rng, 0.005 + 0.045 * new, new) * amount(rng, len(new)))
    difference, error = welch(table)
    assert effect_on(fit(table), table).mean() == pytest.approx(difference, abs=0.4 * error)


def test_the_shape_never_moves_the_mean_and_its_quantiles_match_its_tails(crashing):
    outcome = crashing.respond(crashing.trial.x[:5])("new")
    assert outcome.expect(lambda y: y) == pytest.approx(outcome.mean, abs=1e-4)
    one_draw = crashing.with_draws(np.array([[7]])).respond(crashing.trial.x[:5])("new")
    for z in (-2.5, -0.3, 1.7):
        quantile = one_draw.from_normal(np.full((1, 1), z))
        assert one_draw.probability_below(quantile) == pytest.approx(stats.norm.cdf(z), rel=0.02)


@pytest.mark.long
@pytest.mark.parametrize(
    "outcome", [crashes_in_a_region, jackpots_in_a_region, bursts, ratings, purchases_and_refunds]
)
def test_a_saved_fit_keeps_its_noise_and_its_adjustment(outcome, tmp_path):
    table = trial(outcome, rows=800, noise_features=1)
    table["when"] = pd.date_range("2024-01-01", periods=800, freq="7h", tz="Europe/Paris")
    table["y"] = table["y"].mask(table.index % 9 == 0)
    posterior = fit(table)
    bd.save(posterior, tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    assert np.array_equal(loaded.predictive(table.head()), posterior.predictive(table.head()))
    assert loaded.to_frame().equals(posterior.to_frame())
    assert np.array_equal(loaded.model.parts[0].y, posterior.model.parts[0].y)


@pytest.mark.parametrize(
    ("kind", "truth"),
    [
        (components.NormalKind(), (stats.norm(0, 1), stats.norm(-20, 3))),
        (components.GammaKind(), (stats.gamma(5), stats.gamma(8, scale=10))),
        (components.CountKind(), (stats.poisson(2), stats.poisson(50))),
    ],
)
def test_a_mixture_recovers_a_rare_component_and_its_sampling_error(kind, truth):
    rng = np.random.default_rng(0)
    in_tail = rng.random(5000) < 0.02
    values = np.choose(in_tail, [part.rvs(5000, random_state=rng) for part in truth])
    bins = components.binned(values, np.ones(5000))
    fitted = components.fit_mixture(kind, bins)
    assert sorted(fitted.probability) == pytest.approx(
        [in_tail.mean(), 1 - in_tail.mean()], abs=0.002
    )
    assert fitted.probability @ fitted.mean == pytest.approx(values.mean())
    drawn = components.bootstrap(kind, bins, fitted, rng, 500)
    assert (drawn.probability * drawn.mean).sum(axis=1).std() == pytest.approx(
        stats.sem(values), rel=0.15
    )


@pytest.mark.long
def test_an_arm_with_no_purchases_is_not_certain_of_zero():
    table = trial(lambda rng, new, inside: rare(rng, 0.02, new) * rng.exponential(50, len(new)))
    table["arm"] = np.where((table.index < 80) & (table["y"] == 0), "new", "old")
    summary = fit(table).to_frame()
    assert summary.loc["new", "high"] > summary.loc["old", "mean"]
