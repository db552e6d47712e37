"""The Bayes decision problem for some units: their losses under each draw, and the actions open to them.

Words that are used throughout this package:

- The *risk* is the posterior expected loss of one action for one unit.
- A *tile* is a slice of consecutive units, small enough to hold their losses under every draw.
- *chosen* is each unit's action, as a position among the evidence's actions. *choices* holds one such
  array for each rule, by the rule's name.
- A *choice* is an (action, unit) table of probabilities, and a *lottery* is one that is randomised.
- An *adversary* is a criterion that takes a worst case over the draws, in place of their mean.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population
from bayesdecide.constraints.standard import with_costs
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.criteria.standard import Bayes
from bayesdecide.data.tables import sampling_weights
from bayesdecide.decision.bayes.doses import refine_doses
from bayesdecide.decision.bayes.outcomes import all_draws, expected_outcome, weighted_draws
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.distributions import Distribution
from bayesdecide.evidence.base import ALL, Evidence
from bayesdecide.evidence.objectives import Tail, WorstCase
from bayesdecide.identification.support import LackOfOverlap, supported_actions
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.rules.classes import Unrestricted
from bayesdecide.solvers.driver import SolverOptions, solve_problem
from bayesdecide.solvers.search_problem import SearchProblem, open_to
from bayesdecide.solvers.solve import logged_table

_ROUNDING = 1e-13  # risks this close, relative to their size, are a tie
# A study's figure needs a few dozen searches to mean anything, and gains little from hundreds.
_FEWEST_SEARCHES = 24
_MOST_SEARCHES = 300
_UNLIMITED_SOLVES = 10**6  # where nothing is searched
_OVERRUN = 10  # how many times its expected duration a search for one table may take


def population_of(
    spec: DecisionSpec[Evidence], units: pd.DataFrame, weight: np.ndarray
) -> Population:
    """Return some units as constraints see them."""
    actions = spec.evidence.actions
    expected = partial(expected_outcome, spec.evidence, units)
    draws = partial(weighted_draws, spec.evidence, spec.loss)
    return Population(units, actions, weight, actions.index(spec.baseline), expected, draws)


def _search_problem_of(
    spec: DecisionSpec[Evidence], units: pd.DataFrame, weight: np.ndarray, allowed: np.ndarray
) -> SearchProblem | None:
    """Return what there is to search, or None if each unit can be decided alone."""
    rule = spec.rule_class
    has_adversary = not isinstance(spec.criterion, Bayes)
    if isinstance(rule, Unrestricted) and not spec.constraints and not has_adversary:
        return None
    trial = spec.evidence.trial
    if trial is not None:  # numbers that the fit took for labels are labels to the rule too
        categorical = [f.name for f in trial.covariates if f.kind == "category" and f.name in units]
        numbered = [name for name in categorical if pd.api.types.is_numeric_dtype(units[name])]
        units = units.astype(dict.fromkeys(numbered, "category"))
    population = population_of(spec, units, weight)
    logged_actions = None
    if getattr(rule, "min_per_action", 0) and trial and trial.roles.action in units:
        logged_actions = logged_table(trial.roles.action, population)
    constraints = with_costs(spec.constraints, spec.loss.cost)
    features = trial.features if trial else ()
    search_problem = SearchProblem.of(
        rule, constraints, population, allowed, logged_actions, features=features
    )
    return replace(search_problem, has_adversary=has_adversary)


@dataclass(frozen=True, eq=False)
class BayesProblem:
    """Some units, read and checked against the evidence and the loss.

    Attributes
    ----------
    encoded
        The units in the form that the evidence predicts from, with a row for each.
    weight : (unit,)
        The units' sampling weights.
    baseline : int
        The baseline's position among the actions, whereas the `spec` has its label.
    supported : (action, unit)
        Where the data have overlap.
    allowed : (action, unit)
        What may be chosen. It is wider than `supported` where a unit has no supported action or
        the user allows extrapolation, and narrower where a unit is not eligible.
    search_problem : SearchProblem or None
        None if each unit can be decided alone.
    """

    spec: DecisionSpec[Evidence]
    evidence: Evidence
    loss: AppliedLoss
    encoded: np.ndarray
    weight: np.ndarray
    baseline: int
    lacks_of_overlap: list[LackOfOverlap]
    supported: np.ndarray
    allowed: np.ndarray
    search_problem: SearchProblem | None

    @classmethod
    def of(cls, spec: DecisionSpec[Evidence]) -> BayesProblem:
        """Check the units against the evidence and the loss, and find the actions open to them."""
        evidence = spec.evidence.for_loss(spec.loss.linear)
        units, encoded = evidence.read_units(spec.units)
        lacks_of_overlap = evidence.lacks_of_overlap(encoded, evidence.actions)
        weight = sampling_weights(spec.weights, units)
        supported = supported_actions(lacks_of_overlap, len(encoded), len(evidence.actions))
        allowed = supported | ~supported.any(axis=0) | spec.extrapolate
        loss = AppliedLoss.to(evidence, spec.loss, units.copy(deep=False))
        search_problem = _search_problem_of(spec, units, weight, allowed)
        if search_problem is not None:
            allowed = open_to(allowed, search_problem.eligible)
        return cls(
            spec=spec,
            evidence=evidence,
            loss=loss,
            encoded=encoded,
            weight=weight,
            baseline=evidence.actions.index(spec.baseline),
            lacks_of_overlap=lacks_of_overlap,
            supported=supported,
            allowed=allowed,
            search_problem=search_problem,
        )

    @property
    def is_linear(self) -> bool:
        """Whether only the outcome's mean matters."""
        return self.loss.loss.linear or self.evidence.binary

    @property
    def is_separable(self) -> bool:
        """Whether each unit is decided alone, by its own risks."""
        return self.search_problem is None

    @property
    def reweighable(self) -> bool:
        """Whether weights on the draws reach all that the choice depends on."""
        return not any(isinstance(constraint, TailLimit) for constraint in self.spec.constraints)

    @property
    def affordable(self) -> int:
        """How many times a study may solve the problem for one figure."""
        if self.search_problem is None:
            return _UNLIMITED_SOLVES
        solves_per_second = 1 / self.search_problem.seconds
        return int(np.clip(solves_per_second, _FEWEST_SEARCHES, _MOST_SEARCHES))

    def under(self, loss: Loss) -> BayesProblem:
        """Return the problem with another loss."""
        spec = replace(self.spec, loss=loss)
        if loss.linear != self.spec.loss.linear:
            return BayesProblem.of(spec)
        units = self.loss.units
        search_problem = self.search_problem
        if search_problem is not None and search_problem.constraints:  # a budget may use its costs
            search_problem = _search_problem_of(spec, units, self.weight, search_problem.supported)
        applied_loss = AppliedLoss.to(self.evidence, loss, units)
        return replace(self, spec=spec, loss=applied_loss, search_problem=search_problem)

    def sample(self, most: int) -> np.ndarray:
        """Return the positions of at most so many units, always the same ones."""
        n_units = len(self.encoded)
        return np.sort(np.random.default_rng(0).choice(n_units, min(n_units, most), replace=False))

    def subset(self, units: np.ndarray) -> BayesProblem:
        """Return the problem for a sample of the units, which stands for all of them."""
        if len(units) == len(self.encoded):
            return self
        return replace(
            self,
            loss=self.loss.subset(units),
            encoded=self.encoded[units],
            weight=self.weight[units] / (self.weight[units].mean() or 1),
            lacks_of_overlap=[],
            supported=self.supported[:, units],
            allowed=self.allowed[:, units],
            search_problem=self.search_problem and self.search_problem.subset(units),
        )

    def keeps_limits(self, choice: np.ndarray) -> bool:
        """Tell whether (action, unit) probabilities keep every constraint."""
        if self.search_problem is None:
            return True
        population = self.search_problem.population
        return not any(
            constraint.read(choice, population).over > 0
            for constraint in self.search_problem.constraints
        )

    def best(self, objective: np.ndarray | WorstCase) -> np.ndarray:
        """Return the best (action, unit) probabilities for a table or an adversary."""
        n_actions = len(self.allowed)
        if self.search_problem is None:
            assert isinstance(objective, np.ndarray)
            return 1.0 * (self.choose(objective, ALL) == np.arange(n_actions)[:, None])
        options = SolverOptions(self.spec.time_limit)
        randomize = self.spec.criterion.randomize
        solution = solve_problem(self.search_problem, objective, options, randomize)
        return solution.probabilities(n_actions)

    def best_of(self, tables: np.ndarray) -> np.ndarray:
        """Return the (table, unit) best actions if each table were the truth, without proofs."""
        if self.search_problem is None:
            return self.choose(tables, ALL)
        search_problem = self.search_problem.for_tables()
        # An odd table may be far slower to prove than the usual one, and is then cut short.
        seconds = 1 + _OVERRUN * search_problem.seconds
        options = SolverOptions(min(self.spec.time_limit or np.inf, seconds))
        return np.array([solve_problem(search_problem, table, options).chosen for table in tables])

    def least_total(self, weighted_losses: np.ndarray) -> float:
        """Return the least total of a weighted table, within the class and the limits."""
        assert self.search_problem is not None
        losses = np.divide(
            weighted_losses, self.weight, out=np.zeros(weighted_losses.shape), where=self.weight > 0
        )
        choice = replace(self, search_problem=self.search_problem.for_tables()).best(losses)
        return float((choice * weighted_losses).sum())

    def draws(self, probabilities: np.ndarray) -> Tail:
        """Return all the weighted losses, with each draw's probability."""
        return all_draws(self.evidence, self.losses, self.weight).less(0.0, probabilities)

    def losses(self, units: slice | np.ndarray) -> np.ndarray:
        """Return the (action, draw, unit) expected losses of a slice or an array of positions."""
        return self.loss.table(self.evidence.forecast(self.encoded[units]), units)

    def choose(self, risk: np.ndarray, tile: slice) -> np.ndarray:
        """Return each unit's allowed action of least risk. Ties go to the baseline."""
        n_actions = len(self.allowed)
        open_risk = np.where(self.allowed[:, tile], risk, np.inf)
        least = open_risk.min(axis=-2)
        baseline_ties = open_risk[..., self.baseline, :] <= least + _ROUNDING * np.abs(least)
        # The first of the least, as argmin gives; but that is slow across a short axis.
        from_end = np.arange(n_actions, 0, -1, dtype=np.min_scalar_type(n_actions))
        is_least = open_risk == least[..., None, :]
        first_least = n_actions - (is_least * from_end[:, None]).max(axis=-2)
        return np.where(baseline_ties, self.baseline, first_least.astype(np.intp))

    def solve_tile(
        self, tile: slice, searched: np.ndarray | None = None, lottery: np.ndarray | None = None
    ) -> TileSolution:
        """Find the Bayes actions of a tile of units, with their losses under each draw.

        If a search has chosen for all units, `searched` has its actions, which are kept, and
        `lottery` has its probabilities if it is randomised.
        """
        actions = self.evidence.actions
        response = self.evidence.respond(self.encoded[tile])
        forecast = [response(action) for action in actions]
        losses = self.loss.table(forecast, tile)
        risk = losses.mean(axis=1)
        chosen = self.choose(risk, tile) if searched is None else searched[tile]
        if lottery is None:
            chosen_losses = _losses_of(chosen, losses)
        else:
            chosen_losses = np.einsum("au,adu->du", lottery[:, tile], losses)
        if not self.evidence.continuous:
            dose = np.zeros(len(chosen))
        elif searched is not None:
            dose = np.array(actions)[chosen]
        else:
            dose = refine_doses(
                self.loss,
                response,
                tile,
                risk=risk,
                allowed=self.allowed[:, tile],
                chosen=chosen,
                chosen_losses=chosen_losses,
            )
        return TileSolution(
            forecast=forecast,
            losses=losses,
            risk=risk,
            chosen=chosen,
            dose=dose,
            chosen_losses=chosen_losses,
        )

    def label(self, chosen: np.ndarray, dose: np.ndarray | None) -> pd.Series:
        """Return the choices as the user's labels or as doses, on the units' index."""
        is_refined = self.evidence.continuous and dose is not None
        labels = dose if is_refined else pd.Index(self.evidence.actions).take(chosen)
        return pd.Series(labels, self.loss.units.index, name="action", copy=True)


class TileSolution(NamedTuple):
    """The Bayes actions of a tile of units."""

    forecast: list[Distribution]  # of the outcome under each action
    losses: np.ndarray  # (action, draw, unit)
    risk: np.ndarray  # (action, unit)
    chosen: np.ndarray
    dose: np.ndarray
    chosen_losses: np.ndarray  # (draw, unit)


def _losses_of(chosen: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Return the (draw, unit) losses of each unit's chosen action, by one flat gather."""
    _, n_draws, n_units = losses.shape
    within_action = np.arange(n_units) + n_units * np.arange(n_draws)[:, None]
    return losses.take(chosen * n_draws * n_units + within_action)
