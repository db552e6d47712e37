"""Reporting the rows that lack an outcome or an action, and whether the arms lost them alike."""

import numpy as np
import pandas as pd

from bayesdecide.data.actions import sort_labels
from bayesdecide.data.tables import is_missing, numbers
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, native, percent

_SIGNIFICANCE = 0.01  # trades false alarms against missing a small difference between the arms


def check_attrition(logged: pd.Series, complete: np.ndarray, *, is_dose: bool) -> list[Diagnostic]:
    """Report the rows that are not `complete`, by the action that is `logged` for them."""
    if complete.all():
        return []
    has_action = ~is_missing(logged)
    if is_dose:
        dose = numbers(logged)[has_action]
        arms = np.where(dose > np.median(dose), "higher doses", "lower doses")
    else:
        arms = logged.to_numpy()[has_action]
    lacks_outcome = pd.Series(~complete[has_action]).groupby(arms, sort=False)
    lost = lacks_outcome.sum()
    sizes = lacks_outcome.size()

    by_arm = [
        f"{lost.loc[label]:,} of {sizes.loc[label]:,} under {native(label)!r}"
        for label in sort_labels(sizes.index)
    ]
    message = (
        f"Left out of the fit, but still given an action: {count((~complete).sum(), 'row')}. "
        f"No outcome: {', '.join(by_arm)}. No action: {(~has_action).sum():,}."
    )
    diagnostics = [Diagnostic("missing_rows", message)]
    if _rates_differ(lost, sizes):
        rates = lost / sizes
        message = (
            f"Attrition differs by arm, from {percent(rates.min())} to {percent(rates.max())} "
            "of outcomes missing. If those who left differ from those who stayed in ways the "
            "features do not show, the effects are biased."
        )
        diagnostics.append(Diagnostic("attrition", message))
    return diagnostics


def _rates_differ(lost: pd.Series, sizes: pd.Series) -> bool:
    """Apply Pearson's chi-squared test that every arm loses the same share of its rows."""
    from scipy.special import chdtrc as chi2_sf

    rate = lost.sum() / sizes.sum()
    if rate == 0:
        return False
    statistic = ((lost - rate * sizes) ** 2 / (sizes * rate * (1 - rate))).sum()
    return bool(chi2_sf(len(sizes) - 1, statistic) < _SIGNIFICANCE)
