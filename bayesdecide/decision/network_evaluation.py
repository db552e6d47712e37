"""What a rule would have earned on a network, by the experiment's design."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Scope
from bayesdecide.core.choices import read_choice
from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.display import Shown
from bayesdecide.core.errors import InputError
from bayesdecide.core.text import count, number, percent
from bayesdecide.decision.networked import NetworkDecision, decide_on_network, keeps
from bayesdecide.losses.base import AppliedLoss, as_loss
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.networks.posterior import NetworkPosterior
from bayesdecide.networks.scores import score_table
from bayesdecide.solvers.driver import Effort

_LEAST_FRESH = 50
_RARE, _MOST_THIN, _LEAST_EFFECTIVE = 0.005, 0.05, 30


@dataclass(frozen=True, eq=False, repr=False)
class NetworkEvaluation(Shown):
    """The result of `evaluate` on a network. Amounts are means per unit, and larger is better.

    Attributes
    ----------
    value, gain : float
        Minus the rule's loss, and its lead over the baseline.
    interval : tuple of float
        The gain's 95% interval, allowing for dependence. In sample it has no lower end.
    baseline : label
    basis : {"held out", "half held out", "in sample"}
    verdict : {"deploy", "reject", "experiment"}
    """

    value: float
    gain: float
    interval: tuple[float, float]
    baseline: Any
    basis: str
    verdict: str
    diagnostics: tuple[Diagnostic, ...]
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Return each rule's value and gain, with their intervals, and its overlap with the design.

        ``matches`` counts the units that really had the rule's action and exposure, ``effective`` is the
        sample size that the design gives it, and ``thin`` is the share of units with a chance under 0.5%.
        """
        return self._table.copy()

    @property
    def headline(self) -> str:
        """The finding in a sentence or two."""
        low, high = self.interval
        ends = (
            f"95% interval {number(low)} to {number(high)}"
            if np.isfinite(low)
            else "with no lower end to its interval"
        )
        return (
            f"Verdict: {self.verdict}. The gain over {self.baseline!r} is {number(self.gain)} per "
            f"unit ({self.basis}, {ends})."
        )

    def __repr__(self) -> str:
        table = (
            self._table.drop(columns=["value_low", "value_high"])
            .rename_axis(None)
            .to_string(float_format=number)
        )
        return "\n".join([self.headline, "", table, *(f"! {note}" for note in self.diagnostics)])


class _Held(NamedTuple):
    treated: np.ndarray
    fresh: np.ndarray
    basis: str


def evaluate_on_network(
    policy: Any, logs: Any, loss: Any, baseline: Any, estimator: str | None
) -> NetworkEvaluation:
    """Estimate a rule's welfare, spillovers included."""
    decision = policy if isinstance(policy, NetworkDecision) else None
    if decision is not None:
        policy = decision.policy
        logs = logs or decision._request.evidence
        loss = decision._request.loss if loss is None else loss
    if not isinstance(logs, NetworkLogs) or loss is None or estimator is not None:
        raise InputError(
            "On a network, evaluate takes a policy or a decision, networks.NetworkLogs with the "
            "design, and a loss. In the place of estimator=, the logs take adjustment=."
        )
    held, size = _held_out(policy, decision, logs), len(logs.units)
    limits = getattr(policy, "constraints", ())
    scope = Scope(logs.units, logs.actions, logs.population, 0)
    limits = tuple(each.scaled(size / (policy._units or size)) for each in limits)
    rules = {"rule": held.treated} | {
        action: np.full(size, own) for own, action in enumerate(logs.actions)
    }
    if baseline is None:
        rivals = [
            a
            for a in logs.actions
            if keeps(limits, rules[a], scope) and not np.array_equal(rules[a], held.treated)
        ] or [logs.actions[0]]
    elif np.isscalar(baseline) and baseline in logs.actions:
        rivals = [baseline]
    else:
        rules["baseline"], rivals = _assignment(baseline, logs), ["baseline"]
    weight = logs.weight * held.fresh
    table = score_table(logs, AppliedLoss(as_loss(loss), logs.actions, logs.units))
    values = {name: -table[own, logs.graph.cells(own)] for name, own in rules.items()}
    against = max(rivals, key=lambda name: values[name] @ weight)
    rows = np.array(list(values.values()))
    found = logs.dependence.estimates(np.vstack([rows, rows - values[against]]), weight)
    frame = pd.DataFrame(
        [
            (
                value.mean,
                *value.interval(),
                gain.mean,
                *gain.interval(len(rivals)),
                *_overlap(logs, own, weight),
            )
            for own, value, gain in zip(rules.values(), found, found[len(rules) :], strict=False)
        ],
        pd.Index(list(rules), name="rule", dtype=object),
        [
            "value",
            "value_low",
            "value_high",
            "gain",
            "gain_low",
            "gain_high",
            "matches",
            "effective",
            "thin",
        ],
    )
    if held.basis == "in sample":
        frame.loc["rule", ["value_low", "gain_low"]] = -np.inf
    notes = [
        Diagnostic(
            "unsupported",
            f"The design rarely gives what {name!r} needs: for {percent(row['thin'])} of units "
            f"the chance is under 0.5%, and {count(int(row['matches']), 'unit')} matched. Its "
            "interval cannot be trusted; try a coarser exposure, or max_degree.",
        )
        for name, row in frame.to_dict("index").items()
        if name in ("rule", against)
        and (row["thin"] > _MOST_THIN or row["effective"] < _LEAST_EFFECTIVE)
    ]
    own = frame.to_dict("index")["rule"]
    established = own["gain_low"] > 0 and keeps(limits, held.treated, scope)
    verdict = (
        "experiment"
        if notes
        else "deploy"
        if established
        else "reject"
        if own["gain_high"] < 0
        else "experiment"
    )
    return NetworkEvaluation(
        own["value"],
        own["gain"],
        (own["gain_low"], own["gain_high"]),
        against,
        held.basis,
        verdict,
        (*logs.diagnostics, *notes),
        frame,
    )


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
    request = replace(decision._request, effort=Effort(decision._request.effort.time_limit))
    if isinstance(evidence := request.evidence, NetworkPosterior):
        table = evidence.response.trial.table
        response = evidence.response.refit(table[table.index.isin(logs.units.index[first])])
        request = replace(
            request, evidence=NetworkPosterior(response, logs.network), units=logs.units
        )
    else:
        request = replace(request, evidence=logs.only(first))
    return _Held(decide_on_network(request)._treated, fresh, "half held out")


def _overlap(
    logs: NetworkLogs, treated: np.ndarray, weight: np.ndarray
) -> tuple[int, float, float]:
    graph = logs.graph
    chance = logs.chance_of(treated) * logs.taking_part
    share = weight / weight.sum()
    matched = (treated == logs.treated) & (
        graph.exposure[graph.cells(treated)] == graph.exposure[logs.cells]
    )
    return (
        int(np.count_nonzero(matched * logs.known * weight)),
        float(1 / np.sum(share**2 / np.maximum(chance, 1e-12))),
        float(share @ (chance < _RARE)),
    )
