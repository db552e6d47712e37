"""Saving and loading. A rule needs none of the libraries that a fit does, so they are not imported for it."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from bayesdecide.errors import InputError
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.runtime.atomic_writing import replacing

if TYPE_CHECKING:
    from bayesdecide.evidence.base import Evidence
    from bayesdecide.models.ensembles import JointPosterior
    from bayesdecide.models.posterior import Posterior

_BYTES_PEEKED = 8  # the length of HDF5's signature; JSON's "{" may follow a byte order mark


def save(result: "Evidence | Policy", path: str | PathLike[str]) -> None:
    """Save a fit as netCDF, which ArviZ and xarray can also open, or a readable rule as JSON.

    A fit holds the fitted rows' index and the columns that it used, and no others. For your own PyMC
    model it holds only the draws, which `from_pymc` takes as a trace. A rule holds no rows. An
    existing file is replaced only once the new one is complete.

    Parameters
    ----------
    result : Posterior, JointPosterior or Policy
    path : path
        Where to write, such as ``"fit.nc"`` or ``"rule.json"``.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import json, pathlib, tempfile
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-1.0, -2.0]})
    >>> policy = bd.solve(losses, rule=bd.rules.Constant())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "rule.json")
    ...     bd.save(policy, path)
    ...     print(json.loads(path.read_text())["in_words"])
    Give everyone 'offer'.
    """
    if isinstance(result, Policy):
        with replacing(path) as temporary:
            temporary.write_text(result.to_json() + "\n", encoding="utf-8")
    else:
        from bayesdecide.storage.fits import save_fit

        save_fit(result, path)


def load(path: str | PathLike[str]) -> "Posterior | JointPosterior | ReadablePolicy":
    """Load a fit or a rule that `save` wrote, in this release or an earlier one.

    No code in the file is ever run.

    Parameters
    ----------
    path : path

    Returns
    -------
    Posterior, JointPosterior or Policy
        Whichever the file holds, whatever its suffix.

    Raises
    ------
    InputError
        If the file is damaged, was not saved by bayesdecide, or comes from a newer version.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import tempfile
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, 2.0, 4.0]})
    >>> ages = pd.DataFrame({"age": [20, 30, 40, 50]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bd.save(bd.solve(losses, ages, rule=bd.rules.Threshold()), f"{folder}/rule.json")
    ...     policy = bd.load(f"{folder}/rule.json")
    >>> policy.predict(pd.DataFrame({"age": [25, 60]})).tolist()
    ['offer', 'none']
    """
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    with Path(path).open("rb") as file:
        is_json = b"{" in file.read(_BYTES_PEEKED)
    if is_json:
        return Policy.from_json(Path(path).read_bytes())
    from bayesdecide.storage.fits import load_fit

    return load_fit(path)
