"""Whether the action or a mediator determines an array, alone or with other columns.

Such an array must change when the action does, so it may not be read from the table as a feature.
Correlation, however strong, is no evidence: the relation must be exact up to rounding, and must hold
in too many rows to be a coincidence. In a cluster trial the clusters are counted, and not the rows.

Some relations can be read both ways. ``z = x + dose`` is also ``x = z - dose``, and an index of site
by arm looks just like the clusters of a matched trial. The column that comes later in the table is
then taken to be the derived one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesdecide.models.pymc.arrays.columns import Column, is_function
from bayesdecide.models.pymc.arrays.relations import (
    COINCIDENCE,
    FEW_VALUES,
    crossed,
    indicators,
    is_beyond_chance,
    is_curve,
    misfit,
    misfit_and_rank,
    powers,
    products,
    quadratic,
    ranks,
)

_ROUNDING = 2e-3  # of an array's spread: the misfit that rounding to a few digits may leave
_EXACT = 1e-6  # a misfit that is only floating-point error
_NEARLY_EXACT = 1e-5  # the same, with a margin for single precision
_IMPROVEMENT = 20  # how many times the cause must shrink a misfit to count as needed
_ROWS_PER_COEFFICIENT = 3  # with fewer, a close fit is no surprise
# A partner that leaves more of a misfit in the ranks is not worth a costlier test.
_UNRELATED = 0.95
_SAMPLED_ROWS = 200  # enough for regressions of a few dozen terms, and quick on a wide table
_ARMS_PER_SAMPLE = 5  # more arms mean more terms, so the sample grows in step
_MOST_LEVELS = 50  # with more, a regression on the levels has too many terms for the sample


@dataclass(frozen=True, eq=False)
class Cause:
    """The action or a mediator. It `is_amount` if it can take values that the table lacks."""

    column: Column
    is_amount: bool

    def basis(self, rows: np.ndarray, *, curved: bool = False) -> np.ndarray:
        """Return (row, function) values that span the simple functions of the cause."""
        if self.is_amount:
            return powers(self.column.numbers[rows], curved=curved)
        return indicators(self.column.codes[rows])


class Dependence:
    """The evidence that a cause determines one array.

    Attributes
    ----------
    array : Column
        With the position of the table's first column that holds the same thing, if any does.
    partners : list of Column
        The columns that it may have been made from.
    """

    def __init__(self, array: Column, cause: Cause, columns: Sequence[Column]) -> None:
        copies = [column for column in columns if column.recodes(array)]
        self.array = replace(array, position=copies[0].position) if copies else array
        self.partners = [
            column
            for column in columns
            if column not in copies and column.n_levels > 1 and not column.recodes(cause.column)
        ]
        self._cause = cause
        self._is_label = copies[0].is_label if copies else array.is_label
        self._holds_numbers = array.n_levels == 2 or not copies or copies[0].is_numeric
        self._follows_cause = self.array.position > cause.column.position
        self._rows = self._independent_rows(columns)
        self._sample = self._sampled_rows()

    def exists(self) -> bool:
        """Tell whether the array would have to change with the cause."""
        if self.array.n_levels == 1:
            return False
        if self._is_function_of_cause() or self._vanishes_under_one_value():
            return True
        if any(self.is_interaction(partner) for partner in self.partners):
            return True
        if self._is_label and not self._follows_cause:
            return False
        earlier = [column for column in self.partners if column.position < self.array.position]
        if any(self._is_function_with(partner) for partner in earlier):
            return True
        amounts = [column.numbers[self._sample] for column in earlier if column.is_numeric]
        if len(amounts) > 1 and self._needs_cause(powers(np.column_stack(amounts))):
            return True
        return self._cause.is_amount and self._is_product_of_powers(amounts)

    def is_interaction(self, partner: Column) -> bool:
        """Tell whether the array is a product of the cause and a partner that it does not give back."""
        if not partner.is_numeric:
            return self._loses(partner) and self._is_function_with(partner)
        if not self._needs_cause(powers(partner.numbers[self._sample])):
            return False
        converse = products(
            self._cause.basis(self._sample), powers(self.array.numbers[self._sample])
        )
        return misfit(partner.numbers[self._sample], converse) > _ROUNDING

    def _is_related(self, partner: Column) -> bool:
        """Screen out a partner that says next to nothing of the array's ranks, to spare wide tables."""
        rows = self._sample
        array_ranks = ranks(self.array.numbers[rows])
        by_cause = self._cause.basis(rows)
        if self._cause.is_amount:
            by_cause = quadratic(ranks(self._cause.column.numbers[rows]))
        by_both = products(by_cause, quadratic(ranks(partner.numbers[rows])))
        return misfit(array_ranks, by_both) < _UNRELATED * misfit(array_ranks, by_cause)

    def _loses(self, partner: Column) -> bool:
        """Tell whether the array and the cause together say less than the partner does."""
        if self._cause.is_amount:
            return True
        return not is_function(partner.codes, of=crossed(self._cause.column, self.array))

    def _is_function_of_cause(self) -> bool:
        cause = self._cause.column
        if not self._cause.is_amount:
            return cause.determines(self.array)
        if is_curve(self.array, of=cause):
            return True
        if cause.n_levels < FEW_VALUES or len(self._rows) < len(cause.cells):
            return False
        # A product with a dummy is zero over a range of the cause, or a curve wherever it is not zero.
        is_usual = self.array.codes == np.bincount(self.array.codes).argmax()
        if min(is_usual.sum(), (~is_usual).sum()) < FEW_VALUES or self.array.n_levels == 2:
            return False
        if is_curve(Column("usual", pd.Series(is_usual)), of=cause):
            return True
        return self._is_curve_in(np.flatnonzero(~is_usual), self.array.numbers[~is_usual])

    def _is_curve_in(self, rows: np.ndarray, values: np.ndarray) -> bool:
        """Tell whether the values that some rows have, if there are enough, are a curve in the cause."""
        is_finite = np.isfinite(values)
        amounts = Column("cause", pd.Series(self._cause.column.numbers[rows][is_finite]))
        if is_finite.sum() < 2 * FEW_VALUES or amounts.n_levels < FEW_VALUES:
            return False
        curve = Column("values", pd.Series(values[is_finite].astype(np.float32)))
        return curve.n_levels > 2 and is_curve(curve, of=amounts)

    def _is_curve_times(self, partner: Column) -> bool:
        """Tell whether the array is any curve in the cause, times a partner or added to it."""
        values = self.array.numbers[self._sample]
        factor = partner.numbers[self._sample]
        with np.errstate(all="ignore"):
            remainders = [values / factor, values * factor, values - factor, values + factor]
        if not any(self._is_curve_in(self._sample, remainder) for remainder in remainders):
            return False
        return not self._is_curve_in(self._sample, factor)

    def _is_product_of_powers(self, amounts: Sequence[np.ndarray]) -> bool:
        """Tell whether the array is a product or a ratio of the cause and several columns."""
        sizes = [
            self.array.numbers[self._sample],
            self._cause.column.numbers[self._sample],
            *amounts,
        ]
        is_kept = (sizes[0] != 0) & (sizes[1] != 0)
        logs = [np.log(np.abs(size[is_kept])) for size in sizes if size[is_kept].all()]
        if is_kept.sum() < FEW_VALUES + len(logs) or len(np.unique(logs[0])) <= len(logs):
            return False
        design = powers(np.column_stack(logs[1:]))
        without_cause = np.delete(design, 1, axis=1)
        return (
            misfit(logs[0], design) < _NEARLY_EXACT < misfit(logs[0], without_cause) / _IMPROVEMENT
        )

    def _vanishes_under_one_value(self) -> bool:
        """Look for the mark of a product with a dummy, whatever its other factor was."""
        if self._cause.column.n_levels > _MOST_LEVELS or not self.array.is_numeric:
            return False
        values = self.array.numbers[self._rows]
        arms = self._cause.column.codes[self._rows]
        for arm in np.unique(arms):
            inside = values[arms == arm]
            outside = values[arms != arm]
            if len(inside) < 2 or np.ptp(inside) > 0:
                continue
            share = np.mean(values == inside[0])
            is_surprising = share ** (len(inside) - 1) < COINCIDENCE
            if self._is_label:
                # Who is eligible, or which site offered an arm, is constant in that arm too.
                is_zero = self._holds_numbers and inside[0] == values.min()
                if is_zero and self._follows_cause and is_surprising:
                    return True
            elif is_surprising or inside[0] not in outside:
                return True
        return False

    def _is_function_with(self, partner: Column) -> bool:
        """Tell whether the cause and one other column give the array, when that column alone does not."""
        rows = self._sample
        if partner.is_numeric and self._needs_cause(powers(partner.numbers[rows])):
            return True
        if partner.is_label and partner.determines(self.array):
            return False
        if partner.is_label and not self._cause.is_amount:
            cells = crossed(self._cause.column, partner)
            if is_function(self.array.codes, of=cells):
                n_cells = len(np.unique(cells))
                return is_beyond_chance(self.array.codes[self._rows], n_parameters=n_cells)
        if partner.is_label and self._cause.is_amount and partner.n_levels <= _MOST_LEVELS:
            return self._needs_cause(indicators(partner.codes[rows]), curved=True)
        if partner.is_numeric and self._cause.is_amount and self._is_curve_times(partner):
            return True
        if not partner.is_numeric or not self._is_related(partner):
            return False
        is_fitted = self._needs_cause(powers(partner.numbers[rows], curved=True), curved=True)
        # Where the partner sets the action, a curve in it is fitted better arm by arm.
        return is_fitted and not is_curve(self.array, of=partner)

    def _needs_cause(self, design: np.ndarray, *, curved: bool = False) -> bool:
        """Tell whether a regression on the sampled rows is exact only once the cause is in it."""
        values = self.array.numbers[self._sample]
        if not self.array.is_numeric or np.ptp(values) == 0:
            return False
        with_cause = products(self._cause.basis(self._sample, curved=curved), design)
        error, rank = misfit_and_rank(values, with_cause)
        if error > _ROUNDING or misfit(values, design) < max(_IMPROVEMENT * error, _NEARLY_EXACT):
            return False
        # Rounding is a fair excuse only where the rows far outnumber the coefficients.
        if error > _EXACT and len(values) < _ROWS_PER_COEFFICIENT * rank:
            return False
        codes = self.array.codes[self._sample]
        return len(np.unique(codes)) > rank or is_beyond_chance(codes, n_parameters=rank)

    def _independent_rows(self, columns: Sequence[Column]) -> np.ndarray:
        """Return one row of each cluster in which the cause and the array are both constant."""
        clusters = [
            column
            for column in columns
            if column.is_label
            and column.determines(self._cause.column)
            and column.determines(self.array)
            and not (self._is_label and self._follows_cause and column.recodes(self.array))
            and not self._is_zero_in_an_arm(column)
        ]
        if not clusters:
            return np.arange(len(self.array.cells))
        finest = max(clusters, key=lambda column: column.n_levels)
        return np.unique(finest.codes, return_index=True)[1]

    def _is_zero_in_an_arm(self, column: Column) -> bool:
        """Tell a product with a dummy, which determines the arm too, from a label of clusters."""
        if not column.is_numeric or self._cause.is_amount:
            return False
        return bool((np.bincount(self._cause.column.codes, column.numbers != 0) == 0).any())

    def _sampled_rows(self) -> np.ndarray:
        """Return a few rows, among which a sparse array's rare values are well represented."""
        n_functions = 2 if self._cause.is_amount else self._cause.column.n_levels
        most = _SAMPLED_ROWS * max(1, n_functions // _ARMS_PER_SAMPLE)
        rng = np.random.default_rng(0)
        codes = self.array.codes[self._rows]
        is_usual = codes == np.bincount(codes).argmax()
        groups = (self._rows[is_usual], self._rows[~is_usual])
        return np.concatenate(
            [rng.choice(group, min(len(group), most), replace=False) for group in groups]
        )
