"""Deciding again under other priors, likelihoods and models."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, weighted_risks
from bayesdecide.decision.results.base import Decision
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.text import listing, number
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.reweighting.importance import Weights, smoothed
from bayesdecide.models.variants import Variant, settings_of, variant_of
from bayesdecide.studies.running import Arrays, JobResult, Runner
from bayesdecide.studies.sensitivity import Row, Sensitivity
from bayesdecide.studies.stances import STANCES, beliefs_of
from bayesdecide.studies.switches import Original, require_draws

_STEP_IF_NAMED = 2.0  # a prior that the default sweep leaves alone is halved and doubled
_MOST_LISTED = 60  # names in an error


class _Alternative(NamedTuple):
    """A change of assumptions. If it is to one number, `setting` names that and `value` is its value."""

    name: Hashable
    change: object
    setting: str | None = None
    value: float = np.nan


def prior_sensitivity(
    decision: Decision,
    alternatives: Mapping[Any, object] | Sequence[object] | EffectPrior | None = None,
    *,
    refit: bool = False,
    executor: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = True,
) -> Sensitivity:
    """Find whether other priors would change a decision, for whom, and at what cost.

    The draws in hand are reweighted where Pareto k is under 0.7 and 100 effective draws are left.
    Otherwise the model is fitted again.

    Parameters
    ----------
    decision : Decision
    alternatives : dict or list, optional
        By default each top-level prior is narrowed and widened, the likelihood is weakened and
        strengthened, and a sceptic and an enthusiast are heard. A list picks from these by name, as
        in ``["sceptical", "effect.linear"]``. A dict names alternatives of your own: `Priors`, an
        `EffectPrior`, a kernel, a PyMC model, other evidence, or changes such as
        ``{"effect.level": 0.1}`` or ``{"family": "normal"}``. An entry from a prior's name to a
        list of numbers tries each.
    refit : bool
        Whether to fit again even where reweighting would do.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Where refits run. By default, on this machine's cores.
    checkpoint : path, optional
        A folder that keeps finished refits, so that the same call resumes in a later process.
    progress : bool

    Returns
    -------
    Sensitivity
        Its table also has each alternative's ``method`` and ``pareto_k``.

    Raises
    ------
    InputError
        If the decision was not made from draws, a name is unknown, or the evidence has no prior.

    References
    ----------
    Kallioinen, Paananen, Bürkner and Vehtari (2024). Detecting and diagnosing prior and likelihood
    sensitivity with power-scaling.

    Spiegelhalter, Freedman and Parmar (1994). Bayesian approaches to randomized trials.

    Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(trial, outcome="earnings", action="arm", features=["age"], progress=False)
    >>> decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={"training": 500}))
    >>> study = bd.studies.prior_sensitivity(decision, ["sceptical"], progress=False)
    >>> bool(study.to_frame().loc["sceptical", "gain"] < decision.gain)
    True
    """
    original = Original.of(require_draws(decision))
    problem = original.problem
    evidence = problem.spec.evidence
    runner = Runner(executor, checkpoint, progress)
    listed = _read_alternatives(original, alternatives)
    variants = [_variant(evidence, alternative.change) for alternative in listed]
    may_reweight = problem.reweighable and not refit
    all_weights = [
        _importance_weights(variant, evidence) if may_reweight else None for variant in variants
    ]

    reliable = {
        index: weights for index, weights in enumerate(all_weights) if weights and weights.reliable
    }
    risks = weighted_risks([(problem, weights.values) for weights in reliable.values()])
    outcomes: dict[int, JobResult] = {
        index: original.compare_with(risk) for index, risk in zip(reliable, risks, strict=True)
    }

    to_refit = [index for index in range(len(listed)) if index not in reliable]
    refits = _Refits(original, [variants[index] for index in to_refit])
    outcomes |= zip(to_refit, runner.run(refits, len(to_refit), "Refitting"), strict=True)

    rows = []
    for index, alternative in enumerate(listed):
        details = _details(alternative, variants[index], all_weights[index])
        rows.append(Row(name=alternative.name, outcome=outcomes[index], details=details))
    return Sensitivity("prior", original, rows)


@dataclass(frozen=True, eq=False)
class _Refits:
    """The work of fitting and deciding again, with one job for each variant."""

    original: Original
    variants: list[Variant | Evidence]

    def __call__(self, job: int) -> Arrays:
        variant = self.variants[job]
        spec = self.original.problem.spec
        evidence = variant.fitted(spec.evidence) if isinstance(variant, Variant) else variant
        problem = BayesProblem.of(replace(spec, evidence=_matched(spec.evidence, evidence)))
        converged = all(note.code != "not_converged" for note in evidence.diagnostics)
        comparison = self.original.compare_with(WeightedRisk.of(problem))
        return comparison | {"converged": np.array(converged)}


def _variant(evidence: Evidence, change: object) -> Variant | Evidence:
    if isinstance(change, Evidence):
        return _matched(evidence, change)
    return variant_of(evidence, change)


def _importance_weights(variant: Variant | Evidence, evidence: Evidence) -> Weights | None:
    """Return Pareto-smoothed weights (Vehtari et al. 2024), or None if the draws cannot serve."""
    if not isinstance(variant, Variant):
        return None
    log_ratio = variant.log_ratio(evidence)
    return None if log_ratio is None else smoothed(log_ratio)


def _details(
    alternative: _Alternative, variant: Variant | Evidence, weights: Weights | None
) -> dict[str, object]:
    """Return the columns that say what an alternative is, and how it was worked out."""
    if weights and weights.reliable:
        method = "reweighted"
    elif isinstance(variant, Variant):
        method = "refitted"
    else:
        method = "given"
    return {
        "method": method,
        "pareto_k": weights.k if weights else np.nan,
        "setting": alternative.setting,
        "value": alternative.value,
        "assumes": "; ".join(map(str, getattr(variant, "beliefs", ()))),
    }


def _matched(evidence: Evidence, other: Evidence) -> Evidence:
    """Return the other evidence with the same actions as the first, or refuse it."""
    if other.continuous and evidence.continuous:
        return other.at_doses(evidence.actions)
    if other.actions != evidence.actions:
        raise InputError(
            f"An alternative must have the actions {listing(evidence.actions)} in that order, not "
            f"{listing(other.actions)}."
        )
    return other


def _read_alternatives(original: Original, alternatives: object) -> list[_Alternative]:
    """Read the alternatives in any of the forms that a user may give them."""
    if alternatives is None:
        alternatives = _default_names(original.problem.spec.evidence)
    if isinstance(alternatives, Mapping):
        listed = list(_from_dict(original, alternatives))
    elif isinstance(alternatives, list | tuple):
        listed = list(_from_list(original, alternatives))
    else:
        listed = list(_from_list(original, [alternatives]))
    names = {alternative.name for alternative in listed}
    if not listed or len(names) < len(listed):
        raise InputError("Give at least one alternative, and each a name of its own.")
    return listed


def _default_names(evidence: Evidence) -> list[str]:
    names = [name for name, setting in settings_of(evidence).items() if setting.step != 1]
    has_one_effect = not evidence.outcomes and len(evidence.actions) > 1
    return [*names, *STANCES] if has_one_effect else names


def _from_dict(original: Original, changes: Mapping[Any, Any]) -> Iterator[_Alternative]:
    for name, change in changes.items():
        values = list(change) if isinstance(change, list | tuple | np.ndarray) else [change]
        if all(isinstance(value, Real) for value in values):
            for value in values:
                yield _Alternative(f"{name} = {value:g}", {name: value}, setting=name, value=value)
        elif isinstance(change, str) and change in STANCES:
            yield _Alternative(name, beliefs_of(change, original))
        else:
            yield _Alternative(name, change)


def _from_list(original: Original, entries: Sequence[object]) -> Iterator[_Alternative]:
    settings = settings_of(original.problem.spec.evidence)
    for entry in entries:
        if isinstance(entry, EffectPrior):
            yield _Alternative(str(entry), entry)
        elif not isinstance(entry, str):
            yield _Alternative(type(entry).__name__, entry)
        elif entry in STANCES:
            yield _Alternative(entry, beliefs_of(entry, original))
        elif entry in settings:
            setting = settings[entry]
            step = _STEP_IF_NAMED if setting.step == 1 else setting.step
            for value in dict.fromkeys((setting.value / step, setting.value * step)):
                name = f"{entry} = {number(value)}"
                yield _Alternative(name, {entry: value}, setting=entry, value=value)
        else:
            known = listing([*STANCES, *settings], _MOST_LISTED)
            raise InputError(f"There is no prior named {entry!r}. Choose from {known}.")
