import gc
import os
import signal
from pathlib import Path

import matplotlib
import pytest
from simulations import fit, trial

from bayesdecide.models import sampling

matplotlib.use("agg")
# A shell's background jobs ignore Ctrl-C, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure():
    """Give each worker process one thread for BLAS and OpenMP, whose idle threads spin."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    """Spare the garbage collector from scanning the imported libraries again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def shifted_seeds():
    """Give every sampler run other draws if BAYESDECIDE_TEST_SEED is set. The data stay the same."""
    shift = 1_000_000 * int(os.environ.get("BAYESDECIDE_TEST_SEED") or 0)
    sample_model = sampling.sample_model

    def shifted(model, run, sampler):
        return sample_model(model, run._replace(seed=run.seed + shift), sampler)

    with pytest.MonkeyPatch.context() as patch:
        if shift:
            patch.setattr(sampling, "sample_model", shifted)
        yield


@pytest.fixture(scope="session")
def data():
    return trial()


@pytest.fixture(scope="session")
def posterior(data):
    return fit(data)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not ours to ship."""
    if "BAYESDECIDE_DATA" not in os.environ:
        pytest.skip("set BAYESDECIDE_DATA to the folder of public data sets")
    return Path(os.environ["BAYESDECIDE_DATA"])
