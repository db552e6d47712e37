"""A simulated trial on a network with hubs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd


def spillovers(
    units: int = 1500, *, degree: float = 6, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame, Callable[..., Any]]:
    """Simulate a trial in which 30% are treated, and a treated friend helps, though each further one less.

    Parameters
    ----------
    units : int
    degree : float
        About the mean number of friends. A few units have very many, and some have none.
    seed : int

    Returns
    -------
    table : pandas.DataFrame
        With the columns ``need``, ``arm`` and ``outcome``.
    edges : pandas.DataFrame
    truth : callable
        The mean outcome, from rows of the table, whether they are treated, and their treated friends.
    """
    rng = np.random.default_rng(seed)
    pull = np.minimum(1 + rng.pareto(2.0, units), 40)
    pairs = np.unique(
        np.sort(rng.choice(units, (round(units * degree / 2), 2), p=pull / pull.sum())), axis=0
    )
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    table = pd.DataFrame({"need": rng.normal(size=units).round(2)})
    treated = rng.random(units) < 0.3
    friends = np.bincount(pairs.ravel(), treated[pairs[:, ::-1]].ravel(), units)

    def truth(rows: pd.DataFrame, own: np.ndarray, count: np.ndarray) -> np.ndarray:
        need = rows["need"].to_numpy()
        return -0.5 * need + own * (0.5 + 0.5 * need) + 2 * (1 - 0.5**count)

    table["arm"] = np.where(treated, "treated", "control")
    table["outcome"] = truth(table, treated, friends) + rng.normal(size=units)
    return table, pd.DataFrame(pairs, columns=["one", "other"]), truth
