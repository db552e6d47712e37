"""From any table of losses to the best rule."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population, constraints_for
from bayesdecide.constraints.tails import TailLimit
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
from bayesdecide.policies.base import ListedPolicy, Policy, ReadablePolicy
from bayesdecide.policies.column_types import column_types
from bayesdecide.policies.forms import Form, leaf_of, leaves
from bayesdecide.policies.limit_use import readings
from bayesdecide.policies.lottery import Lottery, draw_lots
from bayesdecide.policies.questions import Cells
from bayesdecide.rules.classes import Tree
from bayesdecide.solvers.driver import Solution, SolverOptions, solve_problem
from bayesdecide.solvers.search_problem import SearchProblem, settled_rule


def solve(
    losses: Any,
    features: Any = None,
    *,
    rule: Any = None,
    constraints: Any = (),
    weights: Any = None,
    baseline: Any = None,
    logged: Any = None,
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

    Raises
    ------
    InputError
        If the limits cannot be kept, or the search would take over an hour and has no time limit.

    Examples
    --------
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, 2.0, 4.0]})
    >>> print(solve(losses, pd.DataFrame({"age": [20, 30, 40, 50]}), rule=Tree(depth=1)))
    Give 'offer' if age ≤ 30.
    Otherwise give 'none'.
    """
    actions, risk, units = read_losses(losses, features)
    population = Population(
        units, actions, sampling_weights(weights, units), baseline_among(actions, baseline)
    )
    design = [name for name in (weights, logged) if isinstance(name, str)]
    rule = settled_rule(rule, [name for name in units.columns.tolist() if name not in design])
    search_problem = SearchProblem.of(
        rule,
        constraints_for(constraints, units),
        population,
        logged=None if logged is None else logged_table(logged, population),
    )
    policy = policy_of(
        search_problem,
        solve_problem(search_problem, risk, SolverOptions(time_limit, progress, True), randomize),
        risk,
    )
    return replace(policy, _learned_from=TrainingRows(units, getattr(rule, "features", ()), risk))


def read_losses(losses: Any, features: Any) -> tuple[tuple[Any, ...], np.ndarray, pd.DataFrame]:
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


def logged_table(logged: Any, population: Population) -> np.ndarray:
    """Return an (action, unit) table with a one for each unit's logged action."""
    units = population.units
    if isinstance(logged, pd.Series):
        values = logged.iloc[align(logged.index, units.index, "The logged actions")]
    else:
        values = column(units, logged, "logged action")
    return 1.0 * (
        pd.Index(population.actions).get_indexer(values)
        == np.arange(len(population.actions))[:, None]
    )


def policy_of(
    search_problem: SearchProblem,
    solution: Solution,
    risk: np.ndarray | None,
    kind: Any = ListedPolicy,
    **more: Any,
) -> Policy:
    """Turn a solution into a policy, and check what that policy really does against the limits."""
    population, actions, index = (
        search_problem.population,
        pd.Index(search_problem.population.actions),
        search_problem.population.units.index,
    )
    shared: dict[str, Any] = {
        "labels": population.actions,
        "baseline": population.actions[population.baseline],
    }
    chosen, limits, single = solution.chosen, None, not solution.randomised
    for _, form, own in solution.mix:
        if form is not None:
            _check_form(search_problem, form, own)
    choice: Any = (
        solution.probabilities(len(actions)) if search_problem.constraints or not single else None
    )

    def readable(form: Form) -> dict[str, Any]:
        return {"form": form, "column_types": column_types(form, population.units)}

    if not single:
        rules = [
            (share, ReadablePolicy(**readable(form), **shared))
            for share, form, _ in solution.mix
            if form is not None
        ]
        kind = Lottery
        more = {"rules": tuple(rules), "_table": choice, "_for": population.units}
        chosen = draw_lots(choice, index)
    elif solution.form is not None:
        kind, more = ReadablePolicy, readable(solution.form)
    elif kind is ListedPolicy:
        more = {"_for": population.units}
    if search_problem.constraints:
        limits = readings(search_problem.constraints, choice, population)
        tails = [
            i for i, each in enumerate(search_problem.constraints) if isinstance(each, TailLimit)
        ]
        limits["price"] = np.bincount(
            np.append(search_problem.owners, tails).astype(int), solution.prices, len(limits)
        )
        if not limits["kept"].all():
            raise RuntimeError(
                f"The solver's rule breaks a limit, which is a fault in bayesdecide:\n{limits}"
            )
    lost = (
        None
        if risk is None
        else risk[chosen, np.arange(len(chosen))]
        if single
        else (choice * risk).sum(axis=0)
    )
    return kind(
        status=solution.status,
        gap=solution.gap,
        constraints=search_problem.constraints,
        _limits=limits,
        _actions=pd.Series(actions.take(chosen), index, name="action"),
        _units=len(chosen),
        _risk=None if lost is None else float(np.mean(lost * population.weight)),
        **shared,
        **more,
    )


def _check_form(search_problem: SearchProblem, form: Form, chosen: np.ndarray) -> None:
    """Apply the rule to the table afresh. Eligibility may split a leaf, and so hide its size."""
    leaf = leaf_of(form, Cells(search_problem.population.units))
    sound = np.array_equal(np.array([action for _, action in leaves(form)])[leaf], chosen)
    if isinstance(search_problem.rule, Tree) and search_problem.eligible.all():
        sizes = np.bincount(leaf)
        sound &= bool(sizes[sizes > 0].min() >= search_problem.rule.min_leaf)
    if not sound:
        raise RuntimeError(
            "The rule does not give the solver's own result, which is a fault in bayesdecide."
        )
