"""How the action enters a response: as labels, or as a dose."""

from dataclasses import dataclass

import numpy as np

from bayesdecide.data.trial import Trial

_DOSE_CURVES = 7  # more would follow sharper bends, and each is one more function to sample
_VARYING_DOSE_EFFECTS = 3  # the line and the smoothest curves; the rest are the same for all units
_LEAST_POOLED_EFFECTS = 5  # fewer say too little about their common scale

# The functions of the dose are tables over knots, which crowd toward low doses, where a root is steep.
_KNOTS = 2049
_KNOT_CROWDING = 1.5

# The prior sizes of those functions, relative to one effect's. A faster decay gives smoother curves.
_LINE_SIZE = 1.5
_CURVE_SIZE = 0.8
_CURVE_DECAY = 1.5

_LOW_MEDIAN = 0.3  # as a share of the range; at or below it, the curves are of a root of the dose
_LEAST_POWER = 0.33  # a stronger root would leave the high doses too little detail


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
        return min(effects, _VARYING_DOSE_EFFECTS) if len(self.doses) else effects

    @property
    def pools_levels(self) -> bool:
        """Whether the effects are many enough to learn the size of their constants."""
        return self.codes.shape[1] - 1 >= _LEAST_POOLED_EFFECTS

    def at(self, dose: float | np.ndarray) -> np.ndarray:
        """Return the functions' weights at one dose or at several."""
        return np.array([np.interp(dose, self.doses, row) for row in self.table])


def learn_coding(trial: Trial) -> Coding:
    """Code a trial's actions.

    Each label has its own effect, scaled so that two actions differ by one effect's prior. None is
    the reference, so a feature that matters under one action alone costs one coefficient, whichever
    action that is. A dose has a line and a few curves, all zero at the lowest dose.
    """
    n_actions = len(trial.actions)
    if not trial.roles.continuous:
        codes = np.column_stack([np.ones(n_actions), np.eye(n_actions) / np.sqrt(2)])
        return Coding(codes=codes, doses=np.empty(0), table=np.empty((0, 0)))
    knots, table = _dose_functions(trial.dose)
    # Rows are grouped by dose. A group's codes are the means of its rows', so that adds no bias.
    group_sizes = np.maximum(trial.counts, 1)
    effect_codes = [
        np.bincount(trial.arm, np.interp(trial.dose, knots, function), n_actions) / group_sizes
        for function in table[1:]
    ]
    codes = np.column_stack([np.ones(n_actions), *effect_codes])
    return Coding(codes=codes, doses=knots, table=table)


def _dose_functions(dose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return knots, and the (function, knot) values of a constant, a line and the curves."""
    shares = np.linspace(0, 1, _KNOTS) ** _KNOT_CROWDING
    knots = np.interp(shares, [0, 1], [dose.min(), dose.max()])
    line = (knots - knots[0]) / np.ptp(knots)
    # Legendre polynomials give a smooth slope, on which the best dose depends.
    warped = line ** _power_of(dose)
    curves = np.polynomial.legendre.legvander(2 * warped - 1, _DOSE_CURVES + 1).T[2:]
    decay = np.arange(1.0, _DOSE_CURVES + 1)[:, None] ** -_CURVE_DECAY
    sized_curves = (curves - curves[:, :1]) * _CURVE_SIZE * decay
    return knots, np.vstack([np.ones(_KNOTS), _LINE_SIZE * line, sized_curves])


def _power_of(dose: np.ndarray) -> float:
    """Return one, or where most doses are low, the power that takes their median to mid-range."""
    median = np.median(dose[dose > dose.min()] - dose.min()) / np.ptp(dose)
    if median > _LOW_MEDIAN:
        return 1.0
    return max(_LEAST_POWER, np.log(0.5) / np.log(median))
