"""CVaR over 1,000 draws, against handing Rockafellar and Uryasev's linear program to HiGHS"""

import numpy as np
import xarray as xr
from scipy import optimize

import bayesdecide as bd
from benchmarks.measures import timed

DRAWS, LEVEL, PEER_SECONDS = 1000, 0.9, 100


def direct(gaps, method):
    units = gaps.shape[1]
    cost = np.concatenate([np.zeros(units), [1], np.full(DRAWS, 1 / ((1 - LEVEL) * DRAWS))])
    rows = np.hstack([gaps, -np.ones((DRAWS, 1)), -np.eye(DRAWS)])
    ends = [(0, 1)] * units + [(None, None)] + [(0, None)] * DRAWS
    return optimize.linprog(
        cost,
        rows,
        np.zeros(DRAWS),
        bounds=ends,
        method=method,
        options={"time_limit": PEER_SECONDS},
    )


def main():
    rng = np.random.default_rng(0)
    for units, shared in ((1000, 10), (10_000, 3), (10_000, 50)):
        # Each unit's loss if treated: its mean, errors that units share, and an error of its own.
        common = (
            rng.normal(size=(DRAWS, shared)) @ rng.normal(0.5, 1, (shared, units)) / shared**0.5
        )
        gaps = rng.normal(-0.3, 1, units) + common + rng.normal(0, 0.3, (DRAWS, units))
        table = xr.DataArray(
            gaps[..., None] * [0, 1], {"action": [0, 1]}, ("draw", "unit", "action")
        )
        given = (bd.Draws(expected=table), bd.losses.NetBenefit(-1))
        options = {"criterion": bd.criteria.CVaR(LEVEL), "progress": False}
        mixed, ours = timed(bd.decide, *given, randomize=True, **options)
        single, whole = timed(bd.decide, *given, **options)
        value = mixed.regret["criterion"].iloc[0]
        text = (
            f"{units:,} units, {shared} shared errors: {value:.6f} in {ours:.2f} s; without lots "
            f"{whole:.2f} s, gap {single.policy.gap:.1g}."
        )
        for method in ("highs", "highs-ipm"):
            result, seconds = timed(direct, gaps, method)
            found = f"{result.fun / units:.6f}" if result.success else "unfinished"
            text += f" {method}: {found} in {seconds:.1f} s ({seconds / ours:.0f} times)."
        print(text, flush=True)
