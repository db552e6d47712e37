"""Policies as users meet them: their words, their exports, their status, and decisions that use them."""

import _thread
import subprocess
import sys
import threading

import duckdb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from simulations import LOSS, codes, fit, trial
from test_solvers import from_sql

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity, Eligible, Floor, OutcomeLimit, Parity
from bayesdecide.rules import Constant, Linear, Quadrant, Threshold, Tree
from bayesdecide.solvers.driver import Solution


def gains(values):
    return pd.DataFrame({"none": 0.0, "treat": -np.asarray(values, float)})


def noise(rows, features, seed=0):
    rng = np.random.default_rng(seed)
    return gains(rng.normal(size=rows)), pd.DataFrame(rng.normal(size=(rows, features))).add_prefix(
        "x"
    )


def test_room_for_three():
    policy = bd.solve(gains(range(10, 0, -1)), constraints=[Capacity("treat", count=3)])
    assert (-10 * policy.risk, policy.status) == (pytest.approx(27), "optimal")
    assert policy.limits.iloc[0][["use", "limit"]].tolist() == [3, 3]
    assert 7 - 1e-6 <= policy.limits["price"].iloc[0] <= 8 + 1e-6


def test_the_lectures_tree(public_data):
    table = pd.read_csv(public_data / "trees" / "lecture.csv")
    policy = bd.solve(-table.filter(like="reward"), table.filter(like="X"), rule=Tree(2))
    assert -len(table) * policy.risk == pytest.approx(330.806066, abs=1e-5)
    assert str(policy).count("X1") == 2 and "X1 ≤ -0.56 and X3 > -0.88" in str(policy)
    assert "X1 > -0.56 (or missing) and X2 ≤ -0.72" in str(policy)


@pytest.fixture(scope="module")
def awkward():
    rng, rows = np.random.default_rng(0), 300
    units = pd.DataFrame(
        {
            'a "b"; --': np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "single": rng.normal(size=rows).astype(np.float32),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=rows), "D"),
            "flag": rng.random(rows) < 0.5,
            "said": rng.choice(["yes", "No"], rows),
            "digits": rng.integers(30, size=rows).astype(str),
            "town": rng.choice(np.array(["O'Hare", "$x$", "<b>", "", None], object), rows),
        }
    )
    return units, pd.DataFrame(rng.normal(size=(rows, 3)), columns=["it's", "=1+1", "$a$"])


@pytest.mark.parametrize("column", range(7))
def test_every_kind_of_column_exports_to_the_same_actions(awkward, column, tmp_path):
    units, losses = awkward
    name = units.columns[column]
    marked = pd.factorize(units[name], sort=True)[0]
    losses = losses + 3 * np.outer(np.sign(marked - marked.mean()), [1, 0, -1])
    for rule in (Threshold(name), Quadrant([name, "single"]), *[Linear([name])] * (name != "day")):
        policy = bd.solve(losses, units, rule=rule)
        actions = policy.predict(units).tolist()
        assert len(set(actions)) > 1 and name in str(policy)
        assert from_sql(policy, units) == actions
        assert (
            duckdb.sql(f"SELECT {policy.to_sql()} AS action FROM units").df()["action"].tolist()
            == actions
        )
        bd.save(policy, tmp_path / "rule.json")
        assert (
            bd.load(tmp_path / "rule.json").predict(units[units.columns[::-1]]).tolist() == actions
        )
    bd.plot(policy).figure.canvas.draw()
    assert "<b>" not in bd.report(policy, tmp_path / "rule.html").read_text()


