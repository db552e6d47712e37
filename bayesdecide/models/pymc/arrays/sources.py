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
from bayesdecide.models.pymc.arrays.codings import Coding, Line, Lookup
from bayesdecide.models.pymc.arrays.columns import Column, columns_of
from bayesdecide.models.pymc.arrays.dependence import Cause, Dependence
from bayesdecide.models.pymc.arrays.interactions import fit_interaction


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
        positions = [source.position for source in self.columns if source.recodes(column)]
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
        of_mediators = (Line.matching(array, mediator.column) for mediator in mediators)
        for factor in (self._from_action(array), *of_mediators):
            if factor is not None:
                return Coding.of(factor)
        codings = self._from_columns(array, self._pretreatment) or self._undeclared(
            array, mediators
        )
        return _likeliest(array, codings)

    def _undeclared(self, array: Column, mediators: Sequence[Cause]) -> list[Coding]:
        """Return the codings of an array that the user has not declared to come before the action."""
        features = self._features(mediators)
        for mediator in mediators:
            if Dependence(array, mediator, self.columns).exists():
                raise self._held_fixed(array, f"the mediator {str(mediator.column.name)!r}")
        dependence = Dependence(array, self.action, self.columns)
        if dependence.exists():
            interactions = self._interactions(dependence, features, mediators)
            if interactions:
                return interactions
            self._require_every_level_in_every_arm(dependence)
            raise self._held_fixed(array, f"the action {self.action.column.name!r}")
        codings = self._from_columns(array, features)
        if codings:
            return codings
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
        return (
            Line.matching(array, action)
            if self.action.is_amount
            else Lookup.matching(array, action)
        )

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
        lines = {column: Line.matching(array, column) for column in columns}

        def unlikeliness(column: Column) -> tuple[bool, ...]:
            is_finer = column.n_levels != array.n_levels
            return column.name != array.name, is_finer, lines[column] is None, not column.is_label

        codings: list[Coding] = []
        is_rescaling = False
        for column in sorted(columns, key=unlikeliness):
            line = lines[column]
            # Three values do not lie on a line by chance, so a mere table of levels is no match for one.
            if is_rescaling and line is None:
                continue
            is_by_level = (is_index or line is None) and self._holds_levels(column, array)
            lookup = Lookup.matching(array, column) if is_by_level else None
            factor = lookup or line
            if factor is None:
                continue
            if not codings:
                is_rescaling = factor is line and array.n_levels > 2
            codings.append(Coding.of(factor))
        return codings

    def _holds_levels(self, column: Column, array: Column) -> bool:
        """Tell whether a column's values may be levels, for each of which the array has a value."""
        return (
            not pd.api.types.is_numeric_dtype(column.cells)
            or column.name == array.name
            or column.n_levels == array.n_levels
            or column in self._pretreatment
            or _marks_one_level(array, column)
        )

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
            coding = fit_interaction(dependence.array, self.action, partner)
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


def _marks_one_level(array: Column, column: Column) -> bool:
    """Tell whether an array may be the dummy of a group that goes by a number."""
    if array.n_levels != 2 or not column.is_label:
        return False
    return any(np.ptp(column.codes[array.codes == code]) == 0 for code in (0, 1))
