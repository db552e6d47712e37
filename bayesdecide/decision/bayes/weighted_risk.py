"""What a decision is made from: losses under weighted draws. Studies rerun decisions through this.

A choice here is an (action, unit) table of probabilities, whether or not the rule is randomised.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from bayesdecide.criteria.standard import Bayes
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.evidence.objectives import Tail
from bayesdecide.runtime.parallel import in_parallel

_MOST_CELLS = 2**25
WeightedProblem = tuple[BayesProblem, np.ndarray]


@dataclass(frozen=True, eq=False)
class WeightedRisk:
    """The (action, unit) risk, and the problems whose draws, so weighted, it is the mean of."""

    risk: np.ndarray
    parts: tuple[WeightedProblem, ...]

    @classmethod
    def of(cls, problem: BayesProblem) -> WeightedRisk:
        """Give every draw the same weight."""
        return next(weighted_risks([evenly(problem)]))

    def toward(self, other: WeightedRisk, share: float) -> WeightedRisk:
        """Put a share of one's belief on another outlook."""
        parts = [(problem, (1 - share) * weights) for problem, weights in self.parts]
        parts += [(problem, share * weights) for problem, weights in other.parts]
        return WeightedRisk(self.risk + share * (other.risk - self.risk), tuple(parts))

    def choice(self) -> np.ndarray:
        """Decide as the last problem specifies."""
        return self.parts[-1][0].best(self.objective)

    @cached_property
    def objective(self) -> np.ndarray | Tail:
        """What the last problem's criterion minimises."""
        problem = self.parts[-1][0]
        if isinstance(problem.spec.criterion, Bayes):
            return self.risk
        draws = reduce(Tail.beside, (own.draws(weights) for own, weights in self.parts))
        return problem.spec.criterion.over_draws(draws, problem.least_total)

    def value(self, choice: np.ndarray) -> float:
        """Return a choice's value per unit by that criterion."""
        objective = self.objective
        return (
            self.mean(choice)
            if isinstance(objective, np.ndarray)
            else objective.value(choice) / choice.shape[1]
        )

    def mean(self, choice: np.ndarray) -> float:
        """Return the mean risk per unit of a choice, or of a difference between two."""
        return float(np.mean((choice * self.risk).sum(axis=0) * self.parts[-1][0].weight))


def evenly(problem: BayesProblem) -> WeightedProblem:
    """Pair a problem with equal weights on its draws."""
    draws = problem.evidence.chains * problem.evidence.draws
    return problem, np.full(draws, 1 / draws)


def as_probabilities(chosen: np.ndarray, actions: int) -> np.ndarray:
    """Return the choice that gives each unit one action for certain."""
    return 1.0 * (chosen == np.arange(actions)[:, None])


def weighted_risks(cases: Sequence[WeightedProblem]) -> Iterator[WeightedRisk]:
    """Yield an outlook for each case. All share their evidence and units, so one replay serves many."""
    if cases:
        step = max(1, _MOST_CELLS // cases[0][0].allowed.size)
        for start in range(0, len(cases), step):
            batch = cases[start : start + step]
            yield from (
                WeightedRisk(r, (case,)) for r, case in zip(_risks(batch), batch, strict=True)
            )


def _risks(cases: Sequence[WeightedProblem]) -> np.ndarray:
    first = cases[0][0]
    risks, weights = np.empty((len(cases), *first.allowed.shape)), np.array([w for _, w in cases])
    by_problem: dict[BayesProblem, list[int]] = {}
    for index, (problem, _) in enumerate(cases):
        by_problem.setdefault(problem, []).append(index)

    evidence = first.evidence
    by_mean = {p: p.loss.loss.linear and np.ptp(weights[own]) == 0 for p, own in by_problem.items()}
    means_suffice = all(by_mean.values())

    def fill(tile: slice) -> None:
        forecast = [] if means_suffice else evidence.forecast(first.encoded[tile])
        means = evidence.mean_forecast(first.encoded[tile]) if any(by_mean.values()) else []
        for problem, own in by_problem.items():
            if by_mean[problem]:
                risks[own, :, tile] = problem.loss.table(means, tile)[:, 0]
            else:
                risks[own, :, tile] = (weights[own] @ problem.loss.table(forecast, tile)).swapaxes(
                    0, 1
                )

    list(
        in_parallel(
            fill, (evidence.mean_tiles if means_suffice else evidence.tiles)(len(first.encoded))
        )
    )
    return risks
