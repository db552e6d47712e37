"""The Bayes rule: the action of least conditional risk, among those that the data support."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.core.distributions import Distribution
from bayesdecide.core.evidence import Evidence
from bayesdecide.core.parallel import in_parallel
from bayesdecide.core.support import Gap, supported_actions
from bayesdecide.core.tables import sampling_weights
from bayesdecide.decision.doses import refine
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
    weight: np.ndarray
    baseline: int
    gaps: list[Gap]
    supported: np.ndarray
    allowed: np.ndarray

    @property
    def is_linear(self) -> bool:
        """Whether only the outcome's mean matters."""
        return self.loss.loss.linear or self.evidence.binary

    def choose(self, risk: np.ndarray, tile: slice) -> np.ndarray:
        """Return each unit's allowed action of least risk. Ties go to the baseline."""
        open_risk = np.where(self.allowed[:, tile], risk, np.inf)
        least = open_risk.min(axis=0)
        tied = open_risk[self.baseline] <= least + _ROUNDING * np.abs(least)
        return np.where(tied, self.baseline, open_risk.argmin(axis=0))

    def solve(self, tile: slice) -> "Solution":
        """Find the Bayes actions of a run of units."""
        actions, response = self.evidence.actions, self.evidence.respond(self.encoded[tile])
        forecast = [response(action) for action in actions]
        losses = self.loss.table(forecast, tile)
        risk = losses.mean(axis=1)
        chosen = self.choose(risk, tile)
        own = losses[chosen, :, np.arange(len(chosen))].T.copy()
        dose = np.zeros(len(chosen))
        if self.evidence.continuous:
            dose = refine(self.loss, response, risk, self.allowed[:, tile], chosen, own, tile)
        return Solution(forecast, losses, risk, chosen, dose, own)

    def label(self, chosen: np.ndarray, dose: np.ndarray) -> pd.Series:
        """Return the choices as the user's labels or as doses, on the units' index."""
        labels = dose if self.evidence.continuous else pd.Index(self.evidence.actions).take(chosen)
        return pd.Series(labels, self.loss.units.index, name="action", copy=True)


class Solution(NamedTuple):
    """A tile's (action, draw, unit) losses and their means, its choices, and their own losses."""

    forecast: list[Distribution]
    losses: np.ndarray
    risk: np.ndarray
    chosen: np.ndarray
    dose: np.ndarray
    own: np.ndarray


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
        problem = self.problem(*self.evidence.read_units(units))

        def choose(tile: slice) -> tuple[np.ndarray, np.ndarray]:
            solution = problem.solve(tile)
            return solution.chosen, solution.dose

        chosen, doses = zip(
            *in_parallel(choose, self.evidence.tiles(len(problem.encoded))), strict=True
        )
        return problem.label(np.concatenate(chosen), np.concatenate(doses))

    def problem(self, frame: pd.DataFrame, encoded: np.ndarray, weights: Any = None) -> Problem:
        """Check some units against the loss, and work out which actions are open to them."""
        evidence = self.evidence
        gaps = evidence.gaps(encoded, evidence.actions)
        supported = supported_actions(gaps, len(encoded), len(evidence.actions))
        allowed = supported | ~supported.any(axis=0) | self.extrapolate
        return Problem(
            evidence,
            AppliedLoss.to(evidence, self.loss, frame.copy(deep=False)),
            encoded,
            sampling_weights(weights, frame),
            evidence.actions.index(self.baseline),
            gaps,
            supported,
            allowed,
        )

    def __repr__(self) -> str:
        scope = "" if self.extrapolate else ", among the actions that the data support for it"
        return (
            f"Give each unit the action with the least expected loss under {self.loss!r}{scope}. "
            f"Ties go to {self.baseline!r}."
        )
