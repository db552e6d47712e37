"""One chain's state for one response function, and the calls that advance it."""

from itertools import pairwise

import numpy as np
import scipy.sparse
from numpy.random import Generator

from bayesdecide.models.response.basis import Basis
from bayesdecide.models.response.factors import FACTORS_PER_TERM, Catalogue
from bayesdecide.models.response.function import MAX_TERMS, Layout
from bayesdecide.models.response.sampler.births import lean
from bayesdecide.models.response.sampler.joint import empty_set
from bayesdecide.models.response.sampler.proposals import menu_of
from bayesdecide.models.response.sampler.rows import fill_terms, project, subtract
from bayesdecide.models.response.sampler.state import CHUNK, EMPTY, SLOTS, Moments, Parameters, Rows
from bayesdecide.models.response.sampler.sweep import sweep
from bayesdecide.models.response.sampler.terms import idle_search


class ResponseChain:
    """Samples a response given weights, a normal response for each row, and their precision."""

    def __init__(
        self,
        rng: Generator,
        layout: Layout,
        basis: Basis,
        catalogue: Catalogue,
        design: np.ndarray,
        arm: np.ndarray,
    ) -> None:
        (actions, functions), units = layout.codes.shape, len(arm)
        self.rng, self.layout, self.width = rng, layout, int(layout.starts[-1])
        columns, touched = self.width + SLOTS, layout.codes.T != 0
        self.rows = Rows._make(
            [
                design,
                basis.level_starts,
                np.searchsorted(arm, np.arange(actions + 1)),
                *(np.zeros((*shape, units), np.float32) for shape in ((), (), (SLOTS,), (), ())),
                np.zeros(CHUNK),
            ]
        )
        span = np.column_stack([touched.argmax(axis=1), actions - touched[:, ::-1].argmax(axis=1)])
        if not np.array_equal(touched.sum(axis=1), [actions] + [1] * (functions - 1)):
            span[:] = 0, actions  # a stretch takes the range of several functions from their ends
        siblings = np.zeros((columns, 2), np.int64)
        for first, last in pairwise(basis.level_starts):
            siblings[first:last] = first, last
        self.moments = Moments._make(
            [
                layout.codes,
                span,
                siblings,
                np.ones(actions),
                np.zeros((actions, columns, columns)),
                *np.zeros((3, actions, columns)),
                np.zeros((2, actions, columns)),
            ]
        )
        # Chains start from different scales, so that their agreement means something.
        pool_scale = layout.pool_size * np.exp(rng.uniform(-1, 1, len(layout.pool_size)))
        scale = pool_scale[layout.pool] * np.exp(rng.uniform(-1, 1, layout.pool.shape))
        self.now = Parameters(
            np.zeros((functions, columns)),
            np.where(layout.pool < 0, 1.0, scale),
            pool_scale,
            layout.term_size.copy(),
            np.full(SLOTS, EMPTY),
            np.zeros((SLOTS, FACTORS_PER_TERM), np.int64),
        )
        self._menu, self._chosen = menu_of(catalogue), empty_set(layout)
        self._search = idle_search(layout, self._menu)
        # Where rows are many, passes that do not touch them are nearly free.
        self._passes = 2 if units > 4 * self.width else 1
        self.searching = 1.0  # the share of sweeps that try moves on the product terms

    def start_from(self, other: ResponseChain) -> None:
        """Take over the state of a chain on other rows. `set_weights` must follow."""
        self.restore(other.snapshot())
        self._search.births.promise[:] = other._search.births.promise
        fill_terms(self.rows, self._menu.row, self._menu.form, self.now.owner, self.now.factors)

    def set_weights(self, weight: np.ndarray) -> None:
        """Give the rows new weights. `set_response` must follow."""
        rows, gram, width = self.rows, self.moments.gram, self.width
        rows.weight[:] = weight
        for own, (start, stop) in zip(gram, pairwise(rows.bounds), strict=True):
            _fill_gram(rows, start, stop, own)
        products = self.moments.work[0]
        for slot in np.flatnonzero(self.now.owner != EMPTY):
            project(rows, rows.terms[slot], self._in_use(), self.moments.span[0], products)
            gram[:, width + slot, :] = gram[:, :, width + slot] = products

    def set_response(self, response: np.ndarray) -> None:
        """Give the rows new responses."""
        self.rows.response[:] = response
        moments = self.moments
        project(self.rows, self.rows.response, self._in_use(), moments.span[0], moments.target)

    def tune(self, share: float) -> None:
        """Set how hard a sweep works on product terms, as a share of the usual. For warm-up only."""
        if self.layout.term_chance.any() and len(self._menu.leaders):
            lean(self._search.births, self.layout)
            terms = max(2, int((self.now.owner != EMPTY).sum()))
            # Measured for effective draws a second. With many rows each try costs more.
            share *= np.clip(3000 / max(1, len(self.rows.weight)), 0.04, 1) ** 0.5
            # With many features there are more pairs to try, and the rest of a sweep costs more.
            share *= np.clip(len(self._menu.leaders) / 25, 1, 4)
            self._search.effort[:] = 20 + 130 * share, 3 + 4 * terms * share, 1 + 16 * terms * share

    def sweep(self, precision: np.ndarray | float, explain: bool = False) -> np.ndarray:
        """Update all parameters, and if asked return each action's explained sum of squares."""
        self.moments.precision[:] = precision
        searching = bool(self._search.effort[0]) and (
            self.searching == 1 or self.rng.random() < self.searching
        )
        explained = np.empty(len(self.moments.precision) * explain)
        sweep(
            self.rng,
            self.layout,
            self._menu,
            self.rows,
            self.moments,
            self.now,
            self._chosen,
            self._search,
            self._passes,
            searching,
            explained,
        )
        return explained

    def fitted(self) -> np.ndarray:
        """Return each row's response under its logged action, after the last sweep."""
        values = np.zeros(len(self.rows.weight), np.float32)
        subtract(self.rows, -self.moments.combined, values, values)
        return values.astype(float)

    def snapshot(self) -> list[np.ndarray]:
        """Copy the parameters, so that the next sweep can be undone."""
        return [array.copy() for array in self.now]

    def restore(self, snapshot: list[np.ndarray]) -> None:
        """Undo one sweep."""
        for array, saved in zip(self.now, snapshot, strict=True):
            array[...] = saved

    def draw(self) -> dict[str, np.ndarray]:
        """Return the current parameters, with the product terms in the first slots."""
        now = self.now
        draw = {
            "coefficient": now.coefficient[:, : self.width].copy(),
            "scale": now.scale.copy(),
            "pool_scale": now.pool_scale.copy(),
        }
        if self._search.effort[0]:
            slots = np.argsort(now.owner == EMPTY, kind="stable")[:MAX_TERMS]
            draw["term_owner"], draw["term_factors"] = now.owner[slots], now.factors[slots]
            draw["term_coefficient"] = now.coefficient[:, self.width + slots].sum(axis=0)
            draw["term_scale"] = now.term_scale.copy()
        return draw

    def _in_use(self) -> np.ndarray:
        return np.concatenate([np.ones(self.width, bool), self.now.owner != EMPTY])


