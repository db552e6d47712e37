"""Solving a task, for a table of losses or against an adversary, and saying how well."""

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np

from bayesdecide.constraints.standard import Eligible
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.core.errors import InputError
from bayesdecide.core.objectives import Tail, WorstCase
from bayesdecide.core.parallel import single_threaded_blas
from bayesdecide.core.text import number
from bayesdecide.rules.classes import Linear, Unrestricted
from bayesdecide.rules.forms import Form, Split, pruned, with_leaves
from bayesdecide.rules.questions import membership
from bayesdecide.solvers.clock import Clock, OutOfTimeError
from bayesdecide.solvers.game import CONVERGED, Game
from bayesdecide.solvers.goal import Goal
from bayesdecide.solvers.pricing import find_prices
from bayesdecide.solvers.single_rule import best_readable, best_unrestricted
from bayesdecide.solvers.task import Task, open_to

MOST_SECONDS = 3600.0


class Effort(NamedTuple):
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


def solve_task(
    task: Task,
    objective: np.ndarray | WorstCase,
    effort: Effort | None = None,
    randomize: bool = False,
) -> Solution:
    """Find the best rule for an (action, unit) table of losses, or for an adversary's weighted totals."""
    effort = effort or Effort()
    tails = [each.adversary(task.scope) for each in task.constraints if isinstance(each, TailLimit)]
    with single_threaded_blas():
        if isinstance(objective, np.ndarray):
            if not tails and not (randomize and len(task.bounds)):
                return solve_weighted(task, objective * task.scope.weight, effort)
            objective = Tail.of((objective * task.scope.weight)[:, None], np.ones(1))
        _refuse_too_large(task, effort.time_limit)
        return _for_adversaries(task, [objective, *tails], effort, randomize)


def solve_weighted(task: Task, cost: np.ndarray, effort: Effort) -> Solution:
    """Find the best rule for a table that already holds the units' weights."""
    _refuse_too_large(task, effort.time_limit)
    goal, prices = goal_of(task, cost, 2 * np.ptp(cost, axis=0).sum()), np.zeros(len(task.bounds))
    stopped = timed(
        lambda clock: _minimise(task, goal, prices, clock), effort, lambda: goal.best is not None
    )
    if goal.best is None:
        proven = bool(np.isinf(goal.floor) and task.search.exhaustive)
        # The limits with a price are at fault if they conflict by themselves, whatever the rule.
        by_price = proven and goal.priced(prices, own_cost=False).offset > prices @ goal.bounds
        raise InputError(failure(task, proven, task.owners[prices > 0] if by_price else None))
    gap = goal.value - goal.floor * task.search.exhaustive
    return _solution(
        task, [(1.0, goal.best.form, goal.best.chosen)], goal.proven, gap, prices, stopped
    )


def _for_adversaries(
    task: Task, adversaries: list[WorstCase], effort: Effort, randomize: bool
) -> Solution:
    actions, objective = np.arange(len(task.supported))[:, None], adversaries[0]
    free = isinstance(task.rule, Unrestricted)
    given = np.where(task.eligible | free, actions, task.scope.baseline)
    # No worst case can differ by as much as giving one unit an unsupported action is then charged.
    table = objective.table(
        objective.worst(objective.exposure(np.full(given.shape, 1 / len(given))))
    )[0]
    plain = goal_of(
        task, np.zeros(given.shape), 20 * np.ptp(table, axis=0).sum(), tighten=not randomize
    )
    game = Game(adversaries, plain, given, task.search)

    def enough() -> float:
        single = (
            0.0 if randomize or np.isinf(game.value) else 0.05 * (game.value - game.mixed_value)
        )
        return max(CONVERGED * game.sizes[0], single)

    def work(clock: Clock) -> None:
        first = [game.play(*rule)[0] for rule in _constants(task)]
        clock.open_ended(30 + 100 * task.search.seconds(len(given)))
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
                    lambda goal: _minimise(task, goal, np.zeros(len(goal.bounds)), clock),
                    clock,
                )

    stopped = timed(work, effort, lambda: game.best is not None)
    mix, value = (
        (game.mix, game.mixed_value)
        if randomize
        else ([(1.0, game.best)] if game.best else [], game.value)
    )
    if not mix:
        hopeless = np.isinf(game.floor) or (np.isinf(game.mixed_value) and stopped is None)
        raise InputError(failure(task, bool(hopeless and task.search.exhaustive), None))
    gap = max(0.0, value - game.floor) + objective.error * given.shape[1]
    proven = gap <= CONVERGED * game.sizes[0] * (1 if randomize else 0.2)
    prices = np.append(game.weights.prices, [move.sum() for move in game.weights.moves[1:]])
    rules = [(share, play.form, play.chosen) for share, play in mix if play is not None]
    return _solution(task, rules, proven, gap, prices, stopped)


