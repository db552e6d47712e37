"""Reversible-jump moves on the product terms, with the working set integrated out.

A birth must pass a screen before it is judged. The screen is part of the proposal, and deaths
account for it, so the chain stays exact.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.factors import FACTORS_PER_TERM
from bayesdecide.models.response.function import MAX_TERMS, Layout
from bayesdecide.models.response.sampler.births import (
    Births,
    any_owner,
    even_births,
    favour,
    pair_of,
    propose,
)
from bayesdecide.models.response.sampler.candidates import (
    fill_slot,
    judge,
    measure,
    refresh_residual,
    screen_candidate,
    screen_member,
)
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.joint import (
    WorkingSet,
    evidence,
    factor_row,
    move_last,
    place,
)
from bayesdecide.models.response.sampler.proposals import (
    Menu,
    alter,
    below,
    fill_urn,
    is_allowed,
    reorder,
)
from bayesdecide.models.response.sampler.rows import subtract
from bayesdecide.models.response.sampler.state import EMPTY, SLOTS, Moments, Parameters, Rows


class Search(NamedTuple):
    """How many births, deaths and changes a sweep tries, how births are proposed, and scratch space."""

    effort: np.ndarray
    births: Births
    wanted: np.ndarray
    kept: np.ndarray
    urns: np.ndarray


def idle_search(layout: Layout, menu: Menu) -> Search:
    """Allocate a search that tries nothing yet."""
    return Search(
        np.zeros(3, np.int64),
        even_births(layout, menu),
        np.zeros(layout.starts[-1] + SLOTS, bool),
        np.zeros(SLOTS, bool),
        np.zeros((2, FACTORS_PER_TERM * SLOTS), np.int64),
    )


@inner
def _free_slot(kept: np.ndarray, owner: np.ndarray) -> int:
    slot = 0
    while kept[slot] or owner[slot] != EMPTY:
        slot += 1
    return slot


@inner
def _note(menu: Menu, search: Search, owner: int, factors: np.ndarray, promise: float) -> None:
    pair = pair_of(menu, owner, factors)
    if pair >= 0:
        search.births.promise[pair] += promise


@inner
def _birth_odds(search: Search, count: int) -> float:
    """Return the log of the prior and proposal ratios for one more term than `count`."""
    filled, effort = search.births.owners[-1], search.effort
    return np.log(filled / (1 - filled) * (MAX_TERMS - count) / (count + 1) * effort[1] / effort[0])


@inner
def _try_birth(
    rng: Generator,
    menu: Menu,
    rows: Rows,
    moments: Moments,
    now: Parameters,
    chosen: WorkingSet,
    search: Search,
    size: int,
    slot: int,
    odds: float,
    balls: int,
) -> bool:
    factors = now.factors[slot]
    function = propose(rng, menu, search.births, factors, search.urns[0], balls)
    if not is_allowed(menu, factors):
        return False
    fill_slot(menu, rows, moments, now, slot, function)
    deviation = now.term_scale[function]
    favoured = favour(menu, search.births, function, factors, search.urns[0], balls)
    odds -= np.log(favoured)
    screen = screen_candidate(rows, moments, slot, function, deviation, odds)
    _note(menu, search, function, factors, np.exp(screen))
    if np.log(rng.random()) < screen:
        gain = judge(rows, moments, chosen, size, slot, function, deviation, search.wanted)
        if np.log(rng.random()) < gain + odds - screen:
            now.owner[slot] = function
    return now.owner[slot] != EMPTY


@inner
def _try_change(
    rng: Generator,
    menu: Menu,
    rows: Rows,
    moments: Moments,
    now: Parameters,
    chosen: WorkingSet,
    search: Search,
    size: int,
    slot: int,
    member: int,
) -> bool:
    column, owner, last = chosen.column[member], chosen.function[member], size - 1
    old, function, urn = column - rows.level_starts[-1], owner, search.urns[1]
    for position in range(FACTORS_PER_TERM):
        now.factors[slot, position] = now.factors[old, position]
    kind = rng.random()
    if kind < 0.1:
        reorder(rng, now.factors[old])
        return False
    if kind < 0.15:
        function = any_owner(rng, search.births)
        if function == owner:
            return False
    elif not alter(rng, menu, now.factors[slot], urn, fill_urn(now, old, urn)):
        return False
    move_last(moments, chosen, member, size)
    before, deviation = evidence(chosen, last), now.term_scale[function]
    fill_slot(menu, rows, moments, now, slot, function)
    after = judge(rows, moments, chosen, last, slot, function, deviation, search.wanted)
    if np.log(rng.random()) < after - before:
        now.owner[old], now.owner[slot] = EMPTY, function
        return True
    place(chosen, last, owner, column, now.term_scale[owner], np.int64(0))
    factor_row(moments, chosen, last, np.int64(0))
    return False


@inner
def move_terms(
    rng: Generator,
    menu: Menu,
    rows: Rows,
    moments: Moments,
    now: Parameters,
    chosen: WorkingSet,
    search: Search,
    smooth: int,
    size: int,
) -> int:
    """Try a random sequence of births, deaths and changes, and return the set's new size."""
    width, owner, kept, effort = rows.level_starts[-1], now.owner, search.kept, search.effort
    for slot in range(SLOTS):
        kept[slot] = owner[slot] != EMPTY
        if kept[slot]:
            _note(menu, search, owner[slot], now.factors[slot], 0.3)
    subtract(rows, moments.combined, rows.response, rows.partial)
    moves, stale, balls = effort[0] + effort[1] + effort[2], True, 0
    for _ in range(moves):
        move, count, slot = below(rng, moves), size - smooth, _free_slot(kept, owner)
        if move < effort[0] and count < MAX_TERMS:
            if stale:
                refresh_residual(rng, rows, moments, chosen, size)
                balls = fill_urn(now, slot, search.urns[0])
            odds = _birth_odds(search, count)
            stale = _try_birth(
                rng, menu, rows, moments, now, chosen, search, size, slot, odds, balls
            )
            size += stale
        elif effort[0] <= move < effort[0] + effort[1] and count:
            move_last(moments, chosen, smooth + below(rng, count), size)
            last, urn = size - 1, search.urns[1]
            function, old = chosen.function[last], chosen.column[last] - width
            favoured = favour(
                menu, search.births, function, now.factors[old], urn, fill_urn(now, old, urn)
            )
            odds = _birth_odds(search, count - 1) - np.log(favoured)
            screen = screen_member(moments, chosen, last, odds)
            if np.log(rng.random()) < screen - odds - evidence(chosen, last):
                owner[old], size, stale = EMPTY, size - 1, True
        elif move >= effort[0] and count:
            member = smooth + below(rng, count)
            stale |= _try_change(rng, menu, rows, moments, now, chosen, search, size, slot, member)
    wanted = search.wanted
    for column in range(len(wanted)):
        wanted[column] = column < width or owner[column - width] != EMPTY
    for slot in range(SLOTS):
        if owner[slot] != EMPTY and not kept[slot]:
            measure(rows, moments, slot, owner[slot], wanted, rows.response, moments.target)
    return size
