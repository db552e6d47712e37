"""One chain's state for one response function, and the calls that advance it."""

from itertools import pairwise

import numpy as np
import scipy.sparse
from numpy.random import Generator

from bayesdecide.models.response.basis import Basis
from bayesdecide.models.response.factors import FACTORS_PER_TERM, FactorDictionary
from bayesdecide.models.response.function import MAX_TERMS, Layout
from bayesdecide.models.response.sampler.births import adapt_births
from bayesdecide.models.response.sampler.proposals import proposal_tables
from bayesdecide.models.response.sampler.reversible_jump import MoveCounts, allocate_search
from bayesdecide.models.response.sampler.rows import fill_terms, project, subtract
from bayesdecide.models.response.sampler.state import (
    CHUNK,
    EMPTY,
    SLOTS,
    Parameters,
    Rows,
    SufficientStatistics,
)
from bayesdecide.models.response.sampler.sweep import sweep
from bayesdecide.models.response.sampler.working_set import allocate_working_set

# With more rows than this for each column, a second scan, which does not touch them, is nearly free.
_ROWS_PER_COLUMN_FOR_TWO_SCANS = 4

# The numbers of moves on product terms were measured for effective draws a second. A sweep tries the
# least, and then so many more at full effort: births in all, and deaths and changes for each term.
_MIN_MOVES = MoveCounts(births=20, deaths=3, changes=1)
_FURTHER_MOVES = MoveCounts(births=130, deaths=4, changes=16)
_MIN_TERMS_ASSUMED = 2  # a chain with no term now may have some after the warm-up
# With many rows each move costs more, so the effort falls with their square root, to a fifth.
_ROWS_AT_FULL_EFFORT = 3000
_MIN_ROW_RATIO = 0.04
# With many features there are more pairs to try, and the rest of a sweep costs more, so it rises.
_FEATURES_AT_FULL_EFFORT = 25
_MAX_FEATURE_RATIO = 4


