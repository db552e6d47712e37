"""Each study as a section of a page."""

from collections.abc import Callable
from typing import Any

from bayesdecide.core.errors import InputError
from bayesdecide.core.text import listing, number, percent
from bayesdecide.reporting.parts import Columns, Image, Section, Table, Text
from bayesdecide.studies.implications import Implications
from bayesdecide.studies.information import InformationValue
from bayesdecide.studies.loss_sweep import LossSensitivity
from bayesdecide.studies.regret_curves import SamplingRegret
from bayesdecide.studies.sensitivity import Sensitivity

_MOST_ROWS = 14


def section_of(result: Any) -> Section:
    """Return a result's section."""
    if type(result) not in _SECTIONS:
        raise InputError(
            f"report takes a decision, a posterior or a study, not {type(result).__name__}."
        )
    return _SECTIONS[type(result)](result)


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


_SECTIONS: dict[type, Callable[[Any], Section]] = {
    Sensitivity: _priors,
    LossSensitivity: _losses,
    Implications: _implications,
    InformationValue: _information,
    SamplingRegret: _simulation,
}
