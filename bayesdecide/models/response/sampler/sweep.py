"""One reversible sweep over all of a response's parameters."""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.function import Layout
from bayesdecide.models.response.sampler.blocks import update_block, update_pool, update_term_scales
from bayesdecide.models.response.sampler.compiled import inner, kernel
from bayesdecide.models.response.sampler.gram import explained_squares, refresh_action_coefficients
from bayesdecide.models.response.sampler.proposals import ProposalTables
from bayesdecide.models.response.sampler.reversible_jump import TermSearch, move_terms
from bayesdecide.models.response.sampler.state import (
    EMPTY,
    SLOTS,
    Parameters,
    Rows,
    SufficientStatistics,
)
from bayesdecide.models.response.sampler.working_set import (
    WorkingSet,
    build_working_set,
    draw_working_set,
)


@inner
def _count_live_columns(state: Parameters) -> int:
    """Count the columns up to the last full slot. The others have no coefficients."""
    n_live = state.coefficient.shape[1]
    for slot in range(SLOTS - 1, -1, -1):
        if state.owner[slot] != EMPTY:
            break
        n_live -= 1
    return n_live


@kernel
def sweep(
    rng: Generator,
    layout: Layout,
    tables: ProposalTables,
    rows: Rows,
    stats: SufficientStatistics,
    state: Parameters,
    working: WorkingSet,
    search: TermSearch,
    n_scans: int,
    searching: bool,
    explained: np.ndarray,
) -> None:
    """Update the scales and coefficients `n_scans` times, and if `searching` the product terms once.

    Every step is reversible, and a coin decides whether they run forward or backward, which makes
    the whole reversible. `explained` receives each action's explained sum of squares, unless it is
    empty.
    """
    # A scan has a step for each block, for each pool, for the terms' scales and for the working set.
    n_blocks = len(layout.starts) - 1
    term_scales_step = n_blocks + len(layout.pool_size)
    steps_per_scan = term_scales_step + 2
    n_steps = n_scans * steps_per_scan

    n_live = _count_live_columns(state)
    backward = rng.random() < 0.5
    refresh_action_coefficients(stats, state.coefficient)
    for count in range(n_steps):
        position = n_steps - 1 - count if backward else count
        scan, step = divmod(position, steps_per_scan)
        if step < n_blocks:
            update_block(rng, layout, stats, state, block=step, backward=backward, n_live=n_live)
        elif step < term_scales_step:
            update_pool(rng, layout, stats, state, pool=step - n_blocks, n_live=n_live)
        elif step == term_scales_step:
            update_term_scales(rng, layout, state)
        else:
            n_basis, size = build_working_set(layout, stats, state, working, n_live=n_live)
            if scan == 0 and searching:
                size = move_terms(
                    rng, tables, rows, stats, state, working, search, n_basis=n_basis, size=size
                )
                n_live = _count_live_columns(state)
            draw_working_set(rng, stats, state, working, size=size)
    for action in range(len(explained)):
        explained[action] = explained_squares(stats, action, n_live)
