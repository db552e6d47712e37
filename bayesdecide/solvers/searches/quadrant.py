"""The best quadrant: bisect the first feature's threshold, and try every one of the second's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesdecide.policies.questions import Cells
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.search_state import SearchState
from bayesdecide.solvers.searches.bisection import Bisection, Tried
from bayesdecide.solvers.searches.ranked_features import RankedFeature, views_of
from bayesdecide.solvers.searches.regions import Offer, RegionSearch

_MOST_ORDERS = 126  # a category of ten levels


class QuadrantSearch(RegionSearch):
    """A threshold may also let everyone pass."""

    def __init__(self, columns: Sequence[RankedFeature], cells: Cells, baseline: int) -> None:
        super().__init__(columns, cells, baseline)
        self.exhaustive = all(column.order_count <= _MOST_ORDERS for column in columns)

    def seconds(self, actions: int) -> float:
        rows = len(self.cells.units)
        orders = sum(min(c.order_count, _MOST_ORDERS) for c in self.columns)
        return 1e-8 * (actions - 1) * orders**2 * (rows + 5000) * rows**0.5

    def place(self, search_state: SearchState, offer: Offer, clock: Clock) -> float:
        views = views_of(
            sorted(self.columns, key=lambda column: column.levels), _MOST_ORDERS, offer.priced
        )
        ranks, rows = [view.rank for view in views], np.arange(len(self.cells.units))
        sums = np.vstack([offer.priced[1] - offer.priced[0], offer.change])
        # Each line lets in the low ranks or the high ones, and is paired with the later features.
        lines = [(index, flip) for index in range(len(views)) for flip in (False, True)]
        later = [
            [j for j in range(i, len(views)) if views[j].column is not views[i].column]
            for i in range(len(views))
        ]
        if len(self.columns) > 1:
            lines = [line for line in lines if later[line[0]]]

        def passing(view: int, flip: bool, cut: int) -> np.ndarray:
            return (
                ranks[view] >= views[view].column.levels - 1 - cut if flip else ranks[view] <= cut
            )

        def attempt(line: int, cut: int) -> Tried:
            inside = passing(*lines[line], cut)
            own, totals = sums[:, inside], sums[:, inside].sum(axis=1, keepdims=True)
            least = min(0.0, totals[0, 0])
            best: tuple[float, Any] = (float(offer.values(totals[1:])[0]), None)
            for view in later[lines[line][0]]:
                cells = np.array(
                    [np.bincount(ranks[view][inside], v, views[view].column.levels) for v in own]
                )
                for flip in (False, True):
                    running = (cells[:, ::-1] if flip else cells).cumsum(axis=1)
                    values, least = offer.values(running[1:]), min(least, running[0].min())
                    if values.min() < best[0] - search_state.tolerance:
                        best = (float(values.min()), (view, flip, int(values.argmin())))
            outside = float(offer.priced[0] @ ~inside)
            return Tried(offer.priced[0].sum() - outside + least, outside, *best)

        cuts, each = [views[view].column.levels for view, _ in lines], 2e-8 * len(rows) * len(views)
        search = Bisection(cuts, attempt, lambda: search_state.ceiling - offer.shift, clock, each)
        for line, cut, tried in search:
            if tried.value < search_state.ceiling:
                first, inside = views[lines[line][0]].column, passing(*lines[line], cut)
                form: Any = offer.action
                if tried.detail:
                    both = passing(*tried.detail)
                    sides = rows[inside & both], rows[inside & ~both]
                    form = views[tried.detail[0]].column.split(*sides, form, self.baseline)
                self.propose(
                    search_state, first.split(rows[inside], rows[~inside], form, self.baseline)
                )
            clock.show("Searching quadrants", search.done)
        return np.inf
