import os
from pathlib import Path

import matplotlib
import pytest
from simulations import fit, trial

matplotlib.use("agg")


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
