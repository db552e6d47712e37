"""The best unrestricted assignment on a small network, as an integer program."""

import numpy as np

from bayesdecide.networks.coupled import Coupled
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.highs import Program, entries_of, joined, solve_integer
from bayesdecide.solvers.search_state import SearchState


def best_assignment(
    problem: Coupled, search_state: SearchState, start: np.ndarray, clock: Clock
) -> tuple[np.ndarray | None, float]:
    """Return the best assignment found, and a lower bound. The goal's rows are untreated, then treated.

    There is a variable for each unit's treatment, and one for each of its states. Each unit is in one
    state, whose own action and count must agree with the treatments.
    """
    graph, units, cells = problem.graph, len(problem.graph), len(problem.graph.owner)
    unit = np.arange(units)
    state = units + np.arange(2 * cells)
    owner = np.tile(graph.owner, 2)
    links = graph.links.tocoo()
    scale = np.maximum(np.abs(search_state.usage).max(axis=(1, 2), initial=0), 1e-300)
    entries = joined(
        (owner, state, np.ones(2 * cells)),
        (units + graph.owner, state[cells:], np.ones(cells)),
        (units + unit, unit, -np.ones(units)),
        (2 * units + owner, state, np.tile(graph.count, 2).astype(float)),
        (2 * units + links.row, links.col, -links.data),
        entries_of(
            (search_state.usage[:, 1] - search_state.usage[:, 0]) / scale[:, None], 3 * units
        ),
    )
    fixed = np.repeat([1.0, 0.0, 0.0], units)
    room = (search_state.bounds - search_state.usage[:, 0].sum(axis=1)) / scale
    origin = problem.cost[0, graph.start]
    step = problem.size / units
    allowed = np.isfinite(search_state.cost)
    program = Program(
        np.append(np.zeros(units), (problem.cost - origin[graph.owner]) / step),
        entries,
        np.append(fixed, np.full(len(room), -np.inf)),
        np.append(fixed, room),
        np.append(~allowed[0], np.zeros(2 * cells)),
        np.append(allowed[1], np.ones(2 * cells)),
    )
    first = np.append(start, np.zeros(2 * cells))
    first[units + start * cells + graph.cells(start)] = 1
    solved = solve_integer(program, np.ones(len(first), bool), clock, first)
    return None if solved.x is None else solved.x[:units].round().astype(
        int
    ), solved.floor * step + origin.sum()