def timed(
    work: Callable[[Clock], None], effort: Effort, has_rule: Callable[[], bool]
) -> float | None:
    """Run a search, and return after how many seconds it was stopped, if it was."""
    with Clock(effort.time_limit, effort.progress) as clock:
        try:
            work(clock)
            stopped = bool(clock.flag[0])
        except OutOfTimeError:
            stopped = True
        except KeyboardInterrupt:
            stopped = clock.interrupted = True
    if clock.interrupted and not (effort.keep_on_interrupt and has_rule()):
        raise KeyboardInterrupt
    return clock.elapsed if stopped else None


def _minimise(task: Task, goal: Goal, prices: np.ndarray, clock: Clock) -> None:
    if len(goal.bounds) == 0:
        task.search.minimise(goal, clock)
        return
    pricing = find_prices(
        task.search, goal, [goal.offer(*rule) for rule in _constants(task)], clock
    )
    prices[:] = pricing.prices
    if not goal.proven:
        clock.open_ended()
        task.search.minimise_within(goal, pricing, clock)


def _constants(task: Task) -> list[tuple[Form | None, np.ndarray]]:
    """Return rules to start from, with the baseline first. A linear rule gives it to units with gaps."""
    baseline, free = task.scope.baseline, isinstance(task.rule, Unrestricted)
    others = [] if free or isinstance(task.rule, Linear) else range(len(task.scope.actions))
    return [
        (None if free else a, np.full(len(task.scope.units), a))
        for a in dict.fromkeys([baseline, *others])
    ]


def goal_of(task: Task, cost: np.ndarray, forbidding: float, tighten: bool = True) -> Goal:
    """Bar or charge for what is unsupported, and give the ineligible the baseline's cost and use."""
    usage, bounds = task.usage, task.bounds
    if isinstance(task.rule, Unrestricted):
        cost = np.where(open_to(task.supported, task.eligible), cost, np.inf)
    else:
        if not task.supported.all():
            cost = cost + ~task.supported * (forbidding or 1.0)
        if not task.eligible.all():
            cost, usage = (
                np.where(task.eligible, own, own[..., [task.scope.baseline], :])
                for own in (cost, usage)
            )
    if tighten:
        bounds = np.array(
            [_tightened(own, bound) for own, bound in zip(usage, bounds, strict=True)]
        )
    return Goal(cost, usage, bounds, getattr(task.rule, "penalty", 0.0) * len(task.scope.units))


def _solution(
    task: Task,
    mix: list[tuple[float, Form | None, np.ndarray]],
    proven: bool,
    gap: float,
    prices: np.ndarray,
    stopped: float | None,
) -> Solution:
    def if_eligible(action: int) -> Form:
        form: Form = action
        for each in task.constraints:
            if isinstance(each, Eligible) and task.scope.marks(each.action)[action]:
                form = Split(membership(each.group, task.scope.units), form, task.scope.baseline)
        return form

    def finished(form: Form | None, chosen: np.ndarray) -> tuple[Form | None, np.ndarray]:
        if form is None:
            return None, chosen
        given = np.where(task.eligible[chosen, np.arange(len(chosen))], chosen, task.scope.baseline)
        return with_leaves(pruned(form, task.cells), if_eligible), given

    status = "heuristic" if not task.search.exhaustive else "optimal" if proven else "bounded"
    rules = [
        (share, *finished(form, own)) for share, form, own in sorted(mix, key=lambda part: -part[0])
    ]
    return Solution(
        rules, status, 0.0 if status == "optimal" else gap / len(task.scope.units), prices, stopped
    )


def _refuse_too_large(task: Task, time_limit: float | None) -> None:
    if time_limit is not None and not (isinstance(time_limit, Real) and 0 < time_limit < np.inf):
        raise InputError(f"time_limit must be a number of seconds above zero, not {time_limit!r}.")
    if (
        time_limit is None
        and (seconds := task.search.seconds(len(task.scope.actions))) > MOST_SECONDS
    ):
        raise InputError(
            f"This search would take about {number(float(f'{seconds / 3600:.1g}'))} hours, and the limit "
            "is one. Give it a time_limit, to get the best rule found by then, or use fewer features; "
            "for a tree, also less depth, or bins=."
        )


def failure(task: Task, proven: bool, at_fault: np.ndarray | None) -> str:
    """Say that no rule was found within the limits, or within those at fault."""
    named = [
        c
        for i, c in enumerate(task.constraints)
        if at_fault is None or i in at_fault or isinstance(c, Eligible)
    ]
    limits, kind = "; ".join(map(str, named)), type(task.rule).__name__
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
        if task.supported.all()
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
