"""The report: one HTML file that needs nothing else to open."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from bayesdecide.core.files import replacing
from bayesdecide.core.text import count, number, percent
from bayesdecide.core.version import __version__
from bayesdecide.decision.evaluation import Evaluation
from bayesdecide.decision.level import LevelDecision
from bayesdecide.decision.result import Decision
from bayesdecide.models.posterior import Posterior
from bayesdecide.reporting.parts import Image
from bayesdecide.reporting.plots.style import colour_of
from bayesdecide.reporting.profiles import profiles
from bayesdecide.reporting.sections import rule_parts, section_of
from bayesdecide.reporting.summary import summarise_decision, summarise_posterior
from bayesdecide.reporting.words import action_name, rule_names, shown_rules

_SURE = 0.9


def report(result: Any, path: str | PathLike[str], *, studies: Iterable[Any] = ()) -> Path:
    """Write a self-contained HTML report. It holds summaries, and no unit's own row.

    Parameters
    ----------
    result
        A decision, a posterior or a study.
    path : path
        Where to write. An existing file is replaced only once the new one is complete.
    studies : list, optional
        Evaluations, curves and studies, each of which adds a section.

    Returns
    -------
    pathlib.Path
    """
    if isinstance(result, Decision):
        template, context = "decision.html", _decision_context(result)
    elif isinstance(result, LevelDecision):
        plots = {kind: _image(result, kind, 3.0) for kind in ("welfare", "outcome")}
        template, context = "level.html", {"model": None, "level": result, "plots": plots}
    elif isinstance(result, Posterior):
        template, context = "posterior.html", _posterior_context(result)
    else:
        template, context = "study.html", {"model": None, "main": section_of(result)}
    studies = list(studies)
    context["sections"] = [section_of(study) for study in studies]
    context["verdict"] = next((each for each in studies if isinstance(each, Evaluation)), None)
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


def _decision_context(decision: Decision) -> dict[str, Any]:
    evidence, rules, units = decision.evidence, shown_rules(decision), decision.to_frame()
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
        "sure": (units["chance_best"] >= _SURE).mean() if "chance_best" in units else None,
        "profiles": profiles(decision),
        "gain_plot": _image(decision, "gain", 3.0),
        "regret_plot": _image(decision, "regret", 0.8 + 0.3 * len(rules)),
    }


def _posterior_context(posterior: Posterior) -> dict[str, Any]:
    table = posterior.to_frame().iloc[:: 8 if posterior.continuous else 1]
    return {
        "model": summarise_posterior(posterior),
        "outcomes": list(zip(table.index.tolist(), table.to_dict("records"), strict=True)),
        "outcome_plot": _image(
            posterior, "outcome", 3.0 if posterior.continuous else 0.9 + 0.3 * len(table)
        ),
    }


def _image(result: Any, kind: str, height: float) -> str:
    return Image.of(result, kind, "", height).source
