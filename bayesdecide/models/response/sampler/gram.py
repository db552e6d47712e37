"""The likelihood as a quadratic in the coefficients, read from the Gram matrix."""

import numpy as np

from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.rows import dot
from bayesdecide.models.response.sampler.state import Moments


@inner
def combine(moments: Moments, coefficient: np.ndarray) -> None:
    """Recompute the weight that each action's response gives each column."""
    for action in range(len(moments.codes)):
        out = moments.combined[action]
        for column in range(len(out)):
            out[column] = 0
        for function in range(len(coefficient)):
            code, own = moments.codes[action, function], coefficient[function]
            for column in range(len(out) if code else 0):
                out[column] += code * own[column]


@inner
def row_times(
    moments: Moments, action: int, column: int, vector: np.ndarray, first: int, last: int
) -> float:
    """Multiply a row of the Gram matrix by a vector, over a range that holds the row's block."""
    row = moments.gram[action, column]
    low = moments.siblings[column, 0]
    high = moments.siblings[column, 1]
    if low == high:
        return dot(row[first:last], vector[first:])
    outside = dot(row[first:low], vector[first:]) + dot(row[high:last], vector[high:])
    return outside + row[column] * vector[column]


@inner
def refresh_score(moments: Moments, action: int, column: int, live: int) -> None:
    """Recompute one score. Columns past `live` have no coefficients."""
    fitted = row_times(moments, action, column, moments.combined[action], np.int64(0), live)
    moments.score[action, column] = moments.target[action, column] - fitted


@inner
def refresh(moments: Moments, first: int, last: int, live: int) -> None:
    """Recompute the scores of a range of columns."""
    for action in range(len(moments.codes)):
        for column in range(first, last):
            refresh_score(moments, action, column, live)


@inner
def drop_in_squares(moments: Moments, action: int, live: int) -> float:
    """Return how much of an action's sum of squares is explained, from half of its Gram matrix."""
    weights, total = moments.combined[action], 0.0
    for column in range(live):
        row = moments.gram[action, column]
        before = moments.siblings[column, 0] if moments.siblings[column, 1] else column
        left = moments.target[action, column] - dot(row[:before], weights)
        total += weights[column] * (2 * left - row[column] * weights[column])
    return total


@inner
def information(moments: Moments, function: int, column: int, other: int, its: int) -> float:
    """Return the likelihood's precision between two coefficients."""
    codes, span, total = moments.codes, moments.span, 0.0
    for action in range(
        max(span[function, 0], span[other, 0]), min(span[function, 1], span[other, 1])
    ):
        weight = moments.precision[action] * codes[action, function] * codes[action, other]
        total += weight * moments.gram[action, column, its]
    return total


@inner
def pull(moments: Moments, function: int, column: int) -> float:
    """Return the slope of the log-likelihood in one coefficient, whose score must be fresh."""
    total = 0.0
    for action in range(moments.span[function, 0], moments.span[function, 1]):
        weight = moments.precision[action] * moments.codes[action, function]
        total += weight * moments.score[action, column]
    return total


@inner
def set_coefficient(
    moments: Moments,
    coefficient: np.ndarray,
    function: int,
    column: int,
    new: float,
    first: int,
    last: int,
) -> None:
    """Change one coefficient, and keep its block's scores fresh."""
    old, coefficient[function, column] = coefficient[function, column], new
    if moments.siblings[column, 1]:
        first, last = column, column + 1
    for action in range(moments.span[function, 0], moments.span[function, 1]):
        change = (new - old) * moments.codes[action, function]
        moments.combined[action, column] += change
        for other in range(first, last):
            moments.score[action, other] -= change * moments.gram[action, column, other]
