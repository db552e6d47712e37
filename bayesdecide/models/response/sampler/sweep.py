"""One reversible sweep over all of a response's parameters."""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.function import Layout
from bayesdecide.models.response.sampler.compiled import inner, kernel
from bayesdecide.models.response.sampler.gram import combine, drop_in_squares
from bayesdecide.models.response.sampler.joint import WorkingSet, close_set, open_set
from bayesdecide.models.response.sampler.proposals import Menu
from bayesdecide.models.response.sampler.smooth import update_block, update_pool, update_term_scales
from bayesdecide.models.response.sampler.state import EMPTY, SLOTS, Moments, Parameters, Rows
from bayesdecide.models.response.sampler.terms import Search, move_terms


@inner
def _live_columns(now: Parameters) -> int:
    """Count the columns up to the last full slot."""
    live = now.coefficient.shape[1]
    for slot in range(SLOTS - 1, -1, -1):
        if now.owner[slot] != EMPTY:
            break
        live -= 1
    return live


@kernel
def sweep(
    rng: Generator,
    layout: Layout,
    menu: Menu,
    rows: Rows,
    moments: Moments,
    now: Parameters,
    chosen: WorkingSet,
    search: Search,
    passes: int,
    searching: bool,
    explained: np.ndarray,
) -> None:
    """Update the scales and coefficients `passes` times, and if `searching` the product terms once.

    Every step is reversible, and a coin decides whether they run forward or backward, which makes
    the whole reversible. `explained` receives each action's drop in the sum of squares, unless it
    is empty.
    """
    blocks, live, backward = len(layout.starts) - 1, _live_columns(now), rng.random() < 0.5
    per_pass = blocks + len(layout.pool_size) + 2
    combine(moments, now.coefficient)
    for count in range(passes * per_pass):
        lap, step = divmod(passes * per_pass - 1 - count if backward else count, per_pass)
        if step < blocks:
            update_block(rng, layout, moments, now, step, backward, live)
        elif step < per_pass - 2:
            update_pool(rng, layout, moments, now, step - blocks, live)
        elif step == per_pass - 2:
            update_term_scales(rng, layout, now)
        else:
            smooth, size = open_set(layout, moments, now, chosen, live)
            if lap == 0 and searching:
                size = move_terms(rng, menu, rows, moments, now, chosen, search, smooth, size)
                live = _live_columns(now)
            close_set(rng, moments, now, chosen, size)
    for action in range(len(explained)):
        explained[action] = drop_in_squares(moments, action, live)
