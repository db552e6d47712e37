"""A posterior as plain data and arrays, and back."""

from dataclasses import asdict
from typing import Any

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.data.trial import Roles, Trial, assemble_trial
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.families import family_from_dict, family_to_dict
from bayesdecide.models.gp.kernels import kernel_from_dict, kernel_to_dict
from bayesdecide.models.gp.model import KernelModel
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.priors import FunctionPrior, Priors
from bayesdecide.models.response.basis import Basis, NumericBasis
from bayesdecide.models.response.coding import Coding
from bayesdecide.models.response.factors import Catalogue
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.propensity import PropensityFeatures
from bayesdecide.regression.regressors import Regressors
from bayesdecide.storage.adjustments import adjustments_from_record, adjustments_to_record
from bayesdecide.storage.embedded import table_from_bytes, table_to_bytes

Groups = dict[str, dict[str, np.ndarray]]
_TABLES = ("knots", "curves")


def to_record(posterior: Posterior) -> tuple[dict[str, Any], Groups]:
    """Return what goes into JSON, and the arrays by group."""
    model, trial = posterior.model, posterior.trial
    if not isinstance(model, ResponseModel | KernelModel):
        return {"model": "custom"}, {}
    record = {
        "roles": asdict(trial.roles),
        "features": [asdict(feature) for feature in trial.features],
        "columns": trial.columns,
        "index_names": trial.table.index.names,
        "family": family_to_dict(model.family),
        "convergence": asdict(posterior.convergence),
        "diagnostics": [asdict(note) for note in posterior.diagnostics],
        "effect_priors": [asdict(belief) for belief in posterior.effect_priors],
        "run": {"chains": posterior.chains, "sampler": posterior.sampler, "seed": posterior.seed},
    }
    groups = {"samples": dict(posterior.samples), "table": {"parquet": table_to_bytes(trial)}}
    if isinstance(model, KernelModel):
        own = {
            "model": "kernel",
            "kernel": kernel_to_dict(model.kernel),
            "learn_scales": model.learn_scales,
        }
        return record | own, groups | {
            "spectra": {f"leaf_{i}": v for i, v in enumerate(model.spectra)}
        }
    numeric = [asdict(part) for part in model.basis.numeric]
    groups |= {
        "basis": {f"{k}_{i}": part.pop(k) for i, part in enumerate(numeric) for k in _TABLES},
        "scores": {"weights": model.scores.weights, "mixes": model.scores.mixes},
        "coding": asdict(model.coding),
        "catalogue": model.catalogue._asdict(),
    }
    own = {"model": "response", "priors": asdict(model.priors), "numeric": numeric}
    adjustments, their_groups = adjustments_to_record(model)
    return record | own | {
        "categories": model.basis.categories
    } | adjustments, groups | their_groups


def from_record(record: dict[str, Any], groups: Groups, file_format: int) -> Posterior:
    """Undo `to_record`, as this release or an earlier one wrote it."""
    if record["model"] == "custom":
        raise InputError(
            "This file holds the draws of your own PyMC model, but not its code. Build the model "
            "again, and call from_pymc(model, data, ..., trace=xarray.open_datatree(path))."
        )
    if file_format == 1:
        record = _record_from_format_1(record)
    features = [Feature(**f | {"levels": tuple(f["levels"])}) for f in record["features"]]
    table = table_from_bytes(groups["table"]["parquet"], record["index_names"], record["columns"])
    trial = assemble_trial(table, Roles(**record["roles"]), features, ())
    if file_format == 1 and "scores" in groups:
        groups = _groups_from_format_1(groups, trial)
    return Posterior(
        _model(record, groups, trial),
        groups["samples"],
        convergence=Convergence(**record["convergence"]),
        diagnostics=[Diagnostic(**note) for note in record["diagnostics"]],
        effect_priors=[EffectPrior(**belief) for belief in record["effect_priors"]],
        **record["run"],
    )


def _record_from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no calendar, no adjustment and no learned noise."""
    return record | {"calendar": []}


def _groups_from_format_1(groups: Groups, trial: Trial) -> Groups:
    """Give no weight in the propensity scores to the calendar's regressors, which come last."""
    weights = groups["scores"]["weights"]
    added = Regressors(trial)(trial.x[:1]).shape[1] - len(weights)
    return groups | {
        "scores": groups["scores"] | {"weights": np.pad(weights, ((0, added), (0, 0)))}
    }


def _model(record: dict[str, Any], groups: Groups, trial: Trial) -> Model:
    family: Any = family_from_dict(record["family"])
    if record["model"] == "kernel":
        spectra = tuple(groups["spectra"][f"leaf_{i}"] for i in range(len(groups["spectra"])))
        return KernelModel(
            trial, family, kernel_from_dict(record["kernel"]), record["learn_scales"], spectra
        )
    tables: dict[str, Any] = groups["basis"]
    numeric = tuple(
        NumericBasis(**part, **{k: tables[f"{k}_{i}"] for k in _TABLES})
        for i, part in enumerate(record["numeric"])
    )
    priors: Any = {
        k: FunctionPrior(**v) if isinstance(v, dict) else v for k, v in record["priors"].items()
    }
    cluster = trial.position("cluster")
    adjustments = tuple(map(tuple, record.get("adjustment", {}).get("columns", ())))
    model = ResponseModel(
        trial,
        family,
        Priors(**priors),
        Coding(**groups["coding"]),
        PropensityFeatures(Regressors(trial), cluster, **groups["scores"]),
        Basis(numeric, tuple(map(tuple, record["categories"])), cluster, adjustments),
        Catalogue(**groups["catalogue"]),
        **adjustments_from_record(record, groups, family),
    )
    model.require_consistent(groups["samples"])
    return model
