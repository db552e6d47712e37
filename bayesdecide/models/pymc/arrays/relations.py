"""Tests for an exact relation between columns, and the regression designs that they use."""

import numpy as np
import pandas as pd

from bayesdecide.models.pymc.arrays.columns import Column, line_through

COINCIDENCE = 1e-4  # the greatest probability at which an exact relation still counts as evidence
_FEWEST_VALUES = 8  # with fewer, any values would lie on some curve
FEW_VALUES = 20  # with fewer, interpolation is too rough
_MOST_TURNS = 2  # in a curve through a few values: as many as a cubic has
_VALUES_PER_STEP = 4  # with fewer, steps could be noise
_FEWEST_TELLING = 5  # distinct values from which to judge smoothness
# The error of interpolating a smooth curve from enough values, as a share of the array's spread.
_SMOOTH = 0.01


def is_curve(array: Column, *, of: Column) -> bool:
    """Tell whether an array is a smooth function or a step function of an amount."""
    if not of.determines(array):
        return False
    if line_through(array, of) is not None:
        return True
    amounts, first_rows = np.unique(of.numbers, return_index=True)
    values = array.numbers[first_rows]
    if len(amounts) < FEW_VALUES:
        has_few_turns = _count_turns(values) <= min(_MOST_TURNS, array.n_levels - 1)
        is_simple = len(amounts) < _FEWEST_VALUES or has_few_turns
        return is_simple and 2 * len(amounts) <= len(of.cells)
    codes = array.codes[first_rows]
    return _has_few_steps(codes, array.n_levels) or _is_smooth(values, codes, amounts)


def _count_turns(values: np.ndarray) -> int:
    directions = np.sign(np.diff(values))
    return int(np.count_nonzero(np.diff(directions[directions != 0])))


def _has_few_steps(codes: np.ndarray, n_levels: int) -> bool:
    """Tell whether levels, in the order of an amount, come in long runs that rise and fall at most once."""
    n_unusual = len(codes) - np.bincount(codes).max()
    n_steps = np.count_nonzero(np.diff(codes))
    return bool(n_steps <= 2 * n_levels - 2 and _VALUES_PER_STEP * n_steps <= n_unusual)


def _is_smooth(values: np.ndarray, codes: np.ndarray, amounts: np.ndarray) -> bool:
    """Tell whether values, at rising amounts, lie close to the line between their neighbours."""
    share = (amounts[1:-1] - amounts[:-2]) / (amounts[2:] - amounts[:-2])
    interpolated = values[:-2] + share * (values[2:] - values[:-2])
    # A spline's basis function is flat in most rows, as is any rare feature, so those do not count.
    is_telling = codes[1:-1] != np.bincount(codes).argmax()
    if len(np.unique(codes[1:-1][is_telling])) < _FEWEST_TELLING:
        return False
    error = np.median(np.abs(values[1:-1] - interpolated)[is_telling])
    return bool(error < max(_SMOOTH, 2 / len(amounts)) * _spread(values))


def is_beyond_chance(codes: np.ndarray, *, n_parameters: int) -> bool:
    """Tell whether unrelated values would rarely fit a function with this many parameters."""
    agreement = np.sum((np.bincount(codes) / len(codes)) ** 2)
    return bool((len(codes) - n_parameters) * np.log(agreement) < np.log(COINCIDENCE))


def misfit(values: np.ndarray, design: np.ndarray) -> float:
    """Return the least-squares error as a share of the values' spread."""
    return misfit_and_rank(values, design)[0]


def misfit_and_rank(values: np.ndarray, design: np.ndarray) -> tuple[float, int]:
    """Return the `misfit`, and the design's rank."""
    centred = values - values.mean()
    coefficients, _, rank, _ = np.linalg.lstsq(design, centred, rcond=1e-10)
    error = np.sqrt(np.mean((design @ coefficients - centred) ** 2))
    return float(error / _spread(values)), int(rank)


def _spread(values: np.ndarray) -> float:
    """Return a scale that neither a long tail nor a common value distorts."""
    distinct = np.unique(values)
    quarter = (len(distinct) - 1) // 4
    return float(distinct[-1 - quarter] - distinct[quarter]) or 1.0


def powers(values: np.ndarray, *, curved: bool = False) -> np.ndarray:
    """Return a constant and the values, and if `curved` their usual transformations, standardised."""
    functions = [values]
    if curved:
        functions += [(values - values.mean()) ** power for power in (2, 3)]
        if values.min() >= 0:
            functions += [np.sqrt(values), np.log1p(values)]
        if values.min() > 0:
            functions += [np.log(values), 1 / values]
    stacked = np.column_stack(functions)
    scale = stacked.std(axis=0)
    standard = (stacked - stacked.mean(axis=0)) / np.where(scale > 0, scale, 1)
    return np.column_stack([np.ones(len(values)), standard])


def ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank as a share of the rows."""
    return np.searchsorted(np.sort(values), values) / len(values)


def quadratic(values: np.ndarray) -> np.ndarray:
    """Return the (row, function) square, values and constant."""
    return np.vander(values, 3)


def indicators(codes: np.ndarray) -> np.ndarray:
    """Return a (row, level) dummy for each level."""
    return 1.0 * (codes[:, None] == np.unique(codes))


def products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the products of each of one design's columns with each of another's."""
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def crossed(first: Column, second: Column) -> np.ndarray:
    """Return a code for each combination of two columns' levels."""
    return pd.factorize(first.codes * second.n_levels + second.codes)[0]
