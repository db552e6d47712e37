"""Criteria beyond the average, against brute force, linear programs and textbook answers."""

import os
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from brute_force import assignments
from scipy import optimize, special, stats
from simulations import LOSS, fit

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity, Downside, Eligible, Overspend
from bayesdecide.criteria import Bayes, Confounding, CVaR, Minimax, MinimaxRegret
from bayesdecide.criteria.confounding import worst_inverse_propensities
from bayesdecide.rules import Constant, Linear, Quadrant, Threshold, Tree, Unrestricted

SEEDS = int(os.environ.get("SOLVER_SEEDS", 2))
GAIN = bd.losses.NetBenefit(1)
COST = bd.losses.NetBenefit(-1)  # outcomes are losses
RULES = [
    Unrestricted(),
    Constant(),
    Quadrant(["a", "b"]),
    Linear(["a", "b"]),
    Tree(2, features=["a", "b"], penalty=0.01),
]


def draws_of(values):
    return bd.Draws(
        expected=xr.DataArray(
            values, {"action": range(values.shape[2])}, ("draw", "unit", "action")
        )
    )


def tail_mean(totals, level):
    """Rockafellar and Uryasev's formula, minimised over every draw as the threshold."""
    excess = np.maximum(totals[..., None, :] - totals[..., None], 0).mean(axis=-1)
    return (totals + excess / (1 - level)).min(axis=-1)


def small(seed, rule, budgeted):
    """Return a problem so small that every assignment of the rule class can be listed."""
    rng = np.random.default_rng(seed)
    actions = 2 + seed % 2
    rows = 8 if actions == 2 else 5
    units = pd.DataFrame(
        {
            "a": rng.integers(4, size=rows),
            "b": rng.integers(3, size=rows),
            "w": rng.uniform(0.5, 2, rows),
        }
    )
    assigned, leaves = assignments(rule, units, actions, np.zeros(rows, int))
    cost = rng.uniform(0.5, 2, (rows, actions)) * np.arange(actions)
    kept = cost[np.arange(rows), assigned].sum(axis=1) <= (3.5 if budgeted else np.inf)
    options = {
        "rule": rule,
        "weights": "w",
        "constraints": [Budget(total=3.5, cost=pd.DataFrame(cost))] * budgeted,
    }
    choices = np.eye(actions)[assigned[kept]] * (units["w"] / units["w"].sum()).to_numpy()[:, None]
    return rng, units, assigned[kept], choices, getattr(rule, "penalty", 0) * leaves[kept], options


def assert_best(decision, assigned, values):
    chosen = values[(assigned == decision.actions.to_numpy()).all(axis=1)]
    assert (chosen.min(), decision.policy.status) == (
        pytest.approx(values.min(), abs=1e-6),
        "optimal",
    )


def best_mix(payoffs):
    """Return the value of the game in which a mix of rows meets the worst column."""
    rows, columns = payoffs.shape
    cost = np.append(np.zeros(rows), 1)
    ends = [(0, None)] * rows + [(None, None)]
    return optimize.linprog(
        cost,
        A_ub=np.column_stack([payoffs.T, -np.ones(columns)]),
        b_ub=np.zeros(columns),
        A_eq=[1 - cost],
        b_eq=[1],
        bounds=ends,
    ).fun


