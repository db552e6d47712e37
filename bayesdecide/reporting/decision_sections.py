"""The sections that question a decision from its own draws: downside, close calls, groups and support."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bayesdecide.data.features import level_name
from bayesdecide.data.tables import column
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, number, percent
from bayesdecide.reporting.parts import Image, Section, Table, Text
from bayesdecide.reporting.profiles import LEAST_GROUP, profiles

_UNSURE, _TAIL = 0.7, 0.05
_FEW_LEVELS, _MOST_LEVELS, _MOST_COLUMNS, _MOST_ACTIONS = 6, 50, 3, 5


def scrutiny(decision: BayesDecision, by: Sequence[Hashable] | None) -> list[Section]:
    """Return those of the sections that the decision's evidence can fill."""
    units = decision.to_frame()
    found = [
        _downside(decision, units),
        _close_calls(decision, units),
        _groups(decision, units, by),
        _support(decision, units),
    ]
    return [section for section in found if section]


def _downside(decision: BayesDecision, units: pd.DataFrame) -> Section | None:
    gains = decision.gain_draws
    if not (
        decision.evidence.is_distribution and decision.evidence.knows_parameters and np.ptp(gains)
    ):
        return None
    worst = gains[gains <= np.quantile(gains, _TAIL)].mean()
    moved = units[units["action"] != decision.baseline]
    headline = (
        f"By the model, the chance that this does worse than {decision.baseline!r} for everyone "
        f"is {percent((gains < 0).mean())}. "
        f"In the worst {percent(_TAIL)} of draws it {'gains' if worst > 0 else 'loses'} "
        f"{number(abs(worst))} per unit."
    )
    own = (
        [
            Text(
                f"For {percent((moved['gain_low'] < 0).mean())} of the units that get another "
                "action, the 95% interval of their own gain includes a loss."
            )
        ]
        if len(moved)
        else []
    )
    return Section(
        "The downside",
        headline,
        [Image.of(decision, "downside", "Draws of the gain per unit", 2.2), *own],
    )


def _close_calls(decision: BayesDecision, units: pd.DataFrame) -> Section | None:
    if "chance_best" not in units:
        return None
    unsure = (units["chance_best"] < _UNSURE).to_numpy()
    headline = (
        f"For {percent(unsure.mean())} of units, the chance that the chosen action is their best "
        f"is under {percent(_UNSURE)}. "
        f"For {percent((units['chance_best'] >= 0.9).mean())} it is at least 90%. Another run of "
        "the sampler could choose "
        f"differently for {count(int(units['close_call'].sum()), 'unit')}."
    )
    table = profiles(decision, {"Close calls": unsure, "The others": ~unsure}).head(4)
    return Section(
        "Who is a close call",
        headline,
        [Table.of(table, "How they differ", {n: (n, str) for n in table})] * (not table.empty),
    )


def _groups(
    decision: BayesDecision, units: pd.DataFrame, by: Sequence[Hashable] | None
) -> Section | None:
    table, trial, rows = decision.units, decision.evidence.trial, {}
    if by is None:
        by = [
            f.name
            for f in (trial.described if trial else ())
            if 1 < table[f.name].nunique() <= _FEW_LEVELS
        ][:_MOST_COLUMNS]
    actions = (
        []
        if decision.evidence.continuous
        else [
            a
            for a in decision.counts.nlargest(_MOST_ACTIONS).index.tolist()
            if a != decision.baseline
        ]
    )
    for name in by:
        codes, levels = pd.factorize(column(table, name, "group"), sort=True, use_na_sentinel=False)
        if len(levels) > _MOST_LEVELS:
            raise InputError(
                f"{name!r} has {len(levels):,} values, and a report shows at most {_MOST_LEVELS} "
                "groups of a column."
            )
        for code, level in enumerate(levels):
            if len(own := units[codes == code]) >= LEAST_GROUP:
                rows[f"{name}: {'missing' if pd.isna(level) else level_name(level)}"] = [
                    len(own),
                    own["gain"].mean(),
                    *((own["action"] == a).mean() for a in actions),
                ]
    if not rows:
        return None
    columns = {"Units": number, "Gain per unit": number} | {
        f"Get {action!r}": percent for action in actions
    }
    frame = pd.DataFrame(rows.values(), list(rows), list(columns))
    headline = (
        "Groups are shown side by side so that unequal treatment is seen. Those with under "
        f"{LEAST_GROUP} units are left out."
    )
    return Section(
        "Allocation by group",
        headline,
        [Table.of(frame, "Group", {name: (name, write) for name, write in columns.items()})],
    )


def _support(decision: BayesDecision, units: pd.DataFrame) -> Section | None:
    if decision.evidence.trial is None:
        return None
    on_support = ("unsupported", "cost_of_caution")
    notes = [Text(note.message) for note in decision.diagnostics if note.code in on_support]
    headline = (
        f"For {count(int((~units['supported']).sum()), 'unit')}, the data do not support every action."
        if notes
        else "No unit lies far outside the fitted rows, or where an action was clearly never taken."
    )
    return Section("Where the evidence stops", headline, [*notes])
