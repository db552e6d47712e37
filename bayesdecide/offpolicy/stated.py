"""Reading the propensities that a user states, and refusing those that cannot be meant."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.amounts import PerUnit, table_of
from bayesdecide.data.tables import per_row, rows_at_fault
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.offpolicy.propensity_checks import mismatch_z
from bayesdecide.offpolicy.sample import Sample

type ByAction = Mapping[Any, PerUnit] | pd.DataFrame
type StatedPropensity = ByAction | PerUnit  # every action's, or only the logged action's

_SUM_TOLERANCE = 1e-3  # lets propensities that were rounded still sum to one
_MAX_ROWS = 200_000  # that are checked for a mix-up, which trades power for time
# A mix-up is reported if the propensities are clearly wrong as stated, and plausible read otherwise.
_WRONG_Z = 4.0
_PLAUSIBLE_Z = 3.2


def read_propensities(
    stated: StatedPropensity, sample: Sample, actions: tuple[Hashable, ...]
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return what `stated_propensities` does, after a check for a common mix-up."""
    table, logged = stated_propensities(stated, sample, actions)
    if table is not None and not isinstance(stated, Mapping | pd.DataFrame):
        _refuse_one_actions_propensity(sample, table, logged, actions)
    return table, logged


def stated_propensities(
    stated: StatedPropensity, sample: Sample, actions: tuple[Hashable, ...]
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return every action's propensities, if they follow from what was stated, and the logged action's."""
    units = sample.units
    table = None
    if isinstance(stated, Mapping | pd.DataFrame):
        if sample.trial.roles.continuous:
            raise InputError(
                "The action is a dose, so give the density of the logged dose, as a column or a number."
            )
        table = _read_table(stated, actions, units)
        logged = sample.logged.mean_of(table)
    else:
        if isinstance(stated, Real):
            logged = np.full(len(units), float(stated))
        else:
            logged = per_row(stated, units, "propensity")
        if len(actions) == 2:
            table = np.where(sample.logged.table() > 0, logged, 1 - logged)
    _check_range(logged, sample)
    return table, logged


def _check_range(logged: np.ndarray, sample: Sample) -> None:
    is_density = sample.trial.roles.continuous
    is_valid = (logged > 0) & (is_density | (logged <= 1))
    if not is_valid.all():
        allowed = "above 0" if is_density else "above 0 and at most 1"
        where = rows_at_fault(pd.Series(logged, sample.units.index), ~is_valid)
        raise InputError(
            f"The propensity of a logged action must be {allowed}, but is not in {where}. An action "
            "that was taken had some chance."
        )


def _read_table(stated: ByAction, actions: tuple[Hashable, ...], units: pd.DataFrame) -> np.ndarray:
    """Return the (action, row) propensities, with one column if they are the same for all rows."""
    absent = [action for action in actions if action not in stated]
    if absent:
        raise InputError(
            f"The propensities are for {listing(stated, 30)}, but the logs also hold {listing(absent)}."
        )
    is_constant = isinstance(stated, Mapping) and all(isinstance(p, Real) for p in stated.values())
    if is_constant:
        units = units.iloc[:1]
    table = table_of("propensity", stated, actions, units)
    sums = table.sum(axis=0)
    faulty = ((table < 0) | (table > 1)).any(axis=0) | (np.abs(sums - 1) > _SUM_TOLERANCE)
    if faulty.any():
        if is_constant:
            fault = f"sum to {sums[0]:g}"
        else:
            fault = f"do not in {rows_at_fault(pd.Series(sums, units.index), faulty)}"
        raise InputError(
            f"Propensities must lie from 0 to 1 and sum to one over the actions, but these {fault}."
        )
    return table


def _refuse_one_actions_propensity(
    sample: Sample, table: np.ndarray, logged: np.ndarray, actions: tuple[Hashable, ...]
) -> None:
    """Refuse a column that holds the same one of two actions' propensity in every row."""
    rows = np.arange(0, len(logged), 1 + len(logged) // _MAX_ROWS)
    if mismatch_z(sample, table[:, rows], rows).max() <= _WRONG_Z:
        return
    stated = logged[rows]
    tables_if_meant_for = {
        actions[1]: np.array([1 - stated, stated]),
        actions[0]: np.array([stated, 1 - stated]),
    }
    for action, other_table in tables_if_meant_for.items():
        if mismatch_z(sample, other_table, rows).max() < _PLAUSIBLE_Z:
            raise InputError(
                f"This propensity looks like the chance of {action!r} in every row, but it must be the "
                "chance of the action that the row had. Give each action's own, as in "
                f"{{{actions[0]!r}: …, {actions[1]!r}: …}}."
            )
