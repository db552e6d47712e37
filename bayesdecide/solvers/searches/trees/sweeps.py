"""The best tree of depth two on features with many values.

A pass takes sixteen cuts of the first feature, and finds the best stump on both sides of each. The
bounds of `bayesdecide.solvers.searches.bisection` then say where the next sixteen should go, and which second
features can no longer matter there.
"""

from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.searches.trees.lanes import WIDTH, inner, kernel
from bayesdecide.solvers.searches.trees.stumps import aligned, by_actions, by_pairs, by_subsets

CUTS = WIDTH // 2
FEW_ACTIONS = 4  # up to here, trying every pair of them is quicker
BY_ORDER, BY_SUBSET, ONLY_FIRST = 0, 1, 2  # how a view serves as the second feature


class Rows(NamedTuple):
    """Some rows, listed in each view's order, with the last of each run of ties marked."""

    order: np.ndarray
    ends: np.ndarray


class Terms(NamedTuple):
    """A (row, channel) table of costs and then counts, and what a leaf costs and must hold."""

    table: np.ndarray
    actions: int
    need: np.ndarray
    penalty: float
    tolerance: float
    roles: np.ndarray


@kernel
def select(order: np.ndarray, rank: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fields of `Rows`, from the (view, row) order and rank of all rows."""
    member = np.zeros(order.shape[1], np.uint8)
    for row in rows:
        member[row] = 1
    own = np.empty((len(order), len(rows)), np.int32)
    ends = np.ones((len(order), len(rows)), np.bool_)
    for view in range(len(order)):
        count = 0
        for row in order[view]:
            if count < len(rows):
                own[view, count] = row
                count += int(member[row])
        for index in range(len(rows) - 1):
            ends[view, index] = rank[view, own[view, index]] != rank[view, own[view, index + 1]]
    return own, ends


@kernel
def search(
    rows: Rows,
    terms: Terms,
    roots: np.ndarray,
    ceiling: float,
    passes: int,
    near: np.ndarray,
    stop: np.ndarray,
) -> tuple[float, int, int, float]:
    """Return the best cost under a ceiling, its root and its rows on the left, and a bound on the rest.

    The root is -1 if nothing is under the ceiling. If `near` is not empty the ceiling is not lowered,
    and each cut under it gets its (side, view) costs of stumps there. A root gets at most `passes`.
    """
    best_root, best_cut, best, bound = -1, 0, np.inf, np.inf
    block = np.empty(len(terms.table), np.uint8)
    for root in roots:
        value, cut, rest = _search_root(rows, terms, root, ceiling, passes, block, near, stop)
        bound = min(bound, rest)
        if cut:
            best_root, best_cut, best = root, cut, value
            ceiling = ceiling if len(near) else value - terms.tolerance
    return best, best_root, best_cut, bound


@inner
def _search_root(
    rows: Rows,
    terms: Terms,
    root: int,
    ceiling: float,
    passes: int,
    block: np.ndarray,
    near: np.ndarray,
    stop: np.ndarray,
) -> tuple[float, int, float]:
    views, size = rows.order.shape
    fewest = max(1, int(terms.need[0])) if len(terms.need) else 1
    cuts, count = np.empty(size, np.int32), 0
    for index in range(fewest, size - fewest + 1):
        cuts[count] = index
        count += rows.ends[root, index - 1]
    # sides[trial, side, view] bounds the best stump there. The first trial stands for both far ends.
    sides, trials = np.empty((count + 1, 2, views)), 1
    sides[0] = terms.penalty
    # An open range holds its first and last untried cuts, and the trials on either side of it.
    ranges, bounds = np.zeros((count + CUTS + 2, 4), np.int32), np.zeros(count + CUTS + 2)
    ranges[0, 1], opened = count - 1, min(1, count)
    best, best_cut, small = np.inf, 0, np.empty((4, CUTS), np.int32)
    picked, shares, lane_of, positions = small[0], small[1], small[2], small[3]
    eased = np.empty(len(terms.need))
    useful = np.empty(views, np.bool_)
    values = np.empty((views, WIDTH))
    exact = np.empty((views, WIDTH))
    masks, totals = aligned(CUTS + 1), aligned(terms.table.shape[1])
    for _ in range(passes):
        if opened == 0 or stop[0]:
            break
        taken, used, widest = _pick(ranges, bounds, opened, cuts, picked, shares)
        _mark_useful(ranges[opened - taken : opened], sides, terms.roles, ceiling, useful)
        for index in range(used):
            lane_of[index] = 0
            for other in range(used):
                lane_of[index] += picked[other] < picked[index]
            positions[lane_of[index]] = cuts[picked[index]]
        _lay_out(rows.order[root], positions[:used], terms.table, block, masks, totals)
        # A leaf that is large enough may lose the rows between two cuts, so the bounds ask for less.
        binding = 0
        for index in range(len(eased)):
            eased[index] = terms.need[index] - widest
            binding = len(eased) if eased[index] > 0 else binding
        _stumps(rows, terms, useful, eased[:binding], block, masks, totals, values)
        reached = values
        if len(terms.need) and _lowest(values, used) < ceiling:
            _stumps(rows, terms, useful, terms.need, block, masks, totals, exact)
            reached = exact
        for lane in range(used):
            total = _total(reached, lane)
            if total < ceiling and _enough(totals, terms, lane):
                best, best_cut = total, positions[lane]
                if len(near):
                    _keep(reached, lane, near[best_cut])
                else:
                    ceiling = total - terms.tolerance
            _keep(values, lane, sides[trials + lane])
        opened = _divide(
            ranges, bounds, opened, taken, picked, shares, lane_of, sides, trials, ceiling
        )
        trials += used
    return best, best_cut, _least(bounds[:opened])


@inner
def _pick(
    ranges: np.ndarray,
    bounds: np.ndarray,
    opened: int,
    cuts: np.ndarray,
    picked: np.ndarray,
    shares: np.ndarray,
) -> tuple[int, int, int]:
    """Move the lowest ranges to the end, and spread cuts over them. Also return the widest gap left."""
    taken = min(opened, CUTS // 2)
    for slot in range(opened - 1, opened - 1 - taken, -1):
        lowest = 0
        for index in range(slot + 1):
            lowest = index if bounds[index] < bounds[lowest] else lowest
        bounds[lowest], bounds[slot] = bounds[slot], bounds[lowest]
        for field in range(4):
            ranges[lowest, field], ranges[slot, field] = ranges[slot, field], ranges[lowest, field]
    own, used, widest = ranges[opened - taken : opened], 0, 0
    shares[:taken] = 1
    for _ in range(CUTS - taken):
        neediest, longest = -1, 0.0
        for index in range(taken):
            length = (own[index, 1] - own[index, 0] + 1 - shares[index]) / (shares[index] + 1)
            if length > longest:
                neediest, longest = index, length
        if neediest >= 0:
            shares[neediest] += 1
    for index in range(taken):
        previous, span = cuts[own[index, 0]], own[index, 1] - own[index, 0] + 2
        for share in range(shares[index]):
            picked[used] = own[index, 0] - 1 + (share + 1) * span // (shares[index] + 1)
            widest, previous = max(widest, cuts[picked[used]] - previous), cuts[picked[used]]
            used += 1
        widest = max(widest, cuts[own[index, 1]] - previous)
    return taken, used, widest


@inner
def _mark_useful(
    ranges: np.ndarray, sides: np.ndarray, roles: np.ndarray, ceiling: float, useful: np.ndarray
) -> None:
    useful[:] = False
    for index in range(len(ranges)):
        left, right = sides[ranges[index, 2], 0], sides[ranges[index, 3], 1]
        least_left, least_right = _least(left), _least(right)
        for view in range(len(useful)):
            if min(left[view] + least_right, least_left + right[view]) < ceiling:
                useful[view] = roles[view] != ONLY_FIRST


@inner
def _lay_out(
    order: np.ndarray,
    positions: np.ndarray,
    table: np.ndarray,
    block: np.ndarray,
    masks: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Give each cut a lane for the rows on its left, and one for those on its right."""
    totals[:] = 0.0
    for own in range(len(positions) + 1):
        for lane in range(CUTS):
            masks[own, lane], masks[own, CUTS + lane] = own <= lane, own > lane
        inside = order[
            positions[own - 1] if own else 0 : positions[own]
            if own < len(positions)
            else len(order)
        ]
        for row in inside:
            block[row] = own
        for channel in range(table.shape[1]):
            total = 0.0
            for row in inside:
                total += table[row, channel]
            for lane in range(WIDTH):
                totals[channel, lane] += total * masks[own, lane]


@inner
def _stumps(
    rows: Rows,
    terms: Terms,
    useful: np.ndarray,
    need: np.ndarray,
    block: np.ndarray,
    masks: np.ndarray,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill in the (view, lane) cost of the best stump, or of one leaf if that is cheaper."""
    table, actions = terms.table, terms.actions
    work, leaf = aligned(2 * actions + len(need)), np.empty(WIDTH)
    for lane in range(WIDTH):
        leaf[lane] = np.inf
        for action in range(actions):
            leaf[lane] = min(leaf[lane], totals[action, lane] + terms.penalty)
    for view in range(len(useful)):
        order, ends, own = rows.order[view], rows.ends[view], out[view : view + 1]
        if not useful[view]:
            own[:] = np.inf
        elif terms.roles[view] == BY_SUBSET:
            by_subsets(order, ends, block, masks, table, actions, own)
        elif actions <= FEW_ACTIONS and len(need) == 0:
            by_pairs(order, ends, block, masks, table, actions, totals, own)
        else:
            by_actions(order, ends, block, masks, table, actions, totals, need, work, own)
        for lane in range(WIDTH):
            out[view, lane] = min(leaf[lane], out[view, lane] + 2 * terms.penalty)


@inner
def _least(values: np.ndarray) -> float:
    least = np.inf
    for value in values:
        least = min(least, value)
    return least


@inner
def _total(values: np.ndarray, lane: int) -> float:
    left = right = np.inf
    for view in range(len(values)):
        left, right = min(left, values[view, lane]), min(right, values[view, CUTS + lane])
    return left + right


@inner
def _keep(values: np.ndarray, lane: int, out: np.ndarray) -> None:
    for view in range(len(values)):
        out[0, view], out[1, view] = values[view, lane], values[view, CUTS + lane]


@inner
def _lowest(values: np.ndarray, used: int) -> float:
    lowest = np.inf
    for lane in range(used):
        lowest = min(lowest, _total(values, lane))
    return lowest


@inner
def _enough(totals: np.ndarray, terms: Terms, lane: int) -> bool:
    for count in range(len(terms.need)):
        if (
            min(totals[terms.actions + count, lane], totals[terms.actions + count, CUTS + lane])
            < terms.need[count]
        ):
            return False
    return True


@inner
def _divide(
    ranges: np.ndarray,
    bounds: np.ndarray,
    opened: int,
    taken: int,
    picked: np.ndarray,
    shares: np.ndarray,
    lane_of: np.ndarray,
    sides: np.ndarray,
    trials: int,
    ceiling: float,
) -> int:
    """Replace the ranges that were cut by their parts, and drop all that cannot beat the ceiling."""
    parents, count, used = ranges[opened - taken : opened].copy(), opened - taken, 0
    for index in range(taken):
        first, before = parents[index, 0], parents[index, 2]
        for share in range(shares[index] + 1):
            last, after = parents[index, 1], parents[index, 3]
            if share < shares[index]:
                last, after = picked[used] - 1, trials + lane_of[used]
                used += 1
            if first <= last:
                ranges[count, 0] = first
                ranges[count, 1] = last
                ranges[count, 2] = before
                ranges[count, 3] = after
                bounds[count] = _least(sides[before, 0]) + _least(sides[after, 1])
                count += 1
            first, before = last + 2, after
    kept = 0
    for index in range(count):
        if bounds[index] < ceiling:
            for field in range(4):
                ranges[kept, field] = ranges[index, field]
            bounds[kept] = bounds[index]
            kept += 1
    return kept
