"""What the benchmarks share: a trial of any size, the peer forest, and measures of mixing."""

import os
import time

import arviz_stats
import numpy as np
import pandas as pd

import bayesdecide as bd


def trial(rows, seed=0, actions=2, features=7, additive=False):
    """A randomised trial with curves, a step and, unless `additive`, products of features."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, features))).add_prefix("x")
    action = rng.integers(actions, size=rows)
    baseline = np.sin(2 * x.x0) + x.x1 + 0.5 * np.abs(x.x4)
    effect = 0.3 + 0.5 * np.tanh(x.x0) - 0.2 * x.x3
    if not additive:
        baseline += 0.5 * x.x4 * x.x5
        effect += 0.5 * (x.x1 > 0.3) * (x.x2 > 0)
    return x.assign(action=action, outcome=baseline + action * effect + rng.normal(size=rows))


def features_of(table):
    return [name for name in table if name not in ("action", "outcome", "trials")]


def fit(table, **options):
    return bd.fit(
        table,
        outcome="outcome",
        action="action",
        features=features_of(table),
        progress=False,
        **options,
    )


def timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return result, time.perf_counter() - start


def unit_effects(posterior, table):
    """Return (chain, draw, unit) effects for 500 units, chosen apart from the sampler's own probes."""
    means = posterior.expected_outcome(table.head(500)).to_numpy()
    return means[..., 1] - means[..., 0]


def ess(draws):
    return arviz_stats.ess(draws, chain_axis=0, draw_axis=1)


def rhat(draws):
    return arviz_stats.rhat(draws, chain_axis=0, draw_axis=1)


def causal_forest(table, units=None, threads=None):
    """Return the mean effects of stochtree's BCF with 400 draws, for new units or the table's."""
    from stochtree import BCFModel

    names = features_of(table)
    coded = pd.get_dummies(pd.concat([table[names], units])).to_numpy(dtype=float)
    fresh = {} if units is None else {"X_test": coded[len(table) :], "Z_test": np.ones(len(units))}
    model = BCFModel()
    model.sample(
        X_train=coded[: len(table)],
        Z_train=table["action"].to_numpy(dtype=float),
        y_train=table["outcome"].to_numpy(dtype=float),
        num_mcmc=400,
        **fresh,
        general_params={"random_seed": 1, "num_threads": threads or os.cpu_count()},
    )
    return None if units is None else model.tau_hat_test.mean(axis=-1).ravel()
