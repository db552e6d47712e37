"""A simulated trial on a network with hubs."""

from collections.abc import Callable

import numpy as np
import pandas as pd

_TREATED_SHARE = 0.3
_PARETO_SHAPE = 2.0  # of the units' popularity: a smaller shape gives larger hubs
_MAX_POPULARITY = 40  # as a multiple of the least, so that no one hub takes most of the edges


def spillovers(
    units: int = 1500, *, degree: float = 6, seed: int = 0
) -> tuple[
    pd.DataFrame, pd.DataFrame, Callable[[pd.DataFrame, np.ndarray, np.ndarray], np.ndarray]
]:
    """Simulate a trial on a network of friends, in which treatment spills over.

    Each unit is treated with a probability of 30%. A treated friend raises the outcome by one, and each
    further one by half as much as the last.

    Parameters
    ----------
    units : int
        The number of units.
    degree : float
        About the mean number of friends. A few units have very many, and some have none.
    seed : int

    Returns
    -------
    table : pandas.DataFrame
        With the columns ``need``, ``arm`` and ``outcome``.
    edges : pandas.DataFrame
        A row for each pair of friends, with the columns ``one`` and ``other``.
    truth : callable
        The mean outcome, from rows of the table, whether they are treated, and their treated friends.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> table, edges, truth = bd.datasets.spillovers(200)
    >>> list(table), list(edges)
    (['need', 'arm', 'outcome'], ['one', 'other'])

    What two treated friends are worth to an untreated unit:

    >>> unit = table.head(1)
    >>> (truth(unit, False, 2) - truth(unit, False, 0)).round(2).tolist()
    [1.5]
    """
    rng = np.random.default_rng(seed)
    edges = _random_edges(units, degree, rng)
    table = pd.DataFrame({"need": rng.normal(size=units).round(2)})
    treated = rng.random(units) < _TREATED_SHARE
    other_end_is_treated = treated[edges[:, ::-1]]
    treated_friends = np.bincount(edges.ravel(), other_end_is_treated.ravel(), minlength=units)
    table["arm"] = np.where(treated, "treated", "control")
    table["outcome"] = _mean_outcome(table, treated, treated_friends) + rng.normal(size=units)
    return table, pd.DataFrame(edges, columns=["one", "other"]), _mean_outcome


def _random_edges(units: int, degree: float, rng: np.random.Generator) -> np.ndarray:
    """Draw both ends of each edge in proportion to popularity, as in Chung and Lu (2002)."""
    popularity = np.minimum(1 + rng.pareto(_PARETO_SHAPE, units), _MAX_POPULARITY)
    n_edges = round(units * degree / 2)
    ends = rng.choice(units, (n_edges, 2), p=popularity / popularity.sum())
    edges = np.unique(np.sort(ends), axis=0)
    return edges[edges[:, 0] != edges[:, 1]]


def _mean_outcome(
    rows: pd.DataFrame, treated: np.ndarray, treated_friends: np.ndarray
) -> np.ndarray:
    need = rows["need"].to_numpy()
    direct_effect = treated * (0.5 + 0.5 * need)
    spillover = 2 * (1 - 0.5**treated_friends)
    return -0.5 * need + direct_effect + spillover
