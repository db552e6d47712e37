"""Putting the user's labels back on plain arrays."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr


def labelled(
    values: np.ndarray, units: pd.Index, actions: Sequence[Hashable], name: str
) -> xr.DataArray:
    """Label a (unit, action) or a (chain, draw, unit, action) array."""
    dims = ("chain", "draw", "unit", "action")[-values.ndim :]
    sample_sizes = zip(dims[:-2], values.shape[:-2], strict=True)
    coords: dict[str, object] = {dim: np.arange(size) for dim, size in sample_sizes}
    coords["unit"] = ("unit", units.to_flat_index().rename("unit"))
    coords["action"] = ("action", pd.Index(actions).to_numpy())
    return xr.DataArray(values, coords=coords, dims=dims, name=name)
