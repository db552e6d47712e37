"""Compiled loops over neighbourhoods. Pairs of dependent units are visited, and never stored.

Sparse matrices arrive in compressed rows. Unit i depends on the random draws
``sources[starts[i]:starts[i + 1]]``, and draw j reaches the units
``users[user_starts[j]:user_starts[j + 1]]``.
"""

from pathlib import Path

import numpy as np

from bayesdecide.runtime.compiling import compilers

kernel, _ = compilers([Path(__file__)])


@kernel
def count_probabilities(
    starts: np.ndarray, neighbours: np.ndarray, p_treated: np.ndarray
) -> np.ndarray:
    """Return each cell's Poisson-binomial probability, by convolving one neighbour at a time."""
    out = np.zeros(len(neighbours) + len(starts) - 1)
    for unit in range(len(starts) - 1):
        first = starts[unit] + unit
        out[first] = 1.0
        for n_done in range(starts[unit + 1] - starts[unit]):
            p = p_treated[neighbours[starts[unit] + n_done]]
            for cell in range(first + n_done + 1, first, -1):
                out[cell] = out[cell] * (1 - p) + out[cell - 1] * p
            out[first] *= 1 - p
    return out


@kernel
def dependent_sums(
    starts: np.ndarray,
    sources: np.ndarray,
    user_starts: np.ndarray,
    users: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Add up, for each unit, the rows of `values` of all that share a source with it."""
    out = np.zeros(values.shape)
    last_met_by = np.full(len(values), -1)
    for unit in range(len(values)):
        for source in sources[starts[unit] : starts[unit + 1]]:
            for other in users[user_starts[source] : user_starts[source + 1]]:
                if last_met_by[other] != unit:
                    last_met_by[other] = unit
                    for column in range(values.shape[1]):
                        out[unit, column] += values[other, column]
    return out


@kernel
def greedy_colours(
    starts: np.ndarray,
    sources: np.ndarray,
    user_starts: np.ndarray,
    users: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Give each unit in turn the first colour that none that shares a source with it has."""
    colour = np.full(len(order), -1)
    barred_for = np.full(len(order) + 1, -1)  # the last unit that could not have each colour
    for unit in order:
        for source in sources[starts[unit] : starts[unit + 1]]:
            for other in users[user_starts[source] : user_starts[source + 1]]:
                if colour[other] >= 0:
                    barred_for[colour[other]] = unit
        free = 0
        while barred_for[free] == unit:
            free += 1
        colour[unit] = free
    return colour
