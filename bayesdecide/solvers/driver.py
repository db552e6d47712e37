"""Solving a task, for a table of losses or against an adversary, and saying how well."""

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np

from bayesdecide.constraints.standard import Eligible
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import Tail, WorstCase
from bayesdecide.messages.text import number
from bayesdecide.policies.forms import Form, Split, pruned, with_leaves
from bayesdecide.policies.questions import membership
from bayesdecide.rules.classes import Linear, Unrestricted
from bayesdecide.runtime.parallel import single_threaded_blas
from bayesdecide.solvers.clock import Clock, OutOfTimeError
from bayesdecide.solvers.column_generation import find_prices
from bayesdecide.solvers.minimax import CONVERGED, Game
from bayesdecide.solvers.search_problem import SearchProblem, open_to
from bayesdecide.solvers.search_state import SearchState
from bayesdecide.solvers.single_rule import best_readable, best_unrestricted

MOST_SECONDS = 3600.0


class SolverOptions(NamedTuple):
    """How long to search, whether to show progress, and whether Ctrl-C keeps the best so far."""

    time_limit: float | None = None
    progress: bool = False
    keep_on_interrupt: bool = False


class Solution(NamedTuple):
    """Rules with their shares, how far from the best they may be per unit, and the limits' prices."""

    mix: list[tuple[float, Form | None, np.ndarray]]
    status: str
    gap: float
    prices: np.ndarray
    cut_short: float | None  # the seconds after which the search was stopped, if it was
    chances: np.ndarray | None = None  # in the place of the mix, if they were found unit by unit

    @property
    def randomised(self) -> bool:
        """Whether any action is given by lot."""
        return len(self.mix) > 1 or self.chances is not None

    @property
    def form(self) -> Form | None:
        """The first rule, which is the only one unless it is randomised."""
        return self.mix[0][1]

    @property
    def chosen(self) -> np.ndarray:
        """That rule's actions."""
        return self.mix[0][2]

    def probabilities(self, actions: int) -> np.ndarray:
        """Return the (action, unit) chances."""
        if self.chances is not None:
            return self.chances
        table = np.zeros((actions, len(self.chosen)))
        for share, _, chosen in self.mix:
            table[chosen, np.arange(len(chosen))] += share
        return table


def solve_problem(
    search_problem: SearchProblem,
    objective: np.ndarray | WorstCase,
    solver_options: SolverOptions | None = None,
    randomize: bool = False,
) -> Solution:
    """Find the best rule for an (action, unit) table of losses, or for an adversary's weighted totals."""
    solver_options = solver_options or SolverOptions()
    tails = [
        each.adversary(search_problem.population)
        for each in search_problem.constraints
        if isinstance(each, TailLimit)
    ]
    with single_threaded_blas():
        if isinstance(objective, np.ndarray):
            if not tails and not (randomize and len(search_problem.bounds)):
                return solve_weighted(
                    search_problem, objective * search_problem.population.weight, solver_options
                )
            objective = Tail.of((objective * search_problem.population.weight)[:, None], np.ones(1))
        _refuse_too_large(search_problem, solver_options.time_limit)
        return _for_adversaries(search_problem, [objective, *tails], solver_options, randomize)


def solve_weighted(
    search_problem: SearchProblem, cost: np.ndarray, solver_options: SolverOptions
) -> Solution:
    """Find the best rule for a table that already holds the units' weights."""
    _refuse_too_large(search_problem, solver_options.time_limit)
    search_state, prices = (
        search_state_of(search_problem, cost, 2 * np.ptp(cost, axis=0).sum()),
        np.zeros(len(search_problem.bounds)),
    )
    stopped = timed(
        lambda clock: _minimise(search_problem, search_state, prices, clock),
        solver_options,
        lambda: search_state.best is not None,
    )
    if search_state.best is None:
        proven = bool(np.isinf(search_state.floor) and search_problem.search.exhaustive)
        # The limits with a price are at fault if they conflict by themselves, whatever the rule.
        by_price = (
            proven
            and search_state.priced(prices, own_cost=False).offset > prices @ search_state.bounds
        )
        raise InputError(
            failure(search_problem, proven, search_problem.owners[prices > 0] if by_price else None)
        )
    gap = search_state.value - search_state.floor * search_problem.search.exhaustive
    return _solution(
        search_problem,
        [(1.0, search_state.best.form, search_state.best.chosen)],
        search_state.proven,
        gap,
        prices,
        stopped,
    )


