"""Compiled passes that add rows up by their levels."""

import numpy as np

from bayesdecide.solvers.searches.trees.lanes import kernel


@kernel
def add_pairs(
    codes: np.ndarray, starts: np.ndarray, rows: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """Return the (channel, level, level) sums over rows, for each pair of levels of (group, row) codes."""
    own = np.empty((len(codes), len(rows)), np.uint16)
    weights = np.empty((table.shape[1], len(rows)))
    for group in range(len(codes)):
        for index, row in enumerate(rows):
            own[group, index] = codes[group, row]
    for index, row in enumerate(rows):
        for channel in range(len(weights)):
            weights[channel, index] = table[row, channel]
    sums = np.zeros((len(weights), starts[-1], starts[-1]))
    for channel in range(len(weights)):
        weight = weights[channel]
        for one in range(len(own)):
            for other in range(one + 1):
                first = own[one]
                second = own[other]
                width = np.uint32(starts[other + 1] - starts[other])
                cells = np.zeros((starts[one + 1] - starts[one]) * np.intp(width))
                for index in range(len(rows)):
                    cells[np.uint32(first[index] * width + second[index])] += weight[index]
                for cell in range(len(cells)):
                    down, across = starts[one] + cell // width, starts[other] + cell % width
                    sums[channel, down, across] = sums[channel, across, down] = cells[cell]
    return sums


@kernel
def by_first_test(gram: np.ndarray, actions: int, need: np.ndarray, penalty: float) -> np.ndarray:
    """Return the cost of the best tree of depth two that starts with each test, and last of one leaf.

    `gram` is (channel, test, test), and every row passes the last test. Its channels are each action's
    cost less the first action's, and then the counts.
    """
    last = gram.shape[1] - 1
    total, passed, failed = np.zeros(last + 1), np.empty(last + 1), np.empty(last + 1)
    for first in range(last + 1):
        for side in range(1 if first == last else 2):
            own, other = (1.0, 0.0) if side == 0 else (-1.0, 1.0)
            for test in range(last + 1):
                passed[test] = failed[test] = 0.0
            for channel in range(len(gram)):
                row, everyone = gram[channel, first], gram[channel, last]
                whole, counts = own * row[last] + other * everyone[last], channel >= actions - 1
                least = need[channel - actions + 1] - 0.5 if counts else 0.0
                for test in range(last + 1):
                    inside = own * row[test] + other * everyone[test]
                    if counts:
                        passed[test] = np.inf if inside < least else passed[test]
                        failed[test] = np.inf if whole - inside < least else failed[test]
                    else:
                        passed[test] = min(passed[test], inside)
                        failed[test] = min(failed[test], whole - inside)
            best = passed[last] + penalty
            for test in range(0 if first == last else last):
                best = min(best, passed[test] + failed[test] + 2 * penalty)
            total[first] += best
    return total


@kernel
def list_stumps(
    rank: np.ndarray,
    levels: np.ndarray,
    views: np.ndarray,
    rows: np.ndarray,
    table: np.ndarray,
    actions: int,
    need: np.ndarray,
    ceiling: float,
    tolerance: float,
    most: int,
) -> np.ndarray:
    """Return the single splits of some rows, on some views, that cost less than a ceiling.

    The table's channels are each action's cost, the counts, and then each action's use of each limit.
    A row of the result is a view, its last rank on the left, the two actions, the cost and the uses.
    With room for at `most` one, that is the best.
    """
    channels, first_use = table.shape[1], actions + len(need)
    limits, total = (channels - first_use) // actions, np.zeros(channels)
    found, count = np.empty((most, 5 + limits)), 0
    for row in rows:
        for channel in range(channels):
            total[channel] += table[row, channel]
    for view in views:
        sums, sizes = np.zeros((levels[view], channels)), np.zeros(levels[view], np.int32)
        for row in rows:
            level = np.uint32(rank[view, row])
            sizes[level] += 1
            for channel in range(channels):
                sums[level, channel] += table[row, channel]
        left, remaining = np.zeros(channels), len(rows)
        for cut in range(len(sums)):
            remaining -= sizes[cut]
            if sizes[cut] == 0 or remaining == 0:
                continue
            enough, least_right = True, np.inf
            for channel in range(channels):
                left[channel] += sums[cut, channel]
            for own in range(actions, first_use):
                enough &= min(left[own], total[own] - left[own]) >= need[own - actions]
            for other in range(actions):
                least_right = min(least_right, total[other] - left[other])
            for one in range(actions):
                for other in range(actions if enough and left[one] + least_right < ceiling else 0):
                    cost = left[one] + total[other] - left[other]
                    if cost < ceiling and one != other:
                        if most == 1:
                            count, ceiling = 0, cost - tolerance
                        elif count == most:
                            return found
                        found[count, 0], found[count, 1], found[count, 2] = view, cut, one
                        found[count, 3], found[count, 4] = other, cost
                        for limit in range(limits):
                            at = first_use + limit * actions
                            found[count, 5 + limit] = (
                                left[at + one] + total[at + other] - left[at + other]
                            )
                        count += 1
    return found[:count]


@kernel
def best_pair(
    left: np.ndarray, right: np.ndarray, bounds: np.ndarray, ceiling: float
) -> tuple[int, int]:
    """Return the two rows of (cost, uses...) with the least total under a ceiling and within bounds.

    Both lists are sorted by cost. The result is (-1, -1) if there are none.
    """
    thriftiest, best = np.empty((len(bounds), len(right))), (-1, -1)
    for limit in range(len(bounds)):
        lowest = np.inf
        for index in range(len(right)):
            lowest = min(lowest, right[index, 1 + limit])
            thriftiest[limit, index] = lowest
    for one in range(len(left)):
        start = 0
        for limit in range(len(bounds)):
            end = len(right)
            while start < end:  # the first that could fit
                middle = (start + end) // 2
                fits = left[one, 1 + limit] + thriftiest[limit, middle] <= bounds[limit]
                start, end = (start, middle) if fits else (middle + 1, end)
        for other in range(start, len(right)):
            if left[one, 0] + right[other, 0] >= ceiling:
                break
            within = True
            for limit in range(len(bounds)):
                within &= left[one, 1 + limit] + right[other, 1 + limit] <= bounds[limit]
            if within:
                best, ceiling = (one, other), left[one, 0] + right[other, 0]
    return best


@kernel
def sort_rows(rank: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return each view's rows in order of rank, by counting."""
    order = np.empty(rank.shape, np.int32)
    for view in range(len(rank)):
        starts = np.zeros(levels[view] + 1, np.int32)
        for level in rank[view]:
            starts[level + 1] += 1
        for level in range(levels[view]):
            starts[level + 1] += starts[level]
        for row, level in enumerate(rank[view]):
            order[view, starts[level]] = row
            starts[level] += 1
    return order
