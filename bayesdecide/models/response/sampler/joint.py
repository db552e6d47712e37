"""The joint normal posterior of a working set of coefficients, given the rest.

The set holds every product term, and the basis coefficients whose prior is wide enough for the
data to move them. The others are nearly independent of everything, so one-at-a-time updates serve
them. The choice depends only on the scales, which stay fixed meanwhile, so it is exact.

The Cholesky factor grows a row at a time. Its last row gives the Bayes factor for that
coefficient with all the others integrated out, which is what moves on product terms need. The
levels of the last and largest category come first. No unit has two of them, so their rows are
zero outside their own level, and thousands of sites cost little.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.function import MAX_TERMS, Layout
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.gram import combine, information, pull, refresh
from bayesdecide.models.response.sampler.rows import dot
from bayesdecide.models.response.sampler.state import EMPTY, Moments, Parameters

_MOST_DENSE, _MOST_LEVELS = 160, 12_000
_LEAST_SIGNAL = 0.5  # prior variance over the likelihood's, below which the data hardly matter


class WorkingSet(NamedTuple):
    """The members, their prior precisions, the factor L, and L⁻¹ times their scores.

    Row r of L is ``factor[offset[r] + k]`` for k from ``first[r]`` to r, and zero elsewhere.
    """

    function: np.ndarray
    column: np.ndarray
    first: np.ndarray
    offset: np.ndarray
    prior: np.ndarray
    whitened: np.ndarray
    solution: np.ndarray
    factor: np.ndarray


def empty_set(layout: Layout) -> WorkingSet:
    """Allocate a working set."""
    functions, dense = len(layout.shape), _MOST_DENSE + MAX_TERMS + 1
    levels = min(_MOST_LEVELS, functions * int(layout.starts[-1] - layout.starts[-2]))
    size = levels + dense
    return WorkingSet._make(
        [
            *np.zeros((4, size), np.int64),
            *np.zeros((3, size)),
            np.zeros(levels * functions + dense * size),
        ]
    )


@inner
def place(
    chosen: WorkingSet, row: int, function: int, column: int, deviation: float, first: int
) -> None:
    """Name the coefficient of the next row."""
    chosen.function[row], chosen.column[row], chosen.prior[row] = function, column, deviation**-2
    chosen.first[row] = first
    chosen.offset[row] = chosen.offset[row - 1] + row - first if row else 0


@inner
def pivot(chosen: WorkingSet, row: int) -> float:
    """Return a row's diagonal entry."""
    return chosen.factor[chosen.offset[row] + row]


@inner
def factor_row(moments: Moments, chosen: WorkingSet, row: int, known: int) -> None:
    """Complete a row of the factor, whose entries before position `known` are already right."""
    function, column, first = chosen.function[row], chosen.column[row], chosen.first[row]
    own = chosen.factor[chosen.offset[row] :]
    for other in range(max(known, first), row):
        theirs, start = chosen.factor[chosen.offset[other] :], chosen.first[other]
        entry = information(moments, function, column, chosen.function[other], chosen.column[other])
        own[other] = (entry - dot(own[start:other], theirs[start:])) / theirs[other]
    before = own[first:row]
    unexplained = information(moments, function, column, function, column) - dot(before, before)
    own[row] = np.sqrt(max(unexplained, 0.0) + chosen.prior[row])
    residual = pull(moments, function, column) - dot(before, chosen.whitened[first:])
    chosen.whitened[row] = residual / own[row]


@inner
def evidence(chosen: WorkingSet, row: int) -> float:
    """Return the log Bayes factor for the coefficient of the last row."""
    return 0.5 * (np.log(chosen.prior[row] / pivot(chosen, row) ** 2) + chosen.whitened[row] ** 2)


@inner
def move_last(moments: Moments, chosen: WorkingSet, row: int, size: int) -> None:
    """Swap a product term with the last one, and refactor the corner that this changes."""
    last = size - 1
    if row < last:
        chosen.function[row], chosen.function[last] = chosen.function[last], chosen.function[row]
        chosen.column[row], chosen.column[last] = chosen.column[last], chosen.column[row]
        chosen.prior[row], chosen.prior[last] = chosen.prior[last], chosen.prior[row]
        one, two = chosen.factor[chosen.offset[row] :], chosen.factor[chosen.offset[last] :]
        for k in range(row):
            one[k], two[k] = two[k], one[k]
        for later in range(row, size):
            factor_row(moments, chosen, later, row)


@inner
def solve(rng: Generator, chosen: WorkingSet, size: int, noise: float) -> None:
    """Set `solution` to the posterior mean if `noise` is 0, or to a draw if it is 1."""
    solution = chosen.solution
    for row in range(size):
        solution[row] = chosen.whitened[row] + (rng.standard_normal() if noise else 0.0)
    for row in range(size - 1, -1, -1):
        value = solution[row] = solution[row] / pivot(chosen, row)
        first = chosen.first[row]
        entries, earlier = chosen.factor[chosen.offset[row] + first :], solution[first:row]
        for k in range(len(earlier)):
            earlier[k] -= value * entries[k]


@inner
def _enlist(
    layout: Layout,
    moments: Moments,
    now: Parameters,
    chosen: WorkingSet,
    blocks: tuple[int, int],
    start: int,
    most: int,
) -> int:
    """Add the coefficients of some blocks that matter most, and return the set's new size."""
    least, size = _LEAST_SIGNAL, start + most + 1
    while size > start + most:
        size = start
        for block in range(blocks[0], blocks[1]):
            for column in range(layout.starts[block], layout.starts[block + 1]):
                first = (
                    size if block == len(layout.starts) - 2 and moments.siblings[column, 1] else 0
                )
                for function in range(len(layout.shape)):
                    deviation = now.scale[function, block] * layout.shape[function, column]
                    if (
                        deviation**2 * information(moments, function, column, function, column)
                        > least
                    ):
                        if size < start + most:
                            place(chosen, size, function, column, deviation, first)
                        size += 1
        least *= 2
    return size


@inner
def open_set(
    layout: Layout, moments: Moments, now: Parameters, chosen: WorkingSet, live: int
) -> tuple[int, int]:
    """Choose and factor the set, zero its coefficients, and count the smooth and all members."""
    zero, blocks, width = np.int64(0), len(layout.starts) - 1, layout.starts[-1]
    dense = blocks - 1 if moments.siblings[width - 1, 1] else blocks
    levels = _enlist(layout, moments, now, chosen, (dense, blocks), zero, np.int64(_MOST_LEVELS))
    smooth = size = _enlist(
        layout, moments, now, chosen, (zero, dense), levels, np.int64(_MOST_DENSE)
    )
    for slot in range(live - width):
        owner = now.owner[slot]
        if owner != EMPTY:
            place(chosen, size, owner, width + slot, now.term_scale[owner], zero)
            size += 1
    for row in range(size):
        now.coefficient[chosen.function[row], chosen.column[row]] = 0
    combine(moments, now.coefficient)
    for row in range(size):
        if row == 0 or chosen.column[row] != chosen.column[row - 1]:
            refresh(moments, chosen.column[row], chosen.column[row] + 1, live)
        factor_row(moments, chosen, row, zero)
    return smooth, size


@inner
def close_set(
    rng: Generator, moments: Moments, now: Parameters, chosen: WorkingSet, size: int
) -> None:
    """Draw the set's coefficients."""
    solve(rng, chosen, size, 1.0)
    for row in range(size):
        now.coefficient[chosen.function[row], chosen.column[row]] = chosen.solution[row]
    combine(moments, now.coefficient)
