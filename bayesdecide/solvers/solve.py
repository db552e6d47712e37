"""From any table of losses to the best rule."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Population, constraints_for
from bayesdecide.data.actions import baseline_among, sort_labels
from bayesdecide.data.tables import (
    align,
    as_frame,
    column,
    numbers,
    rows_at_fault,
    sampling_weights,
)
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.errors import InputError
from bayesdecide.messages.text import native
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.rules.classes import Constant, FeatureRule, Rule
from bayesdecide.solvers.driver import SolverOptions, solve_problem
from bayesdecide.solvers.search_problem import SearchProblem, checked_rule
from bayesdecide.solvers.to_policy import policy_of


@overload
def solve(
    losses: Any,
    features: Any = ...,
    *,
    rule: Constant | FeatureRule,
    constraints: Constraint | Sequence[Constraint] | None = ...,
    weights: Hashable | pd.Series | None = ...,
    baseline: Hashable | None = ...,
    logged: Hashable | pd.Series | None = ...,
    randomize: Literal[False] = ...,
    time_limit: float | None = ...,
    progress: bool = ...,
) -> ReadablePolicy: ...


@overload
def solve(
    losses: Any,
    features: Any = ...,
    *,
    rule: Rule | None = ...,
    constraints: Constraint | Sequence[Constraint] | None = ...,
    weights: Hashable | pd.Series | None = ...,
    baseline: Hashable | None = ...,
    logged: Hashable | pd.Series | None = ...,
    randomize: bool = ...,
    time_limit: float | None = ...,
    progress: bool = ...,
) -> Policy: ...


def solve(
    losses: Any,
    features: Any = None,
    *,
    rule: Rule | None = None,
    constraints: Constraint | Sequence[Constraint] | None = (),
    weights: Hashable | pd.Series | None = None,
    baseline: Hashable | None = None,
    logged: Hashable | pd.Series | None = None,
    randomize: bool = False,
    time_limit: float | None = None,
    progress: bool = True,
) -> Policy:
    """Find the rule with the least mean loss in a table.

    Parameters
    ----------
    losses : DataFrame
        A row per unit and a column per action. Smaller is better, so negate rewards.
    features : DataFrame, optional
        The columns that the rule and the constraints read, matched to the losses by index.
    rule : Rule, optional
        From `bayesdecide.rules`. By default any unit may get any action.
    constraints : list of Constraint, optional
        From `bayesdecide.constraints`.
    weights : str or Series, optional
        How many people each unit stands for.
    baseline : label, optional
        The status quo, which ties go to. By default the first action in sorted order.
    logged : str or Series, optional
        The action that each unit had, for a tree's ``min_per_action``.
    randomize : bool
        Whether units may get actions by lot, with the limits kept on average.
    time_limit : float, optional
        Seconds after which the best rule so far is returned, as it is after Ctrl-C. By default a
        search runs to its end, but gets about half a minute to close a gap that limits leave.
    progress : bool
        Whether a long search shows a progress bar.

    Returns
    -------
    Policy
        Its `status` says whether it is proven optimal, and its `gap` how far from that it may be.

    Raises
    ------
    InputError
        If the limits cannot be kept, or the search would take over an hour and has no time limit.

    References
    ----------
    Dantzig, G. B. and Wolfe, P. (1960). Decomposition principle for linear programs. *Operations
    Research* 8, 101–111.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, 2.0, 4.0]})
    >>> people = pd.DataFrame({"age": [20, 30, 40, 50]})
    >>> print(bd.solve(losses, people, rule=bd.rules.Tree(depth=1)))
    Give 'offer' if age ≤ 30.
    Otherwise give 'none'.

    With only one offer to make, it goes to the unit that gains most.

    >>> policy = bd.solve(losses, people, constraints=bd.constraints.Capacity("offer", count=1))
    >>> policy.predict(people).tolist()
    ['offer', 'none', 'none', 'none']
    """
    actions, risk, units = read_losses(losses, features)
    population = Population(
        units=units,
        actions=actions,
        weight=sampling_weights(weights, units),
        baseline=baseline_among(actions, baseline),
    )
    design_columns = [name for name in (weights, logged) if isinstance(name, str)]
    rule = checked_rule(
        rule, [name for name in units.columns.tolist() if name not in design_columns]
    )
    problem = SearchProblem.of(
        rule,
        constraints_for(constraints, units),
        population,
        logged=None if logged is None else logged_table(logged, population),
    )
    options = SolverOptions(time_limit=time_limit, progress=progress, keep_on_interrupt=True)
    solution = solve_problem(problem, risk, options, randomize)
    policy = policy_of(problem, solution, risk)
    return replace(policy, _learned_from=TrainingRows(units, getattr(rule, "features", ()), risk))


def read_losses(
    losses: Any, features: Any
) -> tuple[tuple[Hashable, ...], np.ndarray, pd.DataFrame]:
    """Return the sorted actions, the (action, unit) losses, and the units in the losses' order."""
    table = as_frame(losses, "losses")
    actions = sort_labels(map(native, table.columns))
    if not actions:
        raise InputError("The losses need a column for each action.")
    risk = np.array([numbers(column(table, action, "action")) for action in actions])
    if np.isnan(risk).any():
        action = actions[int(np.isnan(risk).any(axis=1).argmax())]
        raise InputError(
            f"The loss of {action!r} is missing in "
            f"{rows_at_fault(table[action], table[action].isna())}. Fill "
            "those cells; to bar an action for some units, use constraints.Eligible."
        )
    if features is None:
        return actions, risk, pd.DataFrame(index=table.index)
    units = as_frame(features, "features")
    if not units.index.equals(table.index):
        units = units.iloc[align(units.index, table.index, "The features")]
    return actions, risk, units


def logged_table(logged: Hashable | pd.Series, population: Population) -> np.ndarray:
    """Return an (action, unit) table with a one for each unit's logged action."""
    units = population.units
    if isinstance(logged, pd.Series):
        values = logged.iloc[align(logged.index, units.index, "The logged actions")]
    else:
        values = column(units, logged, "logged action")
    positions = pd.Index(population.actions).get_indexer(values)
    return (positions == np.arange(len(population.actions))[:, None]).astype(float)
