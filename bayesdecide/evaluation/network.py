"""What a rule would have earned on a network, by the experiment's design."""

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
from bayesdecide.evaluation.limit_checks import (
    broken_limits,
    check_limits,
    limit_doubts,
    scaled_constraints,
)
from bayesdecide.evaluation.result import Evaluation
from bayesdecide.evaluation.verdict import (
    IN_SAMPLE,
    Finding,
    judge,
    judge_targeting,
    why_untested,
)
from bayesdecide.losses.base import AppliedLoss, as_loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number, percent
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.networks.posterior import NetworkPosterior
from bayesdecide.networks.scores import scores_and_residuals
from bayesdecide.offpolicy.events import Events, power_sums
from bayesdecide.offpolicy.propensities import LEAST_ROWS
from bayesdecide.offpolicy.sample import MeanEstimate
from bayesdecide.policies.base import Policy

_LEAST_FRESH = 50
_RARE = 0.005
_MOST_THIN = 0.05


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


class _Held(NamedTuple):
    treated: np.ndarray
    fresh: np.ndarray
    basis: str
    final: np.ndarray | None = None  # the decision's assignment, if a rerun stands in for it


def evaluate_on_network(
    policy: Any, logs: Any, loss: Any, baseline: Any, estimator: str | None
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
    held, size = _held_out(policy, decision, logs), len(logs.units)
    applied = AppliedLoss(as_loss(loss), logs.actions, logs.units)
    rules = {"rule": held.treated}
    rules |= {action: np.full(size, treated) for treated, action in enumerate(logs.actions)}
    if baseline is None:
        # Between equal costs, the status quo is the action that does not spill over.
        cheapest = min(logs.actions, key=applied.mean_cost)
        baseline = policy.baseline if isinstance(policy, Policy) else cheapest
    if np.isscalar(baseline) and baseline in logs.actions:
        quo = baseline
    else:
        quo = "baseline"
        rules[quo] = _assignment(baseline, logs)
    constraints = scaled_constraints(policy, size)
    board = _Board(logs, *scores_and_residuals(logs, applied), rules, held, constraints)
    table = board.table(quo)
    simple = [action for action in logs.actions if not broken_limits(board.limits(action))]
    simple = simple or [logs.actions[0]]
    best = max(simple, key=lambda action: table.loc[action, "value"])
    finding = board.finding(quo)
    verdict = judge(finding)
    return NetworkEvaluation(
        value=float(table.loc["rule", "value"]),
        value_interval=(
            float(table.loc["rule", "value_low"]),
            float(table.loc["rule", "value_high"]),
        ),
        gain=finding.gain,
        interval=finding.interval,
        baseline=quo,
        over_simple_rule=judge_targeting(board.finding(best, rivals=len(simple)), simple_rule=best),
        basis=held.basis,
        limits=board.limits("rule"),
        _judged=policy,
        diagnostics=(*logs.diagnostics, *board.unsupported(quo)),
        _verdict=verdict,
        _table=table,
    )


@dataclass(frozen=True, eq=False)
class _Board:
    """Some named assignments, and the (action, cell) scores by which they are compared."""

    logs: NetworkLogs
    scores: np.ndarray
    residuals: np.ndarray
    rules: dict[Any, np.ndarray]
    held: _Held
    constraints: tuple[Constraint, ...]

    def table(self, against: Any) -> pd.DataFrame:
        rows = []
        for name, treated in self.rules.items():
            value, gain = self._estimates(name, against)
            overlap = _overlap(self.logs, treated, self._weight(name))
            rows.append((value.mean, *value.interval(), gain.mean, *gain.interval(), *overlap))
        estimates = [f"{of}{end}" for of in ("value", "gain") for end in ("", "_low", "_high")]
        index = pd.Index(list(self.rules), name="rule", dtype=object)
        table = pd.DataFrame(rows, index, [*estimates, "matches", "effective", "thin"])
        if self.held.basis == "in sample":
            table.loc["rule", ["value_low", "gain_low"]] = -np.inf
        return table

    def finding(self, against: Any, rivals: int = 1) -> Finding:
        """Compare the rule with another, which may be the best of some rivals."""
        gain = self._estimates("rule", against)[1]
        in_sample = self.held.basis == "in sample"
        limits = self.limits("rule")
        doubts = {
            IN_SAMPLE: in_sample,
            **dict.fromkeys(limit_doubts(self.constraints, limits), True),
            "the design rarely gives the exposures that are compared.": self.unsupported(against),
        }
        words = "the baseline" if against == "baseline" else f"{against!r} for everyone"
        final, other = self.held.final, self.rules[against]
        untested = (
            final is not None and (self.held.treated == other).all() and (final != other).any()
        )
        return Finding(
            subject="the rule",
            against=words,
            untested=why_untested(self.held.basis, words) if untested else None,
            gain=gain.mean,
            interval=(-np.inf if in_sample else gain.interval()[0], gain.interval(rivals)[1]),
            broken=broken_limits(limits),
            doubts=[text for text, holds in doubts.items() if holds],
        )

    def limits(self, name: Any) -> pd.DataFrame:
        population = Population(self.logs.units, self.logs.actions, self.logs.population, 0)
        return check_limits(self.constraints, Choice(2, self.rules[name]), population)

    def unsupported(self, against: Any) -> list[Diagnostic]:
        found = []
        for name in ("rule", against):
            matches, effective, thin = _overlap(self.logs, self.rules[name], self._weight("rule"))
            if thin > _MOST_THIN or effective < LEAST_ROWS:
                message = (
                    f"The design rarely gives what {name!r} needs: for {percent(thin)} of units "
                    f"the chance is under 0.5%, and {count(matches, 'unit')} matched. Its "
                    "interval cannot be trusted; try a coarser exposure, or max_degree."
                )
                found.append(Diagnostic("unsupported", message))
        return found

    def _weight(self, name: Any) -> np.ndarray:
        """Only the rule was learned from some of the units, so the others are scored on all."""
        return self.logs.weight * self.held.fresh if name == "rule" else self.logs.weight

    def _estimates(self, name: Any, against: Any) -> list[MeanEstimate]:
        """Return an assignment's value, and its gain over another."""
        one, other = (
            -self.scores[self.rules[each], self.logs.graph.cells(self.rules[each])]
            for each in (name, against)
        )
        weight = self._weight(name)
        estimates = self.logs.dependence.estimates(np.array([one, one - other]), weight)
        share = weight / weight.sum()
        multipliers = (self._ratio(name), self._ratio(name) - self._ratio(against))
        return [
            self._events.allow_for(estimate, power_sums(-share * multiplier))
            for estimate, multiplier in zip(estimates, multipliers, strict=True)
        ]

    def _ratio(self, name: Any) -> np.ndarray:
        matched = _matched(self.logs, self.rules[name])
        return np.divide(1, self.logs.own_chance, out=np.zeros(len(matched)), where=matched)

    @cached_property
    def _events(self) -> Events:
        return Events.of(power_sums(self.residuals))


def _assignment(policy: Any, logs: NetworkLogs) -> np.ndarray:
    chances = np.broadcast_to(
        read_choice(policy, logs.units, logs.actions).table()[1], len(logs.units)
    )
    if not np.isin(chances, (0, 1)).all():
        raise InputError("On a network a policy must give actions, not probabilities.")
    return chances.astype(int)


def _held_out(policy: Any, decision: NetworkDecision | None, logs: NetworkLogs) -> _Held:
    """Find units that are independent of all that chose the rule, if need be by choosing it from half."""
    roles = logs.trial.roles
    source = getattr(policy, "_learned_from", None)
    dependence = logs.dependence
    seen = np.zeros(len(logs.units), bool)
    if source is not None:
        seen[logs.known] = source.seen(logs.units[logs.known], (roles.outcome, roles.action))
    fresh = ~dependence.touched_by(np.flatnonzero(seen))
    if not seen.any() or np.count_nonzero(logs.weight * fresh) >= _LEAST_FRESH:
        return _Held(_assignment(policy, logs), fresh, "held out")
    first = np.isin(np.arange(len(seen)), dependence.order[: len(seen) // 2])
    fresh = ~dependence.touched_by(np.flatnonzero(first))
    if (
        decision is None
        or min(np.count_nonzero(logs.weight * own) for own in (first, fresh)) < _LEAST_FRESH
    ):
        return _Held(_assignment(policy, logs), np.ones(len(seen), bool), "in sample")
    spec = decision.spec
    if isinstance(evidence := spec.evidence, NetworkPosterior):
        table = evidence.response.trial.table
        response = evidence.response.refit(table[table.index.isin(logs.units.index[first])])
        spec = replace(spec, evidence=NetworkPosterior(response, logs.network), units=logs.units)
    else:
        spec = replace(spec, evidence=logs.only(first))
    return _Held(
        NetworkProblem(spec).decide().treated, fresh, "half held out", _assignment(policy, logs)
    )


def _matched(logs: NetworkLogs, treated: np.ndarray) -> np.ndarray:
    """Tell which units have an outcome under the action and exposure that an assignment gives them."""
    exposure = logs.graph.exposure
    same_exposure = exposure[logs.graph.cells(treated)] == exposure[logs.cells]
    return logs.known & (treated == logs.treated) & same_exposure


def _overlap(
    logs: NetworkLogs, treated: np.ndarray, weight: np.ndarray
) -> tuple[int, float, float]:
    chance = logs.chance_of(treated) * logs.taking_part
    share = weight / weight.sum()
    return (
        int(np.count_nonzero(_matched(logs, treated) * weight)),
        float(1 / np.sum(share**2 / np.maximum(chance, 1e-12))),
        float(share @ (chance < _RARE)),
    )
