"""Putting the user's labels back on plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def labelled(
    values: np.ndarray, units: pd.Index, actions: Sequence[Any], name: str
) -> xr.DataArray:
    """Label a (unit, action) or a (chain, draw, unit, action) array."""
    dims = ("chain", "draw", "unit", "action")[-values.ndim :]
    coords: dict[str, Any] = {
        d: np.arange(n) for d, n in zip(dims[:-2], values.shape, strict=False)
    }
    coords["unit"] = ("unit", units.to_flat_index().rename("unit"))
    coords["action"] = ("action", pd.Index(actions).to_numpy())
    return xr.DataArray(values, coords, dims, name=name)
