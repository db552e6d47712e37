"""The report: one HTML file that needs nothing else to open."""

from collections.abc import Hashable, Iterable, Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from bayesdecide.decision.level import LevelDecision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.messages.text import count, listing, number, percent
from bayesdecide.models.posterior import Posterior
from bayesdecide.policies.forms import columns_of
from bayesdecide.reporting.checks import Checked, run_checks
from bayesdecide.reporting.parts import Image, Section, Table
from bayesdecide.reporting.plots.style import colour_of
from bayesdecide.reporting.profiles import by_action, profiles
from bayesdecide.reporting.scrutiny import scrutiny
from bayesdecide.reporting.sections import rule_parts, section_of
from bayesdecide.reporting.summary import summarise_decision, summarise_posterior
from bayesdecide.reporting.words import action_name, rule_names, shown_rules
from bayesdecide.runtime.atomic_writing import replacing
from bayesdecide.runtime.fingerprint import fingerprint
from bayesdecide.version import __version__

_MOST_LISTED = 1000


def report(
    result: Any,
    path: str | PathLike[str],
    *,
    studies: Iterable[Any] = (),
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
        A decision, a posterior or a study.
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
    """
    studies = studies if isinstance(studies, Checked) else list(studies)
    if isinstance(result, BayesDecision):
        template, context = "decision.html", _decision_context(result)
        questions = scrutiny(result, [by] if isinstance(by, str) else by)
        context |= _stakes(
            result, stands_for, [manipulable] if isinstance(manipulable, str) else manipulable
        )
        studies, context["skipped"] = run_checks(result, studies, checks)
        sections = list(map(section_of, studies))
        held_out = sum(isinstance(own, LogsEvaluation) for own in studies)
        sections[held_out:held_out] = questions
        sections += [_listed(result)] if units else []
    else:
        sections = list(map(section_of, studies))
        if isinstance(result, LevelDecision):
            plots = {kind: _image(result, kind, 3.0) for kind in ("welfare", "outcome")}
            template, context = "level.html", {"model": None, "level": result, "plots": plots}
        elif isinstance(result, Posterior):
            template, context = "posterior.html", _posterior_context(result)
        else:
            template, context = "study.html", {"model": None, "main": section_of(result)}
    context |= {
        "sections": sections,
        "origin": origin,
        "packages": {name: version(name) for name in ("numpy", "numba", "pandas", "scipy")},
    }
    context["verdict"] = next((each for each in studies if isinstance(each, LogsEvaluation)), None)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "number": number,
        "percent": percent,
        "count_of": count,
        "name": action_name,
    }
    page = environment.get_template(template).render(
        context, version=__version__, diagnostics=getattr(result, "diagnostics", ())
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return Path(path)


def _decision_context(decision: BayesDecision) -> dict[str, Any]:
    evidence, rules = decision.evidence, shown_rules(decision)
    counts = decision.counts
    given = counts[counts > 0].sort_values(ascending=False, kind="stable").head(12)
    fixed = decision.regret.iloc[-len(counts) :]
    best_fixed = int(np.where(fixed.get("feasible", True), fixed["excess"], np.inf).argmin())
    return {
        **(_posterior_context(evidence) if isinstance(evidence, Posterior) else {"model": None}),
        "summary": summarise_decision(decision),
        "scenarios": not evidence.is_distribution,
        "rule": rule_parts(decision.policy),
        "rule_notes": [note for note in decision.rule_notes if not note.startswith("Limit")],
        "allocation": [
            (action, n, colour_of(action, evidence.actions))
            for action, n in zip(given.index.tolist(), given, strict=True)
        ],
        "best_fixed": (evidence.actions[best_fixed], fixed.iloc[best_fixed]),
        "rules": list(zip(rule_names(decision, rules), rules.to_dict("records"), strict=True)),
        "profiles": profiles(decision, by_action(decision)),
        "gain_plot": _image(decision, "gain", 3.0),
        "regret_plot": _image(decision, "regret", 0.8 + 0.3 * len(rules)),
    }


def _stakes(
    decision: BayesDecision, stands_for: str | None, manipulable: Sequence[Hashable]
) -> dict[str, Any]:
    """Return what the outcome is for, and which of the features that the rule reads could be gamed."""
    trial, form = decision.evidence.trial, getattr(decision.policy, "form", None)
    read = (
        columns_of(form) if form is not None else [f.name for f in trial.described] if trial else []
    )
    if unknown := [name for name in manipulable if name not in decision.units.columns]:
        raise InputError(f"manipulable names {listing(unknown)}, which the units do not have.")
    return {
        "stands_for": stands_for,
        "read": read,
        "declared": bool(manipulable),
        "gamed": [name for name in read if name in manipulable],
    }


def _listed(decision: BayesDecision) -> Section:
    table = decision.to_frame().head(_MOST_LISTED).rename(index=str)
    columns: dict[str, Any] = {
        "action": ("Action", action_name),
        "gain": ("Gain", number),
        "chance_best": ("Chance it is best", percent),
        "support_note": ("Support", str),
    }
    return Section(
        "The units",
        f"{len(table):,} of {count(len(decision.units), 'unit')}.",
        [Table.of(table, "Unit", columns)],
    )


def _posterior_context(posterior: Posterior) -> dict[str, Any]:
    table = posterior.to_frame().iloc[:: 8 if posterior.continuous else 1]
    return {
        "model": summarise_posterior(posterior),
        "digest": fingerprint((posterior.trial.x, posterior.trial.arm, posterior.trial.y)),
        "outcomes": list(zip(table.index.tolist(), table.to_dict("records"), strict=True)),
        "outcome_plot": _image(
            posterior, "outcome", 3.0 if posterior.continuous else 0.9 + 0.3 * len(table)
        ),
    }


def _image(result: Any, kind: str, height: float) -> str:
    return Image.of(result, kind, "", height).source
