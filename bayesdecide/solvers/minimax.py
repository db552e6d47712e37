"""The best randomised rule against adversaries: one loop for every criterion, class and limit.

A linear program finds the adversaries' best weights against the rules seen so far, and its duals are
the best mix of those rules. The class is searched for the best answer to the weights, which proves a
lower bound and adds a rule. The adversaries are asked for their best answer to the mix, which gives an
upper bound and adds a move. The first adversary is the objective, and the others must stay at or below zero.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import highspy
import numpy as np

from bayesdecide.evidence.objectives import WorstCase
from bayesdecide.policies.forms import Form, leaves
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.highs import new_highs
from bayesdecide.solvers.search_state import Search, SearchState, scales_of

_ROUNDS, _MOVES = 400, 8
_DEAREST = 1e5  # the highest price of a limit, on a scale where losses and uses both range over one
_SMOOTHING = 0.7  # of the way back to the best weights so far, which calms their swings
CONVERGED, KEPT = 1e-6, 1e-9


class Play(NamedTuple):
    """A rule: its exposures, its cost that no adversary touches, and its excess over each linear limit."""

    form: Form | None
    chosen: np.ndarray
    exposures: list[np.ndarray]
    fixed: float
    over: np.ndarray


class Weights(NamedTuple):
    """Each adversary's weights, those of the limits times their prices; and the linear limits' prices."""

    moves: list[np.ndarray]
    prices: np.ndarray

    def toward(self, other: Weights, share: float) -> Weights:
        """Move a share of the way to other weights."""
        moves = [
            own + share * (new - own) for own, new in zip(self.moves, other.moves, strict=True)
        ]
        return Weights(moves, self.prices + share * (other.prices - self.prices))


class Game:
    """Rules against adversaries.

    `plain` holds the linear limits and the costs that no adversary touches. `given` is the action
    that a unit really gets when a rule names one, which eligibility may change.

    Attributes
    ----------
    best, value : the best single rule that keeps the limits, and its worst case
    mix, mixed_value : the same for shares of rules
    floor, weights : a lower bound on both, and the weights that prove it
    """

    def __init__(
        self,
        adversaries: Sequence[WorstCase],
        plain: SearchState,
        given: np.ndarray,
        search: Search,
    ) -> None:
        self.adversaries, self.plain, self.search, self._given = adversaries, plain, search, given
        self.best: Play | None = None
        self.mix: list[tuple[float, Play]] = []
        self.value = self.mixed_value = np.inf
        self.floor = -np.inf
        start = [
            own.worst(own.exposure(np.full(given.shape, 1 / len(given)))) for own in adversaries
        ]
        self.sizes = np.array(
            [
                np.ptp(own.table(move)[0], axis=0).sum() or 1.0
                for own, move in zip(adversaries, start, strict=True)
            ]
        )
        self.scales = scales_of(plain.ranges, plain.bounds)
        self.weights = Weights(
            [start[0], *(0 * move for move in start[1:])], np.zeros(len(plain.bounds))
        )
        self._master = _Master(self)

    def play(self, form: Form | None, chosen: np.ndarray) -> tuple[Play, list[np.ndarray]]:
        """Score a rule and keep it if it is the best. Also return each adversary's answer to it."""
        unit, plain = np.arange(len(chosen)), self.plain
        choice = 1.0 * (self._given[chosen, unit] == np.arange(len(self._given))[:, None])
        fixed = (
            plain.offset
            + plain.cost[chosen, unit].sum()
            + plain.penalty * (1 if form is None else len(list(leaves(form))))
        )
        exposures = [own.exposure(choice) for own in self.adversaries]
        found = Play(
            form, chosen, exposures, fixed, plain.usage[:, chosen, unit].sum(axis=1) - plain.bounds
        )
        value, answers = self._judge(found, 0.0)
        if value < self.value - KEPT * self.sizes[0]:
            self.best, self.value = found, value
        if value < self.mixed_value:
            self.mix, self.mixed_value = [(1.0, found)], value
        return found, answers

    def table(self, adversary: int, move: np.ndarray) -> tuple[np.ndarray, float]:
        """Return a move's table for the actions that rules name, and its constant."""
        table, constant = self.adversaries[adversary].table(move)
        return np.take_along_axis(table, self._given, 0), constant

    def priced(self, weights: Weights) -> tuple[SearchState, float]:
        """Return the goal that weights come to. A rule's worst case is at least its value plus the number."""
        cost = self.plain.cost + np.tensordot(weights.prices, self.plain.usage, 1)
        shift = self.plain.offset - weights.prices @ self.plain.bounds
        for index, move in enumerate(weights.moves):
            if move.any():
                table, constant = self.table(index, move)
                cost, shift = cost + table, shift + constant
        search_state = SearchState(cost, penalty=self.plain.penalty, thorough=False)
        return search_state, shift + search_state.offset

    def solve(self, first: Sequence[Play], clock: Clock, enough: Callable[[], float]) -> None:
        """Narrow the gap between the floor and the best mix until it is `enough`."""
        master, tried, promise = self._master, self.weights, -np.inf
        for play in first:
            master.add_rule(play)
        for round_ in range(_ROUNDS):
            search_state, shift = self.priced(tried)
            self.search.minimise(search_state, clock)
            assert search_state.best is not None
            self.floor = max(self.floor, search_state.floor + shift)
            if search_state.value + shift > promise:
                self.weights, promise = tried, search_state.value + shift
            helps = master.add_rule(self.play(search_state.best.form, search_state.best.chosen)[0])
            for _ in range(_MOVES):
                mix, proposed = master.solve()
                if not self._answer(mix):
                    break
                helps = True
            if self.mixed_value - promise <= enough() or (
                not helps and tried is master.last and round_
            ):
                return
            tried = (
                proposed.toward(self.weights, _SMOOTHING)
                if helps and np.isfinite(self.mixed_value)
                else proposed
            )
            master.last = tried if tried is proposed else None
            clock.show("Answering the worst case", round_ / _ROUNDS)

    def _answer(self, mix: list[tuple[float, Play]]) -> bool:
        """Judge a mix, and tell whether any adversary has a move that the program lacks."""
        shares, plays = np.array([share for share, _ in mix]), [play for _, play in mix]
        exposures = [
            shares @ np.array([p.exposures[i] for p in plays]) for i in range(len(self.adversaries))
        ]
        blend = Play(
            None,
            plays[0].chosen,
            exposures,
            shares @ [p.fixed for p in plays],
            shares @ np.array([p.over for p in plays]),
        )
        value, answers = self._judge(blend, 1e-10)
        if value < self.mixed_value:
            self.mix, self.mixed_value = mix, value
        return any(
            self._master.add_move(index, *pair)
            for index, pair in enumerate(zip(answers, exposures, strict=True))
        )

    def _judge(self, play: Play, slack: float) -> tuple[float, list[np.ndarray]]:
        answers = [
            own.worst(exposure)
            for own, exposure in zip(self.adversaries, play.exposures, strict=True)
        ]
        values = np.array(
            [move @ exposure for move, exposure in zip(answers, play.exposures, strict=True)]
        )
        kept = (play.over <= slack * self.scales).all() and (
            values[1:] <= 10 * KEPT * self.sizes[1:]
        ).all()
        return values[0] + play.fixed if kept else np.inf, answers


