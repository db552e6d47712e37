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
    """A policy that gives actions by lot. Its limits hold on average over the lot.

    Attributes
    ----------
    rules : tuple
        Readable rules with the chance of each; empty if each unit has chances of its own.
    """

    rules: tuple[tuple[float, ReadablePolicy], ...]
    _table: np.ndarray
    _for: pd.DataFrame

    def predict_probabilities(self, units: Any) -> pd.DataFrame:
        """Return each row's chance of each action."""
        frame, labels = as_frame(units, "units"), pd.Index(self.labels, name="action")
        if not self.rules:
            return pd.DataFrame(
                self._table.T[positions_among(self._for, frame)], frame.index, labels
            )
        each = (
            share * np.eye(len(labels))[labels.get_indexer(rule.predict(frame))]
            for share, rule in self.rules
        )
        return pd.DataFrame(sum(each), frame.index, labels)

    def predict(self, units: Any) -> pd.Series:
        """Return one draw of the lot. It is tied to a unit's index label, so it never changes."""
        chances = self.predict_probabilities(units)
        chosen = draw_lots(chances.to_numpy().T, chances.index)
        return pd.Series(pd.Index(self.labels).take(chosen), chances.index, name="action")

    def __str__(self) -> str:
        if self.rules:
            return "\n".join(
                f"With a chance of {percent(share)}: {rule}" for share, rule in self.rules
            )
        shares = zip(self.labels, self._table.mean(axis=1), strict=True)
        return (
            "Give actions by lot: on average "
            + ", ".join(f"{percent(s)} get {a!r}" for a, s in shares if s)
            + "."
        )


def draw_lots(chances: np.ndarray, index: pd.Index) -> np.ndarray:
    """Draw each unit's action from (action, unit) chances."""
    return (
        keyed_uniforms(unit_keys(index, 0), 1) * chances.sum(axis=0) > chances.cumsum(axis=0)[:-1]
    ).sum(axis=0)