def _for_adversaries(
    search_problem: SearchProblem,
    adversaries: list[WorstCase],
    solver_options: SolverOptions,
    randomize: bool,
) -> Solution:
    actions, objective = np.arange(len(search_problem.supported))[:, None], adversaries[0]
    free = isinstance(search_problem.rule, Unrestricted)
    given = np.where(search_problem.eligible | free, actions, search_problem.population.baseline)
    # No worst case can differ by as much as giving one unit an unsupported action is then charged.
    table = objective.table(
        objective.worst(objective.exposure(np.full(given.shape, 1 / len(given))))
    )[0]
    plain = search_state_of(
        search_problem,
        np.zeros(given.shape),
        20 * np.ptp(table, axis=0).sum(),
        tighten=not randomize,
    )
    game = Game(adversaries, plain, given, search_problem.search)

    def enough() -> float:
        single = (
            0.0 if randomize or np.isinf(game.value) else 0.05 * (game.value - game.mixed_value)
        )
        return max(CONVERGED * game.sizes[0], single)

    def work(clock: Clock) -> None:
        first = [game.play(*rule)[0] for rule in _constants(search_problem)]
        clock.open_ended(30 + 100 * search_problem.search.seconds(len(given)))
        game.solve(first, clock, enough)
        if (
            not randomize
            and np.isfinite(game.mixed_value)
            and game.value - game.floor > CONVERGED * game.sizes[0] / 10
        ):
            if free:
                best_unrestricted(game, clock)
            else:
                best_readable(
                    game,
                    lambda search_state: _minimise(
                        search_problem, search_state, np.zeros(len(search_state.bounds)), clock
                    ),
                    clock,
                )

    stopped = timed(work, solver_options, lambda: game.best is not None)
    mix, value = (
        (game.mix, game.mixed_value)
        if randomize
        else ([(1.0, game.best)] if game.best else [], game.value)
    )
    if not mix:
        hopeless = np.isinf(game.floor) or (np.isinf(game.mixed_value) and stopped is None)
        raise InputError(
            failure(search_problem, bool(hopeless and search_problem.search.exhaustive), None)
        )
    gap = max(0.0, value - game.floor) + objective.error * given.shape[1]
    proven = gap <= CONVERGED * game.sizes[0] * (1 if randomize else 0.2)
    prices = np.append(game.weights.prices, [move.sum() for move in game.weights.moves[1:]])
    rules = [(share, play.form, play.chosen) for share, play in mix if play is not None]
    return _solution(search_problem, rules, proven, gap, prices, stopped)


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
            stopped = clock.interrupted = True
    if clock.interrupted and not (solver_options.keep_on_interrupt and has_rule()):
        raise KeyboardInterrupt
    return clock.elapsed if stopped else None


def _minimise(
    search_problem: SearchProblem, search_state: SearchState, prices: np.ndarray, clock: Clock
) -> None:
    if len(search_state.bounds) == 0:
        search_problem.search.minimise(search_state, clock)
        return
    pricing = find_prices(
        search_problem.search,
        search_state,
        [search_state.offer(*rule) for rule in _constants(search_problem)],
        clock,
    )
    prices[:] = pricing.prices
    if not search_state.proven:
        clock.open_ended()
        search_problem.search.minimise_within(search_state, pricing, clock)


def _constants(search_problem: SearchProblem) -> list[tuple[Form | None, np.ndarray]]:
    """Return rules to start from, with the baseline first. A linear rule gives it to units with gaps."""
    baseline, free = (
        search_problem.population.baseline,
        isinstance(search_problem.rule, Unrestricted),
    )
    others = (
        []
        if free or isinstance(search_problem.rule, Linear)
        else range(len(search_problem.population.actions))
    )
    return [
        (None if free else a, np.full(len(search_problem.population.units), a))
        for a in dict.fromkeys([baseline, *others])
    ]


