"""Print seeded results of every kind, so that two commits can be compared on one machine.

A change that should alter no behaviour must leave ``python -m benchmarks.outputs`` the same.
Name some of the groups below to run only those.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayesdecide as bd
from bayesdecide import constraints, criteria, losses, rules, studies
from benchmarks.families import OUTCOMES
from benchmarks.jobs import COSTS, NET, fit, fitted, kinked, people, roles

ROWS = 300
CAPACITY = constraints.Capacity("a1", share=0.2)


def fits():
    yield fitted(ROWS)
    yield fitted(ROWS).check()
    table = people(ROWS, features=3)
    yield fit(table.assign(school=np.arange(ROWS) % 30), cluster="school", weights="price")
    yield fit(table.assign(outcome=np.exp(2 * table.outcome)), draws=50, patience=0)
    process = bd.fit(
        table,
        outcome="outcome",
        action="arm",
        features=["x0"],
        kernel=bd.kernels.Matern(["x0", "arm"]),
    )
    yield bd.decide(process, NET)
    doses = fit(table.assign(arm=table.price * 10), continuous=True)
    yield bd.decide(doses, losses.NetBenefit(1), table.head(20))


def families():
    for family in (*OUTCOMES, "default"):
        table = people(ROWS, features=4, family="poisson" if family == "default" else family)
        named = {} if family == "default" else {"family": family}
        trials = "trials" if family == "binomial" else None
        posterior = fit(table, trials=trials, draws=50, patience=0, **named)
        yield posterior
        yield bd.decide(posterior, kinked, table.head(5))


def decisions():
    posterior = fitted(ROWS)
    for loss in (NET, losses.Quadratic(2), losses.MissThreshold(0.5), losses.Linex(0.5, 1)):
        yield bd.decide(posterior, loss)
    for options in (
        {"rule": rules.Threshold()},
        {"rule": rules.Quadrant()},
        {"rule": rules.Linear(["x0", "x2"])},
        {"rule": rules.Tree()},
        {"rule": rules.Tree(features=["x0", "place"]), "constraints": CAPACITY},
        {"constraints": constraints.Budget(per_unit=0.05, cost=COSTS)},
        {"constraints": constraints.Parity("a1", "urban", 0.01)},
        {"constraints": constraints.Downside(0.99, -0.01)},
        {"criterion": criteria.CVaR(0.9)},
        {"criterion": criteria.CVaR(0.9, randomize=True), "rule": rules.Threshold("x0")},
    ):
        decision = bd.decide(posterior, NET, progress=False, **options)
        yield decision.to_frame()
        yield decision.regret
        yield decision.policy
    yield bd.gain_curve(bd.decide(posterior, NET))
    table = people(ROWS)
    lower = pd.DataFrame({"a0": 0.0, "a1": table.x0})
    bounds = bd.Bounds(lower, lower + table[["price"]].to_numpy() * 3)
    yield bd.decide(
        bounds, NET, table, criterion=criteria.MinimaxRegret(), rule=rules.Threshold("x0")
    )


def evaluations():
    table = people(4 * ROWS)
    tree = bd.decide(fitted(ROWS), NET, rule=rules.Tree()).policy
    for options in ({"propensity": 0.5}, {}, {"cluster": "school"}):
        logs = bd.Logs(table.assign(school=np.arange(len(table)) % 60), **roles(table), **options)
        yield bd.evaluate(tree, logs, NET)
        learned = bd.decide(logs, NET, rule=rules.Threshold(), constraints=CAPACITY)
        yield learned
    yield bd.evaluate(learned, progress=False)
    yield bd.decide(logs, NET, rule=rules.Threshold("x0"), criterion=criteria.Confounding(1.2))
    yield bd.evaluate(bd.decide(fitted(ROWS), NET), progress=False)


def further_studies():
    decision = bd.decide(fitted(ROWS), NET)
    yield studies.prior_sensitivity(decision, progress=False)
    yield studies.loss_sensitivity(decision)
    yield studies.value_of_information(decision)
    yield studies.prior_implications(decision)


def partitions():
    import dask.dataframe as dd

    table = people(4 * ROWS)
    parts = dd.from_pandas(table, npartitions=3)
    tree = bd.decide(fitted(ROWS), NET, rule=rules.Tree()).policy
    yield bd.partitioned.decide(fitted(ROWS), NET, parts, constraints=CAPACITY)
    yield bd.partitioned.evaluate(tree, parts, NET, **roles(table))


def networks():
    table, edges, _ = bd.datasets.spillovers(ROWS)
    columns = {"outcome": "outcome", "action": "arm", "features": ["need"]}
    loss, places = losses.NetBenefit(1), constraints.Capacity("treated", share=0.1)
    network = bd.networks.Network(edges, exposure="any")
    yield bd.decide(
        bd.fit(table, **columns, network=network, progress=False), loss, constraints=places
    )
    logs = bd.networks.NetworkLogs(table, network, **columns, design=0.3)
    learned = bd.decide(logs, loss, rule=rules.Threshold("need"), constraints=places)
    yield learned
    yield bd.evaluate(learned, progress=False)


def learners():
    table = people(ROWS)
    learner = bd.online.Thompson(["a0", "a1"], NET, features=["x0"], rounds=ROWS)
    for start in range(0, ROWS, 100):
        arrivals = table.iloc[start : start + 100]
        learner.learn(arrivals[["x0"]], learner.choose(arrivals[["x0"]]), arrivals.outcome)
    yield learner


def files():
    with tempfile.TemporaryDirectory() as folder:
        bd.save(fitted(ROWS), Path(folder, "fit.nc"))
        decision = bd.decide(bd.load(Path(folder, "fit.nc")), NET, rule=rules.Tree())
    yield decision.policy.to_json()
    yield decision.policy.to_sql()


GROUPS = (
    fits,
    families,
    decisions,
    evaluations,
    further_studies,
    partitions,
    networks,
    learners,
    files,
)


def show(result):
    if not isinstance(result, pd.DataFrame):
        print(result)
    table = result.to_frame() if hasattr(type(result), "to_frame") else result
    if isinstance(table, pd.DataFrame):
        print(table.select_dtypes(["number", "bool"]).sum().to_string(float_format="{:.9g}".format))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for group in GROUPS:
        if group.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"## {group.__name__}", flush=True)
            for each in group():
                show(each)
