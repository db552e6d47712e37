"""Outliers count in full toward their action's mean, but not as evidence about their features.

A quasi-likelihood is right for averages over many rows. It is not right for one row that lies thirty
standard deviations out, whose deviance outweighs the prior against any product term. A term that
isolates the row then invents a local effect, and takes the row out of both the average effect and its
uncertainty.

So the likelihood sees such a row winsorised. What was cut off is spread over the rows by its least-squares
fit on the columns that an average effect rests on: each action or dose, and the adjustment for confounding.
Totals against those columns are unchanged, and so is the dispersion.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from bayesdecide.data.trial import Trial
from bayesdecide.identification.confounders import Projection
from bayesdecide.models.families.base import Family
from bayesdecide.models.families.quasi import QuasiNormal, QuasiPoisson

# The most log-likelihood that fitting one row exactly may gain. It is that of four standard deviations,
# which is less than the prior charges for a product term.
_MAX_HALF_DEVIANCE = 8.0
_WINSORISING_STEPS = (
    8  # one is enough under least squares, but the Poisson deviance is not quadratic
)


@dataclass(frozen=True, eq=False)
class Outliers:
    """The winsorised rows, by their rising positions in the table, and their winsorised values."""

    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, trial: Trial, winsorised: np.ndarray) -> Outliers:
        """Record where some winsorised outcomes differ from a trial's."""
        moved = np.flatnonzero(winsorised != trial.y)
        moved = moved[np.argsort(trial.rows[moved])]
        return cls(rows=trial.rows[moved], values=winsorised[moved])

    def winsorised(self, trial: Trial) -> np.ndarray:
        """Return the outcomes of any subset of the table's rows, with the outliers moved in."""
        y = trial.y.copy()
        is_outlier = np.isin(trial.rows, self.rows)
        y[is_outlier] = self.values[np.searchsorted(self.rows, trial.rows[is_outlier])]
        return y

    def working_outcomes(self, trial: Trial, family: Family, kept: sparse.csr_array) -> np.ndarray:
        """Return the outcomes that the likelihood sees, with unchanged totals against the columns `kept`."""
        y = self.winsorised(trial)
        # Under a log link a row's share is a multiple of its outcome, so that zeros stay zeros.
        base = np.ones(len(y)) if family.additive else y
        cut_off = np.divide(trial.y - y, base, out=np.zeros(len(y)), where=base > 0)
        projection = Projection(kept, trial.weight * base / base.mean(), clusters=trial.arm)
        shares = cut_off - projection.residuals(cut_off)
        if family.additive:
            return y + shares
        return y * np.maximum(1 + shares, 0)


def winsorise(
    y: np.ndarray, family: Family, means: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """Move each outlier toward its mean until fitting it exactly would gain only so much likelihood."""
    winsorised = y.copy()
    rows = np.flatnonzero(_half_deviance(y, family, means, dispersion) > _MAX_HALF_DEVIANCE)
    for _ in range(_WINSORISING_STEPS):
        half_deviance = _half_deviance(winsorised[rows], family, means[rows], dispersion[rows])
        shrinkage = np.sqrt(_MAX_HALF_DEVIANCE / half_deviance)
        winsorised[rows] = means[rows] + (winsorised[rows] - means[rows]) * shrinkage
    return winsorised


def is_absorbed(
    y: np.ndarray, family: Family, means: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """Tell which winsorised outcomes a fit has come at least half of the way to."""
    return _half_deviance(y, family, means, dispersion) < _MAX_HALF_DEVIANCE / 4


def _half_deviance(
    y: np.ndarray, family: Family, means: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """Return half of each row's scaled deviance. Successes are bounded, so theirs counts as zero."""
    if isinstance(family, QuasiNormal):
        return ((y - means) / family.spread) ** 2 / (2 * dispersion)
    if isinstance(family, QuasiPoisson):
        return (xlogy(y, y / means) - y + means) / (family.unit * dispersion)
    return np.zeros(len(y))
