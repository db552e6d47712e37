"""Whether those ranked first really gain more: the Qini curve and rank-weighted effects.

With G(q) the gain per unit from treating the first share q, the targeting operator characteristic is
G(q) / q - G(1). AUTOC is its mean over q, and the Qini coefficient its mean weighted by q (Yadlowsky et
al. 2025). Tied units share their rank, so G is a straight line through each tie.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import number
from bayesdecide.offpolicy.sample import MeanEstimate, Sample

_GRID = np.linspace(0.02, 1, 50)
_GROUPS = 40


@dataclass(frozen=True, eq=False, repr=False)
class Targeting(Shown):
    """The result of `targeting_curve`. Gains are per unit, in the loss's units."""

    _curve: pd.DataFrame
    _summary: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return a row per share treated.

        ``gain`` is the Qini curve, and ``lift`` how much more those treated gain than the average unit
        would. Each has a 95% interval.
        """
        return self._curve.copy()

    @property
    def summary(self) -> pd.DataFrame:
        """The ``autoc`` and the ``qini`` coefficient, with 95% intervals. Chance gives zero."""
        return self._summary.copy()

    @property
    def headline(self) -> str:
        """The finding in a sentence."""
        estimate, low, high = map(number, self._summary.loc["qini"])
        shown = "is" if self._summary.loc["qini", "low"] > 0 else "is not"
        return (
            f"The ranking {shown} shown to beat a random one: its Qini coefficient is {estimate} (95% "
            f"interval {low} to {high})."
        )

    def __repr__(self) -> str:
        return f"{self.headline}\n\n{self._summary.to_string(float_format=number)}"


def targeting_of(sample: Sample, priority: np.ndarray, gain: np.ndarray) -> Targeting:
    """Rank rows by priority, highest first. Errors come from leaving out each of some random groups."""
    rank, weight = np.unique(-priority, return_inverse=True)[1], sample.trial.weight
    group = np.unique((sample.lot * _GROUPS).astype(int), return_inverse=True)[1]
    sizes, gains = np.bincount(rank, weight), np.bincount(rank, weight * gain)
    whole, left_out = _statistics(sizes, gains), []
    for rows in np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1]):
        less = (
            np.bincount(rank[rows], values, len(sizes))
            for values in (weight[rows], (weight * gain)[rows])
        )
        left_out.append(_statistics(sizes - next(less), gains - next(less)))
    errors = np.std(left_out, axis=0) * np.sqrt(len(left_out) - 1)
    rows = np.array(
        [
            (m, *MeanEstimate(m, e, len(left_out) - 1).interval())
            for m, e in zip(whole, errors, strict=True)
        ]
    )
    names = [f"{name}{end}" for name in ("gain", "lift") for end in ("", "_low", "_high")]
    curve = pd.DataFrame(
        np.hstack(np.split(rows[2:], 2)), pd.Index(_GRID.round(2), name="share"), names
    )
    return Targeting(curve, pd.DataFrame(rows[:2], ["autoc", "qini"], ["estimate", "low", "high"]))


def _statistics(sizes: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the AUTOC, the Qini coefficient, and the gain and the lift on the grid, from sums by rank."""
    kept = sizes > 1e-9
    share, total = (np.append(0, own[kept].cumsum()) / sizes.sum() for own in (sizes, gains))
    width, slope = np.diff(share), gains[kept] / sizes[kept]
    # On each piece G(q) = intercept + slope × q, so the integral of G(q) / q has a closed form.
    autoc = (total[1:-1] - slope[1:] * share[1:-1]) @ np.log(share[2:] / share[1:-1])
    qini = width @ (total[1:] + total[:-1]) / 2 - total[-1] / 2
    curve = np.interp(_GRID, share, total)
    return np.concatenate([[autoc, qini], curve, curve / _GRID - total[-1]])
