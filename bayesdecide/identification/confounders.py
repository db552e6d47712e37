"""The one account of what may have driven both the action and the outcome.

A model that shrinks many small confounders, such as the levels of a store, hands their joint effect to
the action (Hahn, Murray and Carvalho 2020). No test can rule that out: with 200 levels, a dependence too
weak to detect can still bias an effect by several standard errors. So `fit`, `Logs` and `evaluate` all
adjust for the same columns, always and without shrinkage, by least squares:

    a constant; a linear spline of each number, and whether it is missing; every level of each category;
    each date's weekday, month and hour; and each cluster, unless whole clusters were assigned.

A number may really be a code, such as a store's, and a date may carry a shock of its own. So if the action
jumps about between a number's neighbouring values, every value gets a knot, which makes it a level.

By the theorem of Frisch and Waugh (1933) and Lovell (1963), an effect then rests only on the part of the
action that these columns leave unexplained.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from bayesdecide.data.calendar import Calendar
from bayesdecide.data.features import MAX_LEVELS, informative
from bayesdecide.data.trial import Trial

# Splines get a column for this many rows, which costs a randomised trial at most 2% in standard error.
_ROWS_PER_KNOT = 25
_MAX_KNOTS = 24  # enough for an hour that is given as a number
_MAX_SPLINE_COLUMNS = 200  # of all numbers together, which bounds the time of a regression
_ROWS_FOR_KNOTS = 50_000  # quantiles from more rows would hardly move
_ROWS_PER_CODE = 3  # a number whose values repeat less than this is not taken for a code
_ACTIONS_TESTED = 4  # the commonest ones: testing more costs time, and adds false alarms
# Standard errors: lower finds more codes, and gives more smooth numbers needless knots.
_JUMP_Z = 2.5
_RIDGE = 1e-10  # relative to a column's size; it only settles columns that repeat others
# Conjugate gradients run nearly to rounding error, since stopping early would shrink small levels.
_RELATIVE_TOLERANCE = 1e-10
_ABSOLUTE_TOLERANCE = 1e-12
# Rows' worth of comparisons inside clusters. Fewer are taken for slips in assigning whole clusters.
_MIN_ROWS_WITHIN = 10


@dataclass(frozen=True, eq=False)
class Confounders:
    """Turns encoded units into a sparse matrix of those columns, apart from the clusters.

    Attributes
    ----------
    knots : dict
        The spline's knots, by the position of each number or date that varies.
    level_counts : dict
        The number of levels, by the position of each category.
    calendar : Calendar
    """

    knots: dict[int, np.ndarray]
    level_counts: dict[int, int]
    calendar: Calendar

    @classmethod
    def of(cls, trial: Trial, independent_units: int | None = None) -> Confounders:
        """Choose the columns from a trial's complete rows.

        Where whole clusters were assigned, give their number as `independent_units`: splines with a
        knot for every few rows would tell the clusters apart, and so explain the action entirely.
        """
        features = trial.covariates
        used = informative(features, trial.x[:, : len(features)])
        level_counts = {i: len(features[i].levels) for i in used if features[i].kind == "category"}
        numbers = [position for position in used if position not in level_counts]
        n_units = independent_units or len(trial.y)
        spline_columns = min(n_units // _ROWS_PER_KNOT, _MAX_SPLINE_COLUMNS)
        knot_count = int(np.clip(1 + spline_columns // max(len(numbers), 1), 2, _MAX_KNOTS))
        knots = {
            position: _knots(trial, position, knot_count, may_be_code=not independent_units)
            for position in numbers
        }
        return cls(knots=knots, level_counts=level_counts, calendar=Calendar.of(features, trial.x))

    def categories(self, x: np.ndarray) -> list[tuple[np.ndarray, int]]:
        """Return the units' levels and the number of levels, for each category and calendar cycle."""
        categories = [(x[:, position], count) for position, count in self.level_counts.items()]
        for levels, cycle in zip(self.calendar.columns(x), self.calendar.features, strict=True):
            categories.append((levels, len(cycle.levels)))
        return categories

    def __call__(self, x: np.ndarray) -> sparse.csr_array:
        """Return the (unit, column) matrix. Its first column is the constant."""
        blocks = [indicators(np.zeros(len(x), dtype=int), 1)]
        for position, knots in self.knots.items():
            blocks.append(_spline(x[:, position], knots))
        for levels, n_levels in self.categories(x):
            # A level that was not seen has the code `n_levels`, and a missing one comes after it.
            blocks.append(indicators(np.nan_to_num(levels, nan=n_levels + 1), n_levels + 2))
        return sparse.hstack(blocks, format="csr")


