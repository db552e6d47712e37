"""Regret on fresh units against stochtree's BCF, as a share of the best blanket rule's regret"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

import bayesdecide as bd
from benchmarks.measures import causal_forest, fit
from benchmarks.worlds import WORLDS

LARGE = ("two bumps", "effect follows risk")
RUNS = [
    *((name, 20_000, 0) for name in LARGE),
    *(
        (name, w.rows, seed)
        for name, w in WORLDS.items()
        for seed in range(1 if w.rows > 5000 else 3)
    ),
]


def forest_actions(run):
    """BCF takes two actions, so it compares each with the first."""
    name, rows, seed = run
    table, fresh, _ = WORLDS[name].draw(seed, rows)
    gains = [np.zeros(len(fresh))]
    for action, cost in list(enumerate(WORLDS[name].costs))[1:]:
        pair = table[table["action"].isin([0, action])]
        gains.append(causal_forest(pair.assign(action=pair["action"] > 0), fresh, threads=1) - cost)
    return np.argmax(gains, axis=0)


def score(run, theirs):
    name, rows, seed = run
    (table, fresh, means), costs = WORLDS[name].draw(seed, rows), WORLDS[name].costs
    posterior = fit(table)
    loss = bd.losses.NetBenefit(1, cost=dict(enumerate(costs)))
    ours = bd.decide(posterior, loss, fresh, extrapolate=True).actions  # as the peers do
    lost = (means - costs).max(axis=1, keepdims=True) - (means - costs)
    draws = np.diff(posterior.expected_outcome(fresh[:500]).to_numpy())
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    truth, unit, blanket = np.diff(means[:500]), np.arange(len(fresh)), lost.mean(axis=0).min()
    return {
        "world": name,
        "rows": rows,
        "ours": lost[unit, ours].mean() / blanket,
        "BCF": lost[unit, theirs].mean() / blanket,
        "coverage": np.mean((low < truth) & (truth < high)),
        "converged": posterior.convergence.converged,
    }


def main():
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        forests = list(pool.map(forest_actions, RUNS))
    table = (
        pd.DataFrame(map(score, RUNS, forests, strict=True))
        .groupby(["world", "rows"], sort=False)
        .mean()
    )
    table["ratio"] = table["ours"] / table["BCF"]
    usual = table.iloc[len(LARGE) :]
    print(table.round(3).to_string())
    print(
        f"Geometric mean ratio {np.exp(np.log(usual['ratio']).mean()):.2f}; "
        f"90% intervals cover {usual['coverage'].mean():.1%}"
    )