class ResponseChain:
    """Samples a response function given a normal response for each row, its weight and a precision.

    Attributes
    ----------
    state : Parameters
    basis_width : int
        The number of columns before the slots for product terms.
    searching : float
        The share of sweeps that try moves on the product terms.
    """

    def __init__(
        self,
        rng: Generator,
        layout: Layout,
        basis: Basis,
        factor_dictionary: FactorDictionary,
        design: np.ndarray,
        arm: np.ndarray,
    ) -> None:
        self.rng = rng
        self.layout = layout
        self.basis_width = int(layout.starts[-1])
        self.rows = _allocate_rows(basis, design, arm, n_actions=len(layout.codes))
        self.stats = _allocate_statistics(layout, basis)
        self.state = _initial_state(rng, layout)
        self.searching = 1.0
        self._tables = proposal_tables(factor_dictionary)
        self._working = allocate_working_set(layout)
        self._search = allocate_search(layout, self._tables)
        self._n_scans = 2 if len(arm) > _ROWS_PER_COLUMN_FOR_TWO_SCANS * self.basis_width else 1

    def start_from(self, other: ResponseChain) -> None:
        """Take over the state of a chain on other rows. `set_weights` must follow."""
        self.restore(other.snapshot())
        self._search.births.pair_credit[:] = other._search.births.pair_credit
        fill_terms(
            self.rows,
            row=self._tables.row,
            form=self._tables.form,
            owner=self.state.owner,
            factors=self.state.factors,
        )

    def set_weights(self, weight: np.ndarray) -> None:
        """Give the rows new weights. `set_response` must follow."""
        rows = self.rows
        gram = self.stats.gram
        rows.weight[:] = weight
        for action, (start, stop) in enumerate(pairwise(rows.action_starts)):
            _fill_basis_gram(rows, start, stop, gram[action])
        products = self.stats.scratch[0]
        for slot in np.flatnonzero(self.state.owner != EMPTY):
            self._project(rows.term_values[slot], out=products)
            column = self.basis_width + slot
            gram[:, column, :] = products
            gram[:, :, column] = products

    def set_response(self, response: np.ndarray) -> None:
        """Give the rows new responses."""
        self.rows.response[:] = response
        self._project(self.rows.response, out=self.stats.response_products)

    def tune(self, share: float) -> None:
        """Adapt the moves on product terms, with this share of the usual effort. For warm-up only."""
        n_features = len(self._tables.first_factor)
        if n_features == 0 or not self.layout.term_probability.any():
            return
        adapt_births(self._search.births, self.layout, self._tables)
        n_terms = max(_MIN_TERMS_ASSUMED, int((self.state.owner != EMPTY).sum()))
        n_rows = max(1, len(self.rows.weight))
        effort = share * np.clip(_ROWS_AT_FULL_EFFORT / n_rows, _MIN_ROW_RATIO, 1) ** 0.5
        effort *= np.clip(n_features / _FEATURES_AT_FULL_EFFORT, 1, _MAX_FEATURE_RATIO)
        moves = MoveCounts(
            births=int(_MIN_MOVES.births + _FURTHER_MOVES.births * effort),
            deaths=int(_MIN_MOVES.deaths + _FURTHER_MOVES.deaths * n_terms * effort),
            changes=int(_MIN_MOVES.changes + _FURTHER_MOVES.changes * n_terms * effort),
        )
        self._search = self._search._replace(moves=moves)

    def sweep(self, precision: np.ndarray | float, explain: bool = False) -> np.ndarray:
        """Update all parameters, and if asked return each action's explained sum of squares."""
        self.stats.precision[:] = precision
        searching = self._has_terms
        if searching and self.searching < 1:
            searching = self.rng.random() < self.searching
        explained = np.empty(len(self.stats.precision) if explain else 0)
        sweep(
            self.rng,
            self.layout,
            self._tables,
            self.rows,
            self.stats,
            self.state,
            self._working,
            self._search,
            n_scans=self._n_scans,
            searching=searching,
            explained=explained,
        )
        return explained

    def fitted(self) -> np.ndarray:
        """Return each row's response under its logged action, after the last sweep."""
        values = np.zeros(len(self.rows.weight), np.float32)
        subtract(self.rows, -self.stats.action_coefficient, values, values)
        return values.astype(float)

    def snapshot(self) -> list[np.ndarray]:
        """Copy the state, so that the next sweep can be undone."""
        return [array.copy() for array in self.state]

    def restore(self, snapshot: list[np.ndarray]) -> None:
        """Undo one sweep."""
        for array, saved in zip(self.state, snapshot, strict=True):
            array[...] = saved

    def draw(self) -> dict[str, np.ndarray]:
        """Return the current parameters, with the product terms in the first slots."""
        state = self.state
        draw = {
            "coefficient": state.coefficient[:, : self.basis_width].copy(),
            "scale": state.scale.copy(),
            "pool_scale": state.pool_scale.copy(),
        }
        if self._has_terms:
            slots = np.argsort(state.owner == EMPTY, kind="stable")[:MAX_TERMS]
            draw["term_owner"] = state.owner[slots]
            draw["term_factors"] = state.factors[slots]
            draw["term_coefficient"] = state.coefficient[:, self.basis_width + slots].sum(axis=0)
            draw["term_scale"] = state.term_scale.copy()
        return draw

    @property
    def _has_terms(self) -> bool:
        """Whether the prior allows product terms, and `tune` has started the moves on them."""
        return self._search.moves.births > 0

    def _project(self, vector: np.ndarray, out: np.ndarray) -> None:
        """Write X'W vector for every action and every column in use."""
        in_use = np.concatenate([np.ones(self.basis_width, bool), self.state.owner != EMPTY])
        all_actions = self.stats.action_range[0]  # the baseline's
        project(self.rows, vector, in_use, actions=all_actions, out=out)


def _allocate_rows(basis: Basis, design: np.ndarray, arm: np.ndarray, n_actions: int) -> Rows:
    n_rows = len(arm)
    return Rows(
        design=design,
        level_starts=basis.level_starts,
        action_starts=np.searchsorted(arm, np.arange(n_actions + 1)),
        weight=np.zeros(n_rows, np.float32),
        response=np.zeros(n_rows, np.float32),
        term_values=np.zeros((SLOTS, n_rows), np.float32),
        partial_residual=np.zeros(n_rows, np.float32),
        weighted_residual=np.zeros(n_rows, np.float32),
        scratch=np.zeros(CHUNK),
    )


