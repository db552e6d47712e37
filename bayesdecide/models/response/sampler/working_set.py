"""The joint normal posterior of a working set of coefficients, given the rest.

The set holds every product term, and the basis coefficients whose prior is wide enough for the
data to move them. The others are nearly independent of everything, so one-at-a-time updates serve
them. The choice depends only on the scales, which stay fixed meanwhile, so the update is exact.

The Cholesky factor of the set's posterior precision grows a row at a time. Its last row gives the
Bayes factor for that coefficient with all the others integrated out, which is what moves on product
terms need. The levels of the last and largest category come first. No unit has two of them, so their
rows are zero outside their own level, and thousands of sites cost little.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.function import MAX_TERMS, Layout
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.gram import (
    cross_information,
    gradient,
    information,
    is_level,
    refresh_action_coefficients,
    refresh_residual_products,
)
from bayesdecide.models.response.sampler.rows import dot
from bayesdecide.models.response.sampler.state import EMPTY, Parameters, SufficientStatistics

# A larger set mixes better. But the cost of the factor is cubic in its dense rows, though only linear
# in the last category's levels.
_MAX_DENSE = 160
_MAX_LEVELS = 12_000
_MIN_SIGNAL = 0.5  # prior variance over the likelihood's, below which the data hardly matter


class WorkingSet(NamedTuple):
    """Some coefficients, and the lower Cholesky factor L of their posterior precision.

    Attributes
    ----------
    function, column : (member,)
        The coefficient that each row of L belongs to.
    first, offset : (member,)
        Row r of L is ``cholesky[offset[r] + k]`` for k from ``first[r]`` to r, and zero elsewhere.
    prior_precision : (member,)
    whitened : (member,)
        L⁻¹ times the log-likelihood's gradient where the members are zero.
    solution : (member,)
        The posterior mean or a draw, as `solve` left it.
    cholesky : (entry,)
    """

    function: np.ndarray
    column: np.ndarray
    first: np.ndarray
    offset: np.ndarray
    prior_precision: np.ndarray
    whitened: np.ndarray
    solution: np.ndarray
    cholesky: np.ndarray


def allocate_working_set(layout: Layout) -> WorkingSet:
    """Allocate room for the largest working set, and for one candidate term."""
    n_functions = len(layout.shape)
    last_block_width = int(layout.starts[-1] - layout.starts[-2])
    n_levels = min(_MAX_LEVELS, n_functions * last_block_width)
    n_dense = _MAX_DENSE + MAX_TERMS + 1
    capacity = n_levels + n_dense
    return WorkingSet(
        function=np.zeros(capacity, np.int64),
        column=np.zeros(capacity, np.int64),
        first=np.zeros(capacity, np.int64),
        offset=np.zeros(capacity, np.int64),
        prior_precision=np.zeros(capacity),
        whitened=np.zeros(capacity),
        solution=np.zeros(capacity),
        cholesky=np.zeros(n_levels * n_functions + n_dense * capacity),
    )


@inner
def set_member(
    working: WorkingSet, row: int, function: int, column: int, prior_sd: float, first: int
) -> None:
    """Give the next row to a coefficient. The row's entries before position `first` are zero."""
    working.function[row] = function
    working.column[row] = column
    working.prior_precision[row] = prior_sd**-2
    working.first[row] = first
    if row == 0:
        working.offset[row] = 0
    else:
        working.offset[row] = working.offset[row - 1] + row - first


@inner
def pivot(working: WorkingSet, row: int) -> float:
    """Return a row's diagonal entry."""
    return working.cholesky[working.offset[row] + row]


@inner
def factorise_row(stats: SufficientStatistics, working: WorkingSet, row: int, start: int) -> None:
    """Complete a row of the Cholesky factor, whose entries before position `start` are already right."""
    function = working.function[row]
    column = working.column[row]
    first = working.first[row]
    entries = working.cholesky[working.offset[row] :]
    for other in range(max(start, first), row):
        other_entries = working.cholesky[working.offset[other] :]
        other_first = working.first[other]
        precision = cross_information(
            stats,
            function,
            column,
            other_function=working.function[other],
            other_column=working.column[other],
        )
        explained = dot(entries[other_first:other], other_entries[other_first:])
        entries[other] = (precision - explained) / other_entries[other]
    off_diagonal = entries[first:row]
    unexplained = information(stats, function, column) - dot(off_diagonal, off_diagonal)
    entries[row] = np.sqrt(max(unexplained, 0.0) + working.prior_precision[row])
    remainder = gradient(stats, function, column) - dot(off_diagonal, working.whitened[first:])
    working.whitened[row] = remainder / entries[row]


