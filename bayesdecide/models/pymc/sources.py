"""Working out how a model's data come from the table, so that new units can be coded alike.

The model holds plain arrays: a standardised age, a site's index, a dummy, an interaction. Each is
matched by content to the action, a mediator or a column, and its coding is learned from the fitted
rows. An array is read from a column only if neither the action nor a mediator determines it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesdecide.data.tables import is_missing
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.models.pymc.codings import Coding, Line, Lookup
from bayesdecide.models.pymc.columns import Column, columns_of, line_through
from bayesdecide.models.pymc.dependence import Cause, Dependence


class Sources:
    """The table's columns, from which a model's arrays may have been made.

    Attributes
    ----------
    action : Cause
    columns : list of Column
        All but the outcome.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        outcome: Hashable,
        action: Hashable,
        is_dose: bool,
        pretreatment: Sequence[Hashable],
    ) -> None:
        by_name = columns_of(table)
        self.action = Cause(by_name[action], is_amount=is_dose)
        self.columns = [column for name, column in by_name.items() if name != outcome]
        self._pretreatment = [by_name[name] for name in pretreatment]

    def mediator(self, variable: Hashable, values: np.ndarray) -> Cause:
        """Return an observed variable as a cause, placed where the table holds it."""
        column = Column(variable, pd.Series(values))
        positions = [each.position for each in self.columns if each.recodes(column)]
        placed = Column(variable, column.cells, min(positions, default=-1))
        return Cause(placed, is_amount=column.n_levels > 2)

    def is_action(self, array: Column) -> bool:
        """Tell whether an array is a coding of the action alone."""
        return array.n_levels > 1 and self._from_action(array) is not None

    def is_moved(self, array: Column, causes: Sequence[Cause]) -> bool:
        """Tell whether any of some causes determines an array."""
        if not array.is_numeric or self._from_columns(array, self._pretreatment):
            return False
        return any(Dependence(array, cause, self.columns).exists() for cause in causes)

    def coding(self, array: Column, mediators: Sequence[Cause], *, in_matrix: bool) -> Coding:
        """Return how to work out an array for any units under any action, or refuse it."""
        if not array.is_numeric:
            raise InputError(
                f"The model's data {array.name!r} has missing or infinite values, so it cannot be "
                "matched to a column. Give every row a finite value, in the table and in the model."
            )
        if array.n_levels == 1:
            return self._constant(array, in_matrix=in_matrix)
        if factor := self._from_action(array):
            return Coding.of(factor)
        for mediator in mediators:
            if line := line_through(array, mediator.column):
                return Coding.of(Line(mediator.column.name, *line))
        if declared := self._from_columns(array, self._pretreatment):
            return _likeliest(array, declared)
        features = self._features(mediators)
        for mediator in mediators:
            if Dependence(array, mediator, self.columns).exists():
                raise self._held_fixed(array, f"the mediator {str(mediator.column.name)!r}")
        dependence = Dependence(array, self.action, self.columns)
        if dependence.exists():
            if interactions := self._interactions(dependence, features, mediators):
                return _likeliest(array, interactions)
            self._require_every_level_in_every_arm(dependence)
            raise self._held_fixed(array, f"the action {self.action.column.name!r}")
        if codings := self._from_columns(array, features):
            return _likeliest(array, codings)
        raise InputError(
            f"The model's data {array.name!r} is not a column of the table, nor a rescaling or a "
            "coding of one. Add it to the table; or, if it involves the action or a mediator, "
            "compute it inside the model."
        )

    def _constant(self, array: Column, *, in_matrix: bool) -> Coding:
        """Code an array that has one value in all the fitted rows, such as a common follow-up."""
        value = float(array.numbers[0])
        constant = [
            column
            for column in self.columns
            if column.n_levels == 1 and not is_missing(column.cells).any()
        ]
        equal = [column for column in constant if np.isclose(column.numbers[0], value, atol=0)]
        named = [column for column in constant if column.name == array.name]
        if named and named[0] in equal:
            return Coding.of(Line(array.name, intercept=0, slope=1))
        may_be_intercept = in_matrix and value == 1
        candidates = named or (equal if may_be_intercept else constant)
        lookups = [
            Lookup.learned(column.name, column.cells, array.numbers) for column in candidates
        ]
        return Coding(constant=value, constant_columns=tuple(lookups))

    def _features(self, mediators: Sequence[Cause]) -> list[Column]:
        return [
            column
            for column in self.columns
            if column is not self.action.column
            and not any(column.recodes(mediator.column) for mediator in mediators)
        ]

    def _from_action(self, array: Column) -> Line | Lookup | None:
        action = self.action.column
        return _line(array, action) if self.action.is_amount else _lookup(array, action)

    def _from_columns(self, array: Column, columns: Sequence[Column]) -> list[Coding]:
        """Return the codings of single columns that give an array, with the likeliest first.

        That is the column of the array's name, or a copy, or else a finer grouping.
        """
        # Consecutive whole numbers may be used as positions, where a line would run off the end.
        is_index = (
            array.cells.dtype.kind in "iub"
            and array.numbers.min() == 0
            and array.numbers.max() == array.n_levels - 1
        )
        lines = {column: _line(array, column) for column in columns}

        def unlikeliness(column: Column) -> tuple[bool, ...]:
            is_finer = column.n_levels != array.n_levels
            return column.name != array.name, is_finer, lines[column] is None, not column.is_label

        codings = []
        is_rescaling = False
        for column in sorted(columns, key=unlikeliness):
            line = lines[column]
            holds_levels = (
                not pd.api.types.is_numeric_dtype(column.cells)
                or column.name == array.name
                or column.n_levels == array.n_levels
                or column in self._pretreatment
                or _marks_one_level(array, column)
            )
            # Three values do not lie on a line by chance, so a mere table of levels is no match for one.
            if is_rescaling and line is None:
                continue
            lookup = _lookup(array, column) if holds_levels and (is_index or line is None) else None
            factor = lookup or line
            if factor is None:
                continue
            if not codings:
                is_rescaling = factor is line and array.n_levels > 2
            codings.append(Coding.of(factor))
        return codings

    def _interactions(
        self, dependence: Dependence, features: Sequence[Column], mediators: Sequence[Cause]
    ) -> list[Coding]:
        """Return the products of the action and one feature that plainly give an array."""
        # Of a column and the array, either may be the derived one if each gives the other back.
        is_in_table = np.isfinite(dependence.array.position)
        partners = [column for column in dependence.partners if column in features]
        codings = []
        for partner in sorted(partners, key=lambda column: not column.is_numeric):
            if is_in_table and not dependence.is_interaction(partner):
                continue
            coding = _fit_interaction(dependence.array, self.action, partner)
            if coding is not None and not self.is_moved(partner, [self.action, *mediators]):
                codings.append(coding)
        return codings

    def _require_every_level_in_every_arm(self, dependence: Dependence) -> None:
        """Refuse a product of the action and a category, if the fit lacks some of their combinations."""
        if self.action.is_amount:
            return
        action = self.action.column
        for partner in dependence.partners:
            if partner.is_numeric or not dependence.is_interaction(partner):
                continue
            if (pd.crosstab(partner.codes, action.codes) == 0).any(axis=None):
                raise InputError(
                    f"The model's data {dependence.array.name!r} is determined by the action "
                    f"{action.name!r} and {partner.name!r}, but some levels of {partner.name!r} "
                    "never had some action, so the fitted rows do not show its value there. Put the "
                    "action and the levels in pm.Data separately, and multiply them inside the model."
                )

    def _held_fixed(self, array: Column, cause: str) -> InputError:
        copies = [column.name for column in self.columns if column.recodes(array)]
        otherwise = f"pass pretreatment=[{listing(copies[:1])}]"
        if not copies:
            otherwise = "add it to the table, and name that column in pretreatment="
        return InputError(
            f"The model's data {array.name!r} is determined by {cause}, alone or with other columns, "
            "and holding it fixed would hide a part of the effect. Compute it inside the model. If "
            f"it was in fact known before the action was chosen, {otherwise}."
        )