def search_state_of(
    search_problem: SearchProblem, cost: np.ndarray, forbidding: float, tighten: bool = True
) -> SearchState:
    """Bar or charge for what is unsupported, and give the ineligible the baseline's cost and use."""
    usage, bounds = search_problem.usage, search_problem.bounds
    if isinstance(search_problem.rule, Unrestricted):
        cost = np.where(open_to(search_problem.supported, search_problem.eligible), cost, np.inf)
    else:
        if not search_problem.supported.all():
            cost = cost + ~search_problem.supported * (forbidding or 1.0)
        if not search_problem.eligible.all():
            cost, usage = (
                np.where(
                    search_problem.eligible, own, own[..., [search_problem.population.baseline], :]
                )
                for own in (cost, usage)
            )
    if tighten:
        bounds = np.array(
            [_tightened(own, bound) for own, bound in zip(usage, bounds, strict=True)]
        )
    return SearchState(
        cost,
        usage,
        bounds,
        getattr(search_problem.rule, "penalty", 0.0) * len(search_problem.population.units),
    )


def _solution(
    search_problem: SearchProblem,
    mix: list[tuple[float, Form | None, np.ndarray]],
    proven: bool,
    gap: float,
    prices: np.ndarray,
    stopped: float | None,
) -> Solution:
    def if_eligible(action: int) -> Form:
        form: Form = action
        for each in search_problem.constraints:
            if isinstance(each, Eligible) and search_problem.population.marks(each.action)[action]:
                form = Split(
                    membership(each.group, search_problem.population.units),
                    form,
                    search_problem.population.baseline,
                )
        return form

    def finished(form: Form | None, chosen: np.ndarray) -> tuple[Form | None, np.ndarray]:
        if form is None:
            return None, chosen
        given = np.where(
            search_problem.eligible[chosen, np.arange(len(chosen))],
            chosen,
            search_problem.population.baseline,
        )
        return with_leaves(pruned(form, search_problem.cells), if_eligible), given

    status = (
        "heuristic" if not search_problem.search.exhaustive else "optimal" if proven else "bounded"
    )
    rules = [
        (share, *finished(form, own)) for share, form, own in sorted(mix, key=lambda part: -part[0])
    ]
    return Solution(
        rules,
        status,
        0.0 if status == "optimal" else gap / len(search_problem.population.units),
        prices,
        stopped,
    )


def _refuse_too_large(search_problem: SearchProblem, time_limit: float | None) -> None:
    if time_limit is not None and not (isinstance(time_limit, Real) and 0 < time_limit < np.inf):
        raise InputError(f"time_limit must be a number of seconds above zero, not {time_limit!r}.")
    if (
        time_limit is None
        and (seconds := search_problem.search.seconds(len(search_problem.population.actions)))
        > MOST_SECONDS
    ):
        raise InputError(
            f"This search would take about {number(float(f'{seconds / 3600:.1g}'))} hours, and the limit "
            "is one. Give it a time_limit, to get the best rule found by then, or use fewer features; "
            "for a tree, also less depth, or bins=."
        )


def failure(search_problem: SearchProblem, proven: bool, at_fault: np.ndarray | None) -> str:
    """Say that no rule was found within the limits, or within those at fault."""
    named = [
        c
        for i, c in enumerate(search_problem.constraints)
        if at_fault is None or i in at_fault or isinstance(c, Eligible)
    ]
    limits, kind = "; ".join(map(str, named)), type(search_problem.rule).__name__
    if not proven:
        return (
            f"The search stopped before it found a rule that keeps these limits, though one may exist: "
            f"{limits}. Give it a longer time_limit, or ease them."
        )
    which = "No choice of actions" if kind == "Unrestricted" else f"No {kind} rule"
    text = (
        f"{which} can keep {'these limits together' if len(named) > 1 else 'this limit'}: {limits}."
    )
    return (
        text
        if search_problem.supported.all()
        else f"{text} Unsupported actions are left out, unless you allow extrapolation."
    )


def _tightened(usage: np.ndarray, bound: float) -> float:
    """Lower a bound to the nearest total that the uses can add up to, and leave room for rounding."""
    sizes = np.abs(usage)
    step, room = sizes.max(), 1e-12 * float(sizes.max(axis=0).sum())
    if step and not ((sizes == 0) | (sizes == step)).all():
        cents = np.round(100 * sizes)
        whole = step < 1e12 and np.abs(100 * sizes - cents).max() < 1e-9 * max(1.0, step) * (
            step > 1e-3
        )
        step = np.gcd.reduce(cents.astype(np.int64), axis=None) / 100 if whole else 0
    return (np.floor((bound + room) / step) * step if step else bound) + room
