"""A result as plain data, for summary.json and for the report. It holds no unit's own values."""

from dataclasses import asdict
from typing import Any

import numpy as np

from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.models.posterior import Posterior
from bayesdecide.version import __version__


def summarise_decision(decision: BayesDecision) -> dict[str, Any]:
    """Return a decision's totals, regret table and diagnostics."""
    per_unit = decision.to_frame()
    evidence = decision.evidence
    regret = decision.regret
    rules = zip(regret.index, regret.to_dict("records"), strict=True)
    return {
        "version": __version__,
        "headline": decision.headline,
        "units": len(per_unit),
        "actions": _counts(decision),
        "doses": decision.actions.describe().to_dict() if evidence.continuous else None,
        "baseline": decision.baseline,
        "loss": repr(decision.loss),
        "rule": str(decision.policy),
        "status": decision.policy.status,
        "gap": decision.policy.gap,
        "criterion": decision.criterion.measure if "criterion" in regret else None,
        "limits": decision.limits.reset_index().to_dict("records"),
        "cost_of_simplicity": decision.cost_of_simplicity,
        "cost_of_caution": decision.cost_of_caution,
        "gain": decision.gain,
        "interval": decision.interval,
        "close_calls": int(per_unit["close_call"].sum()),
        "unsupported": int((~per_unit["supported"]).sum()),
        "regret": {str(rule): row for rule, row in rules},
        "regret_note": decision.regret_note,
        "diagnostics": [asdict(note) for note in decision.diagnostics],
        "model": summarise_fit(evidence) if isinstance(evidence, Posterior) else None,
    }


def summarise_empirical(decision: EmpiricalDecision) -> dict[str, Any]:
    """Return the totals of a decision from logs."""
    return {
        "version": __version__,
        "headline": decision.headline,
        "units": len(decision.units),
        "actions": _counts(decision),
        "baseline": decision.baseline,
        "loss": repr(decision.loss),
        "rule": str(decision.policy),
        "status": decision.policy.status,
        "limits": decision.limits.reset_index().to_dict("records"),
        "in_sample_gain": decision.gain,
        "diagnostics": [asdict(note) for note in decision.diagnostics],
    }


def summarise_evaluation(result: LogsEvaluation) -> dict[str, Any]:
    """Return both verdicts and their figures. An end of an interval that is open is null."""
    deploys_one_action = result.verdict == "deploy" and np.isscalar(result.recommended)
    targeting = result.over_simple_rule
    return {
        "verdict": result.verdict,
        "headline": result.headline,
        "basis": result.basis,
        "clusters": result.clusters,
        "value": result.value,
        "gain": result.gain,
        "trial_size": result.trial_size,
        "interval": _finite_ends(result.interval),
        "baseline": result.baseline,
        "over_simple_rule": asdict(targeting) | {"interval": _finite_ends(targeting.interval)},
        "deploy_for_everyone": result.recommended if deploys_one_action else None,
        "effective_rows": result.support.effective_rows,
        "extrapolated": result.support.extrapolated,
        "diagnostics": [asdict(note) for note in result.diagnostics],
    }


def summarise_fit(posterior: Posterior) -> dict[str, Any]:
    """Return what was fitted, and how."""
    trial = posterior.model.trial
    return {
        "outcome": trial.roles.outcome,
        "action": trial.roles.action,
        "features": [feature.name for feature in trial.covariates],
        "rows": len(trial.y),
        "family": posterior.family,
        "family_description": posterior.model.description,
        "priors": posterior.priors and asdict(posterior.priors),
        "effect_priors": [str(belief) for belief in posterior.effect_priors],
        "sampler": posterior.sampler,
        "chains": posterior.chains,
        "draws": posterior.draws,
        "seed": posterior.seed,
        "converged": posterior.convergence.converged,
        **asdict(posterior.convergence),
    }


def _counts(decision: Decision) -> dict[str, int]:
    return {str(action): int(n_units) for action, n_units in decision.counts.items()}


def _finite_ends(interval: tuple[float, float]) -> list[float | None]:
    return [end if np.isfinite(end) else None for end in interval]
