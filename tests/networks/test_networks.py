"""Networks, against enumeration, brute force and simulation."""

import os
from itertools import combinations, product
from types import SimpleNamespace

import networkx
import numpy as np
import pandas as pd
import pytest
from brute_force import assignments
from scipy import sparse

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity, Eligible
from bayesdecide.constraints.base import Population
from bayesdecide.data.features import recognise
from bayesdecide.datasets import spillovers
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.networks import (
    Clustered,
    Complete,
    Guarantee,
    Network,
    NetworkLogs,
    NetworkPosterior,
)
from bayesdecide.networks.coupled import CoupledLoss
from bayesdecide.networks.dependence import Dependence
from bayesdecide.networks.scores import score_table
from bayesdecide.networks.search import solve_coupled
from bayesdecide.rules import Constant, Linear, Quadrant, Threshold, Tree, Unrestricted
from bayesdecide.solvers.driver import SolverOptions
from bayesdecide.solvers.search_problem import SearchProblem

SEEDS = int(os.environ.get("SOLVER_SEEDS", 2))
GAIN = bd.losses.NetBenefit(1)
EDGES = pd.DataFrame([("a", "b"), ("b", "c"), ("b", "d"), ("c", "d"), ("d", "e")])
UNITS = pd.DataFrame(
    {"p": [0.1, 0.5, 0.7, 0.3, 0.9, 0.4], "site": [0, 0, 1, 2, 1, 2]}, list("abcdef")
)


def ring(size, reach=1):
    unit = np.tile(np.arange(size), reach)
    return pd.DataFrame(
        {"one": unit, "other": (unit + np.repeat(np.arange(1, reach + 1), size)) % size}
    )


def solved(graph, cost, rule=None, constraints=(), units=None):
    units = pd.DataFrame(index=range(len(graph))) if units is None else units
    task = SearchProblem.of(
        rule or Unrestricted(), constraints, Population(units, (0, 1), np.ones(len(graph)), 0)
    )
    return solve_coupled(task, CoupledLoss(graph, cost), SolverOptions())


def test_every_form_of_the_edges_gives_the_same_exposure():
    treated = pd.Series([1, 0, 1, 1, 0, 1], UNITS.index)
    graph = networkx.Graph(EDGES.to_numpy().tolist())
    untidy = pd.concat([EDGES, pd.DataFrame([("b", "a"), ("a", "a"), ("c", "d")])])
    matrix = Network(networkx.to_scipy_sparse_array(graph, list("edcba")), units=list("edcba"))
    for network in (Network(EDGES), Network(untidy), Network(graph), matrix):
        assert network.exposure(treated).tolist() == [0, 3, 1, 1, 1, 0]
    assert Network(networkx.DiGraph(EDGES.to_numpy().tolist())).exposure(treated).tolist() == [
        0,
        2,
        1,
        0,
        0,
        0,
    ]
    for exposure, expected in (
        ("share", [0, 1, 1 / 2, 1 / 3, 1, 0]),
        ("any", [0, 1, 1, 1, 1, 0]),
        (2, [0, 1, 0, 0, 0, 0]),
        (0.5, [0, 1, 1, 0, 1, 0]),
        (lambda t, k: k - t, [1, 0, 1, 2, 0, 0]),
    ):
        assert Network(EDGES, exposure=exposure).exposure(treated).tolist() == pytest.approx(
            expected
        )


def test_bad_networks_are_refused_with_the_cause():
    table = UNITS.assign(arm=list("xyxyxy"), y=range(6))
    roles = {"outcome": "y", "action": "arm", "features": []}
    for call, message in (
        (lambda: Network(EDGES).over(UNITS.index.drop("e")), "not in the table's index: 'e'"),
        (lambda: Network(EDGES).over(UNITS.index.repeat(2)), "one row per unit"),
        (lambda: Network(EDGES.assign(w=1)), "exactly two columns"),
        (lambda: Network(EDGES, exposure="all"), "'count', 'share', 'any'"),
        (lambda: bd.fit(table, **roles, network=Network(EDGES)), "which of 'x', 'y' spills over"),
        (
            lambda: bd.fit(
                table.assign(arm=[0, 1, 0, 1, 0, None]), **roles, network=Network(EDGES)
            ),
            "row f",
        ),
        (
            lambda: NetworkLogs(table, Network(EDGES, treated="y"), **roles, design=0.0),
            "could not have happened",
        ),
    ):
        with pytest.raises(bd.InputError, match=message):
            call()


