"""Real data that ships with the package. SOURCES.md, beside this file, has the credits."""

from importlib.resources import files

import pandas as pd

__all__ = ["supported_work"]


def supported_work() -> pd.DataFrame:
    """Return the National Supported Work trial of job training, in Dehejia and Wahba's sample.

    The 445 men were assigned at random. ``arm`` is "training" or "none", and ``earnings`` are for
    1978, in dollars. Known beforehand were ``age``, ``school`` (years), ``degree`` (finished high
    school), ``married``, ``ethnicity``, ``earnings_1974`` and ``earnings_1975``.
    """
    with (files(__name__) / "supported_work.csv").open() as file:
        return pd.read_csv(file)
