"""The cheap first test of a new product term, as in delayed acceptance (Christen and Fox 2005).

The exact Bayes factor needs the term's products with every column of the working set. Most
candidates are hopeless, so each is first screened by its product with the residual alone.
"""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.partial_sums import (
    WIDTH,
    load,
    plus,
    times,
    total_of,
    zeros,
)
from bayesdecide.models.response.sampler.rows import subtract
from bayesdecide.models.response.sampler.state import Rows, SufficientStatistics
from bayesdecide.models.response.sampler.working_set import WorkingSet, pivot, solve

# A guess at the share of a term's variation about its mean that the other columns do not explain.
# A wrong guess costs speed, and not exactness.
_UNEXPLAINED_SHARE = 0.5


@inner
def refresh_residual(
    rng: Generator, rows: Rows, stats: SufficientStatistics, working: WorkingSet, size: int
) -> None:
    """Compute the weighted residual at the working set's posterior mean."""
    solve(rng, working, size, noise=0.0)
    coefficient = stats.scratch[0]
    for action in range(len(coefficient)):
        for column in range(coefficient.shape[1]):
            coefficient[action, column] = 0
        for row in range(size):
            code = stats.codes[action, working.function[row]]
            coefficient[action, working.column[row]] += code * working.solution[row]
    residual = rows.weighted_residual
    subtract(rows, coefficient, rows.partial_residual, residual)
    for i in range(len(residual)):
        residual[i] *= rows.weight[i]


@inner
def _log_pass_probability(
    log_odds: float, gradient: float, information: float, prior_sd: float
) -> float:
    """Return the log probability of passing the screen, from a guess at the term's Bayes factor."""
    signal = prior_sd**2 * max(information, 0.0) * _UNEXPLAINED_SHARE
    log_bayes_factor = 0.5 * ((prior_sd * gradient) ** 2 / (1 + signal) - np.log1p(signal))
    return min(0.0, log_odds + log_bayes_factor)


@inner
def _centred_information(
    stats: SufficientStatistics, action: int, function: int, total: float, squares: float
) -> float:
    """Return one action's information about a term less its mean, from its weighted sums."""
    precision = stats.precision[action] * stats.codes[action, function] ** 2
    total_weight = max(stats.gram[action, 0, 0], 1e-300)  # column 0 is the intercept
    return precision * (squares - total**2 / total_weight)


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
    rows: Rows,
    stats: SufficientStatistics,
    slot: int,
    function: int,
    prior_sd: float,
    log_odds: float,
) -> float:
    """Return the log probability that a candidate passes the screen. The residual must be current."""
    gradient = 0.0
    information = 0.0
    for action in range(stats.action_range[function, 0], stats.action_range[function, 1]):
        first = rows.action_starts[action]
        last = rows.action_starts[action + 1]
        product, total, squares = _screen_sums(
            rows.term_values[slot, first:last],
            rows.weight[first:last],
            rows.weighted_residual[first:last],
        )
        gradient += stats.precision[action] * stats.codes[action, function] * product
        information += _centred_information(
            stats, action, function, total=np.float64(total), squares=np.float64(squares)
        )
    return _log_pass_probability(log_odds, gradient, information, prior_sd)


@inner
def screen_member(
    stats: SufficientStatistics, working: WorkingSet, row: int, log_odds: float
) -> float:
    """Return what `screen_candidate` would for the set's last member, without touching the rows."""
    function = working.function[row]
    column = working.column[row]
    information = 0.0
    for action in range(stats.action_range[function, 0], stats.action_range[function, 1]):
        total = stats.gram[action, column, 0]
        squares = stats.gram[action, column, column]
        information += _centred_information(stats, action, function, total=total, squares=squares)
    gradient = working.whitened[row] * pivot(working, row)
    prior_sd = working.prior_precision[row] ** -0.5
    return _log_pass_probability(log_odds, gradient, information, prior_sd)
