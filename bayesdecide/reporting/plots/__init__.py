"""Matplotlib plots of results."""

from inspect import signature
from typing import Any

from matplotlib.axes import Axes

from bayesdecide.errors import InputError
from bayesdecide.reporting.plots import criteria, decisions, fits, linked, logs, rules, studies
from bayesdecide.reporting.plots.style import tidy

_KINDS = (
    criteria.KINDS
    | decisions.KINDS
    | fits.KINDS
    | linked.KINDS
    | logs.KINDS
    | rules.KINDS
    | studies.KINDS
)


def plot(result: Any, kind: str | None = None, *, ax: Axes | None = None, by: Any = None) -> Axes:
    """Plot any result.

    Parameters
    ----------
    result
        A decision, a policy, a curve, a posterior, a check or a study.
    kind : str, optional
        Which of the result's plots, such as "regret" for a decision. The manual lists them, and so
        does the error for an unknown one.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.
    by : str or list of two, optional
        The features for "response", "risk", "map" and a decision's "support".

    Returns
    -------
    matplotlib.axes.Axes
    """
    kinds = next((_KINDS[base] for base in type(result).__mro__ if base in _KINDS), None)
    if kinds is None:
        raise InputError(
            f"plot takes a decision, a policy, a posterior or a study, not {type(result).__name__}."
        )
    if kind is not None and kind not in kinds:
        raise InputError(f"There is no plot {kind!r} of this result. Choose from {list(kinds)}.")
    draw = kinds[kind or next(iter(kinds))]
    if by is not None and "by" not in signature(draw).parameters:
        raise InputError(
            "by= is for the plots 'response', 'risk', 'map' and a decision's 'support'."
        )
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    draw(result, ax, *([] if by is None else [by]))
    tidy(ax)
    return ax
