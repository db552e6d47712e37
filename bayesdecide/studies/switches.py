"""What changes when a decision is made again under another outlook."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.weighted_risk import WeightedProblem, WeightedRisk
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.evidence.monte_carlo import batch_means
from bayesdecide.runtime.parallel import in_parallel
from bayesdecide.studies.running import Arrays

TIPS = 0.05  # the share of units that must switch for a decision to have tipped
_STANDARD_ERRORS = 3  # at two, one in seven switches that are pure noise would pass for real
_HALVINGS = 7


def problem_of(decision: Any) -> BayesProblem:
    """Return the problem behind a decision, or refuse anything else."""
    if not isinstance(decision, BayesDecision):
        raise InputError(
            f"A study takes the result of decide, not {type(decision).__name__}, and needs draws: call "
            "decide(posterior, loss) first. A decision from logs is checked by evaluate."
        )
    return decision.problem


@dataclass(frozen=True, eq=False)
class Original:
    """The decision under study."""

    weighted_risk: WeightedRisk
    choice: np.ndarray

    @classmethod
    def of(cls, decision: BayesDecision) -> Original:
        """Take a decision's own risks and choices."""
        return cls(weighted_risk=decision.weighted_risk, choice=decision.choice_of("bayes"))

    @property
    def problem(self) -> BayesProblem:
        """Its problem."""
        return self.weighted_risk.parts[0][0]

    def moved(self, choice: np.ndarray) -> np.ndarray:
        """Return how much of each unit gets another action. The next dose on the grid is the same."""
        if self.problem.evidence.continuous:
            return 1.0 * (np.abs(choice.argmax(axis=0) - self.choice.argmax(axis=0)) > 1)
        apart = np.abs(choice - self.choice).sum(axis=0) / 2
        return np.where(apart > 1e-6, apart, 0)

    def share(self, moved: np.ndarray) -> float:
        """Return the weighted share of the units that an amount per unit adds up to."""
        return float(np.mean(moved * self.problem.weight))

    def against(self, other: WeightedRisk) -> Arrays:
        """Decide under another outlook, and return the totals and the units that switch."""
        choice = other.choice()
        moved, baseline = self.moved(choice), other.risk[self.problem.baseline]
        units = np.flatnonzero(moved)
        real = np.zeros(len(moved), dtype=bool)
        real[units] = _beyond_noise(
            self.weighted_risk.parts[0], other.parts[0], choice - self.choice, units
        )
        tipped = self.share(moved * real) >= TIPS
        excess = other.value(self.choice) - other.value(choice)
        feasible = other.parts[0][0].keeps_limits(self.choice)
        totals = {
            "changed": self.share(moved),
            "beyond_noise": self.share(moved * real),
            "excess": max(0.0, excess) if feasible else excess,
            "gain": self.share(baseline) - other.mean(self.choice),
            "feasible": feasible,
            "tipping_point": self._tipping_point(other, real) if tipped else np.nan,
        }
        switches = {
            "units": units,
            "action": choice[:, units].argmax(axis=0),
            "real": real[units],
            "unit_excess": ((self.choice - choice) * other.risk).sum(axis=0)[units],
        }
        return {name: np.array(value) for name, value in totals.items()} | switches

    def _tipping_point(self, other: WeightedRisk, real: np.ndarray) -> float:
        low, high = 0.0, 1.0
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            moved = self.moved(self.weighted_risk.toward(other, middle).choice())
            low, high = (low, middle) if self.share(moved * real) >= TIPS else (middle, high)
        return (low + high) / 2


def _beyond_noise(
    one: WeightedProblem, other: WeightedProblem, change: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Tell for which units the gap between their two actions moved by more than Monte Carlo error.

    The error comes from batch means. Where both outlooks rest on the same draws their errors
    largely cancel, and otherwise their variances add.
    """
    same_draws = one[0].spec.evidence is other[0].spec.evidence

    def judge(tile: slice) -> np.ndarray:
        own = units[tile]
        gaps = {
            problem: np.einsum("adu,au->du", problem.losses(own), change[:, own])
            for problem in {one[0], other[0]}
        }
        (before, first), (after, second) = (batch_means(gaps[p], w) for p, w in (one, other))
        squares = (second - first) ** 2 if same_draws else np.vstack([first, second]) ** 2
        return np.abs(after - before) > _STANDARD_ERRORS * np.sqrt(squares.sum(axis=0))

    return np.concatenate(
        [np.empty(0, bool), *in_parallel(judge, one[0].evidence.tiles(len(units)))]
    )
