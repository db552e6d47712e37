"""A fit's adjustment for confounding and dropout as plain data and arrays, and back."""

from bayesdecide.data.calendar import Calendar
from bayesdecide.identification.confounders import Confounders
from bayesdecide.identification.dropout import Dropout
from bayesdecide.models.noise.dispersion import Dispersion
from bayesdecide.models.response.adjustment import Adjustment
from bayesdecide.models.response.basis import Basis
from bayesdecide.storage.plain import Groups, Record


def adjustment_to_record(adjustment: Adjustment | None, basis: Basis) -> tuple[Record, Groups]:
    """Return what goes into JSON, and the arrays by group. A part that the model lacks has no group."""
    if adjustment is None:
        return {}, {}
    confounders = adjustment.confounders
    record = {
        "columns": basis.adjustments,
        "cluster": adjustment.cluster,
        "share_left": adjustment.share_left,
        "level_counts": list(confounders.level_counts.items()),
        "splines": list(confounders.knots),
    }
    arrays = {
        "directions": adjustment.directions,
        "coefficients": adjustment.coefficients,
        "intercepts": adjustment.intercepts,
        "smallness": adjustment.smallness,
        "mean_inverse_weights": adjustment.mean_inverse_weights,
    }
    arrays |= {f"knots_{position}": knots for position, knots in confounders.knots.items()}
    groups = {"adjustment": arrays}
    if adjustment.dropout is not None:
        groups["dropout"] = {
            "has_action": adjustment.dropout.has_action,
            "has_outcome": adjustment.dropout.has_outcome,
            "dose_borders": adjustment.dropout.dose_borders,
        }
    return {"adjustment": record}, groups


def adjustment_from_record(
    record: Record, groups: Groups, calendar: Calendar, dispersion: Dispersion | None
) -> Adjustment | None:
    """Undo `adjustment_to_record`."""
    if "adjustment" not in groups:
        return None
    saved = record["adjustment"]
    arrays = groups["adjustment"]
    confounders = Confounders(
        knots={position: arrays[f"knots_{position}"] for position in saved["splines"]},
        level_counts=dict(saved["level_counts"]),
        calendar=calendar,
    )
    dropout = None
    if "dropout" in groups:
        dropout = Dropout(
            confounders=confounders,
            has_action=groups["dropout"]["has_action"],
            has_outcome=groups["dropout"]["has_outcome"],
            dose_borders=groups["dropout"]["dose_borders"],
        )
    return Adjustment(
        confounders=confounders,
        directions=arrays["directions"],
        coefficients=arrays["coefficients"],
        cluster=saved["cluster"],
        intercepts=arrays["intercepts"],
        smallness=arrays["smallness"],
        dropout=dropout,
        dispersion=dispersion if dispersion is not None and dispersion.is_steep else None,
        mean_inverse_weights=arrays["mean_inverse_weights"],
        share_left=saved["share_left"],
    )
