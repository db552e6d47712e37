"""The best threshold on one number, exactly, by treating the units one after another in its order."""

from itertools import product

import numpy as np

from bayesdecide.networks.coupled import Coupled
from bayesdecide.solvers.search_state import SearchState


def best_threshold(
    problem: Coupled, values: np.ndarray, free: np.ndarray, baseline: int, search_state: SearchState
) -> tuple[float, np.ndarray]:
    """Return the least total within the goal's limits, and its assignment. Only `free` units may change."""
    best, known = (np.inf, np.full(len(values), baseline)), values[~np.isnan(values)]
    far = 2 * np.abs(known).max(initial=0) + 1
    for sign, gaps in product((1, -1), (far, -far) if len(known) < len(values) else (far,)):
        key = np.where(
            free, np.nan_to_num(sign * values, nan=gaps), -np.inf if baseline else np.inf
        )
        order = np.argsort(key, kind="stable")
        totals = problem.value(0 * order) + np.append(0, _changes(problem, order)[order].cumsum())
        uses = np.pad(
            (search_state.usage[:, 1] - search_state.usage[:, 0])[:, order].cumsum(axis=1),
            ((0, 0), (1, 0)),
        )
        ends = np.concatenate([[-np.inf], key[order], [np.inf]])
        allowed = (ends[:-1] < ends[1:]) & (
            uses.T + search_state.usage[:, 0].sum(axis=1) <= search_state.bounds
        ).all(axis=1)
        cut = np.where(allowed, totals, np.inf).argmin()
        if allowed[cut] and totals[cut] < best[0]:
            best = (totals[cut], 1 * (key <= ends[cut]) if cut else 0 * order)
    return best


def _changes(problem: Coupled, order: np.ndarray) -> np.ndarray:
    """Return the change in the total from treating each unit, once those before it are treated."""
    graph, cost, units = problem.graph, problem.cost, len(order)
    links = graph.links[:, order]
    links.sort_indices()
    unit, rank = np.repeat(np.arange(units), graph.degree), np.argsort(order)
    own, cell = 1 * (rank[unit] < links.indices), np.arange(len(unit)) + unit
    mine = graph.start + np.bincount(unit, 1 - own, units).astype(int)
    felt = np.bincount(order[links.indices], cost[own, cell + 1] - cost[own, cell], units)
    return felt + cost[1, mine] - cost[0, mine]
