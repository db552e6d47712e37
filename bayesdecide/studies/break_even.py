"""Threshold analysis: the values of a loss's parameter at which a decision breaks even or tips.

The search steps away from the assumed value on each side until a sign changes, and Brent's method
then finds the root within that step.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, evenly
from bayesdecide.errors import InputError
from bayesdecide.losses.standard import NetBenefit
from bayesdecide.studies.loss_parameters import LossParameter
from bayesdecide.studies.switches import TIPPING_SHARE, Original

_DOUBLINGS = 10  # the search ends at about a thousand times the assumed value
_HALVINGS_FROM_ZERO = 4  # from zero, it starts this far below the least value that was tried
_STEPS_TO_ZERO = (0.5, 0.1, 1e-3, 0.0)  # as factors on the assumed value
# Tolerances, as shares of a step. A tipping point's is loose, as every evaluation is a decision.
_BREAK_EVEN_TOLERANCE = 1e-7
_TIPPING_TOLERANCE = 3e-3
_ROUNDING = 1e-12  # so that exactly the tipping share counts as tipped
_MOST_CACHED = 2 * _DOUBLINGS  # tables of risks


class _Thresholds(NamedTuple):
    """A row of `LossSensitivity.break_even`."""

    now: float
    break_even: float
    tips_below: float
    tips_above: float


def break_even_table(
    original: Original, tried: Mapping[LossParameter, list[float]]
) -> pd.DataFrame:
    """Return each parameter's value, where it breaks even, and where it tips on each side."""
    rows = {
        parameter.label: list(_thresholds(original, parameter, values))
        for parameter, values in tried.items()
    }
    table = pd.DataFrame.from_dict(rows, "index", dtype=float, columns=list(_Thresholds._fields))
    return table.rename_axis("setting")


def _thresholds(original: Original, parameter: LossParameter, tried: list[float]) -> _Thresholds:
    assumed = parameter.assumed
    risk_at = _risk_function(original, parameter)
    departure = _departure_from_baseline(original)
    below, above = _steps(assumed, tried)

    def risk_over_baseline(value: float) -> float:
        return risk_at(value).mean(departure)

    def share_beyond_tipping(value: float) -> float:
        switched = original.switched(risk_at(value).choice())
        return original.mean_per_unit(switched) - TIPPING_SHARE + _ROUNDING

    def distance(value: float) -> float:
        return abs(value - assumed) if np.isfinite(value) else np.inf

    even_below = _first_root(risk_over_baseline, assumed, below, _BREAK_EVEN_TOLERANCE)
    even_above = _first_root(risk_over_baseline, assumed, above, _BREAK_EVEN_TOLERANCE)
    return _Thresholds(
        now=assumed,
        break_even=min(even_below, even_above, key=distance),
        tips_below=_first_root(share_beyond_tipping, assumed, below, _TIPPING_TOLERANCE),
        tips_above=_first_root(share_beyond_tipping, assumed, above, _TIPPING_TOLERANCE),
    )


def _departure_from_baseline(original: Original) -> np.ndarray:
    """Return the decision's (action, unit) probabilities, less those of the baseline for everyone.

    If the decision is itself the baseline for everyone, the best other single action stands in for it.
    """
    problem = original.problem
    baseline = np.zeros(original.choice.shape)
    baseline[problem.baseline] = 1
    if len(baseline) == 1 or not np.array_equal(original.choice, baseline):
        return original.choice - baseline
    total_risks = original.weighted_risk.risk @ problem.weight
    total_risks[problem.baseline] = np.inf
    runner_up = np.zeros(baseline.shape)
    runner_up[total_risks.argmin()] = 1
    return runner_up - baseline


def _steps(assumed: float, tried: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values to step through below the assumed one, and those above it."""
    if not assumed:
        scale = min((abs(value) for value in tried if value), default=1.0)
        return np.empty(0), scale * 2.0 ** np.arange(-_HALVINGS_FROM_ZERO, _DOUBLINGS + 1)
    growing = assumed * 2.0 ** np.arange(1, _DOUBLINGS + 1)
    shrinking = assumed * np.array(_STEPS_TO_ZERO)
    return (growing, shrinking) if assumed < 0 else (shrinking, growing)


def _risk_function(original: Original, parameter: LossParameter) -> Callable[[float], WeightedRisk]:
    """Return the function from a parameter's value to the risks."""
    problem = original.problem
    assumed = parameter.assumed
    cache = {assumed: original.weighted_risk}
    second_value = 2 * assumed or 1.0

    def from_draws(value: float) -> WeightedRisk:
        if value not in cache:
            if len(cache) > _MOST_CACHED:
                cache.clear()
            cache[value] = WeightedRisk.of(problem.under(parameter.loss_at(value)))
        return cache[value]

    def along_line(value: float) -> WeightedRisk:
        second_risk = from_draws(second_value)
        if value == second_value:
            return second_risk
        fraction = (value - assumed) / (second_value - assumed)
        risk = original.weighted_risk.toward(second_risk, fraction).risk
        return WeightedRisk(risk, (evenly(problem.under(parameter.loss_at(value))),))

    # Net benefit is linear in its value and its costs, so the risks at two values give all others.
    is_linear = type(problem.spec.loss) is NetBenefit and parameter.argument != "risk_aversion"
    return along_line if is_linear else from_draws


def _first_root(
    function: Callable[[float], float], start: float, steps: np.ndarray, tolerance: float
) -> float:
    """Return where a function first changes sign on the way from `start` through `steps`, or NaN."""
    sign = np.sign(function(start))
    for end in steps.tolist():
        try:
            if np.sign(function(end)) != sign:
                return float(brentq(function, start, end, xtol=tolerance * abs(end - start)))
        except InputError:  # the risk does not exist this far out
            break
        start = end
    return np.nan
