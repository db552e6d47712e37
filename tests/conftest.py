import os
import signal
from pathlib import Path

import matplotlib
import pytest
from simulations import fit, trial

matplotlib.use("agg")
# A shell's background jobs ignore Ctrl-C, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
