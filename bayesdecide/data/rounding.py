"""Choosing numbers that are short to write, for thresholds and doses."""

import math

import numpy as np

_DESIGNED_DIGITS = 4  # a dose with no more significant digits was probably set, and not measured
_FLOAT_DIGITS = 16  # about all that a float holds
_INNER_SHARE = 0.999  # of an interval, so that rounding error cannot put a number on its end


def roundest(low: float, high: float) -> float:
    """Return a number with few digits that lies well inside an interval, or its lower end."""
    middle = low / 2 + high / 2  # halved first, so that nothing overflows
    radius = _INNER_SHARE * (high / 2 - low / 2)
    if abs(middle) < radius:
        return 0.0
    for digits in range(1, _FLOAT_DIGITS + 1):
        rounded = _to_significant_digits(middle, digits)
        if abs(rounded - middle) < radius:
            return rounded
    return low


def rounded_within(value: float, tolerance: float) -> float:
    """Drop the digits of a number that move it by less than a tolerance."""
    return round(float(value), _decimals(tolerance)) + 0.0  # adding zero turns -0.0 into 0.0


def dose_grid(low: float, high: float, points: int) -> tuple[float, ...]:
    """Return nearly even doses between two ends, each within a tenth of a step of its place."""
    even, step = np.linspace(low, high, points, retstep=True)
    tolerance = step / 20
    grid = [rounded_within(dose, tolerance) for dose in even]
    # An end that was set by design stays. Any other is rounded inward, so that no dose is untried.
    for position, end, inward in ((0, low, 1), (-1, high, -1)):
        if _to_significant_digits(end, _DESIGNED_DIGITS) == end:
            grid[position] = float(end)
        elif inward * (grid[position] - end) < 0:
            grid[position] = rounded_within(end + inward * _half_digit(tolerance), tolerance)
    return tuple(grid)


def _to_significant_digits(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _decimals(tolerance: float) -> int:
    return -math.floor(math.log10(2 * tolerance))


def _half_digit(tolerance: float) -> float:
    """Return half a unit in the last decimal place that `rounded_within` keeps."""
    return 0.5 * 10.0 ** -_decimals(tolerance)
