"""Saving a fit as netCDF, and loading it. A file holds arrays and JSON, and never code."""

import io
import json
from os import PathLike
from typing import Any

import xarray as xr

from bayesdecide.errors import InputError
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.posterior import Posterior
from bayesdecide.runtime.atomic_writing import replacing
from bayesdecide.storage.records import from_record, to_record
from bayesdecide.version import __version__

FORMAT = 2
_KEY = "bayesdecide"


def save_fit(posterior: Any, path: str | PathLike[str]) -> None:
    """Write a fit, or refuse what is not one."""
    if hasattr(posterior, "network"):
        raise InputError(
            "Save posterior.response, and reopen it with networks.NetworkPosterior(load(path), network)."
        )
    if not isinstance(posterior, Posterior | JointPosterior):
        raise InputError(
            f"save takes a fit or a readable policy, not {type(posterior).__name__}. To keep a decision, "
            "save its evidence or its policy, and write decision.to_frame() as you would any table."
        )
    fits = (
        [posterior]
        if isinstance(posterior, Posterior)
        else [posterior[n] for n in posterior.outcomes]
    )
    tree, records, encoding = fits[0].to_datatree(), [], {}
    for index, fit in enumerate(fits):
        record, groups = to_record(fit)
        records.append(record)
        for group, arrays in groups.items():
            node = f"/{_KEY}/{index}/{group}"
            tree[node] = xr.Dataset(
                {k: ([f"{k}_axis_{axis}" for axis in range(v.ndim)], v) for k, v in arrays.items()}
            )
            # Checksums make a damaged file fail to load, where it would otherwise give other draws.
            encoding[node] = {name: {"fletcher32": True} for name, v in arrays.items() if v.size}
    description = {
        "format": FORMAT,
        "version": __version__,
        "joint": bool(posterior.outcomes),
        "fits": records,
    }
    tree.attrs[_KEY] = json.dumps(description, default=lambda value: value.item())
    # HDF5 crashes the process when a write to disk fails, so it writes to memory.
    contents = io.BytesIO()
    tree.to_netcdf(contents, engine="h5netcdf", encoding=encoding)
    with replacing(path) as temporary:
        temporary.write_bytes(contents.getbuffer())


def load_fit(path: str | PathLike[str]) -> Any:
    """Read a fit, or refuse a file that is damaged, foreign or newer."""
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            if _KEY not in tree.attrs:
                raise InputError(f"{path} is not a fit saved by bayesdecide.")
            description = json.loads(tree.attrs[_KEY])
            if description["format"] > FORMAT:
                raise InputError(
                    f"{path} was saved by a newer bayesdecide ({description['version']}). "
                    f"This is {__version__}: upgrade it to open the file."
                )
            fits = [
                from_record(record, _arrays(tree, i), description["format"])
                for i, record in enumerate(description["fits"])
            ]
        return JointPosterior(fits) if description["joint"] else fits[0]
    except InputError:
        raise
    except Exception as error:  # HDF5, JSON and Parquet each fail in their own way
        raise InputError(
            f"{path} is damaged, or is not a fit saved by bayesdecide: {error}"
        ) from error


def _arrays(tree: xr.DataTree, index: int) -> dict[str, dict[str, Any]]:
    groups = tree[f"{_KEY}/{index}"].children if _KEY in tree.children else {}
    return {
        group: {str(name): values.to_numpy() for name, values in node.data_vars.items()}
        for group, node in groups.items()
    }
