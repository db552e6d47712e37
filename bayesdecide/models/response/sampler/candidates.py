"""Judging a candidate product term: first roughly by a screen, then exactly.

The exact Bayes factor needs the term's products with every column of the working set. Most
candidates are hopeless, so each is first screened by its product with the residual alone.
"""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.joint import (
    WorkingSet,
    evidence,
    factor_row,
    pivot,
    place,
    solve,
)
from bayesdecide.models.response.sampler.partial_sums import (
    WIDTH,
    load,
    plus,
    times,
    total_of,
    widened,
    zeros,
)
from bayesdecide.models.response.sampler.proposals import Menu
from bayesdecide.models.response.sampler.rows import fill_term, project, subtract
from bayesdecide.models.response.sampler.state import Moments, Parameters, Rows


@inner
def fill_slot(
    menu: Menu, rows: Rows, moments: Moments, now: Parameters, slot: int, function: int
) -> None:
    """Compute a term's values on the rows that its function touches."""
    first, last = rows.bounds[moments.span[function, 0]], rows.bounds[moments.span[function, 1]]
    fill_term(
        rows.design, menu.row, menu.form, now.factors[slot], first, rows.terms[slot, first:last]
    )


@inner
def refresh_residual(
    rng: Generator, rows: Rows, moments: Moments, chosen: WorkingSet, size: int
) -> None:
    """Compute the weighted residual at the set's posterior mean."""
    solve(rng, chosen, size, 0.0)
    weights, residual = moments.work[0], rows.residual
    for action in range(len(weights)):
        for column in range(weights.shape[1]):
            weights[action, column] = 0
        for row in range(size):
            code = moments.codes[action, chosen.function[row]]
            weights[action, chosen.column[row]] += code * chosen.solution[row]
    subtract(rows, weights, rows.partial, residual)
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
def _screen_sums(
    values: np.ndarray, weight: np.ndarray, residual: np.ndarray
) -> tuple[float, float, float]:
    """Return a term's product with the residual, its weighted sum and its weighted sum of squares."""
    whole = len(values) // WIDTH * WIDTH
    product_sums = weighted_sums = square_sums = zeros(np.float32)
    for i in range(0, whole, WIDTH):
        term = load(values, i)
        weighted = times(term, load(weight, i))
        product_sums = plus(product_sums, times(term, load(residual, i)))
        weighted_sums = plus(weighted_sums, weighted)
        square_sums = plus(square_sums, times(weighted, term))
    product = total_of(product_sums)
    total = total_of(weighted_sums)
    squares = total_of(square_sums)
    for i in range(whole, len(values)):
        product += values[i] * residual[i]
        total += values[i] * weight[i]
        squares += values[i] * weight[i] * values[i]
    return product, total, squares


@inner
def screen_candidate(
    rows: Rows, moments: Moments, slot: int, function: int, deviation: float, log_odds: float
) -> float:
    """Return the log chance that a candidate passes the screen."""
    slope = spread = 0.0
    for action in range(moments.span[function, 0], moments.span[function, 1]):
        first, last = rows.bounds[action], rows.bounds[action + 1]
        values, weight = rows.terms[slot, first:last], rows.weight[first:last]
        product, total, squares = _screen_sums(values, weight, rows.residual[first:last])
        slope += moments.precision[action] * moments.codes[action, function] * product
        spread += _spread(moments, action, function, np.float64(total), np.float64(squares))
    return _log_screen(log_odds, slope, spread, deviation)


@inner
def screen_member(moments: Moments, chosen: WorkingSet, row: int, log_odds: float) -> float:
    """Return what `screen_candidate` would for the last member, without touching the rows."""
    function, column, gram = chosen.function[row], chosen.column[row], moments.gram
    spread = 0.0
    for action in range(moments.span[function, 0], moments.span[function, 1]):
        total, squares = gram[action, column, 0], gram[action, column, column]
        spread += _spread(moments, action, function, total, squares)
    slope = chosen.whitened[row] * pivot(chosen, row)
    return _log_screen(log_odds, slope, spread, chosen.prior[row] ** -0.5)


@inner
def _weighted_dot(left: np.ndarray, weight: np.ndarray, right: np.ndarray) -> float:
    """Sum the weighted products, in double precision."""
    whole = len(left) // WIDTH * WIDTH
    sums = zeros(np.float64)
    for i in range(0, whole, WIDTH):
        weighted = times(widened(load(left, i)), load(weight, i))
        sums = plus(sums, times(weighted, load(right, i)))
    total = total_of(sums)
    for i in range(whole, len(left)):
        total += np.float64(left[i]) * weight[i] * right[i]
    return total


@inner
def measure(
    rows: Rows,
    moments: Moments,
    slot: int,
    function: int,
    wanted: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """Enter a term's products with the wanted columns in the Gram matrix, and with a vector in `out`."""
    column, gram, products = rows.level_starts[-1] + slot, moments.gram, moments.work[0]
    project(rows, rows.terms[slot], wanted, moments.span[function], products)
    for action in range(moments.span[function, 0], moments.span[function, 1]):
        for other in range(len(wanted)):
            if wanted[other]:
                gram[action, column, other] = gram[action, other, column] = products[action, other]
        first, last = rows.bounds[action], rows.bounds[action + 1]
        values = rows.terms[slot, first:last]
        out[action, column] = _weighted_dot(values, rows.weight[first:last], vector[first:last])


@inner
def judge(
    rows: Rows,
    moments: Moments,
    chosen: WorkingSet,
    row: int,
    slot: int,
    function: int,
    deviation: float,
    wanted: np.ndarray,
) -> float:
    """Put a candidate in the factor's last row, and return its exact log Bayes factor."""
    starts = rows.level_starts
    place(chosen, row, function, starts[-1] + slot, deviation, np.int64(0))
    for column in range(len(wanted)):
        wanted[column] = column == 0
    for member in range(row + 1):
        its, own = moments.span[chosen.function[member]], moments.span[function]
        wanted[chosen.column[member]] |= its[0] < own[1] and own[0] < its[1]
    for category in range(len(starts) - 1):
        needed = False
        for column in range(starts[category], starts[category + 1]):
            needed |= wanted[column]
        for column in range(starts[category], starts[category + 1]):
            wanted[column] = needed
    measure(rows, moments, slot, function, wanted, rows.partial, moments.score)
    factor_row(moments, chosen, row, np.int64(0))
    return evidence(chosen, row)
