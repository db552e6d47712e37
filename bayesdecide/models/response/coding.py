"""How the action enters a response: as labels, or as a dose."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdecide.data.trial import Trial

_DOSE_CURVES, _VARYING, _KNOTS = 7, 3, 2049


@dataclass(frozen=True, eq=False)
class Coding:
    """The weight of the baseline and of each effect under each logged action.

    Attributes
    ----------
    codes : (action, function)
    doses, table
        For a dose, knots and the (function, knot) weights between which to interpolate.
    """

    codes: np.ndarray
    doses: np.ndarray
    table: np.ndarray

    @property
    def varying(self) -> int:
        """How many of the effects depend on the features."""
        effects = self.codes.shape[1] - 1
        return min(effects, _VARYING) if len(self.doses) else effects

    @property
    def pools_levels(self) -> bool:
        """Whether the effects are many enough to learn the size of their constants."""
        return self.codes.shape[1] > 5

    def at(self, dose: Any) -> np.ndarray:
        """Return the functions' weights at one dose or at several."""
        return np.array([np.interp(dose, self.doses, row) for row in self.table])


def learn_coding(trial: Trial) -> Coding:
    """Code a trial's actions.

    Each label has its own effect, scaled so that two actions differ by one effect's prior. None is
    the reference, so a feature that matters under one action alone costs one coefficient, whichever
    action that is. A dose has a line and a few curves, all zero at the lowest dose.
    """
    count = len(trial.actions)
    if not trial.roles.continuous:
        codes = np.column_stack([np.ones(count), np.eye(count) / np.sqrt(2)])
        return Coding(codes, np.empty(0), np.empty((0, 0)))
    dose = trial.dose
    knots = np.interp(np.linspace(0, 1, _KNOTS) ** 1.5, [0, 1], [dose.min(), dose.max()])
    line = (knots - knots[0]) / np.ptp(knots)
    # Polynomials give a smooth slope, on which the best dose depends. Where most doses are low,
    # a root of the dose puts the detail there.
    middle = np.median(dose[dose > dose.min()] - dose.min()) / np.ptp(dose)
    power = 1.0 if middle > 0.3 else max(0.33, np.log(0.5) / np.log(middle))
    curves = np.polynomial.legendre.legvander(2 * line**power - 1, _DOSE_CURVES + 1).T[2:]
    sized = (curves - curves[:, :1]) * 0.8 * np.arange(1.0, _DOSE_CURVES + 1)[:, None] ** -1.5
    coding = Coding(np.empty(0), knots, np.vstack([np.ones(_KNOTS), 1.5 * line, sized]))
    # A cell's codes are the means of its rows', so grouping the doses adds no bias.
    means = [
        np.bincount(trial.arm, row, count) / np.maximum(trial.counts, 1) for row in coding.at(dose)
    ]
    return Coding(np.column_stack([np.ones(count), *means[1:]]), knots, coding.table)
