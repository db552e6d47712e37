"""Each kind of study as a section of a page."""

from collections.abc import Hashable

from bayesdecide.messages.text import listing, number, percent
from bayesdecide.reporting.parts import Columns, Image, Part, Section, Table, Text, height_for
from bayesdecide.studies.implications import Implications
from bayesdecide.studies.information import InformationValue
from bayesdecide.studies.loss_sweep import LossSensitivity
from bayesdecide.studies.regret_curves import SamplingRegret
from bayesdecide.studies.sensitivity import Sensitivity

# Limits that keep a section short.
_MOST_ROWS = 14
_MOST_DESCRIBED = 3  # alternatives whose switching units are described


def prior_sensitivity_section(study: Sensitivity) -> Section:
    """Show who switches under each prior, and what that prior assumes."""
    shown = study.largest(_MOST_ROWS)
    height = height_for(len(shown), row=0.25)
    image = Image.of(study, "changed", "Units that switch, by alternative", height)
    assumptions = [
        Text(f"{name}: {text}.", "note") for name, text in shown["assumes"].items() if text
    ]
    return Section(
        title="Would another prior change the decision?",
        headline=study.headline,
        parts=[image, *_alternatives(study), *assumptions],
        diagnostics=study.diagnostics,
    )


def loss_sensitivity_section(study: LossSensitivity) -> Section:
    """Show where each number in the loss breaks even, and who switches under each loss."""
    columns = {
        "now": ("Assumed", number),
        "break_even": ("Breaks even at", number),
        "tips_below": ("5% switch below", number),
        "tips_above": ("5% switch above", number),
    }
    parts: list[Part] = [Image.of(study, "gain", "The gain as each number in the loss moves")]
    if not study.break_even.empty:
        parts.append(Table.of(study.break_even, "Number", columns))
    return Section(
        title="Would other costs or values change it?",
        headline=study.headline,
        parts=parts + _alternatives(study),
        diagnostics=study.diagnostics,
    )


def implications_section(study: Implications) -> Section:
    """Show the effects and the outcomes that a prior allows."""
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
    parts: list[Part] = [
        Image.of(study, "effect", "The average effect before and after the data"),
        Table.of(table.iloc[:: 1 + len(table) // _MOST_ROWS], "Action", columns),
        Text("Ranges hold 90% of the prior.", "note"),
    ]
    return Section(
        title="What the prior assumes",
        headline=study.headline,
        parts=parts,
        diagnostics=study.diagnostics,
    )


def information_section(study: InformationValue) -> Section:
    """Show what each source of information is worth."""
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
    parts: list[Part] = [
        Image.of(study, "trials", "The value of a trial by its size"),
        Table.of(study.to_frame(), "Information", columns),
        Text(note, "note"),
    ]
    return Section(title="Is more data worth having?", headline=study.headline, parts=parts)


def sampling_regret_section(study: SamplingRegret) -> Section:
    """Show each procedure's regret over the truths, and under each if there are few."""
    summary = study.summary
    table = study.to_frame()
    summary_columns: Columns = {
        "average_regret": ("Average regret", number),
        "average_error": ("Its error", number),
        "maximum_regret": ("Maximum regret", number),
        "worst_truth": ("Under the truth", _truth_name),
        "dominated_by": ("Dominated by", lambda names: listing(names) or "–"),
    }
    truth_columns = {
        "regret": ("Regret", number),
        "excess": ("Excess over the first", number),
        "claimed_excess": ("As it claimed", number),
        "chance_harm": ("Chance of harm", percent),
        "wrongly_moved": ("Wrongly moved", percent),
        "wrongly_kept": ("Wrongly kept", percent),
    }
    parts: list[Part] = [Image.of(study, "truth", "Each procedure's regret under each truth")]
    if len(summary.index.unique("size")) > 1:
        parts.append(Image.of(study, "size", "Each procedure's regret by the trial's size"))
    parts.append(Table.of(summary, "Procedure, size", summary_columns))
    if len(table) <= 2 * _MOST_ROWS:
        parts.append(Table.of(table, "Procedure, size, truth", truth_columns))
    note = (
        "This is simulation: each decision is scored by a fixed truth, not by the model that made it. "
        "It holds only for the truths tried. Bars and bands are two Monte Carlo errors."
    )
    parts.append(Text(note, "note"))
    return Section(
        title="How the procedures fare in repeated trials",
        headline=study.headline,
        parts=parts,
        diagnostics=study.diagnostics,
    )


def _truth_name(truth: Hashable) -> str:
    return number(truth) if isinstance(truth, float) else str(truth)


def _alternatives(study: Sensitivity) -> list[Part]:
    """Return a table of the costliest alternatives, and sentences on who switches."""
    shown = study.largest(_MOST_ROWS)
    n_alternatives = len(study.to_frame())
    columns = {
        "changed": ("Units that switch", percent),
        "beyond_noise": ("Beyond noise", percent),
        "excess": ("Loss from keeping", number),
        "gain": ("Gain that is left", number),
        "tipping_point": ("Tipping point", percent),
    }
    note = (
        "Amounts are per unit, if the alternative is right. The tipping point is how much of one's "
        "belief it needs before 5% of units switch."
    )
    if n_alternatives > len(shown):
        note = f"The {len(shown)} costliest of {n_alternatives} alternatives. {note}"
    who = [
        Text(f"Under {name}, of those who switch, {text}.")
        for name, text in shown["who"].items()
        if text
    ]
    return [Table.of(shown, "Alternative", columns), Text(note, "note"), *who[:_MOST_DESCRIBED]]
