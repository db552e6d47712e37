"""The best rule for a coupled loss, in any class and within any limits.

The ordinary solver is handed one table after another, so it alone knows of classes and limits. Tables of
marginal changes propose rules, which are judged by their true loss. Planes that lie under each unit's
losses add up to tables that prove lower bounds. Small problems are then finished exactly.
"""

import heapq
from itertools import count

import numpy as np

from bayesdecide.constraints.tails import TailLimit
from bayesdecide.errors import InputError
from bayesdecide.networks.coupled import Coupled, Slopes
from bayesdecide.networks.integer import best_assignment
from bayesdecide.networks.thresholds import best_threshold
from bayesdecide.policies.forms import Form, Split
from bayesdecide.policies.questions import Member
from bayesdecide.rules.classes import Constant, Threshold, Unrestricted
from bayesdecide.runtime.parallel import single_threaded_blas
from bayesdecide.solvers.clock import Clock, OutOfTimeError
from bayesdecide.solvers.driver import (
    Solution,
    SolverOptions,
    search_state_of,
    solve_weighted,
    timed,
)
from bayesdecide.solvers.search_problem import SearchProblem

_BLENDS, _STEPS, _FAILURES, _BOUNDS = 8, 60, 8, 30
_MOST_CELLS, _MOST_BRANCHED = 3000, 24  # for the integer program, and units for branching
_SECONDS_FOR_A_TABLE, _SECONDS_TO_FINISH, _SECONDS = 0.5, 5.0, 60.0


def solve_coupled(
    search_problem: SearchProblem, problem: Coupled, solver_options: SolverOptions
) -> Solution:
    """Find the best rule. The task's second action is the one that spills over."""
    if any(isinstance(each, TailLimit) for each in search_problem.constraints):
        raise InputError(
            "Limits on tails do not work on a network. Use limits on counts, costs or shares."
        )
    with single_threaded_blas():
        if problem.linear is not None:
            return solve_change(search_problem, problem.table(problem.linear), solver_options)
        search = _Search(search_problem, problem, solver_options.time_limit)
        stopped = timed(search.run, solver_options, lambda: search.best is not None)
    assert search.best is not None
    gap = max(0.0, search.value - search.floor)
    status = (
        "optimal"
        if search.proven
        else "bounded"
        if search_problem.search.exhaustive
        else "heuristic"
    )
    # No one table stands for the problem, so no price does either.
    prices = np.full(len(search_problem.bounds), np.nan)
    return Solution(
        search.best.mix, status, 0.0 if search.proven else gap / len(problem.graph), prices, stopped
    )


def solve_change(
    search_problem: SearchProblem, change: np.ndarray, solver_options: SolverOptions
) -> Solution:
    """Find the best rule, given the change in the total from treating each unit."""
    return solve_weighted(search_problem, np.array([np.zeros(len(change)), change]), solver_options)


def _leaves(form: Form | None) -> int:
    """Count the leaves that are charged for, which leaves out the questions on eligibility."""
    if not isinstance(form, Split):
        return 1
    return _leaves(form.yes) + (0 if isinstance(form.question, Member) else _leaves(form.no))


