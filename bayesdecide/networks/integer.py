"""The best unrestricted assignment on a small network, as an integer program."""

import numpy as np

from bayesdecide.networks.coupled import CoupledLoss
from bayesdecide.networks.graph import Graph
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.highs import Entries, Program, entries_of, joined, solve_integer
from bayesdecide.solvers.search_state import SearchState

_TINY = 1e-300  # stands in for zero as the scale of a limit that nothing uses


def best_assignment(
    total_loss: CoupledLoss, search_state: SearchState, start: np.ndarray, clock: Clock
) -> tuple[np.ndarray | None, float]:
    """Return the best assignment found, and a lower bound. The actions are untreated, then treated.

    There is a variable for each unit's treatment, and then one for each (action, cell) state. Each unit is
    in one state, whose action and count must agree with the treatments.
    """
    graph = total_loss.graph
    n_units = len(graph)
    n_cells = len(graph.owner)
    n_states = 2 * n_cells

    # The limits and the losses are shifted and scaled to about one, for the solver's tolerances.
    usage = search_state.usage
    usage_scale = np.maximum(np.abs(usage).max(axis=(1, 2), initial=0), _TINY)
    extra_usage = (usage[:, 1] - usage[:, 0]) / usage_scale[:, None]
    room = (search_state.bounds - usage[:, 0].sum(axis=1)) / usage_scale
    loss_origin = total_loss.cost[0, graph.start]
    loss_scale = total_loss.size / n_units
    state_losses = (total_loss.cost - loss_origin[graph.owner]) / loss_scale

    right_sides = np.repeat([1.0, 0.0, 0.0], n_units)
    allowed = np.isfinite(search_state.cost)
    program = Program(
        cost=np.append(np.zeros(n_units), state_losses),
        entries=joined(*_consistency(graph), entries_of(extra_usage, len(right_sides))),
        low=np.append(right_sides, np.full(len(room), -np.inf)),
        high=np.append(right_sides, room),
        least=np.append(~allowed[0], np.zeros(n_states)),
        most=np.append(allowed[1], np.ones(n_states)),
    )
    first_point = np.append(start, np.zeros(n_states))
    first_point[n_units + start * n_cells + graph.cells(start)] = 1

    solved = solve_integer(program, np.ones(len(first_point), bool), clock, first_point)
    treated = None if solved.x is None else solved.x[:n_units].round().astype(int)
    return treated, solved.lower_bound * loss_scale + loss_origin.sum()


def _consistency(graph: Graph) -> list[Entries]:
    """Return the (row, variable, coefficient) entries of three equations for each unit."""
    n_units = len(graph)
    n_cells = len(graph.owner)
    unit = np.arange(n_units)
    state = n_units + np.arange(2 * n_cells)
    unit_of_state = np.tile(graph.owner, 2)
    links = graph.links.tocoo()
    return [
        # Its states sum to one.
        (unit_of_state, state, np.ones(2 * n_cells)),
        # Its treated states sum to its treatment.
        (n_units + graph.owner, state[n_cells:], np.ones(n_cells)),
        (n_units + unit, unit, -np.ones(n_units)),
        # Its state's count is the sum of its neighbours' treatments.
        (2 * n_units + unit_of_state, state, np.tile(graph.count, 2).astype(float)),
        (2 * n_units + links.row, links.col, -links.data),
    ]
