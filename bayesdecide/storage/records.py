"""A posterior as plain data and arrays, and back."""

from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.gp.model import KernelModel
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.storage.families import family_from_record, family_to_record
from bayesdecide.storage.kernel_models import kernel_model_from_record, kernel_model_to_record
from bayesdecide.storage.plain import Groups, Record
from bayesdecide.storage.response_models import (
    response_model_from_format_1,
    response_model_from_record,
    response_model_to_record,
)
from bayesdecide.storage.trials import trial_from_record, trial_to_record


def to_record(posterior: Posterior) -> tuple[Record, Groups]:
    """Return what goes into JSON, and the arrays by group."""
    model = posterior.model
    if isinstance(model, ResponseModel):
        model_record, model_groups = response_model_to_record(model)
    elif isinstance(model, KernelModel):
        model_record, model_groups = kernel_model_to_record(model)
    else:
        return {"model": "custom"}, {}
    trial_record, trial_groups = trial_to_record(posterior.trial)
    record = {
        "family": family_to_record(model.family),
        "convergence": _convergence_to_record(posterior.convergence),
        "diagnostics": [_diagnostic_to_record(note) for note in posterior.diagnostics],
        "effect_priors": [_effect_prior_to_record(prior) for prior in posterior.effect_priors],
        "run": {"chains": posterior.chains, "sampler": posterior.sampler, "seed": posterior.seed},
    }
    groups = {"samples": dict(posterior.samples)}
    return trial_record | record | model_record, groups | trial_groups | model_groups


def from_record(record: Record, groups: Groups, file_format: int) -> Posterior:
    """Undo `to_record`, as this release or an earlier one wrote it."""
    if record["model"] == "custom":
        raise InputError(
            "This file holds the draws of your own PyMC model, but not its code. Build the model "
            "again, and call from_pymc(model, data, ..., trace=xarray.open_datatree(path))."
        )
    return Posterior(
        _model_from_record(record, groups, file_format),
        groups["samples"],
        chains=record["run"]["chains"],
        convergence=_convergence_from_record(record["convergence"]),
        diagnostics=[_diagnostic_from_record(note) for note in record["diagnostics"]],
        sampler=record["run"]["sampler"],
        seed=record["run"]["seed"],
        effect_priors=[_effect_prior_from_record(prior) for prior in record["effect_priors"]],
    )


def _model_from_record(record: Record, groups: Groups, file_format: int) -> Model:
    trial = trial_from_record(record, groups)
    family = family_from_record(record["family"])
    if record["model"] == "kernel":
        return kernel_model_from_record(record, groups, trial, family)
    if file_format == 1:
        record, groups = response_model_from_format_1(record, groups, trial)
    return response_model_from_record(record, groups, trial, family)


def _convergence_to_record(convergence: Convergence) -> Record:
    return {"ess": convergence.ess, "rhat": convergence.rhat, "sweeps": convergence.sweeps}


def _convergence_from_record(record: Record) -> Convergence:
    return Convergence(ess=record["ess"], rhat=record["rhat"], sweeps=record["sweeps"])


def _diagnostic_to_record(diagnostic: Diagnostic) -> Record:
    return {"code": diagnostic.code, "message": diagnostic.message}


def _diagnostic_from_record(record: Record) -> Diagnostic:
    return Diagnostic(code=record["code"], message=record["message"])


def _effect_prior_to_record(prior: EffectPrior) -> Record:
    return {
        "action": prior.action,
        "low": prior.low,
        "high": prior.high,
        "chance": prior.chance,
        "against": prior.against,
    }


def _effect_prior_from_record(record: Record) -> EffectPrior:
    return EffectPrior(
        action=record["action"],
        low=record["low"],
        high=record["high"],
        chance=record["chance"],
        against=record["against"],
    )
