"""The best single split of 32 sets of rows at once, in one pass over a feature.

`block` puts each row in a block, and ``masks[block]`` says which lanes it belongs to. `order` lists the
rows by the feature, and `ends` marks the last of each run of equal values. `totals` is each lane's
(channel, lane) sum of the table, whose channels are the actions' costs and then any counts.
"""

import numpy as np

from bayesdecide.solvers.searches.trees.lanes import (
    WIDTH,
    every,
    inner,
    least,
    load,
    minus,
    most,
    plus,
    plus_product,
    store,
)

_NEVER = 1e250  # a cost that no tree reaches, and that can still be multiplied by a count


@inner
def by_pairs(
    order: np.ndarray,
    ends: np.ndarray,
    block: np.ndarray,
    masks: np.ndarray,
    table: np.ndarray,
    actions: int,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each pair of actions, the best cut is where the running difference in cost is most extreme."""
    best = every(_NEVER)
    for one in range(actions):
        for other in range(one):
            running = low = high = every(0.0)
            for index in range(len(order)):
                row = np.uint32(order[index])
                step = every(table[row, one] - table[row, other])
                running = plus_product(running, step, load(masks, block[row]))
                if ends[index]:
                    low, high = least(low, running), most(high, running)
            best = least(
                best, least(plus(load(totals, other), low), minus(load(totals, one), high))
            )
    store(out, 0, best)


@inner
def by_actions(
    order: np.ndarray,
    ends: np.ndarray,
    block: np.ndarray,
    masks: np.ndarray,
    table: np.ndarray,
    actions: int,
    totals: np.ndarray,
    need: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each action after the cut, keep the best that any action before it does.

    This is linear in the actions, and it lets a cut count only if both sides have the counts in `need`.
    """
    kept, zero = actions + len(need), every(0.0)
    work[:kept], work[kept:] = 0.0, _NEVER
    for index in range(len(order)):
        row = np.uint32(order[index])
        mask, before, short = load(masks, block[row]), every(_NEVER), zero
        for action in range(actions):
            running = plus_product(load(work, action), every(table[row, action]), mask)
            store(work, action, running)
            before = least(before, running)
        for count in range(actions, kept):
            running = plus_product(load(work, count), every(table[row, count]), mask)
            store(work, count, running)
            smaller = least(running, minus(load(totals, count), running))
            short = most(short, minus(every(need[count - actions]), smaller))
        if ends[index]:
            before = plus_product(before, short, every(_NEVER))
            for action in range(actions):
                store(
                    work,
                    kept + action,
                    least(load(work, kept + action), minus(before, load(work, action))),
                )
    best = every(_NEVER)
    for action in range(actions):
        best = least(best, plus(load(work, kept + action), load(totals, action)))
    store(out, 0, best)


@inner
def by_subsets(
    order: np.ndarray,
    ends: np.ndarray,
    block: np.ndarray,
    masks: np.ndarray,
    table: np.ndarray,
    actions: int,
    out: np.ndarray,
) -> None:
    """For each pair of actions, each level of a category simply takes the cheaper of the two."""
    best = every(_NEVER)
    for one in range(actions):
        for other in range(one):
            first = second = total = every(0.0)
            for index in range(len(order)):
                row = np.uint32(order[index])
                mask = load(masks, block[row])
                first = plus_product(first, every(table[row, one]), mask)
                second = plus_product(second, every(table[row, other]), mask)
                if ends[index]:
                    total = plus(total, least(first, second))
                    first = second = every(0.0)
            best = least(best, total)
    store(out, 0, best)


@inner
def aligned(rows: int) -> np.ndarray:
    """Return a (row, WIDTH) table of zeros whose rows start on cache lines."""
    flat = np.zeros(rows * WIDTH + 8)
    start = np.intp((64 - flat.ctypes.data % 64) % 64 // 8)
    return flat[start : start + rows * WIDTH].reshape((rows, WIDTH))
