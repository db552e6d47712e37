"""Passes over the rows: the only kernels whose cost grows with the data."""

import numpy as np

from bayesdecide.models.factors import FACTORS_PER_TERM
from bayesdecide.models.gibbs.compiled import inner, kernel
from bayesdecide.models.gibbs.state import EMPTY, Rows

_CHUNK = 4096  # rows at a time, so that the vector shared by all columns stays in cache


@inner
def dot(left: np.ndarray, right: np.ndarray, size: int) -> float:
    """Sum the first `size` products, in double precision."""
    total = 0.0
    for i in range(size):
        total += np.float64(left[i]) * right[i]
    return total


@inner
def fill_term(
    design: np.ndarray, row: np.ndarray, form: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """Write the product of a term's factors for every unit."""
    for i in range(len(out)):
        out[i] = 1
    for position in range(FACTORS_PER_TERM):
        factor = factors[position]
        if factor > 0:
            values = design[row[factor]]
            low, high, outside = form[factor, 0], form[factor, 1], form[factor, 4]
            offset, slope = form[factor, 2], form[factor, 3]
            for i in range(len(out)):
                value = values[i]
                out[i] *= offset + slope * value if (low < value) & (value <= high) else outside


@inner
def _values(rows: Rows, column: int) -> np.ndarray:
    width = rows.level_starts[-1]
    return rows.design[column] if column < width else rows.terms[column - width]


@kernel
def project(rows: Rows, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[action, column]`` to the weighted sum of column times vector, where wanted."""
    starts = rows.level_starts
    weighted = np.empty(_CHUNK)
    for action in range(len(rows.bounds) - 1):
        sums = out[action]
        for column in range(len(wanted)):
            if wanted[column]:
                sums[column] = 0
        for first in range(rows.bounds[action], rows.bounds[action + 1], _CHUNK):
            last = min(first + _CHUNK, rows.bounds[action + 1])
            weight, part = rows.weight[first:last], vector[first:last]
            for i in range(len(part)):
                weighted[i] = np.float64(weight[i]) * part[i]
            for column in range(len(wanted)):
                if wanted[column] and not starts[0] <= column < starts[-1]:
                    sums[column] += dot(_values(rows, column)[first:last], weighted, len(part))
            for category in range(len(starts) - 1):
                # A category is wanted as a whole or not at all.
                if wanted[starts[category]]:
                    codes = rows.design[starts[0] + category, first:last]
                    levels = sums[starts[category] :]
                    for i in range(len(codes)):
                        levels[np.uint32(codes[i])] += weighted[i]


@kernel
def subtract(rows: Rows, weights: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `start` minus the columns weighted by ``weights[action, column]``."""
    starts = rows.level_starts
    for action in range(len(rows.bounds) - 1):
        own = weights[action]
        for first in range(rows.bounds[action], rows.bounds[action + 1], _CHUNK):
            last = min(first + _CHUNK, rows.bounds[action + 1])
            part, source = out[first:last], start[first:last]
            for i in range(len(part)):
                part[i] = source[i]
            for column in range(len(own)):
                if own[column] != 0 and not starts[0] <= column < starts[-1]:
                    weight, values = np.float32(own[column]), _values(rows, column)[first:last]
                    for i in range(len(part)):
                        part[i] -= weight * values[i]
            for category in range(len(starts) - 1):
                codes, levels = rows.design[starts[0] + category, first:last], own[starts[category] :]
                for i in range(len(part)):
                    part[i] -= np.float32(levels[np.uint32(codes[i])])


@kernel
def add_terms(
    design: np.ndarray,
    row: np.ndarray,
    form: np.ndarray,
    owner: np.ndarray,
    factors: np.ndarray,
    coefficient: np.ndarray,
    codes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each draw's product terms to ``out[action, draw, unit]``."""
    values = np.empty(design.shape[1], np.float32)
    for draw in range(len(owner)):
        for slot in range(owner.shape[1]):
            if owner[draw, slot] != EMPTY:
                fill_term(design, row, form, factors[draw, slot], values)
                for action in range(len(codes)):
                    weight = codes[action, owner[draw, slot]] * coefficient[draw, slot]
                    response = out[action, draw]
                    for i in range(len(values)):
                        response[i] += weight * values[i]