@pytest.mark.parametrize("exposure", ["count", "any"])
def test_exposure_probabilities_equal_enumeration(exposure):
    network, every = Network(EDGES, exposure=exposure), np.array(list(product((0, 1), repeat=6)))
    by_site = np.array(list(product((0, 1), repeat=3)))
    for design, rows, chances, error in (
        (0.3, every, np.where(every, 0.3, 0.7).prod(axis=1), 1e-12),
        ("p", every, np.where(every, UNITS["p"], 1 - UNITS["p"]).prod(axis=1), 1e-12),
        (Complete(2), every, (every.sum(axis=1) == 2) / 15, 1e-12),
        (
            Clustered("site", 0.4),
            by_site[:, UNITS["site"]],
            np.where(by_site, 0.4, 0.6).prod(axis=1),
            0.02,
        ),
    ):
        found = network.probabilities(UNITS, design)
        exact = dict.fromkeys(found.index, 0.0)
        for row, chance in zip(rows, chances, strict=True):
            for key in zip(
                UNITS.index, row, network.exposure(pd.Series(row, UNITS.index)), strict=True
            ):
                exact[key] += chance
        assert found.tolist() == pytest.approx(list(exact.values()), abs=error)


def test_two_people():
    # Own effects are 3 and 2, but the second one's treatment also gives the first 4.
    graph = Network(ring(2)).over(pd.RangeIndex(2))
    gains = (
        np.array([[0], [1]]) * np.array([3, 2])[graph.owner]
        + np.array([4, 0])[graph.owner] * graph.count
    )
    found = solved(graph, -1.0 * gains, constraints=[Capacity(1, count=1)])
    assert (found.chosen.tolist(), found.status) == ([0, 1], "optimal")
    assert CoupledLoss(graph, -1.0 * gains).marginals(np.zeros(2, int)).tolist() == [-3, -6]


@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(
    "rule",
    [
        Unrestricted(),
        Constant(),
        Threshold(["a", "b"]),
        Quadrant(["a", "b"]),
        Linear(["a", "b"]),
        Tree(2, features=["a", "b"], penalty=0.02),
    ],
    ids=lambda rule: type(rule).__name__,
)
def test_each_solver_equals_brute_force(rule, seed, limited):
    rng = np.random.default_rng(seed)
    units = pd.DataFrame(
        {"a": rng.integers(4, size=8), "b": rng.integers(3, size=8), "cost": rng.uniform(0.5, 2, 8)}
    )
    if isinstance(rule, Threshold):
        units["a"] = units["a"].where(rng.random(8) < 0.8)
    graph = Network(pd.DataFrame(rng.integers(7, size=(11, 2))), directed=bool(seed % 2)).over(
        units.index
    )
    given, leaves = assignments(rule, units, 2, np.zeros(8, int))
    kept = given @ units["cost"] <= (4 if limited else np.inf)
    counts = given @ graph.links.toarray().T.astype(int)
    plane = rng.normal(size=8)[graph.owner] * graph.count + np.outer(
        [0, 1], rng.normal(size=8)[graph.owner]
    )
    for cost in (plane, rng.normal(size=plane.shape)):
        values = (
            cost[given, graph.start + counts].sum(axis=1) + 8 * getattr(rule, "penalty", 0) * leaves
        )
        found = solved(graph, cost, rule, [Budget(total=4, cost={1: "cost"})] * limited, units)
        own = values[kept & (given == found.chosen).all(axis=1)]
        assert (own.min(), found.status) == (pytest.approx(values[kept].min()), "optimal")