def test_a_saved_rule_applies_without_the_heavy_libraries(tmp_path):
    losses, units = noise(50, 2)
    bd.save(
        bd.solve(losses, units, rule=Tree(2), constraints=[Capacity("treat", share=0.3)]),
        tmp_path / "r.json",
    )
    script = (
        f"import sys, pandas, bayesdecide; rule = bayesdecide.load({str(tmp_path / 'r.json')!r});"
        "print(rule.apply(pandas.DataFrame({'x0': [0.0], 'x1': [1.0]})).limits.shape[0],"
        "{'pymc', 'numba', 'scipy', 'xarray', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        "1",
        "set()",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-30], "damaged"),
        (lambda text: text.replace('"format": 2', '"format": 99'), "newer"),
        (lambda text: text.replace('"Compare"', '"system"'), "damaged"),
        (lambda text: '{"a": 1}', "not a rule"),
    ],
)
def test_a_damaged_rule_is_refused(change, message):
    text = bd.solve(*noise(50, 1), rule=Threshold()).to_json()
    with pytest.raises(bd.InputError, match=message):
        bd.Policy.from_json(change(text))


def test_splits_that_change_nothing_are_left_out():
    units = pd.DataFrame({"age": [20, 30, 40, 50], "size": [1, 2, 1, 2]})
    assert (
        str(bd.solve(gains([1, 2, -1, -3]), units, rule=Tree(3)))
        == "Give 'treat' if age ≤ 30.\nOtherwise give 'none'."
    )
    assert (
        str(bd.solve(gains([0, 0, 0, 0]), units, rule=Tree(3), baseline="treat"))
        == "Give everyone 'treat'."
    )


def test_new_units_report_their_use_and_what_is_new_about_them():
    units = pd.DataFrame({"site": list("aabbcc"), "age": [1.0, 2, 3, 4, 5, 6]})
    policy = bd.solve(
        gains([3, 3, 1, 1, -1, -1]), units, rule=Tree(1), constraints=Capacity("treat", share=0.4)
    )
    applied = policy.apply(pd.DataFrame({"site": ["a", "a", "z"], "age": [1, 1, None]}))
    assert applied.limits.iloc[0].tolist() == [pytest.approx(2 / 3), 0.4, False]
    assert applied.to_frame()["supported"].tolist() == [True, True, False]
    with pytest.raises(bd.InputError, match="'site' is not in the table"):
        policy.predict(units[["age"]])


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_order_and_scale_change_nothing(scale):
    (losses, units), weights = noise(200, 3), pd.Series(np.linspace(1, 2, 200))
    for rule in (None, Tree(2), Quadrant()):
        one = bd.solve(
            losses,
            units,
            rule=rule,
            weights=weights,
            constraints=Budget(total=30, cost={"treat": 1}),
        )
        budget = Budget(total=30 * scale, cost={"treat": scale})
        other = bd.solve(
            (losses[["treat", "none"]] + 1e4) * scale,
            units[::-1],
            rule=rule,
            weights=1000 * weights[::-1],
            constraints=budget,
        )
        assert one.actions.equals(other.actions) and other.status == "optimal"


def test_a_reduced_search_is_never_called_optimal():
    losses, units = noise(500, 3)
    exact, binned = (bd.solve(losses, units, rule=Tree(2, bins=bins)) for bins in (None, 8))
    assert (exact.status, binned.status) == ("optimal", "heuristic")
    assert binned.risk - binned.gap <= exact.risk < binned.risk
    units["kind"] = pd.Categorical(np.arange(500) % 40)
    assert bd.solve(losses, units, rule=Tree(2)).status == "heuristic"
    stump = bd.solve(losses, units, rule=Threshold("kind"))
    assert (stump.status, stump.risk) == (
        "optimal",
        pytest.approx(losses.groupby(np.arange(500) % 40).sum().min(axis=1).sum() / 500),
    )


