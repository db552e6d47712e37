"""A fit's adjustment for confounding and its learned noise, as plain data and arrays, and back."""

from typing import Any

import numpy as np

from bayesdecide.data.calendar import Calendar, Cycle
from bayesdecide.identification.confounders import Confounders
from bayesdecide.identification.dropout import Dropout
from bayesdecide.models.noise.atoms import AtomShape
from bayesdecide.models.noise.dispersion import Dispersion
from bayesdecide.models.noise.outliers import Outliers
from bayesdecide.models.noise.shape import MixtureShape
from bayesdecide.models.noise.stepwise import Stepwise
from bayesdecide.models.response.adjustment import Adjustment
from bayesdecide.models.response.model import ResponseModel

Arrays = dict[str, np.ndarray]
_STEPWISE = ("terms", "coefficients", "covariance")
_ADJUSTMENT = ("directions", "coefficients", "intercepts", "smallness", "mean_inverse_weights")
_DISPERSION = ("floors", "sizes", "scales", "unseen")
_DROPOUT = ("has_action", "has_outcome", "dose_borders")


def adjustments_to_record(model: ResponseModel) -> tuple[dict[str, Any], dict[str, Arrays]]:
    """Return what goes into JSON, and the arrays by group. A part that the model lacks has no group."""
    record: dict[str, Any] = {"calendar": model.calendar.cycles}
    groups: dict[str, Arrays] = {}
    if (adjustment := model.adjustment) is not None:
        record["adjustment"] = {
            "columns": model.basis.adjustments,
            "cluster": adjustment.cluster,
            "share_left": adjustment.share_left,
            "level_counts": list(adjustment.confounders.level_counts.items()),
            "splines": list(adjustment.confounders.knots),
        }
        knots = {f"knots_{i}": values for i, values in adjustment.confounders.knots.items()}
        groups["adjustment"] = _arrays_of(adjustment, _ADJUSTMENT) | knots
        if adjustment.dropout is not None:
            groups["dropout"] = _arrays_of(adjustment.dropout, _DROPOUT)
    if (dispersion := model.dispersion) is not None:
        groups["dispersion"] = _arrays_of(dispersion.pattern, _STEPWISE) | _arrays_of(
            dispersion, _DISPERSION
        )
        record["dispersion_is_steep"] = dispersion.is_steep
        groups["outliers"] = _arrays_of(dispersion.outliers, ("rows", "values"))
    if isinstance(model.shape, AtomShape):
        groups["atoms"] = {"values": model.shape.values}
    elif model.shape is not None and model.shape.occurrence is not None:
        groups["occurrence"] = _arrays_of(model.shape.occurrence, _STEPWISE)
    record["has_mixtures"] = isinstance(model.shape, MixtureShape)
    return record, groups


def adjustments_from_record(
    record: dict[str, Any], groups: dict[str, Arrays], family: Any
) -> dict[str, Any]:
    """Return those fields of the model."""
    calendar = Calendar(tuple(Cycle(*cycle) for cycle in record["calendar"]))
    dispersion = adjustment = None
    shape: MixtureShape | AtomShape | None = None
    if "dispersion" in groups:
        dispersion = Dispersion(
            pattern=_stepwise(groups["dispersion"]),
            is_steep=record["dispersion_is_steep"],
            outliers=Outliers(**groups["outliers"]),
            **{name: groups["dispersion"][name] for name in _DISPERSION},
        )
        if record["has_mixtures"]:
            occurrence = _stepwise(groups["occurrence"]) if "occurrence" in groups else None
            shape = MixtureShape(family, dispersion, occurrence)
    if "atoms" in groups:
        shape = AtomShape(groups["atoms"]["values"])
    if "adjustment" in groups:
        plain, arrays = record["adjustment"], groups["adjustment"]
        confounders = Confounders(
            knots={position: arrays[f"knots_{position}"] for position in plain["splines"]},
            level_counts=dict(plain["level_counts"]),
            calendar=calendar,
        )
        adjustment = Adjustment(
            confounders=confounders,
            cluster=plain["cluster"],
            dropout=Dropout(confounders, **groups["dropout"]) if "dropout" in groups else None,
            dispersion=dispersion if dispersion is not None and dispersion.is_steep else None,
            share_left=plain["share_left"],
            **{name: arrays[name] for name in _ADJUSTMENT},
        )
    return {
        "calendar": calendar,
        "adjustment": adjustment,
        "dispersion": dispersion,
        "shape": shape,
    }


def _arrays_of(holder: object, names: tuple[str, ...]) -> Arrays:
    return {name: getattr(holder, name) for name in names}


def _stepwise(arrays: Arrays) -> Stepwise:
    return Stepwise(**{name: arrays[name] for name in _STEPWISE})
