"""Reversible-jump moves on the product terms (Green 1995), with the working set integrated out.

A *birth* adds a term, a *death* removes one, and a *change* replaces one by a similar term. A birth
must pass a cheap screen before its exact Bayes factor is computed. The screen is part of the
proposal, and deaths account for it, so the chain stays exact.

Throughout, `size` counts the members of the working set, and the product terms are its last members.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.factors import FACTORS_PER_TERM
from bayesdecide.models.response.function import MAX_TERMS, Layout
from bayesdecide.models.response.sampler.births import (
    BirthProposal,
    credit_pair,
    draw_owner,
    initial_birth_proposal,
    proposal_over_prior,
    propose_term,
)
from bayesdecide.models.response.sampler.candidates import (
    compute_products,
    evaluate_candidate,
    fill_slot,
)
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.proposals import (
    ProposalTables,
    change_factor,
    draw_index,
    fill_urn,
    has_prior_mass,
    swap_factors,
)
from bayesdecide.models.response.sampler.rows import subtract
from bayesdecide.models.response.sampler.screen import (
    refresh_residual,
    screen_candidate,
    screen_member,
)
from bayesdecide.models.response.sampler.state import (
    EMPTY,
    SLOTS,
    Parameters,
    Rows,
    SufficientStatistics,
)
from bayesdecide.models.response.sampler.working_set import (
    WorkingSet,
    factorise_row,
    log_bayes_factor,
    move_to_end,
    set_member,
)

# A uniform number picks the kind of change, by the first of these that it is below. The rest, which
# are most, change a factor, since that is what refines a term's shape.
_SWAP_BELOW = 0.1
_NEW_OWNER_BELOW = 0.15
# What a term in use earns its pair in each sweep, beside at most 1 for a candidate. More would
# concentrate the births on the pairs that have been found already.
_CREDIT_IN_USE = 0.3


class MoveCounts(NamedTuple):
    """How many moves of each kind a sweep tries, on average."""

    births: int
    deaths: int
    changes: int


class TermSearch(NamedTuple):
    """The settings of the moves, and their scratch space.

    Attributes
    ----------
    moves : MoveCounts
    births : BirthProposal
    wanted : (column,)
        The columns whose products with a term are to be computed.
    was_full : (slot,)
        Whether a slot held a term when the sweep began.
    birth_urn, other_urn : (3 * slot,)
        The factors in use. Births keep theirs until a term changes, and other moves fill theirs anew.
    """

    moves: MoveCounts
    births: BirthProposal
    wanted: np.ndarray
    was_full: np.ndarray
    birth_urn: np.ndarray
    other_urn: np.ndarray


def allocate_search(layout: Layout, tables: ProposalTables) -> TermSearch:
    """Allocate a search that tries no moves yet."""
    return TermSearch(
        moves=MoveCounts(births=0, deaths=0, changes=0),
        births=initial_birth_proposal(layout, tables),
        wanted=np.zeros(layout.starts[-1] + SLOTS, bool),
        was_full=np.zeros(SLOTS, bool),
        birth_urn=np.zeros(FACTORS_PER_TERM * SLOTS, np.int64),
        other_urn=np.zeros(FACTORS_PER_TERM * SLOTS, np.int64),
    )


@inner
def _free_slot(was_full: np.ndarray, owner: np.ndarray) -> int:
    slot = 0
    while was_full[slot] or owner[slot] != EMPTY:
        slot += 1
    return slot


@inner
def _log_birth_odds(search: TermSearch, n_terms: int) -> float:
    """Return the log of the prior and proposal ratios for adding a term from the prior to `n_terms`."""
    p_filled = search.births.owner_cumulative[-1]
    prior_ratio = p_filled / (1 - p_filled) * (MAX_TERMS - n_terms) / (n_terms + 1)
    return np.log(prior_ratio * search.moves.deaths / search.moves.births)


@inner
def _try_birth(
    rng: Generator,
    tables: ProposalTables,
    rows: Rows,
    stats: SufficientStatistics,
    state: Parameters,
    working: WorkingSet,
    search: TermSearch,
    size: int,
    n_terms: int,
    slot: int,
    urn_size: int,
) -> bool:
    """Propose a new term in a free slot, and tell whether it was accepted."""
    births = search.births
    urn = search.birth_urn
    factors = state.factors[slot]
    owner = propose_term(rng, tables, births, factors, urn=urn, urn_size=urn_size)
    if not has_prior_mass(tables, factors):
        return False
    fill_slot(tables, rows, stats, state, slot=slot, function=owner)
    prior_sd = state.term_scale[owner]
    proposal_ratio = proposal_over_prior(tables, births, owner, factors, urn=urn, urn_size=urn_size)
    log_odds = _log_birth_odds(search, n_terms) - np.log(proposal_ratio)
    log_screen = screen_candidate(rows, stats, slot, owner, prior_sd=prior_sd, log_odds=log_odds)
    credit_pair(tables, births, owner, factors, credit=np.exp(log_screen))
    if np.log(rng.random()) < log_screen:
        log_evidence = evaluate_candidate(
            rows,
            stats,
            working,
            row=size,
            slot=slot,
            function=owner,
            prior_sd=prior_sd,
            wanted=search.wanted,
        )
        if np.log(rng.random()) < log_evidence + log_odds - log_screen:
            state.owner[slot] = owner
            return True
    return False


@inner
def _try_death(
    rng: Generator,
    tables: ProposalTables,
    stats: SufficientStatistics,
    state: Parameters,
    working: WorkingSet,
    search: TermSearch,
    size: int,
    n_terms: int,
    basis_width: int,
) -> bool:
    """Propose to remove a random term, and tell whether that was accepted. It reverses a birth."""
    member = size - n_terms + draw_index(rng, n_terms)
    move_to_end(stats, working, member, size)
    last = size - 1
    owner = working.function[last]
    slot = working.column[last] - basis_width
    urn = search.other_urn
    urn_size = fill_urn(state, without=slot, urn=urn)
    proposal_ratio = proposal_over_prior(
        tables, search.births, owner, state.factors[slot], urn=urn, urn_size=urn_size
    )
    log_odds = _log_birth_odds(search, n_terms - 1) - np.log(proposal_ratio)
    log_screen = screen_member(stats, working, last, log_odds)
    if np.log(rng.random()) < log_screen - log_odds - log_bayes_factor(working, last):
        state.owner[slot] = EMPTY
        return True
    return False


@inner
def _try_change(
    rng: Generator,
    tables: ProposalTables,
    rows: Rows,
    stats: SufficientStatistics,
    state: Parameters,
    working: WorkingSet,
    search: TermSearch,
    size: int,
    n_terms: int,
    slot: int,
) -> bool:
    """Propose, in a free slot, a variant of a random term, and tell whether it took that one's place."""
    member = size - n_terms + draw_index(rng, n_terms)
    old_column = working.column[member]
    old_owner = working.function[member]
    old_slot = old_column - rows.level_starts[-1]

    owner = old_owner
    for position in range(FACTORS_PER_TERM):
        state.factors[slot, position] = state.factors[old_slot, position]
    kind = rng.random()
    if kind < _SWAP_BELOW:
        swap_factors(rng, state.factors[old_slot])
        return False
    if kind < _NEW_OWNER_BELOW:
        owner = draw_owner(rng, search.births)
        if owner == old_owner:
            return False
    else:
        urn = search.other_urn
        urn_size = fill_urn(state, without=old_slot, urn=urn)
        if not change_factor(rng, tables, state.factors[slot], urn=urn, urn_size=urn_size):
            return False

    # The proposal is reversible under the prior, so the two Bayes factors alone decide.
    move_to_end(stats, working, member, size)
    last = size - 1
    old_log_evidence = log_bayes_factor(working, last)
    fill_slot(tables, rows, stats, state, slot=slot, function=owner)
    log_evidence = evaluate_candidate(
        rows,
        stats,
        working,
        row=last,
        slot=slot,
        function=owner,
        prior_sd=state.term_scale[owner],
        wanted=search.wanted,
    )
    if np.log(rng.random()) < log_evidence - old_log_evidence:
        state.owner[old_slot] = EMPTY
        state.owner[slot] = owner
        return True
    old_prior_sd = state.term_scale[old_owner]
    set_member(working, last, old_owner, old_column, prior_sd=old_prior_sd, first=np.int64(0))
    factorise_row(stats, working, last, start=np.int64(0))
    return False


