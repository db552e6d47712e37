"""The Bayes rule: the action of least conditional risk, among those that the data support."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population
from bayesdecide.decision.bayes.problem import BayesProblem, population_of
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.messages.text import number
from bayesdecide.policies.base import Policy
from bayesdecide.runtime.parallel import in_parallel
from bayesdecide.runtime.unit_random import keyed_uniforms, unit_keys
from bayesdecide.solvers.search_problem import eligibility, open_to

_NUDGE = 1e-7  # a relative change of the prices that only units tied at them notice


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BayesPolicy(Policy):
    """A rule that gives each unit the action of least conditional risk."""

    _spec: DecisionSpec

    def predict(self, units: Any) -> pd.Series:
        problem = self._problem(units)
        if not problem.evidence.continuous:
            return problem.label(problem.choose(WeightedRisk.of(problem).risk, slice(None)), None)

        def choose(tile: slice) -> tuple[np.ndarray, np.ndarray]:
            solution = problem.solve_tile(tile)
            return solution.chosen, solution.dose

        tiles = problem.evidence.tiles(len(problem.encoded))
        chosen, doses = zip(*in_parallel(choose, tiles), strict=True)
        return problem.label(np.concatenate(chosen), np.concatenate(doses))

    def __str__(self) -> str:
        spec = self._spec
        caveat = "" if spec.extrapolate else ", among the actions that the data support for it"
        return (
            f"Give each unit the action with the least expected loss under {spec.loss!r}{caveat}. "
            f"Ties go to {spec.baseline!r}."
        )

    def _problem(self, units: Any) -> BayesProblem:
        return BayesProblem.of(replace(self._spec, units=units, weights=None, constraints=()))

    def _population_of(self, units: pd.DataFrame, weight: np.ndarray) -> Population:
        return population_of(self._spec, units, weight)

    def _unsupported_units(self, units: pd.DataFrame) -> np.ndarray:
        return np.asarray(~self._problem(units).supported.all(axis=0))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PricedPolicy(BayesPolicy):
    """The Bayes rule with each limit's shadow price added to the risk, so that units decouple.

    The limits hold for the units that it was found for, which keep their actions. On others they hold
    only roughly, and `apply` says how well.
    """

    _solved: BayesProblem
    _solved_risk: np.ndarray
    _prices: np.ndarray

    def predict(self, units: Any) -> pd.Series:
        problem = self._problem(units)
        population = self._population_of(problem.loss.units, problem.weight)
        allowed = open_to(problem.allowed, eligibility(self.constraints, population))
        risk = WeightedRisk.of(problem).risk
        if_dearer, if_cheaper = self._choices(replace(problem, allowed=allowed), risk, population)
        # Units that tie at the prices are served in the share that was found, by a lot tied to their labels.
        share_served, settled_actions = self._at_the_margin
        keys = _keys(problem)
        chosen = np.where(keyed_uniforms(keys, 1)[0] < share_served, if_cheaper, if_dearer)
        settled = settled_actions.reindex(keys, fill_value=-1).to_numpy()
        is_settled = (settled >= 0) & allowed[settled, np.arange(len(keys))]
        return problem.label(np.where(is_settled, settled, chosen), None)

    def __str__(self) -> str:
        prices = [
            f"{number(price)} for “{name}”" for name, price in self.limits["price"].items() if price
        ]
        if not prices:
            return super().__str__()
        return f"{super().__str__()} Each use of a limit is charged its price: {'; '.join(prices)}."

    def _choices(
        self, problem: BayesProblem, risk: np.ndarray, population: Population
    ) -> list[np.ndarray]:
        """Return the choices at prices a shade higher, and a shade lower."""
        assert self._solved.search_problem is not None
        priced = zip(self._prices, self._solved.search_problem.limits, strict=True)
        charges = sum(price * limit.usage(population) for price, limit in priced if price)
        return [
            problem.choose(risk + (1 + nudge) * charges, slice(None)) for nudge in (_NUDGE, -_NUDGE)
        ]

    @cached_property
    def _at_the_margin(self) -> tuple[float, pd.Series]:
        """The share of tied units that were served, and the actions of units that prices do not settle."""
        solved = self._solved
        assert self._actions is not None and solved.search_problem is not None
        chosen = self._positions(self._actions)
        population = solved.search_problem.population
        if_dearer, if_cheaper = self._choices(solved, self._solved_risk, population)
        is_tied = if_dearer != if_cheaper
        share_served = (
            float(np.mean(chosen[is_tied] == if_cheaper[is_tied])) if is_tied.any() else 0.0
        )
        is_unsettled = is_tied | (chosen != if_dearer)
        return share_served, pd.Series(chosen[is_unsettled], _keys(solved)[is_unsettled])


def _keys(problem: BayesProblem) -> np.ndarray:
    """Identify units by their labels and by what the evidence knows of them."""
    keys = unit_keys(problem.loss.units.index, 0)
    if problem.encoded.size == 0:
        return keys
    return keys ^ pd.util.hash_pandas_object(pd.DataFrame(problem.encoded), index=False).to_numpy()
