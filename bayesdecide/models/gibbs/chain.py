"""One chain's state for one response function, and the calls that advance it."""

from itertools import pairwise

import numpy as np
import scipy.sparse
from numpy.random import Generator

from bayesdecide.models.basis import Basis
from bayesdecide.models.factors import FACTORS_PER_TERM, Catalogue
from bayesdecide.models.gibbs.joint import empty_set
from bayesdecide.models.gibbs.proposals import menu_of
from bayesdecide.models.gibbs.rows import project, subtract
from bayesdecide.models.gibbs.state import EMPTY, SLOTS, Moments, Parameters, Rows
from bayesdecide.models.gibbs.sweep import sweep
from bayesdecide.models.response import MAX_TERMS, Layout

_GRAM_CHUNK = 8192
import os
BIRTHS=int(os.environ.get("BIRTHS",40)); PASSES=int(os.environ.get("PASSES",2)); CH=float(os.environ.get("CH",2))


class ResponseChain:
    """Samples a response given weights, a normal response for each row, and their precision."""

    def __init__(
        self, rng: Generator, layout: Layout, basis: Basis, catalogue: Catalogue,
        design: np.ndarray, arm: np.ndarray,
    ) -> None:  # fmt: skip
        (actions, functions), units = layout.codes.shape, len(arm)
        self.rng, self.layout, self.menu = rng, layout, menu_of(catalogue)
        self.width = int(layout.starts[-1])
        columns = self.width + SLOTS
        self.rows = Rows(
            design, basis.level_starts, np.searchsorted(arm, np.arange(actions + 1)),
            *(np.zeros((*shape, units), np.float32) for shape in ((), (), (SLOTS,), (2,))),
        )  # fmt: skip
        self.moments = Moments(
            layout.codes, np.ones(actions), np.zeros((actions, columns, columns)),
            np.zeros((actions, columns)), np.zeros((actions, columns)),
        )  # fmt: skip
        # Chains start from different scales, so that their agreement means something.
        pool_scale = layout.pool_size * np.exp(rng.uniform(-1, 1, len(layout.pool_size)))
        scale = pool_scale[layout.pool] * np.exp(rng.uniform(-1, 1, layout.pool.shape))
        self.now = Parameters(
            np.zeros((functions, columns)), np.where(layout.pool < 0, 1.0, scale), pool_scale,
            np.full(SLOTS, EMPTY), np.zeros((SLOTS, FACTORS_PER_TERM), np.int64),
        )  # fmt: skip
        self._chosen, self._explained = empty_set(), np.zeros(actions)
        self._effort = np.zeros(3, np.int64)

    def set_weights(self, weight: np.ndarray) -> None:
        """Give the rows new weights. `set_response` must follow."""
        rows, gram, dense, width = self.rows, self.moments.gram, self.rows.level_starts[0], self.width
        rows.weight[:] = weight
        gram[:, :width, :width] = 0
        for own, (start, stop) in zip(gram, pairwise(rows.bounds), strict=True):
            for first in range(start, stop, _GRAM_CHUNK):
                chunk = slice(first, min(first + _GRAM_CHUNK, stop))
                root = np.sqrt(rows.weight[chunk], dtype=float)
                values = rows.design[:dense, chunk] * root
                own[:dense, :dense] += values @ values.T
                if dense < width:
                    levels = self._indicators(chunk, root)
                    own[dense:width, :dense] += levels.T @ values.T
                    own[dense:width, dense:width] += (levels.T @ levels).toarray()
            own[:dense, dense:width] = own[dense:width, :dense].T
        products = np.zeros_like(self.moments.target)
        for slot in np.flatnonzero(self.now.owner != EMPTY):
            project(rows, rows.terms[slot], self._in_use(), products)
            gram[:, width + slot, :] = gram[:, :, width + slot] = products

    def set_response(self, response: np.ndarray) -> None:
        """Give the rows new responses."""
        self.rows.response[:] = response
        project(self.rows, self.rows.response, self._in_use(), self.moments.target)

    def tune(self) -> None:
        """Match the effort spent on product terms to how many there are. For warm-up only."""
        if self.layout.term_chance.any():
            terms = max(2, int((self.now.owner != EMPTY).sum()))
            self._effort[:] = BIRTHS, 2 + terms // 2, int(CH * terms)

    def sweep(self, precision: np.ndarray | float) -> np.ndarray:
        """Update all parameters, and return each action's explained sum of squares."""
        self.moments.precision[:] = precision
        sweep(
            self.rng, self.layout, self.menu, self.rows, self.moments, self.now, self._chosen,
            PASSES, self._effort, self._explained,
        )  # fmt: skip
        return self._explained

    def fitted(self) -> np.ndarray:
        """Return the response of each row under its logged action."""
        values = np.zeros(len(self.rows.weight), np.float32)
        subtract(self.rows, -self.layout.codes @ self.now.coefficient, values, values)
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
        if self._effort[0]:
            slots = np.argsort(now.owner == EMPTY, kind="stable")[:MAX_TERMS]
            draw["term_owner"], draw["term_factors"] = now.owner[slots], now.factors[slots]
            draw["term_coefficient"] = now.coefficient[:, self.width + slots].sum(axis=0)
        return draw

    def _in_use(self) -> np.ndarray:
        return np.concatenate([np.ones(self.width, bool), self.now.owner != EMPTY])

    def _indicators(self, chunk: slice, root: np.ndarray) -> scipy.sparse.csr_array:
        starts = self.rows.level_starts
        codes = self.rows.design[starts[0] :, chunk].T.astype(np.intp) + (starts[:-1] - starts[0])
        pointers = np.arange(len(root) + 1) * codes.shape[1]
        return scipy.sparse.csr_array(
            (np.repeat(root, codes.shape[1]), codes.ravel(), pointers),
            shape=(len(root), starts[-1] - starts[0]),
        )
