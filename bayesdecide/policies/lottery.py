"""A randomised policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.tables import as_frame
from bayesdecide.messages.text import percent
from bayesdecide.policies.base import Policy, ReadablePolicy, positions_among
from bayesdecide.runtime.unit_random import keyed_uniforms, unit_keys


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Lottery(Policy):
    """A policy that gives actions at random. Its limits hold in expectation.

    Attributes
    ----------
    rules : tuple
        Pairs of a probability and a readable rule; empty if each unit has probabilities of its own.
    """

    rules: tuple[tuple[float, ReadablePolicy], ...]
    _table: np.ndarray  # (action, unit) probabilities
    _for: pd.DataFrame  # those units

    def predict_probabilities(self, units: Any) -> pd.DataFrame:
        """Return each row's probability of each action."""
        frame = as_frame(units, "units")
        labels = pd.Index(self.labels, name="action")
        if self.rules:
            one_hot = np.eye(len(labels))
            probabilities = sum(
                probability * one_hot[labels.get_indexer(rule.predict(frame))]
                for probability, rule in self.rules
            )
        else:
            probabilities = self._table.T[positions_among(self._for, frame)]
        return pd.DataFrame(probabilities, index=frame.index, columns=labels)

    def predict(self, units: Any) -> pd.Series:
        """Return one random draw. It is tied to a unit's index label, so it never changes."""
        probabilities = self.predict_probabilities(units)
        chosen = draw_lots(probabilities.to_numpy().T, probabilities.index)
        return pd.Series(pd.Index(self.labels).take(chosen), probabilities.index, name="action")

    def __str__(self) -> str:
        if self.rules:
            return "\n".join(
                f"With a chance of {percent(probability)}: {rule}"
                for probability, rule in self.rules
            )
        shares = [
            f"{percent(share)} get {label!r}"
            for label, share in zip(self.labels, self._table.mean(axis=1), strict=True)
            if share
        ]
        return f"Give actions by lot: on average {', '.join(shares)}."


def draw_lots(probabilities: np.ndarray, index: pd.Index) -> np.ndarray:
    """Draw each unit's action from (action, unit) probabilities, by inverting their running total."""
    uniforms = keyed_uniforms(unit_keys(index, 0), 1)
    running_total = probabilities.cumsum(axis=0)[:-1]
    return (uniforms * probabilities.sum(axis=0) > running_total).sum(axis=0)
