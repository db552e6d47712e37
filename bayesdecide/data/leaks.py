"""Features that restate the outcome or the action, and so cannot have been known before it.

An exact recoding is a function of its source. A near copy is a smooth function of it in all but a
few rows, up to rounding or a trace of noise. An honest predictor leaves more unexplained than that,
or else leaves the action's effect, which a copy of the outcome would have absorbed.
"""

from collections.abc import Hashable

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import percent

_TRACE = 0.1  # of a typical deviation: noise stays within it from a correlation of about 0.999
_FEW_CHANGED = 0.03
_FEW_FLIPPED = 0.008  # a binary predictor with a correlation of 0.99 differs in about 1%
_SUSPICIOUS = 0.1
_EXACT = 1e-4  # a residual that is only floating-point error
_LEAST_ROWS = 20
_SAMPLED = 2000
_REMEDY = "Features must be known before the action is chosen"


def check_against_outcome(
    feature: Feature, values: np.ndarray, *, name: Hashable, y: np.ndarray, arm: np.ndarray
) -> list[Diagnostic]:
    """Refuse a copy of the outcome, and report a feature that may be one."""
    _refuse_recoding(feature, values, role="outcome", name=name, target=y, labels=False)
    if not feature.describes:
        return []
    present = ~np.isnan(values)
    if not present.all():
        values, y, arm = values[present], y[present], arm[present]
    changed, residual = _departures(values, y)
    if changed > _SUSPICIOUS and not feature.levels:
        stride = slice(None, None, 1 + len(y) // (5 * _SAMPLED))
        values, y, arm = values[stride], y[stride], arm[stride]
        changed, residual = _departures(values, _curve_through_neighbours(values, y))
    if changed > _SUSPICIOUS:
        return []
    is_binary = ((y == y.min()) | (y == y.max())).all()
    # A cell that was blanked leaves the outcome itself as its residual, and that has an effect.
    shift = residual if is_binary else np.where(np.abs(residual) > 1, 0, residual)
    # An effect that averages to nothing still shows in the residuals' size.
    if _differs_by_arm(shift, arm) or _differs_by_arm(np.abs(residual), arm, least_share=0.1):
        return []
    # A state or a fee often stays as it was, so a feature that is alike in all arms must come closer.
    limit = _FEW_CHANGED if _differs_by_arm(values, arm) else _FEW_FLIPPED
    likeness = (
        f"up to its scale and rounding, it equals the outcome {name!r} in {percent(1 - changed)} of "
        "the rows that could tell them apart, and the action has no visible effect beside it"
    )
    if changed <= limit:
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
    _refuse_recoding(feature, values, role="action", name=name, target=action, labels=not is_dose)
    if not feature.describes:
        return []
    if is_dose:
        present = ~np.isnan(values)
        changed, _ = _departures(values[present], action[present])
    else:
        changed = _share_unlike_arm(values, action)
    if changed > _FEW_CHANGED:
        return []
    message = (
        f"Feature {feature.name!r} is nearly a copy of the action {name!r}: they agree in "
        f"{percent(1 - changed)} of rows, so the effect is learned from the few others. {_REMEDY}. "
        "If this one was not, leave it out."
    )
    return [Diagnostic("near_copy", message)]


def _refuse_recoding(
    feature: Feature,
    values: np.ndarray,
    *,
    role: str,
    name: Hashable,
    target: np.ndarray,
    labels: bool,
) -> None:
    ordered = feature.kind in ("number", "date") and not labels
    if feature.name == name or (feature.describes and _restates(values, target, ordered, labels)):
        raise InputError(
            f"Feature {feature.name!r} is the {role} {name!r}, or a copy or recoding of it. "
            f"{_REMEDY}: leave it out."
        )


def _restates(values: np.ndarray, target: np.ndarray, ordered: bool, labels: bool) -> bool:
    """Tell whether `values` is a function of `target`: a monotone one if `ordered`."""
    if (missing := np.isnan(values)).any():
        values, target = values[~missing], target[~missing]
    # Coincidence is likely in a handful of rows, and nearly every feature fails on the first few.
    if len(values) < 12 or values.min() == values.max():
        return False
    for stride in (max(1, len(values) // 200), 1):
        order = np.argsort(target[::stride])
        steps, tied = np.diff(values[::stride][order]), np.diff(target[::stride][order]) == 0
        if (steps[tied] != 0).any():
            return False
        if ordered and (steps > 0).any() and (steps < 0).any():
            return False
    # Where whole rows repeat, every feature is a function of a number. A recoding comes in a few bands.
    banded = labels or np.count_nonzero(steps) < 2 * len(np.unique(values))
    return ordered or bool(banded and tied.mean() > 0.5)


def _departures(values: np.ndarray, source: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the share of rows in which `values` leave a line in `source`, and the residuals.

    A residual of one is the most that still counts as on the line. Rows in which both have their
    usual value, such as zero, would agree anyway and do not count. The share is one where the two
    are plainly unrelated, or the rows are too few to tell.
    """
    unrelated = 1.0, np.empty(0)
    if len(source) < _LEAST_ROWS:
        return unrelated
    rng = np.random.default_rng(0)
    sample = rng.choice(len(source), min(len(source), _SAMPLED), replace=False)
    usual = np.quantile(source[sample], 0.5, method="lower")
    is_unusual = source != usual
    unusual = np.flatnonzero(is_unusual)
    if len(unusual) < _LEAST_ROWS / 2:
        return unrelated
    unusual = rng.choice(unusual, min(len(unusual), _SAMPLED), replace=False)
    sample = rng.permutation(np.union1d(sample, unusual))
    spread = np.median(np.abs(source[unusual] - usual))
    line = _resistant_line(values[sample], source[sample] - usual, spread=spread)
    if line is None:
        return unrelated
    intercept, slope, tolerance = line
    residual = (values - intercept - slope * (source - usual)) / tolerance
    departs = np.abs(residual) > 1
    could_tell = departs | (np.abs(values - intercept) > tolerance)
    if could_tell.sum() < _LEAST_ROWS / 2:
        return unrelated
    # Where no value is usual, the rows near the middle are as telling as any.
    telling_rows = len(values) if is_unusual.mean() > 0.9 else could_tell.sum()
    residual[np.abs(residual) < _EXACT] = 0  # or it would follow the arms, as the outcome does
    return float(departs.sum() / telling_rows), residual.clip(-2, 2)


def _curve_through_neighbours(values: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Predict each row's value from the rows with the same source, or else from those on either side."""
    distinct, position, counts = np.unique(source, return_inverse=True, return_counts=True)
    if len(distinct) < _LEAST_ROWS:
        return source
    curve = np.bincount(position, values) / counts
    share = (distinct[1:-1] - distinct[:-2]) / (distinct[2:] - distinct[:-2])
    between = curve[:-2] + share * (curve[2:] - curve[:-2])
    curve[1:-1] = np.where(counts[1:-1] < _LEAST_ROWS, between, curve[1:-1])
    return curve[position]


def _resistant_line(
    values: np.ndarray, source: np.ndarray, *, spread: float
) -> tuple[float, float, float] | None:
    """Return the intercept and slope of a line that most rows lie on, and how near counts as on it."""
    rise = np.diff(values)
    run = np.diff(source)
    apart = np.abs(run) >= spread / 2
    slope = np.median(rise[apart] / run[apart]) if apart.any() else 0.0
    if slope == 0:
        return None
    intercept = np.median(values - slope * source)
    tolerance = _TRACE * abs(slope) * spread
    levels = np.unique(values)
    if len(levels) >= 5:  # fewer are a grouping rather than a rounding
        tolerance = max(tolerance, 0.55 * np.median(np.diff(levels)))
    distance = np.abs(values - intercept - slope * source) / tolerance
    near = distance <= 2
    if near.mean() < 0.75 or np.ptp(source[near]) == 0:
        return None
    if np.quantile(distance, 0.75) < _EXACT:
        return float(intercept), float(slope), float(tolerance)
    # Under noise only least squares on those rows is precise enough to reach into a long tail.
    deviation = source[near] - source[near].mean()
    slope = deviation @ (values[near] - values[near].mean()) / (deviation @ deviation)
    intercept = np.mean(values[near] - slope * source[near])
    return float(intercept), float(slope), float(tolerance)


def _differs_by_arm(values: np.ndarray, arm: np.ndarray, least_share: float = 0.001) -> bool:
    """Tell whether the arms explain a share of the variance that is beyond chance and not trivial."""
    from scipy.special import chdtrc

    centred = values - values.mean()
    sizes = np.bincount(arm)
    taken = sizes > 0
    if taken.sum() < 2 or not centred.any():
        return False
    share = (np.bincount(arm, centred)[taken] ** 2 / sizes[taken]).sum() / (centred @ centred)
    return bool(share > least_share and chdtrc(taken.sum() - 1, share * len(values)) < 0.001)


def _share_unlike_arm(values: np.ndarray, arm: np.ndarray) -> float:
    """Return the share of rows that lack their arm's usual value, or one if the arms share theirs."""
    stride = max(1, len(values) // (10 * _SAMPLED))
    values = np.nan_to_num(values[::stride], nan=np.inf)
    arm = arm[::stride]
    order = np.lexsort((values, arm))
    sizes = np.bincount(arm)
    # A value that most of an arm has is also its median.
    usual = values[order][np.minimum(sizes.cumsum() - (sizes + 1) // 2, len(values) - 1)]
    if len(np.unique(usual[sizes >= _LEAST_ROWS / 2])) < 2:
        return 1.0
    return float(np.mean(values != usual[arm]))
