"""Deciding again under other priors, likelihoods and models."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, weighted_risks
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.text import listing, number
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.reweighting.beliefs import average_effect
from bayesdecide.models.reweighting.importance import Weights, smoothed
from bayesdecide.models.variants import Variant, fits_of, settings_of, variant_of
from bayesdecide.studies.running import Arrays, Outcome, Runner
from bayesdecide.studies.sensitivity import Row, Sensitivity
from bayesdecide.studies.switches import TIPS, Original, problem_of

_STANCES = ("sceptical", "enthusiastic")


class _Alternative(NamedTuple):
    name: Any
    change: Any
    setting: str | None = None
    value: float = np.nan


def prior_sensitivity(
    decision: BayesDecision,
    alternatives: Any = None,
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
        If a name is unknown, or the evidence has no prior.
    """
    problem, original = problem_of(decision), Original.of(decision)
    runner, evidence = Runner(executor, checkpoint, progress), problem.spec.evidence
    listed = list(_listed(original, alternatives))
    if not listed or len({each.name for each in listed}) < len(listed):
        raise InputError("Give at least one alternative, and each a name of its own.")
    variants = [
        _matched(evidence, each.change)
        if isinstance(each.change, Evidence)
        else variant_of(evidence, each.change)
        for each in listed
    ]
    weights = [
        None if refit or not problem.reweighable else _weights(variant, evidence)
        for variant in variants
    ]
    quick = {index: own for index, own in enumerate(weights) if own and own.reliable}
    reweighted = weighted_risks([(problem, own.values) for own in quick.values()])
    outcomes: dict[int, Outcome] = dict(zip(quick, map(original.against, reweighted), strict=True))
    slow = [index for index in range(len(listed)) if index not in quick]
    work = _Refits(original, [variants[index] for index in slow])
    outcomes |= zip(slow, runner.run(work, len(slow), "Refitting"), strict=True)
    rows = []
    for index, (each, variant, own) in enumerate(zip(listed, variants, weights, strict=True)):
        method = "refitted" if isinstance(variant, Variant) else "given"
        details = {
            "method": "reweighted" if index in quick else method,
            "pareto_k": own.k if own else np.nan,
            "setting": each.setting,
            "value": each.value,
            "assumes": "; ".join(map(str, getattr(variant, "beliefs", ()))),
        }
        rows.append(Row(each.name, outcomes[index], details))
    return Sensitivity("prior", original, rows)


@dataclass(frozen=True, eq=False)
class _Refits:
    original: Original
    variants: list[Variant | Evidence]

    def __call__(self, job: int) -> Arrays:
        variant, spec = self.variants[job], self.original.problem.spec
        evidence = variant.fitted(spec.evidence) if isinstance(variant, Variant) else variant
        problem = BayesProblem.of(replace(spec, evidence=_matched(spec.evidence, evidence)))
        converged = all(note.code != "not_converged" for note in evidence.diagnostics)
        return self.original.against(WeightedRisk.of(problem)) | {"converged": np.array(converged)}


def _weights(variant: Variant | Evidence, evidence: Evidence) -> Weights | None:
    ratio = variant.log_ratio(evidence) if isinstance(variant, Variant) else None
    return None if ratio is None else smoothed(ratio)


def _matched(evidence: Evidence, other: Evidence) -> Evidence:
    if other.continuous and evidence.continuous:
        return other.at_doses(evidence.actions)
    if other.actions != evidence.actions:
        raise InputError(
            f"An alternative must have the actions {listing(evidence.actions)} in that order, not "
            f"{listing(other.actions)}."
        )
    return other


def _listed(original: Original, given: Any) -> Iterator[_Alternative]:
    evidence = original.problem.spec.evidence
    if isinstance(given, Mapping):
        for name, change in given.items():
            values = list(change) if isinstance(change, list | tuple | np.ndarray) else [change]
            if all(isinstance(value, Real) for value in values):
                yield from (_Alternative(f"{name} = {v:g}", {name: v}, name, v) for v in values)
            elif isinstance(change, str) and change in _STANCES:
                yield _Alternative(name, _stance(original, change))
            else:
                yield _Alternative(name, change)
        return
    settings = settings_of(evidence)
    if given is None:
        given = [name for name, setting in settings.items() if setting.step != 1]
        given += _STANCES if not evidence.outcomes and len(evidence.actions) > 1 else ()
    for name in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(name, str):
            yield _Alternative(
                str(name) if isinstance(name, EffectPrior) else type(name).__name__, name
            )
        elif name in _STANCES:
            yield _Alternative(name, _stance(original, name))
        elif name in settings:
            value, step = settings[name].value, settings[name].step
            step = 2.0 if step == 1 else step
            for moved in dict.fromkeys((value / step, value * step)):
                yield _Alternative(f"{name} = {number(moved)}", {name: moved}, name, moved)
        else:
            known = listing([*_STANCES, *settings], 60)
            raise InputError(f"There is no prior named {name!r}. Choose from {known}.")


def _stance(original: Original, name: str) -> list[EffectPrior]:
    """Return a sceptic's or an enthusiast's beliefs about the actions that the decision uses.

    Both are sized by the estimate, or by two of its standard deviations if that is more. The sceptic
    expects no effect, and gives one that large a chance of 5%. The enthusiast expects twice as much,
    in the direction that lowers the loss, and gives the other direction a chance of 5%.
    """
    problem, risk = original.problem, original.weighted_risk.risk
    posterior, actions = fits_of(problem.spec.evidence)[0], problem.evidence.actions
    others = np.delete(np.arange(len(actions)), problem.baseline)
    shares = (original.choice @ problem.weight)[others] / len(problem.weight)
    ranked = others[np.lexsort(((risk @ problem.weight)[others], -shares))]
    used = ranked[: 1 if problem.evidence.continuous else np.clip((shares >= TIPS).sum(), 1, 3)]
    sample = np.arange(len(problem.weight))[:: 1 + len(problem.weight) // 200]
    losses, beliefs = problem.losses(sample).mean(axis=2), []
    for index in used:
        belief = EffectPrior(actions[index], -1, 1, against=actions[problem.baseline])
        effect = average_effect(posterior, belief)
        size = max(abs(effect.mean()), 2 * effect.std())
        good = -np.sign((effect - effect.mean()) @ (losses[index] - losses[problem.baseline])) or 1
        low, high = sorted((-size, size) if name == "sceptical" else (0, 4 * good * size))
        beliefs.append(replace(belief, low=float(low), high=float(high)))
    return beliefs
