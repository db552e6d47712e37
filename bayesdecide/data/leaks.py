"""Features that restate the outcome or the action, and so cannot have been known before it.

An exact recoding is a function of its source. A near copy is a smooth function of it in all but a
few rows, up to rounding or a trace of noise. An honest predictor leaves more unexplained than that,
or else leaves the action's effect, which a copy of the outcome would have absorbed.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import percent

# The share of rows in which a feature may depart from its source. Raising one of these catches rougher
# copies, at the price of more honest predictors.
_SUSPECT_SHARE = 0.1  # up to here it is reported
_COPY_SHARE = 0.03  # up to here it is a near copy
_BALANCED_COPY_SHARE = 0.008  # a binary predictor with a correlation of 0.99 differs in about 1%

# How near to a line counts as on it. Residuals are in units of this tolerance.
_TOLERANCE = 0.1  # of a typical deviation: noise stays within it from a correlation of about 0.999
_ROUNDING_TOLERANCE = 0.55  # of the step between rounded values: a little over the largest error
_MIN_ROUNDED_LEVELS = 5  # fewer are a grouping rather than a rounding
_NEAR = 2  # a larger residual is an outlier: it is left out of the fit, and clipped in tests
_MIN_NEAR_SHARE = 0.75  # with more outliers than this leaves, there is no line
_EXACT = 1e-4  # a residual that is only floating-point error
_NO_MODE_SHARE = 0.9  # if more rows than this differ from the median, no value is usual

# When the arms count as differing: the test's level, and the least share of variance that they explain.
_SIGNIFICANCE = 0.001
_MIN_EXPLAINED = 0.001
_MIN_EXPLAINED_SIZE = 0.1  # for the residuals' absolute values

# In fewer rows than these, agreement may well be a coincidence.
_MIN_ROWS = 20
_MIN_GROUP_ROWS = 10
_MIN_RECODED_ROWS = 12

# About how many rows each step looks at, trading its precision against time on a large table.
_SCREENED_ROWS = 200
_LINE_ROWS = 2000
_CURVE_ROWS = 10_000
_ARM_ROWS = 20_000

_REMEDY = "Features must be known before the action is chosen"


class _Line(NamedTuple):
    """A straight line, and the distance from it within which a value counts as on it."""

    intercept: float
    slope: float
    tolerance: float


def check_against_outcome(
    feature: Feature, values: np.ndarray, *, name: Hashable, y: np.ndarray, arm: np.ndarray
) -> list[Diagnostic]:
    """Refuse a copy of the outcome, and report a feature that may be one."""
    _refuse_recoding(feature, values, role="outcome", name=name, source=y, source_is_labels=False)
    if not feature.describes:
        return []
    present = ~np.isnan(values)
    if not present.all():
        values, y, arm = values[present], y[present], arm[present]
    departing_share, residual = _departures(values, y)
    if departing_share > _SUSPECT_SHARE and not feature.levels:
        # It is no linear function of the outcome, but may be a curved one.
        thinned = slice(None, None, 1 + len(y) // _CURVE_ROWS)
        values, y, arm = values[thinned], y[thinned], arm[thinned]
        departing_share, residual = _departures(values, _curve_through_neighbours(values, y))
    if departing_share > _SUSPECT_SHARE or _leaves_an_effect(residual, y, arm):
        return []

    likeness = (
        f"up to its scale and rounding, it equals the outcome {name!r} in "
        f"{percent(1 - departing_share)} of the rows that could tell them apart, and the action has no "
        "visible effect beside it"
    )
    # A state or a fee often stays as it was, so a feature that is alike in all arms must come closer.
    limit = _COPY_SHARE if _differs_by_arm(values, arm) else _BALANCED_COPY_SHARE
    if departing_share <= limit:
        raise InputError(
            f"Feature {feature.name!r} is a near copy of the outcome: {likeness}. {_REMEDY}: "
            "leave it out."
        )
    message = (
        f"Feature {feature.name!r} may be a copy of the outcome: {likeness}. {_REMEDY}. If this "
        "one was not, it hides the effect: leave it out."
    )
    return [Diagnostic("near_copy", message)]


def check_against_action(
    feature: Feature, values: np.ndarray, *, name: Hashable, action: np.ndarray, is_dose: bool
) -> list[Diagnostic]:
    """Refuse a recoding of the action, and report a near copy.

    The data cannot tell a near copy from the input of a rule that was seldom overridden, which must
    stay among the features. So a near copy is not refused.
    """
    _refuse_recoding(
        feature, values, role="action", name=name, source=action, source_is_labels=not is_dose
    )
    if not feature.describes:
        return []
    if is_dose:
        present = ~np.isnan(values)
        departing_share, _ = _departures(values[present], action[present])
    else:
        departing_share = _share_unlike_arm(values, action)
    if departing_share > _COPY_SHARE:
        return []
    message = (
        f"Feature {feature.name!r} is nearly a copy of the action {name!r}: they agree in "
        f"{percent(1 - departing_share)} of rows, so the effect is learned from the few others. "
        f"{_REMEDY}. If this one was not, leave it out."
    )
    return [Diagnostic("near_copy", message)]


def _refuse_recoding(
    feature: Feature,
    values: np.ndarray,
    *,
    role: str,
    name: Hashable,
    source: np.ndarray,
    source_is_labels: bool,
) -> None:
    monotone = feature.kind in ("number", "date") and not source_is_labels
    is_recoding = feature.describes and _is_function_of(
        values, source, monotone=monotone, source_is_labels=source_is_labels
    )
    if feature.name == name or is_recoding:
        raise InputError(
            f"Feature {feature.name!r} is the {role} {name!r}, or a copy or recoding of it. "
            f"{_REMEDY}: leave it out."
        )


def _is_function_of(
    values: np.ndarray, source: np.ndarray, *, monotone: bool, source_is_labels: bool
) -> bool:
    """Tell whether `values` is a function of `source`, and if `monotone`, one that never turns back."""
    present = ~np.isnan(values)
    if not present.all():
        values, source = values[present], source[present]
    if len(values) < _MIN_RECODED_ROWS or values.min() == values.max():
        return False
    # Nearly every feature fails on a few rows, so those are tried before all of them.
    for stride in (max(1, len(values) // _SCREENED_ROWS), 1):
        order = np.argsort(source[::stride])
        steps = np.diff(values[::stride][order])
        is_tie = np.diff(source[::stride][order]) == 0
        if (steps[is_tie] != 0).any():
            return False
        if monotone and (steps > 0).any() and (steps < 0).any():
            return False
    if monotone:
        return True
    # Where whole rows repeat, every feature is a function of a number. A recoding comes in a few bands.
    is_banded = source_is_labels or np.count_nonzero(steps) < 2 * len(np.unique(values))
    mostly_ties = is_tie.mean() > 0.5
    return bool(is_banded and mostly_ties)


def _departures(values: np.ndarray, source: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the share of rows in which `values` leave a line in `source`, and the residuals.

    A residual of one is the most that still counts as on the line. Rows in which both have their
    usual value, such as zero, would agree anyway and do not count. The share is one where the two
    are plainly unrelated, or the rows are too few to tell.
    """
    unrelated = 1.0, np.empty(0)
    if len(source) < _MIN_ROWS:
        return unrelated
    rng = np.random.default_rng(0)
    sample = rng.choice(len(source), min(len(source), _LINE_ROWS), replace=False)
    usual = np.quantile(source[sample], 0.5, method="lower")
    is_unusual = source != usual
    unusual = np.flatnonzero(is_unusual)
    if len(unusual) < _MIN_GROUP_ROWS:
        return unrelated

    # Unusual rows are sampled apart, or a rare outcome would hardly be among those that fit the line.
    unusual = rng.choice(unusual, min(len(unusual), _LINE_ROWS), replace=False)
    sample = rng.permutation(np.union1d(sample, unusual))
    spread = np.median(np.abs(source[unusual] - usual))
    line = _resistant_line(values[sample], source[sample] - usual, spread=spread)
    if line is None:
        return unrelated

    residual = (values - line.intercept - line.slope * (source - usual)) / line.tolerance
    departs = np.abs(residual) > 1
    is_informative = departs | (np.abs(values - line.intercept) > line.tolerance)
    if is_informative.sum() < _MIN_GROUP_ROWS:
        return unrelated
    # Where no value is usual, the rows near the middle are as informative as any.
    n_informative = len(values) if is_unusual.mean() > _NO_MODE_SHARE else is_informative.sum()
    residual[np.abs(residual) < _EXACT] = 0  # or it would follow the arms, as the outcome does
    return float(departs.sum() / n_informative), residual.clip(-_NEAR, _NEAR)


