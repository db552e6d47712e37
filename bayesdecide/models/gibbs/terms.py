"""Reversible-jump moves on the product terms, with the working set integrated out.

Judging a term exactly needs its products with every column of the set. Most candidates for birth
are hopeless, so each is first screened by its product with the residual alone. The screen is part
of the proposal, and deaths account for it, so the chain stays exact.
"""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.factors import FACTORS_PER_TERM
from bayesdecide.models.gibbs.compiled import inner
from bayesdecide.models.gibbs.joint import (
    WorkingSet,
    evidence,
    factor_row,
    move_last,
    place,
    solve,
)
from bayesdecide.models.gibbs.proposals import Menu, alter, below, fresh_factor, pick, reorder
from bayesdecide.models.gibbs.rows import fill_term, project, subtract
from bayesdecide.models.gibbs.state import EMPTY, SLOTS, Moments, Parameters, Rows
from bayesdecide.models.response import MAX_TERMS, Layout

# Rows of the scratch space.
_PARTIAL, _RESIDUAL = 0, 1


@inner
def action_weights(codes: np.ndarray, coefficient: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[action, column]`` to the weight that each action's response gives each column."""
    for action in range(len(codes)):
        for column in range(out.shape[1]):
            total = 0.0
            for function in range(len(coefficient)):
                total += codes[action, function] * coefficient[function, column]
            out[action, column] = total


@inner
def _refresh_residual(
    rng: Generator, rows: Rows, moments: Moments, chosen: WorkingSet, size: int, work: np.ndarray
) -> None:
    """Compute the weighted residual at the set's posterior mean."""
    solve(rng, chosen, size, 0.0)
    for action in range(len(work)):
        for column in range(work.shape[1]):
            work[action, column] = 0
        for row in range(size):
            code = moments.codes[action, chosen.function[row]]
            work[action, chosen.column[row]] += code * chosen.solution[row]
    residual = rows.scratch[_RESIDUAL]
    subtract(rows, work, rows.scratch[_PARTIAL], residual)
    for i in range(len(residual)):
        residual[i] *= rows.weight[i]


@inner
def _log_screen(log_odds: float, slope: float, spread: float, deviation: float) -> float:
    """Return the log chance of passing the screen, from a guess at the term's Bayes factor."""
    # The guess is that the other columns explain half of the term's spread about its mean.
    signal = deviation**2 * max(spread, 0.0) / 2
    guess = 0.5 * ((deviation * slope) ** 2 / (1 + signal) - np.log1p(signal))
    return min(0.0, log_odds + guess)


@inner
def _spread(moments: Moments, action: int, function: int, total: float, squares: float) -> float:
    weight = moments.precision[action] * moments.codes[action, function] ** 2
    return weight * (squares - total**2 / max(moments.gram[action, 0, 0], 1e-300))


@inner
def _screen_candidate(
    rows: Rows, moments: Moments, slot: int, function: int, deviation: float, log_odds: float
) -> float:
    slope = spread = 0.0
    for action in range(len(moments.codes)):
        first, last = rows.bounds[action], rows.bounds[action + 1]
        values, weight = rows.terms[slot, first:last], rows.weight[first:last]
        residual = rows.scratch[_RESIDUAL, first:last]
        product = total = squares = np.float32(0)
        for i in range(len(values)):
            product += values[i] * residual[i]
            total += values[i] * weight[i]
            squares += values[i] * weight[i] * values[i]
        slope += moments.precision[action] * moments.codes[action, function] * product
        spread += _spread(moments, action, function, np.float64(total), np.float64(squares))
    return _log_screen(log_odds, slope, spread, deviation)


@inner
def _screen_member(moments: Moments, chosen: WorkingSet, row: int, log_odds: float) -> float:
    """Return what `_screen_candidate` would for the last member, without touching the rows."""
    function, column, gram = chosen.function[row], chosen.column[row], moments.gram
    spread = 0.0
    for action in range(len(gram)):
        total, squares = gram[action, column, 0], gram[action, column, column]
        spread += _spread(moments, action, function, total, squares)
    slope = chosen.whitened[row] * chosen.factor[row, row]
    return _log_screen(log_odds, slope, spread, chosen.prior[row] ** -0.5)


@inner
def _measure(rows: Rows, moments: Moments, slot: int, wanted: np.ndarray, work: np.ndarray) -> None:
    """Enter a term's products with the wanted columns into the Gram matrix."""
    column, gram = rows.level_starts[-1] + slot, moments.gram
    project(rows, rows.terms[slot], wanted, work)
    for action in range(len(gram)):
        for other in range(len(wanted)):
            if wanted[other]:
                gram[action, column, other] = gram[action, other, column] = work[action, other]


@inner
def _weighted_sums(rows: Rows, slot: int, vector: np.ndarray, out: np.ndarray) -> None:
    for action in range(len(out)):
        first, last = rows.bounds[action], rows.bounds[action + 1]
        values, weight = rows.terms[slot, first:last], rows.weight[first:last]
        part, total = vector[first:last], 0.0
        for i in range(len(values)):
            total += np.float64(values[i]) * weight[i] * part[i]
        out[action, rows.level_starts[-1] + slot] = total


@inner
def _try_term(
    rows: Rows, moments: Moments, chosen: WorkingSet, row: int, slot: int, function: int,
    deviation: float, wanted: np.ndarray, work: np.ndarray,
) -> float:  # fmt: skip
    """Put a candidate in the factor's last row, and return its log Bayes factor."""
    starts = rows.level_starts
    place(chosen, row, function, starts[-1] + slot, deviation)
    for column in range(len(wanted)):
        wanted[column] = column == 0
    for member in range(row + 1):
        wanted[chosen.column[member]] = True
    for category in range(len(starts) - 1):
        needed = False
        for column in range(starts[category], starts[category + 1]):
            needed |= wanted[column]
        for column in range(starts[category], starts[category + 1]):
            wanted[column] = needed
    _measure(rows, moments, slot, wanted, work)
    _weighted_sums(rows, slot, rows.scratch[_PARTIAL], moments.score)
    factor_row(moments, chosen, row, np.int64(0))
    return evidence(chosen, row)


@inner
def move_terms(
    rng: Generator, layout: Layout, menu: Menu, rows: Rows, moments: Moments, now: Parameters,
    chosen: WorkingSet, smooth: int, size: int, effort: np.ndarray, work: np.ndarray,
) -> int:  # fmt: skip
    """Try about `effort` births, deaths and changes, and return the set's new size."""
    width, owner, factors = layout.starts[-1], now.owner, now.factors
    wanted, kept = np.empty(work.shape[1], np.bool_), np.empty(SLOTS, np.bool_)
    for slot in range(SLOTS):
        kept[slot] = owner[slot] != EMPTY
    chances, filled = np.empty(len(layout.term_chance)), 0.0
    for function in range(len(chances)):
        chances[function] = filled = filled + layout.term_chance[function]
    births, deaths, moves = effort[0], effort[1], effort[0] + effort[1] + effort[2]
    base_odds = np.log(filled / (1 - filled) * deaths / births)
    action_weights(moments.codes, now.coefficient, work)
    subtract(rows, work, rows.response, rows.scratch[_PARTIAL])
    stale = True
    for _ in range(moves):
        move, count, slot = below(rng, moves), size - smooth, np.int64(0)
        while kept[slot] or owner[slot] != EMPTY:
            slot += 1
        if move < births:
            if count == MAX_TERMS:
                continue
            if stale:
                _refresh_residual(rng, rows, moments, chosen, size, work)
                stale = False
            function = pick(rng, chances, np.int64(0), len(chances))
            for position in range(FACTORS_PER_TERM):
                factors[slot, position] = fresh_factor(rng, menu, position)
            fill_term(rows.design, menu.row, menu.form, factors[slot], rows.terms[slot])
            deviation = layout.term_size[function]
            odds = base_odds + np.log((MAX_TERMS - count) / (count + 1))
            screen = _screen_candidate(rows, moments, slot, function, deviation, odds)
            if np.log(rng.random()) < screen:
                gain = _try_term(rows, moments, chosen, size, slot, function, deviation, wanted, work)
                if np.log(rng.random()) < gain + odds - screen:
                    owner[slot], size, stale = function, size + 1, True
        elif count > 0:
            member, last = smooth + below(rng, count), size - 1
            old, function = chosen.column[member] - width, chosen.function[member]
            if move < births + deaths:
                move_last(moments, chosen, member, size)
                odds = base_odds + np.log((MAX_TERMS - count + 1) / count)
                screen = _screen_member(moments, chosen, last, odds)
                if np.log(rng.random()) < screen - odds - evidence(chosen, last):
                    owner[old], size, stale = EMPTY, last, True
                continue
            if rng.random() < 0.1:
                reorder(rng, factors[old])
                continue
            for position in range(FACTORS_PER_TERM):
                factors[slot, position] = factors[old, position]
            if not alter(rng, menu, factors[slot]):
                continue
            move_last(moments, chosen, member, size)
            before, deviation = evidence(chosen, last), layout.term_size[function]
            fill_term(rows.design, menu.row, menu.form, factors[slot], rows.terms[slot])
            after = _try_term(rows, moments, chosen, last, slot, function, deviation, wanted, work)
            if np.log(rng.random()) < after - before:
                owner[old], owner[slot], stale = EMPTY, function, True
            else:
                place(chosen, last, function, width + old, deviation)
                factor_row(moments, chosen, last, np.int64(0))
    for column in range(len(wanted)):
        wanted[column] = column < width or owner[column - width] != EMPTY
    for slot in range(SLOTS):
        if owner[slot] != EMPTY and not kept[slot]:
            _measure(rows, moments, slot, wanted, work)
            _weighted_sums(rows, slot, rows.response, moments.target)
    return size
