"""Learning an array that is a product of the action and one feature, its *partner*."""

import numpy as np
import pandas as pd

from bayesdecide.models.pymc.arrays.codings import Coding, Line, Lookup
from bayesdecide.models.pymc.arrays.columns import Column
from bayesdecide.models.pymc.arrays.dependence import Cause

# The error that rounding may leave in an exact fit, as shares of the values' range and of their size.
_SHARE_OF_RANGE = 1e-6
_SHARE_OF_SIZE = 1e-12


def fit_interaction(array: Column, action: Cause, partner: Column) -> Coding | None:
    """Return an array as a sum of functions of the action, each times a coding of the partner."""
    if action.is_amount:
        by_dose = _dose_coefficients(array, action.column.numbers, partner)
        if by_dose is None:
            return None
        at_zero, per_dose = by_dose
        return Coding(((at_zero,), (Line(action.column.name, intercept=0, slope=1), per_dose)))
    terms = []
    for arm in range(action.column.n_levels):
        is_in_arm = action.column.codes == arm
        within = _coding_within(array, partner, is_in_arm)
        if within is None:
            return None
        dummy = Lookup.learned(action.column.name, action.column.cells, 1.0 * is_in_arm)
        terms.append((dummy, within))
    return Coding(tuple(terms))


def _coding_within(array: Column, partner: Column, rows: np.ndarray) -> Line | Lookup | None:
    """Return a coding of the partner that gives the array in some rows, and holds for all its values."""
    values = Column(array.name, array.cells[rows])
    source = Column(partner.name, partner.cells[rows])
    if partner.is_numeric:
        if values.n_levels == 1 and source.n_levels > 1:
            return Line(partner.name, intercept=float(values.numbers[0]), slope=0)
        # Two values lie on a line whatever the function is.
        return (
            Line.matching(values, source) if source.n_levels >= min(3, partner.n_levels) else None
        )
    return Lookup.matching(values, source) if source.n_levels == partner.n_levels else None


def _dose_coefficients(
    array: Column, dose: np.ndarray, partner: Column
) -> tuple[Line, Line] | tuple[Lookup, Lookup] | None:
    """Return an array's value at a dose of zero and its slope in the dose, as codings of the partner."""
    if partner.is_numeric:
        x = partner.numbers
        coefficients = _exact_fit(array.numbers, [x, dose, dose * x])
        if coefficients is None:
            return None
        return Line(partner.name, *coefficients[:2]), Line(partner.name, *coefficients[2:])
    if not partner.is_label:
        return None
    by_row = np.empty((len(dose), 2))
    for rows in pd.Series(partner.codes).groupby(partner.codes).indices.values():
        coefficients = _exact_fit(array.numbers[rows], [dose[rows]])
        if coefficients is None:
            return None
        by_row[rows] = coefficients
    return (
        Lookup.learned(partner.name, partner.cells, by_row[:, 0]),
        Lookup.learned(partner.name, partner.cells, by_row[:, 1]),
    )


def _exact_fit(values: np.ndarray, regressors: list[np.ndarray]) -> list[float] | None:
    """Return the intercept and the slopes of a regression that is unique and leaves no residual."""
    design = np.column_stack([np.ones(len(values)), *regressors])
    scale = np.abs(design).max(axis=0).clip(1e-300)
    coefficients, _, rank, _ = np.linalg.lstsq(design / scale, values)
    error = np.abs(design / scale @ coefficients - values).max()
    allowed = _SHARE_OF_RANGE * np.ptp(values) + _SHARE_OF_SIZE * np.abs(values).max()
    if rank < design.shape[1] or error > allowed:
        return None
    return (coefficients / scale).tolist()
