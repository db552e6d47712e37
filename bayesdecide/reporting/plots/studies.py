"""Plots of studies."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesdecide.reporting.plots.style import (
    ABOVE,
    COLOURS,
    GREY,
    INK,
    Kinds,
    legend,
    name_rows,
    short,
)
from bayesdecide.studies.implications import Implications
from bayesdecide.studies.information import InformationValue
from bayesdecide.studies.loss_sweep import LossSensitivity
from bayesdecide.studies.regret_curves import SamplingRegret
from bayesdecide.studies.sensitivity import Sensitivity


def _changed(study: Sensitivity, ax: Axes) -> None:
    table = study.largest(14).sort_values("changed", ascending=False, kind="stable")
    rows = np.arange(len(table))
    bars = [
        ax.barh(rows, table[name], color=colour, height=0.7)
        for name, colour in (("changed", GREY), ("beyond_noise", COLOURS[0]))
    ]
    name_rows(ax, table.index.tolist())
    ax.set(xlabel="Units whose action changes", xlim=(0, max(0.06, 1.05 * table["changed"].max())))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    legend(ax, bars[::-1], ["Real", "Monte Carlo noise"], **ABOVE)


def _excess(study: Sensitivity, ax: Axes) -> None:
    table = study.largest(14)
    ax.barh(np.arange(len(table)), table["excess"], color=COLOURS[0], height=0.7)
    name_rows(ax, table.index.tolist())
    ax.set_xlabel("Loss per unit from keeping the decision")


def _break_even(study: LossSensitivity, ax: Axes) -> None:
    table, points, lines = study.to_frame().dropna(subset=["setting", "gain"]), study.break_even, []
    points = points[points["now"] != 0]
    if points.empty:
        return _changed(study, ax)
    for index, (setting, row) in enumerate(points.iterrows()):
        own = table[table["setting"] == setting]
        curve = pd.Series([*own["gain"], study.gain], [*own["value"] / row.now, 1.0]).sort_index()
        lines += ax.plot(curve, "o-", color=COLOURS[index % len(COLOURS)], markersize=4)
    ax.axhline(0, color=INK, linewidth=0.8, linestyle=":")
    ax.set(xlabel="Multiple of the value assumed", ylabel="The decision's gain per unit")
    return legend(ax, lines, points.index.tolist())


def _effects(study: Implications, ax: Axes) -> None:
    action, bars = study.main_action, []
    both = [
        frame.iloc[:, frame.columns.get_loc(action)]
        for frame in (study.prior_effects, study.posterior_effects)
    ]
    ends = np.concatenate(
        [np.quantile(both[0], [0.03, 0.97]), np.quantile(both[1], [0.001, 0.999])]
    )
    edges = np.linspace(ends.min(), ends.max(), 61)
    for draws, colour in zip(both, (GREY, COLOURS[0]), strict=True):
        heights = np.histogram(draws, edges)[0] / len(draws)
        bars.append(ax.stairs(heights, edges, fill=True, color=colour, alpha=0.75))
    ax.set_xlabel(
        f"Average effect of {short(action)} against {short(study.baseline)}", parse_math=False
    )
    ax.set(yticks=[])
    ax.spines["left"].set_visible(False)
    legend(ax, bars, ["Before any data", "The decision's posterior"])


def _trials(study: InformationValue, ax: Axes) -> None:
    table, lines = study.to_frame().dropna(subset="size"), []
    if len(table) < 2:
        return _sources(study, ax)
    net = "net" in table
    for index, (_, own) in enumerate(table.groupby("enrols", sort=False)):
        colour = COLOURS[index % len(COLOURS)]
        lines += ax.plot(
            own["size"], own["net" if net else "value"], "o-", color=colour, markersize=4
        )
    lines.append(ax.axhline(0 if net else study.perfect, color=INK, linewidth=0.8, linestyle=":"))
    ax.set(
        xscale="log", xlabel="Participants", ylabel="Value less cost" if net else "Value per unit"
    )
    ax.minorticks_off()
    if net and (best := table["net"].max()) > 0:  # a huge trial's cost would flatten the rest
        ax.set_ylim(max(ax.get_ylim()[0], -1.5 * best), 1.2 * best)
    elif not net:
        ax.set_ylim(bottom=0)
    names = [f"Enrolling {name}" for name in table["enrols"].unique()]
    return legend(ax, lines, [*names, "Decide now" if net else "Perfect information"])


def _sources(study: InformationValue, ax: Axes) -> None:
    table = study.to_frame()
    ax.barh(np.arange(len(table)), table["value"], color=COLOURS[0], height=0.7)
    name_rows(ax, table.index.tolist())
    ax.set_xlabel("Value per unit")


def _by_truth(study: SamplingRegret, ax: Axes) -> None:
    table = study.to_frame()
    size = table.index.get_level_values("size").max()
    _regret_curves(ax, table.xs(size, level="size"), "regret", "regret_error")
    ax.set(xlabel=f"Truth, at a size of {size:,}", ylabel="Expected regret per unit")


def _by_size(study: SamplingRegret, ax: Axes) -> None:
    _regret_curves(ax, study.summary, "average_regret", "average_error")
    sizes = study.summary.index.unique("size")
    ax.set(xscale="log", xlabel="Size of the trial", ylabel="Average regret per unit")
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
    ax.minorticks_off()


def _regret_curves(ax: Axes, table: pd.DataFrame, name: str, error: str) -> None:
    """Draw a curve for each procedure over numbers, or its points over labels, with two errors."""
    procedures, keys, marks = table.index.unique(0), table.index.unique(1), list[Any]()
    for index, procedure in enumerate(procedures):
        own, colour = table.xs(procedure, level=0), COLOURS[index % len(COLOURS)]
        if pd.api.types.is_numeric_dtype(keys) and len(keys) > 1:
            own = own.sort_index()
            marks += ax.plot(own[name], color=colour, linestyle=("-", "--", "-.", ":")[index % 4])
            low, high = own[name] - 2 * own[error], own[name] + 2 * own[error]
            ax.fill_between(own.index, low, high, color=colour, alpha=0.2, linewidth=0)
        else:
            at = np.arange(len(keys)) + 0.5 * ((index + 0.5) / len(procedures) - 0.5)
            marks.append(ax.errorbar(at, own[name], 2 * own[error], fmt="o", color=colour))
            ax.set_xticks(np.arange(len(keys)), [short(key, 16) for key in keys], parse_math=False)
    ax.set_ylim(bottom=0)
    legend(ax, marks, procedures.tolist())


KINDS: Kinds = {
    Sensitivity: {"changed": _changed, "excess": _excess},
    LossSensitivity: {"gain": _break_even, "changed": _changed, "excess": _excess},
    Implications: {"effect": _effects},
    InformationValue: {"trials": _trials, "sources": _sources},
    SamplingRegret: {"truth": _by_truth, "size": _by_size},
}