def _likeliest(array: Column, codings: Sequence[Coding]) -> Coding:
    """Return the coding that the array's name settles, or else the first, with the rest as alternatives."""
    for coding in codings:
        if array.name in coding.columns:
            return coding
    return replace(codings[0], alternatives=tuple(codings[1:]), spread=float(np.ptp(array.numbers)))


def _line(array: Column, column: Column) -> Line | None:
    line = line_through(array, column)
    return None if line is None else Line(column.name, *line)


def _lookup(array: Column, column: Column) -> Lookup | None:
    if column.n_levels > 0.9 * len(column.cells) or not column.determines(array):
        return None
    if is_missing(column.cells).any():
        return None
    return Lookup.learned(column.name, column.cells, array.numbers)


def _marks_one_level(array: Column, column: Column) -> bool:
    """Tell whether an array may be the dummy of a group that goes by a number."""
    if array.n_levels != 2 or not column.is_label:
        return False
    return any(np.ptp(column.codes[array.codes == code]) == 0 for code in (0, 1))


def _fit_interaction(array: Column, action: Cause, partner: Column) -> Coding | None:
    """Return an array as a sum of functions of the action, each times a coding of the partner."""
    if action.is_amount:
        by_dose = _dose_coefficients(array, action.column.numbers, partner)
        if by_dose is None:
            return None
        at_zero, per_dose = by_dose
        return Coding(((at_zero,), (Line(action.column.name, intercept=0, slope=1), per_dose)))
    terms = []
    for arm in range(action.column.n_levels):
        is_in_arm = action.column.codes == arm
        within = _coding_within(array, partner, is_in_arm)
        if within is None:
            return None
        dummy = Lookup.learned(action.column.name, action.column.cells, 1.0 * is_in_arm)
        terms.append((dummy, within))
    return Coding(tuple(terms))


