"""Proposals for a product term's factors. Each is reversible under the prior.

With the features' Dirichlet probabilities integrated out, the prior is a Pólya urn (Blackwell and
MacQueen 1973). The urn holds the factors in use. A new factor takes the feature of a random one of
them, or else any feature.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.factors import (
    CONSTANT_PROBABILITY,
    FACTORS_PER_TERM,
    FEATURE_CONCENTRATION,
    FactorDictionary,
)
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.state import EMPTY, SLOTS, Parameters

# The groupings of factors: those of one feature, those of one feature with nearby centres, and those
# that differ only in their centre.
BY_FEATURE = 0
_BY_PLACE = 1
_BY_RUN = 2

# A uniform number picks the kind of change to a factor, by the first of these that it is below. The
# rest shift its centre. Bold changes cross between modes, and small ones are accepted more often.
_REDRAW_BELOW = 0.2
_SAME_FEATURE_BELOW = 0.35
_SAME_PLACE_BELOW = 0.55
_MIRROR_BELOW = 0.62
_SHIFT_DIVISOR = 8  # a shift crosses at most about an eighth of its run; a redraw goes further


class ProposalTables(NamedTuple):
    """The dictionary of factors, indexed for drawing from it.

    Attributes
    ----------
    row, form, mirror, feature, alone : (factor, ...)
        As in the dictionary.
    order : (grouping, position)
        The factors, group by group.
    cumulative : (grouping, position)
        The running total of their prior probabilities, in that order.
    group_range : (grouping, 2, factor)
        The range of positions that each factor's group fills.
    first_factor : (feature,)
        One factor of each feature.
    """

    row: np.ndarray
    form: np.ndarray
    mirror: np.ndarray
    feature: np.ndarray
    alone: np.ndarray
    order: np.ndarray
    cumulative: np.ndarray
    group_range: np.ndarray
    first_factor: np.ndarray


def proposal_tables(factor_dictionary: FactorDictionary) -> ProposalTables:
    """Index a dictionary of factors."""
    keys = (
        factor_dictionary.feature,
        factor_dictionary.place,
        factor_dictionary.run,
    )  # in the order of the groupings
    order = np.array([np.argsort(key, kind="stable") for key in keys])
    group_range = np.array(
        [[np.searchsorted(np.sort(key), key, side) for side in ("left", "right")] for key in keys]
    )
    return ProposalTables(
        row=factor_dictionary.row,
        form=factor_dictionary.form,
        mirror=factor_dictionary.mirror,
        feature=factor_dictionary.feature,
        alone=factor_dictionary.alone,
        order=order,
        cumulative=np.cumsum(factor_dictionary.chance[order], axis=1),
        group_range=group_range,
        first_factor=np.flatnonzero(np.diff(factor_dictionary.feature)) + 1,
    )


@inner
def draw_index(rng: Generator, count: int) -> int:
    """Draw a whole number from 0 to ``count - 1``."""
    return int(rng.random() * count)


@inner
def draw_categorical(rng: Generator, cumulative: np.ndarray, first: int, last: int) -> int:
    """Draw a position from `first` to ``last - 1``, by bisecting the running total of their weights."""
    before = cumulative[first - 1] if first else 0.0
    point = before + rng.random() * (cumulative[last - 1] - before)
    while last - first > 1:
        middle = (first + last) // 2
        if cumulative[middle - 1] <= point:
            first = middle
        else:
            last = middle
    return first


@inner
def draw_from_group(rng: Generator, tables: ProposalTables, factor: int, grouping: int) -> int:
    """Draw a factor from the prior, within the group of another."""
    first = tables.group_range[grouping, 0, factor]
    last = tables.group_range[grouping, 1, factor]
    position = draw_categorical(rng, tables.cumulative[grouping], first, last)
    return tables.order[grouping, position]


@inner
def fill_urn(state: Parameters, without: int, urn: np.ndarray) -> int:
    """List the factors in use, apart from constants and those in slot `without`, and count them."""
    urn_size = 0
    for slot in range(SLOTS):
        if state.owner[slot] != EMPTY and slot != without:
            for position in range(FACTORS_PER_TERM):
                factor = state.factors[slot, position]
                if factor > 0:
                    urn[urn_size] = factor
                    urn_size += 1
    return urn_size


@inner
def redraw_factor(
    rng: Generator,
    tables: ProposalTables,
    factors: np.ndarray,
    position: int,
    urn: np.ndarray,
    urn_size: int,
) -> None:
    """Draw one of a term's factors from its prior, given the term's others and those in the urn."""
    factors[position] = 0
    if rng.random() < CONSTANT_PROBABILITY[position]:
        return
    for other in range(FACTORS_PER_TERM):
        if factors[other] > 0:
            urn[urn_size] = factors[other]
            urn_size += 1
    index = int(rng.random() * (urn_size + FEATURE_CONCENTRATION))
    if index < urn_size:
        template = urn[index]
    else:
        template = tables.first_factor[draw_index(rng, len(tables.first_factor))]
    factors[position] = draw_from_group(rng, tables, template, np.int64(BY_FEATURE))


@inner
def has_prior_mass(tables: ProposalTables, factors: np.ndarray) -> bool:
    """Tell whether a term's factors are of different features, and if single may stand alone."""
    n_factors = 0
    may_stand_alone = False
    for position in range(FACTORS_PER_TERM):
        factor = factors[position]
        if factor:
            n_factors += 1
            may_stand_alone = tables.alone[factor]
            for other in range(position):
                if tables.feature[factors[other]] == tables.feature[factor]:
                    return False
    return n_factors > 1 or may_stand_alone


