"""Turning a solver's solution into a policy, and checking it without trusting the solver."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.tails import TailLimit
from bayesdecide.policies.base import ListedPolicy, Policy, ReadablePolicy
from bayesdecide.policies.column_types import column_types
from bayesdecide.policies.forms import Form, leaf_of, leaves
from bayesdecide.policies.limit_use import readings
from bayesdecide.policies.lottery import Lottery, draw_lots
from bayesdecide.policies.questions import Cells
from bayesdecide.rules.classes import Tree
from bayesdecide.solvers.search_problem import SearchProblem
from bayesdecide.solvers.solution import Solution


def policy_of(
    search_problem: SearchProblem,
    solution: Solution,
    risk: np.ndarray | None,
    kind: type[Policy] = ListedPolicy,
    **more: Any,
) -> Policy:
    """Turn a solution into a policy, and check what that policy really does against the limits.

    A single unrestricted rule becomes a policy of the class `kind`, with `more` as its further fields.
    """
    population = search_problem.population
    units = population.units
    for _, form, actions in solution.mix:
        if form is not None:
            _check_form(search_problem, form, actions)

    chosen = solution.chosen
    if solution.randomised:
        chosen = draw_lots(solution.probabilities(len(population.actions)), units.index)
    labels: dict[str, Any] = {
        "labels": population.actions,
        "baseline": population.actions[population.baseline],
    }
    fields: dict[str, Any] = labels | {
        "status": solution.status,
        "gap": solution.gap,
        "constraints": search_problem.constraints,
        "_limits": _checked_limits(search_problem, solution),
        "_actions": pd.Series(
            pd.Index(population.actions).take(chosen), units.index, name="action"
        ),
        "_units": len(chosen),
        "_risk": None if risk is None else _mean_risk(solution, risk, population.weight),
    }

    def readable(form: Form, fields: dict[str, Any]) -> ReadablePolicy:
        return ReadablePolicy(form=form, column_types=column_types(form, units), **fields)

    if solution.randomised:
        rules = tuple(
            (share, readable(form, labels)) for share, form, _ in solution.mix if form is not None
        )
        probabilities = solution.probabilities(len(population.actions))
        return Lottery(rules=rules, _table=probabilities, _for=units, **fields)
    if solution.form is not None:
        return readable(solution.form, fields)
    if kind is ListedPolicy:
        return ListedPolicy(_for=units, **fields)
    return kind(**fields, **more)


def _mean_risk(solution: Solution, risk: np.ndarray, weight: np.ndarray) -> float:
    if solution.randomised:
        by_unit = (solution.probabilities(len(risk)) * risk).sum(axis=0)
    else:
        by_unit = risk[solution.chosen, np.arange(len(solution.chosen))]
    return float(np.mean(by_unit * weight))


def _checked_limits(problem: SearchProblem, solution: Solution) -> pd.DataFrame | None:
    """Return each constraint's use and price, once it is seen to be kept."""
    if not problem.constraints:
        return None
    probabilities = solution.probabilities(len(problem.population.actions))
    limits = readings(problem.constraints, probabilities, problem.population)
    tail_limits = [
        position
        for position, constraint in enumerate(problem.constraints)
        if isinstance(constraint, TailLimit)
    ]
    constraint_of_price = np.append(problem.owners, tail_limits).astype(int)
    limits["price"] = np.bincount(constraint_of_price, solution.prices, len(limits))
    if not limits["kept"].all():
        raise RuntimeError(
            f"The solver's rule breaks a limit, which is a fault in bayesdecide:\n{limits}"
        )
    return limits


def _check_form(problem: SearchProblem, form: Form, chosen: np.ndarray) -> None:
    """Apply the rule to the table afresh."""
    leaf = leaf_of(form, Cells(problem.population.units))
    action_of_leaf = np.array([action for _, action in leaves(form)])
    is_sound = np.array_equal(action_of_leaf[leaf], chosen)
    # Eligibility may split a leaf, and so hide its size.
    if isinstance(problem.rule, Tree) and problem.eligible.all():
        sizes = np.bincount(leaf)
        is_sound &= bool(sizes[sizes > 0].min() >= problem.rule.min_leaf)
    if not is_sound:
        raise RuntimeError(
            "The rule does not give the solver's own result, which is a fault in bayesdecide."
        )
