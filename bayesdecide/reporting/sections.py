"""Any result as a section of a page. Those of studies are written in `study_sections`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.decision.criteria_comparison import CriteriaComparison
from bayesdecide.decision.curve import GainCurve
from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bounds import BoundsDecision
from bayesdecide.decision.results.empirical import IN_SAMPLE, EmpiricalDecision
from bayesdecide.decision.results.network import NetworkDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.confounding import ConfoundingBounds
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.evaluation.network import NetworkEvaluation
from bayesdecide.messages.text import number, percent
from bayesdecide.networks.posterior import NetworkPosterior
from bayesdecide.offpolicy.balance import Balance
from bayesdecide.offpolicy.overlap import Overlap
from bayesdecide.offpolicy.replay import Replay
from bayesdecide.offpolicy.targeting import Targeting
from bayesdecide.online.learner import Learner
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.reporting import study_sections
from bayesdecide.reporting.parts import Columns, Image, Part, Section, Table, Text, height_for
from bayesdecide.reporting.profiles import LEAST_GROUP
from bayesdecide.reporting.words import evaluated_name
from bayesdecide.studies.implications import Implications
from bayesdecide.studies.information import InformationValue
from bayesdecide.studies.loss_sweep import LossSensitivity
from bayesdecide.studies.regret_curves import SamplingRegret
from bayesdecide.studies.sensitivity import Sensitivity

_MOST_SHARE_COLUMNS = 6  # in a comparison of criteria, so that its table fits the page


def section_of(result: object) -> Section:
    """Return a result's section."""
    for result_type in type(result).__mro__:
        if result_type in _SECTIONS:
            return _SECTIONS[result_type](result)
    raise InputError(
        f"report takes a decision, a policy, a posterior or a study, not {type(result).__name__}."
    )


def rule_parts(policy: Policy) -> list[Part]:
    """Return a rule's words, its diagram if it has one, and its limits."""
    parts: list[Part] = [Text(str(policy), "rule")]
    n_leaves = len(policy.to_frame()) if isinstance(policy, ReadablePolicy) else 0
    if n_leaves > 1:
        height = height_for(n_leaves, row=0.55, margin=0.4)
        parts.append(Image.of(policy, "rule", "The rule as a diagram", height))
    if policy.constraints:
        columns = {"use": ("Used", number), "limit": ("Limit", number), "price": ("Price", number)}
        note = "A price is what one more place, or one more unit of money, would gain in all."
        parts += [Table.of(policy.limits, "Constraint", columns), Text(note, "note")]
    return parts


def _policy(policy: Policy) -> Section:
    return Section(title="The rule", headline=policy.status_in_words, parts=rule_parts(policy))


def _gain_curve(curve: GainCurve) -> Section:
    note = "The model's own figures, with 95% bands, if any unit may get any action."
    return Section(
        title="What would another budget buy?",
        headline=curve.headline,
        parts=[Image.of(curve, "gain", "Gain against budget"), Text(note, "note")],
    )


def _rule_and_status(decision: Decision) -> list[Part]:
    return [*rule_parts(decision.policy), Text(decision.policy.status_in_words)]


def _empirical_decision(decision: EmpiricalDecision) -> Section:
    return Section(
        title="The rule that did best in the logs",
        headline=f"{decision.headline} {IN_SAMPLE}",
        parts=_rule_and_status(decision),
        diagnostics=decision.diagnostics,
    )


def _with_interval(table: pd.DataFrame) -> pd.DataFrame:
    ends = zip(table["gain_low"], table["gain_high"], strict=True)
    return table.assign(interval=[_interval_in_words(low, high) for low, high in ends])


def _interval_in_words(low: float, high: float) -> str | None:
    if not low < high:
        return None
    if np.isfinite(low):
        return f"{number(low)} to {number(high)}"
    return f"at most {number(high)}" if np.isfinite(high) else "unbounded"


