"""Deciding from logs: the rule whose scores on the logged rows are best.

This is empirical welfare maximisation (Kitagawa and Tetenov 2018), with doubly robust scores by
default (Athey and Wager 2021). A score is one row's estimate of the loss under one action, so smaller
is better.
"""

from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population, constraints_for
from bayesdecide.constraints.standard import with_costs
from bayesdecide.criteria.standard import Confounding
from bayesdecide.data.choices import read_choice
from bayesdecide.data.ownership import mark_owners
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.decision.hidden_confounder import hidden_confounder
from bayesdecide.decision.problems.base import Problem, formulate
from bayesdecide.decision.results.empirical import EmpiricalDecision, units_of
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import WorstCase
from bayesdecide.offpolicy.logs import LEARNING_ESTIMATORS, Logs, checked_estimator
from bayesdecide.offpolicy.overlap import poor_overlap
from bayesdecide.offpolicy.scores import Scores, applied_to
from bayesdecide.policies.base import Policy
from bayesdecide.rules.classes import Rule, Tree, Unrestricted
from bayesdecide.solvers.driver import SolverOptions, solve_problem
from bayesdecide.solvers.search_problem import SearchProblem, checked_rule
from bayesdecide.solvers.solve import policy_of

_MOST_CELLS = 2**28  # of rows times actions, since a search holds the whole table
_BYTES_PER_CELL = 40  # only to quote the memory in the refusal


@formulate.register(Logs)
def _formulate(logs: Logs, spec: DecisionSpec) -> LogsProblem:
    spec.criterion.require("logs", "Logs")
    if spec.plug_in is not None or spec.weights is not None:
        raise InputError("Logs bring their own weights, and have no plug-in rule: leave those out.")
    if isinstance(spec.rule, Unrestricted):
        raise InputError(
            "One row's score is mostly noise, so logs need a rule class, such as "
            "rules.Tree(depth=2). To decide unit by unit, fit a model."
        )
    trial = logs.sample.trial
    features = [feature.name for feature in trial.covariates]
    rule = checked_rule(Tree() if spec.rule is None else spec.rule, features)
    baseline = spec.baseline
    if logs.continuous and isinstance(baseline, Real):
        baseline = min(logs.actions, key=lambda dose: abs(dose - spec.baseline))
    loss = mark_owners(spec.loss, trial.table, trial)
    constraints = constraints_for(spec.constraints, units_of(spec), trial)
    applied_loss = applied_to(logs.sample, loss, logs.actions)
    return LogsProblem(
        replace(
            spec,
            loss=loss,
            rule=rule,
            constraints=constraints,
            baseline=applied_loss.baseline(baseline),
            estimator=checked_estimator(spec.estimator or logs.estimator, LEARNING_ESTIMATORS),
            diagnostics=applied_loss.baseline_diagnostics(baseline),
        )
    )


class _LearnedRule(NamedTuple):
    """A policy, and each depth's cross-validated gain if several were tried."""

    policy: Policy
    depths: pd.DataFrame | None


class LogsProblem(Problem[_LearnedRule, EmpiricalDecision]):
    """Minimise the mean score of the logged rows. The limits are on the units decided for."""

    def __init__(self, spec: DecisionSpec[Logs]) -> None:
        self.spec = spec
        n_rows = len(spec.evidence.sample)
        n_actions = len(spec.evidence.actions)
        if n_rows * n_actions > _MOST_CELLS:
            raise InputError(
                f"Searching {n_rows:,} rows and {n_actions:,} actions would need about "
                f"{n_rows * n_actions * _BYTES_PER_CELL / 1e9:.0f} GB, and the limit is "
                f"{_MOST_CELLS * _BYTES_PER_CELL / 1e9:.0f} GB. Learn from a sample of the rows; "
                "evaluate has no such limit."
            )

    def solve(self, options: SolverOptions) -> _LearnedRule:
        rule = self.spec.rule
        depths = None
        if isinstance(rule, Tree) and isinstance(rule.depth, tuple):
            depths = _cross_validated_depths(self.spec, rule, self._scores)
            rule = replace(rule, depth=int(depths["chosen"].idxmax()))
        policy = _best_policy(replace(self.spec, rule=rule), self._scores, options)
        return _LearnedRule(policy=policy, depths=depths)

    def summarise(self, solution: _LearnedRule, options: SolverOptions) -> EmpiricalDecision:
        return EmpiricalDecision(
            spec=self.spec, policy=solution.policy, depths=solution.depths, _scores=self._scores
        )

    @cached_property
    def _scores(self) -> np.ndarray:
        """The (action, logged row) estimates of the loss."""
        assert self.spec.estimator is not None
        return Scores(self.spec.evidence, self.spec.loss, self.spec.estimator).table()


