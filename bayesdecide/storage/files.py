"""Saving and loading. A rule needs none of the libraries that a fit does, so they are not imported for it."""

from os import PathLike
from pathlib import Path
from typing import Any

from bayesdecide.errors import InputError
from bayesdecide.policies.base import Policy
from bayesdecide.runtime.atomic_writing import replacing


def save(result: Any, path: str | PathLike[str]) -> None:
    """Save a fit as netCDF, which ArviZ and xarray can also open, or a readable rule as JSON.

    A fit holds the fitted rows' index and the columns that it used, and no others. For your own PyMC
    model it holds only the draws, which `from_pymc` takes as a trace. A rule holds no rows. An
    existing file is replaced only once the new one is complete.

    Parameters
    ----------
    result : Posterior, JointPosterior or Policy
    path : path
        Where to write, such as ``"fit.nc"`` or ``"rule.json"``.
    """
    if isinstance(result, Policy):
        with replacing(path) as temporary:
            temporary.write_text(result.to_json() + "\n", encoding="utf-8")
    else:
        from bayesdecide.storage.fits import save_fit

        save_fit(result, path)


def load(path: str | PathLike[str]) -> Any:
    """Load a fit or a rule that `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : path

    Returns
    -------
    Posterior, JointPosterior or Policy

    Raises
    ------
    InputError
        If the file is damaged, was not saved by bayesdecide, or comes from a newer version.
    """
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    with Path(path).open("rb") as file:
        is_json = b"{" in file.read(8)
    if is_json:
        return Policy.from_json(Path(path).read_bytes())
    from bayesdecide.storage.fits import load_fit

    return load_fit(path)