@pytest.mark.parametrize("rule", [Tree(3), Linear()], ids=["tree", "linear"])
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_stopped_search_returns_the_best_so_far(rule, by_hand):
    losses, units = noise(*((4000, 25) if isinstance(rule, Tree) else (400, 4)))
    shallow = bd.solve(
        losses, units, rule=Tree(2) if isinstance(rule, Tree) else Linear(["x0", "x1"])
    )
    if by_hand:
        threading.Timer(1.0, _thread.interrupt_main).start()
    policy = bd.solve(losses, units, rule=rule, time_limit=None if by_hand else 1.0, progress=False)
    assert policy.status == "bounded" and policy.gap > 0
    assert policy.risk <= shallow.risk


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"constraints": [Capacity("train", count=1)]},
            "'train', but the actions are 'none', 'treat'",
        ),
        ({"constraints": [Budget(total=5)]}, "needs costs"),
        (
            {"constraints": [Budget(total=5, cost={"none": 1, "treat": 2})]},
            "can keep this limit: the cost is at most 5",
        ),
        (
            {
                "constraints": [
                    Capacity("treat", count=5),
                    Capacity("none", share=1),
                    Floor("treat", share=0.5),
                ]
            },
            "together: at most 5 units get 'treat'; at least 50% of units get 'treat'.$",
        ),
        (
            {
                "rule": Constant(),
                "constraints": [Capacity("treat", count=5), Floor("treat", count=1)],
            },
            "No Constant rule",
        ),
        ({"constraints": [Eligible("none", {"x0": slice(0, None)})]}, "must be open to everyone"),
        ({"constraints": [Parity("treat", "x0", 0.1)]}, "up to 10 groups"),
        ({"constraints": ["budget"]}, "bayesdecide.constraints"),
        ({"rule": Tree(5)}, "would take about .* hours.*time_limit"),
        ({"rule": Tree(2, features=["age"])}, "'age' is not in the table"),
        ({"rule": Tree(2, min_leaf=9000)}, "No leaf can"),
        ({"rule": Tree(2, min_per_action=2)}, "logged="),
        ({"rule": "tree"}, "bayesdecide.rules"),
        ({"baseline": "wait"}, "not one of the actions"),
    ],
)
def test_an_impossible_request_is_refused(options, message):
    with pytest.raises(bd.InputError, match=message):
        bd.solve(*noise(5000, 10), **options)


def test_faulty_tables_and_arguments_are_refused():
    losses, units = noise(20, 1)
    with pytest.raises(bd.InputError, match=r"'treat' is missing in 1 row \(row 3"):
        bd.solve(losses.assign(treat=losses["treat"].drop(3)))
    with pytest.raises(bd.InputError, match="cover every unit"):
        bd.solve(losses, units.set_axis(range(5, 25)), rule=Tree(1))
    with pytest.raises(bd.InputError, match="exactly one of share= and count="):
        Capacity("treat")
    with pytest.raises(bd.InputError, match="from 0 to 1, not 30"):
        Capacity("treat", share=30)


def test_the_check_after_a_solve_catches_a_faulty_solver(monkeypatch):
    faulty = Solution([(1.0, None, np.ones(4, int))], "optimal", 0.0, np.zeros(1), None)
    monkeypatch.setattr("bayesdecide.solvers.solve.solve_problem", lambda *arguments: faulty)
    with pytest.raises(RuntimeError, match="breaks a limit"):
        bd.solve(gains([1, 2, 3, 4]), constraints=[Capacity("treat", count=2)])


def test_a_decision_solves_its_own_risks(posterior, data):
    options = {
        "rule": Tree(2, features=["age", "score"], min_per_action=5),
        "constraints": [Budget(per_unit=0.1)],
    }
    decision = bd.decide(posterior, LOSS, **options)
    risks, budget = decision.risk.to_pandas(), Budget(per_unit=0.1, cost={"treated": 0.5})
    policy = bd.solve(risks, data, rule=options["rule"], constraints=budget, logged="arm")
    free = bd.solve(risks, constraints=budget)
    assert (
        decision.actions.tolist()
        == policy.actions.tolist()
        == decision.policy.predict(data).tolist()
    )
    assert decision.cost_of_simplicity == pytest.approx(policy.risk - free.risk)
    table = decision.regret
    assert (
        table.loc[["bayes", "plug_in", "control"], "feasible"].all()
        and not table.loc["treated", "feasible"]
    )
    assert table.loc["plug_in", "excess"] >= 0 == table.loc["plug_in_mean", "excess"]
    assert str(decision.policy) in str(decision)
    dearer = bd.studies.loss_sensitivity(decision, cost=[0.25, 1.0])
    assert (dearer.changed > 0.09).all() and codes(dearer) == ["infeasible"]


