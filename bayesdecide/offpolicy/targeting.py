"""Whether those ranked first really gain more: the Qini curve and rank-weighted effects.

With G(q) the gain per unit from treating the first share q, the targeting operator characteristic is
G(q) / q - G(1). AUTOC is its mean over q, and the Qini coefficient its mean weighted by q (Yadlowsky et
al. 2025). Tied units share their rank, so G is a straight line through each tie.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number
from bayesdecide.offpolicy.sample import MeanEstimate, Sample

_SHARES = np.linspace(0.02, 1, 50)  # the shares treated at which the curve is reported
_JACKKNIFE_GROUPS = 40  # more give the errors more degrees of freedom, and take longer
_EMPTY = 1e-9  # the weight that rounding can leave at a rank whose rows were all left out


@dataclass(frozen=True, eq=False, repr=False)
class Targeting(NotebookDisplay):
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
    """Rank rows by priority, highest first. Errors come from a jackknife over random groups of rows."""
    _, rank = np.unique(-priority, return_inverse=True)
    weight = sample.trial.weight
    weighted_gain = weight * gain
    sizes = np.bincount(rank, weight)
    gains = np.bincount(rank, weighted_gain)
    replicates = []
    for rows in _jackknife_groups(sample):
        sizes_left = sizes - np.bincount(rank[rows], weight[rows], len(sizes))
        gains_left = gains - np.bincount(rank[rows], weighted_gain[rows], len(sizes))
        replicates.append(_statistics(sizes_left, gains_left))
    df = len(replicates) - 1
    errors = np.std(replicates, axis=0) * np.sqrt(df)
    estimates = [
        (value, *MeanEstimate(mean=value, error=error, df=df).interval())
        for value, error in zip(_statistics(sizes, gains), errors, strict=True)
    ]
    summary, gain_curve, lift_curve = np.split(np.array(estimates), [2, 2 + len(_SHARES)])
    return Targeting(
        _curve=pd.DataFrame(
            np.hstack([gain_curve, lift_curve]),
            index=pd.Index(_SHARES.round(2), name="share"),
            columns=["gain", "gain_low", "gain_high", "lift", "lift_low", "lift_high"],
        ),
        _summary=pd.DataFrame(
            summary, index=["autoc", "qini"], columns=["estimate", "low", "high"]
        ),
    )


def _jackknife_groups(sample: Sample) -> list[np.ndarray]:
    """Return the rows of each random group. A cluster's rows stay together."""
    _, group = np.unique((sample.random_rank * _JACKKNIFE_GROUPS).astype(int), return_inverse=True)
    return np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])


def _statistics(sizes: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the AUTOC, the Qini coefficient, and the gain and the lift on the grid, from sums by rank."""
    filled = sizes > _EMPTY
    share = np.append(0, sizes[filled].cumsum()) / sizes.sum()
    total_gain = np.append(0, gains[filled].cumsum()) / sizes.sum()
    mean_gain = total_gain[-1]
    # On each piece G(q) = intercept + slope × q, so the integral of G(q) / q has a closed form.
    # The first piece starts at the origin, and has no intercept.
    slopes = gains[filled] / sizes[filled]
    intercepts = total_gain[1:-1] - slopes[1:] * share[1:-1]
    autoc = intercepts @ np.log(share[2:] / share[1:-1])
    qini = np.diff(share) @ (total_gain[1:] + total_gain[:-1]) / 2 - mean_gain / 2
    curve = np.interp(_SHARES, share, total_gain)
    return np.concatenate([[autoc, qini], curve, curve / _SHARES - mean_gain])