@inner
def _complete_new_terms(
    rows: Rows, stats: SufficientStatistics, owner: np.ndarray, search: TermSearch
) -> None:
    """Give the terms accepted in this sweep their products with the response and every column in use."""
    basis_width = rows.level_starts[-1]
    wanted = search.wanted
    for column in range(len(wanted)):
        wanted[column] = column < basis_width or owner[column - basis_width] != EMPTY
    for slot in range(SLOTS):
        if owner[slot] != EMPTY and not search.was_full[slot]:
            compute_products(
                rows,
                stats,
                slot,
                owner[slot],
                wanted=wanted,
                vector=rows.response,
                out=stats.response_products,
            )


@inner
def move_terms(
    rng: Generator,
    tables: ProposalTables,
    rows: Rows,
    stats: SufficientStatistics,
    state: Parameters,
    working: WorkingSet,
    search: TermSearch,
    n_basis: int,
    size: int,
) -> int:
    """Try a random sequence of births, deaths and changes, and return the working set's new size.

    `n_basis` counts the set's members that are not product terms.
    """
    owner = state.owner
    for slot in range(SLOTS):
        search.was_full[slot] = owner[slot] != EMPTY
        if search.was_full[slot]:
            factors = state.factors[slot]
            credit_pair(tables, search.births, owner[slot], factors, credit=_CREDIT_IN_USE)
    # The members' coefficients are zero for now, so this takes away only the other columns.
    subtract(rows, stats.action_coefficient, rows.response, rows.partial_residual)

    basis_width = rows.level_starts[-1]
    moves = search.moves
    n_moves = moves.births + moves.deaths + moves.changes
    residual_is_stale = True  # and so is the births' urn
    urn_size = 0
    for _ in range(n_moves):
        move = draw_index(rng, n_moves)
        n_terms = size - n_basis
        slot = _free_slot(search.was_full, owner)
        if move < moves.births:
            if n_terms == MAX_TERMS:
                continue
            if residual_is_stale:
                refresh_residual(rng, rows, stats, working, size=size)
                urn_size = fill_urn(state, without=slot, urn=search.birth_urn)
                residual_is_stale = False
            accepted = _try_birth(
                rng,
                tables,
                rows,
                stats,
                state,
                working,
                search,
                size=size,
                n_terms=n_terms,
                slot=slot,
                urn_size=urn_size,
            )
            if accepted:
                size += 1
        elif n_terms == 0:
            continue
        elif move < moves.births + moves.deaths:
            accepted = _try_death(
                rng,
                tables,
                stats,
                state,
                working,
                search,
                size=size,
                n_terms=n_terms,
                basis_width=basis_width,
            )
            if accepted:
                size -= 1
        else:
            accepted = _try_change(
                rng,
                tables,
                rows,
                stats,
                state,
                working,
                search,
                size=size,
                n_terms=n_terms,
                slot=slot,
            )
        if accepted:
            residual_is_stale = True

    _complete_new_terms(rows, stats, owner, search)
    return size