def test_prices_carry_a_limit_to_new_units(posterior, data):
    decision = bd.decide(
        posterior,
        LOSS,
        constraints=[Capacity("treated", share=0.2), Parity("treated", "site", 0.02)],
    )
    assert decision.policy.predict(data[::-1]).equals(decision.actions[::-1])
    fresh = trial(3000, seed=7)
    applied = decision.policy.apply(fresh)
    assert applied.limits["use"].iloc[0] == pytest.approx(0.2, abs=0.04)
    assert decision.policy.predict(fresh.iloc[[5]]).iloc[0] == applied.actions.iloc[5]


def test_units_that_all_tie_share_a_capacity(data):
    decision = bd.decide(
        fit(data, features=[]), bd.losses.NetBenefit(1), constraints=Capacity("treated", share=0.25)
    )
    assert decision.counts["treated"] == 150
    assert (
        decision.policy.predict(pd.DataFrame(index=range(1000, 5000))) == "treated"
    ).mean() == pytest.approx(0.25, abs=0.03)


def test_stability_counts_the_draws_that_agree():
    benefit = np.array([[1.0, 3.0]] * 30 + [[4.0, 3.0]] * 10)
    draws = xr.DataArray(
        benefit[..., None] * [0, 1], {"action": ["a", "b"]}, ("draw", "unit", "action")
    )
    decision = bd.decide(
        bd.Draws(expected=draws), bd.losses.NetBenefit(1), constraints=Capacity("b", count=1)
    )
    assert (decision.stability.share, decision.stability.regret) == pytest.approx(
        (0.75, 0.25 * 1 / 2)
    )


def test_a_side_effect_is_held_to_its_limit(data):
    table = data.assign(harm=(data["arm"] == "treated") * data["age"] / 40 + np.sin(np.arange(600)))
    both = fit(table, outcome=["y", "harm"], family="normal")
    loss = bd.losses.NetBenefit({"y": 1, "harm": 0})
    decision = bd.decide(both, loss, constraints=[OutcomeLimit("harm", at_most=0.2)])
    harm = both["harm"].expected_outcome().mean(["chain", "draw"]).to_pandas()
    assert np.where(
        decision.actions == "treated", harm["treated"], harm["control"]
    ).mean() == pytest.approx(0.2, abs=0.003)
    alone = bd.decide(
        both["y"], bd.losses.NetBenefit(1), constraints=[OutcomeLimit(both["harm"], at_most=0.2)]
    )
    assert (alone.actions == decision.actions).mean() > 0.99


def test_a_rule_keeps_out_of_unsupported_regions():
    table = trial(1200)
    table = table[(table["arm"] == "control") | (table["score"] < 1)]
    decision = bd.decide(fit(table), LOSS, rule=Tree(2, features=["score"]))
    treated = table["score"][decision.actions == "treated"]
    assert treated.max() < 1 and len(treated) > 200


def test_the_gain_curve_equals_the_relaxation_at_every_budget():
    from scipy import optimize

    rng = np.random.default_rng(0)
    losses, cost = rng.normal(size=(40, 4)), rng.integers(0, 5, size=(40, 4)) * (np.arange(4) > 0)
    curve = bd.gain_curve(pd.DataFrame(losses), pd.DataFrame(cost))
    once = np.kron(np.eye(40), np.ones(4))
    for budget in (0, 0.13, 0.5, 1.2, 9):
        relaxed = optimize.linprog(losses.ravel(), [cost.ravel()], [40 * budget], once, np.ones(40))
        assert curve.at(budget) == pytest.approx(losses[:, 0].mean() - relaxed.fun / 40)


def test_the_gain_curves_band_is_that_of_a_decision_at_the_budget(posterior):
    table = bd.gain_curve(bd.decide(posterior, LOSS)).to_frame()
    for spend, row in table.iloc[[30, -1]].iterrows():
        decision = bd.decide(posterior, LOSS, constraints=Budget(per_unit=spend))
        assert row[["gain", "gain_low", "gain_high"]].tolist() == pytest.approx(
            [decision.gain, *decision.interval]
        )
        assert row["share treated"] == pytest.approx((decision.actions == "treated").mean())
