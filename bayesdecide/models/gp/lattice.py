"""The lattice of a Gaussian process's two hyperparameters, and their prior on it.

One factor multiplies the whole kernel, and another all its lengths. A node is a whole number of
steps in the logarithm of each. Every node costs one factorisation of the covariance, so the
posterior is summed only near its mode.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

type Node = tuple[float, float]

# The ratios between neighbouring nodes. Finer steps would need more factorisations.
_VARIANCE_STEP = float(np.exp(1))
_LENGTH_STEP = 1.6
# The normal prior's standard deviations, in steps. Smaller ones would trust the user's kernel more.
_VARIANCE_PRIOR_STEPS = 3
_LENGTH_PRIOR_STEPS = 2
# A node this far below the best, in log posterior, has its neighbours left out.
_NEGLIGIBLE = 5.0

NODES: list[Node] = list(product(range(-8, 15), range(-5, 6)))
_VARIANCE_MOVES = [(1, 0), (-1, 0)]
_LENGTH_MOVES = [(0, 1), (0, -1), (1, 1), (-1, -1)]


def factors_at(node: Node) -> tuple[float, float]:
    """Return a node's factors on the variance and on the lengths."""
    return _VARIANCE_STEP ** node[0], _LENGTH_STEP ** node[1]


def steps_to(variance_factor: float | np.ndarray, length_factor: float | np.ndarray) -> np.ndarray:
    """Undo `factors_at`, for one pair of factors or for many. The first axis has the two coordinates."""
    log_factors = np.log(np.array([variance_factor, length_factor]))
    return (log_factors.T / np.log([_VARIANCE_STEP, _LENGTH_STEP])).T


def log_prior(node: Node | np.ndarray, centre: Node) -> np.ndarray:
    """Return the log prior up to a constant, of one node or of a (2, count) array of them."""
    variance_term = ((node[0] - centre[0]) / _VARIANCE_PRIOR_STEPS) ** 2
    length_term = ((node[1] - centre[1]) / _LENGTH_PRIOR_STEPS) ** 2
    return np.asarray(-(variance_term + length_term) / 2)


def explore(log_posterior: Callable[[Node], float], *, has_lengths: bool) -> dict[Node, float]:
    """Return the log posterior of every node next to one that matters, by best-first search."""
    moves = _VARIANCE_MOVES + _LENGTH_MOVES if has_lengths else _VARIANCE_MOVES
    visited: dict[Node, float] = {}
    expanded: set[Node] = set()
    frontier: list[Node] = [(0, 0)]
    while True:
        visited |= {node: log_posterior(node) for node in frontier}
        best = max(visited.keys() - expanded, key=lambda node: visited[node], default=None)
        if best is None or visited[best] < max(visited.values()) - _NEGLIGIBLE:
            return visited
        expanded.add(best)
        neighbours = [(best[0] + move[0], best[1] + move[1]) for move in moves]
        frontier = [node for node in neighbours if node in NODES and node not in visited]
