"""Regret under fixed truths, against its exact answers."""

import numpy as np
import pytest
from scipy import stats
from simulations import LOSS, codes

import bayesdecide as bd
from bayesdecide.datasets import BinaryTrial, NormalEstimate, World, targeting_world
from bayesdecide.studies import NormalPrior


def study(*arguments, **options):
    return bd.studies.sampling_regret(*arguments, progress=False, **options)


@pytest.mark.long
def test_the_worst_regret_of_the_estimate_and_of_a_test():
    effects = [-1.0, 0.0, 0.65, 0.751792, 0.85, 1.3, 1.46, 1.6]
    result = study(
        ["plug_in", "significance_test"], {e: NormalEstimate(e) for e in effects}, repeats=2000
    )
    worst = result.summary.xs(1, level="size")
    assert worst["maximum_regret"].to_numpy() == pytest.approx([0.169971, 0.837059], abs=4e-4)
    assert worst["worst_truth"].tolist() == [0.751792, 1.46]
    assert worst["maximum_regret"].iloc[1] / worst["maximum_regret"].iloc[0] == pytest.approx(
        4.9247, abs=0.01
    )
    test = result.to_frame().loc["significance_test", 1]
    assert test.loc[0.0, "wrongly_moved"] == pytest.approx(0.05, abs=5e-4)
    assert test.loc[1.6, "wrongly_kept"] == pytest.approx(stats.norm.cdf(1.644854 - 1.6), abs=5e-4)
    assert worst["dominated_by"].tolist() == [(), ()]


@pytest.mark.long
@pytest.mark.parametrize(
    ("size", "exact"), [(1, 0.125), (2, 0.087019), (5, 0.054309), (10, 0.038209)]
)
def test_the_worst_regret_with_a_binary_outcome(size, exact):
    # Effects around the least favourable one, which shrinks as the root of the size.
    root = np.sqrt(size)
    effects = np.linspace(0.7, 1.06, 13) * 0.53 / root + 0.02 / size**2 + 0.06 / root
    if size == 1:
        effects = [0.5]
    truths = {effect: BinaryTrial(0.5 - effect / 2, 0.5 + effect / 2) for effect in effects}
    summary = study(["empirical_success"], truths, sizes=size).summary.iloc[0]
    assert summary["maximum_regret"] == pytest.approx(exact, rel=3e-4)
    assert summary["average_error"] == 0


@pytest.mark.long
def test_a_bayes_rule_claims_a_gain_that_only_its_prior_makes_true():
    procedures = {"bayes": NormalPrior(-0.5, 0.5), "plug_in": "plug_in"}
    row = study(procedures, NormalEstimate(1.0), repeats=4000).to_frame().loc["plug_in"].iloc[0]
    assert (row["claimed_excess"], row["excess"]) == pytest.approx((0.137, -0.683), abs=1e-3)
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    table = study(
        procedures, {z: NormalEstimate(z / 2 - 0.5) for z in nodes}, repeats=2000
    ).to_frame()
    averaged = weights / weights.sum() @ table.loc["plug_in", ["claimed_excess", "excess"]]
    assert averaged.to_numpy() == pytest.approx(0.083949, abs=3e-4)


def test_any_function_is_a_procedure_and_a_coin_is_dominated():
    procedures = {
        "sign": lambda estimate: "treated" if estimate.effect > 0 else "control",
        "coin": lambda estimate: {"treated": 0.5, "control": 0.5},
    }
    truths = {effect: NormalEstimate(effect) for effect in (-1, 2)}
    result = study(procedures, truths, sizes=[1, 4], repeats=200, weights=[3, 1])
    assert result.summary.loc[("coin", 4), "average_regret"] == pytest.approx(0.75 * 0.5 + 0.25 * 1)
    assert result.summary["dominated_by"].tolist() == [(), (), ("sign",), ("sign",)]
    assert result.to_frame().loc[("sign", 4, -1), "regret"] == pytest.approx(
        stats.norm.cdf(-2), abs=0.003
    )


def test_the_monte_carlo_error_covers_the_exact_regret():
    truth = World({"control": 0.0, "treated": 0.3})
    exact = 0.3 * stats.norm.cdf(-0.3 / np.sqrt(4 / 20))
    row = study(["empirical_success"], truth, sizes=20, repeats=400).to_frame().iloc[0]
    assert row["regret_error"] == pytest.approx(np.sqrt(exact * (0.3 - exact) / 400), rel=0.15)
    assert row["regret"] == pytest.approx(exact, abs=3 * row["regret_error"])


def test_truths_share_their_random_numbers():
    one, other = (targeting_world("smooth", strength).sample(50, seed=4) for strength in (0, 1))
    assert one[one.action == "control"].equals(other[other.action == "control"])
    assert not one.equals(other)


def test_fitted_procedures_find_who_gains():
    world = targeting_world("steps", 1.0)

    def by_hand(table):
        posterior = bd.fit(
            table,
            outcome="outcome",
            action="action",
            features=world.features,
            progress=False,
            family="normal",
        )
        return bd.decide(posterior, bd.losses.NetBenefit(1))

    table = study(
        ["bayes", "plug_in", "empirical_success", by_hand], world, sizes=800, repeats=1
    ).to_frame()
    regret = table["regret"].droplevel(["size", "truth"])
    assert max(regret["bayes"], regret["by_hand"]) < regret["plug_in"] < regret["empirical_success"]
    assert table.loc["plug_in", "claimed_excess"].iloc[0] > 0


def test_a_decision_is_rerun_on_its_own_posteriors_worlds(posterior):
    table = study(bd.decide(posterior, LOSS), sizes=150, repeats=1).to_frame().loc["bayes", 150]
    assert table.index.tolist() == ["no effect", "low gain", "typical gain", "high gain"]
    assert table.loc["no effect", "regret"] == pytest.approx(
        0.5 * table.loc["no effect", "wrongly_moved"]
    )
    assert (table["regret"] < 0.15).all()


def test_a_procedure_that_fails_keeps_the_baseline():
    def fragile(estimate):
        return "treated" if estimate.effect > 1 else 1 / 0

    result = study([fragile], NormalEstimate(1.0), repeats=100)
    assert codes(result) == ["failed"]
    assert result.to_frame().iloc[0][["failed", "regret"]].tolist() == pytest.approx([0.5, 0.5])
    with pytest.raises(
        bd.InputError, match=r"every trial.*must return one of 'control', 'treated'"
    ):
        study([lambda data: "yes"], NormalEstimate(1.0), repeats=3)
    with pytest.raises(bd.InputError, match=r"no procedure 'oracle'.*'plug_in'"):
        study(["oracle"], NormalEstimate(1.0))
