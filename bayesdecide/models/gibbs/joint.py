"""The joint normal posterior of a working set of coefficients, given the rest.

The set holds every product term, and the basis coefficients whose prior is wide enough for the
data to move them. The others are nearly independent of everything, so one-at-a-time updates serve
them. The choice depends only on the scales, which stay fixed meanwhile, so it is exact.

The Cholesky factor grows a row at a time. The last row gives the Bayes factor for that
coefficient with all the others integrated out, which is what moves on product terms need.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.gibbs.compiled import inner
from bayesdecide.models.gibbs.rows import dot
from bayesdecide.models.gibbs.smooth import assign, information, pull
from bayesdecide.models.gibbs.state import EMPTY, Moments, Parameters
from bayesdecide.models.response import MAX_TERMS, Layout

MOST_SMOOTH = 160
CAPACITY = MOST_SMOOTH + MAX_TERMS + 1
_LEAST_SIGNAL = 0.5  # prior variance over the likelihood's, below which the data hardly matter


class WorkingSet(NamedTuple):
    """Members' positions and prior precisions, the factor L, and L⁻¹ times the score."""

    function: np.ndarray
    column: np.ndarray
    prior: np.ndarray
    factor: np.ndarray
    whitened: np.ndarray
    solution: np.ndarray


def empty_set() -> WorkingSet:
    """Allocate a working set."""
    return WorkingSet(
        np.zeros(CAPACITY, np.int64), np.zeros(CAPACITY, np.int64), np.zeros(CAPACITY),
        np.zeros((CAPACITY, CAPACITY)), np.zeros(CAPACITY), np.zeros(CAPACITY),
    )  # fmt: skip


@inner
def factor_row(moments: Moments, chosen: WorkingSet, row: int, known: int) -> None:
    """Complete a row of the factor, of which the first `known` entries are already right."""
    function, column, factor = chosen.function[row], chosen.column[row], chosen.factor
    for other in range(known, row):
        entry = information(moments, function, column, chosen.function[other], chosen.column[other])
        for k in range(other):
            entry -= factor[row, k] * factor[other, k]
        factor[row, other] = entry / factor[other, other]
    own = factor[row]
    unexplained = information(moments, function, column, function, column) - dot(own, own, row)
    own[row] = np.sqrt(max(unexplained, 0.0) + chosen.prior[row])
    residual = pull(moments, function, column) - dot(own, chosen.whitened, row)
    chosen.whitened[row] = residual / own[row]


@inner
def place(chosen: WorkingSet, row: int, function: int, column: int, deviation: float) -> None:
    """Name the coefficient of a row."""
    chosen.function[row], chosen.column[row], chosen.prior[row] = function, column, deviation**-2


@inner
def evidence(chosen: WorkingSet, row: int) -> float:
    """Return the log Bayes factor for the coefficient of the last row."""
    narrowing = chosen.prior[row] / chosen.factor[row, row] ** 2
    return 0.5 * (np.log(narrowing) + chosen.whitened[row] ** 2)


@inner
def move_last(moments: Moments, chosen: WorkingSet, row: int, size: int) -> None:
    """Swap a member with the last one, and refactor the corner that this changes."""
    last = size - 1
    if row < last:
        chosen.function[row], chosen.function[last] = chosen.function[last], chosen.function[row]
        chosen.column[row], chosen.column[last] = chosen.column[last], chosen.column[row]
        chosen.prior[row], chosen.prior[last] = chosen.prior[last], chosen.prior[row]
        factor = chosen.factor
        for k in range(row):
            factor[row, k], factor[last, k] = factor[last, k], factor[row, k]
        for later in range(row, size):
            factor_row(moments, chosen, later, row)


@inner
def solve(rng: Generator, chosen: WorkingSet, size: int, noise: float) -> None:
    """Set `solution` to the posterior mean if `noise` is 0, or to a draw if it is 1."""
    solution, factor = chosen.solution, chosen.factor
    for row in range(size):
        solution[row] = chosen.whitened[row] + (rng.standard_normal() if noise else 0.0)
    for row in range(size - 1, -1, -1):
        value = solution[row] = solution[row] / factor[row, row]
        for k in range(row):
            solution[k] -= value * factor[row, k]


@inner
def open_set(
    layout: Layout, moments: Moments, now: Parameters, chosen: WorkingSet, live: int
) -> tuple[int, int]:
    """Choose and factor the set, zero its coefficients, and count the smooth and all members."""
    least, size = _LEAST_SIGNAL, CAPACITY
    while size > MOST_SMOOTH:
        size = 0
        for function in range(len(layout.shape)):
            for block in range(len(layout.starts) - 1):
                for column in range(layout.starts[block], layout.starts[block + 1]):
                    deviation = now.scale[function, block] * layout.shape[function, column]
                    known = information(moments, function, column, function, column)
                    if deviation**2 * known > least:
                        place(chosen, min(size, MOST_SMOOTH), function, column, deviation)
                        size += 1
        least *= 1.5
    smooth, width = size, layout.starts[-1]
    for slot in range(live - width):
        owner = now.owner[slot]
        if owner != EMPTY:
            place(chosen, size, owner, width + slot, layout.term_size[owner])
            size += 1
    for row in range(size):
        assign(moments, now.coefficient, chosen.function[row], chosen.column[row], 0.0, live)
    for row in range(size):
        factor_row(moments, chosen, row, np.int64(0))
    return smooth, size


@inner
def close_set(
    rng: Generator, moments: Moments, now: Parameters, chosen: WorkingSet, size: int, live: int
) -> None:
    """Draw the set's coefficients."""
    solve(rng, chosen, size, 1.0)
    for row in range(size):
        function, column = chosen.function[row], chosen.column[row]
        assign(moments, now.coefficient, function, column, chosen.solution[row], live)
