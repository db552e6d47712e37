"""Plots of networks and of learners."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.sparse.csgraph import dijkstra

from bayesdecide.decision.results.network import NetworkDecision
from bayesdecide.evaluation.network import NetworkEvaluation
from bayesdecide.networks.posterior import NetworkPosterior
from bayesdecide.online.learner import Learner
from bayesdecide.reporting.plots.style import (
    COLOURS,
    GREY,
    INK,
    Kinds,
    colour_of,
    intervals,
    legend,
    name_rows,
)
from bayesdecide.reporting.words import evaluated_name

_MOST_DRAWN = 250


def _layout(links: np.ndarray) -> np.ndarray:
    """Place points, as complex numbers, so that links pull and all pairs push (Fruchterman and Reingold)."""
    rng, ideal = np.random.default_rng(0), len(links) ** -0.5
    points = rng.normal(size=len(links)) + 1j * rng.normal(size=len(links))
    for heat in np.geomspace(0.3, 0.003, 150):
        apart = points[:, None] - points
        distance = np.abs(apart) + 1e-3
        force = (apart * (ideal**2 / distance**2 - links * distance / ideal)).sum(axis=1) - points
        points += heat * force / np.maximum(np.abs(force), 1)
    return points


def _network(decision: NetworkDecision, ax: Axes) -> None:
    both = (decision.graph.links + decision.graph.links.T).tocsr()
    steps = dijkstra(both, indices=int(decision.graph.degree.argmax()), unweighted=True)
    shown = np.argsort(steps, kind="stable")[:_MOST_DRAWN]
    links = both[shown][:, shown].toarray() > 0
    table = decision.to_frame().iloc[shown]
    labels = decision.policy.labels
    points = _layout(links)
    xy = np.column_stack([points.real, points.imag])
    ax.add_collection(
        LineCollection(list(xy[np.argwhere(np.triu(links))]), colors=GREY, linewidths=0.5, zorder=1)
    )
    sizes = 10 + 70 * table["degree"].to_numpy() / max(1, table["degree"].max())
    marks = [
        ax.scatter(xy[own, 0], xy[own, 1], s=sizes[own], color=colour_of(a, labels), linewidths=0)
        for a in labels
        for own in [(table["action"] == a).to_numpy()]
    ]
    legend(ax, marks, labels, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(
        f"The {len(shown)} units around the best connected" * (len(shown) < both.shape[0]), size=9
    )
    ax.set_axis_off()


def _regret(decision: NetworkDecision, ax: Axes) -> None:
    table = decision.regret
    ax.barh(range(len(table)), table["excess"], color=np.where(table["feasible"], COLOURS[0], GREY))
    name_rows(
        ax,
        [
            evaluated_name(name) + " (breaks a limit)" * (not kept)
            for name, kept in table["feasible"].items()
        ],
    )
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_xlabel("Loss per unit beyond the rule's")


def _response(posterior: NetworkPosterior, ax: Axes) -> None:
    table, lines = posterior.to_frame(), []
    for action in posterior.actions:
        own, colour = table.xs(action), colour_of(action, posterior.actions)
        ax.fill_between(own.index, own["low"], own["high"], color=colour, alpha=0.2, linewidth=0)
        lines += ax.plot(own.index, own["mean"], color=colour, marker="o", markersize=3)
    legend(ax, lines, posterior.actions)
    ax.set(xlabel="Exposure", ylabel="Mean outcome")


def _gain(result: NetworkEvaluation, ax: Axes) -> None:
    table = result.to_frame()
    low = table["gain_low"].where(np.isfinite(table["gain_low"]), table["gain"])
    names = [evaluated_name(name) for name in table.index]
    intervals(
        ax, names, table["gain"], low, table["gain_high"], [COLOURS[0], *[INK] * (len(table) - 1)]
    )
    ax.axvline(0, color=INK, linewidth=0.8, linestyle=":")
    ax.set_xlabel("Gain per unit over the baseline")


def _learning(learner: Learner, ax: Axes) -> None:
    curve = learner.regret_curve()
    lines = ax.plot(curve.index + 1, curve, color=COLOURS[0])
    if np.isfinite(learner.bound):
        legend(
            ax, [*lines, ax.axhline(learner.bound, color=INK, linestyle=":")], ["Regret", "Bound"]
        )
    ax.set(xlabel="Round", ylabel="Total regret")


KINDS: Kinds = {
    NetworkDecision: {"network": _network, "regret": _regret},
    NetworkPosterior: {"response": _response},
    NetworkEvaluation: {"gain": _gain},
    Learner: {"regret": _learning},
}
