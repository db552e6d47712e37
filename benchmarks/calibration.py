"""The default fit's average effect on hard outcomes, against the difference in means"""

import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy import stats

import bayesdecide as bd
from benchmarks.outcomes import TRIALS

SEEDS = range(100)


def score(name, seed):
    warnings.simplefilter("ignore")
    table, truth = TRIALS[name](seed)
    features = table.columns.drop(["arm", "y"])
    posterior = bd.fit(table, outcome="y", action="arm", features=features, progress=False)
    effect = np.subtract(*posterior.average_outcomes("new", "old"))
    low, high = np.quantile(effect, [0.025, 0.975])
    new, old = (table.loc[table["arm"] == arm, "y"] for arm in ("new", "old"))
    welch = stats.ttest_ind(new, old, equal_var=False).confidence_interval()
    return {
        "covers": low <= truth <= high,
        "Welch covers": welch.low <= truth <= welch.high,
        "converged": posterior.convergence.converged,
        "squared error": (effect.mean() - truth) ** 2,
        "their squared error": (new.mean() - old.mean() - truth) ** 2,
        "width": high - low,
        "their width": welch.high - welch.low,
    }


def main(names=TRIALS):
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name in names:
            mean = pd.DataFrame(pool.map(score, repeat(name), SEEDS)).mean()
            error = np.sqrt(mean["squared error"] / mean["their squared error"])
            print(
                f"{name}: covers {mean['covers']:.0%} (Welch {mean['Welch covers']:.0%}), "
                f"error {error:.2f} and width {mean['width'] / mean['their width']:.2f} times theirs, "
                f"{mean['converged']:.0%} converged",
                flush=True,
            )