def _evaluation(evaluation: LogsEvaluation) -> Section:
    table = _with_interval(evaluation.to_frame()).rename(index=evaluated_name)
    gain_columns: Columns = {"gain": ("Gain", number), "interval": ("95% interval", str)}
    rule_columns = {"value": ("Value", number), **gain_columns, "claimed": ("Claimed", number)}
    parts: list[Part] = [
        Image.of(evaluation, "gain", "Each rule's gain over the baseline", height_for(len(table))),
        Table.of(table, "Rule", rule_columns),
        Text(evaluation.note, "note"),
        Text(evaluation.support.headline),
    ]
    if evaluation.has_leaves:
        leaves = evaluation.by_leaf()
        shown = _with_interval(leaves[leaves["rows"] >= LEAST_GROUP])
        leaf_columns: Columns = {
            "action": ("Action", str),
            "share": ("Units", percent),
            **gain_columns,
        }
        parts.append(Table.of(shown, "Leaf", leaf_columns))
    if evaluation.targeting is not None:
        parts.append(Text(evaluation.targeting.headline))
        parts.append(Image.of(evaluation, "qini", "Gain by the share treated"))
    return Section(
        title="What the logs say of the rule",
        headline=evaluation.headline,
        parts=parts,
        diagnostics=evaluation.diagnostics,
    )


def _bounds_decision(decision: BoundsDecision) -> Section:
    columns: Columns = {
        "risk": ("Worst loss", number),
        "regret": ("Worst regret", number),
        "interval": ("Range of the gain", str),
    }
    table = Table.of(_with_interval(decision.regret).rename(index=evaluated_name), "Rule", columns)
    image = Image.of(decision, "gain", "The range of each rule's gain", height_for(len(table.rows)))
    return Section(
        title="The decision within bounds",
        headline=decision.headline,
        parts=[*_rule_and_status(decision), image, table],
        diagnostics=decision.diagnostics,
    )


def _criteria_comparison(comparison: CriteriaComparison) -> Section:
    values = comparison.values
    table = comparison.to_frame().iloc[:, : len(values) + _MOST_SHARE_COLUMNS]
    columns = {name: (name, number if name in values else percent) for name in table}
    image = Image.of(comparison, "values", "Each choice under each criterion")
    return Section(
        title="Would another criterion change it?",
        headline=comparison.headline,
        parts=[image, Table.of(table, "Chosen by", columns)],
    )


def _network_decision(decision: NetworkDecision) -> Section:
    columns = {"risk": ("Expected loss", number), "excess": ("Beyond the rule's", number)}
    table = Table.of(decision.regret.rename(index=evaluated_name), "Rule", columns)
    image = Image.of(decision, "regret", "What other rules would lose", height_for(len(table.rows)))
    return Section(
        title="The decision on the network",
        headline=decision.headline,
        parts=[*_rule_and_status(decision), image, table],
        diagnostics=decision.diagnostics,
    )


def _one_plot(title: str, plot_kind: str) -> Callable[[Any], Section]:
    """Return the writer of a section that has only a result's headline and one of its plots."""

    def section(result: Any) -> Section:
        return Section(
            title=title,
            headline=result.headline,
            parts=[Image.of(result, plot_kind, title)],
            diagnostics=getattr(result, "diagnostics", ()),
        )

    return section


_SECTIONS: dict[type, Callable[[Any], Section]] = {
    EmpiricalDecision: _empirical_decision,
    LogsEvaluation: _evaluation,
    Targeting: _one_plot("Do those ranked first gain more?", "qini"),
    Balance: _one_plot("Are the actions' groups alike?", "balance"),
    Overlap: _one_plot("Do the logs cover the rule?", "support"),
    Replay: _one_plot("How the learner did", "value"),
    BoundsDecision: _bounds_decision,
    CriteriaComparison: _criteria_comparison,
    ConfoundingBounds: _one_plot("Could hidden confounding explain the gain?", "gain"),
    NetworkDecision: _network_decision,
    NetworkPosterior: _one_plot("How far does the action spill over?", "response"),
    NetworkEvaluation: _one_plot("What the experiment says of the rule", "gain"),
    Learner: _one_plot("How the learner did", "regret"),
    Policy: _policy,
    GainCurve: _gain_curve,
    Sensitivity: study_sections.prior_sensitivity_section,
    LossSensitivity: study_sections.loss_sensitivity_section,
    Implications: study_sections.implications_section,
    InformationValue: study_sections.information_section,
    SamplingRegret: study_sections.sampling_regret_section,
}
