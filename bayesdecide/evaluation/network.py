"""What a rule would have earned on a network, by the experiment's design.

Each unit's doubly robust score is read at the action and exposure that the rule gives it (Aronow and Samii
2017; Viviano 2025).
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.decision.problems.network import NetworkProblem
from bayesdecide.decision.results.network import NetworkDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.holdout import LEAST_FRESH
from bayesdecide.evaluation.limit_checks import (
    broken_limits,
    check_limits,
    limit_doubts,
    scaled_constraints,
)
from bayesdecide.evaluation.result import Evaluation
from bayesdecide.evaluation.verdict import (
    IN_SAMPLE,
    EstimatedGain,
    OverSimpleRule,
    judge,
    judge_targeting,
    why_untested,
)
from bayesdecide.losses.base import AppliedLoss, Loss, LossFunction, as_loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number, percent
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.networks.posterior import NetworkPosterior
from bayesdecide.networks.scores import scores_and_residuals
from bayesdecide.offpolicy.events import RareEvents, power_sums
from bayesdecide.offpolicy.propensities import LEAST_ROWS
from bayesdecide.offpolicy.sample import MeanEstimate
from bayesdecide.policies.base import Policy

# The design supports a rule unless over 5% of the units have under a 0.5% probability of the state that
# it gives them. Such states are seldom seen, so the spread of the scores understates their error.
_RARE_PROBABILITY = 0.005
_MOST_THIN = 0.05
_TINY = 1e-12  # stands in for a probability of zero in a division


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NetworkEvaluation(Evaluation):
    """The `Evaluation` on a network. Its intervals allow for dependence between units."""

    def to_frame(self) -> pd.DataFrame:
        """Return each rule's value and gain, with their intervals, and its overlap with the design.

        ``matches`` counts the units that really had the rule's action and exposure, ``effective`` is the
        sample size that the design gives it, and ``thin`` is the share of units with a chance under 0.5%.
        """
        return self._table.copy()

    def __repr__(self) -> str:
        table = (
            self._table.drop(columns=["value_low", "value_high"])
            .rename_axis(None)
            .to_string(float_format=number)
        )
        lines = [self.headline, "", table, f"Basis: {self.basis}."]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])


class _Holdout(NamedTuple):
    """The assignment that is scored, and the units that score it.

    `final` is the decision's assignment for its own units, if that of a rerun is scored in its place.
    """

    treated: np.ndarray
    fresh: np.ndarray
    basis: str
    final: np.ndarray | None = None


class _Overlap(NamedTuple):
    """How well the design covers an assignment, as in `NetworkEvaluation.to_frame`."""

    matches: int
    effective: float
    thin: float


def evaluate_on_network(
    policy: Any,
    logs: Any,
    loss: Loss | LossFunction | None,
    *,
    baseline: Any,
    estimator: str | None,
) -> NetworkEvaluation:
    """Estimate a rule's welfare, spillovers included."""
    decision = policy if isinstance(policy, NetworkDecision) else None
    if decision is not None:
        policy = decision.policy
        logs = logs or decision.evidence
        loss = decision.loss if loss is None else loss
    if not isinstance(logs, NetworkLogs) or loss is None or estimator is not None:
        raise InputError(
            "On a network, evaluate takes a policy or a decision, networks.NetworkLogs with the "
            "design, and a loss. In the place of estimator=, the logs take adjustment=."
        )
    n_units = len(logs.units)
    holdout = _hold_out(policy, decision, logs)
    applied_loss = AppliedLoss(as_loss(loss), logs.actions, logs.units)

    assignments: dict[Hashable, np.ndarray] = {"rule": holdout.treated}
    for position, action in enumerate(logs.actions):
        assignments[action] = np.full(n_units, position)
    if baseline is None:
        baseline = _default_baseline(policy, logs, applied_loss)
    if not (np.isscalar(baseline) and baseline in logs.actions):
        assignments["baseline"] = _assignment(baseline, logs)
        baseline = "baseline"

    scores, residuals = scores_and_residuals(logs, applied_loss)
    board = _NetworkScoreboard(
        logs=logs,
        scores=scores,
        residuals=residuals,
        assignments=assignments,
        holdout=holdout,
        constraints=scaled_constraints(policy, n_units),
    )
    table = board.table(baseline)
    of_the_rule = table.loc["rule"]
    estimate = board.gain_over(baseline)
    return NetworkEvaluation(
        value=float(of_the_rule["value"]),
        value_interval=(float(of_the_rule["value_low"]), float(of_the_rule["value_high"])),
        gain=estimate.gain,
        interval=estimate.interval,
        baseline=baseline,
        over_simple_rule=board.over_simple_rule(table["value"]),
        basis=holdout.basis,
        limits=board.limits("rule"),
        diagnostics=(*logs.diagnostics, *board.unsupported(baseline)),
        _judged=policy,
        _verdict=judge(estimate),
        _table=table,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _NetworkScoreboard:
    """Some named assignments, and the (action, cell) doubly robust scores by which they are compared."""

    logs: NetworkLogs
    scores: np.ndarray
    residuals: np.ndarray
    assignments: dict[Hashable, np.ndarray]
    holdout: _Holdout
    constraints: tuple[Constraint, ...]

    def table(self, against: Hashable) -> pd.DataFrame:
        rows = []
        for name, treated in self.assignments.items():
            value, gain = self._value_and_gain(name, against)
            overlap = _overlap(self.logs, treated, self._weight(name))
            rows.append((value.mean, *value.interval(), gain.mean, *gain.interval(), *overlap))
        estimates = ["value", "value_low", "value_high", "gain", "gain_low", "gain_high"]
        index = pd.Index(list(self.assignments), name="rule", dtype=object)
        table = pd.DataFrame(rows, index, [*estimates, *_Overlap._fields])
        if self.holdout.basis == "in sample":
            table.loc["rule", ["value_low", "gain_low"]] = -np.inf
        return table

    def gain_over(self, against: Hashable, n_comparators: int = 1) -> EstimatedGain:
        """Compare the rule with another, which may be the best of several comparators."""
        _, gain = self._value_and_gain("rule", against)
        low, _ = gain.interval()
        _, high = gain.interval(n_comparators)
        limits = self.limits("rule")
        doubts = limit_doubts(self.constraints, limits)
        if self.holdout.basis == "in sample":
            low = -np.inf
            doubts.insert(0, IN_SAMPLE)
        if self.unsupported(against):
            doubts.append("the design rarely gives the exposures that are compared.")
        words = "the baseline" if against == "baseline" else f"{against!r} for everyone"
        untested = why_untested(self.holdout.basis, words) if self._is_untested(against) else None
        return EstimatedGain(
            subject="the rule",
            against=words,
            gain=gain.mean,
            interval=(low, high),
            broken=broken_limits(limits),
            doubts=doubts,
            untested=untested,
        )

    def over_simple_rule(self, values: pd.Series) -> OverSimpleRule:
        """Compare the rule with the best action for everyone that keeps the limits."""
        actions = self.logs.actions
        allowed = [action for action in actions if not broken_limits(self.limits(action))]
        allowed = allowed or [actions[0]]
        best = max(allowed, key=lambda action: values.loc[action])
        return judge_targeting(self.gain_over(best, len(allowed)), simple_rule=best)

    def limits(self, name: Hashable) -> pd.DataFrame:
        population = Population(self.logs.units, self.logs.actions, self.logs.population, 0)
        return check_limits(self.constraints, Choice(2, self.assignments[name]), population)

    def unsupported(self, against: Hashable) -> list[Diagnostic]:
        notes = []
        for name in ("rule", against):
            overlap = _overlap(self.logs, self.assignments[name], self._weight("rule"))
            if overlap.thin > _MOST_THIN or overlap.effective < LEAST_ROWS:
                message = (
                    f"The design rarely gives what {name!r} needs: for {percent(overlap.thin)} of "
                    f"units the chance is under 0.5%, and {count(overlap.matches, 'unit')} "
                    "matched. Its interval cannot be trusted; try a coarser exposure, or max_degree."
                )
                notes.append(Diagnostic("unsupported", message))
        return notes

    def _is_untested(self, against: Hashable) -> bool:
        """Tell whether a rerun that stands for the decision is another rule, and the decision is not."""
        final = self.holdout.final
        other = self.assignments[against]
        if final is None or (self.holdout.treated != other).any():
            return False
        if against in self.logs.actions:  # this also serves if the decision is for another network
            return bool((final != self.logs.actions.index(against)).any())
        return not np.array_equal(final, other)

    def _weight(self, name: Hashable) -> np.ndarray:
        """Only the rule was learned from some of the units, so the others are scored on all."""
        return self.logs.weight * self.holdout.fresh if name == "rule" else self.logs.weight

    def _value_and_gain(self, name: Hashable, against: Hashable) -> list[MeanEstimate]:
        """Return an assignment's value, and its gain over another."""
        values = self._unit_values(name)
        gains = values - self._unit_values(against)
        weight = self._weight(name)
        estimates = self.logs.dependence.estimates(np.array([values, gains]), weight)

        share = weight / weight.sum()
        importance = self._importance_weights(name)
        multipliers = (importance, importance - self._importance_weights(against))
        return [
            self._events.allow_for(estimate, power_sums(-share * multiplier))
            for estimate, multiplier in zip(estimates, multipliers, strict=True)
        ]

    def _unit_values(self, name: Hashable) -> np.ndarray:
        treated = self.assignments[name]
        return -self.scores[treated, self.logs.graph.cells(treated)]

    def _importance_weights(self, name: Hashable) -> np.ndarray:
        matched = _matched(self.logs, self.assignments[name])
        return np.divide(1, self.logs.propensity, out=np.zeros(len(matched)), where=matched)

    @cached_property
    def _events(self) -> RareEvents:
        return RareEvents.of(power_sums(self.residuals))


def _default_baseline(policy: Any, logs: NetworkLogs, loss: AppliedLoss) -> Hashable:
    # Between equal costs, the status quo is the action that does not spill over, which comes first.
    cheapest = min(logs.actions, key=loss.mean_cost)
    return policy.baseline if isinstance(policy, Policy) else cheapest


def _assignment(policy: Any, logs: NetworkLogs) -> np.ndarray:
    """Return one for each unit that a policy treats, and zero for the others."""
    choice = read_choice(policy, logs.units, logs.actions)
    p_treated = np.broadcast_to(choice.table()[1], len(logs.units))
    if not np.isin(p_treated, (0, 1)).all():
        raise InputError("On a network a policy must give actions, not probabilities.")
    return p_treated.astype(int)


def _hold_out(policy: Any, decision: NetworkDecision | None, logs: NetworkLogs) -> _Holdout:
    """Find units that are independent of all that chose the rule, if need be by choosing it from half."""
    n_units = len(logs.units)
    dependence = logs.dependence

    def are_enough(units: np.ndarray) -> bool:
        return bool(np.count_nonzero(logs.weight * units) >= LEAST_FRESH)

    seen = _seen_by(policy, logs)
    fresh = ~dependence.touched_by(np.flatnonzero(seen))
    if not seen.any() or are_enough(fresh):
        return _Holdout(treated=_assignment(policy, logs), fresh=fresh, basis="held out")

    first_half = np.isin(np.arange(n_units), dependence.order[: n_units // 2])
    fresh = ~dependence.touched_by(np.flatnonzero(first_half))
    if decision is None or not (are_enough(first_half) and are_enough(fresh)):
        everyone = np.ones(n_units, bool)
        return _Holdout(treated=_assignment(policy, logs), fresh=everyone, basis="in sample")
    rerun = _rerun_on(decision, logs, first_half)
    return _Holdout(treated=rerun, fresh=fresh, basis="half held out", final=decision.treated)


def _seen_by(policy: Any, logs: NetworkLogs) -> np.ndarray:
    """Tell which units' outcomes helped to choose a policy."""
    training_rows = getattr(policy, "_learned_from", None)
    seen = np.zeros(len(logs.units), bool)
    if training_rows is not None:
        columns = (logs.trial.roles.outcome, logs.trial.roles.action)
        seen[logs.known] = training_rows.seen(logs.units[logs.known], columns)
    return seen


def _rerun_on(decision: NetworkDecision, logs: NetworkLogs, kept: np.ndarray) -> np.ndarray:
    """Return the assignment that a decision would make from the outcomes of only some units."""
    evidence = decision.spec.evidence
    if isinstance(evidence, NetworkPosterior):
        table = evidence.response.trial.table
        response = evidence.response.refit(table[table.index.isin(logs.units.index[kept])])
        posterior = NetworkPosterior(response, logs.network)
        spec = replace(decision.spec, evidence=posterior, units=logs.units)
    else:
        spec = replace(decision.spec, evidence=logs.only(kept))
    return NetworkProblem(spec).decide().treated


def _matched(logs: NetworkLogs, treated: np.ndarray) -> np.ndarray:
    """Tell which units have an outcome under the action and exposure that an assignment gives them."""
    exposure = logs.graph.exposure
    same_exposure = exposure[logs.graph.cells(treated)] == exposure[logs.cells]
    return logs.known & (treated == logs.treated) & same_exposure


def _overlap(logs: NetworkLogs, treated: np.ndarray, weight: np.ndarray) -> _Overlap:
    propensity = logs.propensity_under(treated)
    share = weight / weight.sum()
    return _Overlap(
        matches=int(np.count_nonzero(_matched(logs, treated) * weight)),
        effective=float(1 / np.sum(share**2 / np.maximum(propensity, _TINY))),
        thin=float(share @ (propensity < _RARE_PROBABILITY)),
    )
