"""The report: one HTML file that needs nothing else to open."""

from collections.abc import Hashable, Iterable, Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from bayesdecide.decision.level import LevelDecision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.in_partitions import refuse_partitioned
from bayesdecide.errors import InputError
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.messages.text import count, listing, number, percent
from bayesdecide.models.posterior import Posterior
from bayesdecide.policies.forms import columns_of
from bayesdecide.reporting.checks import Checked, run_checks
from bayesdecide.reporting.decision_sections import decision_sections, units_section
from bayesdecide.reporting.parts import height_for, plot_url
from bayesdecide.reporting.plots.style import colour_of
from bayesdecide.reporting.profiles import by_action, profiles
from bayesdecide.reporting.sections import rule_parts, section_of
from bayesdecide.reporting.summary import summarise_decision, summarise_fit
from bayesdecide.reporting.words import DOSE_STRIDE, action_name, rule_names, shown_rules
from bayesdecide.runtime.atomic_writing import replacing
from bayesdecide.runtime.fingerprint import fingerprint
from bayesdecide.version import __version__

_MOST_ACTIONS = 12  # in the bar that shows the allocation
_PACKAGES = ("numpy", "numba", "pandas", "scipy")  # whose versions the page records


def report(
    result: object,
    path: str | PathLike[str],
    *,
    studies: Iterable[object] = (),
    checks: bool = True,
    by: Sequence[Hashable] | None = None,
    stands_for: str | None = None,
    manipulable: Sequence[Hashable] = (),
    units: bool = False,
    origin: str | None = None,
) -> Path:
    """Write a self-contained HTML report.

    Parameters
    ----------
    result
        Any `Decision`, a policy, a posterior, an evaluation or a study.
    path : path
        Where to write. An existing file is replaced only once the new one is complete.
    studies : list, optional
        Evaluations, curves and studies. Each adds a section, or takes the place of the same check.
    checks : bool
        Whether a decision's cheap checks are run: held-out rows, a sceptic's and an enthusiast's
        prior, costs, hidden confounding and the value of more data.
    by : list of str, optional
        The units' columns by which to show the allocation. By default, features with few values.
    stands_for : str, optional
        The real aim, for which the outcome stands in.
    manipulable : list of str, optional
        Features that people could change or misreport to get an action.
    units : bool
        Whether to list the first 1,000 units' own results. Otherwise the page has no unit's row.
    origin : str, optional
        The command or the script that made the result.

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import tempfile
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(trial, outcome="earnings", action="arm", features=["age"], progress=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = bd.report(posterior, f"{folder}/report.html").read_text(encoding="utf-8")
    >>> "<h1>How earnings responds to arm</h1>" in page
    True
    """
    refuse_partitioned(result)
    if not isinstance(studies, Checked):
        studies = list(studies)
    if isinstance(result, BayesDecision):
        template = "decision.html"
        context = _decision_context(result)
        from_draws = decision_sections(result, [by] if isinstance(by, str) else by)
        context |= _aim_context(result, stands_for, manipulable)
        checked = run_checks(result, studies, checks)
        studies = checked.results
        context["skipped"] = checked.skipped
        # Evaluations on held-out rows come first, before what the model says of itself.
        n_evaluations = sum(isinstance(study, LogsEvaluation) for study in studies)
        from_studies = [section_of(study) for study in studies]
        sections = [*from_studies[:n_evaluations], *from_draws, *from_studies[n_evaluations:]]
        if units:
            sections.append(units_section(result))
    else:
        sections = [section_of(study) for study in studies]
        template, context = _template_and_context(result)
    evaluations = (study for study in studies if isinstance(study, LogsEvaluation))
    page = (
        _environment()
        .get_template(template)
        .render(
            context,
            sections=sections,
            evaluation=next(evaluations, None),
            diagnostics=getattr(result, "diagnostics", ()),
            origin=origin,
            version=__version__,
            packages={name: version(name) for name in _PACKAGES},
        )
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return Path(path)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "number": number,
        "percent": percent,
        "count_of": count,
        "name": action_name,
    }
    return environment