@inner
def swap_factors(rng: Generator, factors: np.ndarray) -> None:
    """Swap two factors by a Metropolis step. The term is the same, but later moves may drop its first."""
    i = draw_index(rng, len(factors))
    j = draw_index(rng, len(factors))
    prior_before = 1.0
    prior_after = 1.0
    for position, other in ((i, j), (j, i)):
        p_constant = CONSTANT_PROBABILITY[position]
        prior_before *= 1 - p_constant if factors[position] else p_constant
        prior_after *= 1 - p_constant if factors[other] else p_constant
    if rng.random() * prior_before < prior_after:
        factors[i], factors[j] = factors[j], factors[i]


@inner
def _shift_centre(rng: Generator, tables: ProposalTables, factor: int) -> int:
    """Return a nearby factor of the same run, or the same factor if the step leaves the run."""
    first = tables.group_range[_BY_RUN, 0, factor]
    last = tables.group_range[_BY_RUN, 1, factor]
    # Steps are log-uniform, since a threshold may be known to one row or hardly at all.
    longest_step = 2.0 + (last - first) / _SHIFT_DIVISOR
    step = int(longest_step ** rng.random())
    shifted = factor + step if rng.random() < 0.5 else factor - step
    return shifted if first <= shifted < last else factor


@inner
def change_factor(
    rng: Generator, tables: ProposalTables, factors: np.ndarray, urn: np.ndarray, urn_size: int
) -> bool:
    """Change one of a term's factors, and tell whether that gave another term with prior mass."""
    position = draw_index(rng, np.int64(FACTORS_PER_TERM))
    old = factors[position]
    kind = rng.random()
    if kind < _REDRAW_BELOW:
        redraw_factor(rng, tables, factors, position, urn=urn, urn_size=urn_size)
    elif old == 0:
        return False
    elif kind < _SAME_PLACE_BELOW:
        grouping = BY_FEATURE if kind < _SAME_FEATURE_BELOW else _BY_PLACE
        factors[position] = draw_from_group(rng, tables, old, grouping)
    elif kind < _MIRROR_BELOW:
        factors[position] = tables.mirror[old]
    else:
        factors[position] = _shift_centre(rng, tables, old)
    return factors[position] != old and has_prior_mass(tables, factors)
