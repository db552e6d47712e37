"""What a decision is made from: losses under weighted draws. Studies rerun decisions through this.

A choice here is an (action, unit) table of probabilities, whether or not the rule is randomised.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import batched

import numpy as np

from bayesdecide.criteria.standard import Bayes
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.evidence.objectives import Tail
from bayesdecide.runtime.parallel import in_parallel

_MOST_CELLS = 2**25  # of risks that are held at once
type WeightedProblem = tuple[BayesProblem, np.ndarray]


@dataclass(frozen=True, eq=False)
class WeightedRisk:
    """The (action, unit) risk when the draws, and not the units, are weighted.

    Each of the `parts` is a problem and the weights of its draws. `decide` has one part with equal
    weights. Studies change the weights, or mix several parts.
    """

    risk: np.ndarray
    parts: tuple[WeightedProblem, ...]

    @classmethod
    def of(cls, problem: BayesProblem) -> WeightedRisk:
        """Give every draw the same weight."""
        return next(weighted_risks([evenly(problem)]))

    @property
    def problem(self) -> BayesProblem:
        """The problem whose rule class, limits and criterion apply, which in a mix is the last."""
        return self.parts[-1][0]

    def toward(self, other: WeightedRisk, share: float) -> WeightedRisk:
        """Put a share of one's belief on other risks."""
        parts = [(problem, (1 - share) * weights) for problem, weights in self.parts]
        parts += [(problem, share * weights) for problem, weights in other.parts]
        return WeightedRisk(self.risk + share * (other.risk - self.risk), tuple(parts))

    def choice(self) -> np.ndarray:
        """Decide as its problem specifies."""
        return self.problem.best(self.objective)

    @cached_property
    def objective(self) -> np.ndarray | Tail:
        """What the criterion minimises: `risk` itself for the expected loss, or else a worst case."""
        problem = self.problem
        if isinstance(problem.spec.criterion, Bayes):
            return self.risk
        draws = reduce(Tail.beside, (part.draws(weights) for part, weights in self.parts))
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
        return float(np.mean((choice * self.risk).sum(axis=0) * self.problem.weight))


def evenly(problem: BayesProblem) -> WeightedProblem:
    """Pair a problem with equal weights on its draws."""
    n_draws = problem.evidence.chains * problem.evidence.draws
    return problem, np.full(n_draws, 1 / n_draws)


def as_probabilities(chosen: np.ndarray, actions: int) -> np.ndarray:
    """Return the choice that gives each unit one action for certain."""
    return 1.0 * (chosen == np.arange(actions)[:, None])


def weighted_risks(cases: Sequence[WeightedProblem]) -> Iterator[WeightedRisk]:
    """Yield each case's risks. All share their evidence and units, so one prediction serves many."""
    if not cases:
        return
    first_problem, _ = cases[0]
    for batch in batched(cases, max(1, _MOST_CELLS // first_problem.allowed.size), strict=False):
        for risk, case in zip(_risks(batch), batch, strict=True):
            yield WeightedRisk(risk, (case,))


def _risks(cases: Sequence[WeightedProblem]) -> np.ndarray:
    """Return the (case, action, unit) risks."""
    first_problem, _ = cases[0]
    evidence = first_problem.evidence
    encoded = first_problem.encoded
    risks = np.empty((len(cases), *first_problem.allowed.shape))
    weights = np.array([draw_weights for _, draw_weights in cases])
    cases_of: dict[BayesProblem, list[int]] = {}
    for position, (problem, _) in enumerate(cases):
        cases_of.setdefault(problem, []).append(position)
    # Under a linear loss and equal weights, the posterior mean gives the risk without any draws.
    mean_suffices = {
        problem: problem.loss.loss.linear and np.ptp(weights[positions]) == 0
        for problem, positions in cases_of.items()
    }
    needs_draws = not all(mean_suffices.values())

    def fill(tile: slice) -> None:
        forecast = evidence.forecast(encoded[tile]) if needs_draws else []
        means = evidence.mean_forecast(encoded[tile]) if any(mean_suffices.values()) else []
        for problem, positions in cases_of.items():
            if mean_suffices[problem]:
                risks[positions, :, tile] = problem.loss.table(means, tile)[:, 0]
            else:
                losses = problem.loss.table(forecast, tile)
                risks[positions, :, tile] = (weights[positions] @ losses).swapaxes(0, 1)

    tiles = evidence.tiles(len(encoded)) if needs_draws else evidence.mean_tiles(len(encoded))
    list(in_parallel(fill, tiles))
    return risks
