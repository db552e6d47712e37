"""Wild outcomes count in full toward their action's mean, but not as evidence about their own features.

A quasi-likelihood is right for averages over many rows. It is not right for one row that lies thirty
standard deviations out, for which it would pay any price in product terms. A term that isolates the row
then invents a local effect, and takes the row out of both the average effect and its uncertainty.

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

# In log-likelihood: four standard deviations, which is less than the prior charges for a product term.
_MOST_EVIDENCE = 8.0
_STEPS = 8


@dataclass(frozen=True, eq=False)
class Outliers:
    """The winsorised rows, by their rising positions in the table, and their values."""

    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, trial: Trial, winsorised: np.ndarray) -> Outliers:
        """Record where some outcomes differ from a trial's own."""
        wild = np.flatnonzero(winsorised != trial.y)
        wild = wild[np.argsort(trial.rows[wild])]
        return cls(trial.rows[wild], winsorised[wild])

    def winsorised(self, trial: Trial) -> np.ndarray:
        """Return the outcomes of any of the rows, with the wild ones moved in."""
        y = trial.y.copy()
        wild = np.isin(trial.rows, self.rows)
        y[wild] = self.values[np.searchsorted(self.rows, trial.rows[wild])]
        return y

    def working_outcomes(self, trial: Trial, family: Family, kept: sparse.csr_array) -> np.ndarray:
        """Return the outcomes that the likelihood sees, with the same weighted totals against `kept`."""
        y = self.winsorised(trial)
        # Under a log link a share multiplies the outcome, so that zeros stay zeros.
        claims = np.ones(len(y)) if family.additive else y
        cut_off = np.divide(trial.y - y, claims, out=np.zeros(len(y)), where=claims > 0)
        projection = Projection(kept, trial.weight * claims / claims.mean(), clusters=trial.arm)
        shares = cut_off - projection.residuals(cut_off)
        return y + shares if family.additive else y * np.maximum(1 + shares, 0)


def winsorise(
    y: np.ndarray, family: Family, means: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """Move each outcome toward its mean until fitting it exactly would gain only so much likelihood."""
    winsorised = y.copy()
    wild = np.flatnonzero(evidence(y, family, means, dispersion) > _MOST_EVIDENCE)
    for _ in range(_STEPS):  # one is enough under least squares
        found = evidence(winsorised[wild], family, means[wild], dispersion[wild])
        winsorised[wild] = means[wild] + (winsorised - means)[wild] * np.sqrt(
            _MOST_EVIDENCE / found
        )
    return winsorised


def is_absorbed(
    y: np.ndarray, family: Family, means: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """Tell which winsorised outcomes a fit has come at least half of the way to."""
    return evidence(y, family, means, dispersion) < _MOST_EVIDENCE / 4


def evidence(
    y: np.ndarray, family: Family, means: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """Return half of each row's scaled deviance. Successes are bounded, so they count as none."""
    if isinstance(family, QuasiNormal):
        return ((y - means) / family.spread) ** 2 / (2 * dispersion)
    if isinstance(family, QuasiPoisson):
        return (xlogy(y, y / means) - y + means) / (family.unit * dispersion)
    return np.zeros(len(y))
