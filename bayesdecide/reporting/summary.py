"""A result as plain data, for summary.json and for the report. It holds no unit's own values."""

from dataclasses import asdict
from typing import Any

import numpy as np

from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.models.posterior import Posterior
from bayesdecide.version import __version__


def summarise_decision(decision: BayesDecision) -> dict[str, Any]:
    """Return a decision's totals, regret table and diagnostics."""
    units, evidence = decision.to_frame(), decision.evidence
    regret = zip(decision.regret.index, decision.regret.to_dict("records"), strict=True)
    return {
        "version": __version__,
        "headline": decision.headline,
        "units": len(units),
        "actions": {str(action): int(n) for action, n in decision.counts.items()},
        "doses": decision.actions.describe().to_dict() if evidence.continuous else None,
        "baseline": decision.baseline,
        "loss": repr(decision.loss),
        "rule": str(decision.policy),
        "status": decision.policy.status,
        "gap": decision.policy.gap,
        "criterion": decision.criterion.measure if "criterion" in decision.regret else None,
        "limits": decision.limits.reset_index().to_dict("records"),
        "cost_of_simplicity": decision.cost_of_simplicity,
        "cost_of_caution": decision.cost_of_caution,
        "gain": decision.gain,
        "interval": decision.interval,
        "close_calls": int(units["close_call"].sum()),
        "unsupported": int((~units["supported"]).sum()),
        "regret": {str(rule): row for rule, row in regret},
        "regret_note": decision.regret_note,
        "diagnostics": [asdict(note) for note in decision.diagnostics],
        "model": summarise_posterior(evidence) if isinstance(evidence, Posterior) else None,
    }


def summarise_empirical(decision: EmpiricalDecision) -> dict[str, Any]:
    """Return the totals of a decision from logs."""
    return {
        "version": __version__,
        "headline": decision.headline,
        "units": len(decision.units),
        "actions": {str(action): int(n) for action, n in decision.counts.items()},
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
    constant = result.verdict == "deploy" and np.isscalar(result.recommended)
    targeting = result.over_simple_rule
    return {
        **{
            name: getattr(result, name)
            for name in ("verdict", "headline", "basis", "clusters", "value", "gain", "trial_size")
        },
        "interval": _finite_ends(result.interval),
        "baseline": result.baseline,
        "over_simple_rule": asdict(targeting) | {"interval": _finite_ends(targeting.interval)},
        "deploy_for_everyone": result.recommended if constant else None,
        "effective_rows": result.support.effective_rows,
        "extrapolated": result.support.extrapolated,
        "diagnostics": [asdict(note) for note in result.diagnostics],
    }


def _finite_ends(interval: tuple[float, float]) -> list[float | None]:
    return [end if np.isfinite(end) else None for end in interval]


def summarise_posterior(posterior: Posterior) -> dict[str, Any]:
    """Return what was fitted, and how."""
    trial = posterior.model.trial
    return {
        "outcome": trial.roles.outcome,
        "action": trial.roles.action,
        "features": [feature.name for feature in trial.described],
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