def for_logged_rows(spec: DecisionSpec[Logs], rows: np.ndarray) -> DecisionSpec[Logs]:
    """Return the specification for some of the logged rows alone, with its limits in proportion."""
    logs = spec.evidence.subset(rows)
    scaled = spec.for_share(len(rows) / len(units_of(spec)))
    return replace(scaled, evidence=logs, units=logs.sample.units)


def _best_policy(spec: DecisionSpec[Logs], scores: np.ndarray, options: SolverOptions) -> Policy:
    """Search the class for the least weighted mean of the (action, logged row) scores."""
    logs = spec.evidence
    sample = logs.sample
    units = units_of(spec)
    weight = sample.trial.weight / sample.trial.weight.mean()
    supported = np.ones(scores.shape, bool)
    if not spec.extrapolate:
        lacks_overlap = poor_overlap(logs, np.arange(len(sample)))[0]
        supported = ~lacks_overlap
        supported |= ~supported.any(axis=0)  # a row with no supported action may get any
    logged_actions = None if logs.continuous else sample.logged.table()
    constraints = with_costs(spec.constraints, spec.loss.cost)
    logged_rows = Population(sample.units, logs.actions, weight, logs.actions.index(spec.baseline))

    # The solver gets `search_problem`. The policy reports its actions and limits for `units_problem`.
    units_are_from_logs = spec.units is None or units is sample.units
    if units_are_from_logs and len(units) == len(sample):
        population = replace(logged_rows, units=units)
        search_problem = SearchProblem.of(
            spec.rule_class,
            constraints,
            population,
            supported,
            logged_actions,
            features=sample.trial.features,
        )
        units_problem = search_problem
    else:
        # The search sees the logged rows, which carry the losses, and then the units.
        population = replace(logged_rows, units=units, weight=np.ones(len(units)))
        units_problem = SearchProblem.of(
            spec.rule_class, constraints, population, features=sample.trial.features
        )
        search_problem = units_problem.learning_from(logged_rows, supported, logged_actions)
        # A leaf's least size counts logged rows only, so the units get a class that demands nothing.
        units_problem = replace(units_problem, rule=Rule())

    objective: np.ndarray | WorstCase
    if isinstance(spec.criterion, Confounding):
        search_problem = replace(search_problem, has_adversary=True)
        objective = hidden_confounder(spec, search_problem.population.weight)
    else:
        n_unscored = len(search_problem.population.units) - len(sample)
        objective = np.pad(scores, ((0, 0), (0, n_unscored)))
    solution = solve_problem(search_problem, objective, options, spec.criterion.randomize)

    on_logged_rows = solution.probabilities(len(scores))[:, : len(sample)]
    risk = float(np.mean((on_logged_rows * scores).sum(axis=0) * weight))
    # A solution is a mixture of rules. Of each rule's actions, the units' come last.
    on_units = [(share, form, chosen[-len(units) :]) for share, form, chosen in solution.mix]
    policy = policy_of(units_problem, solution._replace(mix=on_units), None)
    return replace(policy, _risk=risk, _learned_from=TrainingRows.of(sample.trial))


def _cross_validated_depths(
    spec: DecisionSpec[Logs], tree: Tree, scores: np.ndarray
) -> pd.DataFrame:
    """Choose the shallowest depth whose held-out gain is within a standard error of the best's."""
    assert isinstance(tree.depth, tuple)
    sample = spec.evidence.sample
    gains = {
        depth: _held_out_gains(replace(spec, rule=replace(tree, depth=depth)), scores)
        for depth in sorted(tree.depth)
    }
    estimates = [sample.estimate(row_gains) for row_gains in gains.values()]
    table = pd.DataFrame(
        {"gain": [gain.mean for gain in estimates], "error": [gain.error for gain in estimates]},
        index=pd.Index(list(gains), name="depth"),
    )
    best_gains = gains[table["gain"].idxmax()]
    shortfalls = [sample.estimate(best_gains - row_gains) for row_gains in gains.values()]
    is_close = [shortfall.mean <= shortfall.error for shortfall in shortfalls]
    return table.assign(chosen=np.arange(len(table)) == np.argmax(is_close))


def _held_out_gains(spec: DecisionSpec[Logs], scores: np.ndarray) -> np.ndarray:
    """Return each logged row's gain under the rule that the other folds choose."""
    logs = spec.evidence
    sample = logs.sample
    baseline_scores = scores[logs.actions.index(spec.baseline)]
    options = SolverOptions(time_limit=spec.time_limit, keep_on_interrupt=True)
    gains = np.empty(len(sample))
    for fold in np.unique(sample.fold):
        training = np.flatnonzero(sample.fold != fold)
        held_out = np.flatnonzero(sample.fold == fold)
        training_spec = for_logged_rows(spec, training)
        training_spec.evidence.reuse_propensities(logs, training)
        policy = _best_policy(training_spec, scores[:, training], options)
        choice = read_choice(policy, sample.units.iloc[held_out], logs.actions)
        gains[held_out] = baseline_scores[held_out] - choice.mean_of(scores[:, held_out])
    return gains
