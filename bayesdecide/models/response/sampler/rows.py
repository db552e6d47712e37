"""Passes over the rows: the only kernels whose cost grows with the data.

A pass takes the numeric columns four at a time, as a, b, c and d. They share the loads and stores of
the vector, which doubles its speed.
"""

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

# Plain numbers would widen single-precision arithmetic.
_ZERO = np.float32(0)
_ONE = np.float32(1)
_THREE = np.float32(3)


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
def weighted_dot(left: np.ndarray, weight: np.ndarray, right: np.ndarray) -> float:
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
    total_a = total_of(sums_a)
    total_b = total_of(sums_b)
    total_c = total_of(sums_c)
    total_d = total_of(sums_d)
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
    """Write the product of a term's factors for the units from `first` on.

    `row` and `form` come from the dictionary of factors, whose module gives the formula.
    """
    for i in range(len(out)):
        out[i] = _ONE
    for position in range(FACTORS_PER_TERM):
        factor = factors[position]
        if factor > 0:
            values = design[row[factor], first:]
            centre = form[factor, 0]
            height = form[factor, 1]
            left_slope = form[factor, 2]
            right_slope = form[factor, 3]
            is_bounded = form[factor, 4] > 0
            for i in range(len(out)):
                distance = values[i] - centre
                slope = left_slope if distance < 0 else right_slope
                value = height + distance * slope
                if is_bounded:
                    if value < _ZERO:
                        value = _ZERO
                    elif value > _ONE:
                        value = _ONE
                    value *= value * (_THREE - value - value)  # the smoothstep, 3v² - 2v³
                out[i] *= value


@kernel
def fill_terms(
    rows: Rows, row: np.ndarray, form: np.ndarray, owner: np.ndarray, factors: np.ndarray
) -> None:
    """Write the values of every term in use."""
    for slot in range(len(owner)):
        if owner[slot] != EMPTY:
            values = rows.term_values[slot]
            fill_term(rows.design, row, form, factors[slot], first=np.int64(0), out=values)


@inner
def _next_numeric(rows: Rows, marks: np.ndarray, column: int) -> int:
    """Return the next column that has a mark other than zero and is no level, or ``len(marks)``."""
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
def _group_of_four(rows: Rows, marks: np.ndarray, a: int) -> tuple[int, int, int, int]:
    """Return the three marked columns after a, and the one that starts the next group.

    Where the columns run out, a fills the places that are left.
    """
    b = _next_numeric(rows, marks, a)
    c = _next_numeric(rows, marks, b)
    d = _next_numeric(rows, marks, c)
    following = _next_numeric(rows, marks, d)
    end = len(marks)
    return (
        b if b < end else a,
        c if c < end else a,
        d if d < end else a,
        following,
    )


@numba.njit(inline="always")  # without reference counts, a true call could not return a view
def _column_values(rows: Rows, column: int, first: int) -> np.ndarray:
    slot = column - rows.level_starts[-1]
    values = rows.design[column] if slot < 0 else rows.term_values[slot]
    return values[first:]


@kernel
def project(
    rows: Rows, vector: np.ndarray, wanted: np.ndarray, actions: np.ndarray, out: np.ndarray
) -> None:
    """Set ``out[action, column]`` to X'W vector, for the wanted columns and a range of actions.

    A category must be wanted whole or not at all.
    """
    starts = rows.level_starts
    for action in range(actions[0], actions[1]):
        sums = out[action]
        for column in range(len(wanted)):
            if wanted[column]:
                sums[column] = 0
        for first in range(rows.action_starts[action], rows.action_starts[action + 1], CHUNK):
            last = min(first + CHUNK, rows.action_starts[action + 1])
            weight = rows.weight[first:last]
            chunk = vector[first:last]
            weighted = rows.scratch[: len(chunk)]
            for i in range(len(chunk)):
                weighted[i] = np.float64(weight[i]) * chunk[i]

            a = _next_numeric(rows, wanted, np.int64(-1))
            while a < len(wanted):
                b, c, d, following = _group_of_four(rows, wanted, a)
                sum_a, sum_b, sum_c, sum_d = _four_dots(
                    _column_values(rows, a, first),
                    _column_values(rows, b, first),
                    _column_values(rows, c, first),
                    _column_values(rows, d, first),
                    vector=weighted,
                )
                sums[a] += sum_a
                if b != a:
                    sums[b] += sum_b
                if c != a:
                    sums[c] += sum_c
                if d != a:
                    sums[d] += sum_d
                a = following

            for category in range(len(starts) - 1):
                if wanted[starts[category]]:
                    levels = rows.design[starts[0] + category, first:last]
                    level_sums = sums[starts[category] :]
                    for i in range(len(levels)):
                        level_sums[np.uint32(levels[i])] += weighted[i]


@kernel
def subtract(
    rows: Rows, action_coefficient: np.ndarray, vector: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to `vector` minus the columns weighted by ``action_coefficient[action, column]``."""
    starts = rows.level_starts
    for action in range(len(rows.action_starts) - 1):
        coefficient = action_coefficient[action]
        for first in range(rows.action_starts[action], rows.action_starts[action + 1], CHUNK):
            last = min(first + CHUNK, rows.action_starts[action + 1])
            chunk = out[first:last]
            source = vector[first:last]
            for i in range(len(chunk)):
                chunk[i] = source[i]

            a = _next_numeric(rows, coefficient, np.int64(-1))
            while a < len(coefficient):
                b, c, d, following = _group_of_four(rows, coefficient, a)
                x_a = _column_values(rows, a, first)
                x_b = _column_values(rows, b, first)
                x_c = _column_values(rows, c, first)
                x_d = _column_values(rows, d, first)
                beta_a = np.float32(coefficient[a])
                beta_b = np.float32(coefficient[b]) if b != a else _ZERO
                beta_c = np.float32(coefficient[c]) if c != a else _ZERO
                beta_d = np.float32(coefficient[d]) if d != a else _ZERO
                for i in range(len(chunk)):
                    chunk[i] -= (
                        beta_a * x_a[i] + beta_b * x_b[i] + beta_c * x_c[i] + beta_d * x_d[i]
                    )
                a = following

            for category in range(len(starts) - 1):
                levels = rows.design[starts[0] + category, first:last]
                level_coefficient = coefficient[starts[category] :]
                for i in range(len(chunk)):
                    chunk[i] -= np.float32(level_coefficient[np.uint32(levels[i])])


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
            if owner[draw, slot] == EMPTY:
                continue
            fill_term(design, row, form, factors[draw, slot], first=np.int64(0), out=values)
            for action in range(len(codes)):
                weight = codes[action, owner[draw, slot]] * coefficient[draw, slot]
                if weight != 0:
                    response = out[action, draw]
                    for i in range(len(values)):
                        response[i] += weight * values[i]
