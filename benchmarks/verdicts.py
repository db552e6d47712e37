"""How often evaluate says "deploy" for nothing, under confounding, dropout and few events"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesdecide as bd

NULL_SEEDS = 100
EFFECT_SEEDS = 30
ROLES = {"outcome": "y", "action": "arm"}


class Trial(NamedTuple):
    """A table, the options of its `Logs`, and the true gain of "new" over "old"."""

    table: pd.DataFrame
    options: dict[str, Any]
    gain: float
    value: float = 1.0  # of a unit of the outcome


def table_of(rng, new, y, **columns):
    arm = np.where(new, "new", "old")
    return pd.DataFrame({"x": rng.normal(size=len(y)), "arm": arm, "y": y, **columns})


def confounded(rng, effect, quality, **columns):
    """Rows of better quality have better outcomes, and are likelier to get the new action."""
    new = rng.random(len(quality)) < expit(quality)
    return table_of(rng, new, 0.7 * quality + effect * new + rng.normal(size=len(new)), **columns)


def levels(rng, effect, count, rows, cluster=None):
    site = rng.integers(count, size=rows)
    table = confounded(rng, effect, rng.normal(size=count)[site], site=[f"s{i}" for i in site])
    options = {"features": ["x"], "cluster": cluster} if cluster else {"features": ["x", "site"]}
    return Trial(table, options, effect)


def before_and_after(rng, effect, stores=400):
    """Two rows a store. The better stores are the likelier to switch in the second period."""
    store = np.repeat(np.arange(stores), 2)
    after = np.tile([0, 1], stores)
    quality = rng.normal(size=stores)
    new = (after == 1) & (rng.random(stores) < expit(2 * quality))[store]
    y = 2 * quality[store] + effect * new + rng.normal(size=len(store))
    table = table_of(rng, new, y, store=store)
    return Trial(table, {"features": ["x"], "cluster": "store"}, effect)


def repeat_customers(rng, effect, propensity, missing=0, single=1800, regulars=200):
    """A randomised trial whose action helps customers with four rows, and harms those with one."""
    customer = np.r_[np.arange(single), single + np.repeat(np.arange(regulars), 4)]
    is_regular = customer >= single
    new = rng.random(len(customer)) < 0.5
    y = new * (effect + is_regular - is_regular.mean()) + rng.normal(size=len(new))
    y[:missing] = np.nan
    options = {"features": ["x"], "cluster": "customer", "propensity": propensity}
    return Trial(table_of(rng, new, y, customer=customer), options, effect)


def unequal_shares(rng, effect, count, cluster=None, rows=5000):
    """Stores that the action helps give it to half of their rows, and those that it harms to a tenth."""
    store = np.arange(rows) % count
    helped = store % 2 == 1
    new = rng.random(rows) < np.where(helped, 0.5, 0.1)
    y = new * (effect + np.where(helped, 0.7, -0.7)) + rng.normal(size=rows)
    table = table_of(rng, new, y, store=[f"s{i}" for i in store])
    options = {"features": ["x"], "cluster": cluster} if cluster else {"features": ["x", "store"]}
    return Trial(table, options, effect)


def crossed(rng, effect, rows=2000):
    """The confounder is the cell of two categories, and neither alone."""
    region, product = rng.integers(20, size=rows), rng.integers(7, size=rows)
    quality = rng.normal(size=(20, 7))[region, product]
    labels = {"region": [f"r{i}" for i in region], "product": [f"p{i}" for i in product]}
    return Trial(confounded(rng, effect, quality, **labels), {"features": ["x", *labels]}, effect)


def product(rng, effect, rows=1500):
    """The confounder is the product of two numbers."""
    x, z = rng.normal(size=(2, rows))
    return Trial(confounded(rng, effect, x * z, x=x, z=z), {"features": ["x", "z"]}, effect)


def random_pairs(rng, effect, count=500):
    """A coin decides each row, so half of the pairs hold one action only."""
    pair = np.repeat(np.arange(count), 2)
    new = rng.random(len(pair)) < 0.5
    y = 0.5 * rng.normal(size=count)[pair] + effect * new + rng.normal(size=len(pair))
    return Trial(table_of(rng, new, y, pair=pair), {"features": ["x"], "cluster": "pair"}, effect)


def calendar(rng, effect, part, rows=1000):
    hours = rng.integers(3 * 365 * 24, size=rows)
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, unit="h")
    quality = rng.normal(size=24)[getattr(when, part)]
    return Trial(confounded(rng, effect, quality, when=when), {"features": ["x", "when"]}, effect)


def dropout(rng, effect, propensity, rows=1500):
    """The new action harms the young and helps the old, and the young who get it mostly leave."""
    young = rng.random(rows) < 0.5
    new = rng.random(rows) < 0.5
    y = new * (effect + np.where(young, -1, 1)) - young + rng.normal(size=rows)
    leaves = rng.random(rows) < np.select([young & new, young], [0.8, 0.3], 0.05)
    table = table_of(rng, new, np.where(leaves, np.nan, y), young=young)
    return Trial(table, {"features": ["x", "young"], "propensity": propensity}, effect)


def rare_harm(rng, effect, rate, rows, amounts=False):
    """One row in twenty gets the new action, which prevents the share `effect` of a rare harm."""
    new = rng.random(rows) < 0.05
    y = 1.0 * (rng.random(rows) < rate * (1 - effect * new))
    gain = rate * effect
    if amounts:
        y = y * rng.exponential(1000, rows) + rng.normal(size=rows)
        gain *= 1000
    options = {"features": ["x"], "propensity": {"new": 0.05, "old": 0.95}}
    return Trial(table_of(rng, new, y), options, gain, value=-1.0)


def tiny_holdout(rng, effect, known, rows=20_000):
    new = rng.random(rows) > 0.004
    table = table_of(rng, new, effect * new + rng.normal(size=rows))
    propensity = {"old": 0.004, "new": 0.996} if known else None
    options = {"features": ["x"], "propensity": propensity}
    return Trial(table.assign(y=table["y"] + table["x"]), options, effect)


def assigned_clusters(rng, effect, count=40, rows=1600):
    """Whole schools are randomised, and one feature describes the school."""
    school = rng.integers(count, size=rows)
    size = rng.normal(size=count)[school]
    new = (rng.permutation(count) < count // 2)[school]
    y = size + 0.5 * rng.normal(size=count)[school] + effect * new + rng.normal(size=rows)
    table = table_of(rng, new, y, school=school, size=size)
    return Trial(table, {"features": ["x", "size"], "cluster": "school"}, effect)


def randomised(rng, effect, noise_if_old=1.0, rows=1000):
    new = rng.random(rows) < 0.5
    y = effect * new + np.where(new, 1.0, noise_if_old) * rng.normal(size=rows)
    return Trial(table_of(rng, new, y), {"features": ["x"]}, effect)


def in_memory(trial):
    logs = bd.Logs(trial.table, **ROLES, **trial.options)
    return bd.evaluate("new", logs, bd.losses.NetBenefit(trial.value), baseline="old")


def in_partitions(trial):
    """Only a third of the rows are sampled, as they would be from a table of 600,000."""
    import dask.dataframe as dd

    table = dd.from_pandas(trial.table, npartitions=2)
    loss = bd.losses.NetBenefit(trial.value)
    with patch("bayesdecide.partitioned.logs.SAMPLED", len(trial.table) // 3):
        return bd.partitioned.evaluate("new", table, loss, baseline="old", **ROLES, **trial.options)


def by_decision(trial):
    """A rule is learned from the rows, so the verdict may be on it or on an action for everyone."""
    logs = bd.Logs(trial.table, **ROLES, **trial.options)
    loss = bd.losses.NetBenefit(trial.value)
    decision = bd.decide(logs, loss, baseline="old", rule=bd.rules.Threshold("x"))
    return bd.evaluate(decision, progress=False)


class Design(NamedTuple):
    simulate: Callable[..., Trial]
    effect: float  # at which power is measured
    check: Callable[[Trial], Any] = in_memory


DESIGNS = {
    "200 levels of 7 rows": Design(partial(levels, count=200, rows=1400), 0.2),
    "150 levels of 30 rows": Design(partial(levels, count=150, rows=4500), 0.11),
    "60 confounded clusters": Design(partial(levels, count=60, rows=2000, cluster="site"), 0.17),
    "before and after": Design(before_and_after, 0.33),
    "repeat customers, known, one outcome missing": Design(
        partial(repeat_customers, propensity=0.5, missing=1), 0.15
    ),
    "repeat customers, estimated": Design(partial(repeat_customers, propensity=None), 0.15),
    "randomised within pairs": Design(random_pairs, 0.3),
    "100 clusters with unequal shares": Design(
        partial(unequal_shares, count=100, cluster="store"), 0.25
    ),
    "500 levels with unequal shares": Design(partial(unequal_shares, count=500), 0.2),
    "500 clusters with unequal shares, in partitions": Design(
        partial(unequal_shares, count=500, cluster="store"), 0.2, in_partitions
    ),
    "cells of two categories": Design(crossed, 0.2),
    "product of two numbers": Design(product, 0.2),
    "weekday": Design(partial(calendar, part="day_of_week"), 0.24),
    "month": Design(partial(calendar, part="month"), 0.24),
    "hour": Design(partial(calendar, part="hour"), 0.24),
    "dropout, known propensities": Design(partial(dropout, propensity=0.5), 0.3),
    "dropout, estimated propensities": Design(partial(dropout, propensity=None), 0.3),
    "1.5 events expected in a small arm": Design(partial(rare_harm, rate=0.01, rows=3000), 0.9),
    "10 events expected in a small arm": Design(partial(rare_harm, rate=0.05, rows=4000), 0.9),
    "3 large amounts expected": Design(partial(rare_harm, rate=0.02, rows=3000, amounts=True), 0.9),
    "20 large amounts expected": Design(partial(rare_harm, rate=0.1, rows=4000, amounts=True), 0.9),
    "0.4% holdout, known": Design(partial(tiny_holdout, known=True), 0.37),
    "0.4% holdout, estimated": Design(partial(tiny_holdout, known=False), 0.37),
    "40 randomised clusters": Design(assigned_clusters, 0.55),
    "plain trial": Design(randomised, 0.2),
    "noise in one arm only": Design(partial(randomised, noise_if_old=0.01), 0.14),
    "clusters of 4 rows, in partitions": Design(
        partial(levels, count=750, rows=3000, cluster="site"), 0.16, in_partitions
    ),
    "plain trial, learned rule": Design(partial(randomised, rows=390), 0.33, by_decision),
}


def measure(design):
    """Return the share of "deploy" and the coverage under no effect, and then under a real one."""
    shares = []
    for effect, seeds in ((0.0, NULL_SEEDS), (design.effect, EFFECT_SEEDS)):
        deployed, covered = [], []
        for seed in range(seeds):
            trial = design.simulate(np.random.default_rng([seed, effect > 0]), effect)
            result = design.check(trial)
            deployed.append(result.verdict == "deploy")
            covered.append(result.interval[0] <= trial.gain <= result.interval[1])
        shares += [np.mean(deployed), np.mean(covered)]
    return shares


def main(names=DESIGNS):
    print(f"{NULL_SEEDS} seeds under no effect, and {EFFECT_SEEDS} under a real one\n")
    print("| Design | False deploys | Coverage | Effect | Power | Coverage |")
    print("|---|---|---|---|---|---|")
    for name in names:
        false_deploys, null_coverage, power, coverage = measure(DESIGNS[name])
        print(
            f"| {name} | {false_deploys:.0%} | {null_coverage:.0%} | {DESIGNS[name].effect} | "
            f"{power:.0%} | {coverage:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(names=sys.argv[1:] or DESIGNS)
