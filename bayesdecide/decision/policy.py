"""The Bayes rule: the action of least conditional risk, among those that the data support."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesdecide.core.evidence import Evidence
from bayesdecide.core.parallel import in_parallel
from bayesdecide.core.support import Gap, supported_actions
from bayesdecide.losses.base import AppliedLoss, Loss

_ROUNDING = 1e-13  # risks this close, relative to their size, are a tie


@dataclass(frozen=True, eq=False)
class Problem:
    """Some units, read and checked against the evidence and the loss.

    `supported` and `allowed` are (action, unit). They differ where no action is supported, or
    where the user allows extrapolation.
    """

    evidence: Evidence
    loss: AppliedLoss
    encoded: np.ndarray
    baseline: int
    gaps: list[Gap]
    supported: np.ndarray
    allowed: np.ndarray

    def losses(self, tile: slice) -> np.ndarray:
        """Return the (action, draw, unit) losses, averaged over the outcome's noise."""
        return self.loss.table(self.evidence.forecast(self.encoded[tile]), tile)

    def choose(self, risk: np.ndarray, tile: slice) -> np.ndarray:
        """Return each unit's allowed action of least risk. Ties go to the baseline."""
        open_risk = np.where(self.allowed[:, tile], risk, np.inf)
        least = open_risk.min(axis=0)
        tied = open_risk[self.baseline] <= least + _ROUNDING * np.abs(least)
        return np.where(tied, self.baseline, open_risk.argmin(axis=0))

    def label(self, chosen: np.ndarray) -> pd.Series:
        """Return positions as the user's labels, on the units' index."""
        labels = pd.Index(self.evidence.actions).take(chosen)
        return pd.Series(labels, self.loss.units.index, name="action")


@dataclass(frozen=True, eq=False, repr=False)
class BayesPolicy:
    """A rule that gives each unit the action of least conditional risk.

    Attributes
    ----------
    status : str
        "optimal": with no limits on the rule, the best action for each unit is best for all.
    """

    status: ClassVar[str] = "optimal"

    evidence: Evidence
    loss: Loss
    baseline: Any
    extrapolate: bool

    def predict(self, units: Any) -> pd.Series:
        """Return the action for each row of a table, as `decide` would."""
        frame, encoded = self.evidence.read_units(units)
        problem = self.problem(AppliedLoss(self.loss, self.evidence.actions, frame), encoded)

        def choose(tile: slice) -> np.ndarray:
            return problem.choose(problem.losses(tile).mean(axis=1), tile)

        chosen = in_parallel(choose, self.evidence.tiles(len(frame)))
        return problem.label(np.concatenate(list(chosen)))

    def problem(self, loss: AppliedLoss, encoded: np.ndarray) -> Problem:
        """Work out which actions are open to some units."""
        evidence = self.evidence
        gaps = evidence.gaps(encoded)
        supported = supported_actions(gaps, len(encoded), len(evidence.actions))
        allowed = supported | ~supported.any(axis=0) | self.extrapolate
        baseline = evidence.actions.index(self.baseline)
        return Problem(evidence, loss, encoded, baseline, gaps, supported, allowed)

    def __repr__(self) -> str:
        scope = "" if self.extrapolate else ", among the actions that the data support for it"
        return (
            f"Give each unit the action with the least expected loss under {self.loss!r}{scope}. "
            f"Ties go to {self.baseline!r}."
        )
