"""Listing the stumps of one set of rows, from its sums by rank."""

import numpy as np

from bayesdecide.solvers.searches.trees.compiled import inner, kernel
from bayesdecide.solvers.searches.trees.cost_table import CostTable

# A listed stump is a row of floats: its ordering, its last rank on the left, the action on each side,
# its cost without penalties, and its use of each limit.
ORDERING, RANK, LEFT_ACTION, RIGHT_ACTION, COST, FIRST_USE = range(6)


@kernel
def list_stumps(
    ranks: np.ndarray,
    n_levels: np.ndarray,
    orderings: np.ndarray,
    rows: np.ndarray,
    costs: CostTable,
    cutoff: float,
    capacity: int,
) -> np.ndarray:
    """Return the stumps of some rows, on some orderings, that cost less than a cutoff.

    `ranks` is (ordering, row). After its usual quantities the table may hold each action's use of each
    limit. At most `capacity` stumps are listed, and if that is one, it is the best.
    """
    table, n_actions, minimums, _, tolerance = costs
    n_quantities = table.shape[1]
    first_use = n_actions + len(minimums)
    n_limits = (n_quantities - first_use) // n_actions
    total = np.zeros(n_quantities)
    for row in rows:
        for quantity in range(n_quantities):
            total[quantity] += table[row, quantity]

    stumps = np.empty((capacity, FIRST_USE + n_limits))
    n_stumps = 0
    for ordering in orderings:
        sums, sizes = _sums_by_rank(ranks[ordering], n_levels[ordering], rows, table)
        left = np.zeros(n_quantities)
        n_right = len(rows)
        for rank in range(len(sums)):
            n_right -= sizes[rank]
            if sizes[rank] == 0 or n_right == 0:
                continue
            for quantity in range(n_quantities):
                left[quantity] += sums[rank, quantity]
            meets_minimums = True
            for count in range(n_actions, first_use):
                smaller_side = min(left[count], total[count] - left[count])
                meets_minimums &= smaller_side >= minimums[count - n_actions]
            if not meets_minimums:
                continue
            least_right = np.inf
            for on_right in range(n_actions):
                least_right = min(least_right, total[on_right] - left[on_right])

            for on_left in range(n_actions):
                if left[on_left] + least_right >= cutoff:
                    continue
                for on_right in range(n_actions):
                    cost = left[on_left] + total[on_right] - left[on_right]
                    if cost >= cutoff or on_left == on_right:
                        continue
                    if capacity == 1:
                        n_stumps = 0
                        cutoff = cost - tolerance
                    elif n_stumps == capacity:
                        return stumps
                    stumps[n_stumps, ORDERING] = ordering
                    stumps[n_stumps, RANK] = rank
                    stumps[n_stumps, LEFT_ACTION] = on_left
                    stumps[n_stumps, RIGHT_ACTION] = on_right
                    stumps[n_stumps, COST] = cost
                    for limit in range(n_limits):
                        uses = first_use + limit * n_actions
                        use = left[uses + on_left] + total[uses + on_right] - left[uses + on_right]
                        stumps[n_stumps, FIRST_USE + limit] = use
                    n_stumps += 1
    return stumps[:n_stumps]


@inner
def _sums_by_rank(
    ranks: np.ndarray, n_levels: int, rows: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rank, quantity) sums of some rows, and how many rows have each rank."""
    sums = np.zeros((n_levels, table.shape[1]))
    sizes = np.zeros(n_levels, np.int32)
    for row in rows:
        rank = np.uint32(ranks[row])
        sizes[rank] += 1
        for quantity in range(table.shape[1]):
            sums[rank, quantity] += table[row, quantity]
    return sums, sizes
