"""Starting a command, against importing pandas and PyMC"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import bayesdecide as bd
from benchmarks.measures import timed


def main():
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": f"{folder}/numba", "MPLCONFIGDIR": f"{folder}/mpl"}
        environment = os.environ | caches
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # it would slow the peers' imports most

        def seconds(*arguments):
            command = [sys.executable, *map(str, arguments)]
            return timed(subprocess.run, command, env=environment, check=True, capture_output=True)[
                1
            ]

        trial = bd.datasets.supported_work()
        rule = Path(folder, "rule.json")
        units = Path(folder, "units.csv")
        losses = trial[["age"]].assign(none=30).rename(columns={"age": "training"})
        bd.save(bd.solve(losses, trial[["age", "school"]], rule=bd.rules.Tree()), rule)
        trial.to_csv(units, index=False)
        ours = ["-m", "bayesdecide"]
        demo = [*ours, "demo", "--out", folder]
        print(f"demo, with cold caches: {seconds(*demo):.1f} s", flush=True)
        for name, arguments, peer, repeats in [
            ("import bayesdecide", ["-c", "import bayesdecide"], "pandas", 9),
            ("--help", [*ours, "--help"], "pandas", 9),
            ("applying a rule", [*ours, "apply", rule, units, "--out", folder], "pandas", 9),
            ("demo", demo, "pymc", 3),
        ]:
            pairs = [(seconds(*arguments), seconds("-c", f"import {peer}")) for _ in range(repeats)]
            own, theirs = map(median, zip(*pairs, strict=True))
            print(
                f"{name}: {own:.2f} s, {own / theirs:.2f} times importing {peer} ({theirs:.2f} s)",
                flush=True,
            )
