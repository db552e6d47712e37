"""Real data, credited in SOURCES.md beside this file, and simulated worlds with a known truth."""

from importlib.resources import files

import pandas as pd

from bayesdecide.datasets.linked import spillovers
from bayesdecide.datasets.targeting import targeting_world
from bayesdecide.datasets.worlds import BinaryTrial, NormalEstimate, World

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

    References
    ----------
    LaLonde (1986), "Evaluating the Econometric Evaluations of Training Programs with Experimental Data".

    Dehejia and Wahba (1999), "Causal Effects in Nonexperimental Studies: Reevaluating the Evaluation of
    Training Programs".

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> trial.groupby("arm")["earnings"].mean().round().to_dict()
    {'none': 4555.0, 'training': 6349.0}
    """
    return _read("supported_work.csv")


def hiv_results() -> pd.DataFrame:
    """Return Thornton's trial in Malawi of paying people to collect their HIV test results.

    The ``incentive``, in dollars, was drawn at random, and ``came`` is 1 for those who collected.
    Known beforehand were ``village``, ``distance`` to the centre (km) and ``age``.

    References
    ----------
    Thornton (2008), "The Demand for, and Impact of, Learning HIV Status".

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.hiv_results()
    >>> was_paid = trial["incentive"] > 0
    >>> trial.groupby(was_paid)["came"].mean().round(2).to_dict()
    {False: 0.34, True: 0.79}
    """
    return _read("hiv_results.csv")


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open() as file:
        return pd.read_csv(file)
