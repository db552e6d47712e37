"""A decision from bounds, which gives ranges where a posterior would give estimates."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population
from bayesdecide.criteria.interval_regret import IntervalRegret
from bayesdecide.criteria.standard import MinimaxRegret
from bayesdecide.decision.results.base import Decision
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number
from bayesdecide.policies.limit_use import limit_lines

_MOST_ACTIONS_COMPARED = 12  # each row of the regret table takes a search of its own


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BoundsDecision(Decision):
    """The `Decision` from `Bounds`."""

    _population: Population
    _loss_bounds: np.ndarray  # (end, action, unit)
    _choice: np.ndarray  # (action, unit) probabilities
    _regret: IntervalRegret

    @property
    def units(self) -> pd.DataFrame:
        return self._population.units

    @property
    def probabilities(self) -> pd.DataFrame:
        return self._by_action(self._choice)

    @property
    def interval(self) -> tuple[float, float]:
        """The least and the greatest gain over the baseline for everyone."""
        low, high = self._gain_range(self._choice)
        return float(low), float(high)

    @property
    def regret(self) -> pd.DataFrame:
        """The worst ``risk`` and ``regret``, and the range of the gain, for the rule and for each action."""
        return self._regret_table.copy()

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (*self.evidence.diagnostics, *self.spec.diagnostics)

    @property
    def headline(self) -> str:
        minimised = "regret" if isinstance(self.criterion, MinimaxRegret) else "risk"
        value = self._regret_table[minimised].iloc[0]
        low, high = self.interval
        return (
            f"The {self.criterion.measure} is {number(value)} per unit. Within the bounds, the gain "
            f"over {self.baseline!r} runs from {number(low)} to {number(high)}."
        )

    def value(self, choice: np.ndarray) -> float:
        """Return the value by this decision's criterion of any (action, unit) probabilities."""
        if isinstance(self.criterion, MinimaxRegret):
            return self._worst_regret(choice)
        return self._worst_risk(choice)

    def value_of(self, other: Decision) -> float:
        return self.value(self._choice_of(other))

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit: its ``action``, and the range of its gain."""
        low, high = self._unit_gain_ranges(self._choice)
        return self.actions.to_frame().assign(gain_low=low, gain_high=high)

    def __repr__(self) -> str:
        lines = [
            f"Decision for {count(len(self.units), 'unit')} within bounds",
            str(self.policy),
            self.headline,
            self.policy.status_in_words,
            *limit_lines(self.limits),
            "",
            self._regret_table.rename_axis(None).to_string(float_format=number),
        ]
        return self._with_diagnostics(lines)

    @cached_property
    def _regret_table(self) -> pd.DataFrame:
        labels = self.policy.labels
        choices: dict[Hashable, np.ndarray] = {"rule": self._choice}
        for position, action in enumerate(labels[:_MOST_ACTIONS_COMPARED]):
            for_everyone = np.broadcast_to(
                np.eye(len(labels))[position, :, None], self._choice.shape
            )
            choices["always rule" if action == "rule" else action] = for_everyone
        rows = [
            (self._worst_risk(choice), self._worst_regret(choice), *self._gain_range(choice))
            for choice in choices.values()
        ]
        return pd.DataFrame(
            rows,
            index=pd.Index(list(choices), name="rule", dtype=object),
            columns=["risk", "regret", "gain_low", "gain_high"],
        )

    def _worst_risk(self, choice: np.ndarray) -> float:
        highest = self._loss_bounds[1]
        return float(np.mean((choice * highest).sum(axis=0) * self._population.weight))

    def _worst_regret(self, choice: np.ndarray) -> float:
        return self._regret.value(choice) / len(self.units)

    def _gain_range(self, choice: np.ndarray) -> np.ndarray:
        return self._unit_gain_ranges(choice) @ self._population.weight / len(self.units)

    def _unit_gain_ranges(self, choice: np.ndarray) -> np.ndarray:
        """Return each unit's least and greatest gain over the baseline."""
        is_baseline = np.arange(len(choice)) == self._population.baseline
        change = is_baseline[:, None] - choice
        return np.sort(change * self._loss_bounds, axis=0).sum(axis=1)
