"""The best tree of depth two on features with many values.

The first split is on the *root* ordering. A pass takes sixteen cuts of it, and finds the best stump on
both sides of each. The bounds of `bayesdecide.solvers.searches.bisection` then say where the next
sixteen should go, and which orderings can no longer matter there for the second split.

A cut's *position* is its number of rows on the left. The i-th cut of a pass has SIMD lane i for its
left side, and lane ``CUTS_PER_PASS + i`` for its right.
"""

from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.searches.trees.compiled import inner, kernel
from bayesdecide.solvers.searches.trees.cost_table import CostTable
from bayesdecide.solvers.searches.trees.simd import WIDTH, aligned_zeros
from bayesdecide.solvers.searches.trees.vector_stumps import (
    RowSets,
    by_action_pairs,
    by_actions,
    by_subsets,
)

CUTS_PER_PASS = WIDTH // 2
_INTERVALS_PER_PASS = CUTS_PER_PASS // 2  # so that each can have two cuts
_FEW_ACTIONS = 4  # up to here, trying every pair of them is quicker

# How an ordering serves for the second split: cut in order, split into any two subsets, or not at all.
IN_ORDER, BY_SUBSET, ROOT_ONLY = range(3)

# An open interval is its first and last untried cuts, and the tried cuts on either side of it.
_FIRST, _LAST, _TRIED_BEFORE, _TRIED_AFTER = range(4)
_N_FIELDS = 4

_LEFT, _RIGHT = range(2)


class SortedRows(NamedTuple):
    """Some rows in each ordering.

    Attributes
    ----------
    order : (ordering, position)
    is_last : (ordering, position)
        Marks the last of each run of ties.
    roles : (ordering,)
        `IN_ORDER`, `BY_SUBSET` or `ROOT_ONLY`.
    """

    order: np.ndarray
    is_last: np.ndarray
    roles: np.ndarray


class _Pass(NamedTuple):
    """The cuts of one pass, grouped by interval: their numbers, their lanes, and each interval's count."""

    cuts: np.ndarray
    lanes: np.ndarray
    cuts_per_interval: np.ndarray


@kernel
def sweep(
    rows: SortedRows,
    costs: CostTable,
    roots: np.ndarray,
    cutoff: float,
    max_passes: int,
    stumps_out: np.ndarray,
    stop: np.ndarray,
) -> tuple[float, int, int, float]:
    """Return the best cost under a cutoff, its root and position, and a bound on the cuts not tried.

    The root is -1 if nothing is under the cutoff. Each root gets at most `max_passes`. If `stumps_out`
    is not empty the cutoff is not lowered, and each cut under it gets its stumps' costs written there,
    as (position, side, ordering).
    """
    best_value = np.inf
    best_root = -1
    best_position = 0
    untried_bound = np.inf
    for root in roots:
        value, position, bound = _sweep_root(
            rows, costs, root, cutoff, max_passes, stumps_out, stop
        )
        untried_bound = min(untried_bound, bound)
        if position:
            best_value = value
            best_root = root
            best_position = position
            if len(stumps_out) == 0:
                cutoff = value - costs.tolerance
    return best_value, best_root, best_position, untried_bound


