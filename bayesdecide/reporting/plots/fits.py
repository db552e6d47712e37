"""Plots of fitted models."""

import numpy as np
from matplotlib.axes import Axes

from bayesdecide.models.checks import PredictiveCheck
from bayesdecide.models.posterior import Posterior
from bayesdecide.reporting.plots.style import COLOURS, INK, Kinds, band, colour_of, intervals
from bayesdecide.reporting.plots.units import response


def _outcome(posterior: Posterior, ax: Axes) -> None:
    table = posterior.to_frame()
    actions = posterior.actions
    if posterior.continuous:
        band(ax, table.index, table["mean"], low=table["low"], high=table["high"])
        ax.set_xlabel(str(posterior.trial.roles.action), parse_math=False)
        ax.set_ylabel(f"Mean {posterior.outcome}", parse_math=False)
        return
    colours = [colour_of(action, actions) for action in actions]
    intervals(
        ax,
        list(map(str, actions)),
        table["mean"],
        low=table["low"],
        high=table["high"],
        colours=colours,
    )
    ax.set_xlabel(f"Mean {posterior.outcome} if everyone had the action", parse_math=False)


def _check(check: PredictiveCheck, ax: Axes) -> None:
    """Draw the outcomes' distribution function, inside a band of those that the model simulates."""
    levels = np.linspace(0.005, 0.995, 199)
    replicated_quantiles = np.quantile(check.replicated, levels, axis=1)
    low, high = np.quantile(replicated_quantiles, [0.025, 0.975], axis=1)
    ax.fill_betweenx(
        levels, low, high, color=COLOURS[0], alpha=0.3, linewidth=0, label="95% of replicates"
    )
    ax.plot(np.quantile(check.observed, levels), levels, color=INK, label="Observed")
    ax.set(xlabel="Outcome", ylabel="Share of rows below")
    ax.legend(frameon=False)


KINDS: Kinds = {
    PredictiveCheck: {"check": _check},
    Posterior: {"outcome": _outcome, "response": response},
}
