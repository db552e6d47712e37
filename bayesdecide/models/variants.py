"""The same fit under other assumptions: by weighing its draws if possible, or else by sampling again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.text import listing
from bayesdecide.models.base import Model, Run, Setting
from bayesdecide.models.effect_prior import EffectPrior, resolved_effect_prior
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.fit import build_model
from bayesdecide.models.gp.kernels import Kernel
from bayesdecide.models.posterior import Posterior, rerun_of
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.reweighting.beliefs import log_factor

if TYPE_CHECKING:
    import pymc

# Power-scaling the likelihood (Kallioinen et al. 2024). A small step keeps the weights reliable.
_LIKELIHOOD_POWER = Setting(value=1.0, step=1.15)
_FORMS_OF_CHANGE = (
    "Priors, an EffectPrior, a kernel, a PyMC model, another fit, or a dict such as "
    "{'effect.level': 0.1} or {'family': 'normal'}"
)


@dataclass(frozen=True, eq=False)
class Variant:
    """A model for each of the fits behind some evidence, and priors on the average effects."""

    models: tuple[Model, ...]
    beliefs: tuple[EffectPrior, ...]

    def log_ratio(self, evidence: Evidence) -> np.ndarray | None:
        """Return the log weight of each of the evidence's draws, or None if they cannot serve."""
        total = np.zeros(evidence.chains * evidence.draws)
        for fit, model in zip(fits_of(evidence), self.models, strict=True):
            ratio = 0.0 if model is fit.model else fit.model.log_ratio(model, fit.samples)
            if ratio is None:
                return None
            total += ratio + log_factor(fit, model, self.beliefs)
            total -= log_factor(fit, fit.model, fit.effect_priors)
        return total

    def fitted(self, evidence: Evidence) -> Evidence:
        """Sample the variant, with as many draws as the evidence has."""
        fits = [
            Posterior.sampled(model, rerun_of(fit), self.beliefs)
            for fit, model in zip(fits_of(evidence), self.models, strict=True)
        ]
        return JointPosterior(fits) if evidence.outcomes else fits[0]

    def before_data(self, evidence: Evidence) -> list[Posterior]:
        """Return posteriors that hold the variant's assumptions, to draw from their priors."""
        copies = [fit.with_samples(fit.samples, fit.chains) for fit in fits_of(evidence)]
        for fit, model in zip(copies, self.models, strict=True):
            fit.model = model
            fit.effect_priors = self.beliefs
        return copies


def fits_of(evidence: object) -> Sequence[Posterior]:
    """Return the posteriors behind some evidence, or refuse evidence that has no prior."""
    if isinstance(evidence, Posterior):
        return [evidence]
    if isinstance(evidence, JointPosterior):
        return evidence.members
    raise InputError(
        f"This study needs a model and its prior, which {type(evidence).__name__} does not have. Decide "
        "from the result of fit or from_pymc. Other evidence allows loss_sensitivity, "
        "value_of_information, and prior_sensitivity with other evidence as the alternatives."
    )


def settings_of(evidence: Evidence) -> dict[str, Setting]:
    """Return the numbers that may be changed, by name. Where outcomes differ, the largest counts."""
    settings: dict[str, Setting] = {}
    for fit in fits_of(evidence):
        for name, setting in fit.model.settings().items():
            settings[name] = max(setting, settings.get(name, setting))
    return settings | {"likelihood": _LIKELIHOOD_POWER}


def variant_of(evidence: Evidence, change: object) -> Variant:
    """Read a change in any of the forms that a user may give it."""
    fits = fits_of(evidence)
    effect_priors = fits[0].effect_priors
    listed = change if isinstance(change, list | tuple) else [change]
    if listed and all(isinstance(item, EffectPrior) for item in listed):
        if evidence.outcomes:
            raise InputError("An EffectPrior is about one outcome, so study that outcome alone.")
        new_priors = [resolved_effect_prior(prior, fits[0].trial) for prior in listed]
        effect_priors = _superseded(effect_priors, new_priors)
        change = {}
    settings = settings_of(evidence)
    models = tuple(_changed_model(fit, change, settings) for fit in fits)
    return Variant(models, effect_priors)


def _superseded(old: Sequence[EffectPrior], new: Sequence[EffectPrior]) -> tuple[EffectPrior, ...]:
    """Return the new priors, after those of the old that are about other pairs of actions."""
    new_pairs = [{prior.action, prior.against} for prior in new]
    kept = [prior for prior in old if {prior.action, prior.against} not in new_pairs]
    return (*kept, *new)


def _changed_model(fit: Posterior, change: object, known: Mapping[str, Setting]) -> Model:
    model = fit.model
    if isinstance(change, Priors):
        if isinstance(model, ResponseModel):
            return model.with_priors(change, model.trial)
        return build_model(fit.trial, family=None, priors=change, kernel=None, run=Run())
    if isinstance(change, Kernel):
        learn_scales = getattr(model, "learn_scales", True)
        priors = replace(fit.priors or Priors(), learn_scales=learn_scales)
        run = Run(seed=fit.seed)
        return build_model(fit.trial, family=None, priors=priors, kernel=change, run=run)
    if _is_from_pymc(change):
        return _users_model(fit, change)
    if isinstance(change, Mapping):
        return _with_settings(fit, _flattened(change), known)
    raise InputError(f"An alternative must be {_FORMS_OF_CHANGE}, not {change!r}.")


def _is_from_pymc(change: object) -> "TypeGuard[pymc.Model]":
    """Tell without importing PyMC, which is slow."""
    return type(change).__module__.startswith("pymc")


def _users_model(fit: Posterior, pymc_model: "pymc.Model") -> Model:
    from bayesdecide.models.pymc.model import CustomModel

    roles = fit.trial.roles
    return CustomModel(
        pymc_model,
        fit.trial.table,
        outcome=roles.outcome,
        action=roles.action,
        continuous=roles.continuous,
        pretreatment=fit.model.pretreatment if isinstance(fit.model, CustomModel) else (),
    )


def _with_settings(fit: Posterior, values: dict[str, Any], known: Mapping[str, Setting]) -> Model:
    """Return the fit's model with other numbers in its prior, and perhaps with another family."""
    model = fit.model
    family = values.pop("family", None)
    if family is not None:
        priors = fit.priors or Priors()
        model = build_model(fit.trial, family=family, priors=priors, kernel=None, run=Run())
        known = model.settings() | {"likelihood": _LIKELIHOOD_POWER}
    for name, value in values.items():
        if name not in known:
            raise InputError(f"There is no prior named {name!r}. Choose from {listing(known, 60)}.")
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(f"The prior {name!r} takes a number, not {value!r}.")
    if values.get("likelihood", 1) <= 0:
        raise InputError("The likelihood's power must be above zero.")
    if not values:
        return model
    return model.changed({name: float(value) for name, value in values.items()})


def _flattened(change: Mapping[str, Any]) -> dict[str, Any]:
    """Turn ``{"effect": {"level": 1}}`` into ``{"effect.level": 1}``."""
    flat: dict[str, Any] = {}
    for name, value in change.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{part}": number for part, number in value.items()}
        else:
            flat[name] = value
    return flat
