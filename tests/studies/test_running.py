"""Studies give the same result wherever they run, and pick up where they were stopped."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from simulations import LOSS

import bayesdecide as bd
from bayesdecide.runtime.fingerprint import fingerprint
from bayesdecide.studies import running

WORLD = bd.datasets.World({"control": 0.0, "treated": 0.2})


def simulate(procedure, **options):
    options = {"sizes": 10, "repeats": 40, "progress": False} | options
    return bd.studies.sampling_regret({"own": procedure}, WORLD, **options).to_frame()


def better_arm(table):
    return table.groupby("action")["outcome"].mean().idxmax()


def logging_to(path, stop=None):
    """Return a procedure that marks each call in a file, and is interrupted while `stop` exists."""

    def procedure(table):
        with Path(path).open("a") as file:
            file.write("x")
        if stop and Path(stop).exists() and Path(path).stat().st_size == 25:
            raise KeyboardInterrupt
        return better_arm(table)

    return procedure


def test_threads_give_the_local_result():
    with ThreadPoolExecutor(3) as pool:
        pd.testing.assert_frame_equal(simulate(better_arm, executor=pool), simulate(better_arm))


@pytest.mark.parametrize("new_process", [False, True])
def test_an_interrupted_study_resumes(tmp_path, new_process):
    log, stop = tmp_path / "log", tmp_path / "stop"
    options = {"checkpoint": tmp_path / "kept"} if new_process else {}
    procedure = logging_to(str(log), str(stop))
    stop.touch()
    with pytest.raises(KeyboardInterrupt):
        simulate(procedure, **options)
    if new_process:
        running._interrupted.clear()
        next((tmp_path / "kept").glob("*/3.npz")).write_bytes(b"PK damaged")
    pd.testing.assert_frame_equal(simulate(procedure, **options), simulate(better_arm))
    assert log.stat().st_size == 41 + new_process


def test_a_checkpoint_is_never_taken_for_another_study(tmp_path):
    def always(action):
        return lambda table: action

    regrets = [
        simulate(always(a), checkpoint=tmp_path)["regret"].iloc[0] for a in ("control", "treated")
    ]
    assert regrets == pytest.approx([0.2, 0])


def test_a_fingerprint_ignores_caches_and_not_draws(posterior):
    one, other = posterior.thinned(10), posterior.thinned(10)
    bd.decide(one, LOSS)
    assert fingerprint(one) == fingerprint(other) != fingerprint(posterior.thinned(11))


SCRIPT = """
import os, bayesdecide as bd
from bayesdecide.studies import running
running._WORTH_PROCESSES, running.cores, parent = 0, lambda: 2, os.getpid()
where = lambda table: "control" if os.getpid() == parent else "treated"
world = bd.datasets.World({"control": 0.0, "treated": 1.0})
study = bd.studies.sampling_regret([where], world, sizes=4, repeats=10, progress=False)
print(round(study.to_frame()["regret"].iloc[0], 6))
"""


@pytest.mark.long
def test_an_unguarded_script_uses_other_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=True
    )
    # Only the first of ten trials ran in the script's process.
    assert done.stdout.split() == ["0.1"]


@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_result_even_if_a_worker_stops(posterior, tmp_path):
    from distributed import Client, LocalCluster

    decision, others = bd.decide(posterior, LOSS), {"effect.level": [0.03, 0.1]}
    local = bd.studies.prior_sensitivity(decision, others, refit=True, progress=False).to_frame()
    log = tmp_path / "log"

    def slow(table, path=str(log)):
        with Path(path).open("a") as file:
            file.write("x")
        time.sleep(0.05)
        return table.groupby("action")["outcome"].mean().idxmax()

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        remote = bd.studies.prior_sensitivity(
            decision, others, refit=True, executor=client, progress=False
        )
        pd.testing.assert_frame_equal(remote.to_frame(), local, check_exact=True)
        victim, stopped_at = next(iter(cluster.workers.values())), []

        def stop_a_worker():
            while not log.exists() or log.stat().st_size < 8:
                time.sleep(0.01)
            victim.process.process._process.kill()
            stopped_at.append(log.stat().st_size)

        watcher = threading.Thread(target=stop_a_worker, daemon=True)
        watcher.start()
        result = simulate(slow, executor=client.get_executor())
    assert stopped_at[0] < 40
    pd.testing.assert_frame_equal(result, simulate(better_arm), check_exact=True)
