"""Saving a fit as netCDF, and loading it. A file holds arrays and JSON, and never code.

The file's top level is the tree that ArviZ reads. What is needed to rebuild the fit lies beside it:
a JSON description in the attribute "bayesdecide", and the arrays of the i-th outcome in the groups
under /bayesdecide/i.
"""

import io
import json
from os import PathLike

import numpy as np
import xarray as xr

from bayesdecide.errors import InputError
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.posterior import Posterior
from bayesdecide.runtime.atomic_writing import replacing
from bayesdecide.storage.plain import Arrays, Groups, Record
from bayesdecide.storage.records import from_record, to_record
from bayesdecide.version import __version__

FORMAT = 2
_KEY = "bayesdecide"


def save_fit(posterior: object, path: str | PathLike[str]) -> None:
    """Write a fit, or refuse what is not one."""
    fits = _fit_of_each_outcome(posterior)
    tree = fits[0].to_datatree()
    records = []
    encoding = {}
    for index, fit in enumerate(fits):
        record, groups = to_record(fit)
        records.append(record)
        for group, arrays in groups.items():
            node = f"/{_KEY}/{index}/{group}"
            tree[node] = _dataset(arrays)
            # Checksums make a damaged file fail to load, where it would otherwise give other draws.
            encoding[node] = {name: {"fletcher32": True} for name in arrays if arrays[name].size}
    description = {
        "format": FORMAT,
        "version": __version__,
        "joint": isinstance(posterior, JointPosterior),
        "fits": records,
    }
    tree.attrs[_KEY] = json.dumps(description, default=lambda numpy_scalar: numpy_scalar.item())
    # HDF5 crashes the process when a write to disk fails, so it writes to memory.
    contents = io.BytesIO()
    tree.to_netcdf(contents, engine="h5netcdf", encoding=encoding)
    with replacing(path) as temporary:
        temporary.write_bytes(contents.getbuffer())


def _fit_of_each_outcome(posterior: object) -> list[Posterior]:
    if hasattr(posterior, "network"):
        raise InputError(
            "Save posterior.response, and reopen it with networks.NetworkPosterior(load(path), network)."
        )
    if isinstance(posterior, Posterior):
        return [posterior]
    if isinstance(posterior, JointPosterior):
        return [posterior[outcome] for outcome in posterior.outcomes]
    raise InputError(
        f"save takes a fit or a readable policy, not {type(posterior).__name__}. To keep a decision, "
        "save its evidence or its policy, and write decision.to_frame() as you would any table."
    )


def _dataset(arrays: Arrays) -> xr.Dataset:
    """Give each array dimensions of its own, so that no two need agree in length."""

    def dimensions(name: str, array: np.ndarray) -> list[str]:
        return [f"{name}_axis_{axis}" for axis in range(array.ndim)]

    return xr.Dataset({name: (dimensions(name, array), array) for name, array in arrays.items()})


def load_fit(path: str | PathLike[str]) -> Posterior | JointPosterior:
    """Read a fit, or refuse a file that is damaged, foreign or newer."""
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            description = _description(tree, path)
            fits = [
                from_record(record, _groups(tree, index), description["format"])
                for index, record in enumerate(description["fits"])
            ]
        return JointPosterior(fits) if description["joint"] else fits[0]
    except InputError:
        raise
    except Exception as error:  # HDF5, JSON and Parquet each fail in their own way
        raise InputError(
            f"{path} is damaged, or is not a fit saved by bayesdecide: {error}"
        ) from error


def _description(tree: xr.DataTree, path: str | PathLike[str]) -> Record:
    if _KEY not in tree.attrs:
        raise InputError(f"{path} is not a fit saved by bayesdecide.")
    description = json.loads(tree.attrs[_KEY])
    if description["format"] > FORMAT:
        raise InputError(
            f"{path} was saved by a newer bayesdecide ({description['version']}). "
            f"This is {__version__}: upgrade it to open the file."
        )
    return description


def _groups(tree: xr.DataTree, index: int) -> Groups:
    if _KEY not in tree.children:  # a user's own PyMC model leaves only what ArviZ reads
        return {}
    return {
        group: {str(name): values.to_numpy() for name, values in node.data_vars.items()}
        for group, node in tree[f"{_KEY}/{index}"].children.items()
    }
