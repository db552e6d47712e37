"""Passes over the rows: the only kernels whose cost grows with the data."""

import numba
import numpy as np

from bayesdecide.models.response.factors import FACTORS_PER_TERM
from bayesdecide.models.response.sampler.compiled import inner, kernel
from bayesdecide.models.response.sampler.partial_sums import (
    WIDTH,
    load,
    plus,
    times,
    total_of,
    widened,
    zeros,
)
from bayesdecide.models.response.sampler.state import CHUNK, EMPTY, Rows

_ZERO, _ONE, _THREE = np.array([0, 1, 3], np.float32)  # plain numbers would widen the arithmetic


@inner
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Sum the products over the length of `left`, in double precision."""
    whole = len(left) // WIDTH * WIDTH
    sums = zeros(np.float64)
    for i in range(0, whole, WIDTH):
        sums = plus(sums, times(widened(load(left, i)), load(right, i)))
    total = total_of(sums)
    for i in range(whole, len(left)):
        total += np.float64(left[i]) * right[i]
    return total


@inner
def _four_dots(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, vector: np.ndarray
) -> tuple[float, float, float, float]:
    """Return four columns' products with a double-precision vector, over its length."""
    whole = len(vector) // WIDTH * WIDTH
    sums_a = sums_b = sums_c = sums_d = zeros(np.float64)
    for i in range(0, whole, WIDTH):
        shared = load(vector, i)
        sums_a = plus(sums_a, times(load(a, i), shared))
        sums_b = plus(sums_b, times(load(b, i), shared))
        sums_c = plus(sums_c, times(load(c, i), shared))
        sums_d = plus(sums_d, times(load(d, i), shared))
    total_a, total_b = total_of(sums_a), total_of(sums_b)
    total_c, total_d = total_of(sums_c), total_of(sums_d)
    for i in range(whole, len(vector)):
        total_a += a[i] * vector[i]
        total_b += b[i] * vector[i]
        total_c += c[i] * vector[i]
        total_d += d[i] * vector[i]
    return total_a, total_b, total_c, total_d


@inner
def fill_term(
    design: np.ndarray,
    row: np.ndarray,
    form: np.ndarray,
    factors: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """Write the product of a term's factors for the units from `first` on."""
    for i in range(len(out)):
        out[i] = _ONE
    for position in range(FACTORS_PER_TERM):
        factor = factors[position]
        if factor > 0:
            values = design[row[factor], first:]
            centre, height = form[factor, 0], form[factor, 1]
            left, right, bounded = form[factor, 2], form[factor, 3], form[factor, 4] > 0
            for i in range(len(out)):
                distance = values[i] - centre
                value = height + distance * (left if distance < 0 else right)
                if bounded:
                    value = _ZERO if value < _ZERO else _ONE if value > _ONE else value
                    value *= value * (_THREE - value - value)
                out[i] *= value


@kernel
def fill_terms(
    rows: Rows, row: np.ndarray, form: np.ndarray, owner: np.ndarray, factors: np.ndarray
) -> None:
    """Write the values of every term in use."""
    for slot in range(len(owner)):
        if owner[slot] != EMPTY:
            fill_term(rows.design, row, form, factors[slot], np.int64(0), rows.terms[slot])


@inner
def _next(rows: Rows, marks: np.ndarray, column: int) -> int:
    """Return the first marked column after this one that is no category's level, or one past the last."""
    column += 1
    while column < len(marks):
        if column == rows.level_starts[0] < rows.level_starts[-1]:
            column = rows.level_starts[-1]
        elif marks[column]:
            return column
        else:
            column += 1
    return len(marks)


@inner
def _four(rows: Rows, marks: np.ndarray, a: int) -> tuple[int, int, int, int]:
    """Return the three marked columns after a, with a in the place of any that lack, and the next.

    Four at a time share the loads and stores of the vector, which doubles a pass's speed.
    """
    b = _next(rows, marks, a)
    c = _next(rows, marks, b)
    d, end = _next(rows, marks, c), len(marks)
    return b if b < end else a, c if c < end else a, d if d < end else a, _next(rows, marks, d)


@numba.njit(inline="always")  # without reference counts, a true call could not return a view
def _values(rows: Rows, column: int, first: int) -> np.ndarray:
    slot = column - rows.level_starts[-1]
    return (rows.design[column] if slot < 0 else rows.terms[slot])[first:]


@kernel
def project(
    rows: Rows, vector: np.ndarray, wanted: np.ndarray, span: np.ndarray, out: np.ndarray
) -> None:
    """Set ``out[action, column]`` to the weighted sum of column times vector, where wanted."""
    starts = rows.level_starts
    for action in range(span[0], span[1]):
        sums = out[action]
        for column in range(len(wanted)):
            if wanted[column]:
                sums[column] = 0
        for first in range(rows.bounds[action], rows.bounds[action + 1], CHUNK):
            last = min(first + CHUNK, rows.bounds[action + 1])
            weight, part = rows.weight[first:last], vector[first:last]
            weighted = rows.buffer[: len(part)]
            for i in range(len(part)):
                weighted[i] = np.float64(weight[i]) * part[i]
            a = _next(rows, wanted, np.int64(-1))
            while a < len(wanted):
                b, c, d, following = _four(rows, wanted, a)
                of_a, of_b = _values(rows, a, first), _values(rows, b, first)
                of_c, of_d = _values(rows, c, first), _values(rows, d, first)
                sum_a, sum_b, sum_c, sum_d = _four_dots(of_a, of_b, of_c, of_d, weighted)
                sums[a] += sum_a
                sums[b] += sum_b * (b != a)
                sums[c] += sum_c * (c != a)
                sums[d] += sum_d * (d != a)
                a = following
            for category in range(len(starts) - 1):
                if wanted[starts[category]]:  # a category is wanted whole or not at all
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
        for first in range(rows.bounds[action], rows.bounds[action + 1], CHUNK):
            last = min(first + CHUNK, rows.bounds[action + 1])
            part, source = out[first:last], start[first:last]
            for i in range(len(part)):
                part[i] = source[i]
            a = _next(rows, own, np.int64(-1))
            while a < len(own):
                b, c, d, following = _four(rows, own, a)
                of_a, of_b = _values(rows, a, first), _values(rows, b, first)
                of_c, of_d = _values(rows, c, first), _values(rows, d, first)
                by_a, by_b = np.float32(own[a]), np.float32(own[b] * (b != a))
                by_c, by_d = np.float32(own[c] * (c != a)), np.float32(own[d] * (d != a))
                for i in range(len(part)):
                    part[i] -= by_a * of_a[i] + by_b * of_b[i] + by_c * of_c[i] + by_d * of_d[i]
                a = following
            for category in range(len(starts) - 1):
                codes = rows.design[starts[0] + category, first:last]
                levels = own[starts[category] :]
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
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each draw's product terms to ``out[action, draw, unit]``. `values` is scratch space."""
    for draw in range(len(owner)):
        for slot in range(owner.shape[1]):
            if owner[draw, slot] != EMPTY:
                fill_term(design, row, form, factors[draw, slot], np.int64(0), values)
                for action in range(len(codes)):
                    weight = codes[action, owner[draw, slot]] * coefficient[draw, slot]
                    response = out[action, draw]
                    for i in range(len(values) if weight else 0):
                        response[i] += weight * values[i]
