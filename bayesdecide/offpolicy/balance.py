"""Whether the actions' groups look alike, as they should once they are weighted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import number
from bayesdecide.offpolicy.propensities import Propensities
from bayesdecide.offpolicy.sample import Sample

_MOST_ROWS, _MOST_LEVELS, _MOST_ACTIONS = 100_000, 10, 12
_MATTERS = 0.1  # standard deviations


@dataclass(frozen=True, eq=False, repr=False)
class Balance(Shown):
    """The result of `Logs.balance`."""

    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Return a row per feature, or per common level of a category.

        ``before`` and ``after`` are the largest distance of an action's group from the rest, in standard
        deviations, without and with weights. It is ``balanced`` unless that is over 0.1 and beyond chance.
        """
        return self._table.copy()

    @property
    def headline(self) -> str:
        """The finding in a sentence."""
        off = self._table[~self._table["balanced"]].sort_values("after", ascending=False)
        if off.empty:
            return (
                "Once weighted, the actions' groups differ on no feature by more than chance or 0.1 "
                "standard deviations."
            )
        return (
            f"Even when weighted, the groups differ on {len(off)} of {len(self._table)} features, most on "
            f"{off.index[0]} ({number(off['after'].iloc[0])} standard deviations). The "
            "propensities may be wrong."
        )

    def __repr__(self) -> str:
        shown = self._table.nlargest(15, "after").rename_axis(None)
        return f"{self.headline}\n\n{shown.to_string(float_format=number)}"


def balance_of(sample: Sample, propensities: Propensities) -> Balance:
    """Compare each common action's group with the rest; for a dose, its upper half with its lower."""
    rows, trial = sample.spread(_MOST_ROWS), sample.trial
    if not trial.described:
        raise InputError("These logs have no features to compare the groups on.")
    group = 1 * (trial.arm > np.median(trial.arm)) if trial.roles.continuous else trial.arm
    group, weight, inverse = group[rows], trial.weight[rows], propensities.inverse[rows]
    sizes = np.bincount(group)
    compared = np.argsort(-sizes)[
        : min(_MOST_ACTIONS, np.count_nonzero(sizes) - (np.count_nonzero(sizes) == 2))
    ]
    columns = dict(_columns(sample, rows))
    found = {}
    for name, values in columns.items():
        standard = (values - values.mean()) / values.std()
        gaps = np.array(
            [
                [
                    sample.estimate(_contrast(standard, group == g, weight, w), rows)
                    for g in compared
                ]
                for w in (1.0, inverse)
            ]
        )
        distance, beyond = np.abs(gaps[..., 0]), np.abs(gaps[1, :, 0]) / gaps[1, :, 1]
        # A bound on the largest of so many.
        chance = np.sqrt(2 * np.log(20 * len(columns) * len(compared)))
        found[name] = (
            *distance.max(axis=1),
            not ((distance[1] > _MATTERS) & (beyond > chance)).any(),
        )
    return Balance(
        pd.DataFrame(
            list(found.values()),
            pd.Index(list(found), name="feature"),
            ["before", "after", "balanced"],
        )
    )


def _contrast(
    values: np.ndarray, inside: np.ndarray, weight: np.ndarray, extra: np.ndarray | float
) -> np.ndarray:
    """Return terms whose mean is the gap between two groups' means, and whose spread is its error."""
    terms = np.zeros(len(values))
    for sign, own in ((1, inside * extra), (-1, ~inside * extra)):
        mean = np.average(values, weights=own * weight)
        terms += sign * (mean + own * (values - mean) / np.average(own, weights=weight))
    return terms


def _columns(sample: Sample, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for feature, values in zip(sample.trial.described, sample.trial.x[rows].T, strict=False):
        missing = np.isnan(values)
        own = {f"{feature.name} is missing": 1.0 * missing}
        if feature.kind == "category":
            common = np.argsort(-np.bincount(values[~missing].astype(int)))[:_MOST_LEVELS]
            own |= {
                f"{feature.name} is {feature.show(level)}": 1.0 * (values == level)
                for level in common
            }
        elif not missing.all():
            own[str(feature.name)] = np.where(missing, np.nanmean(values), values)
        yield from ((name, each) for name, each in own.items() if np.ptp(each) > 0)
