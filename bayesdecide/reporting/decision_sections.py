"""The sections that come from a decision's own draws: downside, close calls, groups, support and units."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from bayesdecide.data.features import level_name
from bayesdecide.data.tables import column
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, number, percent
from bayesdecide.reporting.parts import Columns, Image, Part, Section, Table, Text
from bayesdecide.reporting.profiles import LEAST_GROUP, profiles
from bayesdecide.reporting.words import action_name

_WORST_SHARE = 0.05  # of the draws, whose mean gain is reported
# Probabilities that a unit's action is its best, below which it is unsure and from which it is sure.
_UNSURE = 0.7
_SURE = 0.9
# Limits that keep the page short.
_MOST_DIFFERENCES = 4
_MOST_DEFAULT_COLUMNS = 3
_MOST_DEFAULT_LEVELS = 6
_MOST_LEVELS = 50
_MOST_ACTIONS = 5
_MOST_UNITS = 1000


def decision_sections(decision: BayesDecision, by: Sequence[Hashable] | None) -> list[Section]:
    """Return those of the sections that the decision's evidence can fill."""
    per_unit = decision.to_frame()
    sections = [
        _downside(decision, per_unit),
        _close_calls(decision, per_unit),
        _groups(decision, per_unit, _default_columns(decision) if by is None else by),
        _support(decision, per_unit),
    ]
    return [section for section in sections if section is not None]


def units_section(decision: BayesDecision) -> Section:
    """Return the section that lists the first units' own results."""
    table = decision.to_frame().head(_MOST_UNITS).rename(index=str)
    columns: Columns = {
        "action": ("Action", action_name),
        "gain": ("Gain", number),
        "chance_best": ("Chance it is best", percent),
        "support_note": ("Support", str),
    }
    return Section(
        title="The units",
        headline=f"{len(table):,} of {count(len(decision.units), 'unit')}.",
        parts=[Table.of(table, "Unit", columns)],
    )


def _downside(decision: BayesDecision, per_unit: pd.DataFrame) -> Section | None:
    evidence = decision.evidence
    gains = decision.gain_draws
    if not (evidence.is_distribution and evidence.knows_parameters and np.ptp(gains)):
        return None
    tail_mean = gains[gains <= np.quantile(gains, _WORST_SHARE)].mean()
    verb = "gains" if tail_mean > 0 else "loses"
    headline = (
        f"By the model, the chance that this does worse than {decision.baseline!r} for everyone "
        f"is {percent((gains < 0).mean())}. "
        f"In the worst {percent(_WORST_SHARE)} of draws it {verb} {number(abs(tail_mean))} per unit."
    )
    parts: list[Part] = [Image.of(decision, "downside", "Draws of the gain per unit", height=2.2)]
    moved = per_unit[per_unit["action"] != decision.baseline]
    if len(moved):
        sentence = (
            f"For {percent((moved['gain_low'] < 0).mean())} of the units that get another "
            "action, the 95% interval of their own gain includes a loss."
        )
        parts.append(Text(sentence))
    return Section(title="The downside", headline=headline, parts=parts)


def _close_calls(decision: BayesDecision, per_unit: pd.DataFrame) -> Section | None:
    if "chance_best" not in per_unit:
        return None
    is_unsure = (per_unit["chance_best"] < _UNSURE).to_numpy()
    is_sure = per_unit["chance_best"] >= _SURE
    n_close = int(per_unit["close_call"].sum())
    headline = (
        f"For {percent(is_unsure.mean())} of units, the chance that the chosen action is their best "
        f"is under {percent(_UNSURE)}. For {percent(is_sure.mean())} it is at least {percent(_SURE)}. "
        f"Another run of the sampler could choose differently for {count(n_close, 'unit')}."
    )
    table = profiles(decision, {"Close calls": is_unsure, "The others": ~is_unsure})
    parts: list[Part] = []
    if not table.empty:
        columns = {name: (name, str) for name in table}
        parts.append(Table.of(table.head(_MOST_DIFFERENCES), "How they differ", columns))
    return Section(title="Who is a close call", headline=headline, parts=parts)


def _default_columns(decision: BayesDecision) -> list[Hashable]:
    """Return the first features that have few values among the units."""
    trial = decision.evidence.trial
    names = [feature.name for feature in trial.covariates] if trial else []
    coarse = [name for name in names if 1 < decision.units[name].nunique() <= _MOST_DEFAULT_LEVELS]
    return coarse[:_MOST_DEFAULT_COLUMNS]


def _groups(
    decision: BayesDecision, per_unit: pd.DataFrame, by: Sequence[Hashable]
) -> Section | None:
    actions = []
    if not decision.evidence.continuous:
        commonest = decision.counts.nlargest(_MOST_ACTIONS).index.tolist()
        actions = [action for action in commonest if action != decision.baseline]
    rows = {}
    for name in by:
        for label, members in _levels_of(decision.units, name):
            group = per_unit[members]
            if len(group) >= LEAST_GROUP:
                shares = [(group["action"] == action).mean() for action in actions]
                rows[f"{name}: {label}"] = [len(group), group["gain"].mean(), *shares]
    if not rows:
        return None
    writers: dict[str, Callable[[float], str]] = {"Units": number, "Gain per unit": number}
    writers |= {f"Get {action!r}": percent for action in actions}
    frame = pd.DataFrame(rows.values(), index=list(rows), columns=list(writers))
    columns = {heading: (heading, write) for heading, write in writers.items()}
    headline = (
        "Groups are shown side by side so that unequal treatment is seen. Those with under "
        f"{LEAST_GROUP} units are left out."
    )
    parts: list[Part] = [Table.of(frame, "Group", columns)]
    return Section(title="Allocation by group", headline=headline, parts=parts)


def _levels_of(units: pd.DataFrame, name: Hashable) -> list[tuple[str, np.ndarray]]:
    """Return each value of a column as text, with the units that have it."""
    codes, levels = pd.factorize(column(units, name, "group"), sort=True, use_na_sentinel=False)
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"{name!r} has {len(levels):,} values, and a report shows at most {_MOST_LEVELS} "
            "groups of a column."
        )
    labels = ["missing" if pd.isna(level) else level_name(level) for level in levels]
    return [(label, codes == code) for code, label in enumerate(labels)]


def _support(decision: BayesDecision, per_unit: pd.DataFrame) -> Section | None:
    if decision.evidence.trial is None:
        return None
    codes = ("unsupported", "cost_of_caution")
    notes: list[Part] = [Text(note.message) for note in decision.diagnostics if note.code in codes]
    if notes:
        n_unsupported = int((~per_unit["supported"]).sum())
        headline = f"For {count(n_unsupported, 'unit')}, the data do not support every action."
    else:
        headline = (
            "No unit lies far outside the fitted rows, or where an action was clearly never taken."
        )
    return Section(title="Where the evidence stops", headline=headline, parts=notes)
