"""A small trial with a known truth, shared by the tests."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

import bayesdecide as bd
from bayesdecide.models.convergence import mixing

FEATURES = ["age", "score", "site"]
LOSS = bd.losses.NetBenefit(value=1.0, cost={"treated": 0.5})


def true_effect(table):
    return 0.5 + table["score"].to_numpy()


def trial(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 70, rows),
            "score": rng.normal(size=rows).round(3),
            "site": rng.choice(["east", "north", "west"], rows),
            "arm": rng.choice(["control", "treated"], rows),
        }
    )
    mean = (
        table["age"] / 20
        + (table["site"] == "east")
        + (table["arm"] == "treated") * true_effect(table)
    )
    return table.assign(y=(mean + rng.normal(size=rows)).round(4))


def fit(table, **options):
    defaults = {"outcome": "y", "action": "arm", "features": FEATURES, "seed": 1, "progress": False}
    return bd.fit(table, **defaults | options)


def effects(posterior, units=None):
    """Return (chain, draw, unit) differences between the last action and the first."""
    means = posterior.expected_outcome(units).to_numpy()
    return means[..., -1] - means[..., 0]


def monte_carlo_error(draws):
    """Return the standard error of the mean of (chain, draw) values, allowing for autocorrelation."""
    (effective_draws,), _ = mixing(draws.reshape(1, *draws.shape[:2]))
    return draws.std() / np.sqrt(effective_draws)


def codes(result):
    return [note.code for note in result.diagnostics]


def one_unit(values, actions):
    """Label (draw, action) values, or (draw,) values that every action shares."""
    values = np.broadcast_to(values.reshape(len(values), -1), (len(values), len(actions)))
    return xr.DataArray(values, {"action": actions}, ("draw", "action"))


def normal_draws(mean, deviation, count, seed=0):
    """Return evenly spaced quantiles in a random order, whose means are nearly exact."""
    scores = ndtri((np.arange(count) + 0.5) / count)
    return mean + deviation * np.random.default_rng(seed).permutation(scores)