@inner
def _sweep_root(
    rows: SortedRows,
    costs: CostTable,
    root: int,
    cutoff: float,
    max_passes: int,
    stumps_out: np.ndarray,
    stop: np.ndarray,
) -> tuple[float, int, float]:
    """Return one root's best cost, its position or else zero, and a bound on the cuts not tried."""
    n_orderings = len(rows.order)
    position_of_cut = _possible_cuts(rows.is_last[root], costs.minimums)
    n_cuts = len(position_of_cut)

    # Bounds on the best (tried cut, side, ordering) stump. The first entry stands for both far ends.
    side_bounds = np.empty((n_cuts + 1, 2, n_orderings))
    side_bounds[0] = costs.penalty
    n_tried = 1
    intervals = np.zeros((n_cuts + CUTS_PER_PASS + 2, _N_FIELDS), np.int32)
    bounds = np.zeros(len(intervals))
    intervals[0, _LAST] = n_cuts - 1
    n_open = min(1, n_cuts)

    # Working space, which every pass uses again.
    integers = np.empty((4, CUTS_PER_PASS), np.int32)
    this_pass = _Pass(integers[0], integers[1], integers[2])
    positions = integers[3]  # by lane, and so in order
    block = np.empty(len(costs.table), np.uint8)
    sets = RowSets(block, aligned_zeros(CUTS_PER_PASS + 1), aligned_zeros(costs.table.shape[1]))
    is_useful = np.empty(n_orderings, np.bool_)
    eased_minimums = np.empty(len(costs.minimums))
    eased_stumps = np.empty((n_orderings, WIDTH))
    exact_stumps = np.empty((n_orderings, WIDTH))

    best_value = np.inf
    best_position = 0
    for _ in range(max_passes):
        if n_open == 0 or stop[0]:
            break
        n_kept = _move_lowest_to_end(intervals[:n_open], bounds)
        taken = intervals[n_kept:n_open]
        n_lanes, widest_step = _spread_cuts(taken, position_of_cut, this_pass)
        _assign_lanes(this_pass, position_of_cut, positions[:n_lanes])
        _fill_sets(rows.order[root], positions[:n_lanes], costs.table, sets)
        _mark_useful(taken, side_bounds, rows.roles, cutoff, is_useful)

        n_eased = _ease(costs.minimums, widest_step, eased_minimums)
        _best_stumps(rows, costs, is_useful, eased_minimums[:n_eased], sets, eased_stumps)
        stumps = eased_stumps
        if len(costs.minimums) and _lowest_tree_cost(eased_stumps, n_lanes) < cutoff:
            _best_stumps(rows, costs, is_useful, costs.minimums, sets, exact_stumps)
            stumps = exact_stumps

        for lane in range(n_lanes):
            value = _tree_cost(stumps, lane)
            if value < cutoff and _meets_minimums(sets.totals, costs, lane):
                best_value = value
                best_position = positions[lane]
                if len(stumps_out):
                    _copy_sides(stumps, lane, stumps_out[best_position])
                else:
                    cutoff = value - costs.tolerance
            _copy_sides(eased_stumps, lane, side_bounds[n_tried + lane])

        n_parts = _divide(
            taken.copy(), this_pass, side_bounds, n_tried, intervals[n_kept:], bounds[n_kept:]
        )
        n_open = _prune(intervals[: n_kept + n_parts], bounds, cutoff)
        n_tried += n_lanes
    return best_value, best_position, _least(bounds[:n_open])


@inner
def _possible_cuts(is_last: np.ndarray, minimums: np.ndarray) -> np.ndarray:
    """Return the positions that part no tied rows, and leave enough rows on each side."""
    min_leaf = max(1, int(minimums[0])) if len(minimums) else 1
    positions = np.empty(len(is_last), np.int32)
    count = 0
    for position in range(min_leaf, len(is_last) - min_leaf + 1):
        positions[count] = position  # overwritten unless it counts, which saves a branch
        count += is_last[position - 1]
    return positions[:count]


@inner
def _move_lowest_to_end(intervals: np.ndarray, bounds: np.ndarray) -> int:
    """Put the intervals that the next pass will cut after the others, and return how many others."""
    n_others = max(0, len(intervals) - _INTERVALS_PER_PASS)
    for slot in range(len(intervals) - 1, n_others - 1, -1):
        lowest = 0
        for index in range(slot + 1):
            if bounds[index] < bounds[lowest]:
                lowest = index
        bounds[lowest], bounds[slot] = bounds[slot], bounds[lowest]
        for field in range(_N_FIELDS):
            displaced = intervals[slot, field]
            intervals[slot, field] = intervals[lowest, field]
            intervals[lowest, field] = displaced
    return n_others


