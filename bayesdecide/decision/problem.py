"""A decision as it was specified, and the arrays that it becomes for some units."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.core.distributions import Distribution
from bayesdecide.core.evidence import Evidence
from bayesdecide.core.support import Gap, supported_actions
from bayesdecide.core.tables import sampling_weights
from bayesdecide.decision.doses import refine
from bayesdecide.losses.base import AppliedLoss, Loss

_ROUNDING = 1e-13  # risks this close, relative to their size, are a tie


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `decide`, with their defaults settled. Studies change one and rerun it."""

    evidence: Evidence
    loss: Loss
    units: pd.DataFrame | None
    baseline: Any
    weights: Any = None
    extrapolate: bool = False
    plug_in: Any = None

    def problem(self) -> "Problem":
        """Check the units against the evidence and the loss, and find the actions open to them."""
        evidence = self.evidence.for_loss(self.loss.linear)
        frame, encoded = evidence.read_units(self.units)
        gaps = evidence.gaps(encoded, evidence.actions)
        supported = supported_actions(gaps, len(encoded), len(evidence.actions))
        return Problem(
            self,
            evidence,
            AppliedLoss.to(evidence, self.loss, frame.copy(deep=False)),
            encoded,
            sampling_weights(self.weights, frame),
            evidence.actions.index(self.baseline),
            gaps,
            supported,
            supported | ~supported.any(axis=0) | self.extrapolate,
        )


@dataclass(frozen=True, eq=False)
class Problem:
    """Some units, read and checked against the evidence and the loss.

    `supported` and `allowed` are (action, unit). They differ where no action is supported, or
    where the user allows extrapolation.
    """

    request: Request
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

    @property
    def plain(self) -> bool:
        """Whether each unit is decided alone, by its own risks."""
        return True

    @property
    def affordable(self) -> int:
        """How many times a study may solve the problem for one figure."""
        return 10**6

    def under(self, loss: Loss) -> "Problem":
        """Return the problem with another loss."""
        request = replace(self.request, loss=loss)
        if loss.linear != self.request.loss.linear:
            return request.problem()
        return replace(
            self, request=request, loss=AppliedLoss.to(self.evidence, loss, self.loss.units)
        )

    def subset(self, units: np.ndarray) -> "Problem":
        """Return the problem for a sample of the units, which stands for all of them."""
        return replace(
            self,
            loss=self.loss.subset(units),
            encoded=self.encoded[units],
            weight=self.weight[units] / (self.weight[units].mean() or 1),
            gaps=[],
            supported=self.supported[:, units],
            allowed=self.allowed[:, units],
        )

    def best_of(self, tables: np.ndarray) -> np.ndarray:
        """Return the (table, unit) best choices under each of some (action, unit) risk tables."""
        return self.choose(tables, slice(None))

    def losses(self, units: Any) -> np.ndarray:
        """Return the (action, draw, unit) expected losses of a slice or an array of positions."""
        return self.loss.table(self.evidence.forecast(self.encoded[units]), units)

    def choose(self, risk: np.ndarray, tile: slice) -> np.ndarray:
        """Return each unit's allowed action of least risk. Ties go to the baseline."""
        open_risk = np.where(self.allowed[:, tile], risk, np.inf)
        least = open_risk.min(axis=-2)
        tied = open_risk[..., self.baseline, :] <= least + _ROUNDING * np.abs(least)
        return np.where(tied, self.baseline, open_risk.argmin(axis=-2))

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
