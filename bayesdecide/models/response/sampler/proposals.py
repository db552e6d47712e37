"""Proposals for a product term's factors. Each is reversible under the prior.

With the features' Dirichlet chances integrated out, the prior is an urn: a new factor copies the
feature of a random factor in use, or else takes any feature.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.factors import (
    CONSTANT_CHANCE,
    FACTORS_PER_TERM,
    FEATURE_CONCENTRATION,
    Catalogue,
)
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.state import EMPTY, SLOTS, Parameters

BY_FEATURE, _BY_PLACE, _BY_RUN = 0, 1, 2


class Menu(NamedTuple):
    """The catalogue, indexed for drawing.

    For each way of grouping the factors, `order` lists them group by group, `cumulative` totals
    their chances in that order, and `group` gives the range of positions of each factor's group.
    `leaders` holds one factor of each feature.
    """

    row: np.ndarray
    form: np.ndarray
    mirror: np.ndarray
    feature: np.ndarray
    alone: np.ndarray
    order: np.ndarray
    cumulative: np.ndarray
    group: np.ndarray
    leaders: np.ndarray


def menu_of(catalogue: Catalogue) -> Menu:
    """Index a catalogue."""
    keys = (catalogue.feature, catalogue.place, catalogue.run)
    order = np.array([np.argsort(key, kind="stable") for key in keys])
    group = np.array(
        [[np.searchsorted(np.sort(key), key, side) for side in ("left", "right")] for key in keys]
    )
    leaders = np.flatnonzero(np.diff(catalogue.feature)) + 1
    cumulative = np.cumsum(catalogue.chance[order], axis=1)
    return Menu(
        catalogue.row,
        catalogue.form,
        catalogue.mirror,
        catalogue.feature,
        catalogue.alone,
        order,
        cumulative,
        group,
        leaders,
    )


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
def like(rng: Generator, menu: Menu, factor: int, grouping: int) -> int:
    """Draw from the prior within a factor's group."""
    first, last = menu.group[grouping, 0, factor], menu.group[grouping, 1, factor]
    return menu.order[grouping, pick(rng, menu.cumulative[grouping], first, last)]


@inner
def fill_urn(now: Parameters, without: int, urn: np.ndarray) -> int:
    """List the factors in use, leaving out one slot's, and count them."""
    count = 0
    for slot in range(SLOTS):
        if now.owner[slot] != EMPTY and slot != without:
            for position in range(FACTORS_PER_TERM):
                urn[count] = now.factors[slot, position]
                count += urn[count] > 0
    return count


@inner
def redraw(
    rng: Generator, menu: Menu, factors: np.ndarray, position: int, urn: np.ndarray, count: int
) -> None:
    """Draw one of a term's factors from its prior, given its others and those in the urn."""
    factors[position] = 0
    if rng.random() < CONSTANT_CHANCE[position]:
        return
    for other in range(FACTORS_PER_TERM):
        urn[count] = factors[other]
        count += urn[count] > 0
    ball = int(rng.random() * (count + FEATURE_CONCENTRATION))
    model = urn[ball] if ball < count else menu.leaders[below(rng, len(menu.leaders))]
    factors[position] = like(rng, menu, model, np.int64(BY_FEATURE))


@inner
def is_allowed(menu: Menu, factors: np.ndarray) -> bool:
    """Tell whether a term has any prior mass."""
    count, alone = 0, False
    for position in range(FACTORS_PER_TERM):
        if factors[position]:
            count, alone = count + 1, menu.alone[factors[position]]
            for other in range(position):
                if menu.feature[factors[other]] == menu.feature[factors[position]]:
                    return False
    return count > 1 or alone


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
def alter(rng: Generator, menu: Menu, factors: np.ndarray, urn: np.ndarray, count: int) -> bool:
    """Change one factor, and tell whether the term is now another."""
    position, kind = below(rng, np.int64(FACTORS_PER_TERM)), rng.random()
    old = factors[position]
    if kind < 0.2:
        redraw(rng, menu, factors, position, urn, count)
    elif old == 0:
        return False
    elif kind < 0.55:
        factors[position] = like(rng, menu, old, BY_FEATURE if kind < 0.35 else _BY_PLACE)
    elif kind < 0.62:
        factors[position] = menu.mirror[old]
    else:
        first, last = menu.group[_BY_RUN, 0, old], menu.group[_BY_RUN, 1, old]
        # Steps of every size, since a threshold may be known to one row or hardly at all.
        step = int((2.0 + (last - first) / 8) ** rng.random())
        moved = old + (step if rng.random() < 0.5 else -step)
        factors[position] = moved if first <= moved < last else old
    return factors[position] != old and is_allowed(menu, factors)