def test_a_threshold_on_a_date_keeps_the_fits_order_of_day_and_month():
    days = [5, 1, 7, 3, 8, 2, 6, 4]  # all could be months, which would give another order
    units = pd.DataFrame(
        {"joined": [f"{day:02}/{month:02}/2020" for month, day in enumerate(days, 1)]}
    )
    fitted = recognise(pd.Series([*units["joined"], "25/01/2020"], name="joined"))
    graph = Network(ring(8)).over(units.index)
    cost = np.random.default_rng(0).normal(size=(2, len(graph.owner)))
    population = Population(units, (0, 1), np.ones(8), 0)
    problem = SearchProblem.of(Threshold("joined"), (), population, features=[fitted])
    total_loss = CoupledLoss(graph, cost)
    solution = solve_coupled(problem, total_loss, SolverOptions())
    later = [1 * (np.arange(8) >= cut) for cut in range(9)]
    best = min(total_loss.value(treated) for side in later for treated in (side, 1 - side))
    assert (total_loss.value(solution.chosen), solution.status) == (pytest.approx(best), "optimal")


def test_the_local_search_is_near_the_integer_program_and_its_bound_holds(monkeypatch):
    rng, units = np.random.default_rng(0), pd.DataFrame({"old": np.arange(80) % 4 > 0})
    graph = Network(networkx.barabasi_albert_graph(80, 2, seed=0)).over(units.index)
    cost = -rng.uniform(1, 2, 80)[graph.owner] * (graph.count > 0) - np.outer(
        [0, 1], rng.normal(size=80)[graph.owner]
    )
    limits, problem = [Capacity(1, count=10), Eligible(1, "old")], CoupledLoss(graph, cost)
    exact = solved(graph, cost, constraints=limits, units=units)
    monkeypatch.setattr("bayesdecide.networks.search._MOST_CELLS", 0)
    local = solved(graph, cost, constraints=limits, units=units)
    best, found = problem.value(exact.chosen), problem.value(local.chosen)
    assert exact.status == "optimal" and not (exact.chosen * ~units["old"]).any()
    assert 1.1 * best < found - 80 * local.gap - 1e-9 <= best <= found + 1e-9 < 0.98 * best


@pytest.mark.parametrize(("adjustment", "variance"), [(0, 21), (2, 5), (5, 41)])
def test_the_scores_variance(adjustment, variance):
    rng, size = np.random.default_rng(0), 100_000
    table = pd.DataFrame({"d": 1 * (rng.random(size) < 0.2), "y": rng.normal(2, 1, size)})
    logs = NetworkLogs(
        table,
        Network(sparse.csr_array((size, size))),
        outcome="y",
        action="d",
        features=[],
        design=0.2,
        adjustment=adjustment,
    )
    scores = -score_table(logs, AppliedLoss(GAIN, logs.actions, table))[1]
    assert (scores.mean(), scores.var()) == pytest.approx((2, variance), rel=0.03)


def test_dependent_units_are_counted_coloured_and_kept_apart():
    rng = np.random.default_rng(0)
    graph = Network(networkx.gnm_random_graph(60, 70, seed=0)).over(pd.RangeIndex(60))
    dependence, tied = Dependence(graph.reach), (graph.reach @ graph.reach.T).toarray() > 0
    values = graph.reach @ rng.normal(size=60)
    pulls = (values - values.mean()) / 60
    assert dependence.estimates(values[None], np.ones(60))[0].error ** 2 == pytest.approx(
        pulls @ tied @ pulls / (1 - tied.mean())
    )
    assert graph.degree.max() < dependence.colours <= tied.sum(axis=1).max()
    folds = list(dependence.folds())
    assert sorted(np.concatenate([fold for fold, _ in folds])) == list(range(60))
    assert all((apart == ~tied[fold].any(axis=0)).all() for fold, apart in folds)
    assert all(tied[pair] for pair in combinations(graph.reach[[3]].indices, 2))


def test_the_guarantee():
    bound = Guarantee(rules=100, spread=3, colours=5, units=1000, gap=0.1)
    assert bound.regret == pytest.approx(3 * np.sqrt(2 * 5 * np.log(200 / 0.05) / 1000) + 0.1)
    assert bound.units_for(bound.regret / 2 + 0.05) == pytest.approx(4000, abs=1)


