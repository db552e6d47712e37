"""The best rule for a coupled loss, in any class and within any limits.

The ordinary solver is handed one table after another, so it alone knows of classes and limits. Tables of
marginal changes propose rules, which are judged by their true loss. Planes that lie under each unit's
losses add up to tables that prove lower bounds. Small problems are then finished exactly.

The bounds are a Lagrangian relaxation of the link between a unit's state and the treatments, and the
planes' slopes are its multipliers (Held, Wolfe and Crowder 1974).
"""

import heapq
from itertools import count

import numpy as np

from bayesdecide.constraints.tails import TailLimit
from bayesdecide.errors import InputError
from bayesdecide.networks.coupled import CoupledLoss, Slopes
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
from bayesdecide.solvers.search_state import SearchState

# Each step of a phase solves one table, so these counts trade time for a better rule or a tighter bound.
_BLEND_STEPS = 8
_DRAWS_PER_BLEND = 3  # random assignments whose marginals are averaged
_LOCAL_STEPS = 60
_MOST_FAILURES = 8  # in a row, before the local search gives up
_BOUND_STEPS = 30

# The local search's charge for changing a unit, relative to a typical marginal. It is eased after a
# success, raised after a change that did not help, and cut if nothing changed.
_FIRST_TOLL = 0.1
_TOLL_AFTER_SUCCESS = 0.8
_TOLL_AFTER_OVERSHOOT = 2.2
_TOLL_AFTER_NO_CHANGE = 0.3
_STEP_DECAY = 0.7  # of the subgradient step, whenever the bound fails to rise

# The exact methods can take exponential time, so they are tried only on problems up to these sizes.
_MOST_CELLS = 3000
_MOST_UNITS_TO_BRANCH = 24

# No one table may use up the search's time. Each gets these seconds, plus a multiple of its expected time.
_SECONDS_FOR_A_TABLE = 0.5
_TABLE_TIME_MULTIPLE = 4
# The time for the heuristic phases and for the exact finish, unless the user sets a limit.
_SECONDS_TO_SEARCH = 60.0
_SECONDS_TO_FINISH = 5.0

_TOLERANCE = 1e-9  # relative to the range of the total; smaller differences are rounding
_PROGRAM_SLACK = 100  # in tolerances, since the integer solver's bound is less precise than that

_UNDECIDED = -1  # a unit's action in a node of the branch and bound


def solve_coupled(
    search_problem: SearchProblem, total_loss: CoupledLoss, solver_options: SolverOptions
) -> Solution:
    """Find the best rule. The second action is the one that spills over."""
    if any(isinstance(constraint, TailLimit) for constraint in search_problem.constraints):
        raise InputError(
            "Limits on tails do not work on a network. Use limits on counts, costs or shares."
        )
    with single_threaded_blas():
        if total_loss.linear is not None:
            return solve_change(search_problem, total_loss.table(total_loss.linear), solver_options)
        search = _Search(search_problem, total_loss, solver_options.time_limit)
        stopped_after = timed(search.run, solver_options, lambda: search.best is not None)
    assert search.best is not None
    if search.proven:
        status = "optimal"
        gap = 0.0
    else:
        status = "bounded" if search_problem.search.exhaustive else "heuristic"
        gap = max(0.0, search.best_value - search.lower_bound) / search.n_units
    # No one table stands for the problem, so no price does either.
    prices = np.full(len(search_problem.bounds), np.nan)
    return Solution(
        mix=search.best.mix, status=status, gap=gap, prices=prices, stopped_after=stopped_after
    )


def solve_change(
    search_problem: SearchProblem, change: np.ndarray, solver_options: SolverOptions
) -> Solution:
    """Find the best rule, given the change in the total from treating each unit."""
    return solve_weighted(search_problem, np.array([np.zeros(len(change)), change]), solver_options)


def _n_leaves(form: Form | None) -> int:
    """Count the leaves that are charged for, which leaves out the questions on eligibility."""
    if not isinstance(form, Split):
        return 1
    if isinstance(form.question, Member):
        return _n_leaves(form.yes)
    return _n_leaves(form.yes) + _n_leaves(form.no)