def _template_and_context(result: object) -> tuple[str, dict[str, Any]]:
    """Return the page of any result but a decision from draws."""
    if isinstance(result, LevelDecision):
        plots = {kind: plot_url(result, kind) for kind in ("welfare", "outcome")}
        return "level.html", {"model": None, "level": result, "plots": plots}
    if isinstance(result, Posterior):
        return "posterior.html", _posterior_context(result)
    return "study.html", {"model": None, "main": section_of(result)}


def _decision_context(decision: BayesDecision) -> dict[str, Any]:
    evidence = decision.evidence
    rules = shown_rules(decision)
    model = _posterior_context(evidence) if isinstance(evidence, Posterior) else {"model": None}
    return {
        **model,
        "summary": summarise_decision(decision),
        "scenarios": not evidence.is_distribution,
        "rule": rule_parts(decision.policy),
        # The limits have a table among the rule's parts.
        "rule_notes": [note for note in decision.rule_notes if not note.startswith("Limit")],
        "allocation": _allocation(decision),
        "best_constant_rule": _best_constant_rule(decision),
        "rules": list(zip(rule_names(decision, rules), rules.to_dict("records"), strict=True)),
        "profiles": profiles(decision, by_action(decision)),
        "gain_plot": plot_url(decision, "gain"),
        "regret_plot": plot_url(decision, "regret", height_for(len(rules), margin=0.8)),
    }


def _allocation(decision: BayesDecision) -> list[tuple[Hashable, int, str]]:
    """Return the commonest actions, each with its number of units and its colour."""
    counts = decision.counts
    commonest = counts[counts > 0].sort_values(ascending=False, kind="stable").head(_MOST_ACTIONS)
    return [
        (action, n_units, colour_of(action, decision.evidence.actions))
        for action, n_units in zip(commonest.index.tolist(), commonest, strict=True)
    ]


def _best_constant_rule(decision: BayesDecision) -> tuple[Hashable, pd.Series]:
    """Return the best feasible action for everyone, and its row of the regret table."""
    actions = decision.evidence.actions
    rules = decision.regret.iloc[-len(actions) :]
    excess = np.where(rules.get("feasible", True), rules["excess"], np.inf)
    best = int(excess.argmin())
    return actions[best], rules.iloc[best]


def _aim_context(
    decision: BayesDecision, stands_for: str | None, manipulable: Sequence[Hashable]
) -> dict[str, Any]:
    """Return what the outcome is for, and which of the features that the rule reads could be gamed."""
    if isinstance(manipulable, str):
        manipulable = [manipulable]
    columns_read = _columns_read(decision)
    unknown = [name for name in manipulable if name not in decision.units.columns]
    if unknown:
        raise InputError(f"manipulable names {listing(unknown)}, which the units do not have.")
    return {
        "stands_for": stands_for,
        "columns_read": columns_read,
        "manipulable": manipulable,
        "manipulable_read": [name for name in columns_read if name in manipulable],
    }


def _columns_read(decision: BayesDecision) -> Sequence[Hashable]:
    """Return the columns in a readable rule, or else all the model's features."""
    form = getattr(decision.policy, "form", None)
    if form is not None:
        return columns_of(form)
    trial = decision.evidence.trial
    return [feature.name for feature in trial.covariates] if trial else []


def _posterior_context(posterior: Posterior) -> dict[str, Any]:
    table = posterior.to_frame()
    if posterior.continuous:
        table = table.iloc[::DOSE_STRIDE]
        outcome_plot = plot_url(posterior, "outcome")
    else:
        outcome_plot = plot_url(posterior, "outcome", height_for(len(table)))
    trial = posterior.trial
    return {
        "model": summarise_fit(posterior),
        "digest": fingerprint((trial.x, trial.arm, trial.y)),
        "outcomes": list(zip(table.index.tolist(), table.to_dict("records"), strict=True)),
        "outcome_plot": outcome_plot,
    }