def _allocate_statistics(layout: Layout, basis: Basis) -> SufficientStatistics:
    n_actions = len(layout.codes)
    n_columns = int(layout.starts[-1]) + SLOTS
    level_range = np.zeros((n_columns, 2), np.int64)
    for first, last in pairwise(basis.level_starts):
        level_range[first:last] = first, last
    return SufficientStatistics(
        codes=layout.codes,
        action_range=_action_ranges(layout.codes),
        level_range=level_range,
        precision=np.ones(n_actions),
        gram=np.zeros((n_actions, n_columns, n_columns)),
        response_products=np.zeros((n_actions, n_columns)),
        action_coefficient=np.zeros((n_actions, n_columns)),
        residual_products=np.zeros((n_actions, n_columns)),
        scratch=np.zeros((2, n_actions, n_columns)),
    )


def _action_ranges(codes: np.ndarray) -> np.ndarray:
    """Return, for each function, a range of actions outside which its codes are zero."""
    n_actions = len(codes)
    touches = codes.T != 0
    n_touched = touches.sum(axis=1)
    ranges = np.column_stack([touches.argmax(axis=1), n_actions - touches[:, ::-1].argmax(axis=1)])
    # A pool's non-centred update takes the range of several functions from the first and the last of
    # them, which is safe only if each effect belongs to one action.
    one_action_per_effect = n_touched[0] == n_actions and (n_touched[1:] == 1).all()
    if not one_action_per_effect:
        ranges[:] = 0, n_actions
    return ranges


def _initial_state(rng: Generator, layout: Layout) -> Parameters:
    """Start from random scales, so that the chains' agreement means something."""
    pool_scale = layout.pool_size * np.exp(rng.uniform(-1, 1, len(layout.pool_size)))
    scale = pool_scale[layout.pool] * np.exp(rng.uniform(-1, 1, layout.pool.shape))
    return Parameters(
        coefficient=np.zeros((len(layout.shape), int(layout.starts[-1]) + SLOTS)),
        scale=np.where(layout.pool < 0, 1.0, scale),
        pool_scale=pool_scale,
        term_scale=layout.term_size.copy(),
        owner=np.full(SLOTS, EMPTY),
        factors=np.zeros((SLOTS, FACTORS_PER_TERM), np.int64),
    )


def _fill_basis_gram(rows: Rows, start: int, stop: int, gram: np.ndarray) -> None:
    """Write the basis's Gram matrix for a range of units, touching only the entries that can be set."""
    n_numeric = rows.level_starts[0]
    basis_width = rows.level_starts[-1]
    n_levels = basis_width - n_numeric
    numeric = slice(n_numeric)
    levels = slice(n_numeric, basis_width)

    gram[:basis_width, numeric] = 0
    level_gram = scipy.sparse.csr_array((n_levels, n_levels))
    for first in range(start, stop, 2 * CHUNK):
        chunk = slice(first, min(first + 2 * CHUNK, stop))
        root_weight = np.sqrt(rows.weight[chunk], dtype=float)
        values = rows.design[numeric, chunk] * root_weight
        gram[numeric, numeric] += values @ values.T
        if n_levels:
            indicators = _level_indicators(rows, chunk, root_weight)
            gram[levels, numeric] += indicators.T @ values.T
            level_gram += indicators.T @ indicators
    gram[numeric, levels] = gram[levels, numeric].T
    entries = level_gram.tocoo()
    gram[n_numeric + entries.row, n_numeric + entries.col] = entries.data


def _level_indicators(rows: Rows, chunk: slice, root_weight: np.ndarray) -> scipy.sparse.csr_array:
    """Return the (unit, level) indicators of every category, times the units' root weights."""
    n_numeric = rows.level_starts[0]
    offsets = rows.level_starts - n_numeric
    columns = rows.design[n_numeric:, chunk].T.astype(np.intp) + offsets[:-1]
    n_units, n_categories = columns.shape
    values = np.repeat(root_weight, n_categories)
    pointers = np.arange(n_units + 1) * n_categories
    return scipy.sparse.csr_array((values, columns.ravel(), pointers), shape=(n_units, offsets[-1]))