@inner
def _spread_cuts(
    intervals: np.ndarray, position_of_cut: np.ndarray, this_pass: _Pass
) -> tuple[int, int]:
    """Spread a pass's cuts evenly. Return their number, and the most rows between two neighbours."""
    cuts, _, counts = this_pass
    counts[: len(intervals)] = 1
    for _ in range(CUTS_PER_PASS - len(intervals)):
        sparsest = -1
        longest_run = 0.0
        for index in range(len(intervals)):
            n_untried = intervals[index, _LAST] - intervals[index, _FIRST] + 1 - counts[index]
            run = n_untried / (counts[index] + 1)
            if run > longest_run:
                sparsest = index
                longest_run = run
        if sparsest >= 0:
            counts[sparsest] += 1

    n_cuts = 0
    widest_step = 0
    for index in range(len(intervals)):
        first, last = intervals[index, _FIRST], intervals[index, _LAST]
        previous = position_of_cut[first]
        for step in range(1, counts[index] + 1):
            cuts[n_cuts] = first - 1 + step * (last - first + 2) // (counts[index] + 1)
            position = position_of_cut[cuts[n_cuts]]
            widest_step = max(widest_step, position - previous)
            previous = position
            n_cuts += 1
        widest_step = max(widest_step, position_of_cut[last] - previous)
    return n_cuts, widest_step


@inner
def _assign_lanes(this_pass: _Pass, position_of_cut: np.ndarray, positions: np.ndarray) -> None:
    """Give the cuts their lanes from left to right, and fill in each lane's position."""
    cuts, lanes, _ = this_pass
    for index in range(len(positions)):
        lane = 0
        for other in range(len(positions)):
            lane += cuts[other] < cuts[index]
        lanes[index] = lane
        positions[lane] = position_of_cut[cuts[index]]


@inner
def _fill_sets(order: np.ndarray, positions: np.ndarray, table: np.ndarray, sets: RowSets) -> None:
    """Make the rows on each side of each cut a set. Those between two cuts are a block."""
    block_of_row, masks, totals = sets
    totals[:] = 0.0
    for block in range(len(positions) + 1):
        for lane in range(CUTS_PER_PASS):
            masks[block, lane] = block <= lane
            masks[block, CUTS_PER_PASS + lane] = block > lane
        start = positions[block - 1] if block else 0
        end = positions[block] if block < len(positions) else len(order)
        members = order[start:end]
        for row in members:
            block_of_row[row] = block
        for quantity in range(table.shape[1]):
            total = 0.0
            for row in members:
                total += table[row, quantity]
            for lane in range(WIDTH):
                totals[quantity, lane] += total * masks[block, lane]


@inner
def _mark_useful(
    intervals: np.ndarray,
    side_bounds: np.ndarray,
    roles: np.ndarray,
    cutoff: float,
    is_useful: np.ndarray,
) -> None:
    """Mark the orderings whose stumps could be part of a tree under the cutoff in these intervals."""
    is_useful[:] = False
    for index in range(len(intervals)):
        left = side_bounds[intervals[index, _TRIED_BEFORE], _LEFT]
        right = side_bounds[intervals[index, _TRIED_AFTER], _RIGHT]
        least_left, least_right = _least(left), _least(right)
        for ordering in range(len(is_useful)):
            if min(left[ordering] + least_right, least_left + right[ordering]) < cutoff:
                is_useful[ordering] = roles[ordering] != ROOT_ONLY


@inner
def _ease(minimums: np.ndarray, widest_step: int, eased: np.ndarray) -> int:
    """Lower the minimums so that stumps give bounds. Return how many to check: all of them, or none.

    A leaf that is large enough at one cut may lose the rows between that and the next.
    """
    any_binds = False
    for count in range(len(minimums)):
        eased[count] = minimums[count] - widest_step
        any_binds |= eased[count] > 0
    return len(minimums) if any_binds else 0


