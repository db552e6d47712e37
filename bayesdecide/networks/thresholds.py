"""The best threshold on one number, exactly, by treating the units one after another in its order."""

from itertools import product
from typing import NamedTuple

import numpy as np

from bayesdecide.networks.coupled import CoupledLoss
from bayesdecide.solvers.search_state import SearchState


class Cut(NamedTuple):
    """A threshold's total loss, and its assignment."""

    total: float
    treated: np.ndarray


def best_threshold(
    total_loss: CoupledLoss,
    values: np.ndarray,
    *,
    free: np.ndarray,
    baseline: int,
    search_state: SearchState,
) -> Cut:
    """Return the best threshold within the limits. Units that are not `free` keep the baseline.

    Either side may be treated, and missing values may join either side.
    """
    present = values[~np.isnan(values)]
    beyond_all = 2 * np.abs(present).max(initial=0) + 1
    places_of_missing = [beyond_all]
    if len(present) < len(values):
        places_of_missing.append(-beyond_all)
    place_of_fixed = -np.inf if baseline else np.inf

    best = Cut(total=np.inf, treated=np.full(len(values), baseline))
    for sign, place_of_missing in product((1, -1), places_of_missing):
        key = np.where(free, np.nan_to_num(sign * values, nan=place_of_missing), place_of_fixed)
        cut = _best_cut(total_loss, key, search_state)
        if cut.total < best.total:
            best = cut
    return best


def _best_cut(total_loss: CoupledLoss, key: np.ndarray, search_state: SearchState) -> Cut:
    """Treat the units with the lowest keys. The total is infinite if no cut keeps the limits."""
    order = np.argsort(key, kind="stable")
    nobody = np.zeros_like(order)
    # Entry k of these arrays is for treating the first k units.
    totals = total_loss.value(nobody) + np.append(0, _changes(total_loss, order)[order].cumsum())
    usage = search_state.usage
    extra_use = np.pad((usage[:, 1] - usage[:, 0])[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    keeps_limits = (extra_use.T + usage[:, 0].sum(axis=1) <= search_state.bounds).all(axis=1)
    edges = np.concatenate([[-np.inf], key[order], [np.inf]])
    splits_no_tie = edges[:-1] < edges[1:]

    totals = np.where(keeps_limits & splits_no_tie, totals, np.inf)
    n_treated = totals.argmin()
    treated = (key <= edges[n_treated]).astype(int) if n_treated else nobody
    return Cut(total=totals[n_treated], treated=treated)


def _changes(total_loss: CoupledLoss, order: np.ndarray) -> np.ndarray:
    """Return the change in the total from treating each unit, once those before it are treated."""
    graph = total_loss.graph
    cost = total_loss.cost
    n_units = len(order)
    rank = np.argsort(order)
    # Each unit's links are sorted by when the neighbour is treated, so its k-th link takes it from the
    # count k to k + 1.
    links = graph.links[:, order]
    links.sort_indices()
    unit = np.repeat(np.arange(n_units), graph.degree)
    cell = np.arange(len(unit)) + unit
    action_by_then = (rank[unit] < links.indices).astype(int)
    step = cost[action_by_then, cell + 1] - cost[action_by_then, cell]
    spillover = np.bincount(order[links.indices], step, n_units)

    n_earlier_neighbours = np.bincount(unit, 1 - action_by_then, n_units).astype(int)
    cell_when_treated = graph.start + n_earlier_neighbours
    return spillover + cost[1, cell_when_treated] - cost[0, cell_when_treated]