class _Search:
    """The best rule so far with its total loss, and a lower bound on that of any rule."""

    def __init__(
        self, search_problem: SearchProblem, total_loss: CoupledLoss, time_limit: float | None
    ) -> None:
        self.search_problem = search_problem
        self.total_loss = total_loss
        self.n_units = len(total_loss.graph)
        self.best: Solution | None = None
        self.best_value = np.inf
        self.lower_bound = total_loss.least
        self._rng = np.random.default_rng(0)
        self._time_limit = time_limit
        self._tolerance = _TOLERANCE * total_loss.size
        self._leaf_penalty = getattr(search_problem.rule, "penalty", 0.0) * self.n_units
        # A change this large for one unit outweighs everything else in a table.
        self._decisive = total_loss.size + self._leaf_penalty

    @property
    def proven(self) -> bool:
        return self.lower_bound >= self.best_value - self._tolerance

    @property
    def _treated(self) -> np.ndarray:
        assert self.best is not None
        return self.best.chosen

    def run(self, clock: Clock) -> None:
        self._try(self.total_loss.marginals(np.zeros(self.n_units, int)))
        clock.open_ended(_SECONDS_TO_SEARCH)
        self._try(np.full(self.n_units, self._decisive))  # treat as few as possible
        self._try(np.full(self.n_units, -self._decisive))  # and as many
        if isinstance(self.search_problem.rule, Constant):
            self.lower_bound = self.best_value
            return
        self._sweep(clock)
        if self.proven:
            return
        self._blend(clock)
        self._improve(clock)
        slopes = self._bound(clock)
        if not self.proven:
            self._finish_exactly(slopes, clock)

    def _try(self, change: np.ndarray) -> tuple[np.ndarray, float]:
        """Solve a table, and keep its rule if that is the best.

        Return the rule's assignment, and a lower bound on the table's total.
        """
        time_limit = self._time_limit
        if self.best is not None:
            seconds = _SECONDS_FOR_A_TABLE + _TABLE_TIME_MULTIPLE * self.search_problem.seconds
            time_limit = min(seconds, time_limit or seconds)
        try:
            solution = solve_change(self.search_problem, change, SolverOptions(time_limit))
        except InputError as error:
            if self.best is None:
                raise
            raise OutOfTimeError from error  # the limits can be kept, so only time ran out
        self._offer(solution)
        value = change @ solution.chosen + self._leaf_penalty * _n_leaves(solution.form)
        return solution.chosen, value - solution.gap * self.n_units

    def _offer(self, solution: Solution) -> None:
        penalty = self._leaf_penalty * _n_leaves(solution.form)
        value = self.total_loss.value(solution.chosen) + penalty
        if value < self.best_value - self._tolerance:
            self.best = solution
            self.best_value = value

    def _raise_bound(self, bound: float) -> None:
        self.lower_bound = max(self.lower_bound, bound)

    def _limits_only(self) -> SearchState:
        """Return a search state with no losses, for its limits and its barred actions."""
        return search_state_of(self.search_problem, np.zeros((2, self.n_units)), 0.0)

    def _sweep(self, clock: Clock) -> None:
        """Propose the best threshold on a number or a date, which may settle the class of thresholds."""
        search_problem = self.search_problem
        columns = search_problem.columns()  # with dates read as the fit read them
        ordered = [column for column in columns if column.feature.kind != "category"]
        if not ordered:
            return
        search_state = self._limits_only()
        cuts = []
        for column in ordered:
            cut = best_threshold(
                self.total_loss,
                column.x,
                free=search_problem.eligible[0] & search_problem.eligible[1],
                baseline=search_problem.population.baseline,
                search_state=search_state,
            )
            cuts.append(cut)
            clock.check()
        best = min(cuts, key=lambda cut: cut.total)
        self._try(self._decisive * (1.0 - 2 * best.treated))

        swept_whole_class = (
            isinstance(search_problem.rule, Threshold)
            and len(ordered) == len(columns)
            and search_problem.supported.all()
        )
        if swept_whole_class:
            self._raise_bound(min(best.total, self.best_value))

    def _blend(self, clock: Clock) -> None:
        """Move toward the best answer to a blend of rules, which no single step would reach.

        These are Frank-Wolfe steps on the units' probabilities of treatment, with a running average of
        sampled gradients.
        """
        p_treated = np.full(self.n_units, 0.5)
        gradient = np.zeros(self.n_units)
        for step in range(_BLEND_STEPS):
            assignments = [
                (self._rng.random(self.n_units) < p_treated).astype(int)
                for _ in range(_DRAWS_PER_BLEND)
            ]
            sampled = sum(map(self.total_loss.marginals, assignments)) / _DRAWS_PER_BLEND
            gradient += (sampled - gradient) * 2 / (step + 2)
            treated, _ = self._try(gradient)
            p_treated += (treated - p_treated) * 2 / (step + 3)
            clock.show("Weighing spillovers", 0.2 * step / _BLEND_STEPS)

    def _improve(self, clock: Clock) -> None:
        """Search locally. Each change pays a toll, since marginals hold only if few units change at once."""
        toll = _FIRST_TOLL
        n_failures = 0
        for step in range(_LOCAL_STEPS):
            value_before = self.best_value
            treated = self._treated
            change = self.total_loss.marginals(treated)
            typical_change = np.abs(change).mean() + change.std()
            # Unequal tolls keep neighbours, who may stand in for each other, from all changing together.
            tolls = toll * typical_change * self._rng.exponential(size=self.n_units)
            proposed, _ = self._try(change + tolls * (1 - 2 * treated))
            if self.best_value < value_before:
                toll *= _TOLL_AFTER_SUCCESS
                n_failures = 0
            else:
                has_moved = (proposed != treated).any()
                toll *= _TOLL_AFTER_OVERSHOOT if has_moved else _TOLL_AFTER_NO_CHANGE
                n_failures += 1
            if n_failures == _MOST_FAILURES:
                return
            clock.show("Improving the rule", 0.2 + 0.5 * step / _LOCAL_STEPS)

    def _bound(self, clock: Clock) -> Slopes:
        """Tilt the planes, by subgradient steps, toward those whose table proves the most."""
        total_loss = self.total_loss
        # A count's error is measured as a share of the degree, so that hubs do not dominate the step.
        squared_degree = np.maximum(total_loss.graph.degree, 1) ** 2
        slopes = total_loss.slopes(self._treated)
        best_slopes = slopes
        best_bound = -np.inf
        step_scale = 1.0
        for step in range(_BOUND_STEPS):
            minorant = total_loss.minorant(slopes)
            treated, table_bound = self._try(total_loss.table(slopes))
            if minorant.intercept + table_bound > best_bound:
                best_slopes = slopes
                best_bound = minorant.intercept + table_bound
            else:
                step_scale *= _STEP_DECAY
            self._raise_bound(best_bound)

            action_error = treated - minorant.action
            count_error = total_loss.graph.links @ treated - minorant.n_treated_neighbours
            squared_norm = action_error @ action_error + count_error @ (
                count_error / squared_degree
            )
            if self.proven or not squared_norm:
                break
            gap = self.best_value - minorant.intercept - table_bound
            step_size = step_scale * gap / squared_norm
            slopes = Slopes(
                direct=slopes.direct + step_size * action_error,
                spillover=slopes.spillover + step_size * count_error / squared_degree,
            )
            clock.show("Bounding the best rule", 0.7 + 0.3 * step / _BOUND_STEPS)
        return best_slopes

    def _finish_exactly(self, slopes: Slopes, clock: Clock) -> None:
        """Close the optimality gap, if the problem is small enough."""
        seconds = clock.remaining if self._time_limit else _SECONDS_TO_FINISH
        with Clock(seconds, progress=False) as finishing_clock:
            if isinstance(self.search_problem.rule, Unrestricted):
                if len(self.total_loss.graph.owner) <= _MOST_CELLS:
                    self._by_program(finishing_clock)
            elif self.n_units <= _MOST_UNITS_TO_BRANCH:
                self._branch(slopes, finishing_clock)
        clock.interrupted |= finishing_clock.interrupted

    def _by_program(self, clock: Clock) -> None:
        assert self.best is not None
        search_state = self._limits_only()
        treated, bound = best_assignment(self.total_loss, search_state, self._treated, clock)
        if treated is not None:
            keeps_limits = (search_state.offer(None, treated).use <= search_state.bounds).all()
            if keeps_limits:
                self._offer(self.best._replace(mix=[(1.0, None, treated)]))
        if np.isfinite(bound):
            self._raise_bound(bound + _PROGRAM_SLACK * self._tolerance)

    def _branch(self, slopes: Slopes, clock: Clock) -> None:
        """Fix one unit's action after another, by best-first branch and bound."""
        table = self.total_loss.table(slopes)
        most_linked_first = np.argsort(-self.total_loss.graph.links.sum(axis=0), kind="stable")
        tie_breaker = count()
        nodes = [(self.lower_bound, next(tie_breaker), np.full(self.n_units, _UNDECIDED))]
        while nodes and nodes[0][0] < self.best_value - self._tolerance and not clock.flag[0]:
            parent_bound, _, parent = heapq.heappop(nodes)
            n_fixed = np.count_nonzero(parent != _UNDECIDED)
            if n_fixed == self.n_units:
                continue
            for action in (0, 1):
                fixed = parent.copy()
                fixed[most_linked_first[n_fixed]] = action
                bound = max(parent_bound, self._bound_given(fixed, slopes, table))
                heapq.heappush(nodes, (bound, next(tie_breaker), fixed))
        self._raise_bound(min(self.best_value, nodes[0][0]) if nodes else self.best_value)

    def _bound_given(self, fixed: np.ndarray, slopes: Slopes, table: np.ndarray) -> float:
        """Bound the total when some actions are fixed. Planes need lie only under the states left."""
        total_loss = self.total_loss
        graph = total_loss.graph
        prohibitive = 4 * (
            total_loss.size + np.abs(table).sum() + self._leaf_penalty * self.n_units
        )
        must_treat = fixed == 1
        must_not_treat = fixed == 0

        least_count = (graph.links @ must_treat.astype(float))[graph.owner]
        most_count = (graph.links @ (~must_not_treat).astype(float))[graph.owner]
        is_barred = np.array([must_treat, must_not_treat])[:, graph.owner]
        is_barred |= (graph.count < least_count) | (graph.count > most_count)
        minorant = CoupledLoss(graph, total_loss.cost + prohibitive * is_barred).minorant(slopes)

        _, table_bound = self._try(table + prohibitive * must_not_treat - prohibitive * must_treat)
        table_bound += prohibitive * np.sum(must_treat)  # takes back the reward that forced them
        return minorant.intercept + table_bound
