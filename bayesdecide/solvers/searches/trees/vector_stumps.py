"""The best stump of 32 sets of rows at once, in one pass over a feature. Each set has a SIMD lane.

In every function `order` lists the rows by the feature, and `is_last` marks the last of each run of
equal values, after which a cut may fall. `table` is that of a `CostTable`. The stumps' costs, without
penalties, are written to the one row of `out`.
"""

from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.searches.trees.compiled import inner
from bayesdecide.solvers.searches.trees.simd import (
    add,
    add_product,
    broadcast,
    load,
    maximum,
    minimum,
    store,
    subtract,
)

_NEVER = 1e250  # a cost that no tree reaches, and that can still be multiplied by a count


class RowSets(NamedTuple):
    """A set of rows for each lane. Rows that belong to the same sets make a block.

    Attributes
    ----------
    block : (row,)
    masks : (block, lane)
        One if the block is in the lane's set, and otherwise zero.
    totals : (quantity, lane)
        Each set's sum of the table.
    """

    block: np.ndarray
    masks: np.ndarray
    totals: np.ndarray


@inner
def by_action_pairs(
    order: np.ndarray,
    is_last: np.ndarray,
    sets: RowSets,
    table: np.ndarray,
    n_actions: int,
    out: np.ndarray,
) -> None:
    """For each pair of actions, the best cut is where the running difference in cost is most extreme."""
    block, masks, totals = sets
    best = broadcast(_NEVER)
    for one in range(n_actions):
        for other in range(one):
            running = lowest = highest = broadcast(0.0)
            for position in range(len(order)):
                row = np.uint32(order[position])  # unsigned, which spares numba's check of the sign
                difference = broadcast(table[row, one] - table[row, other])
                running = add_product(running, difference, load(masks, block[row]))
                if is_last[position]:
                    lowest = minimum(lowest, running)
                    highest = maximum(highest, running)
            one_on_left = add(load(totals, other), lowest)
            other_on_left = subtract(load(totals, one), highest)
            best = minimum(best, minimum(one_on_left, other_on_left))
    store(out, 0, best)


@inner
def by_actions(
    order: np.ndarray,
    is_last: np.ndarray,
    sets: RowSets,
    table: np.ndarray,
    n_actions: int,
    minimums: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each action on the right of the cut, keep the best change from another action on its left.

    This is linear in the actions, and it lets a cut count only if both sides meet the minimums.
    `scratch` has a row for each quantity's running sum, and then one for each action's best change.
    """
    block, masks, totals = sets
    n_quantities = n_actions + len(minimums)
    scratch[:n_quantities] = 0.0
    scratch[n_quantities:] = _NEVER
    for position in range(len(order)):
        row = np.uint32(order[position])
        mask = load(masks, block[row])
        best_left = broadcast(_NEVER)
        for action in range(n_actions):
            running = add_product(load(scratch, action), broadcast(table[row, action]), mask)
            store(scratch, action, running)
            best_left = minimum(best_left, running)
        shortfall = broadcast(0.0)
        for count in range(n_actions, n_quantities):
            running = add_product(load(scratch, count), broadcast(table[row, count]), mask)
            store(scratch, count, running)
            smaller_side = minimum(running, subtract(load(totals, count), running))
            required = broadcast(minimums[count - n_actions])
            shortfall = maximum(shortfall, subtract(required, smaller_side))
        if is_last[position]:
            best_left = add_product(best_left, shortfall, broadcast(_NEVER))
            for action in range(n_actions):
                slot = n_quantities + action
                change = subtract(best_left, load(scratch, action))
                store(scratch, slot, minimum(load(scratch, slot), change))
    best = broadcast(_NEVER)
    for action in range(n_actions):
        best = minimum(best, add(load(scratch, n_quantities + action), load(totals, action)))
    store(out, 0, best)


@inner
def by_subsets(
    order: np.ndarray,
    is_last: np.ndarray,
    sets: RowSets,
    table: np.ndarray,
    n_actions: int,
    out: np.ndarray,
) -> None:
    """For each pair of actions, each level of a category simply takes the cheaper of the two."""
    block, masks, _ = sets
    best = broadcast(_NEVER)
    for one in range(n_actions):
        for other in range(one):
            cost_of_one = cost_of_other = total = broadcast(0.0)
            for position in range(len(order)):
                row = np.uint32(order[position])
                mask = load(masks, block[row])
                cost_of_one = add_product(cost_of_one, broadcast(table[row, one]), mask)
                cost_of_other = add_product(cost_of_other, broadcast(table[row, other]), mask)
                if is_last[position]:
                    total = add(total, minimum(cost_of_one, cost_of_other))
                    cost_of_one = cost_of_other = broadcast(0.0)
            best = minimum(best, total)
    store(out, 0, best)
