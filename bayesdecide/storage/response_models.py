"""The built-in model as plain data and arrays, and back."""

import numpy as np

from bayesdecide.data.calendar import Calendar, Cycle
from bayesdecide.data.trial import Trial
from bayesdecide.models.families.base import Family
from bayesdecide.models.priors import FunctionPrior, Priors
from bayesdecide.models.response.basis import Basis, NumericBasis
from bayesdecide.models.response.coding import Coding
from bayesdecide.models.response.factors import FactorDictionary
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.propensity import PropensityFeatures
from bayesdecide.regression.regressors import Regressors
from bayesdecide.storage.adjustments import adjustment_from_record, adjustment_to_record
from bayesdecide.storage.noise import dispersion_from_record, noise_to_record, shape_from_record
from bayesdecide.storage.plain import Arrays, Groups, Record


def response_model_to_record(model: ResponseModel) -> tuple[Record, Groups]:
    """Return what goes into JSON, and the arrays by group."""
    numeric, basis_arrays = _numeric_bases_to_record(model.basis.numeric)
    adjustment_record, adjustment_groups = adjustment_to_record(model.adjustment, model.basis)
    noise_record, noise_groups = noise_to_record(model.dispersion, model.shape)
    record = {
        "model": "response",
        "priors": _priors_to_record(model.priors),
        "numeric": numeric,
        "categories": model.basis.categories,
        "calendar": _calendar_to_rows(model.calendar),
    }
    coding = model.coding
    groups = {
        "basis": basis_arrays,
        "scores": {"weights": model.scores.weights, "mixes": model.scores.mixes},
        "coding": {"codes": coding.codes, "doses": coding.doses, "table": coding.table},
        "catalogue": _factors_to_arrays(model.factor_dictionary),
    }
    return record | adjustment_record | noise_record, groups | adjustment_groups | noise_groups


def response_model_from_record(
    record: Record, groups: Groups, trial: Trial, family: Family
) -> ResponseModel:
    """Undo `response_model_to_record`."""
    cluster = trial.position("cluster")
    calendar = _calendar_from_rows(record["calendar"])
    dispersion = dispersion_from_record(record, groups)
    coding = groups["coding"]
    propensity_features = PropensityFeatures(
        regressors=Regressors(trial),
        cluster=cluster,
        weights=groups["scores"]["weights"],
        mixes=groups["scores"]["mixes"],
    )
    adjustment_columns = record["adjustment"]["columns"] if "adjustment" in record else ()
    basis = Basis(
        numeric=_numeric_bases_from_record(record["numeric"], groups["basis"]),
        categories=tuple(map(tuple, record["categories"])),
        cluster=cluster,
        adjustments=tuple(map(tuple, adjustment_columns)),
    )
    model = ResponseModel(
        trial=trial,
        family=family,
        priors=_priors_from_record(record["priors"]),
        coding=Coding(codes=coding["codes"], doses=coding["doses"], table=coding["table"]),
        scores=propensity_features,
        basis=basis,
        factor_dictionary=_factors_from_arrays(groups["catalogue"]),
        calendar=calendar,
        adjustment=adjustment_from_record(record, groups, calendar, dispersion),
        dispersion=dispersion,
        shape=shape_from_record(record, groups, family, dispersion),
    )
    model.require_consistent(groups["samples"])
    return model


def response_model_from_format_1(
    record: Record, groups: Groups, trial: Trial
) -> tuple[Record, Groups]:
    """Return the same model in format 2. Format 1 had no calendar, adjustment or learned noise."""
    # The calendar's regressors come last, and get no weight in the propensity scores.
    weights = groups["scores"]["weights"]
    n_added = Regressors(trial)(trial.x[:1]).shape[1] - len(weights)
    padded = groups["scores"] | {"weights": np.pad(weights, ((0, n_added), (0, 0)))}
    return record | {"calendar": []}, groups | {"scores": padded}


def _priors_to_record(priors: Priors) -> Record:
    return {
        "baseline": _function_prior_to_record(priors.baseline),
        "effect": _function_prior_to_record(priors.effect),
        "noise": priors.noise,
        "noise_pooling": priors.noise_pooling,
        "log_noise": _function_prior_to_record(priors.log_noise),
        "dispersion": priors.dispersion,
        "learn_scales": priors.learn_scales,
    }


def _priors_from_record(record: Record) -> Priors:
    return Priors(
        baseline=_function_prior_from_record(record["baseline"]),
        effect=_function_prior_from_record(record["effect"]),
        noise=record["noise"],
        noise_pooling=record["noise_pooling"],
        log_noise=_function_prior_from_record(record["log_noise"]),
        dispersion=record["dispersion"],
        learn_scales=record["learn_scales"],
    )


def _function_prior_to_record(prior: FunctionPrior) -> Record:
    return {
        "level": prior.level,
        "linear": prior.linear,
        "curve": prior.curve,
        "cluster": prior.cluster,
        "smoothness": prior.smoothness,
        "interactions": prior.interactions,
        "interaction_size": prior.interaction_size,
    }


def _function_prior_from_record(record: Record) -> FunctionPrior:
    return FunctionPrior(
        level=record["level"],
        linear=record["linear"],
        curve=record["curve"],
        cluster=record["cluster"],
        smoothness=record["smoothness"],
        interactions=record["interactions"],
        interaction_size=record["interaction_size"],
    )


def _numeric_bases_to_record(bases: tuple[NumericBasis, ...]) -> tuple[list[Record], Arrays]:
    records = []
    arrays = {}
    for index, basis in enumerate(bases):
        records.append(
            {
                "feature": basis.feature,
                "centre": basis.centre,
                "spread": basis.spread,
                "missing_share": basis.missing_share,
            }
        )
        arrays[f"knots_{index}"] = basis.knots
        arrays[f"curves_{index}"] = basis.curves
    return records, arrays


def _numeric_bases_from_record(records: list[Record], arrays: Arrays) -> tuple[NumericBasis, ...]:
    return tuple(
        NumericBasis(
            feature=record["feature"],
            centre=record["centre"],
            spread=record["spread"],
            knots=arrays[f"knots_{index}"],
            curves=arrays[f"curves_{index}"],
            missing_share=record["missing_share"],
        )
        for index, record in enumerate(records)
    )


def _factors_to_arrays(factors: FactorDictionary) -> Arrays:
    return {
        "row": factors.row,
        "form": factors.form,
        "chance": factors.chance,
        "feature": factors.feature,
        "run": factors.run,
        "place": factors.place,
        "mirror": factors.mirror,
        "alone": factors.alone,
    }


def _factors_from_arrays(arrays: Arrays) -> FactorDictionary:
    return FactorDictionary(
        row=arrays["row"],
        form=arrays["form"],
        chance=arrays["chance"],
        feature=arrays["feature"],
        run=arrays["run"],
        place=arrays["place"],
        mirror=arrays["mirror"],
        alone=arrays["alone"],
    )


def _calendar_to_rows(calendar: Calendar) -> list[tuple[int, str, str, str]]:
    return [
        (cycle.position, cycle.part, cycle.date_name, cycle.time_zone) for cycle in calendar.cycles
    ]


def _calendar_from_rows(rows: list[tuple[int, str, str, str]]) -> Calendar:
    cycles = [
        Cycle(position=position, part=part, date_name=date_name, time_zone=time_zone)
        for position, part, date_name, time_zone in rows
    ]
    return Calendar(cycles=tuple(cycles))
