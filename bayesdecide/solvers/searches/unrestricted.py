"""Any action for any unit. Under limits this is a knapsack problem with several choices per item.

At the right prices nearly every unit simply takes its cheapest action. The few for which that is a
close call go to an integer program. A unit whose second-best action costs more than the remaining gap
cannot change in any better solution, so a small program often proves the optimum.
"""

from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.highs import Program, entries_of, joined, solve_integer
from bayesdecide.solvers.search_state import Pricing, Search, SearchState

_CORE = 60  # the close calls in the first program
_LARGEST_CORE = 1000  # past this, a proof is not worth its time unless no solution is known
_NODES = 500
_CLOSE_ENOUGH = 1e-6  # of the table's size; such a gap is stated, and not closed


class UnrestrictedSearch(Search):
    """Ties go to the baseline."""

    slack = 0.0

    def __init__(self, baseline: int) -> None:
        self._baseline = baseline

    def seconds(self, actions: int) -> float:
        return 0.0

    def minimise(self, search_state: SearchState, clock: Clock) -> None:
        search_state.floor = search_state.offer(None, cheapest(search_state, self._baseline)).value

    def minimise_within(self, search_state: SearchState, pricing: Pricing, clock: Clock) -> None:
        priced = search_state.priced(pricing.prices)
        floor, start = (
            priced.offset - pricing.prices @ search_state.bounds,
            rounded(pricing, priced.cost),
        )
        search_state.offer(None, start)
        for _, rule in pricing.mix:
            search_state.offer(None, rule.chosen.astype(np.intp))
        margin, size = margins(priced.cost, start), _CORE * len(search_state.bounds)
        while not search_state.proven:
            clock.check()
            open_units = np.flatnonzero(margin < search_state.ceiling - floor)
            whole = len(open_units) <= size
            core = open_units if whole else closest(margin, open_units, size)
            small = len(start) <= _LARGEST_CORE
            proof = _solve_core(
                search_state,
                Changes.of(priced.cost < search_state.ceiling - floor, start, core),
                clock,
                20 * _NODES if small else _NODES,
            )
            rest = np.delete(margin, core).min(initial=np.inf)
            search_state.floor = max(
                search_state.floor, min(proof, floor + rest, search_state.value)
            )
            enough = size >= _LARGEST_CORE or (
                not small
                and search_state.value - search_state.floor < _CLOSE_ENOUGH * search_state.size
            )
            if whole or (enough and search_state.best is not None):
                return
            size *= 4


def cheapest(search_state: SearchState, baseline: int) -> np.ndarray:
    """Return each unit's cheapest action."""
    chosen = np.full(search_state.cost.shape[1], baseline)
    moved = search_state.cost[baseline] > search_state.tolerance / len(chosen)
    for action in reversed(range(len(search_state.cost))):
        chosen[moved & (search_state.cost[action] == 0)] = action
    return chosen


def margins(priced: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the priced cost of each unit's best other action."""
    others = priced.copy()
    others[chosen, np.arange(len(chosen))] = np.inf
    return others.min(axis=0)


def rounded(pricing: Pricing, priced: np.ndarray) -> np.ndarray:
    """Deal the units on which the mixed rules differ out to those rules, in their shares."""
    if not pricing.mix:
        return priced.argmin(axis=0)
    shares, rules = zip(*((share, rule.chosen) for share, rule in pricing.mix), strict=True)
    table, chosen = np.array(rules), rules[0].astype(np.intp)
    split = np.flatnonzero(np.ptp(table, axis=0))
    _, kind, counts = np.unique(table[:, split], axis=1, return_inverse=True, return_counts=True)
    order = np.argsort(kind.ravel(), kind="stable")
    place = (np.arange(len(split)) - np.repeat(counts.cumsum() - counts, counts) + 0.5) / np.repeat(
        counts, counts
    )
    rule = np.searchsorted(np.cumsum(shares)[:-1], place)
    chosen[split[order]] = table[rule, split[order]]
    return chosen


def closest(margin: np.ndarray, units: np.ndarray, count: int) -> np.ndarray:
    """Return the closest calls. Ties are sampled, so that units can move in every direction."""
    units = np.random.default_rng(0).permutation(units)
    return np.sort(units[np.argsort(margin[units], kind="stable")[:count]])


class Changes(NamedTuple):
    """The ways in which some units may leave their actions in `start`, at most one each."""

    start: np.ndarray
    action: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, allowed: np.ndarray, start: np.ndarray, core: np.ndarray) -> Changes:
        """List the other allowed actions of some units."""
        action, place = np.nonzero(
            allowed[:, core] & (np.arange(len(allowed))[:, None] != start[core])
        )
        return cls(start, action, core[place])

    def least_excess(
        self,
        tables: np.ndarray,
        room: np.ndarray,
        lifted: np.ndarray,
        clock: Clock,
        nodes: int,
        shrink: float = 0.0,
    ) -> tuple[np.ndarray | None, float]:
        """Keep what is added to each table's total within its room, raising that of the `lifted` least.

        Return the actions, if any were found, and a lower bound on that raise.
        """
        added = tables[:, self.action, self.unit] - tables[:, self.start[self.unit], self.unit]
        count = len(self.unit)
        least = (-room[lifted]).max()
        sizes = np.abs(added).max(axis=1, initial=0)
        if count == 0:
            return (self.start, least) if (room[~lifted] >= 0).all() else (None, np.inf)
        size = sizes[lifted].max() or 1.0
        scale = np.where(lifted, size, sizes + 1e-300)
        place = np.unique(self.unit, return_inverse=True)[1]
        ends = np.clip((room + lifted * least) / scale, -1e9, 1e9) - shrink * ~lifted
        high = np.append(ends, np.ones(place.max() + 1))
        program = Program(
            np.append(np.zeros(count), 1),
            joined(
                entries_of(np.column_stack([added / scale[:, None], -1.0 * lifted])),
                (place + len(tables), np.arange(count), np.ones(count)),
            ),
            np.full(len(high), -np.inf),
            high,
            np.append(np.zeros(count), -np.inf),
            np.append(np.ones(count), np.inf),
        )
        solved = solve_integer(program, np.arange(count + 1) < count, clock, mip_max_nodes=nodes)
        chosen = None
        if solved.x is not None:
            chosen, taken = self.start.copy(), solved.x[:-1] > 0.5
            chosen[self.unit[taken]] = self.action[taken]
        return chosen, least + (solved.floor + 1e-9) * size


def _solve_core(search_state: SearchState, changes: Changes, clock: Clock, nodes: int) -> float:
    """Offer the best solution that makes only some changes, and return a lower bound on all such."""
    base, proof = search_state.offer(None, changes.start), np.inf
    tables = np.concatenate([search_state.cost[None], search_state.usage])
    room = np.append(-base.value, search_state.bounds - base.use)
    for shrink in (0.0, 1e-7):  # the solver's own tolerance may overstep a limit
        chosen, bound = changes.least_excess(
            tables, room, np.arange(len(room)) == 0, clock, nodes, shrink
        )
        proof = min(proof, bound)
        if chosen is None or (search_state.offer(None, chosen).use <= search_state.bounds).all():
            break
    return proof