class _Master:
    """Maximise v, which is at most each rule's loss under the weights. The first row makes them sum to 1."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._highs = new_highs(presolve="off", dual_feasibility_tolerance=1e-10)
        self._rules = list[Play]()
        self._moves: list[tuple[int, np.ndarray]] = []
        self._caps, self._origin = game.adversaries[0].caps, 0.0
        self._x: np.ndarray | None = None
        self.last: Weights | None = None
        own = np.empty(0) if self._caps is None else self._caps
        upper = np.concatenate([[np.inf], np.full(len(game.scales), _DEAREST), own])
        self._fixed = len(upper)
        self._highs.addVars(len(upper), np.append(-np.inf, np.zeros(len(upper) - 1)), upper)
        self._highs.changeColCost(0, -1.0)
        self._highs.addRow(
            1.0,
            1.0,
            len(own),
            np.arange(len(upper) - len(own), len(upper), dtype=np.int32),
            np.ones(len(own)),
        )

    def add_rule(self, play: Play) -> bool:
        """Add a rule, and tell whether it beats the others under the last weights."""
        game = self._game
        if not np.isfinite(play.fixed):
            return False
        if not self._rules:
            # Losses are taken from the first rule's, to keep the program's numbers small.
            self._origin = float(game.weights.moves[0] @ play.exposures[0])
            self._rules.append(play)
            self._row(play)
            if self._caps is None:
                self.add_move(0, game.weights.moves[0], play.exposures[0])
            return True
        self._rules.append(play)
        row = self._row(play)
        return self._x is None or bool(
            row[: len(self._x)] @ self._x > play.fixed / game.sizes[0] + KEPT
        )

    def add_move(self, adversary: int, move: np.ndarray, exposure: np.ndarray) -> bool:
        """Add a move, unless those already there do as well against this exposure."""
        size = self._game.sizes[adversary]
        known = [own @ exposure for index, own in self._moves if index == adversary]
        if (adversary == 0 and self._caps is not None) or move @ exposure <= max(
            known + [0.0] * bool(adversary), default=-np.inf
        ) + KEPT * size:
            return False
        self._moves.append((adversary, move))
        values = np.array(
            [adversary == 0, *(-self._entry(adversary, move, play) for play in self._rules)], float
        )
        self._highs.addCol(
            0.0, 0.0, _DEAREST, len(values), np.arange(len(values), dtype=np.int32), values
        )
        return True

    def solve(self) -> tuple[list[tuple[float, Play]], Weights]:
        """Return the best mix of the rules, and the best weights against them."""
        game, highs = self._game, self._highs
        highs.run()
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            highs.clearSolver()  # a stale basis can stall it
            highs.run()
        solution = highs.getSolution()
        x = self._x = np.array(solution.col_value)
        shares, limits = np.maximum(-np.array(solution.row_dual[1:]), 0), len(game.scales)
        moves = [0 * own for own in game.weights.moves]
        if self._caps is not None:
            moves[0] = x[1 + limits : self._fixed].clip(0, self._caps)
        for amount, (index, move) in zip(x[self._fixed :], self._moves, strict=True):
            if amount > 0:
                moves[index] = moves[index] + amount * game.sizes[0] / game.sizes[index] * move
        mix = [
            (share / shares.sum(), play)
            for share, play in zip(shares, self._rules, strict=True)
            if share > 0
        ]
        return mix, Weights(moves, x[1 : 1 + limits].clip(0) * game.sizes[0] / game.scales)

    def _row(self, play: Play) -> np.ndarray:
        game = self._game
        own = (
            np.empty(0)
            if self._caps is None
            else (play.exposures[0] - self._origin) / game.sizes[0]
        )
        row = -np.concatenate(
            [[-1], play.over / game.scales, own, [self._entry(*move, play) for move in self._moves]]
        )
        self._highs.addRow(
            -np.inf, play.fixed / game.sizes[0], len(row), np.arange(len(row), dtype=np.int32), row
        )
        return row

    def _entry(self, adversary: int, move: np.ndarray, play: Play) -> float:
        return (
            float(move @ play.exposures[adversary] - self._origin * (adversary == 0))
            / self._game.sizes[adversary]
        )