class _Search:
    def __init__(
        self, search_problem: SearchProblem, problem: Coupled, time_limit: float | None
    ) -> None:
        self.search_problem, self.problem, self.units = search_problem, problem, len(problem.graph)
        self.best: Solution | None = None
        self.value, self.floor, self._rng = np.inf, problem.least, np.random.default_rng(0)
        self._time_limit, self._tolerance = time_limit, 1e-9 * problem.size
        self._penalty = getattr(search_problem.rule, "penalty", 0.0) * self.units

    @property
    def proven(self) -> bool:
        return self.floor >= self.value - self._tolerance

    @property
    def _treated(self) -> np.ndarray:
        assert self.best is not None
        return self.best.chosen

    def run(self, clock: Clock) -> None:
        self._try(self.problem.marginals(np.zeros(self.units, int)))
        clock.open_ended(_SECONDS)
        for sign in (1, -1):
            self._try(np.full(self.units, sign * (self.problem.size + self._penalty)))
        if isinstance(self.search_problem.rule, Constant):
            self.floor = self.value
            return
        self._sweep(clock)
        if self.proven:
            return
        self._blend(clock)
        self._improve(clock)
        slopes = self._bound(clock)
        if self.proven:
            return
        with Clock(clock.remaining if self._time_limit else _SECONDS_TO_FINISH, False) as last:
            if isinstance(self.search_problem.rule, Unrestricted):
                if len(self.problem.graph.owner) <= _MOST_CELLS:
                    self._by_program(last)
            elif self.units <= _MOST_BRANCHED:
                self._branch(slopes, last)
        clock.interrupted |= last.interrupted

    def _try(self, change: np.ndarray) -> tuple[np.ndarray, float]:
        """Solve a table, and keep its rule if that is the best. Return the rule and the table's floor."""
        seconds = _SECONDS_FOR_A_TABLE + 4 * self.search_problem.seconds
        limit = self._time_limit if self.best is None else min(seconds, self._time_limit or seconds)
        try:
            found = solve_change(self.search_problem, change, SolverOptions(limit))
        except InputError as error:
            if self.best is None:
                raise
            raise OutOfTimeError from error  # the limits can be kept, so only time ran out
        self._offer(found)
        value = change @ found.chosen + self._penalty * _leaves(found.form)
        return found.chosen, value - found.gap * self.units

    def _offer(self, found: Solution) -> None:
        value = self.problem.value(found.chosen) + self._penalty * _leaves(found.form)
        if value < self.value - self._tolerance:
            self.best, self.value = found, value

    def _sweep(self, clock: Clock) -> None:
        """Propose the best threshold on a number, which may settle the class of thresholds."""
        search_problem = self.search_problem
        columns = search_problem.columns()
        numeric = [column.x for column in columns if column.feature.kind != "category"]
        search_state = search_state_of(search_problem, np.zeros((2, self.units)), 0.0)
        found = []
        for values in numeric:
            found.append(
                best_threshold(
                    self.problem,
                    values,
                    search_problem.eligible[0] & search_problem.eligible[1],
                    search_problem.population.baseline,
                    search_state,
                )
            )
            clock.check()
        if found:
            least, treated = min(found, key=lambda each: each[0])
            self._try((self.problem.size + self._penalty) * (1.0 - 2 * treated))
            if (
                isinstance(search_problem.rule, Threshold)
                and len(numeric) == len(columns)
                and search_problem.supported.all()
            ):
                self.floor = max(self.floor, min(least, self.value))

    def _blend(self, clock: Clock) -> None:
        """Move toward the best answer to a blend of rules, which no single step would reach."""
        chances, change = np.full(self.units, 0.5), np.zeros(self.units)
        for step in range(_BLENDS):
            drawn = (1 * (self._rng.random(self.units) < chances) for _ in range(3))
            change += (sum(map(self.problem.marginals, drawn)) / 3 - change) * 2 / (step + 2)
            chances += (self._try(change)[0] - chances) * 2 / (step + 3)
            clock.show("Weighing spillovers", 0.2 * step / _BLENDS)

    def _improve(self, clock: Clock) -> None:
        """Charge each change a toll, since marginals hold only if few units change at once."""
        toll, failures = 0.1, 0
        for step in range(_STEPS):
            before, treated = self.value, self._treated
            change = self.problem.marginals(treated)
            # Unequal tolls keep neighbours, who may stand in for each other, from all changing together.
            tolls = (
                toll
                * (np.abs(change).mean() + change.std())
                * self._rng.exponential(size=self.units)
            )
            moved = (self._try(change + tolls * (1 - 2 * treated))[0] != treated).any()
            better = self.value < before
            toll = toll * (0.8 if better else 2.2 if moved else 0.3)
            failures = 0 if better else failures + 1
            if failures == _FAILURES:
                return
            clock.show("Improving the rule", 0.2 + 0.5 * step / _STEPS)

    def _bound(self, clock: Clock) -> Slopes:
        """Tilt the planes, by subgradient steps, toward those whose table proves the most."""
        problem, degree = self.problem, np.maximum(self.problem.graph.degree, 1)
        slopes = kept = problem.slopes(self._treated)
        best, pace = -np.inf, 1.0
        for step in range(_BOUNDS):
            height, own, near = problem.under(slopes)
            treated, floor = self._try(problem.table(slopes))
            if height + floor > best:
                kept, best = slopes, height + floor
            else:
                pace *= 0.7
            self.floor = max(self.floor, best)
            own, near = treated - own, problem.graph.links @ treated - near
            if self.proven or not (length := own @ own + near @ (near / degree**2)):
                break
            stride = pace * (self.value - height - floor) / length
            slopes = Slopes(slopes.own + stride * own, slopes.near + stride * near / degree**2)
            clock.show("Bounding the best rule", 0.7 + 0.3 * step / _BOUNDS)
        return kept

    def _by_program(self, clock: Clock) -> None:
        assert self.best is not None
        search_state = search_state_of(self.search_problem, np.zeros((2, self.units)), 0.0)
        treated, floor = best_assignment(self.problem, search_state, self._treated, clock)
        if (
            treated is not None
            and (search_state.offer(None, treated).use <= search_state.bounds).all()
        ):
            self._offer(self.best._replace(mix=[(1.0, None, treated)]))
        if np.isfinite(floor):
            self.floor = max(self.floor, floor + 100 * self._tolerance)

    def _branch(self, slopes: Slopes, clock: Clock) -> None:
        """Fix one unit's action after another. Planes need then lie only under the states that are left."""
        problem = self.problem
        graph = self.problem.graph
        table = self.problem.table(slopes)
        serial = count()
        far = 4 * (problem.size + np.abs(table).sum() + self._penalty * self.units)
        order = np.argsort(-graph.links.sum(axis=0), kind="stable")
        waiting = [(self.floor, next(serial), np.full(self.units, -1))]
        while waiting and waiting[0][0] < self.value - self._tolerance and not clock.flag[0]:
            parent, _, fixed = heapq.heappop(waiting)
            for action in (0, 1) if (fixed < 0).any() else ():
                own = fixed.copy()
                own[order[np.count_nonzero(fixed >= 0)]] = action
                least, most = (
                    (graph.links @ marks)[graph.owner]
                    for marks in (1.0 * (own == 1), 1.0 * (own != 0))
                )
                left = (
                    (least <= graph.count)
                    & (graph.count <= most)
                    & (own[graph.owner] != [[1], [0]])
                )
                height = Coupled(graph, problem.cost + far * ~left).under(slopes)[0]
                floor = self._try(table + far * (own == 0) - far * (own == 1))[1] + far * np.sum(
                    own == 1
                )
                heapq.heappush(waiting, (max(parent, height + floor), next(serial), own))
        self.floor = max(self.floor, min(self.value, waiting[0][0]) if waiting else self.value)
