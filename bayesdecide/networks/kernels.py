"""Compiled loops over neighbourhoods. Pairs of dependent units are visited, and never stored."""

from pathlib import Path

import numpy as np

from bayesdecide.runtime.compiling import compilers

kernel, _ = compilers([Path(__file__)])


@kernel
def count_chances(starts: np.ndarray, neighbours: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Return each cell's chance, if units are treated independently."""
    out = np.zeros(len(neighbours) + len(starts) - 1)
    for unit in range(len(starts) - 1):
        first = starts[unit] + unit
        out[first] = 1.0
        for seen in range(starts[unit + 1] - starts[unit]):
            p = chance[neighbours[starts[unit] + seen]]
            for cell in range(first + seen + 1, first, -1):
                out[cell] = out[cell] * (1 - p) + out[cell - 1] * p
            out[first] *= 1 - p
    return out


@kernel
def dependent_sums(
    starts: np.ndarray, sources: np.ndarray, back: np.ndarray, users: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Add up, for each unit, the rows of `values` of all that share a source with it."""
    out, met = np.zeros(values.shape), np.full(len(values), -1)
    for unit in range(len(values)):
        for source in sources[starts[unit] : starts[unit + 1]]:
            for other in users[back[source] : back[source + 1]]:
                if met[other] != unit:
                    met[other] = unit
                    for column in range(values.shape[1]):
                        out[unit, column] += values[other, column]
    return out


@kernel
def greedy_colours(
    starts: np.ndarray, sources: np.ndarray, back: np.ndarray, users: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Give each unit in turn the first colour that none that shares a source with it has."""
    colour, taken = np.full(len(order), -1), np.full(len(order) + 1, -1)
    for unit in order:
        for source in sources[starts[unit] : starts[unit + 1]]:
            for other in users[back[source] : back[source + 1]]:
                if colour[other] >= 0:
                    taken[colour[other]] = unit
        free = 0
        while taken[free] == unit:
            free += 1
        colour[unit] = free
    return colour
