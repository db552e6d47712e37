"""One reversible sweep over all of a response's parameters."""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.gibbs.compiled import inner, kernel
from bayesdecide.models.gibbs.joint import WorkingSet, close_set, open_set
from bayesdecide.models.gibbs.proposals import Menu
from bayesdecide.models.gibbs.rows import dot
from bayesdecide.models.gibbs.smooth import update_block, update_pool
from bayesdecide.models.gibbs.state import EMPTY, SLOTS, Moments, Parameters, Rows
from bayesdecide.models.gibbs.terms import action_weights, move_terms
from bayesdecide.models.response import Layout


@inner
def _live_columns(now: Parameters) -> int:
    """Count the columns up to the last full slot, which are all that scores are needed for."""
    live = now.coefficient.shape[1]
    for slot in range(SLOTS - 1, -1, -1):
        if now.owner[slot] != EMPTY:
            break
        live -= 1
    return live


@kernel
def sweep(
    rng: Generator, layout: Layout, menu: Menu, rows: Rows, moments: Moments, now: Parameters,
    chosen: WorkingSet, passes: int, effort: np.ndarray, explained: np.ndarray,
) -> None:  # fmt: skip
    """Update the scales and coefficients `passes` times and the product terms once.

    Every step is reversible, and a coin decides whether they run forward or backward, which makes
    the whole reversible. `explained` receives each action's drop in the sum of squares.
    """
    actions, functions, blocks = len(moments.codes), len(layout.pool), layout.pool.shape[1]
    work = np.empty((2, actions, now.coefficient.shape[1]))
    weights, live = work[0], _live_columns(now)
    action_weights(moments.codes, now.coefficient, weights)
    for action in range(actions):
        for column in range(live):
            fitted = dot(moments.gram[action, column], weights[action], live)
            moments.score[action, column] = moments.target[action, column] - fitted
    backward = rng.random() < 0.5
    per_pass = functions * blocks + len(layout.pool_size) + 1
    for count in range(passes * per_pass):
        index = passes * per_pass - 1 - count if backward else count
        step = index % per_pass
        if step < functions * blocks:
            function, block = step // blocks, step % blocks
            update_block(rng, layout, moments, now, function, block, backward, live, work)
        elif step < per_pass - 1:
            update_pool(rng, layout, moments, now, step - functions * blocks, backward, live, work)
        else:
            smooth, size = open_set(layout, moments, now, chosen, live)
            if index < per_pass and effort[0] > 0:
                size = move_terms(
                    rng, layout, menu, rows, moments, now, chosen, smooth, size, effort, weights
                )
                live = _live_columns(now)
            close_set(rng, moments, now, chosen, size, live)
    action_weights(moments.codes, now.coefficient, weights)
    for action in range(actions):
        explained[action] = dot(weights[action], moments.target[action], live)
        explained[action] += dot(weights[action], moments.score[action], live)
