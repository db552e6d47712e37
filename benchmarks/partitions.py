"""Twenty million rows in Parquet files, on a local Dask cluster of two workers"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import bayesdecide as bd
from benchmarks.jobs import COSTS, NET, fitted, people, roles
from benchmarks.measures import timed

FILES, ROWS_EACH = 40, 500_000


def peak():
    """Linux's record of the most that this process has held, in GB."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def on_a_cluster(folder):
    from distributed import Client

    table, posterior = folder / "table", fitted()
    table.mkdir()
    for index in range(FILES):
        people.__wrapped__(ROWS_EACH, seed=index + 1).to_parquet(table / f"{index}.parquet")
    rule = bd.decide(posterior, NET, rule=bd.rules.Tree()).policy
    budget, named = bd.constraints.Budget(per_unit=0.05, cost=COSTS), roles(people(2000))

    def written(result, name):
        result.to_parquet(folder / name)
        return result

    jobs = {
        "a fit, under a budget": lambda: written(
            bd.partitioned.decide(posterior, NET, table, constraints=budget), "fit"
        ),
        "a rule": lambda: written(bd.partitioned.apply(rule, table), "rule"),
        "doubly robust evaluation": lambda: bd.partitioned.evaluate(
            rule, table, NET, **named, propensity=0.5
        ),
    }
    for name, job in jobs.items():
        with Client(
            n_workers=2, threads_per_worker=1, memory_limit="2GB", dashboard_address=None
        ) as client:
            result, seconds = timed(job)
            most = max(client.run(peak).values())
            print(
                f"{name}: {seconds:.0f} s, and a worker's peak is {most:.2f} GB\n{result}\n",
                flush=True,
            )


def main():
    subprocess.run([sys.executable, "-m", "benchmarks.partitions"], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        on_a_cluster(Path(temporary))