def _curve_through_neighbours(values: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Predict each row's value from the rows with the same source, or else from those on either side."""
    distinct, position, counts = np.unique(source, return_inverse=True, return_counts=True)
    if len(distinct) < _MIN_ROWS:
        return source
    curve = np.bincount(position, values) / counts
    fraction = (distinct[1:-1] - distinct[:-2]) / (distinct[2:] - distinct[:-2])
    interpolated = curve[:-2] + fraction * (curve[2:] - curve[:-2])
    curve[1:-1] = np.where(counts[1:-1] < _MIN_ROWS, interpolated, curve[1:-1])
    return curve[position]


def _resistant_line(values: np.ndarray, source: np.ndarray, *, spread: float) -> _Line | None:
    """Return a line that most rows lie on, if there is one. The rows must be in random order.

    The slope is the median over pairs of rows (Theil 1950; Sen 1968), here only of successive ones.
    """
    rise = np.diff(values)
    run = np.diff(source)
    are_apart = np.abs(run) >= spread / 2
    if not are_apart.any():
        return None
    slope = np.median(rise[are_apart] / run[are_apart])
    if slope == 0:
        return None
    intercept = np.median(values - slope * source)
    tolerance = _TOLERANCE * abs(slope) * spread
    levels = np.unique(values)
    if len(levels) >= _MIN_ROUNDED_LEVELS:
        tolerance = max(tolerance, _ROUNDING_TOLERANCE * np.median(np.diff(levels)))

    distance = np.abs(values - intercept - slope * source) / tolerance
    near = distance <= _NEAR
    if near.mean() < _MIN_NEAR_SHARE or np.ptp(source[near]) == 0:
        return None
    is_exact = np.quantile(distance, _MIN_NEAR_SHARE) < _EXACT
    if not is_exact:
        # Under noise only least squares on the near rows is precise enough to reach into a long tail.
        deviation = source[near] - source[near].mean()
        slope = deviation @ (values[near] - values[near].mean()) / (deviation @ deviation)
        intercept = np.mean(values[near] - slope * source[near])
    return _Line(intercept=float(intercept), slope=float(slope), tolerance=float(tolerance))


def _leaves_an_effect(residual: np.ndarray, y: np.ndarray, arm: np.ndarray) -> bool:
    """Tell whether the action's effect shows in the residuals, as it does for an honest predictor."""
    is_binary = ((y == y.min()) | (y == y.max())).all()
    # A cell that was blanked leaves the outcome itself as its residual, and that has an effect.
    signed = residual if is_binary else np.where(np.abs(residual) > 1, 0, residual)
    if _differs_by_arm(signed, arm):
        return True
    # An effect that averages to nothing still shows in the residuals' size.
    return _differs_by_arm(np.abs(residual), arm, min_explained=_MIN_EXPLAINED_SIZE)


def _differs_by_arm(
    values: np.ndarray, arm: np.ndarray, min_explained: float = _MIN_EXPLAINED
) -> bool:
    """Tell whether the arms explain a share of the variance that is beyond chance and not trivial."""
    from scipy.special import chdtrc as chi2_sf

    centred = values - values.mean()
    sizes = np.bincount(arm)
    has_rows = sizes > 0
    n_arms = has_rows.sum()
    if n_arms < 2 or not centred.any():
        return False
    between_arms = (np.bincount(arm, centred)[has_rows] ** 2 / sizes[has_rows]).sum()
    explained = between_arms / (centred @ centred)
    p_value = chi2_sf(n_arms - 1, explained * len(values))
    return bool(explained > min_explained and p_value < _SIGNIFICANCE)


def _share_unlike_arm(values: np.ndarray, arm: np.ndarray) -> float:
    """Return the share of rows that lack their arm's usual value, or one if the arms share theirs."""
    stride = max(1, len(values) // _ARM_ROWS)
    values = np.nan_to_num(values[::stride], nan=np.inf)
    arm = arm[::stride]
    sorted_by_arm = values[np.lexsort((values, arm))]
    sizes = np.bincount(arm)
    # A value that most of an arm has is also its median.
    middle_rows = np.minimum(sizes.cumsum() - (sizes + 1) // 2, len(values) - 1)
    usual = sorted_by_arm[middle_rows]
    if len(np.unique(usual[sizes >= _MIN_GROUP_ROWS])) < 2:
        return 1.0
    return float(np.mean(values != usual[arm]))
