"""Proposals for a product term's factors. Each is reversible under the prior."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.factors import CONSTANT_CHANCE, FACTORS_PER_TERM, Catalogue
from bayesdecide.models.gibbs.compiled import inner


class Menu(NamedTuple):
    """The catalogue, with each factor's feature and run as ranges of positions."""

    row: np.ndarray
    form: np.ndarray
    mirror: np.ndarray
    cumulative: np.ndarray
    same_feature: np.ndarray
    same_run: np.ndarray


def menu_of(catalogue: Catalogue) -> Menu:
    """Index a catalogue for drawing."""

    def ranges(group: np.ndarray) -> np.ndarray:
        return np.column_stack([np.searchsorted(group, group, side) for side in ("left", "right")])

    return Menu(
        catalogue.row, catalogue.form, catalogue.mirror, np.cumsum(catalogue.chance),
        ranges(catalogue.feature), ranges(catalogue.run),
    )  # fmt: skip


@inner
def below(rng: Generator, count: int) -> int:
    """Draw a whole number from 0 to ``count - 1``."""
    return int(rng.random() * count)


@inner
def pick(rng: Generator, cumulative: np.ndarray, first: int, last: int) -> int:
    """Draw a position from `first` to ``last - 1``, given the running total of their chances."""
    floor = cumulative[first - 1] if first else 0.0
    point = floor + rng.random() * (cumulative[last - 1] - floor)
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (middle, last) if cumulative[middle - 1] <= point else (first, middle)
    return first


@inner
def fresh_factor(rng: Generator, menu: Menu, position: int) -> int:
    """Draw the factor at one position of a term from its prior."""
    if rng.random() < CONSTANT_CHANCE[position]:
        return 0
    return pick(rng, menu.cumulative, np.int64(1), len(menu.cumulative))


@inner
def reorder(rng: Generator, factors: np.ndarray) -> None:
    """Perhaps swap two factors. The term is the same, but later moves may now drop the first."""
    one, two = below(rng, len(factors)), below(rng, len(factors))
    before = after = 1.0
    for position, other in ((one, two), (two, one)):
        chance = CONSTANT_CHANCE[position]
        before *= 1 - chance if factors[position] else chance
        after *= 1 - chance if factors[other] else chance
    if rng.random() * before < after:
        factors[one], factors[two] = factors[two], factors[one]


@inner
def alter(rng: Generator, menu: Menu, factors: np.ndarray) -> bool:
    """Change one factor, and tell whether the term is now another."""
    position, kind = below(rng, np.int64(FACTORS_PER_TERM)), rng.random()
    old = new = factors[position]
    if kind < 0.15:
        new = fresh_factor(rng, menu, position)
    elif old and kind < 0.4:
        new = pick(rng, menu.cumulative, menu.same_feature[old, 0], menu.same_feature[old, 1])
    elif kind < 0.5:
        new = menu.mirror[old]
    else:
        first, last = menu.same_run[old, 0], menu.same_run[old, 1]
        # Steps of every size, since a threshold may be known to one row or hardly at all.
        step = int((1.0 + (last - first) / 4) ** rng.random())
        moved = old + (step if rng.random() < 0.5 else -step)
        new = moved if first <= moved < last else old
    factors[position] = new
    return new != old
