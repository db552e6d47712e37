"""The decorators that compile this folder's functions. An edit to any file here renews their cache."""

from pathlib import Path

from bayesdecide.runtime.compiling import compilers

kernel, inner = compilers(sorted(Path(__file__).parent.glob("*.py")))