@pytest.mark.parametrize("budgeted", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("rule", RULES, ids=lambda rule: type(rule).__name__)
def test_criteria_over_draws_equal_brute_force(rule, seed, budgeted):
    rng, units, assigned, choices, penalty, options = small(seed, rule, budgeted)
    losses = (
        rng.normal(size=(12, 1, choices.shape[2]))
        + rng.normal(size=(12, *choices.shape[1:]))
        - 0.3 * np.arange(choices.shape[2])
    )
    totals = np.einsum("cua,dua->cd", choices, losses)
    oracle = totals[(totals + penalty[:, None]).argmin(axis=0), np.arange(12)]
    for criterion, values in (
        (CVaR(0.7), tail_mean(totals, 0.7)),
        (Minimax(), totals.max(axis=1)),
        (MinimaxRegret(), (totals - oracle).max(axis=1)),
    ):
        decision = bd.decide(draws_of(losses), COST, units, criterion=criterion, **options)
        assert_best(decision, assigned, values + penalty)
        chosen = (assigned == decision.actions.to_numpy()).all(axis=1).argmax()
        assert decision.regret["criterion"].iloc[0] == pytest.approx(values[chosen])
    if not budgeted and not penalty.any():
        mixed = bd.decide(
            draws_of(losses), COST, units, criterion=Minimax(randomize=True), **options
        )
        assert mixed.regret["criterion"].iloc[0] == pytest.approx(best_mix(totals), abs=1e-5)


@pytest.mark.parametrize("budgeted", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(
    "rule", [*RULES[:3], Threshold(["a", "b"])], ids=lambda rule: type(rule).__name__
)
def test_criteria_within_bounds_equal_brute_force(rule, seed, budgeted):
    rng, units, assigned, choices, _, options = small(seed, rule, budgeted)
    low = rng.normal(size=choices.shape[1:]) - 0.3 * np.arange(choices.shape[2])
    high = low + rng.exponential(size=low.shape) * (rng.random(low.shape) < 0.8)
    bounds = bd.Bounds(pd.DataFrame(low), pd.DataFrame(high))
    change = choices[:, None] - choices
    regrets = np.maximum(change * low, change * high).sum(axis=(2, 3))
    assert_best(
        bd.decide(bounds, COST, units, criterion=Minimax(), **options),
        assigned,
        (choices * high).sum(axis=(1, 2)),
    )
    assert_best(
        bd.decide(bounds, COST, units, criterion=MinimaxRegret(), **options),
        assigned,
        regrets.max(axis=1),
    )
    if not budgeted:
        mixed = bd.decide(bounds, COST, units, criterion=MinimaxRegret(randomize=True), **options)
        assert mixed.regret.loc["rule", "regret"] == pytest.approx(best_mix(regrets), abs=1e-5)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("rule", [RULES[0], RULES[-1]], ids=["unrestricted", "tree"])
def test_limits_on_tails_equal_brute_force(rule, seed):
    rng, units, assigned, choices, penalty, options = small(seed, rule, False)
    losses = rng.normal(size=(20, *choices.shape[1:])) - 0.4 * np.arange(choices.shape[2])
    spending = rng.gamma(2, size=losses.shape) * np.arange(choices.shape[2])
    totals = np.einsum("cua,dua->cd", choices, losses)
    spent = np.einsum("cua,dua->cd", choices, spending)
    worse = totals - totals[(assigned == 0).all(axis=1).argmax()]
    for limit, kept in (
        (Downside(0.8, at_most=0.05), tail_mean(worse, 0.8) <= 0.05),
        (Overspend(draws_of(spending), per_unit=1.5, level=0.75), tail_mean(spent, 0.75) <= 1.5),
    ):
        decision = bd.decide(draws_of(losses), COST, units, **options | {"constraints": [limit]})
        assert_best(decision, assigned, np.where(kept, totals.mean(axis=1) + penalty, np.inf))
    with pytest.raises(bd.InputError, match="can keep this limit: the worst 10% of draws"):
        bd.decide(
            draws_of(losses), COST, units, **options | {"constraints": [Downside(at_most=-50)]}
        )


def test_randomised_cvar_under_a_capacity_equals_the_linear_program():
    rng = np.random.default_rng(0)
    draws = 200
    units = 60
    effects = rng.normal(-0.3, 1, units) + rng.normal(size=(draws, 3)) @ rng.normal(size=(3, units))
    cost = np.concatenate([np.zeros(units), [1], np.full(draws, 1 / (0.1 * draws))])
    rows = np.vstack(
        [
            np.hstack([effects / units, -np.ones((draws, 1)), -np.eye(draws)]),
            np.arange(len(cost)) < units,
        ]
    )
    exact = optimize.linprog(
        cost,
        rows,
        np.append(np.zeros(draws), 20.5),
        bounds=[(0, 1)] * units + [(None, None)] + [(0, None)] * draws,
    )
    evidence = draws_of(effects[..., None] * [0, 1])
    options = {"constraints": Capacity(1, count=20.5), "criterion": CVaR(0.9)}
    mixed = bd.decide(evidence, COST, randomize=True, **options)
    single = bd.decide(evidence, COST, **options)
    assert mixed.regret["criterion"].iloc[0] == pytest.approx(exact.fun, abs=1e-5)
    assert mixed.probabilities[1].sum() == pytest.approx(20.5, abs=1e-4)
    assert (
        exact.fun - 1e-6
        <= single.regret["criterion"].iloc[0] - single.policy.gap
        <= single.regret["criterion"].iloc[0]
        < 0.95 * exact.fun
    )


def test_partial_identification():
    bounds = bd.Bounds(
        pd.DataFrame({"none": [0], "treat": [-1]}), pd.DataFrame({"treat": [3], "none": [0]})
    )
    mixed = bd.decide(bounds, GAIN, criterion=MinimaxRegret(randomize=True))
    single = bd.decide(bounds, GAIN, criterion=MinimaxRegret())
    assert (
        mixed.probabilities.loc[0, "treat"],
        mixed.regret.loc["rule", "regret"],
    ) == pytest.approx((0.75, 0.75))
    assert (single.actions[0], single.regret.loc["rule", "regret"], single.interval) == (
        "treat",
        1,
        (-1, 3),
    )
    assert bd.decide(bounds, GAIN, criterion=Minimax()).actions[0] == "none"
    two = draws_of(np.array([[[0, -1.0]], [[0, 3.0]]]))
    assert bd.decide(two, GAIN, criterion=MinimaxRegret(), randomize=True).probabilities.loc[
        0, 1
    ] == pytest.approx(0.75)


def test_an_action_that_a_unit_may_not_get_is_not_regretted():
    bounds = bd.Bounds(
        pd.DataFrame({"a": [0], "b": -1, "c": 5}), pd.DataFrame({"a": [0], "b": 3, "c": 9})
    )
    decision = bd.decide(
        bounds,
        GAIN,
        criterion=MinimaxRegret(randomize=True),
        constraints=Eligible("c", lambda u: pd.Series([False])),
    )
    assert decision.probabilities.iloc[0].tolist() == pytest.approx([0.25, 0.75, 0])


def test_manskis_bounds():
    table = pd.DataFrame(
        {
            "arm": list("aaaabbbbbb") * 3,
            "y": [1, 0, 0, np.nan, 1, 1, 1, 0, np.nan, np.nan] * 3,
            "site": 1,
        }
    )
    roles = {"outcome": "y", "action": "arm", "limits": (0, 1), "features": ["site"]}
    free = bd.Bounds.manski(table, **roles)
    trial = bd.Bounds.manski(table, **roles, randomised=True)
    assert [*free.lower.iloc[0], *free.upper.iloc[0]] == pytest.approx([0.1, 0.3, 0.8, 0.9])
    assert [*trial.lower.iloc[0], *trial.upper.iloc[0]] == pytest.approx(
        [1 / 4, 3 / 6, 2 / 4, 5 / 6]
    )
    assert bd.decide(
        trial, GAIN, pd.DataFrame({"site": [1, 1]}), criterion=Minimax()
    ).actions.tolist() == ["b", "b"]


def test_brainards_caution_and_diversification():
    one = bd.Estimate(
        {"b": 1.0},
        {"b": 0.25},
        lambda p, action, units: p["b"] * action,
        np.linspace(0, 2, 21).round(1).tolist(),
    )
    decision = bd.decide(one, bd.losses.Quadratic(1))
    assert (decision.actions[0], decision.regret["risk"].iloc[0]) == (0.8, pytest.approx(0.2))
    mean = pd.Series({"rate": 1.0, "tax": 1.0})
    covariance = pd.DataFrame([[1, 0], [0, 0.5]], ["tax", "rate"], ["tax", "rate"])
    mixes = {f"{r:g}, {t:g}": (r, t) for r, t in product(np.arange(0, 1.01, 0.125), repeat=2)}
    two = bd.Estimate(
        mean,
        covariance,
        lambda p, action, units: p["rate"] * action[0] + p["tax"] * action[1],
        mixes,
    )
    exact = np.linalg.solve(np.diag([0.5, 1]) + 1, [1, 1])
    assert mixes[bd.decide(two, bd.losses.Quadratic(1)).actions[0]] == pytest.approx(exact)


def test_a_published_estimate_under_each_criterion(tmp_path):
    estimate = bd.Estimate({"none": 0.0, "treat": 1.5}, {"treat": 1.0})
    contrast = bd.compare_criteria(estimate, GAIN)
    assert contrast.to_frame()["share treat"].to_dict() == {
        "Bayes": 1,
        "CVaR 0.8": 1,
        "CVaR 0.95": 0,
        "Minimax": 0,
        "MinimaxRegret": 1,
    }
    assert contrast.values.loc["Bayes"].tolist() == pytest.approx(
        [
            -1.5,
            -1.5 + stats.norm.pdf(0.841621) / 0.2,
            -1.5 + stats.norm.pdf(1.644854) / 0.05,
            0.459964,
            0.459964,
        ],
        abs=0.01,
    )
    assert (np.diag(contrast.values) <= contrast.values.min() + 1e-9).all()
    bd.report(contrast.decisions["Minimax"], tmp_path / "r.html", studies=[contrast])


def test_several_priors_are_scenarios(posterior, data):
    priors = {
        "open": posterior,
        "sceptical": fit(data, effect_prior=bd.EffectPrior("treated", -0.2, 0.2), draws=200),
    }
    loss = bd.losses.ExponentialUtility(value=1, risk_aversion=0.3, cost={"treated": 0.5})
    units = data.head(9)
    risks = np.array([bd.decide(prior, loss, units).risk for prior in priors.values()])
    assigned = np.array(list(product((0, 1), repeat=9)))
    totals = risks[:, np.arange(9), assigned].mean(axis=2).T
    decision = bd.decide(priors, loss, units, criterion=MinimaxRegret())
    assert decision.regret["criterion"].iloc[0] == pytest.approx(
        (totals - totals.min(axis=0)).max(axis=1).min()
    )


def test_a_study_reruns_the_criterion(posterior, data):
    decision = bd.decide(
        posterior.thinned(200),
        bd.losses.NetBenefit(1, cost={"treated": 0.5}),
        data.head(30),
        criterion=CVaR(0.9),
    )
    dearer = bd.decide(
        decision.evidence,
        bd.losses.NetBenefit(1, cost={"treated": 1}),
        data.head(30),
        criterion=CVaR(0.9),
    )
    study = bd.studies.loss_sensitivity(decision, {"dearer": dearer.loss})
    assert study.changed["dearer"] == pytest.approx((dearer.actions != decision.actions).mean())
    with pytest.raises(bd.InputError, match="Decide again"):
        decision.policy.predict(data.tail(30).reset_index(drop=True))


def test_the_worst_weights_equal_a_linear_program():
    rng = np.random.default_rng(0)
    harm = rng.normal(size=30)
    arm = rng.integers(3, size=30)
    weight = rng.uniform(1, 2, 30)
    inverse = 1 / rng.uniform(0.1, 1, 30)
    totals = weight * (arm == np.arange(3)[:, None])
    ends = 1 + np.outer(inverse - 1, [1 / 2.5, 2.5])
    exact = optimize.linprog(-weight * harm, A_eq=totals, b_eq=totals @ inverse, bounds=ends)
    assert worst_inverse_propensities(harm, arm, weight, inverse, 2.5) == pytest.approx(exact.x)


def confounded(rows, seed=0):
    """The hardy get treated, which makes a treatment that harms most units look as if it helped all."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, rows)
    hardy = rng.random(rows) < 0.5
    treated = rng.random(rows) < special.expit(2 * hardy - 1)
    effect = np.where(x > 0.7, 3, -0.8)
    table = pd.DataFrame(
        {
            "x": x.round(2),
            "arm": 1 * treated,
            "y": 3 * hardy + treated * effect + rng.normal(0, 0.5, rows),
        }
    )
    return bd.Logs(table, outcome="y", action="arm", features=["x"]), effect


@pytest.mark.parametrize("budgeted", [False, True])
def test_the_robust_rule_equals_brute_force(budgeted):
    logs, _ = confounded(40)
    units = logs.sample.units
    options = {"rule": Threshold("x"), "constraints": [Capacity(1, count=4)] * budgeted}
    decision = bd.decide(logs, GAIN, criterion=Confounding(1.5), **options)
    sides = [(units["x"] <= cut) ^ flip for cut in units["x"].unique() for flip in (False, True)]
    values = [decision.value(1 * side) for side in sides if not budgeted or side.sum() <= 4]
    assert (decision.value(decision.policy), decision.policy.status) == (
        pytest.approx(min(values), abs=1e-6),
        "optimal",
    )


def test_the_robust_rule_avoids_the_harm_that_the_naive_one_does(tmp_path):
    logs, effect = confounded(2000)
    naive, ordinary, robust = (
        bd.decide(logs, GAIN, rule=Threshold("x"), criterion=c)
        for c in (Bayes(), Confounding(1), Confounding(np.e))
    )
    assert (effect @ naive.actions) < 0 < 0.95 * effect.clip(0).sum() < (effect @ robust.actions)
    assert ordinary.actions.equals(naive.actions) and ordinary.value(naive.policy) == pytest.approx(
        -naive.gain
    )
    result = bd.evaluate(1, logs, GAIN, baseline=0)
    bounds = result.under_confounding([1, 1.5, np.e])
    table = bounds.to_frame()
    assert table.loc[1].tolist() == pytest.approx([result.gain, result.gain, *result.interval])
    assert (np.diff(table["gain_low"]) < 0).all() and (np.diff(table["gain_high"]) > 0).all()
    # This confounder is the worst that the last bound allows, so the truth lies on it but for sampling error.
    assert table["interval_low"].iloc[-1] < effect.mean() < table["gain_low"].iloc[1]
    assert result.under_confounding(bounds.vanishes_at).to_frame()["gain_low"].iloc[
        0
    ] == pytest.approx(0, abs=1e-4)
    bd.report(robust, tmp_path / "r.html", studies=[bounds])


def test_the_wrong_evidence_is_refused_with_what_would_work(posterior):
    low, high = pd.DataFrame({"a": [0, 0], "b": [1, 4]}), pd.DataFrame({"a": [0, 0], "b": [2, 3]})
    bounds = bd.Bounds(low, low + 1)
    for call, message in (
        (lambda: bd.Bounds(low, high), r"'b' is above its upper bound in 1 row \(row 1"),
        (lambda: bd.decide(bounds, GAIN), "Bayes needs .* not Bounds.*Minimax or MinimaxRegret"),
        (lambda: bd.decide(bounds, bd.losses.Quadratic(0), criterion=Minimax()), "linear loss"),
        (
            lambda: bd.decide(posterior, LOSS, criterion=Minimax()),
            "dict of posteriors.*Bayes or CVaR",
        ),
        (
            lambda: bd.decide([posterior, posterior], LOSS, criterion=CVaR()),
            "Minimax or MinimaxRegret",
        ),
        (lambda: bd.decide(posterior, LOSS, criterion=Confounding(2)), "needs Logs"),
        (lambda: bd.decide(confounded(50)[0], GAIN, criterion=CVaR()), "Bayes or Confounding"),
        (lambda: bd.solve(low, constraints=Downside()), "needs draws"),
        (lambda: bd.Estimate({"a": 0, "b": 1}, [[1, 2], [2, 1]]), "no negative variance"),
        (lambda: CVaR(90), "such as 0.9"),
        (lambda: Confounding(0.5), "at least 1"),
    ):
        with pytest.raises(bd.InputError, match=message):
            call()
