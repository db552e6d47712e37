"""The same fit under other assumptions: by weighing its draws if possible, or else by sampling again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.text import listing
from bayesdecide.models.base import Model, Run, Setting
from bayesdecide.models.effect_prior import EffectPrior, settled
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.fit import build_model
from bayesdecide.models.gp.kernels import Kernel
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.reweighting.beliefs import log_factor, sample_with

_LIKELIHOOD = Setting(1.0, 1.15)
_KINDS = (
    "Priors, an EffectPrior, a kernel, a PyMC model, another fit, or a dict such as "
    "{'effect.level': 0.1} or {'family': 'normal'}"
)


@dataclass(frozen=True, eq=False)
class Variant:
    """A model and beliefs for each of the fits behind some evidence."""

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
        """Sample the variant as the evidence was sampled."""
        fits = [
            sample_with(model, _run_of(fit), self.beliefs)
            for fit, model in zip(fits_of(evidence), self.models, strict=True)
        ]
        return JointPosterior(fits) if evidence.outcomes else fits[0]

    def before_data(self, evidence: Evidence) -> list[Posterior]:
        """Return posteriors that hold the variant's assumptions, to draw from their priors."""
        fits = [fit.with_samples(fit.samples, fit.chains) for fit in fits_of(evidence)]
        for fit, model in zip(fits, self.models, strict=True):
            fit.model, fit.effect_priors = model, self.beliefs
        return fits


def fits_of(evidence: Any) -> Sequence[Posterior]:
    """Return the posteriors behind some evidence, or refuse evidence that has no prior."""
    if isinstance(evidence, Posterior | JointPosterior):
        return [evidence] if isinstance(evidence, Posterior) else evidence.members
    raise InputError(
        f"This study needs a model and its prior, which {type(evidence).__name__} does not have. Decide "
        "from the result of fit or from_pymc. Other evidence allows loss_sensitivity, "
        "value_of_information, and prior_sensitivity with other evidence as the alternatives."
    )


def settings_of(evidence: Evidence) -> dict[str, Setting]:
    """Return the numbers that may be changed, by name."""
    found: dict[str, Setting] = {}
    for fit in fits_of(evidence):
        for name, setting in fit.model.settings().items():
            found[name] = max(setting, found.get(name, setting))
    return found | {"likelihood": _LIKELIHOOD}


def variant_of(evidence: Evidence, change: Any) -> Variant:
    """Read a change in any of the forms that a user may give it."""
    fits = fits_of(evidence)
    beliefs = fits[0].effect_priors
    listed = change if isinstance(change, list | tuple) else [change]
    if listed and all(isinstance(each, EffectPrior) for each in listed):
        if evidence.outcomes:
            raise InputError("An EffectPrior is about one outcome, so study that outcome alone.")
        new = [settled(each, fits[0].trial) for each in listed]
        pairs = [{each.action, each.against} for each in new]
        beliefs = (*(each for each in beliefs if {each.action, each.against} not in pairs), *new)
        change = {}
    return Variant(tuple(_model(fit, change, settings_of(evidence)) for fit in fits), beliefs)


def refitted(posterior: Posterior, trial: Trial, brief: bool) -> Posterior:
    """Fit the same model, with the same beliefs, to another trial."""
    model = posterior.model.on(trial)
    run = _run_of(posterior)
    brief = brief and posterior.sampler == "gibbs" and not posterior.effect_priors
    return sample_with(
        model,
        run._replace(chains=2, draws=200, patience=0) if brief else run,
        posterior.effect_priors,
    )


def _model(fit: Posterior, change: Any, known: Mapping[str, Setting]) -> Model:
    model, priors = fit.model, fit.priors or Priors()
    if isinstance(change, Priors):
        if isinstance(model, ResponseModel):
            return model.with_priors(change, model.trial)
        return build_model(fit.trial, None, change, None, Run())
    if isinstance(change, Kernel):
        learns = getattr(model, "learn_scales", True)
        run = Run(seed=fit.seed)
        return build_model(fit.trial, None, replace(priors, learn_scales=learns), change, run)
    if type(change).__module__.startswith("pymc"):
        from bayesdecide.models.pymc.model import CustomModel

        roles = fit.trial.roles
        return CustomModel(
            change,
            fit.trial.table,
            outcome=roles.outcome,
            action=roles.action,
            continuous=roles.continuous,
            pretreatment=model.pretreatment if isinstance(model, CustomModel) else (),
        )
    if not isinstance(change, Mapping):
        raise InputError(f"An alternative must be {_KINDS}, not {change!r}.")
    settings = _flattened(change)
    if (family := settings.pop("family", None)) is not None:
        model = build_model(fit.trial, family, priors, None, Run())
        known = model.settings() | {"likelihood": _LIKELIHOOD}
    for name, value in settings.items():
        if name not in known:
            raise InputError(f"There is no prior named {name!r}. Choose from {listing(known, 60)}.")
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(f"The prior {name!r} takes a number, not {value!r}.")
    if settings.get("likelihood", 1) <= 0:
        raise InputError("The likelihood's power must be above zero.")
    return model.changed({k: float(v) for k, v in settings.items()}) if settings else model


def _flattened(change: Mapping[Any, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in change.items():
        parts = value if isinstance(value, Mapping) else {None: value}
        flat |= {name if part is None else f"{name}.{part}": each for part, each in parts.items()}
    return flat


def _run_of(fit: Posterior) -> Run:
    """Keep as many draws. Another seed keeps the two fits' Monte Carlo errors apart."""
    chains = max(2, fit.chains)
    return Run(chains, max(500, fit.chains * fit.draws // chains), seed=fit.seed + 1)
