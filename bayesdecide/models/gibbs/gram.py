"""The likelihood as a quadratic in the coefficients, read from the Gram matrix."""

import numpy as np

from bayesdecide.models.gibbs.compiled import inner
from bayesdecide.models.gibbs.rows import dot
from bayesdecide.models.gibbs.state import Moments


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
def refresh(moments: Moments, first: int, last: int, live: int) -> None:
    """Recompute the scores of a range of columns. Those past `live` have no coefficients."""
    for action in range(len(moments.codes)):
        for column in range(first, last):
            fitted = row_times(moments, action, column, moments.combined[action], np.int64(0), live)
            moments.score[action, column] = moments.target[action, column] - fitted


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
