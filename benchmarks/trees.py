"""Exact trees, against fastpolicytree, STreeD and EconML's greedy tree

fastpolicytree is timed if ``Rscript`` is on the PATH and has that package. Every search here has one
thread unless it says two.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import bayesdecide as bd
from benchmarks.measures import timed

# Rows, features, actions, values per feature (0: all different), depth.
SHAPES = [
    (2000, 5, 2, 500, 2),
    (2000, 10, 2, 0, 2),
    (5000, 10, 3, 0, 2),
    (10_000, 10, 2, 0, 2),
    (3000, 8, 8, 0, 2),
    (100_000, 20, 2, 10, 2),
    (10_000, 30, 2, 2, 3),
    (10_000, 10, 3, 10, 3),
    (3000, 12, 8, 4, 3),
    (500, 5, 2, 0, 3),
]
STREED_CUTS, STREED_SECONDS = 20, 30
SCRIPT = """
x <- as.matrix(read.csv("x.csv")); reward <- as.matrix(read.csv("reward.csv"))
search <- function() system.time(tree <<- fastpolicytree::fastpolicytree(x, reward, {depth}))[["elapsed"]]
seconds <- min(search(), search())
walk <- function(at, rows) {{
  node <- tree$nodes[[at]]
  if (node$is_leaf) return(sum(reward[rows, node$action]))
  left <- x[rows, node$split_variable] <= node$split_value
  walk(node$left_child, rows[left]) + walk(node$right_child, rows[!left])
}}
cat("\\n", seconds, sprintf("%.10f", walk(1, seq_len(nrow(x))) / nrow(x)))
"""


def problem(rows, features, actions, values):
    """Noisy rewards, as doubly robust scores are, with a weak signal in the first features."""
    rng = np.random.default_rng(rows + actions)
    x = rng.uniform(size=(rows, features))
    signal = np.sin(3 * x[:, np.arange(actions) % features] + np.arange(actions)) * (
        x[:, [1]] > 0.4
    )
    return np.floor(x * values) if values else x, 0.4 * signal + rng.normal(
        0, 2, size=(rows, actions)
    )


@contextmanager
def one_core():
    every = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(every)})
    yield
    os.sched_setaffinity(0, every)


def ours(x, reward, depth, repeats=7):
    losses, features, rule = pd.DataFrame(-reward), pd.DataFrame(x), bd.rules.Tree(depth)
    runs = [timed(bd.solve, losses, features, rule=rule, progress=False) for _ in range(repeats)]
    return min(seconds for _, seconds in runs), -runs[0][0].risk


def fastpolicytree(x, reward, depth):
    with tempfile.TemporaryDirectory() as folder:
        for name, values in (("x", x), ("reward", reward)):
            pd.DataFrame(values).to_csv(Path(folder, f"{name}.csv"), index=False)
        script = SCRIPT.format(depth=depth)
        Path(folder, "run.R").write_text(script)
        done = shutil.which("Rscript") and subprocess.run(
            ["Rscript", "run.R"], cwd=folder, capture_output=True, text=True
        )
    return (
        tuple(map(float, done.stdout.split()[-2:]))
        if done and not done.returncode
        else (np.nan, np.nan)
    )


def streed(x, reward, depth):
    """It takes yes-or-no features, so those with many values are cut at some quantiles."""
    from pystreed import STreeDInstanceCostSensitiveClassifier

    levels = np.linspace(0, 1, STREED_CUTS + 2)[1:-1]
    tests = np.column_stack(
        [
            v <= cut
            for v in x.T
            for cut in np.unique(np.quantile(v, levels, method="lower"))[: len(np.unique(v)) - 1]
        ]
    )
    costs = reward.max(axis=1, keepdims=True) - reward
    model = STreeDInstanceCostSensitiveClassifier(max_depth=depth, time_limit=STREED_SECONDS)
    _, seconds = timed(model.fit, tests.astype(int), costs)
    return seconds, reward[np.arange(len(x)), model.predict(tests.astype(int))].mean()


def greedy(x, reward, depth):
    from econml.policy import PolicyTree

    model, seconds = timed(
        PolicyTree(max_depth=depth, honest=False, min_samples_leaf=1, random_state=0).fit, x, reward
    )
    return seconds, reward[np.arange(len(x)), model.predict(x)].mean()


def main():
    ours(*problem(2000, 3, 2, 0), 2), ours(*problem(2000, 3, 2, 2), 3)  # compiling is not timed
    ratios = []
    for *shape, depth in SHAPES:
        x, reward = problem(*shape)
        with one_core():
            (seconds, best), *peers = (
                method(x, reward, depth) for method in (ours, fastpolicytree, streed, greedy)
            )
        plain = reward.mean(axis=0).max()
        ratios.append(peers[0][0] / seconds)
        print(
            f"{shape}, depth {depth}: {1e3 * seconds:.1f} ms, and "
            f"{1e3 * ours(x, reward, depth)[0]:.1f} on two cores.",
            *(
                f"{name} {theirs:.3g} s ({theirs / seconds:.3g} times), "
                f"{(value - plain) / (best - plain):.1%} of the gain."
                for name, (theirs, value) in zip(
                    ("fastpolicytree", "STreeD", "EconML"), peers, strict=True
                )
            ),
            flush=True,
        )
    print(f"Against fastpolicytree, in geometric mean: {np.exp(np.mean(np.log(ratios))):.0f} times")
    x, reward = problem(100_000, 30, 3, 0)
    with one_core():
        seconds = ours(x, reward, 2, 1)[0]
    print(
        f"100,000 rows, 30 features, 3 actions: {seconds:.1f} s, and "
        f"{ours(x, reward, 2, 1)[0]:.1f} s on two cores"
    )