@inner
def log_bayes_factor(working: WorkingSet, row: int) -> float:
    """Return the log Bayes factor for including the coefficient of `row`, which must be the last."""
    variance_ratio = working.prior_precision[row] / pivot(working, row) ** 2
    return 0.5 * (np.log(variance_ratio) + working.whitened[row] ** 2)


@inner
def _swap(values: np.ndarray, i: int, j: int) -> None:
    values[i], values[j] = values[j], values[i]


@inner
def move_to_end(stats: SufficientStatistics, working: WorkingSet, row: int, size: int) -> None:
    """Swap a product term with the last one, and factorise again the corner that this changes."""
    last = size - 1
    if row < last:
        _swap(working.function, row, last)
        _swap(working.column, row, last)
        _swap(working.prior_precision, row, last)
        entries = working.cholesky[working.offset[row] :]
        last_entries = working.cholesky[working.offset[last] :]
        for k in range(row):
            entries[k], last_entries[k] = last_entries[k], entries[k]
        for later in range(row, size):
            factorise_row(stats, working, later, start=row)


@inner
def solve(rng: Generator, working: WorkingSet, size: int, noise: float) -> None:
    """Set `solution` by back-substitution: to the posterior mean if `noise` is 0, or a draw if it is 1."""
    solution = working.solution
    for row in range(size):
        solution[row] = working.whitened[row]
        if noise:
            solution[row] += rng.standard_normal()
    for row in range(size - 1, -1, -1):
        value = solution[row] / pivot(working, row)
        solution[row] = value
        first = working.first[row]
        entries = working.cholesky[working.offset[row] + first :]
        earlier = solution[first:row]
        for k in range(len(earlier)):
            earlier[k] -= value * entries[k]


@inner
def _add_blocks(
    layout: Layout,
    stats: SufficientStatistics,
    state: Parameters,
    working: WorkingSet,
    blocks: tuple[int, int],
    start: int,
    limit: int,
) -> int:
    """Add, from row `start`, up to `limit` coefficients of a range of blocks, and return the set's size.

    The signal that a coefficient needs is doubled until few enough have it.
    """
    last_block = len(layout.starts) - 2
    min_signal = _MIN_SIGNAL
    while True:
        size = start
        for block in range(blocks[0], blocks[1]):
            for column in range(layout.starts[block], layout.starts[block + 1]):
                is_sparse = block == last_block and is_level(stats, column)
                first = size if is_sparse else 0
                for function in range(len(layout.shape)):
                    prior_sd = state.scale[function, block] * layout.shape[function, column]
                    if prior_sd**2 * information(stats, function, column) > min_signal:
                        if size < start + limit:
                            set_member(
                                working, size, function, column, prior_sd=prior_sd, first=first
                            )
                        size += 1
        if size <= start + limit:
            return size
        min_signal *= 2


@inner
def build_working_set(
    layout: Layout, stats: SufficientStatistics, state: Parameters, working: WorkingSet, n_live: int
) -> tuple[int, int]:
    """Choose and factorise the set, whose coefficients are zero until `draw_working_set`.

    Return the number of members from the basis, which come first, and the number of all members.
    """
    zero = np.int64(0)
    basis_width = layout.starts[-1]
    n_blocks = len(layout.starts) - 1
    n_dense_blocks = n_blocks - 1 if is_level(stats, basis_width - 1) else n_blocks
    n_levels = _add_blocks(
        layout,
        stats,
        state,
        working,
        blocks=(n_dense_blocks, n_blocks),
        start=zero,
        limit=np.int64(_MAX_LEVELS),
    )
    n_basis = _add_blocks(
        layout,
        stats,
        state,
        working,
        blocks=(zero, n_dense_blocks),
        start=n_levels,
        limit=np.int64(_MAX_DENSE),
    )
    size = n_basis
    for slot in range(n_live - basis_width):
        owner = state.owner[slot]
        if owner != EMPTY:
            prior_sd = state.term_scale[owner]
            set_member(working, size, owner, basis_width + slot, prior_sd=prior_sd, first=zero)
            size += 1

    for row in range(size):
        state.coefficient[working.function[row], working.column[row]] = 0
    refresh_action_coefficients(stats, state.coefficient)
    for row in range(size):
        column = working.column[row]
        if row == 0 or column != working.column[row - 1]:
            refresh_residual_products(stats, column, column + 1, n_live)
        factorise_row(stats, working, row, start=zero)
    return n_basis, size


@inner
def draw_working_set(
    rng: Generator, stats: SufficientStatistics, state: Parameters, working: WorkingSet, size: int
) -> None:
    """Draw the set's coefficients from their joint posterior."""
    solve(rng, working, size, noise=1.0)
    for row in range(size):
        state.coefficient[working.function[row], working.column[row]] = working.solution[row]
    refresh_action_coefficients(stats, state.coefficient)
