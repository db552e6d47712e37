"""The decorators of the sampler's kernels."""

from pathlib import Path

from bayesdecide.runtime.compiling import compilers

_HERE = Path(__file__).parent
_FILES = [*sorted(_HERE.glob("*.py")), *(_HERE.parent / f"{n}.py" for n in ("factors", "function"))]

# Kernels allocate nothing, so they can do without numba's reference counting (_nrt), which would
# take most of the time of the short ones.
kernel, inner = compilers(_FILES, _nrt=False)
