"""Solving a search problem, for a table of losses or against an adversary."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesdecide.constraints.tails import TailLimit
from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import Tail, WorstCase
from bayesdecide.policies.forms import Form
from bayesdecide.rules.classes import Linear, Unrestricted
from bayesdecide.runtime.parallel import single_threaded_blas
from bayesdecide.solvers.clock import OPEN_ENDED_SECONDS, Clock, OutOfTimeError
from bayesdecide.solvers.formulation import search_state_of
from bayesdecide.solvers.minimax import MinimaxSolver, loss_range, response_to_uniform
from bayesdecide.solvers.prices import find_prices
from bayesdecide.solvers.refusals import failure, require_feasible_time
from bayesdecide.solvers.search_problem import SearchProblem
from bayesdecide.solvers.search_state import SearchState
from bayesdecide.solvers.single_rule import best_readable, best_unrestricted
from bayesdecide.solvers.solution import Solution, solution_of

# One unsupported choice is charged this multiple of the losses' range, so that no saving repays it.
# A worst case gets more, because its range is measured under only one of the adversary's responses.
_UNSUPPORTED_CHARGE = 2
_UNSUPPORTED_CHARGE_IN_WORST_CASE = 20

# Gaps of a worst case, as shares of its range. Cutting planes stop at the smallest, so a single rule
# that they have proven counts as optimal with room to spare.
_OPTIMAL_MIXTURE_GAP = 1e-6
_OPTIMAL_RULE_GAP = 2e-7
_CUTTING_PLANE_GAP = 1e-7

# If a single rule is wanted, the mixture only bounds it, and is refined to this share of their difference.
_MIXTURE_TOLERANCE = 0.05
_SEARCHES_IN_WORST_CASE = 100  # whose time is allowed for, as every round of pricing is a search


class SolverOptions(NamedTuple):
    """How long to search, whether to show progress, and whether Ctrl-C keeps the best so far."""

    time_limit: float | None = None
    progress: bool = False
    keep_on_interrupt: bool = False


def solve_problem(
    search_problem: SearchProblem,
    objective: np.ndarray | WorstCase,
    solver_options: SolverOptions | None = None,
    randomize: bool = False,
) -> Solution:
    """Find the best rule for an (action, unit) table of losses, or for an adversary's weighted totals."""
    options = solver_options or SolverOptions()
    population = search_problem.population
    tail_limits = [
        constraint.adversary(population)
        for constraint in search_problem.constraints
        if isinstance(constraint, TailLimit)
    ]
    with single_threaded_blas():
        if isinstance(objective, np.ndarray):
            cost = objective * population.weight
            mixture_may_help = randomize and len(search_problem.bounds) > 0
            if not tail_limits and not mixture_may_help:
                return solve_weighted(search_problem, cost, options)
            objective = Tail.of(cost[:, None], np.ones(1))  # the worst of one draw
        return _solve_minimax(search_problem, [objective, *tail_limits], options, randomize)


def solve_weighted(
    search_problem: SearchProblem, cost: np.ndarray, solver_options: SolverOptions
) -> Solution:
    """Find the best rule for a table that already holds the units' weights."""
    require_feasible_time(search_problem, solver_options.time_limit)
    state = search_state_of(search_problem, cost, _UNSUPPORTED_CHARGE * np.ptp(cost, axis=0).sum())
    prices = np.zeros(len(search_problem.bounds))
    stopped_after = timed(
        lambda clock: _minimise(search_problem, state, clock, prices_out=prices),
        solver_options,
        has_rule=lambda: state.best is not None,
    )
    if state.best is None:
        raise InputError(_why_no_rule(search_problem, state, prices))
    # A search of only part of the class proves no more than that costs are never negative.
    lower_bound = state.lower_bound if search_problem.search.exhaustive else 0.0
    return solution_of(
        search_problem,
        [(1.0, state.best.form, state.best.chosen)],
        proven=state.proven,
        total_gap=state.value - lower_bound,
        prices=prices,
        stopped_after=stopped_after,
    )


def timed(
    work: Callable[[Clock], None], solver_options: SolverOptions, has_rule: Callable[[], bool]
) -> float | None:
    """Run a search, and return after how many seconds it was stopped, if it was."""
    with Clock(solver_options.time_limit, solver_options.progress) as clock:
        try:
            work(clock)
            stopped = bool(clock.flag[0])
        except OutOfTimeError:
            stopped = True
        except KeyboardInterrupt:
            stopped = True
            clock.interrupted = True
    if clock.interrupted and not (solver_options.keep_on_interrupt and has_rule()):
        raise KeyboardInterrupt
    return clock.elapsed if stopped else None


def _minimise(
    problem: SearchProblem, state: SearchState, clock: Clock, prices_out: np.ndarray | None = None
) -> None:
    """Search the class within a state's limits. The prices are written out before time can run out."""
    if len(state.bounds) == 0:
        problem.search.minimise(state, clock)
        return
    first_rules = [state.offer(form, chosen) for form, chosen in _constant_rules(problem)]
    pricing = find_prices(problem.search, state, first_rules, clock)
    if prices_out is not None:
        prices_out[:] = pricing.prices
    if not state.proven:
        clock.open_ended()
        problem.search.minimise_within(state, pricing, clock)


