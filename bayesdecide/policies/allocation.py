"""The result of applying a policy to some units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, percent
from bayesdecide.policies.limit_use import limit_lines

_ACTIONS_SHOWN = 6  # keeps the summary to a line or two when actions are many, as doses are


@dataclass(frozen=True, eq=False, repr=False)
class Allocation(NotebookDisplay):
    """A policy applied to some units.

    Attributes
    ----------
    actions : pandas.Series
    supported : numpy.ndarray
        False for units with a missing value or a level of a kind that the rule never saw.
    limits : pandas.DataFrame
        As in `Policy.limits`. A use is missing if these units lack what it needs.
    """

    actions: pd.Series
    supported: np.ndarray
    limits: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit, with its ``action`` and whether that is ``supported``."""
        return self.actions.to_frame().assign(supported=self.supported)

    def __repr__(self) -> str:
        lines = [f"Of {count(len(self.actions), 'unit')}, {shares_in_words(self.actions)}."]
        lines += limit_lines(self.limits)
        n_unsupported = int((~self.supported).sum())
        if n_unsupported:
            units = count(n_unsupported, "unit")
            lines.append(f"! Unlike any that the rule was learned from: {units}.")
        return "\n".join(lines)


def shares_in_words(actions: pd.Series) -> str:
    """Say what share of units gets each of the commonest actions."""
    shares = actions.value_counts(normalize=True).head(_ACTIONS_SHOWN)
    labels = shares.index.tolist()
    return ", ".join(
        f"{percent(share)} get {label!r}" for label, share in zip(labels, shares, strict=True)
    )
