"""Small PyMC models whose traces are made up, so that their effects are known without sampling."""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import bayesdecide as bd

ROWS = 240
_RNG = np.random.default_rng(1)
PEOPLE = pd.DataFrame(
    {
        "x": _RNG.normal(2, 1, ROWS),
        "z": _RNG.lognormal(size=ROWS),
        "female": _RNG.integers(2, size=ROWS),
        "site": _RNG.choice(list("abcd"), ROWS),
        "arm": _RNG.integers(2, size=ROWS),
        "y": _RNG.normal(size=ROWS),
    }
)
DOSED = PEOPLE.assign(arm=_RNG.uniform(1, 5, ROWS))
MEDIATED = PEOPLE.assign(m=2 * PEOPLE["arm"] + _RNG.normal(size=ROWS))


def clustered(n_clusters=12):
    """Return a cluster trial with matched pairs, and features of the clusters."""
    rng = np.random.default_rng(2)
    cluster = np.arange(ROWS) % n_clusters
    arms = np.concatenate([rng.permutation(2) for _ in range(n_clusters // 2)])
    return PEOPLE.assign(
        cluster=cluster,
        arm=arms[cluster],
        pair=cluster // 2,
        area=rng.normal(size=n_clusters)[cluster],
        urban=(cluster % 3 == 0).astype(int),
    )


def data(name, values):
    return pm.Data(name, np.asarray(values))


def arm(table):
    return data("arm", 1.0 * table["arm"])


def normal(mean, table):
    return pm.Normal("y", mean, 1, observed=table["y"])


def trace_at_one(model, draws=20):
    """Return a trace in which every parameter is one."""
    draws_by_name = {}
    for variable in model.free_RVs:
        shape = tuple(variable.shape.eval(mode="FAST_COMPILE"))
        unnamed = [f"{variable.name}_{axis}" for axis in range(len(shape))]
        dims = model.named_vars_to_dims.get(variable.name, unnamed)
        draws_by_name[variable.name] = (("chain", "draw", *dims), np.ones((2, draws, *shape)))
    coords = {dim: pd.Index(labels) for dim, labels in model.coords.items()}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(draws_by_name, coords)})


def model_of(build, table, coords=None):
    with pm.Model(coords=coords) as model:
        build(table)
    return model


def adopt(build, table=PEOPLE, *, coords=None, **options):
    model = model_of(build, table, coords)
    options.setdefault("trace", trace_at_one(model))
    return bd.from_pymc(model, table, outcome="y", action="arm", **options)


def unit_effects(posterior, units):
    """Return each unit's mean difference between the last action and the first."""
    means = posterior.expected_outcome(units).mean(["chain", "draw"]).to_numpy()
    return means[:, -1] - means[:, 0]
