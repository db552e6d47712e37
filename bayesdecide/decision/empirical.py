"""Empirical welfare maximisation: the rule whose scores on the logs are best (Kitagawa and Tetenov 2018)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.constraints.base import Constraint, Scope
from bayesdecide.constraints.standard import with_costs
from bayesdecide.core.choices import Choice, read_choice
from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import ALL
from bayesdecide.core.labels import labelled
from bayesdecide.core.provenance import Provenance
from bayesdecide.core.text import count, number, percent
from bayesdecide.criteria.confounding import HiddenRegret
from bayesdecide.criteria.standard import Confounding, Criterion
from bayesdecide.decision.ruled import Ruled
from bayesdecide.losses.base import Loss
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.overlap import overlap_of, thin_cells
from bayesdecide.offpolicy.scores import Scores
from bayesdecide.rules.classes import Rule, Tree
from bayesdecide.solvers.driver import Effort, solve_task
from bayesdecide.solvers.policy import Policy, ReadablePolicy, limit_lines
from bayesdecide.solvers.solve import policy_of
from bayesdecide.solvers.task import Task

LEARNERS = ("dr", "ipw", "direct")
IN_SAMPLE = (
    "These figures are from the rows that chose the rule, so they flatter it and are no evidence. "
    "bayesdecide.evaluate(decision) gives a held-out estimate."
)
_MOST_CELLS = 2**28


@dataclass(frozen=True, eq=False)
class Recipe:
    """The arguments of `decide` for logs, with their defaults settled. `units` of None are the logs' own."""

    logs: Logs
    loss: Loss
    units: pd.DataFrame | None
    baseline: Any
    rule: Rule
    constraints: tuple[Constraint, ...]
    estimator: str
    extrapolate: bool
    time_limit: float | None
    criterion: Criterion

    @property
    def decided(self) -> pd.DataFrame:
        """The units that get actions, and that the limits are about."""
        return self.logs.sample.trial.table if self.units is None else self.units

    def adversary(self, weight: np.ndarray) -> HiddenRegret:
        """Return the hidden confounder, for a search whose first rows are the logged ones."""
        logs, criterion, sample = self.logs, self.criterion, self.logs.sample
        assert isinstance(criterion, Confounding)
        if logs.continuous or self.estimator == "direct":
            raise InputError(
                "Confounding bounds the weights of labelled actions, so it needs the estimator "
                "'dr' or 'ipw', and no dose."
            )
        scores = Scores(logs, self.loss, self.estimator)
        against = read_choice(
            self.baseline if criterion.against is None else criterion.against,
            sample.units,
            logs.actions,
        )
        design = sample.trial.arm, weight, logs.propensities.inverse
        return HiddenRegret(
            scores.modelled(ALL), scores.residual, *design, against.table(), criterion.gamma
        )

    def on(self, rows: np.ndarray) -> "Recipe":
        """Return the recipe for some of the logged rows alone, with counts and totals in proportion."""
        logs, share = self.logs.subset(rows), len(rows) / len(self.decided)
        return replace(
            self,
            logs=logs,
            units=logs.sample.units,
            constraints=tuple(c.scaled(share) for c in self.constraints),
        )


