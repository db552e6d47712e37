"""Passes over the rows: the only kernels whose cost grows with the data."""

import numpy as np

from bayesdecide.models.factors import FACTORS_PER_TERM
from bayesdecide.models.gibbs.compiled import inner, kernel
from bayesdecide.models.gibbs.state import CHUNK, EMPTY, Rows

_ZERO, _ONE, _THREE = np.array([0, 1, 3], np.float32)  # plain numbers would widen the arithmetic


@inner
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Sum the products over the length of `left`, in double precision."""
    total = 0.0
    for i in range(len(left)):
        total += np.float64(left[i]) * right[i]
    return total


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
def project(
    rows: Rows, vector: np.ndarray, wanted: np.ndarray, span: np.ndarray, out: np.ndarray
) -> None:
    """Set ``out[action, column]`` to the weighted sum of column times vector, where wanted."""
    starts, weighted = rows.level_starts, rows.buffer
    for action in range(span[0], span[1]):
        sums = out[action]
        for column in range(len(wanted)):
            if wanted[column]:
                sums[column] = 0
        for first in range(rows.bounds[action], rows.bounds[action + 1], CHUNK):
            last = min(first + CHUNK, rows.bounds[action + 1])
            weight, part = rows.weight[first:last], vector[first:last]
            for i in range(len(part)):
                weighted[i] = np.float64(weight[i]) * part[i]
            for column in range(len(wanted)):
                if wanted[column] and not starts[0] <= column < starts[-1]:
                    slot = column - starts[-1]
                    values = rows.design[column] if slot < 0 else rows.terms[slot]
                    sums[column] += dot(values[first:last], weighted)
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
            for column in range(len(own)):
                if own[column] != 0 and not starts[0] <= column < starts[-1]:
                    slot, weight = column - starts[-1], np.float32(own[column])
                    values = (rows.design[column] if slot < 0 else rows.terms[slot])[first:last]
                    for i in range(len(part)):
                        part[i] -= weight * values[i]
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
