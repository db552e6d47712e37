"""The decorators of the sampler's kernels.

Python may call a `kernel`. An `inner` function is inlined into the kernels that call it. numba
compiles it once more for each literal integer that it is passed, so calls write ``np.int64(0)``.
"""

from pathlib import Path

from bayesdecide.runtime.compiling import compilers

_FOLDER = Path(__file__).parent
# The kernels also compile in the prior's constants, so an edit to those must renew the cache.
_SOURCES = [
    *sorted(_FOLDER.glob("*.py")),
    _FOLDER.parent / "factors.py",
    _FOLDER.parent / "function.py",
]

# Kernels allocate nothing, so they can do without numba's reference counting (_nrt), which would
# take most of the time of the short ones.
kernel, inner = compilers(_SOURCES, _nrt=False)
