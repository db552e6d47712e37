"""The decision under study, and which of its units switch action under an alternative."""

from dataclasses import dataclass

import numpy as np

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.weighted_risk import WeightedProblem, WeightedRisk
from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.in_partitions import refuse_partitioned
from bayesdecide.errors import InputError
from bayesdecide.evidence.monte_carlo import batch_means
from bayesdecide.runtime.parallel import in_parallel
from bayesdecide.studies.running import Arrays

TIPPING_SHARE = 0.05  # the share of units that must switch for a decision to have tipped
_STANDARD_ERRORS = 3  # at two, one in seven switches that are pure noise would pass for real
_BISECTIONS = 7  # find a tipping point to within 1%; every one costs a decision
_SOLVER_TOLERANCE = 1e-6  # a smaller change in a unit's probabilities is no switch


def require_draws(decision: Decision) -> BayesDecision:
    """Return a decision that was made from draws, or say why a study cannot use it."""
    refuse_partitioned(decision)
    if isinstance(decision, BayesDecision):
        return decision
    remedy = "call decide(posterior, loss) first. A decision from logs is checked by evaluate."
    if isinstance(decision, Decision):
        raise InputError(
            "A study needs draws of each unit's loss under each action, which a decision from "
            f"{type(decision.evidence).__name__} does not have: {remedy}"
        )
    raise InputError(
        f"A study takes the result of decide, not {type(decision).__name__}, and needs draws: {remedy}"
    )


@dataclass(frozen=True, eq=False)
class Original:
    """The decision under study: its risks, and its choice as (action, unit) probabilities."""

    weighted_risk: WeightedRisk
    choice: np.ndarray

    @classmethod
    def of(cls, decision: BayesDecision) -> Original:
        """Take a decision's own risks and choice."""
        return cls(weighted_risk=decision.weighted_risk, choice=decision.choice_of("bayes"))

    @property
    def problem(self) -> BayesProblem:
        """The problem that the decision solved."""
        return self.weighted_risk.problem

    @property
    def gain(self) -> float:
        """The decision's gain over the baseline under its own assumptions."""
        return self.gain_under(self.weighted_risk)

    def gain_under(self, assumed: WeightedRisk) -> float:
        """Return the decision's gain over the baseline, if these risks are right."""
        baseline_risk = self.mean_per_unit(assumed.risk[self.problem.baseline])
        return baseline_risk - assumed.mean(self.choice)

    def switched(self, choice: np.ndarray) -> np.ndarray:
        """Return how much of each unit's probability another choice moves to other actions.

        Neighbouring doses on the grid count as the same action.
        """
        if self.problem.evidence.continuous:
            grid_steps = np.abs(choice.argmax(axis=0) - self.choice.argmax(axis=0))
            return (grid_steps > 1).astype(float)
        total_variation = np.abs(choice - self.choice).sum(axis=0) / 2
        return np.where(total_variation > _SOLVER_TOLERANCE, total_variation, 0)

    def mean_per_unit(self, amounts: np.ndarray) -> float:
        """Return the mean of an amount for each unit, under the units' sampling weights."""
        return float(np.mean(amounts * self.problem.weight))

    def compare_with(self, alternative: WeightedRisk) -> Arrays:
        """Decide under other risks, and return the totals and the units that switch."""
        choice = alternative.choice()
        switched = self.switched(choice)
        units = np.flatnonzero(switched)
        is_real = np.zeros(len(switched), dtype=bool)
        is_real[units] = _beyond_noise(
            self.weighted_risk.parts[0], alternative.parts[0], choice - self.choice, units
        )
        real_share = self.mean_per_unit(switched * is_real)
        excess = alternative.value(self.choice) - alternative.value(choice)
        feasible = alternative.problem.keeps_limits(self.choice)
        tipping_point = np.nan
        if real_share >= TIPPING_SHARE:
            tipping_point = self._tipping_point(alternative, is_real)
        totals = {
            "changed": self.mean_per_unit(switched),
            "beyond_noise": real_share,
            "excess": max(0.0, excess) if feasible else excess,
            "gain": self.gain_under(alternative),
            "feasible": feasible,
            "tipping_point": tipping_point,
        }
        switches = {
            "units": units,
            "action": choice[:, units].argmax(axis=0),
            "real": is_real[units],
            "unit_excess": ((self.choice - choice) * alternative.risk).sum(axis=0)[units],
        }
        return {name: np.array(value) for name, value in totals.items()} | switches

    def _tipping_point(self, alternative: WeightedRisk, is_real: np.ndarray) -> float:
        """Return the least weight on the alternative, in a mixture, that tips the decision."""
        low, high = 0.0, 1.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            mixture = self.weighted_risk.toward(alternative, middle)
            switched = self.switched(mixture.choice())
            if self.mean_per_unit(switched * is_real) >= TIPPING_SHARE:
                high = middle
            else:
                low = middle
        return (low + high) / 2


def _beyond_noise(
    original: WeightedProblem, alternative: WeightedProblem, change: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Tell for which units the difference in risk between their two actions really moved.

    That is, by more than its Monte Carlo error, which comes from batch means. Where both risks
    rest on the same draws their errors largely cancel, and otherwise their variances add.
    """
    old_problem, old_weights = original
    new_problem, new_weights = alternative
    same_draws = old_problem.spec.evidence is new_problem.spec.evidence

    def moved_in(tile: slice) -> np.ndarray:
        positions = units[tile]
        differences = {
            problem: np.einsum("adu,au->du", problem.losses(positions), change[:, positions])
            for problem in {old_problem, new_problem}
        }
        old_mean, old_errors = batch_means(differences[old_problem], old_weights)
        new_mean, new_errors = batch_means(differences[new_problem], new_weights)
        errors = new_errors - old_errors if same_draws else np.vstack([old_errors, new_errors])
        standard_error = np.sqrt((errors**2).sum(axis=0))
        return np.abs(new_mean - old_mean) > _STANDARD_ERRORS * standard_error

    tiles = old_problem.evidence.tiles(len(units))
    return np.concatenate([np.empty(0, bool), *in_parallel(moved_in, tiles)])
