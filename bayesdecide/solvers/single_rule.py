"""The best single rule against adversaries, once the best mix is known.

The adversaries' answers to the rules tried so far are tables. A rule is sought that does better than the
best one known on all of them; the answers to it join the tables; and when there is none, that is a proof.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.minimax import KEPT, Game
from bayesdecide.solvers.search_state import SearchState
from bayesdecide.solvers.searches.unrestricted import Changes, closest, margins

_MARGIN = 100 * KEPT  # by which a rule must be better, as a share of the losses' range
_FEW_UNITS, _SECONDS_IF_LARGE = 200, 3.0  # for more, a proof is out of reach
_CORE, _NODES = 40, 300
_ROUNDS, _ROUNDS_IF_PARTIAL = 300, 10


class _Cut(NamedTuple):
    adversary: int
    table: np.ndarray
    constant: float


def _cuts(game: Game, answers: list[np.ndarray]) -> list[_Cut]:
    return [_Cut(index, *game.table(index, move)) for index, move in enumerate(answers)]


def best_unrestricted(game: Game, clock: Clock) -> None:
    """Give the closest calls to an integer program that minimises the largest table."""
    (priced, floor), plain, size = game.priced(game.weights), game.plain, game.sizes[0]
    chances = sum(
        share * (play.chosen == np.arange(len(plain.cost))[:, None]) for share, play in game.mix
    )
    start = np.argmax(chances, axis=0) if game.mix else priced.cost.argmin(axis=0)
    cuts = [_Cut(0, *game.table(0, game.weights.moves[0])), *_cuts(game, game.play(None, start)[1])]
    unit, margin = np.arange(len(start)), margins(priced.cost, start)
    open_units = np.flatnonzero(margin < game.value - floor)
    whole = len(open_units) <= _CORE
    core = open_units if whole else closest(margin, open_units, _CORE)
    changes = Changes.of(priced.cost < game.value - floor, start, core)
    outside = floor + np.delete(margin, core).min(initial=np.inf)
    for _ in range(_ROUNDS if whole else _ROUNDS_IF_PARTIAL):
        clock.check()
        tables = np.array([*plain.usage, *(cut.table for cut in cuts)])
        room = np.append(plain.bounds, [-cut.constant for cut in cuts]) - tables[
            :, start, unit
        ].sum(axis=1)
        lifted = np.array([False] * len(plain.bounds) + [cut.adversary == 0 for cut in cuts])
        chosen, bound = changes.least_excess(
            tables, room, lifted, clock, 30 * _NODES if whole else _NODES
        )
        game.floor = max(game.floor, min(bound, outside, game.value))
        if chosen is None:
            return
        cuts += _cuts(game, game.play(None, chosen)[1])
        if bound >= game.value - _MARGIN * size:
            return


def best_readable(game: Game, within: Callable[[SearchState], None], clock: Clock) -> None:
    """Search the class again and again, with each table as a limit. `within` solves a goal under limits."""
    plain, (mixed, constant) = game.plain, game.table(0, game.weights.moves[0])
    cuts = [] if game.best is None else _cuts(game, game.play(game.best.form, game.best.chosen)[1])
    small = mixed.shape[1] <= _FEW_UNITS
    if not small and game.best is not None:
        clock.open_ended(_SECONDS_IF_LARGE)
    for _ in range(_ROUNDS if small or game.best is None else _ROUNDS_IF_PARTIAL):
        target = game.value - _MARGIN * game.sizes[0] - plain.offset
        kept = [cut for cut in cuts if cut.adversary or np.isfinite(target)]
        usage = np.array(
            [*plain.usage, *(cut.table + plain.cost * (cut.adversary == 0) for cut in kept)]
        )
        ends = [(0 if cut.adversary else target) - cut.constant for cut in kept]
        per_leaf = np.array(
            [0.0] * len(plain.bounds) + [plain.penalty * (cut.adversary == 0) for cut in kept]
        )
        search_state = SearchState(
            mixed + plain.cost,
            usage.reshape(-1, *mixed.shape),
            np.append(plain.bounds, ends),
            plain.penalty,
            per_leaf=per_leaf,
        )
        search_state.limit = target - constant - search_state.offset
        within(search_state)
        if search_state.best is None:
            game.floor = game.value if search_state.proven else game.floor
            return
        game.floor = max(
            game.floor,
            min(game.value, search_state.floor + search_state.offset + constant + plain.offset),
        )
        cuts += _cuts(game, game.play(search_state.best.form, search_state.best.chosen)[1])
        clock.show("Closing the gap", 0.0)
