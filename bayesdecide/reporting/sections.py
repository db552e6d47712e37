"""Each study as a section of a page."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.decision.criteria_comparison import CriteriaComparison
from bayesdecide.decision.curve import GainCurve
from bayesdecide.decision.results.bounds import BoundsDecision
from bayesdecide.decision.results.empirical import IN_SAMPLE, EmpiricalDecision
from bayesdecide.decision.results.network import NetworkDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.confounding import ConfoundingBounds
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.evaluation.network import NetworkEvaluation
from bayesdecide.messages.text import listing, number, percent
from bayesdecide.networks.posterior import NetworkPosterior
from bayesdecide.offpolicy.balance import Balance
from bayesdecide.offpolicy.overlap import Overlap
from bayesdecide.offpolicy.replay import Replay
from bayesdecide.offpolicy.targeting import Targeting
from bayesdecide.online.learner import Learner
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.reporting.parts import Columns, Image, Section, Table, Text
from bayesdecide.reporting.words import evaluated_name
from bayesdecide.studies.implications import Implications
from bayesdecide.studies.information import InformationValue
from bayesdecide.studies.loss_sweep import LossSensitivity
from bayesdecide.studies.regret_curves import SamplingRegret
from bayesdecide.studies.sensitivity import Sensitivity

_MOST_ROWS = 14
_LEAST_SHOWN = 10  # a summary of fewer rows would come close to showing people's own values


def section_of(result: Any) -> Section:
    """Return a result's section."""
    make = next((_SECTIONS[kind] for kind in type(result).__mro__ if kind in _SECTIONS), None)
    if make is None:
        raise InputError(
            f"report takes a decision, a policy, a posterior or a study, not {type(result).__name__}."
        )
    return make(result)


def _alternatives(study: Sensitivity) -> list[Any]:
    shown, total = study.largest(_MOST_ROWS), len(study.to_frame())
    columns = {
        "changed": ("Units that switch", percent),
        "beyond_noise": ("Beyond noise", percent),
        "excess": ("Loss from keeping", number),
        "gain": ("Gain that is left", number),
        "tipping_point": ("Tipping point", percent),
    }
    note = (
        f"The {len(shown)} costliest of {total} alternatives. "
        * (total > len(shown))
        + "Amounts are per unit, if the alternative is right. The tipping point is how much of one's "
        "belief it needs before 5% of units switch."
    )
    who = [
        Text(f"Under {name}, of those who switch, {text}.")
        for name, text in shown["who"].items()
        if text
    ]
    return [Table.of(shown, "Alternative", columns), Text(note, "note"), *who[:3]]


def _priors(study: Sensitivity) -> Section:
    shown = study.largest(_MOST_ROWS)
    image = Image.of(study, "changed", "Units that switch, by alternative", 0.9 + 0.25 * len(shown))
    stated = [Text(f"{name}: {text}.", "note") for name, text in shown["assumes"].items() if text]
    parts = [image, *_alternatives(study), *stated]
    return Section(
        "Would another prior change the decision?", study.headline, parts, study.diagnostics
    )


def _losses(study: LossSensitivity) -> Section:
    columns = {
        "now": ("Assumed", number),
        "break_even": ("Breaks even at", number),
        "tips_below": ("5% switch below", number),
        "tips_above": ("5% switch above", number),
    }
    parts: list[Any] = [Image.of(study, "gain", "The gain as each number in the loss moves")]
    parts += [Table.of(study.break_even, "Number", columns)] * (not study.break_even.empty)
    title = "Would other costs or values change it?"
    return Section(title, study.headline, parts + _alternatives(study), study.diagnostics)