def _coding_within(array: Column, partner: Column, rows: np.ndarray) -> Line | Lookup | None:
    """Return a coding of the partner that gives the array in some rows, and holds for all its values."""
    values = Column(array.name, array.cells[rows])
    source = Column(partner.name, partner.cells[rows])
    if partner.is_numeric:
        if values.n_levels == 1 and source.n_levels > 1:
            return Line(partner.name, intercept=float(values.numbers[0]), slope=0)
        # Two values lie on a line whatever the function is.
        return _line(values, source) if source.n_levels >= min(3, partner.n_levels) else None
    return _lookup(values, source) if source.n_levels == partner.n_levels else None


def _dose_coefficients(
    array: Column, dose: np.ndarray, partner: Column
) -> tuple[Line, Line] | tuple[Lookup, Lookup] | None:
    """Return an array's value at a dose of zero and its slope in the dose, as codings of the partner."""
    if partner.is_numeric:
        x = partner.numbers
        found = _exact_fit(array.numbers, [x, dose, dose * x])
        if found is None:
            return None
        return Line(partner.name, *found[:2]), Line(partner.name, *found[2:])
    if not partner.is_label:
        return None
    by_row = np.empty((len(dose), 2))
    for rows in pd.Series(partner.codes).groupby(partner.codes).indices.values():
        found = _exact_fit(array.numbers[rows], [dose[rows]])
        if found is None:
            return None
        by_row[rows] = found
    return (
        Lookup.learned(partner.name, partner.cells, by_row[:, 0]),
        Lookup.learned(partner.name, partner.cells, by_row[:, 1]),
    )


def _exact_fit(values: np.ndarray, regressors: list[np.ndarray]) -> list[float] | None:
    """Return the intercept and the slopes of a regression that is unique and leaves no residual."""
    design = np.column_stack([np.ones(len(values)), *regressors])
    scale = np.abs(design).max(axis=0).clip(1e-300)
    coefficients, _, rank, _ = np.linalg.lstsq(design / scale, values)
    error = np.abs(design / scale @ coefficients - values).max()
    if rank < design.shape[1] or error > 1e-6 * np.ptp(values) + 1e-12 * np.abs(values).max():
        return None
    return (coefficients / scale).tolist()