def _why_no_rule(problem: SearchProblem, state: SearchState, prices: np.ndarray) -> str:
    proven = bool(np.isinf(state.lower_bound) and problem.search.exhaustive)
    at_fault = None
    # The limits with a price are at fault if they conflict by themselves, whatever the rule.
    if proven and state.priced(prices, with_losses=False).offset > prices @ state.bounds:
        at_fault = problem.owners[prices > 0]
    return failure(problem, proven, at_fault)


def _solve_minimax(
    problem: SearchProblem, adversaries: list[WorstCase], options: SolverOptions, randomize: bool
) -> Solution:
    """Minimise the first adversary's worst case, and keep the others' at or below zero."""
    require_feasible_time(problem, options.time_limit)
    solver = _minimax_solver(problem, adversaries, randomize)
    stopped_after = timed(
        lambda clock: _run_minimax(problem, solver, randomize, clock),
        options,
        has_rule=lambda: solver.best is not None,
    )
    if randomize:
        mix = solver.master.mix
        value = solver.master.value
        optimal_gap = _OPTIMAL_MIXTURE_GAP
    else:
        mix = [] if solver.best is None else [(1.0, solver.best)]
        value = solver.value
        optimal_gap = _OPTIMAL_RULE_GAP
    if not mix:
        no_mixture_exists = np.isinf(solver.master.value) and stopped_after is None
        infeasible = np.isinf(solver.lower_bound) or no_mixture_exists
        raise InputError(failure(problem, bool(infeasible and problem.search.exhaustive), None))

    response_error = adversaries[0].error * len(problem.population.units)
    total_gap = max(0.0, value - solver.lower_bound) + response_error
    duals = solver.master.best_duals
    return solution_of(
        problem,
        [(share, rule.form, rule.chosen) for share, rule in mix],
        proven=total_gap <= optimal_gap * solver.size,
        total_gap=total_gap,
        prices=np.append(duals.prices, [weights.sum() for weights in duals.weights[1:]]),
        stopped_after=stopped_after,
    )


def _minimax_solver(
    problem: SearchProblem, adversaries: list[WorstCase], randomize: bool
) -> MinimaxSolver:
    shape = problem.supported.shape
    # An unrestricted rule is barred from naming an ineligible action, so it needs no stand-in.
    gets_named_action = problem.eligible | isinstance(problem.rule, Unrestricted)
    received = np.where(
        gets_named_action, np.arange(shape[0])[:, None], problem.population.baseline
    )
    objective = adversaries[0]
    objective_range = loss_range(objective, response_to_uniform(objective, shape))
    linear_part = search_state_of(
        problem,
        cost=np.zeros(shape),
        forbidding=_UNSUPPORTED_CHARGE_IN_WORST_CASE * objective_range,
        tighten=not randomize,
    )
    return MinimaxSolver(adversaries, linear_part, received, problem.search)


def _run_minimax(
    problem: SearchProblem, solver: MinimaxSolver, randomize: bool, clock: Clock
) -> None:
    """Find the best mixture, and then, unless that is what is wanted, the best single rule."""

    def tolerance() -> float:
        optimal_gap = _OPTIMAL_MIXTURE_GAP * solver.size
        if randomize or np.isinf(solver.value):
            return optimal_gap
        return max(optimal_gap, _MIXTURE_TOLERANCE * (solver.value - solver.master.value))

    first_rules = [solver.offer(form, chosen)[0] for form, chosen in _constant_rules(problem)]
    search_seconds = problem.search.seconds(len(problem.population.actions))
    clock.open_ended(OPEN_ENDED_SECONDS + _SEARCHES_IN_WORST_CASE * search_seconds)
    solver.solve(first_rules, clock, tolerance)

    if randomize or not np.isfinite(solver.master.value):
        return
    if solver.value - solver.lower_bound <= _CUTTING_PLANE_GAP * solver.size:
        return
    if isinstance(problem.rule, Unrestricted):
        best_unrestricted(solver, clock)
    else:
        best_readable(solver, lambda state: _minimise(problem, state, clock), clock)


def _constant_rules(problem: SearchProblem) -> list[tuple[Form | None, np.ndarray]]:
    """Return rules to start from, with the baseline first."""
    baseline = problem.population.baseline
    n_actions, n_units = problem.supported.shape
    if isinstance(problem.rule, Unrestricted):
        return [(None, np.full(n_units, baseline))]
    actions = [baseline]
    # A linear rule gives the baseline to units with missing values, so it may have no other constant.
    if not isinstance(problem.rule, Linear):
        actions += [action for action in range(n_actions) if action != baseline]
    return [(action, np.full(n_units, action)) for action in actions]