def _implications(study: Implications) -> Section:
    table = study.to_frame()
    for name in ("effect", "unit", "outcome"):
        ends = zip(table[f"{name}_low"], table[f"{name}_high"], strict=True)
        table[name] = [
            f"{number(low)} to {number(high)}" if low < high else None for low, high in ends
        ]
    columns: Columns = {
        "effect": ("Average effect", str),
        "unit": ("One unit's effect", str),
        "outcome": ("One unit's outcome", str),
        "share": ("Would get it", percent),
        "share_decided": ("Get it now", percent),
    }
    parts: list[Any] = [
        Image.of(study, "effect", "The average effect before and after the data"),
        Table.of(table.iloc[:: 1 + len(table) // _MOST_ROWS], "Action", columns),
        Text("Ranges hold 90% of the prior.", "note"),
    ]
    return Section("What the prior assumes", study.headline, parts, study.diagnostics)


def _information(study: InformationValue) -> Section:
    columns = {
        "value": ("Value per unit", number),
        "total": ("For everyone", number),
        "cost": ("Cost", number),
        "net": ("Net", number),
    }
    note = (
        "These values are the model's own. A trial's cost includes what its participants forgo by "
        "being assigned at random."
    )
    parts: list[Any] = [
        Image.of(study, "trials", "The value of a trial by its size"),
        Table.of(study.to_frame(), "Information", columns),
        Text(note, "note"),
    ]
    return Section("Is more data worth having?", study.headline, parts)


def _simulation(study: SamplingRegret) -> Section:
    summary, table = study.summary, study.to_frame()
    totals = {
        "average_regret": ("Average regret", number),
        "average_error": ("Its error", number),
        "maximum_regret": ("Maximum regret", number),
        "worst_truth": (
            "Under the truth",
            lambda truth: number(truth) if isinstance(truth, float) else str(truth),
        ),
        "dominated_by": ("Dominated by", lambda names: listing(names) or "–"),
    }
    each = {
        "regret": ("Regret", number),
        "excess": ("Excess over the first", number),
        "claimed_excess": ("As it claimed", number),
        "chance_harm": ("Chance of harm", percent),
        "wrongly_moved": ("Wrongly moved", percent),
        "wrongly_kept": ("Wrongly kept", percent),
    }
    parts: list[Any] = [Image.of(study, "truth", "Each procedure's regret under each truth")]
    if len(summary.index.unique("size")) > 1:
        parts.append(Image.of(study, "size", "Each procedure's regret by the trial's size"))
    parts.append(Table.of(summary, "Procedure, size", totals))
    parts += [Table.of(table, "Procedure, size, truth", each)] * (len(table) <= 2 * _MOST_ROWS)
    note = (
        "This is simulation: each decision is scored by a fixed truth, not by the model that made it. "
        "It holds only for the truths tried. Bars and bands are two Monte Carlo errors."
    )
    parts.append(Text(note, "note"))
    return Section(
        "How the procedures fare in repeated trials", study.headline, parts, study.diagnostics
    )


def rule_parts(policy: Policy) -> list[Any]:
    """Return a rule's words, its diagram if it has one, and its limits."""
    parts: list[Any] = [Text(str(policy), "rule")]
    if isinstance(policy, ReadablePolicy) and len(policy.to_frame()) > 1:
        parts.append(
            Image.of(policy, "rule", "The rule as a diagram", 0.4 + 0.55 * len(policy.to_frame()))
        )
    if policy.constraints:
        columns = {"use": ("Used", number), "limit": ("Limit", number), "price": ("Price", number)}
        note = "A price is what one more place, or one more unit of money, would gain in all."
        parts += [Table.of(policy.limits, "Constraint", columns), Text(note, "note")]
    return parts


def _policy(policy: Policy) -> Section:
    return Section("The rule", policy.standing, rule_parts(policy))


def _curve(curve: GainCurve) -> Section:
    note = "The model's own figures, with 95% bands, if any unit may get any action."
    parts: list[Any] = [Image.of(curve, "gain", "Gain against budget"), Text(note, "note")]
    return Section("What would another budget buy?", curve.headline, parts)


def _empirical(decision: EmpiricalDecision) -> Section:
    parts = [*rule_parts(decision.policy), Text(decision.policy.standing)]
    return Section(
        "The rule that did best in the logs",
        f"{decision.headline} {IN_SAMPLE}",
        parts,
        decision.diagnostics,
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


def _evaluation(result: LogsEvaluation) -> Section:
    table = _with_interval(result.to_frame()).rename(index=evaluated_name)
    gains: Columns = {"gain": ("Gain", number), "interval": ("95% interval", str)}
    parts: list[Any] = [
        Image.of(result, "gain", "Each rule's gain over the baseline", 0.9 + 0.3 * len(table)),
        Table.of(
            table, "Rule", {"value": ("Value", number), **gains, "claimed": ("Claimed", number)}
        ),
        Text(result.note, "note"),
        Text(result.support.headline),
    ]
    if result.has_leaves:
        leaves = result.by_leaf()
        shown = _with_interval(leaves[leaves["rows"] >= _LEAST_SHOWN])
        parts.append(
            Table.of(
                shown, "Leaf", {"action": ("Action", str), "share": ("Units", percent), **gains}
            )
        )
    if result.targeting is not None:
        parts += [
            Text(result.targeting.headline),
            Image.of(result, "qini", "Gain by the share treated"),
        ]
    return Section("What the logs say of the rule", result.headline, parts, result.diagnostics)


def _bounded(decision: BoundsDecision) -> Section:
    columns: dict[str, Any] = {
        "risk": ("Worst loss", number),
        "regret": ("Worst regret", number),
        "interval": ("Range of the gain", str),
    }
    table = Table.of(_with_interval(decision.regret).rename(index=evaluated_name), "Rule", columns)
    image = Image.of(decision, "gain", "The range of each rule's gain", 0.9 + 0.3 * len(table.rows))
    parts = [*rule_parts(decision.policy), Text(decision.policy.standing), image, table]
    return Section("The decision within bounds", decision.headline, parts, decision.diagnostics)


def _contrast(contrast: CriteriaComparison) -> Section:
    table, values = contrast.to_frame().iloc[:, : len(contrast.values) + 6], contrast.values
    columns = {name: (name, number if name in values else percent) for name in table}
    parts: list[Any] = [
        Image.of(contrast, "values", "Each choice under each criterion"),
        Table.of(table, "Chosen by", columns),
    ]
    return Section("Would another criterion change it?", contrast.headline, parts)


def _networked(decision: NetworkDecision) -> Section:
    columns = {"risk": ("Expected loss", number), "excess": ("Beyond the rule's", number)}
    table = Table.of(decision.regret.rename(index=evaluated_name), "Rule", columns)
    image = Image.of(decision, "regret", "What other rules would lose", 0.9 + 0.3 * len(table.rows))
    parts = [*rule_parts(decision.policy), Text(decision.policy.standing), image, table]
    return Section("The decision on the network", decision.headline, parts, decision.diagnostics)


def _plotted(title: str, kind: str) -> Callable[[Any], Section]:
    return lambda result: Section(
        title, result.headline, [Image.of(result, kind, title)], getattr(result, "diagnostics", ())
    )


_SECTIONS: dict[type, Callable[[Any], Section]] = {
    EmpiricalDecision: _empirical,
    LogsEvaluation: _evaluation,
    Targeting: _plotted("Do those ranked first gain more?", "qini"),
    Balance: _plotted("Are the actions' groups alike?", "balance"),
    Overlap: _plotted("Do the logs cover the rule?", "support"),
    Replay: _plotted("How the learner did", "value"),
    BoundsDecision: _bounded,
    CriteriaComparison: _contrast,
    ConfoundingBounds: _plotted("Could hidden confounding explain the gain?", "gain"),
    NetworkDecision: _networked,
    NetworkPosterior: _plotted("How far does the action spill over?", "response"),
    NetworkEvaluation: _plotted("What the experiment says of the rule", "gain"),
    Learner: _plotted("How the learner did", "regret"),
    Policy: _policy,
    GainCurve: _curve,
    Sensitivity: _priors,
    LossSensitivity: _losses,
    Implications: _implications,
    InformationValue: _information,
    SamplingRegret: _simulation,
}
