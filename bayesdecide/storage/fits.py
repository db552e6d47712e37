"""Saving a posterior as netCDF, and loading it. A file holds arrays and JSON, and never code."""

import io
import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide import __version__
from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.errors import InputError
from bayesdecide.core.features import Feature
from bayesdecide.core.files import replacing
from bayesdecide.core.trial import Trial, assemble_trial
from bayesdecide.models.basis import Basis, NumericBasis
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.factors import Catalogue
from bayesdecide.models.families import family_from_dict, family_to_dict
from bayesdecide.models.model import ResponseModel
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.priors import FunctionPrior, Priors

FORMAT = 1
_KEY = "bayesdecide"


def save(posterior: Posterior, path: str | PathLike[str]) -> None:
    """Save a fit as a netCDF file, which ArviZ and xarray can also open.

    The file holds the fitted rows' index, outcome, action and features, and no other column.
    An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    posterior : Posterior
        The result of `fit`.
    path : path
        Where to write, such as ``"fit.nc"``.
    """
    if not isinstance(posterior, Posterior):
        raise InputError(
            f"save takes the result of fit, not {type(posterior).__name__}. To keep a decision, "
            "save its posterior and write decision.to_frame() as you would any table."
        )
    model, trial = posterior.model, posterior.model.trial
    numeric = [asdict(part) for part in model.basis.numeric]
    tables = {f"{k}_{i}": part.pop(k) for i, part in enumerate(numeric) for k in ("knots", "curves")}
    description = {
        "format": FORMAT,
        "version": __version__,
        "outcome": trial.outcome,
        "action": trial.action,
        "features": [asdict(feature) for feature in trial.features],
        "index_names": trial.table.index.names,
        "family": family_to_dict(model.family),
        "priors": asdict(model.priors),
        "numeric": numeric,
        "categories": model.basis.categories,
        "convergence": asdict(posterior.convergence),
        "diagnostics": [asdict(note) for note in posterior.diagnostics],
        "run": {"chains": posterior.chains, "sampler": posterior.sampler, "seed": posterior.seed},
    }
    tree = posterior.to_datatree()
    tree.attrs[_KEY] = json.dumps(description, default=lambda value: value.item())
    groups = {
        "samples": posterior.samples,
        "basis": tables | {"propensity": model.propensity},
        "catalogue": model.catalogue._asdict(),
        "table": {"parquet": _table_bytes(trial)},
    }
    for group, arrays in groups.items():
        tree[f"{_KEY}/{group}"] = xr.Dataset(
            {k: ([f"{k}_axis_{axis}" for axis in range(v.ndim)], v) for k, v in arrays.items()}
        )
    # Checksums make a damaged file fail to load, where it would otherwise give other draws.
    encoding = {
        node.path: {name: {"fletcher32": True} for name, v in node.data_vars.items() if v.size}
        for node in tree[_KEY].children.values()
    }
    with replacing(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf", encoding=encoding)


def load(path: str | PathLike[str]) -> Posterior:
    """Load a fit that `save` wrote.

    Parameters
    ----------
    path : path

    Returns
    -------
    Posterior

    Raises
    ------
    InputError
        If the file is damaged, is not a saved fit, or comes from a newer version.
    """
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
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
            groups = {
                group: {str(name): values.to_numpy() for name, values in node.data_vars.items()}
                for group, node in tree[_KEY].children.items()
            }
        return _posterior(description, groups)
    except InputError:
        raise
    except Exception as error:  # HDF5, JSON and Parquet each fail in their own way
        raise InputError(f"{path} is damaged, or is not a fit saved by bayesdecide: {error}") from error


def _table_bytes(trial: Trial) -> np.ndarray:
    """Write the index and the used columns as Parquet, by position since names may be anything."""
    index = trial.table.index
    columns = [pd.Series(index.get_level_values(level)) for level in range(index.nlevels)]
    columns += [trial.table[name].reset_index(drop=True) for name in trial.columns]
    stored = {}
    for position, values in enumerate(columns):
        if pd.api.types.infer_dtype(values.astype(object)).startswith(("mixed", "interval")):
            stored[f"{position} json"] = values.astype(object).map(_as_json, na_action="ignore")
        else:
            stored[f"{position}"] = values
    return np.frombuffer(pd.DataFrame(stored).to_parquet(), np.uint8)


def _as_json(value: Any) -> str:
    return json.dumps(value, default=lambda v: v.item() if isinstance(v, np.generic) else str(v))


def _table(stored: np.ndarray, index_names: list[Any], names: list[Any]) -> pd.DataFrame:
    table = pd.read_parquet(io.BytesIO(stored.tobytes()))
    for name in table.columns[table.columns.str.endswith("json")]:
        table[name] = table[name].astype(object).map(json.loads, na_action="ignore")
    table = table.set_index(list(table.columns[: len(index_names)])).rename_axis(index_names)
    return table.set_axis(names, axis=1)


def _posterior(saved: dict[str, Any], groups: dict[str, dict[str, np.ndarray]]) -> Posterior:
    features = [Feature(f["name"], f["kind"], tuple(f["levels"])) for f in saved["features"]]
    names = [saved["outcome"], saved["action"], *(feature.name for feature in features)]
    table = _table(groups["table"]["parquet"], saved["index_names"], names)
    trial = assemble_trial(table, saved["outcome"], saved["action"], features, ())
    numeric = tuple(
        NumericBasis(**part, **{k: groups["basis"][f"{k}_{i}"] for k in ("knots", "curves")})
        for i, part in enumerate(saved["numeric"])
    )
    priors = {k: FunctionPrior(**v) if isinstance(v, dict) else v for k, v in saved["priors"].items()}
    model = ResponseModel(
        trial, family_from_dict(saved["family"]), Priors(**priors), groups["basis"]["propensity"],
        Basis(numeric, tuple(map(tuple, saved["categories"]))), Catalogue(**groups["catalogue"]),
    )  # fmt: skip
    model.require_consistent(groups["samples"])
    return Posterior(
        model, groups["samples"], convergence=Convergence(**saved["convergence"]),
        diagnostics=[Diagnostic(**note) for note in saved["diagnostics"]], **saved["run"],
    )  # fmt: skip
