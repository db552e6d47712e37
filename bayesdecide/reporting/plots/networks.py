"""Plots of networks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.sparse.csgraph import dijkstra

from bayesdecide.decision.results.network import NetworkDecision
from bayesdecide.evaluation.network import NetworkEvaluation
from bayesdecide.networks.posterior import NetworkPosterior
from bayesdecide.reporting.plots.style import (
    BESIDE,
    COLOURS,
    DOTTED,
    GREY,
    INK,
    Kinds,
    colour_of,
    first_highlighted,
    intervals,
    legend,
    name_rows,
)
from bayesdecide.reporting.words import BREAKS_A_LIMIT, evaluated_name

_MOST_DRAWN = 250  # more units would be a tangle, and the layout's cost grows as their square
_TEMPERATURES = np.geomspace(0.3, 0.003, 150)  # the furthest that a point moves in each step
_LEAST_DISTANCE = 1e-3  # keeps the force between coinciding points finite


def _layout(links: np.ndarray) -> np.ndarray:
    """Return (unit, 2) positions at which links pull and all pairs push (Fruchterman and Reingold 1991)."""
    n_units = len(links)
    ideal_length = n_units**-0.5
    rng = np.random.default_rng(0)
    points = rng.normal(size=n_units) + 1j * rng.normal(size=n_units)  # in the complex plane
    for temperature in _TEMPERATURES:
        apart = points[:, None] - points
        distance = np.abs(apart) + _LEAST_DISTANCE
        repulsion = ideal_length**2 / distance**2
        attraction = links * distance / ideal_length
        # The last term pulls towards the origin, so that separate components stay in view.
        force = (apart * (repulsion - attraction)).sum(axis=1) - points
        points += temperature * force / np.maximum(np.abs(force), 1)
    return np.column_stack([points.real, points.imag])


def _network(decision: NetworkDecision, ax: Axes) -> None:
    """Draw the units nearest to the best connected one, coloured by action and sized by degree."""
    graph = decision.graph
    undirected = (graph.links + graph.links.T).tocsr()
    steps = dijkstra(undirected, indices=int(graph.degree.argmax()), unweighted=True)
    shown = np.argsort(steps, kind="stable")[:_MOST_DRAWN]
    links = undirected[shown][:, shown].toarray() > 0
    positions = _layout(links)
    segments = list(positions[np.argwhere(np.triu(links))])
    ax.add_collection(LineCollection(segments, colors=GREY, linewidths=0.5, zorder=1))

    table = decision.to_frame().iloc[shown]
    actions = decision.policy.labels
    sizes = 10 + 70 * table["degree"].to_numpy() / max(1, table["degree"].max())
    marks = []
    for action in actions:
        gets_it = (table["action"] == action).to_numpy()
        x, y = positions[gets_it].T
        colour = colour_of(action, actions)
        marks.append(ax.scatter(x, y, s=sizes[gets_it], color=colour, linewidths=0))
    legend(ax, marks, actions, **BESIDE)
    is_partial = len(shown) < undirected.shape[0]
    ax.set_title(f"The {len(shown)} units around the best connected" if is_partial else "", size=9)
    ax.set_axis_off()


def _regret(decision: NetworkDecision, ax: Axes) -> None:
    table = decision.regret
    ax.barh(range(len(table)), table["excess"], color=np.where(table["feasible"], COLOURS[0], GREY))
    names = [
        evaluated_name(name) if is_feasible else evaluated_name(name) + BREAKS_A_LIMIT
        for name, is_feasible in table["feasible"].items()
    ]
    name_rows(ax, names)
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_xlabel("Loss per unit beyond the rule's")


def _response(posterior: NetworkPosterior, ax: Axes) -> None:
    table = posterior.to_frame()
    lines = []
    for action in posterior.actions:
        curve = table.xs(action)
        colour = colour_of(action, posterior.actions)
        ax.fill_between(
            curve.index, curve["low"], curve["high"], color=colour, alpha=0.2, linewidth=0
        )
        lines += ax.plot(curve.index, curve["mean"], color=colour, marker="o", markersize=3)
    legend(ax, lines, posterior.actions)
    ax.set(xlabel="Exposure", ylabel="Mean outcome")


def _gain(result: NetworkEvaluation, ax: Axes) -> None:
    table = result.to_frame()
    low = table["gain_low"].where(np.isfinite(table["gain_low"]), table["gain"])
    names = [evaluated_name(name) for name in table.index]
    intervals(
        ax,
        names,
        table["gain"],
        low=low,
        high=table["gain_high"],
        colours=first_highlighted(len(table)),
    )
    ax.axvline(0, **DOTTED)
    ax.set_xlabel("Gain per unit over the baseline")


KINDS: Kinds = {
    NetworkDecision: {"network": _network, "regret": _regret},
    NetworkPosterior: {"response": _response},
    NetworkEvaluation: {"gain": _gain},
}
