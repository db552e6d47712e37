"""Choosing numbers that are short to write, for thresholds and doses."""

import math

import numpy as np

_DESIGNED_DIGITS = 4


def roundest(low: float, high: float) -> float:
    """Return a number with few digits that lies well inside an interval, or its lower end."""
    middle, room = low / 2 + high / 2, 0.999 * (high / 2 - low / 2)
    tries = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((value for value in (0.0, *tries) if abs(value - middle) < room), low)


def rounded_within(value: float, tolerance: float) -> float:
    """Drop the digits of a number that move it by less than a tolerance."""
    return round(float(value), _decimals(tolerance)) + 0.0


def dose_grid(low: float, high: float, points: int) -> tuple[float, ...]:
    """Return nearly even doses between two ends, each within a tenth of a step of its place."""
    even, step = np.linspace(low, high, points, retstep=True)
    tolerance = step / 20
    grid = [rounded_within(dose, tolerance) for dose in even]
    # An end that was set by design stays. Any other is rounded inward, so that no dose is untried.
    for position, end, inward in ((0, low, 1), (-1, high, -1)):
        if float(f"{end:.{_DESIGNED_DIGITS}g}") == end:
            grid[position] = float(end)
        elif inward * (grid[position] - end) < 0:
            grid[position] = rounded_within(end + inward * _half_digit(tolerance), tolerance)
    return tuple(grid)


def _decimals(tolerance: float) -> int:
    return -math.floor(math.log10(2 * tolerance))


def _half_digit(tolerance: float) -> float:
    return 0.5 * 10.0 ** -_decimals(tolerance)
