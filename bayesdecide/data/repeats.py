"""Rows that a join has repeated, told apart from rows that repeat by nature.

A copy agrees with its original in everything: features, action and outcome. Separate units do so
only by chance, and chance also leaves near misses, which agree in all but the outcome or the action.
So repeats are taken for copies when there are far more of them than chance and the near misses
explain. Either half of a row can show that. Features that identify a unit show it for any outcome,
and an outcome that is recorded finely shows it for any features. Where both are coarse, only a
table that was multiplied as a whole can be recognised.

Only the columns that are used are compared, since the joined ones usually differ between copies.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, listing

# A table is refused only if its copies exceed both of these. Fewer are reported.
_TOLERATED_SHARE = 0.05  # so many copies narrow an interval by about as much
_FEW_COPIES = 10

# How strong the evidence must be. A stricter value spares more honest tables and misses more copies.
_SIGNIFICANCE = 1e-4  # to take repeats for copies
_SEPARATE_SIGNIFICANCE = 0.01  # to take them for separate units after all
_TIMES_CHANCE = 5  # ties in the outcome, as a multiple of those that chance would give
_NEAR_MISSES_ALLOWED = 0.1  # as a share of those that chance would give
_MIN_EXPECTED_NEAR_MISSES = 4  # with this many expected, having none is a coincidence of 2% or less
_MIN_DISTINCT_ROWS = 30  # the counts of fewer may share a divisor by chance

_HEAP_RATIO = 10  # a value that is so many times as common as the median one is a heap


class _Rows(NamedTuple):
    """Codes that number each row's distinct values from zero, and the outcome itself."""

    features: np.ndarray
    action: np.ndarray
    outcome: np.ndarray
    cell: np.ndarray  # the features and the action together
    whole: np.ndarray  # the cell and the outcome together
    y: np.ndarray

    def take(self, kept: np.ndarray) -> _Rows:
        """Return some of the rows, numbered afresh."""
        return _Rows(
            features=_codes(self.features[kept]),
            action=_codes(self.action[kept]),
            outcome=_codes(self.outcome[kept]),
            cell=_codes(self.cell[kept]),
            whole=_codes(self.whole[kept]),
            y=self.y[kept],
        )


class _Copies(NamedTuple):
    """Which rows copy an earlier one, and whether they are too many and too certain to go on."""

    is_copy: np.ndarray
    serious: bool


def check_repeats(
    *,
    x: np.ndarray,
    action: np.ndarray,
    y: np.ndarray,
    positions: np.ndarray,
    index: pd.Index,
    columns: Sequence[Hashable],
    refuse: bool = True,
    clusters: np.ndarray | None = None,
) -> list[Diagnostic]:
    """Refuse a table in which many rows are copies, and report one in which a few are.

    The message names the `columns`, and the rows by their `positions` in the table's `index`.
    Copies inside one of the `clusters` do not count.
    """
    outcome = _codes(y)
    if outcome.max() + 1 == len(y):  # no two outcomes are equal
        return []
    features = _joint_codes(x.T, len(y))
    action = _codes(action)
    cell = _joint_codes([features, action], len(y))
    whole = _joint_codes([cell, outcome], len(y))
    rows = _Rows(features=features, action=action, outcome=outcome, cell=cell, whole=whole, y=y)
    if clusters is not None:
        kept = ~_is_repeat(_joint_codes([whole, _codes(clusters)], len(y)))
        rows = rows.take(kept)
        positions = positions[kept]
    is_repeat = _is_repeat(rows.whole)
    if not is_repeat.any():
        return []

    findings = [
        _shown_by_features(rows, is_repeat),
        _shown_by_outcome(rows, is_repeat),
        _shown_by_counts(rows, is_repeat),
    ]
    is_copy = np.any([copies.is_copy for copies in findings], axis=0)
    if not is_copy.any():
        return []
    examples = _examples(rows.whole, is_copy, positions=positions, index=index)
    message = (
        f"Rows are repeated more often than chance allows, as after a join: at least "
        f"{is_copy.sum():,} of {count(len(is_copy), 'row')} duplicate another in all of "
        f"{listing(columns)} ({examples}). Copies count as new evidence, so intervals come out too "
        "narrow. Keep one row per unit, for example with drop_duplicates(subset=...)."
    )
    if refuse and any(copies.serious for copies in findings):
        raise InputError(
            f"{message} If they really are separate units, number them in a column named 'id' and "
            "list it among the features."
        )
    return [Diagnostic("repeated_rows", message)]


