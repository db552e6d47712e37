"""Whether the actions' groups look alike, as they should once they are weighted.

The measure is the standardised mean difference (Austin and Stuart 2015), here in units of a feature's
standard deviation over all rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number
from bayesdecide.offpolicy.propensities import Propensities
from bayesdecide.offpolicy.sample import Sample

# These three trade the check's completeness for its time.
_MAX_ROWS = 100_000
_MAX_LEVELS = 10
_MAX_ACTIONS = 12
_NEGLIGIBLE = 0.1  # standard deviations: the customary threshold
_FALSE_ALARM_ODDS = 20  # against any of the differences being beyond chance by accident
_FEATURES_SHOWN = 15  # so that the printed table fits on a screen


@dataclass(frozen=True, eq=False, repr=False)
class Balance(NotebookDisplay):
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
        imbalanced = self._table[~self._table["balanced"]].sort_values("after", ascending=False)
        if imbalanced.empty:
            return (
                "Once weighted, the actions' groups differ on no feature by more than chance or 0.1 "
                "standard deviations."
            )
        return (
            f"Even when weighted, the groups differ on {len(imbalanced)} of {len(self._table)} "
            f"features, most on {imbalanced.index[0]} ({number(imbalanced['after'].iloc[0])} "
            "standard deviations). The propensities may be wrong."
        )

    def __repr__(self) -> str:
        shown = self._table.nlargest(_FEATURES_SHOWN, "after").rename_axis(None)
        return f"{self.headline}\n\n{shown.to_string(float_format=number)}"


def balance_of(sample: Sample, propensities: Propensities) -> Balance:
    """Compare each common action's group with the rest; for a dose, its upper half with its lower."""
    trial = sample.trial
    if not trial.covariates:
        raise InputError("These logs have no features to compare the groups on.")
    rows = sample.random_rows(_MAX_ROWS)
    groups = _compared_groups(sample, rows)
    weight = trial.weight[rows]
    inverse = propensities.inverse[rows]
    columns = dict(_columns(sample, rows))
    # A bound on the largest of so many standard normal variables.
    critical_z = np.sqrt(2 * np.log(_FALSE_ALARM_ODDS * len(columns) * len(groups)))

    def differences(values: np.ndarray, ratio: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's distance from the rest, and its standard error."""
        terms = (_difference_terms(values, inside, weight, ratio) for inside in groups)
        estimates = [sample.estimate(group_terms, rows) for group_terms in terms]
        distances = np.abs([estimate.mean for estimate in estimates])
        return distances, np.array([estimate.error for estimate in estimates])

    records = []
    for values in columns.values():
        standardised = (values - values.mean()) / values.std()
        before, _ = differences(standardised, 1.0)
        after, error = differences(standardised, inverse)
        is_imbalanced = (after > _NEGLIGIBLE) & (after / error > critical_z)
        records.append((before.max(), after.max(), not is_imbalanced.any()))
    index = pd.Index(list(columns), name="feature")
    return Balance(pd.DataFrame(records, index=index, columns=["before", "after", "balanced"]))


def _compared_groups(sample: Sample, rows: np.ndarray) -> list[np.ndarray]:
    """Mark which of these rows are in each group, from the largest down."""
    arm = sample.trial.arm
    group = (arm > np.median(arm)).astype(int) if sample.trial.roles.continuous else arm
    group = group[rows]
    sizes = np.bincount(group)
    n_groups = int(np.count_nonzero(sizes))
    # Of two groups, each is the other's rest.
    n_compared = 1 if n_groups == 2 else min(n_groups, _MAX_ACTIONS)
    return [group == index for index in np.argsort(-sizes)[:n_compared]]


def _difference_terms(
    values: np.ndarray, inside: np.ndarray, weight: np.ndarray, ratio: np.ndarray | float
) -> np.ndarray:
    """Return terms whose mean is a group's mean less the rest's, and whose spread gives its error."""

    def linearised_mean(group_ratio: np.ndarray) -> np.ndarray:
        mean = np.average(values, weights=group_ratio * weight)
        return mean + group_ratio * (values - mean) / np.average(group_ratio, weights=weight)

    return linearised_mean(inside * ratio) - linearised_mean(~inside * ratio)


def _columns(sample: Sample, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and values of each number, common level and missing indicator that varies."""
    for feature, values in zip(sample.trial.covariates, sample.trial.x[rows].T, strict=False):
        missing = np.isnan(values)
        columns = {f"{feature.name} is missing": missing.astype(float)}
        if feature.kind == "category":
            level_sizes = np.bincount(values[~missing].astype(int))
            for level in np.argsort(-level_sizes)[:_MAX_LEVELS]:
                name = f"{feature.name} is {feature.show(level)}"
                columns[name] = (values == level).astype(float)
        elif not missing.all():
            columns[str(feature.name)] = np.where(missing, np.nanmean(values), values)
        for name, column in columns.items():
            if np.ptp(column) > 0:
                yield name, column
