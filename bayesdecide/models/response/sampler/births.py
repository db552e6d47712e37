"""Proposing a new product term: from the prior, or on a pair of features that warm-up found promising.

A weak interaction comes and goes only as often as it is proposed, and the prior spreads its
proposals over all pairs. The lean toward some pairs is fixed after warm-up and enters the
acceptance ratio, so it changes the speed and not the posterior.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.factors import (
    CONSTANT_CHANCE,
    FACTORS_PER_TERM,
    FEATURE_CONCENTRATION,
)
from bayesdecide.models.response.function import Layout
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.proposals import BY_FEATURE, Menu, like, pick, redraw

_LEAN = 0.6  # the share of births that go to promising pairs
_SECOND = (1 - CONSTANT_CHANCE[1]) * CONSTANT_CHANCE[2]
_PAIR_CHANCE = _SECOND + CONSTANT_CHANCE[1] * (1 - CONSTANT_CHANCE[2])


class Births(NamedTuple):
    """Running totals of the owners' prior chances and of each (owner, feature, feature)'s lean.

    `promise` collects, for each of those, how often its candidates passed the screen or were in use.
    """

    owners: np.ndarray
    pairs: np.ndarray
    promise: np.ndarray


def even_births(layout: Layout, menu: Menu) -> Births:
    """Start with no lean."""
    features = len(menu.leaders)
    promise = np.zeros(len(layout.term_chance) * features**2)
    births = Births(np.cumsum(layout.term_chance), np.zeros(promise.size), promise)
    lean(births, layout)
    return births


def lean(births: Births, layout: Layout) -> None:
    """Lean toward the promising pairs, and most toward the effects', on which decisions rest."""
    features = round((len(births.promise) / len(births.owners)) ** 0.5)
    promise = births.promise.reshape(len(births.owners), features, features)
    promise = promise + promise.swapaxes(1, 2)
    promise += (1 + promise.sum()) / (20 * max(promise.size, 1))
    promise *= (layout.term_chance > 0)[:, None, None]
    promise[1:] *= 4
    births.pairs[:] = promise.cumsum() / (promise.sum() or 1)


@inner
def any_owner(rng: Generator, births: Births) -> int:
    """Draw a term's function from the prior."""
    return pick(rng, births.owners, np.int64(0), len(births.owners))


@inner
def propose(
    rng: Generator, menu: Menu, births: Births, factors: np.ndarray, urn: np.ndarray, balls: int
) -> int:
    """Fill in a new term's factors, and return its function."""
    for position in range(FACTORS_PER_TERM):
        factors[position] = 0
    if rng.random() < _LEAN:
        features = len(menu.leaders)
        owner, pair = divmod(pick(rng, births.pairs, np.int64(0), len(births.pairs)), features**2)
        second = 1 if rng.random() * _PAIR_CHANCE < _SECOND else 2
        factors[0] = like(rng, menu, menu.leaders[pair // features], np.int64(BY_FEATURE))
        factors[second] = like(rng, menu, menu.leaders[pair % features], np.int64(BY_FEATURE))
        return owner
    for position in range(FACTORS_PER_TERM):
        redraw(rng, menu, factors, position, urn, balls)
    return any_owner(rng, births)


@inner
def pair_of(menu: Menu, owner: int, factors: np.ndarray) -> int:
    """Return a term's position among the (owner, feature, feature) triples, or -1 if it is no pair."""
    if (factors[1] > 0) == (factors[2] > 0):
        return -1
    features = len(menu.leaders)
    return (owner * features + menu.feature[factors[0]]) * features + menu.feature[
        factors[1] + factors[2]
    ]


@inner
def _step(totals: np.ndarray, position: int) -> float:
    return totals[position] - (totals[position - 1] if position else 0.0)


@inner
def favour(
    menu: Menu, births: Births, owner: int, factors: np.ndarray, urn: np.ndarray, balls: int
) -> float:
    """Return how many times likelier a term is to be proposed than to be drawn from the prior."""
    pair, features = pair_of(menu, owner, factors), len(menu.leaders)
    if pair < 0:
        return 1 - _LEAN
    one = two = FEATURE_CONCENTRATION / features
    for ball in range(balls):
        one += menu.feature[urn[ball]] == pair // features % features
        two += menu.feature[urn[ball]] == pair % features
    total = balls + FEATURE_CONCENTRATION
    prior = (
        _step(births.owners, owner)
        / births.owners[-1]
        * _PAIR_CHANCE
        * one
        * two
        / (total * (total + 1))
    )
    return 1 - _LEAN + _LEAN * _step(births.pairs, pair) / prior
