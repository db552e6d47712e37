"""The proposal for a new product term: a mixture of the prior and an adapted choice of two features.

A weak interaction comes and goes only as often as it is proposed, and the prior spreads its
proposals over all pairs of features. So warm-up learns which pairs are promising. The proposal is
then fixed, and it enters the acceptance ratio, so it changes the speed and not the posterior.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.factors import (
    CONSTANT_PROBABILITY,
    FACTORS_PER_TERM,
    FEATURE_CONCENTRATION,
)
from bayesdecide.models.response.function import Layout
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.proposals import (
    BY_FEATURE,
    ProposalTables,
    draw_categorical,
    draw_from_group,
    redraw_factor,
)

_ADAPTED_SHARE = 0.6  # of the births; the rest come from the prior, so that any term can be reached
_SMOOTHING_DIVISOR = (
    20  # a twentieth of the credit is spread over all pairs, so that none is left out
)
_EFFECT_WEIGHT = (
    4  # decisions rest on the effects, so their pairs are proposed more than the baseline's
)
_NOT_A_PAIR = -1

# The prior probability that a term has just its first two factors, and that it has any two.
_P_FIRST_TWO = (1 - CONSTANT_PROBABILITY[1]) * CONSTANT_PROBABILITY[2]
_P_PAIR = _P_FIRST_TWO + CONSTANT_PROBABILITY[1] * (1 - CONSTANT_PROBABILITY[2])


class BirthProposal(NamedTuple):
    """The distribution of new terms. A *pair* is a flat index of (owner, feature, feature).

    Attributes
    ----------
    owner_cumulative : (function,)
        The running total of the prior probabilities that a slot holds a term of each function.
    pair_cumulative : (pair,)
        The running total of the adapted probabilities.
    pair_credit : (pair,)
        Grows whenever a term on the pair is likely to pass the screen, or is in use.
    """

    owner_cumulative: np.ndarray
    pair_cumulative: np.ndarray
    pair_credit: np.ndarray


def initial_birth_proposal(layout: Layout, tables: ProposalTables) -> BirthProposal:
    """Return a proposal that treats all pairs of features alike."""
    n_pairs = len(layout.term_probability) * len(tables.first_factor) ** 2
    births = BirthProposal(
        owner_cumulative=np.cumsum(layout.term_probability),
        pair_cumulative=np.zeros(n_pairs),
        pair_credit=np.zeros(n_pairs),
    )
    adapt_births(births, layout, tables)
    return births


def adapt_births(births: BirthProposal, layout: Layout, tables: ProposalTables) -> None:
    """Propose each pair in proportion to its credit so far. For warm-up only."""
    n_features = len(tables.first_factor)
    credit = births.pair_credit.reshape(len(layout.term_probability), n_features, n_features)
    weight = credit + credit.swapaxes(1, 2)
    weight += (1 + weight.sum()) / (_SMOOTHING_DIVISOR * max(weight.size, 1))
    weight[layout.term_probability == 0] = 0
    weight[1:] *= _EFFECT_WEIGHT
    births.pair_cumulative[:] = weight.cumsum() / (weight.sum() or 1)


@inner
def draw_owner(rng: Generator, births: BirthProposal) -> int:
    """Draw a term's function from the prior."""
    return draw_categorical(rng, births.owner_cumulative, np.int64(0), len(births.owner_cumulative))


@inner
def propose_term(
    rng: Generator,
    tables: ProposalTables,
    births: BirthProposal,
    factors: np.ndarray,
    urn: np.ndarray,
    urn_size: int,
) -> int:
    """Fill in a new term's factors, and return its owner."""
    for position in range(FACTORS_PER_TERM):
        factors[position] = 0
    if rng.random() < _ADAPTED_SHARE:
        n_features = len(tables.first_factor)
        n_pairs = len(births.pair_cumulative)
        pair = draw_categorical(rng, births.pair_cumulative, np.int64(0), n_pairs)
        owner, features = divmod(pair, n_features**2)
        left = tables.first_factor[features // n_features]
        right = tables.first_factor[features % n_features]
        second_position = 1 if rng.random() * _P_PAIR < _P_FIRST_TWO else 2
        factors[0] = draw_from_group(rng, tables, left, np.int64(BY_FEATURE))
        factors[second_position] = draw_from_group(rng, tables, right, np.int64(BY_FEATURE))
        return owner
    for position in range(FACTORS_PER_TERM):
        redraw_factor(rng, tables, factors, position, urn=urn, urn_size=urn_size)
    return draw_owner(rng, births)


@inner
def _pair_of(tables: ProposalTables, owner: int, factors: np.ndarray) -> int:
    """Return a term's pair, or `_NOT_A_PAIR` if it has one factor or three."""
    if (factors[1] > 0) == (factors[2] > 0):
        return _NOT_A_PAIR
    n_features = len(tables.first_factor)
    left = tables.feature[factors[0]]
    right = tables.feature[max(factors[1], factors[2])]  # the other is the constant
    return (owner * n_features + left) * n_features + right


@inner
def credit_pair(
    tables: ProposalTables, births: BirthProposal, owner: int, factors: np.ndarray, credit: float
) -> None:
    """Add to the credit of a term's pair, if it has one."""
    pair = _pair_of(tables, owner, factors)
    if pair >= 0:
        births.pair_credit[pair] += credit


@inner
def _probability_at(cumulative: np.ndarray, position: int) -> float:
    before = cumulative[position - 1] if position else 0.0
    return cumulative[position] - before


@inner
def proposal_over_prior(
    tables: ProposalTables,
    births: BirthProposal,
    owner: int,
    factors: np.ndarray,
    urn: np.ndarray,
    urn_size: int,
) -> float:
    """Return how many times likelier a term is to be proposed than to be drawn from the prior."""
    pair = _pair_of(tables, owner, factors)
    if pair < 0:
        return 1 - _ADAPTED_SHARE
    n_features = len(tables.first_factor)
    left = pair // n_features % n_features
    right = pair % n_features

    # The urn draws each feature in proportion to its uses, plus its share of the concentration.
    left_weight = FEATURE_CONCENTRATION / n_features
    right_weight = FEATURE_CONCENTRATION / n_features
    for index in range(urn_size):
        feature = tables.feature[urn[index]]
        if feature == left:
            left_weight += 1
        if feature == right:
            right_weight += 1
    total_weight = urn_size + FEATURE_CONCENTRATION

    p_owner = _probability_at(births.owner_cumulative, owner) / births.owner_cumulative[-1]
    p_prior = p_owner * _P_PAIR * left_weight * right_weight / (total_weight * (total_weight + 1))
    p_adapted = _probability_at(births.pair_cumulative, pair)
    return 1 - _ADAPTED_SHARE + _ADAPTED_SHARE * p_adapted / p_prior
