"""Wild outcomes count in full toward their action's mean, but not as evidence about their own features.

A quasi-likelihood is right for averages over many rows. It is not right for one row that lies thirty
standard deviations out, for which it would pay any price in product terms. A term that isolates the row
then invents a local effect, and takes the row out of both the average effect and its uncertainty.

So the likelihood sees such a row winsorised, and what was cut off is shared among the rows of the same
action in proportion to their dispersion. Each action's total is unchanged, and so is the dispersion.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from bayesdecide.core.trial import Trial
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.families.quasi import QuasiNormal, QuasiPoisson

# In log-likelihood: four standard deviations, which is less than the prior charges for a product term.
_MOST_EVIDENCE = 8.0
_STEPS = 8


@dataclass(frozen=True, eq=False)
class Outliers:
    """The winsorised rows, by their positions in the table, and each group's rate of sharing."""

    rows: np.ndarray
    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(
        cls, trial: Trial, family: Family, winsorised: np.ndarray, relative: np.ndarray
    ) -> "Outliers":
        """Record winsorised outcomes. `relative` is each row's dispersion, on any scale."""
        group, groups = groups_of(trial)
        wild = np.flatnonzero(winsorised != trial.y)
        wild = wild[np.argsort(trial.rows[wild])]
        cut_off = np.bincount(group, trial.weight * (trial.y - winsorised), groups)
        claims = np.bincount(group, trial.weight * _claims(family, winsorised, relative), groups)
        return cls(trial.rows[wild], winsorised[wild], cut_off / np.maximum(claims, 1e-300))

    def winsorised(self, trial: Trial) -> np.ndarray:
        """Return the outcomes of any of the rows, with the wild ones moved in."""
        y = trial.y.copy()
        wild = np.isin(trial.rows, self.rows)
        y[wild] = self.values[np.searchsorted(self.rows, trial.rows[wild])]
        return y

    def working_outcomes(self, trial: Trial, family: Family, relative: np.ndarray) -> np.ndarray:
        """Return the outcomes that the likelihood sees."""
        y = self.winsorised(trial)
        return y + self.shares[groups_of(trial)[0]] * _claims(family, y, relative)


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


def _claims(family: Family, y: np.ndarray, relative: np.ndarray) -> np.ndarray:
    """Under a log link a share multiplies the outcome, so that zeros stay zeros."""
    return relative if family.additive else relative * y
