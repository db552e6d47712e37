"""Plots of studies."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from bayesdecide.reporting.plots.style import (
    ABOVE,
    COLOURS,
    DOTTED,
    GREY,
    Kinds,
    colour_at,
    legend,
    name_rows,
    short,
)
from bayesdecide.studies.implications import Implications
from bayesdecide.studies.information import InformationValue
from bayesdecide.studies.loss_sweep import LossSensitivity
from bayesdecide.studies.regret_curves import SamplingRegret
from bayesdecide.studies.sensitivity import Sensitivity

_MOST_ALTERNATIVES = 14  # more bars would crowd the plot
# The quantiles that a plot of effects spans. The prior's long tails would squeeze the posterior.
_PRIOR_SPAN = (0.03, 0.97)
_POSTERIOR_SPAN = (0.001, 0.999)
_EFFECT_BARS = 60
_STANDARD_ERRORS = 2  # about a 95% interval
_LINE_STYLES = ("-", "--", "-.", ":")  # so that curves which coincide can be told apart


def _changed(study: Sensitivity, ax: Axes) -> None:
    table = study.largest(_MOST_ALTERNATIVES).sort_values("changed", ascending=False, kind="stable")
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
    table = study.largest(_MOST_ALTERNATIVES)
    ax.barh(np.arange(len(table)), table["excess"], color=COLOURS[0], height=0.7)
    name_rows(ax, table.index.tolist())
    ax.set_xlabel("Loss per unit from keeping the decision")


def _break_even(study: LossSensitivity, ax: Axes) -> None:
    """Draw the decision's gain as each number in the loss is multiplied."""
    table = study.to_frame().dropna(subset=["setting", "gain"])
    assumed = study.break_even["now"]
    assumed = assumed[assumed != 0]
    if assumed.empty:
        _changed(study, ax)
        return
    lines = []
    for index, (setting, value) in enumerate(assumed.items()):
        tried = table[table["setting"] == setting]
        multiples = tried["value"] / value
        curve = pd.Series([*tried["gain"], study.gain], index=[*multiples, 1.0]).sort_index()
        lines += ax.plot(curve, "o-", color=colour_at(index), markersize=4)
    ax.axhline(0, **DOTTED)
    ax.set(xlabel="Multiple of the value assumed", ylabel="The decision's gain per unit")
    legend(ax, lines, assumed.index.tolist())


def _effects(study: Implications, ax: Axes) -> None:
    """Draw the main action's average effect before and after the data."""
    action = study.main_action
    position = study.prior_effects.columns.get_loc(action)
    prior = study.prior_effects.iloc[:, position]
    posterior = study.posterior_effects.iloc[:, position]
    ends = [*np.quantile(prior, _PRIOR_SPAN), *np.quantile(posterior, _POSTERIOR_SPAN)]
    edges = np.linspace(min(ends), max(ends), _EFFECT_BARS + 1)
    bars = []
    for draws, colour in ((prior, GREY), (posterior, COLOURS[0])):
        heights = np.histogram(draws, edges)[0] / len(draws)
        bars.append(ax.stairs(heights, edges, fill=True, color=colour, alpha=0.75))
    ax.set_xlabel(
        f"Average effect of {short(action)} against {short(study.baseline)}", parse_math=False
    )
    ax.set(yticks=[])
    ax.spines["left"].set_visible(False)
    legend(ax, bars, ["Before any data", "The decision's posterior"])


def _trials(study: InformationValue, ax: Axes) -> None:
    """Draw a trial's value by its size: net of its cost, if there is a population."""
    table = study.to_frame().dropna(subset="size")
    if len(table) < 2:
        _sources(study, ax)
        return
    is_net = "net" in table
    measure = "net" if is_net else "value"
    lines = []
    for index, (_, trials) in enumerate(table.groupby("enrols", sort=False)):
        lines += ax.plot(
            trials["size"], trials[measure], "o-", color=colour_at(index), markersize=4
        )
    names = [f"Enrolling {name}" for name in table["enrols"].unique()]
    lines.append(ax.axhline(0 if is_net else study.perfect, **DOTTED))
    names.append("Decide now" if is_net else "Perfect information")
    ylabel = "Value less cost" if is_net else "Value per unit"
    ax.set(xscale="log", xlabel="Participants", ylabel=ylabel)
    ax.minorticks_off()
    best = table[measure].max()
    if not is_net:
        ax.set_ylim(bottom=0)
    elif best > 0:  # a huge trial's cost would flatten the rest
        ax.set_ylim(max(ax.get_ylim()[0], -1.5 * best), 1.2 * best)
    legend(ax, lines, names)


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


def _regret_curves(ax: Axes, table: pd.DataFrame, regret_column: str, error_column: str) -> None:
    """Draw a curve for each procedure over numbers, or its points over labels, with their errors."""
    procedures = table.index.unique(0)
    keys = table.index.unique(1)
    is_curve = pd.api.types.is_numeric_dtype(keys) and len(keys) > 1
    marks: list[Line2D | ErrorbarContainer] = []
    for index, procedure in enumerate(procedures):
        rows = table.xs(procedure, level=0)
        if is_curve:
            rows = rows.sort_index()
        regret = rows[regret_column]
        margin = _STANDARD_ERRORS * rows[error_column]
        colour = colour_at(index)
        if is_curve:
            marks += ax.plot(
                regret, color=colour, linestyle=_LINE_STYLES[index % len(_LINE_STYLES)]
            )
            ax.fill_between(
                rows.index, regret - margin, regret + margin, color=colour, alpha=0.2, linewidth=0
            )
        else:
            ticks = np.arange(len(keys))
            dodge = 0.5 * ((index + 0.5) / len(procedures) - 0.5)
            marks.append(ax.errorbar(ticks + dodge, regret, margin, fmt="o", color=colour))
            ax.set_xticks(ticks, [short(key, 16) for key in keys], parse_math=False)
    ax.set_ylim(bottom=0)
    legend(ax, marks, procedures.tolist())


KINDS: Kinds = {
    Sensitivity: {"changed": _changed, "excess": _excess},
    LossSensitivity: {"gain": _break_even, "changed": _changed, "excess": _excess},
    Implications: {"effect": _effects},
    InformationValue: {"trials": _trials, "sources": _sources},
    SamplingRegret: {"truth": _by_truth, "size": _by_size},
}