def experiment(size, seed, design=0.5, participation=None, scale=1.0):
    """Return logs on a ring, and a function from actions to their true welfare."""
    rng, network = np.random.default_rng(seed), Network(ring(size))
    table = pd.DataFrame(
        {"x": np.random.default_rng(0).uniform(-1, 1, size), "site": np.arange(size) // 4}
    )
    coins, part = rng.random(size), rng.random(size) < (participation or 1)

    def mean(treated):
        return (
            2
            + table["x"]
            + scale * treated * (table["x"] - 0.4)
            + scale * 0.5 * np.sqrt(network.exposure(treated))
        )

    table["d"] = (
        1 * ((coins[table["site"]] if isinstance(design, Clustered) else coins) < 0.5) * part
    )
    table["y"] = (mean(table["d"]) + rng.normal(size=size)).where(part)
    logs = NetworkLogs(
        table,
        network,
        outcome="y",
        action="d",
        features=["x"],
        design=design,
        participation=participation,
    )
    return logs, lambda treated: mean(treated).mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"design": Clustered("site", 0.5, 500)}, {"participation": 0.8}, {"design": None}],
    ids=["independent", "clustered", "sampled", "estimated"],
)
def test_welfare_is_unbiased_and_its_interval_covers(options):
    errors, covered = [], []
    for seed in range(100 if "design" in options else 300):
        logs, welfare = experiment(600, seed + 1, **options)
        rule = 1 * (logs.units.groupby("site")["x"].transform("mean") > 0)
        result = bd.evaluate(rule, logs, GAIN, baseline=0)
        errors.append(result.value - welfare(rule))
        covered.append(result.interval[0] < welfare(rule) - welfare(0 * rule) < result.interval[1])
    print("coverage", np.mean(covered))
    assert abs(np.mean(errors)) < 3 * np.std(errors) / len(errors) ** 0.5
    assert 0.9 <= np.mean(covered) <= 0.995


@pytest.mark.long
def test_regret_falls_as_one_over_the_root_of_n():
    # The worst case at each size is an effect as small as the noise in its estimate.
    regrets = {}
    for size in (200, 800, 3200):
        found = []
        for seed in range(40):
            logs, welfare = experiment(size, seed + 1, scale=8 / size**0.5)
            best = max(welfare(1 * (logs.units["x"] > cut)) for cut in np.linspace(-0.8, 0, 5))
            found.append(best - welfare(bd.decide(logs, GAIN, rule=Threshold("x")).actions))
        regrets[size] = np.mean(found)
    print(regrets)
    assert -0.7 < np.polyfit(np.log(list(regrets)), np.log(list(regrets.values())), 1)[0] < -0.3


def test_a_rule_from_logs_is_judged_on_units_that_did_not_choose_it(tmp_path):
    logs, welfare = experiment(3000, 1, scale=3)
    decision = bd.decide(logs, GAIN, rule=Threshold("x"), constraints=Capacity(1, share=0.4))
    check, nobody = bd.evaluate(decision), 0 * decision.actions
    assert welfare(decision.actions) > 0.98 * welfare(1 * (logs.units["x"].rank() > 1800))
    assert (check.basis, check.verdict) == ("half held out", "deploy")
    assert check.interval[0] < welfare(decision.actions) - welfare(nobody) < check.interval[1]
    own = bd.evaluate(decision.policy, logs, GAIN)
    assert (own.basis, own.verdict, own.gain) == (
        "in sample",
        "experiment",
        pytest.approx(decision.gain),
    )
    assert bd.evaluate(decision.policy, experiment(3000, 2, scale=3)[0], GAIN).basis == "held out"
    assert decision.guarantee(rules=6000, spread=50).regret > 1 > decision.policy.gap == 0
    bd.report(decision, tmp_path / "r.html", studies=[check])


def test_a_rule_that_half_of_the_units_did_not_find_is_untested(monkeypatch):
    decision = bd.decide(experiment(400, 1, scale=3)[0], GAIN, rule=Threshold("x"))
    rerun = SimpleNamespace(decide=lambda: SimpleNamespace(treated=0 * decision.treated))
    monkeypatch.setattr("bayesdecide.evaluation.network.NetworkProblem", lambda spec: rerun)
    result = bd.evaluate(decision)
    assert decision.treated.any()
    assert (result.basis, result.verdict) == ("half held out", "experiment")
    assert "no evidence on the final rule" in result.headline


@pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
def test_a_decision_that_lists_other_units_is_judged_by_a_rerun():
    logs = experiment(300, 1, scale=3)[0]
    roles = {"outcome": "y", "action": "d", "features": ["x"], "network": logs.network}
    posterior = bd.fit(logs.units, **roles, draws=100, progress=False)
    others = logs.units.assign(x=logs.units["x"] / 2).iloc[::-1]
    decision = bd.decide(posterior, GAIN, others, constraints=Capacity(1, share=0.3))
    assert bd.evaluate(decision, logs).basis == "half held out"


