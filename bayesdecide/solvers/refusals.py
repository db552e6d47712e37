"""Why a problem cannot be solved: its search is too long, or no rule keeps its limits."""

from numbers import Real

import numpy as np

from bayesdecide.constraints.standard import Eligible
from bayesdecide.errors import InputError
from bayesdecide.messages.text import number
from bayesdecide.solvers.search_problem import SearchProblem

_HOUR = 3600.0


def require_feasible_time(problem: SearchProblem, time_limit: float | None) -> None:
    """Check a time limit. Without one, refuse a search that would take over an hour."""
    if time_limit is not None:
        if not (isinstance(time_limit, Real) and 0 < time_limit < np.inf):
            raise InputError(
                f"time_limit must be a number of seconds above zero, not {time_limit!r}."
            )
        return
    seconds = problem.search.seconds(len(problem.population.actions))
    if seconds > _HOUR:
        hours = float(f"{seconds / _HOUR:.1g}")
        raise InputError(
            f"This search would take about {number(hours)} hours, and the limit "
            "is one. Give it a time_limit, to get the best rule found by then, or use fewer features; "
            "for a tree, also less depth, or bins=."
        )


def failure(search_problem: SearchProblem, proven: bool, at_fault: np.ndarray | None) -> str:
    """Say that no rule was found within the limits, or within the constraints at some positions."""
    named = [
        constraint
        for position, constraint in enumerate(search_problem.constraints)
        if at_fault is None or position in at_fault or isinstance(constraint, Eligible)
    ]
    limits = "; ".join(map(str, named))
    if not proven:
        return (
            f"The search stopped before it found a rule that keeps these limits, though one may exist: "
            f"{limits}. Give it a longer time_limit, or ease them."
        )
    rule_class = type(search_problem.rule).__name__
    subject = "No choice of actions" if rule_class == "Unrestricted" else f"No {rule_class} rule"
    which = "these limits together" if len(named) > 1 else "this limit"
    message = f"{subject} can keep {which}: {limits}."
    if not search_problem.supported.all():
        message += " Unsupported actions are left out, unless you allow extrapolation."
    return message
