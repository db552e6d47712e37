"""On one machine a seed fixes the draws, whichever process compiled the kernels."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.registry import cpu_target

from bayesdecide.models.response.sampler.partial_sums import WIDTH
from bayesdecide.models.response.sampler.rows import dot
from bayesdecide.runtime.compiling import compilers

DRAWS = """
import hashlib, warnings
from simulations import effects, fit, trial
warnings.simplefilter("ignore")
table = trial(200)
for outcome in (table["y"], table["y"] > 2.5):
    posterior = fit(table.assign(y=outcome), draws=50, patience=0)
    print(hashlib.sha256(effects(posterior).tobytes()).hexdigest())
"""


def test_another_librarys_fastmath_does_not_reach_a_kernel(monkeypatch):
    monkeypatch.setattr(cpu_target.target_context, "cached_internal_func", {})
    numba.njit(fastmath=True, error_model="numpy")(lambda x: x**2)(3.0)
    _, inner = compilers([])
    square = inner(lambda x: x**2)
    square.compile((numba.float64,))
    code = square.inspect_llvm((numba.float64,))
    assert "fmul double" in code
    assert "fmul fast" not in code


def test_a_long_sum_is_added_in_the_order_that_is_written():
    compiled = numba.njit(lambda left, right: dot(left, right))
    for length in (0, 3, WIDTH, 100, 1001):
        left, right = np.random.default_rng(length).normal(size=(2, length))
        products = left * right
        whole = length // WIDTH * WIDTH
        sums = sum(products[:whole].reshape(-1, WIDTH), np.zeros(WIDTH))
        while len(sums) > 1:
            sums = np.add(*np.split(sums, 2))
        assert compiled(left, right) == np.cumsum([*sums, *products[whole:]])[-1]


@pytest.mark.slow
def test_the_draws_do_not_depend_on_which_process_compiled_the_kernels(tmp_path):
    def draws(program, **variables):
        path = os.pathsep.join(sys.path)
        environment = os.environ | {"PYTHONPATH": path} | variables
        return subprocess.check_output([sys.executable, "-c", program], env=environment)

    usual = draws(DRAWS)
    assert len(usual.split()) == 2
    # Importing ArviZ compiles numba's helper for powers, which the kernels need too.
    assert draws("import arviz" + DRAWS, NUMBA_CACHE_DIR=str(tmp_path)) == usual
    assert draws(DRAWS, NUMBA_CACHE_DIR=str(tmp_path)) == usual