@inner
def _best_stumps(
    rows: SortedRows,
    costs: CostTable,
    is_useful: np.ndarray,
    minimums: np.ndarray,
    sets: RowSets,
    out: np.ndarray,
) -> None:
    """Fill in the (ordering, lane) cost of the best stump, or of one leaf if that is cheaper."""
    table, n_actions = costs.table, costs.n_actions
    scratch = aligned_zeros(2 * n_actions + len(minimums))
    leaf_cost = np.empty(WIDTH)
    for lane in range(WIDTH):
        leaf_cost[lane] = np.inf
        for action in range(n_actions):
            leaf_cost[lane] = min(leaf_cost[lane], sets.totals[action, lane] + costs.penalty)
    for ordering in range(len(is_useful)):
        order = rows.order[ordering]
        is_last = rows.is_last[ordering]
        result = out[ordering : ordering + 1]
        if not is_useful[ordering]:
            result[:] = np.inf
        elif rows.roles[ordering] == BY_SUBSET:
            by_subsets(order, is_last, sets, table, n_actions, result)
        elif n_actions <= _FEW_ACTIONS and len(minimums) == 0:
            by_action_pairs(order, is_last, sets, table, n_actions, result)
        else:
            by_actions(order, is_last, sets, table, n_actions, minimums, scratch, result)
        for lane in range(WIDTH):
            out[ordering, lane] = min(leaf_cost[lane], out[ordering, lane] + 2 * costs.penalty)


@inner
def _divide(
    parents: np.ndarray,
    this_pass: _Pass,
    side_bounds: np.ndarray,
    n_tried: int,
    parts: np.ndarray,
    bounds: np.ndarray,
) -> int:
    """Write out the parts between the cuts of some intervals, with their bounds. Return their number."""
    cuts, lanes, counts = this_pass
    n_parts = 0
    next_cut = 0
    for index in range(len(parents)):
        first = parents[index, _FIRST]
        tried_before = parents[index, _TRIED_BEFORE]
        for part in range(counts[index] + 1):
            if part < counts[index]:
                last = cuts[next_cut] - 1
                tried_after = n_tried + lanes[next_cut]
                next_cut += 1
            else:
                last = parents[index, _LAST]
                tried_after = parents[index, _TRIED_AFTER]
            if first <= last:
                parts[n_parts, _FIRST] = first
                parts[n_parts, _LAST] = last
                parts[n_parts, _TRIED_BEFORE] = tried_before
                parts[n_parts, _TRIED_AFTER] = tried_after
                left_bound = _least(side_bounds[tried_before, _LEFT])
                bounds[n_parts] = left_bound + _least(side_bounds[tried_after, _RIGHT])
                n_parts += 1
            first = last + 2
            tried_before = tried_after
    return n_parts


@inner
def _prune(intervals: np.ndarray, bounds: np.ndarray, cutoff: float) -> int:
    """Move the intervals that could beat the cutoff to the front, and return their number."""
    n_open = 0
    for index in range(len(intervals)):
        if bounds[index] < cutoff:
            for field in range(_N_FIELDS):
                intervals[n_open, field] = intervals[index, field]
            bounds[n_open] = bounds[index]
            n_open += 1
    return n_open


@inner
def _meets_minimums(totals: np.ndarray, costs: CostTable, lane: int) -> bool:
    for count in range(len(costs.minimums)):
        quantity = costs.n_actions + count
        smaller_side = min(totals[quantity, lane], totals[quantity, CUTS_PER_PASS + lane])
        if smaller_side < costs.minimums[count]:
            return False
    return True


@inner
def _tree_cost(stumps: np.ndarray, lane: int) -> float:
    left = right = np.inf
    for ordering in range(len(stumps)):
        left = min(left, stumps[ordering, lane])
        right = min(right, stumps[ordering, CUTS_PER_PASS + lane])
    return left + right


@inner
def _lowest_tree_cost(stumps: np.ndarray, n_lanes: int) -> float:
    lowest = np.inf
    for lane in range(n_lanes):
        lowest = min(lowest, _tree_cost(stumps, lane))
    return lowest


@inner
def _copy_sides(stumps: np.ndarray, lane: int, out: np.ndarray) -> None:
    for ordering in range(len(stumps)):
        out[_LEFT, ordering] = stumps[ordering, lane]
        out[_RIGHT, ordering] = stumps[ordering, CUTS_PER_PASS + lane]


@inner
def _least(values: np.ndarray) -> float:
    least = np.inf
    for value in values:
        least = min(least, value)
    return least
