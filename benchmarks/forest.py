"""Default fit plus decide, against stochtree's BCF with 400 draws, on all cores"""

import numpy as np

import bayesdecide as bd
from benchmarks.measures import causal_forest, ess, fit, rhat, timed, trial, unit_effects

SEEDS = {2_000: range(10, 15), 100_000: range(10, 13)}


def fit_and_decide(table):
    posterior = fit(table)
    decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={1: 0.4}))
    return posterior, decision.to_frame(), decision.regret


def main():
    fit_and_decide(trial(300))
    causal_forest(trial(100))
    for rows, seeds in SEEDS.items():
        times = []
        for seed in seeds:
            table = trial(rows, seed)
            (posterior, *_), seconds = timed(fit_and_decide, table)
            effects = unit_effects(posterior, table)
            times.append(seconds)
            print(
                f"{rows:,} rows, data seed {seed}: {seconds:.2f} s, median ESS "
                f"{np.median(ess(effects)):.0f}, {np.mean(rhat(effects) < 1.05):.1%} of R-hats under 1.05",
                flush=True,
            )
        # BCF runs a fixed number of iterations, so one table stands for all.
        _, peer = timed(causal_forest, table)
        print(
            f"{rows:,} rows: BCF {peer:.1f} s. Ratio {peer / np.median(times):.1f} at the median, "
            f"{peer / max(times):.1f} at worst",
            flush=True,
        )
