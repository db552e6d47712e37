"""Real data, credited in SOURCES.md beside this file, and simulated worlds with a known truth."""

from importlib.resources import files

import pandas as pd

from bayesdecide.datasets.linked import spillovers
from bayesdecide.datasets.worlds import BinaryTrial, NormalEstimate, World, targeting_world

__all__ = [
    "BinaryTrial",
    "NormalEstimate",
    "World",
    "hiv_results",
    "spillovers",
    "supported_work",
    "targeting_world",
]


def supported_work() -> pd.DataFrame:
    """Return the National Supported Work trial of job training, in Dehejia and Wahba's sample.

    The 445 men were assigned at random. ``arm`` is "training" or "none", and ``earnings`` are for
    1978, in dollars. Known beforehand were ``age``, ``school`` (years), ``degree`` (finished high
    school), ``married``, ``ethnicity``, ``earnings_1974`` and ``earnings_1975``.
    """
    return _read("supported_work.csv")


def hiv_results() -> pd.DataFrame:
    """Return Thornton's trial in Malawi of paying people to collect their HIV test results.

    The ``incentive``, in dollars, was drawn at random, and ``came`` is 1 for those who collected.
    Known beforehand were ``village``, ``distance`` to the centre (km) and ``age``.
    """
    return _read("hiv_results.csv")


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open() as file:
        return pd.read_csv(file)