class Projection:
    """Weighted least squares on a sparse matrix, with a fixed effect for each cluster.

    Clusters are absorbed rather than given columns, so there may be as many as there are rows.

    Parameters
    ----------
    matrix : (row, column) sparse array
    weight : (row,) array
    clusters : (row,) array of whole numbers from zero, optional
    """

    def __init__(
        self, matrix: sparse.csr_array, weight: np.ndarray, clusters: np.ndarray | None = None
    ) -> None:
        self.matrix = matrix
        self.weight = weight
        # Without clusters, the one group's effect is the intercept.
        self.groups = np.zeros(len(weight), dtype=int) if clusters is None else clusters
        self._group_weight = np.maximum(np.bincount(self.groups, weight), 1e-300)
        weighted = sparse.diags_array(weight) @ matrix
        gram = matrix.T @ weighted
        totals = indicators(self.groups, len(self._group_weight)).T @ weighted
        self._column_squares = np.where(gram.diagonal() > 0, gram.diagonal(), 1.0)
        between = totals.T @ (sparse.diags_array(1 / self._group_weight) @ totals)
        self._gram = (gram - between + sparse.diags_array(_RIDGE * self._column_squares)).tocsr()

    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the dense Gram matrix within clusters, and each column's whole sum of squares."""
        return self._gram.toarray() - np.diag(_RIDGE * self._column_squares), self._column_squares

    def group_means(self, values: np.ndarray) -> np.ndarray:
        """Return each cluster's weighted mean of a value for each row."""
        return np.bincount(self.groups, self.weight * values) / self._group_weight

    def coefficients(self, values: np.ndarray) -> np.ndarray:
        """Return the columns' coefficients. A category's average to zero over the rows."""
        within = values - self.group_means(values)[self.groups]
        # Conjugate gradients (Hestenes and Stiefel 1952) need no factorisation, which crossed
        # categories would make dense.
        solution, _ = cg(
            self._gram,
            self.matrix.T @ (self.weight * within),
            rtol=_RELATIVE_TOLERANCE,
            atol=_ABSOLUTE_TOLERANCE * float(self.weight @ np.abs(values)),
            M=sparse.diags_array(1 / self._column_squares),
        )
        return solution

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return what neither the columns nor the clusters explain."""
        rest = values - self.matrix @ self.coefficients(values)
        return rest - self.group_means(rest)[self.groups]


def action_columns(trial: Trial) -> np.ndarray:
    """Return the (row, column) action: a dose in standard units, or an indicator of each but the first."""
    if trial.roles.continuous:
        dose = trial.dose
        return ((dose - dose.mean()) / dose.std())[:, None]
    return (trial.arm[:, None] == np.arange(1, len(trial.actions))).astype(float)


def varies_within(trial: Trial, clusters: np.ndarray) -> bool:
    """Tell whether actions can be compared inside clusters. If not, whole clusters were assigned."""
    sizes = np.maximum(np.bincount(clusters), 1)
    if trial.roles.continuous:
        dose = trial.dose
        within = dose - (np.bincount(clusters, dose) / sizes)[clusters]
        rows_worth = within @ within / dose.var()
    else:
        n_actions = np.int64(len(trial.actions))
        cells, cell_sizes = np.unique(clusters * n_actions + trial.arm, return_counts=True)
        majority_sizes = np.zeros(len(sizes), dtype=int)
        np.maximum.at(majority_sizes, cells // n_actions, cell_sizes)
        rows_worth = 2 * (len(clusters) - majority_sizes.sum())  # each odd one out makes a pair
    return bool(rows_worth >= min(_MIN_ROWS_WITHIN, len(clusters) / 10))


def indicators(codes: np.ndarray, count: int) -> sparse.csr_array:
    """Return the (row, level) indicators of codes from zero to `count` less one."""
    entries = (np.ones(len(codes)), codes.astype(np.intp), np.arange(len(codes) + 1))
    return sparse.csr_array(entries, shape=(len(codes), count))


def _knots(trial: Trial, position: int, max_knots: int, *, may_be_code: bool) -> np.ndarray:
    """Return a number's distinct values if they are few or act as codes, and otherwise quantiles."""
    values = trial.x[:, position]
    is_present = ~np.isnan(values)
    present = values[is_present]
    sample = present[:: 1 + len(present) // _ROWS_FOR_KNOTS]
    knots = np.unique(sample)
    if len(knots) > max_knots:
        values_repeat = len(knots) <= min(MAX_LEVELS, len(sample) / _ROWS_PER_CODE)
        if may_be_code and values_repeat and _action_jumps_about(trial, is_present, present):
            return np.unique(present)
        knots = np.quantile(sample, np.linspace(0, 1, max_knots)[1:-1], method="lower")
    return np.unique([present.min(), *knots, present.max()])


def _action_jumps_about(trial: Trial, rows: np.ndarray, values: np.ndarray) -> bool:
    """Tell whether the action differs between neighbouring values by more than chance.

    The statistic is the mean square successive difference (von Neumann 1941).
    """
    _, level, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if trial.roles.continuous:
        actions = [trial.dose[rows]]
    else:
        commonest = np.argsort(-trial.counts)[:_ACTIONS_TESTED]
        actions = [trial.arm[rows] == arm for arm in commonest]
    for action in actions:
        steps = np.diff(np.bincount(level, action) / sizes)
        step_variances = (1 / sizes[1:] + 1 / sizes[:-1]) * action.var()
        squares = steps**2 / (step_variances + 1e-300)
        # By chance each has a mean of one and, as neighbours share a value, adds three to the variance.
        if squares.sum() > len(steps) + _JUMP_Z * np.sqrt(3 * len(steps)):
            return True
    return False


def _spline(values: np.ndarray, knots: np.ndarray) -> sparse.csr_array:
    """Return the linear B-spline of each knot but the first, whose column marks missing values."""
    missing = np.isnan(values)
    place = np.interp(np.where(missing, knots[0], values), knots, np.arange(len(knots)))
    left = np.floor(place).astype(np.intp)
    toward_right = place - left
    heights = np.column_stack([np.where(left == 0, missing, 1 - toward_right), toward_right])
    columns = np.column_stack([left, np.minimum(left + 1, len(knots) - 1)])
    entries = (heights.ravel(), columns.ravel(), 2 * np.arange(len(values) + 1))
    block = sparse.csr_array(entries, shape=(len(values), len(knots)))
    block.eliminate_zeros()
    return block
