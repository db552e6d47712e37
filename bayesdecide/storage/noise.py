"""The noise that a quasi-likelihood fit learned from its residuals, as plain data and arrays, and back."""

from bayesdecide.models.families.base import Family
from bayesdecide.models.families.quasi import QuasiNormal, QuasiPoisson
from bayesdecide.models.noise.atoms import AtomShape
from bayesdecide.models.noise.dispersion import Dispersion
from bayesdecide.models.noise.outliers import Outliers
from bayesdecide.models.noise.shape import MixtureShape
from bayesdecide.models.noise.stepwise import Stepwise
from bayesdecide.storage.plain import Arrays, Groups, Record


def noise_to_record(
    dispersion: Dispersion | None, shape: MixtureShape | AtomShape | None
) -> tuple[Record, Groups]:
    """Return what goes into JSON, and the arrays by group. A part that the model lacks has no group."""
    record: Record = {}
    groups: Groups = {}
    if dispersion is not None:
        record["dispersion_is_steep"] = dispersion.is_steep
        groups["dispersion"] = _stepwise_to_arrays(dispersion.pattern) | {
            "floors": dispersion.floors,
            "sizes": dispersion.sizes,
            "scales": dispersion.scales,
            "unseen": dispersion.unseen,
        }
        outliers = dispersion.outliers
        groups["outliers"] = {"rows": outliers.rows, "values": outliers.values}
    if isinstance(shape, AtomShape):
        groups["atoms"] = {"values": shape.values}
    elif shape is not None and shape.occurrence is not None:
        groups["occurrence"] = _stepwise_to_arrays(shape.occurrence)
    record["has_mixtures"] = isinstance(shape, MixtureShape)
    return record, groups


def dispersion_from_record(record: Record, groups: Groups) -> Dispersion | None:
    """Return the dispersion that `noise_to_record` was given."""
    if "dispersion" not in groups:
        return None
    arrays = groups["dispersion"]
    return Dispersion(
        pattern=_stepwise_from_arrays(arrays),
        floors=arrays["floors"],
        is_steep=record["dispersion_is_steep"],
        sizes=arrays["sizes"],
        scales=arrays["scales"],
        unseen=arrays["unseen"],
        outliers=Outliers(rows=groups["outliers"]["rows"], values=groups["outliers"]["values"]),
    )


def shape_from_record(
    record: Record, groups: Groups, family: Family, dispersion: Dispersion | None
) -> MixtureShape | AtomShape | None:
    """Return the shape that `noise_to_record` was given."""
    if "atoms" in groups:
        return AtomShape(values=groups["atoms"]["values"])
    if dispersion is None or not record["has_mixtures"]:
        return None
    if not isinstance(family, QuasiNormal | QuasiPoisson):
        raise ValueError("its noise does not match its family")
    occurrence = _stepwise_from_arrays(groups["occurrence"]) if "occurrence" in groups else None
    return MixtureShape(family=family, dispersion=dispersion, occurrence=occurrence)


def _stepwise_to_arrays(regression: Stepwise) -> Arrays:
    return {
        "terms": regression.terms,
        "coefficients": regression.coefficients,
        "covariance": regression.covariance,
    }


def _stepwise_from_arrays(arrays: Arrays) -> Stepwise:
    return Stepwise(
        terms=arrays["terms"], coefficients=arrays["coefficients"], covariance=arrays["covariance"]
    )
