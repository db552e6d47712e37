"""The weekday, month and hour that a date carries.

No smooth curve in time can follow weekends or nights, yet both often drive the action and the outcome.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.data.features import Feature

_LEVELS = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "hour": tuple(f"{hour:02}:00" for hour in range(24)),
}
_SECONDS_IN_A_DAY = 86_400


class Cycle(NamedTuple):
    """The "weekday", "month" or "hour" of the date at a position among the features."""

    position: int
    part: str
    date_name: str
    time_zone: str

    def levels_of(self, x: np.ndarray) -> np.ndarray:
        """Return each encoded unit's level on the local clock, or NaN where its date is missing."""
        # Rounding keeps midnight, held as a fraction of days, from slipping into the day before.
        seconds = np.round(x[:, self.position] * _SECONDS_IN_A_DAY)
        local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(self.time_zone)
        if self.part == "weekday":
            return local.day_of_week.to_numpy(dtype=float)
        if self.part == "month":
            return (local.month - 1).to_numpy(dtype=float)
        return local.hour.to_numpy(dtype=float)


@dataclass(frozen=True)
class Calendar:
    """The cycles that vary among some rows, as further categorical features."""

    cycles: tuple[Cycle, ...] = ()

    @classmethod
    def of(cls, features: Sequence[Feature], x: np.ndarray) -> Calendar:
        """Find the cycles of each date among the features."""
        candidates = (
            Cycle(
                position=position,
                part=part,
                date_name=str(feature.name),
                time_zone=feature.time_zone,
            )
            for position, feature in enumerate(features)
            if feature.kind == "date"
            for part in _LEVELS
        )
        varying = (cycle for cycle in candidates if pd.Series(cycle.levels_of(x)).nunique() > 1)
        return cls(tuple(varying))

    @property
    def features(self) -> list[Feature]:
        """A category for each cycle."""
        return [
            Feature(f"{cycle.date_name} {cycle.part}", "category", _LEVELS[cycle.part])
            for cycle in self.cycles
        ]

    def columns(self, x: np.ndarray) -> list[np.ndarray]:
        """Return each cycle's levels for encoded units."""
        return [cycle.levels_of(x) for cycle in self.cycles]
