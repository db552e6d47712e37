"""Run the benchmarks: ``python -m benchmarks [NAME ...]``, from the repository's root.

Each prints its own figures beside its peer's, measured in the same run. Run nothing else meanwhile.
"""

import os
import platform
import sys
import warnings
from importlib import import_module
from importlib.metadata import version

# Memory comes first, because a child process inherits its parent's peak.
NAMES = (
    "memory",
    "forest",
    "nuts",
    "startup",
    "quality",
    "calibration",
    "verdicts",
    "families",
    "sweep",
    "trees",
    "budget",
    "tails",
    "networks",
    "offpolicy",
    "partitions",
    "survey",
)

chosen = sys.argv[1:] or NAMES
if set(chosen) - set(NAMES):
    sys.exit(f"Choose from: {', '.join(NAMES)}")
warnings.simplefilter("ignore")
packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "pymc"))
print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {packages}")
for name in sorted(chosen, key=NAMES.index):
    module = import_module(f"benchmarks.{name}")
    print(f"\n## {module.__doc__.splitlines()[0]}", flush=True)
    module.main()