@dataclass(frozen=True, eq=False, repr=False)
class EmpiricalDecision(Ruled):
    """The result of `decide` for logs. Its risks and gains are in-sample: see `evaluate`.

    Attributes
    ----------
    policy : Policy
    depths : pandas.DataFrame or None
        Each depth's cross-validated gain, if several were tried.
    """

    policy: Policy
    depths: pd.DataFrame | None
    _recipe: Recipe
    _scores: np.ndarray

    @property
    def loss(self) -> Loss:
        """The loss that was minimised."""
        return self._recipe.loss

    @property
    def units(self) -> pd.DataFrame:
        """The table that was decided for."""
        return self._recipe.decided

    @property
    def criterion(self) -> Criterion:
        """What was minimised."""
        return self._recipe.criterion

    @property
    def probabilities(self) -> pd.DataFrame:
        """Each unit's chance of each action."""
        table = read_choice(self.policy, self.units, self.policy.labels).table()
        return pd.DataFrame(table.T, self.units.index, pd.Index(self.policy.labels, name="action"))

    def value(self, policy: Any) -> float:
        """Return any policy's in-sample value by this decision's criterion."""
        sample = self._recipe.logs.sample
        choice, weight = (
            read_choice(policy, sample.units, self.policy.labels),
            sample.trial.weight / sample.trial.weight.sum(),
        )
        if isinstance(self.criterion, Confounding):
            return self._recipe.adversary(weight).value(
                np.broadcast_to(choice.table(), self._scores.shape)
            )
        return float(choice.mean_of(self._scores) @ weight)

    @property
    def counts(self) -> pd.Series:
        """How many units get each action."""
        labels = pd.Index(self.policy.labels, name="action")
        return pd.Series(
            np.bincount(labels.get_indexer(self.actions), minlength=len(labels)), labels
        )

    @property
    def risk(self) -> xr.DataArray:
        """The (unit, action) scores of the logged rows. One row's is mostly noise."""
        return labelled(
            self._scores.T.copy(), self._recipe.logs.sample.units.index, self.policy.labels, "risk"
        )

    @property
    def gain(self) -> float:
        """The in-sample gain per unit over the baseline for everyone."""
        return float(self.regret["excess"].iloc[2 + self.policy.labels.index(self.baseline)])

    @property
    def regret(self) -> pd.DataFrame:
        """The in-sample risk of the rule, of its shares at random, and of each action for everyone."""
        weight = self._recipe.logs.sample.trial.weight
        shares, constants = self._choice.shares(weight), self._scores @ weight / weight.sum()
        risk = np.array(
            [
                np.average(self._choice.mean_of(self._scores), weights=weight),
                shares @ constants,
                *constants,
            ]
        )
        names = [
            "rule",
            "random",
            *(f"always {a}" if a in ("rule", "random") else a for a in self.policy.labels),
        ]
        columns = {
            "risk": risk,
            "excess": risk - risk[0],
            "share_differs": [0, 1 - shares @ shares, *(1 - shares)],
        }
        return pd.DataFrame(columns, pd.Index(names, name="rule", dtype=object))

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Findings about the logs, and about how well they cover the rule."""
        logs = self._recipe.logs
        overlap = overlap_of(logs, self._choice, logs.propensities.ratio(self._choice, slice(None)))
        return (
            *logs.diagnostics,
            *[Diagnostic("unsupported", overlap.headline)] * (not overlap.sufficient),
        )

    @property
    def headline(self) -> str:
        """The gain in a sentence or two, which claim nothing."""
        if isinstance(self.criterion, Confounding):
            return f"{self._gain_in_words} Its {self.criterion.measure} is {number(self.value(self.policy))}."
        return self._gain_in_words

    @property
    def _gain_in_words(self) -> str:
        return (
            f"On the rows that chose it, the rule gains {number(self.gain)} per unit over "
            f"{self.baseline!r} for everyone."
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit: its ``action``, its ``leaf``, and whether it is like the logged rows."""
        logs, units, policy = self._recipe.logs, self.units, self.policy
        supported = policy.apply(units).supported & ~logs.unlike(
            units, pd.Index(policy.labels).get_indexer(self.actions)
        )
        leaf = {"leaf": policy.leaf(units).array} if isinstance(policy, ReadablePolicy) else {}
        return self.actions.to_frame().assign(**leaf, supported=supported)

    def __repr__(self) -> str:
        given, recipe = self.counts[self.counts > 0], self._recipe
        lines = [
            f"Decision for {count(len(self.units), 'unit')} under {self.loss!r}, from logs "
            f"({recipe.estimator})",
            *(
                f"  {a!r}{' (baseline)' * (a == self.baseline)}: {n:,} ({percent(n / len(self.units))})"
                for a, n in zip(given.index.tolist(), given, strict=True)
            ),
            str(self.policy),
            *(
                []
                if self.depths is None
                else [f"Cross-validation chose a depth of {self.depths['chosen'].idxmax()}."]
            ),
            self.policy.standing,
            *limit_lines(self.limits),
            f"{self.headline} {IN_SAMPLE}",
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    @cached_property
    def _choice(self) -> Choice:
        return read_choice(self.policy, self._recipe.logs.sample.units, self.policy.labels)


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
    scope = Scope(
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
    decided = Task.of(recipe.rule, constraints, scope, *((supported, logged) if whole else ()))
    task = (
        decided
        if whole
        else decided.learning_from(
            replace(scope, units=sample.units, weight=weight), supported, logged
        )
    )
    padded = np.pad(scores, ((0, 0), (0, len(task.scope.units) - len(sample))))
    objective: Any = padded
    if isinstance(recipe.criterion, Confounding):
        task, objective = replace(task, contested=True), recipe.adversary(task.scope.weight)
    solution = solve_task(
        task, objective, Effort(recipe.time_limit, progress, True), recipe.criterion.randomize
    )
    risk = float(
        np.mean(
            (solution.probabilities(len(scores))[:, : len(sample)] * scores).sum(axis=0) * weight
        )
    )
    solution = solution._replace(
        mix=[(share, form, own[-len(units) :]) for share, form, own in solution.mix]
    )
    checked = (
        decided if whole else replace(decided, rule=Rule())
    )  # a leaf's size is counted in logged rows
    return replace(
        policy_of(checked, solution, None), _risk=risk, _learned_from=Provenance.of(sample.trial)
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
