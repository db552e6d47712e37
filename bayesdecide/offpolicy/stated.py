"""Reading the propensities that a user states, and refusing those that cannot be meant."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.amounts import table_of
from bayesdecide.data.tables import per_row, rows_at_fault
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.offpolicy.propensities import CHECKED, Given, surprises_of
from bayesdecide.offpolicy.sample import Sample


def read_propensities(
    given: Any,
    sample: Sample,
    actions: tuple[Any, ...],
    model: Any,
    clip: float | None,
    bandwidth: float | None,
) -> Given:
    """Check what the user gave against the logged actions."""
    if given is None:
        return Given(actions, None, None, model, clip, bandwidth)
    if model is not None:
        raise InputError("Give either the propensities or a propensity_model, not both.")
    table, logged_chance = logged_chances(given, sample, actions)
    if table is not None and not isinstance(given, Mapping | pd.DataFrame):
        _refuse_one_actions_chance(sample, table, logged_chance, actions)
    return Given(actions, table, logged_chance, None, clip, bandwidth)


def logged_chances(
    given: Any, sample: Sample, actions: tuple[Any, ...]
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return all actions' chances, if they follow from what was given, and the logged action's."""
    units, dose = sample.units, sample.trial.roles.continuous
    table: Any
    if isinstance(given, Mapping | pd.DataFrame):
        if dose:
            raise InputError(
                "The action is a dose, so give the density of the logged dose, as a column or a number."
            )
        table = _table(given, actions, units)
        logged_chance = sample.logged.mean_of(table)
    else:
        logged_chance = (
            np.full(len(units), float(given))
            if isinstance(given, Real)
            else per_row(given, units, "propensity")
        )
        table = (
            np.where(sample.logged.table() > 0, logged_chance, 1 - logged_chance)
            if len(actions) == 2
            else None
        )
    if (faulty := ~((logged_chance > 0) & (logged_chance <= (np.inf if dose else 1)))).any():
        raise InputError(
            "The propensity of a logged action must be above "
            f"0{'' if dose else ' and at most 1'}, but is not in "
            f"{rows_at_fault(pd.Series(logged_chance, units.index), faulty)}. An action that was taken "
            "had some chance."
        )
    return table, logged_chance


def _table(given: Any, actions: tuple[Any, ...], units: pd.DataFrame) -> np.ndarray:
    absent = [action for action in actions if action not in given]
    if absent:
        raise InputError(
            f"The propensities are for {listing(given, 30)}, but the logs also hold {listing(absent)}."
        )
    same = isinstance(given, Mapping) and all(isinstance(value, Real) for value in given.values())
    shown = units.iloc[:1] if same else units
    table = table_of("propensity", given, actions, shown)
    faulty = (
        (table < 0).any(axis=0) | (table > 1).any(axis=0) | (np.abs(table.sum(axis=0) - 1) > 1e-3)
    )
    if faulty.any():
        sums = pd.Series(table.sum(axis=0), shown.index)
        where = f"sum to {sums.iloc[0]:g}" if same else f"do not in {rows_at_fault(sums, faulty)}"
        raise InputError(
            f"Propensities must lie from 0 to 1 and sum to one over the actions, but these {where}."
        )
    return table


def _refuse_one_actions_chance(
    sample: Sample, table: np.ndarray, logged_chance: np.ndarray, actions: tuple[Any, ...]
) -> None:
    rows = np.arange(0, len(logged_chance), 1 + len(logged_chance) // CHECKED)
    as_given = surprises_of(sample, table[:, rows], rows).max()
    for action, other in (
        (1, np.array([1 - logged_chance, logged_chance])),
        (0, np.array([logged_chance, 1 - logged_chance])),
    ):
        if as_given > 4 > 1.25 * surprises_of(sample, other[:, rows], rows).max():
            raise InputError(
                f"This propensity looks like the chance of {actions[action]!r} in every row, but "
                "it must be the chance "
                "of the action that the row had. Give each action's own, as in "
                f"{{{actions[0]!r}: …, {actions[1]!r}: …}}."
            )
