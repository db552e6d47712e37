"""Empirical welfare maximisation: the rule whose scores on the logs are best (Kitagawa and Tetenov 2018)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population
from bayesdecide.constraints.standard import with_costs
from bayesdecide.criteria.standard import Confounding
from bayesdecide.data.choices import read_choice
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.decision.empirical import EmpiricalDecision
from bayesdecide.decision.recipe import Recipe
from bayesdecide.errors import InputError
from bayesdecide.offpolicy.overlap import thin_cells
from bayesdecide.offpolicy.scores import Scores
from bayesdecide.policies.base import Policy
from bayesdecide.rules.classes import Rule, Tree
from bayesdecide.solvers.driver import SolverOptions, solve_problem
from bayesdecide.solvers.search_problem import SearchProblem
from bayesdecide.solvers.solve import policy_of

_MOST_CELLS = 2**28


def maximise_welfare(recipe: Recipe, progress: bool = False) -> EmpiricalDecision:
    """Score the logs, and search the class."""
    logs, depths = recipe.logs, None
    if (cells := len(logs.sample) * len(logs.actions)) > _MOST_CELLS:
        raise InputError(
            f"Searching {len(logs.sample):,} rows and {len(logs.actions):,} actions would need "
            f"about {cells * 40 / 1e9:.0f} GB, "
            f"and the limit is {_MOST_CELLS * 40 / 1e9:.0f} GB. Learn from a sample of the rows; "
            "evaluate has no such limit."
        )
    scores, rule = Scores(logs, recipe.loss, recipe.estimator).table(), recipe.rule
    if isinstance(rule, Tree) and isinstance(rule.depth, tuple):
        depths = _cross_validated(recipe, rule, scores)
        rule = replace(rule, depth=int(depths["chosen"].idxmax()))
    return EmpiricalDecision(
        _search(replace(recipe, rule=rule), scores, progress), depths, recipe, scores
    )


def _search(recipe: Recipe, scores: np.ndarray, progress: bool = False) -> Policy:
    """The logged rows carry the losses, and the units decided for carry the limits."""
    logs, sample, units = recipe.logs, recipe.logs.sample, recipe.decided
    own = recipe.units is None or units is sample.units
    whole = own and len(units) == len(sample)
    weight = sample.trial.weight / sample.trial.weight.mean()
    population = Population(
        units,
        logs.actions,
        weight if whole else np.ones(len(units)),
        logs.actions.index(recipe.baseline),
    )
    constraints = with_costs(recipe.constraints, recipe.loss.cost)
    supported = np.ones(scores.shape, bool)
    if not recipe.extrapolate:
        supported = ~thin_cells(logs, np.arange(len(sample)))[0]
        supported |= ~supported.any(axis=0)
    logged = None if logs.continuous else sample.logged.table()
    decided = SearchProblem.of(
        recipe.rule, constraints, population, *((supported, logged) if whole else ())
    )
    search_problem = (
        decided
        if whole
        else decided.learning_from(
            replace(population, units=sample.units, weight=weight), supported, logged
        )
    )
    padded = np.pad(scores, ((0, 0), (0, len(search_problem.population.units) - len(sample))))
    objective: Any = padded
    if isinstance(recipe.criterion, Confounding):
        search_problem, objective = (
            replace(search_problem, contested=True),
            recipe.adversary(search_problem.population.weight),
        )
    solution = solve_problem(
        search_problem,
        objective,
        SolverOptions(recipe.time_limit, progress, True),
        recipe.criterion.randomize,
    )
    risk = float(
        np.mean(
            (solution.probabilities(len(scores))[:, : len(sample)] * scores).sum(axis=0) * weight
        )
    )
    solution = solution._replace(
        mix=[(share, form, own[-len(units) :]) for share, form, own in solution.mix]
    )
    # A leaf's size is counted in logged rows.
    checked = decided if whole else replace(decided, rule=Rule())
    return replace(
        policy_of(checked, solution, None), _risk=risk, _learned_from=TrainingRows.of(sample.trial)
    )


def _cross_validated(recipe: Recipe, rule: Tree, scores: np.ndarray) -> pd.DataFrame:
    """Choose the shallowest depth whose held-out gain is within a standard error of the best's."""
    logs, sample, gains = recipe.logs, recipe.logs.sample, {}
    assert isinstance(rule.depth, tuple)
    for depth in sorted(rule.depth):
        own = gains[depth] = np.empty(len(sample))
        for fold in np.unique(sample.fold):
            learned, held = np.flatnonzero(sample.fold != fold), np.flatnonzero(sample.fold == fold)
            part = replace(recipe.on(learned), rule=replace(rule, depth=depth))
            part.logs.reuse_propensities(logs, learned)
            choice = read_choice(
                _search(part, scores[:, learned]), sample.units.iloc[held], logs.actions
            )
            own[held] = scores[logs.actions.index(recipe.baseline), held] - choice.mean_of(
                scores[:, held]
            )
    table = pd.DataFrame(
        [sample.estimate(own)[:2] for own in gains.values()],
        pd.Index(list(gains), name="depth"),
        ["gain", "error"],
    )
    best = gains[table["gain"].idxmax()]
    close = [
        behind.mean <= behind.error
        for behind in (sample.estimate(best - own) for own in gains.values())
    ]
    return table.assign(chosen=np.arange(len(table)) == np.argmax(close))
