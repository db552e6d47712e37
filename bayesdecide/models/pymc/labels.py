"""The names and coordinates of a user's draws: how they are compared, and how they are stored."""

import datetime
from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

# These name our own parts of a posterior's DataTree, so a model's go by an alias there.
_ALIASES = {name: f"model_{name}" for name in ("action", "average_outcome")}


def alias(name: str) -> str:
    """Return the name under which a model's variable or dimension is shown and saved."""
    return _ALIASES.get(name, name)


def without_aliases(draws: xr.Dataset) -> xr.Dataset:
    """Give saved draws their names in the model again."""
    if "average_outcome" not in draws or "action" not in draws["average_outcome"].dims:
        return draws
    names = {saved: name for name, saved in _ALIASES.items() if saved in (*draws, *draws.dims)}
    return draws.drop_vars(list(_ALIASES)).rename(names) if names else draws


def storable(labels: Iterable[object]) -> np.ndarray:
    """Return a coordinate as netCDF can hold it: as numbers, as times in UTC, or else as text."""
    labels = list(labels)
    if labels and all(isinstance(label, datetime.date | np.datetime64) for label in labels):
        return pd.to_datetime(labels, utc=True).tz_localize(None).as_unit("us").to_numpy()
    if labels and all(isinstance(label, datetime.timedelta | np.timedelta64) for label in labels):
        return np.array([str(pd.Timedelta(label)) for label in labels])
    if all(isinstance(label, int | float | np.number | np.bool_) for label in labels):
        return np.array(labels)
    return np.array([_text(label) for label in labels])


def spellings(labels: Iterable[object]) -> list[str]:
    """Return a coordinate as text, which is the same for each of the types that a label may have."""
    return [_text(label) for label in storable(labels)]


def _text(label: object) -> str:
    if isinstance(label, tuple):
        return f"({', '.join(map(_text, label))})"
    return str(label)
