"""Every rule class under every constraint, against brute force."""

import os
import sqlite3
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from brute_force import assignments
from numba.core import caching

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity, Eligible, Floor, OutcomeLimit, Parity
from bayesdecide.rules import Constant, Linear, Quadrant, Threshold, Tree, Unrestricted
from bayesdecide.runtime.compiling import compilers
from bayesdecide.solvers.searches.trees.splits import Splitter

SEEDS = int(os.environ.get("SOLVER_SEEDS", 3))
RULES = {
    "unrestricted": Unrestricted(),
    "constant": Constant(),
    "threshold": Threshold(["a", "patchy", "kind"]),
    "quadrant": Quadrant(["a", "patchy", "kind"]),
    "linear": Linear(["a", "patchy"]),
    "linear in three": Linear(["a", "b", "flag"]),
    "tree": Tree(2, features=["a", "patchy", "kind"]),
    "tree with minimums": Tree(2, features=["b", "patchy", "kind"], min_leaf=2, min_per_action=0),
    "tree by logged action": Tree(2, features=["a", "b"], min_per_action=1),
    "deep tree with a penalty": Tree(3, features=["a", "patchy"], penalty=0.08),
}


class Case(NamedTuple):
    losses: pd.DataFrame
    units: pd.DataFrame
    side_effects: pd.DataFrame


def case_of(seed):
    """Odd seeds have three actions, and every third has tied losses."""
    rng = np.random.default_rng(seed)
    actions = 2 + seed % 2
    rows = 12 if actions == 2 else 8
    units = pd.DataFrame(
        {
            "a": rng.integers(4, size=rows),
            "b": rng.integers(3, size=rows),
            "flag": rng.random(rows) < 0.5,
            "patchy": np.where(rng.random(rows) < 0.25, np.nan, rng.integers(4, size=rows)),
            "kind": rng.choice(np.array(["p", "q", "r", "s", None], object), rows),
            "group": rng.permutation(rows) % (2 + (seed % 4 == 0)),
            "price": rng.choice([0, 1.0, 2.5, rng.random()], rows),
            "weight": rng.choice([0.5, 1, 3 * rng.random()], rows),
            "logged": rng.permutation(rows) % actions,
        },
        index=rng.permutation(rows) + 100,
    )
    losses = rng.normal(size=(rows, actions)) - 0.4 * np.arange(actions)
    if seed % 3 == 0:
        losses = losses.round()
    side_effects = rng.random((rows, actions)) * np.arange(actions)
    return Case(
        losses=pd.DataFrame(losses, units.index),
        units=units,
        side_effects=pd.DataFrame(side_effects, units.index),
    )


def limits_of(case, received):
    """Return each constraint, and which of the (assignment, unit) actions keep it."""
    units = case.units
    weight = units["weight"].to_numpy() / units["weight"].sum()
    groups = units["group"].to_numpy()
    treated = received == 1
    shares = np.array(
        [
            treated[:, groups == g] @ weight[groups == g] / weight[groups == g].sum()
            for g in set(groups)
        ]
    )
    cost = {1: "price"} | ({2: 1.5} if 2 in case.losses else {})
    spent = treated * units["price"].to_numpy() + (received == 2) * 1.5
    side = case.side_effects.to_numpy()[np.arange(len(units)), received] @ weight
    return {
        "count": (Capacity(1, count=3), treated.sum(axis=1) <= 3),
        "share": (
            Capacity([1, len(case.losses.columns) - 1], share=0.4),
            (received > 0) @ weight <= 0.4 + 1e-12,
        ),
        "total": (Budget(total=3.5, cost=cost), spent.sum(axis=1) <= 3.5 + 1e-12),
        "per unit": (Budget(per_unit=0.3, cost=cost), spent @ weight <= 0.3 + 1e-12),
        "floor": (Floor(1, share=0.7, group={"group": 1}), shares[1] >= 0.7 - 1e-12),
        "parity": (Parity(1, by="group", gap=0.15), np.ptp(shares, axis=0) <= 0.15 + 1e-12),
        "side effect": (OutcomeLimit(case.side_effects, at_most=0.2), side <= 0.2),
        "eligible": (Eligible(1, {"b": slice(1, None)}), np.ones(len(received), bool)),
    }


COMBINATIONS = [
    (),
    ("count",),
    ("share",),
    ("total",),
    ("per unit",),
    ("floor",),
    ("parity",),
    ("side effect",),
    ("eligible",),
    ("total", "parity"),
    ("count", "floor", "eligible"),
]


def from_sql(policy, units):
    with sqlite3.connect(":memory:") as database:
        units.to_sql("units", database, index=False)
        return [row[0] for row in database.execute(f"SELECT {policy.to_sql()} FROM units")]


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", RULES)
def test_each_class_with_each_constraint_equals_brute_force(name, seed, monkeypatch):
    by_pair_sums = seed % 4 >= 2
    monkeypatch.setattr(
        Splitter, "_prefers_pair_sums", lambda self, n_rows, depth: by_pair_sums and depth < 4
    )
    case = case_of(seed)
    rule = RULES[name]
    units = case.units
    weight = units["weight"] / units["weight"].sum()
    named, n_leaves = assignments(rule, units, case.losses.shape[1], units["logged"].to_numpy())
    is_ineligible = (named == 1) & (units["b"] < 1).to_numpy()
    for combination in COMBINATIONS:
        received = np.where(is_ineligible, 0, named) if "eligible" in combination else named
        limits = limits_of(case, received)
        constraints = []
        feasible = np.ones(len(received), bool)
        for constraint, keeps_it in (limits[limit] for limit in combination):
            constraints.append(constraint)
            feasible &= keeps_it
        options = {"constraints": constraints, "weights": "weight", "logged": "logged"}
        if not feasible.any():
            with pytest.raises(bd.InputError, match="can keep"):
                bd.solve(case.losses, units, rule=rule, **options)
            continue

        policy = bd.solve(case.losses, units, rule=rule, **options)
        actions = policy.predict(units)
        risks = case.losses.to_numpy()[np.arange(len(units)), received] @ weight
        values = risks + getattr(rule, "penalty", 0) * n_leaves
        same = feasible & (received == actions.to_numpy()).all(axis=1)
        assert same.any(), combination
        assert values[same].min() == pytest.approx(values[feasible].min()), combination
        assert policy.status == "optimal", combination
        assert policy.risk == pytest.approx(risks[same][0]), combination
        if name != "unrestricted":
            assert from_sql(policy, units) == actions.tolist()
            assert bd.Policy.from_json(policy.to_json()).predict(units).equals(actions)