def _examples(
    codes: np.ndarray, is_copy: np.ndarray, *, positions: np.ndarray, index: pd.Index
) -> str:
    """Name the table's first few sets of equal rows."""
    copied_codes = codes[is_copy]
    table_order = np.argsort(positions)
    codes = codes[table_order]
    labels = index[positions[table_order]]
    first_copied = pd.unique(codes[np.isin(codes, copied_codes)])[:3]
    return "; ".join(f"rows {listing(labels[codes == code], 4)}" for code in first_copied)


def _shown_by_features(rows: _Rows, is_repeat: np.ndarray) -> _Copies:
    """Find copies where rows with the same features hardly ever differ in outcome or in action.

    Both are needed: members of a cluster may share an action, and an outcome may have no noise.
    """
    mixed_outcomes, expected_outcomes = _mixed_groups(rows.features, rows.outcome)
    mixed_actions, expected_actions = _mixed_groups(rows.features, rows.action)
    too_alike = (
        mixed_outcomes <= _NEAR_MISSES_ALLOWED * expected_outcomes
        and mixed_actions <= _NEAR_MISSES_ALLOWED * expected_actions
    )
    noticeable = (
        expected_outcomes >= 1 and expected_outcomes + expected_actions >= _MIN_EXPECTED_NEAR_MISSES
    )
    if not (too_alike and noticeable):
        return _no_copies(rows)
    # Where a group holds several distinct rows, its repeats may well be chance.
    distinct_rows = np.bincount(rows.features[~is_repeat])
    is_copy = is_repeat & (distinct_rows[rows.features] == 1)
    # A Poisson count with this mean is zero with a probability under the significance level.
    certain = expected_outcomes >= -np.log(_SIGNIFICANCE)
    return _Copies(is_copy, serious=certain and _are_many(is_copy))


def _mixed_groups(group: np.ndarray, values: np.ndarray) -> tuple[int, float]:
    """Count the groups whose values differ, and bound from below how many would if shuffled."""
    sizes = np.bincount(group)
    any_member = np.empty(len(sizes), values.dtype)
    any_member[group] = values
    mixed = np.count_nonzero(np.bincount(group, values != any_member[group]))
    shares = np.bincount(values) / len(values)
    probability_alike = (shares @ shares) * shares.max() ** (sizes[sizes > 1] - 2)
    return int(mixed), float((1 - probability_alike).sum())


def _shown_by_outcome(rows: _Rows, is_repeat: np.ndarray) -> _Copies:
    """Find copies where outcomes tie within a cell, but seldom tie across cells or nearly tie."""
    from scipy.special import pdtrc as poisson_sf

    is_first = ~is_repeat
    is_heap = _heaps(rows, is_first)
    # These have an entry for each distinct row.
    multiplicity = np.bincount(rows.whole)[rows.whole[is_first]]
    is_tested = ~is_heap[rows.outcome[is_first]]

    n_ties = np.count_nonzero(multiplicity[is_tested] > 1)
    expected_ties = _tie_probabilities(rows, is_first)[is_tested].sum()
    expected_ties += _ties_from_rounding(rows.cell[is_first], rows.y[is_first])
    if (
        n_ties <= _TIMES_CHANCE * expected_ties
        or poisson_sf(n_ties - 1, expected_ties) > _SIGNIFICANCE
    ):
        return _no_copies(rows)

    # Features can also narrow an outcome to a few values, as a product does its price. So the ties
    # alone are only reported, and a refusal needs a second test to agree.
    by_actions = _test_actions(rows, is_repeat, np.where(is_tested, multiplicity, 1))
    if by_actions == "separate":
        return _no_copies(rows)
    outside_heaps = ~is_heap[rows.outcome]
    is_copy = is_repeat & outside_heaps
    certain = by_actions == "copies" or _too_regular(multiplicity[is_tested])
    return _Copies(is_copy, serious=certain and _are_many(is_copy[outside_heaps]))


def _heaps(rows: _Rows, is_first: np.ndarray) -> np.ndarray:
    """Tell which outcomes are heaps, such as zero spending, whose ties say nothing either way."""
    rows_with_value = np.bincount(rows.outcome)
    is_heap = rows_with_value > _HEAP_RATIO * np.median(rows_with_value)
    n_cells = rows.cell.max() + 1
    if n_cells > is_first.sum() / 2:
        # Cells nearly identify units here, so a heap in a single cell is one unit, copied very often.
        is_heap &= np.bincount(rows.outcome[is_first]) > 1
    return is_heap


