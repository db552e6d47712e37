"""The log-likelihood as a quadratic in the coefficients, read from the Gram matrix.

`n_live` counts the columns up to the last product term. Those beyond it have no coefficients.
"""

import numpy as np

from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.rows import dot
from bayesdecide.models.response.sampler.state import SufficientStatistics


@inner
def is_level(stats: SufficientStatistics, column: int) -> bool:
    """Tell whether a column is the indicator of a category's level."""
    return stats.level_range[column, 1] != 0


@inner
def refresh_action_coefficients(stats: SufficientStatistics, coefficient: np.ndarray) -> None:
    """Recompute the coefficient that each action's response gives each column."""
    for action in range(len(stats.codes)):
        total = stats.action_coefficient[action]
        for column in range(len(total)):
            total[column] = 0
        for function in range(len(coefficient)):
            code = stats.codes[action, function]
            if code != 0:
                of_function = coefficient[function]
                for column in range(len(total)):
                    total[column] += code * of_function[column]


@inner
def gram_row_times(
    stats: SufficientStatistics, action: int, column: int, vector: np.ndarray, first: int, last: int
) -> float:
    """Multiply a row of the Gram matrix by a vector, over a range that holds the row's block."""
    row = stats.gram[action, column]
    low = stats.level_range[column, 0]
    high = stats.level_range[column, 1]
    if low == high:
        return dot(row[first:last], vector[first:])
    outside_category = dot(row[first:low], vector[first:]) + dot(row[high:last], vector[high:])
    return outside_category + row[column] * vector[column]


@inner
def refresh_residual_product(
    stats: SufficientStatistics, action: int, column: int, n_live: int
) -> None:
    """Recompute one column's product with one action's residual."""
    coefficient = stats.action_coefficient[action]
    fitted = gram_row_times(stats, action, column, coefficient, first=np.int64(0), last=n_live)
    stats.residual_products[action, column] = stats.response_products[action, column] - fitted


@inner
def refresh_residual_products(
    stats: SufficientStatistics, first: int, last: int, n_live: int
) -> None:
    """Recompute the residual products of a range of columns, under every action."""
    for action in range(len(stats.codes)):
        for column in range(first, last):
            refresh_residual_product(stats, action, column, n_live)


@inner
def explained_squares(stats: SufficientStatistics, action: int, n_live: int) -> float:
    """Return an action's explained sum of squares, 2 b'X'Wy - b'X'WXb, from the lower triangle."""
    coefficient = stats.action_coefficient[action]
    total = 0.0
    for column in range(n_live):
        row = stats.gram[action, column]
        n_earlier = stats.level_range[column, 0] if is_level(stats, column) else column
        remainder = stats.response_products[action, column] - dot(row[:n_earlier], coefficient)
        total += coefficient[column] * (2 * remainder - row[column] * coefficient[column])
    return total


@inner
def cross_information(
    stats: SufficientStatistics, function: int, column: int, other_function: int, other_column: int
) -> float:
    """Return the entry of the information matrix for two coefficients."""
    codes = stats.codes
    first = max(stats.action_range[function, 0], stats.action_range[other_function, 0])
    last = min(stats.action_range[function, 1], stats.action_range[other_function, 1])
    total = 0.0
    for action in range(first, last):
        weight = stats.precision[action] * codes[action, function] * codes[action, other_function]
        total += weight * stats.gram[action, column, other_column]
    return total


@inner
def information(stats: SufficientStatistics, function: int, column: int) -> float:
    """Return one coefficient's diagonal entry in the information matrix."""
    return cross_information(stats, function, column, other_function=function, other_column=column)


@inner
def gradient(stats: SufficientStatistics, function: int, column: int) -> float:
    """Return the log-likelihood's gradient in one coefficient, whose residual products must be current."""
    total = 0.0
    for action in range(stats.action_range[function, 0], stats.action_range[function, 1]):
        weight = stats.precision[action] * stats.codes[action, function]
        total += weight * stats.residual_products[action, column]
    return total


@inner
def set_coefficient(
    stats: SufficientStatistics,
    coefficient: np.ndarray,
    function: int,
    column: int,
    new: float,
    first: int,
    last: int,
) -> None:
    """Change one coefficient, and keep current the residual products of its block, `first` to `last`."""
    old = coefficient[function, column]
    coefficient[function, column] = new
    if is_level(stats, column):  # it is orthogonal to the rest of its block
        first = column
        last = column + 1
    for action in range(stats.action_range[function, 0], stats.action_range[function, 1]):
        change = (new - old) * stats.codes[action, function]
        stats.action_coefficient[action, column] += change
        for other in range(first, last):
            stats.residual_products[action, other] -= change * stats.gram[action, column, other]