def best_of_depth_two(x, losses, min_leaf=1):
    """Try every pair of thresholds."""

    def stump(rows):
        best = losses[rows].sum(axis=0).min()
        for values in x[rows].T:
            order = np.argsort(values)
            left = losses[rows][order].cumsum(axis=0)
            costs = (left.min(axis=1) + (left[-1] - left).min(axis=1))[:-1]
            sizes = np.arange(1, len(order))
            best = costs[
                (np.diff(values[order]) > 0) & (np.minimum(sizes, sizes[::-1]) >= min_leaf)
            ].min(initial=best)
        return best

    cuts = [values <= value for values in x.T for value in np.unique(values)[:-1]]
    return min(
        stump(cut) + stump(~cut) for cut in cuts if min_leaf <= cut.sum() <= len(x) - min_leaf
    )


@pytest.mark.parametrize(("actions", "min_leaf"), [(2, 1), (3, 1), (7, 1), (2, 40), (5, 12)])
def test_sweeps_prune_nothing_that_matters(actions, min_leaf):
    rng = np.random.default_rng(actions + min_leaf)
    x = np.column_stack(
        [rng.normal(size=(400, 2)), rng.integers(5, size=400), rng.normal(size=400).round(1)]
    )
    losses = rng.normal(size=(400, actions))
    policy = bd.solve(pd.DataFrame(losses), pd.DataFrame(x), rule=Tree(2, min_leaf=min_leaf))
    assert 400 * policy.risk == pytest.approx(best_of_depth_two(x, losses, min_leaf))


@pytest.mark.parametrize(
    ("rule", "limits"),
    [
        (Tree(3), []),
        (Tree(3, min_leaf=25, penalty=0.004), []),
        (Tree(2), [Capacity(1, share=0.2)]),
        (Tree(3), [Budget(per_unit=0.25, cost={1: 1, 2: 2})]),
    ],
    ids=str,
)
def test_sums_of_pairs_and_sweeps_agree(rule, limits, monkeypatch):
    rng = np.random.default_rng(0)
    units = pd.DataFrame(rng.integers([2, 6, 9], size=(300, 3))).assign(
        kind=rng.choice(list("pqrst"), 300)
    )
    losses = pd.DataFrame(rng.normal(size=(300, 3)))
    risks = []
    for by_pair_sums in (False, True):
        monkeypatch.setattr(
            Splitter, "_prefers_pair_sums", lambda self, rows, depth, answer=by_pair_sums: answer
        )
        policy = bd.solve(losses, units, rule=rule, constraints=limits)
        risks.append(policy.risk + rule.penalty * len(policy.to_frame()))
        assert policy.status == "optimal"
    assert risks[0] == pytest.approx(risks[1])


@pytest.mark.parametrize("limits", [[], [Capacity(1, count=30)]])
def test_the_line_equals_the_best_through_any_two_points(limits):
    rng = np.random.default_rng(1)
    x = rng.lognormal(size=(120, 2)) * [1, 1e4]
    gain = rng.normal(0.2, 1, size=120)
    one, other = np.nonzero(~np.eye(120, dtype=bool))
    edge = (x[other] - x[one])[:, None]
    offset = x - x[one, None]
    left = edge[..., 0] * offset[..., 1] - edge[..., 1] * offset[..., 0] > 0
    best = 0
    for ends in ([], [one], [other], [one, other]):
        fits = left.sum(axis=1) + len(ends) <= (30 if limits else 120)
        best = (left @ gain + sum(gain[end] for end in ends))[fits].max(initial=best)
    policy = bd.solve(
        pd.DataFrame({0: 0.0, 1: -gain}), pd.DataFrame(x), rule=Linear(), constraints=limits
    )
    assert -120 * policy.risk == pytest.approx(best)


def test_a_large_budget_is_within_its_stated_gap_of_the_relaxation():
    from scipy import optimize, sparse

    rng = np.random.default_rng(2)
    rows = 3000
    losses = -rng.gamma(2, size=(rows, 4)) * np.arange(4)
    cost = rng.gamma(3, size=(rows, 4)) * np.arange(4)
    policy = bd.solve(
        pd.DataFrame(losses), constraints=[Budget(per_unit=1.0, cost=pd.DataFrame(cost))]
    )
    once = sparse.kron(sparse.eye(rows), np.ones((1, 4)))
    relaxed = optimize.linprog(losses.ravel(), [cost.ravel()], [rows], once, np.ones(rows))
    assert policy.risk - policy.gap >= relaxed.fun / rows - 1e-9
    assert policy.risk == pytest.approx(relaxed.fun / rows, rel=1e-5)
    assert policy.limits["price"].iloc[0] == pytest.approx(-relaxed.ineqlin.marginals[0], rel=1e-4)


def test_a_kernel_compiles_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    kernel, _ = compilers([])
    assert kernel(lambda x: 2 * x)(21) == 42