def _fill_gram(rows: Rows, start: int, stop: int, gram: np.ndarray) -> None:
    """Write the basis's Gram matrix for a run of units, touching only the entries that can be set."""
    starts = rows.level_starts
    dense, width = starts[0], starts[-1]
    gram[:width, :dense] = 0
    pairs = scipy.sparse.csr_array((width - dense, width - dense))
    for first in range(start, stop, 2 * CHUNK):
        chunk = slice(first, min(first + 2 * CHUNK, stop))
        root = np.sqrt(rows.weight[chunk], dtype=float)
        values = rows.design[:dense, chunk] * root
        gram[:dense, :dense] += values @ values.T
        if dense < width:
            codes = rows.design[dense:, chunk].T.astype(np.intp) + (starts[:-1] - dense)
            pointers = np.arange(len(root) + 1) * codes.shape[1]
            entries = (np.repeat(root, codes.shape[1]), codes.ravel(), pointers)
            levels = scipy.sparse.csr_array(entries, shape=(len(root), width - dense))
            gram[dense:width, :dense] += levels.T @ values.T
            pairs += levels.T @ levels
    gram[:dense, dense:width] = gram[dense:width, :dense].T
    pairs = pairs.tocoo()
    gram[dense + pairs.row, dense + pairs.col] = pairs.data