def _tie_probabilities(rows: _Rows, is_first: np.ndarray) -> np.ndarray:
    """Return for each distinct row the probability that chance gives another in its cell its outcome."""
    cell = rows.cell[is_first]
    outcome = rows.outcome[is_first]
    share_elsewhere = (np.bincount(outcome)[outcome] - 1) / len(outcome)
    others_in_cell = np.minimum(np.bincount(rows.cell) - 1, np.bincount(cell))[cell]
    return 1 - (1 - share_elsewhere) ** others_in_cell


def _ties_from_rounding(cell: np.ndarray, y: np.ndarray) -> float:
    """Estimate how many outcomes would tie within a cell, from how many lie a few steps apart."""
    levels = np.unique(y)
    step = np.diff(levels).min(initial=np.inf)
    order = np.lexsort((y, cell))
    distances = np.diff(y[order])[np.diff(cell[order]) == 0]
    # A difference of one step is twice as likely as a tie, since it has two signs.
    return float(((step / distances) ** 2).sum() / 2)


def _test_actions(
    rows: _Rows, is_repeat: np.ndarray, multiplicity: np.ndarray
) -> Literal["copies", "separate", "unclear"]:
    """Tell whether rows with the same features share their action as often as copies would.

    Copies inflate Pearson's statistic of features against actions by their multiplicity.
    """
    from scipy.special import chdtr as chi2_cdf
    from scipy.special import chdtrc as chi2_sf

    group_sizes = np.bincount(rows.features)
    shares = np.bincount(rows.action) / len(rows.action)
    degrees_of_freedom = (len(group_sizes) - 1) * (len(shares) - 1)
    if degrees_of_freedom == 0:
        return "unclear"
    expected = group_sizes[rows.features] * shares[rows.action]
    statistic = (np.bincount(rows.cell)[rows.cell] / expected).sum() - len(expected)
    extra_pairs = np.bincount(rows.features[~is_repeat], multiplicity * (multiplicity - 1.0))
    inflation = 1 + (extra_pairs / group_sizes).mean()
    if chi2_cdf(degrees_of_freedom, statistic / inflation) < _SEPARATE_SIGNIFICANCE:
        return "separate"
    mixed, expected_mixed = _mixed_groups(rows.features, rows.action)
    assigned_singly = mixed > _NEAR_MISSES_ALLOWED * expected_mixed
    if assigned_singly and chi2_sf(degrees_of_freedom, statistic) < _SIGNIFICANCE:
        return "copies"
    return "unclear"


def _too_regular(multiplicity: np.ndarray) -> bool:
    """Tell whether rows come in pairs, say, with too few single rows and triples to be independent.

    The counts of independent draws are a mixture of Poisson counts. So if n[k] distinct rows occur k
    times, k! n[k] is log-convex, which bounds n[k + 1] from below.
    """
    from scipy.special import pdtr as poisson_cdf

    n = np.append(np.bincount(multiplicity), 0)
    k = np.arange(2, len(n) - 1)
    lower_bound = k / (k + 1) * n[k] ** 2.0 / (n[k - 1] + 1)
    # Half of the bound leaves room for its own sampling error.
    p_values = poisson_cdf(n[k + 1], lower_bound / 2)
    return bool(((n[k] >= _FEW_COPIES) & (p_values < _SIGNIFICANCE)).any())


def _shown_by_counts(rows: _Rows, is_repeat: np.ndarray) -> _Copies:
    """Find copies where every distinct row occurs an even number of times, or a multiple of three, say."""
    multiplicity = np.bincount(rows.whole)
    # An outcome without noise repeats as regularly as its design does.
    noisy = len(multiplicity) > rows.cell.max() + 1
    multiplied = (
        noisy and len(multiplicity) >= _MIN_DISTINCT_ROWS and np.gcd.reduce(multiplicity) > 1
    )
    return _Copies(is_repeat, serious=True) if multiplied else _no_copies(rows)


def _no_copies(rows: _Rows) -> _Copies:
    return _Copies(np.zeros(len(rows.y), bool), serious=False)


def _are_many(is_copy: np.ndarray) -> bool:
    return bool(is_copy.sum() > max(_FEW_COPIES, _TOLERATED_SHARE * len(is_copy)))


def _codes(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _joint_codes(columns: Iterable[np.ndarray], length: int) -> np.ndarray:
    """Number the distinct combinations of some columns' values."""
    joint = np.zeros(length, np.int64)
    for values in columns:
        joint = _codes(joint * length + _codes(values))
        if joint.max() + 1 == length:  # every row is already distinct
            break
    return joint


def _is_repeat(codes: np.ndarray) -> np.ndarray:
    """Tell which codes came earlier too. They are numbered in order of first appearance."""
    return np.diff(np.maximum.accumulate(codes), prepend=-1) == 0