def test_a_broken_limit_is_rejected_on_a_network_as_it_is_on_rows():
    logs = experiment(1000, 1, scale=3)[0]
    policy = bd.decide(logs, GAIN, rule=Threshold("x"), constraints=Capacity(1, share=0.2)).policy
    later = experiment(1000, 2, scale=3)[0]
    kept = bd.evaluate(policy, later, GAIN)
    assert (kept.baseline, kept.verdict, kept.over_simple_rule.simple_rule) == (0, "deploy", 0)
    later.units["x"] += 1
    broken = bd.evaluate(policy, later, GAIN)
    assert broken.verdict == "reject" and "breaks the limit" in broken.headline


def test_rare_exposures_are_flagged_and_can_be_trimmed():
    table, edges, _ = spillovers(600, seed=0)
    roles = {"outcome": "outcome", "action": "arm", "features": ["need"], "design": 0.3}
    whole, trimmed = (
        bd.evaluate(
            "control",
            NetworkLogs(table, Network(edges), **roles, max_degree=most),
            GAIN,
            baseline="control",
        )
        for most in (None, 8)
    )
    degree = Network(edges).over(table.index).degree
    assert whole.to_frame().loc["treated", "thin"] == pytest.approx(
        np.mean(0.3 ** (degree + 1) < 0.005)
    )
    assert trimmed.to_frame().loc["rule", "effective"] == pytest.approx(
        np.sum(degree <= 8) / np.mean(0.7 ** -(degree[degree <= 8] + 1.0))
    )
    assert "cannot be trusted" in repr(whole) and "cannot be trusted" not in repr(trimmed)


def test_the_bayes_rule_nears_the_oracle_on_a_graph_with_hubs(tmp_path):
    table, edges, truth = spillovers(1500, seed=1)
    network, limit = Network(edges), Capacity("treated", share=0.1)
    posterior = bd.fit(
        table, outcome="outcome", action="arm", features=["need"], network=network, progress=False
    )
    decision, graph = bd.decide(posterior, GAIN, constraints=limit), network.over(table.index)
    real = CoupledLoss(graph, -truth(table.iloc[graph.owner], np.array([[0], [1]]), graph.count))
    oracle = solved(graph, real.cost, constraints=[Capacity(1, share=0.1)])
    nobody, bayes, blind, best = (
        real.value(own)
        for own in (
            0 * oracle.chosen,
            decision.treated,
            decision._ignoring_spillovers,
            oracle.chosen,
        )
    )
    print((nobody - np.array([bayes, blind])) / (nobody - best + 1500 * oracle.gap))
    assert nobody - bayes > 0.9 * (nobody - best + 1500 * oracle.gap) > nobody - blind
    assert decision.gain == pytest.approx((nobody - bayes) / 1500, rel=0.2)
    assert (
        decision.regret["excess"]["ignoring_spillovers"] > 0
        and decision.interval[0] < decision.gain < decision.interval[1]
    )
    bd.save(posterior.response, tmp_path / "fit.nc")
    again = bd.decide(
        NetworkPosterior(bd.load(tmp_path / "fit.nc"), network), GAIN, constraints=limit
    )
    assert again.actions.equals(decision.actions)
    with pytest.raises(bd.InputError, match="counts spillovers"):
        bd.decide(posterior.response, GAIN)
    bd.report(decision, tmp_path / "r.html", studies=[posterior])


@pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
def test_the_treatment_may_sort_before_the_other_action():
    table, edges, _ = spillovers(500)
    table["arm"] = np.where((table["arm"] == "treated") & (table["need"] < 0.5), "aid", "none")
    roles = {"outcome": "outcome", "action": "arm", "features": ["need"], "network": Network(edges)}
    table["outcome"] += 3 * (table["arm"] == "aid")
    decision = bd.decide(bd.fit(table, **roles, draws=100, patience=0, progress=False), GAIN)
    assert set(decision.actions[table["need"] > 0.7]) == {"none"}  # never tried there
    assert set(decision.actions[table["need"] < 0]) == {"aid"}
    assert decision.regret["excess"]["plug_in"] < 0.05 * decision.gain
