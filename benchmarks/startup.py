"""The demo as a command, with cold and then warm caches"""

import os
import subprocess
import sys
import tempfile

from benchmarks.measures import timed


def main():
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "NUMBA_CACHE_DIR": f"{folder}/numba",
            "MPLCONFIGDIR": f"{folder}/mpl",
        }
        commands = {
            "demo, first run": ["-m", "bayesdecide", "demo", "--out", folder],
            "demo, second run": ["-m", "bayesdecide", "demo", "--out", folder],
            "--help": ["-m", "bayesdecide", "--help"],
            "importing PyMC, for scale": ["-c", "import pymc"],
        }
        for name, arguments in commands.items():
            command = [sys.executable, *arguments]
            _, seconds = timed(
                subprocess.run, command, env=environment, check=True, capture_output=True
            )
            print(f"{name}: {seconds:.1f} s", flush=True)
