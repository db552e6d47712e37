"""Matplotlib plots of results."""

from collections.abc import Callable, Hashable
from inspect import signature

from matplotlib.axes import Axes

from bayesdecide.decision.results.in_partitions import refuse_partitioned
from bayesdecide.errors import InputError
from bayesdecide.reporting.plots import (
    criteria,
    decisions,
    fits,
    learners,
    logs,
    networks,
    rules,
    studies,
)
from bayesdecide.reporting.plots.style import tidy

_KINDS = (
    criteria.KINDS
    | decisions.KINDS
    | fits.KINDS
    | learners.KINDS
    | logs.KINDS
    | networks.KINDS
    | rules.KINDS
    | studies.KINDS
)


def plot(
    result: object,
    kind: str | None = None,
    *,
    ax: Axes | None = None,
    by: Hashable | list[Hashable] = None,
) -> Axes:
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

    Examples
    --------
    >>> import bayesdecide as bd
    >>> from matplotlib.figure import Figure
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(trial, outcome="earnings", action="arm", features=["age"], progress=False)
    >>> bd.plot(posterior, "response", by="age", ax=Figure().subplots()).get_ylabel()
    'Mean earnings'
    """
    refuse_partitioned(result)
    kinds = _kinds_of(result)
    if kind is None:
        kind = next(iter(kinds))
    if kind not in kinds:
        raise InputError(f"There is no plot {kind!r} of this result. Choose from {list(kinds)}.")
    draw = kinds[kind]
    if by is not None and "by" not in signature(draw).parameters:
        raise InputError(
            "by= is for the plots 'response', 'risk', 'map' and a decision's 'support'."
        )
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    if by is None:
        draw(result, ax)
    else:
        draw(result, ax, by)
    tidy(ax)
    return ax


def _kinds_of(result: object) -> dict[str, Callable[..., None]]:
    for result_type in type(result).__mro__:
        if result_type in _KINDS:
            return _KINDS[result_type]
    raise InputError(
        f"plot takes a decision, a policy, a posterior or a study, not {type(result).__name__}."
    )
