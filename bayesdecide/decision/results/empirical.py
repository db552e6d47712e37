"""A decision from logs, whose own figures are in-sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.criteria.standard import Confounding
from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.data.labels import labelled
from bayesdecide.decision.hidden_confounder import hidden_confounder
from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.evidence.base import ALL
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.overlap import overlap_of
from bayesdecide.policies.base import ReadablePolicy
from bayesdecide.policies.limit_use import limit_lines

IN_SAMPLE = (
    "These figures are from the rows that chose the rule, so they flatter it and are no evidence. "
    "bayesdecide.evaluate(decision) gives a held-out estimate."
)
_COMPARED = ("rule", "random")  # the regret table's rows before those of single actions


def units_of(spec: DecisionSpec[Logs]) -> pd.DataFrame:
    """Return the units that get actions, which by default are the logged ones."""
    return spec.evidence.sample.trial.table if spec.units is None else spec.units


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EmpiricalDecision(Decision):
    """The `Decision` from logs. Its risks and gains are in-sample: see `evaluate`.

    Attributes
    ----------
    depths : pandas.DataFrame or None
        Each depth's cross-validated gain, if several were tried.
    """

    depths: pd.DataFrame | None
    _scores: np.ndarray  # (action, logged row)

    @property
    def evidence(self) -> Logs:
        return self.spec.evidence

    @property
    def units(self) -> pd.DataFrame:
        return units_of(self.spec)

    @property
    def risk(self) -> xr.DataArray:
        """The (unit, action) scores of the logged rows. One row's is mostly noise."""
        rows = self.evidence.sample.units.index
        return labelled(self._scores.T.copy(), rows, self.policy.labels, "risk")

    @property
    def gain(self) -> float:
        """The in-sample gain per unit over the baseline for everyone."""
        baseline_row = len(_COMPARED) + self.policy.labels.index(self.baseline)
        return float(self.regret["excess"].iloc[baseline_row])

    @property
    def regret(self) -> pd.DataFrame:
        """The in-sample risk of the rule, of its shares at random, and of each action for everyone."""
        weight = self.evidence.sample.trial.weight
        shares = self._choice.shares(weight)
        risk_of_rule = np.average(self._choice.mean_of(self._scores), weights=weight)
        risk_of_actions = self._scores @ weight / weight.sum()
        risk = np.array([risk_of_rule, shares @ risk_of_actions, *risk_of_actions])
        actions = [
            f"always {action}" if action in _COMPARED else action for action in self.policy.labels
        ]
        columns = {
            "risk": risk,
            "excess": risk - risk[0],
            "share_differs": [0, 1 - shares @ shares, *(1 - shares)],
        }
        return pd.DataFrame(columns, pd.Index([*_COMPARED, *actions], name="rule", dtype=object))

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        logs = self.evidence
        notes = [*logs.diagnostics, *self.spec.diagnostics]
        overlap = overlap_of(logs, self._choice, logs.propensities.ratio(self._choice, ALL))
        if not overlap.sufficient:
            notes.append(Diagnostic("unsupported", overlap.headline))
        return tuple(notes)

    @property
    def headline(self) -> str:
        gain = (
            f"On the rows that chose it, the rule gains {number(self.gain)} per unit over "
            f"{self.baseline!r} for everyone."
        )
        if isinstance(self.criterion, Confounding):
            return f"{gain} Its {self.criterion.measure} is {number(self.value(self.policy))}."
        return gain

    def value(self, policy: Any) -> float:
        """Return any policy's in-sample value by this decision's criterion."""
        sample = self.evidence.sample
        choice = read_choice(policy, sample.units, self.policy.labels)
        weight = sample.trial.weight / sample.trial.weight.sum()
        if isinstance(self.criterion, Confounding):
            probabilities = np.broadcast_to(choice.table(), self._scores.shape)
            return hidden_confounder(self.spec, weight).value(probabilities)
        return float(choice.mean_of(self._scores) @ weight)

    def value_of(self, other: Decision) -> float:
        return self.value(other.policy)

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit: its ``action``, its ``leaf``, and whether it is like the logged rows."""
        table = self.actions.to_frame()
        if isinstance(self.policy, ReadablePolicy):
            table["leaf"] = self.policy.leaf(self.units).array
        is_unlike_logs = self.evidence.unlike(self.units, self._chosen)
        return table.assign(supported=self.policy.apply(self.units).supported & ~is_unlike_logs)

    def __repr__(self) -> str:
        lines = [
            f"Decision for {count(len(self.units), 'unit')} under {self.loss!r}, from logs "
            f"({self.spec.estimator})",
            *self._count_lines(self.counts[self.counts > 0]),
            str(self.policy),
        ]
        if self.depths is not None:
            lines.append(f"Cross-validation chose a depth of {self.depths['chosen'].idxmax()}.")
        lines += [
            self.policy.status_in_words,
            *limit_lines(self.limits),
            f"{self.headline} {IN_SAMPLE}",
        ]
        return self._with_diagnostics(lines)

    @cached_property
    def _choice(self) -> Choice:
        """The rule's actions for the logged rows."""
        return read_choice(self.policy, self.evidence.sample.units, self.policy.labels)
