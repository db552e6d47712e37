"""Rows that a join has repeated, told apart from rows that repeat by nature.

A copy agrees with its original in everything: features, action and outcome. Separate units do so
only by chance, and chance also leaves near misses, which agree in all but the outcome or the action.
So repeats are taken for copies when there are far more of them than chance and the near misses
explain. Either half of a row can show that. Features that identify a unit show it for any outcome,
and an outcome that is recorded finely shows it for any features. Where both are coarse, only a
table that was multiplied as a whole can be recognised.

Only the columns that are used are compared, since the joined ones usually differ between copies.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, listing

_TOLERATED_SHARE = 0.05  # so many copies narrow an interval by about as much
_FEW_COPIES = 10
_MANY_DISTINCT = 30
_TIMES_CHANCE = 5
_SIGNIFICANCE = 1e-4
_NEAR_MISSES_ALLOWED = 0.1  # as a share of those that chance would give


class _Rows(NamedTuple):
    """Codes that number each row's distinct values from zero, and the outcome itself."""

    features: np.ndarray
    action: np.ndarray
    outcome: np.ndarray
    cell: np.ndarray  # the features and the action together
    whole: np.ndarray
    y: np.ndarray


class _Copies(NamedTuple):
    """Which rows repeat an earlier one, and whether they are too many and too certain to go on."""

    is_copy: np.ndarray
    serious: bool


def check_repeats(
    *,
    x: np.ndarray,
    action: np.ndarray,
    y: np.ndarray,
    positions: np.ndarray,
    index: pd.Index,
    columns: list[object],
    refuse: bool = True,
    clusters: np.ndarray | None = None,
) -> list[Diagnostic]:
    """Refuse a table in which many rows are copies, and report one in which a few are.

    The message names the `columns`, and the rows by their `positions` in the table's `index`.
    Copies inside one of the `clusters` do not count.
    """
    outcome = _codes(y)
    if outcome.max() + 1 == len(y):
        return []
    features = _joint_codes(x.T, len(y))
    action = _codes(action)
    cell = _joint_codes([features, action], len(y))
    rows = _Rows(features, action, outcome, cell, _joint_codes([cell, outcome], len(y)), y)
    if clusters is not None:
        kept = ~_is_repeat(_joint_codes([rows.whole, _codes(clusters)], len(y)))
        rows = _Rows._make([*(_codes(codes[kept]) for codes in rows[:-1]), y[kept]])
        positions = positions[kept]
    is_repeat = _is_repeat(rows.whole)
    if not is_repeat.any():
        return []
    witnesses = (_shown_by_features, _shown_by_outcome, _shown_by_counts)
    found = [witness(rows, is_repeat) for witness in witnesses]
    is_copy = np.any([copies.is_copy for copies in found], axis=0)
    if not is_copy.any():
        return []
    in_table_order = np.argsort(positions)
    whole = rows.whole[in_table_order]
    labels = index[positions[in_table_order]]
    first_copied = pd.unique(whole[np.isin(whole, rows.whole[is_copy])])[:3]
    examples = "; ".join(f"rows {listing(labels[whole == code], 4)}" for code in first_copied)
    message = (
        f"Rows are repeated more often than chance allows, as after a join: at least "
        f"{is_copy.sum():,} of {count(len(is_copy), 'row')} duplicate another in all of "
        f"{listing(columns)} ({examples}). Copies count as new evidence, so intervals come out too "
        "narrow. Keep one row per unit, for example with drop_duplicates(subset=...)."
    )
    if refuse and any(copies.serious for copies in found):
        raise InputError(
            f"{message} If they really are separate units, number them in a column named 'id' and "
            "list it among the features."
        )
    return [Diagnostic("repeated_rows", message)]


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
    # With this many expected, having none is a coincidence of 2% or less.
    noticeable = expected_outcomes >= 1 and expected_outcomes + expected_actions >= 4
    # Where a group holds several distinct rows, its repeats may well be chance.
    distinct_rows = np.bincount(rows.features[~is_repeat])
    is_copy = is_repeat & (distinct_rows[rows.features] == 1) & (too_alike and noticeable)
    certain = expected_outcomes >= -np.log(_SIGNIFICANCE)
    return _Copies(is_copy, serious=certain and _are_many(is_copy))


def _mixed_groups(group: np.ndarray, values: np.ndarray) -> tuple[int, float]:
    """Count the groups whose values differ, and bound from below how many would if shuffled."""
    sizes = np.bincount(group)
    any_member = np.empty(len(sizes), values.dtype)
    any_member[group] = values
    mixed = np.count_nonzero(np.bincount(group, values != any_member[group]))
    shares = np.bincount(values) / len(values)
    chance_alike = (shares @ shares) * shares.max() ** (sizes[sizes > 1] - 2)
    return int(mixed), float((1 - chance_alike).sum())


def _shown_by_outcome(rows: _Rows, is_repeat: np.ndarray) -> _Copies:
    """Find copies where outcomes tie within a cell, but seldom tie across cells or nearly tie."""
    from scipy.special import pdtrc

    cell = rows.cell[~is_repeat]
    outcome = rows.outcome[~is_repeat]
    multiplicity = np.bincount(rows.whole)[rows.whole[~is_repeat]]
    distinct_in_cell = np.bincount(cell)
    distinct_with_value = np.bincount(outcome)
    # A heap such as zero spending says nothing either way.
    rows_with_value = np.bincount(rows.outcome)
    is_heap = rows_with_value > 10 * np.median(rows_with_value)
    if len(distinct_in_cell) > len(cell) / 2:
        is_heap &= distinct_with_value > 1  # there it is one unit, copied very often
    judged = ~is_heap[outcome]

    share_elsewhere = (distinct_with_value[outcome] - 1) / len(outcome)
    companions = np.minimum(np.bincount(rows.cell) - 1, distinct_in_cell)[cell]
    expected = (1 - (1 - share_elsewhere) ** companions)[judged].sum()
    expected += _ties_from_rounding(cell, rows.y[~is_repeat])
    repeated = np.count_nonzero(multiplicity[judged] > 1)
    if repeated <= _TIMES_CHANCE * expected or pdtrc(repeated - 1, expected) > _SIGNIFICANCE:
        return _Copies(np.zeros(len(is_repeat), bool), serious=False)
    # Features can also narrow an outcome to a few values, as a product does its price. So the ties
    # alone are only reported, and a refusal needs a second witness.
    testimony = _testimony_of_actions(rows, is_repeat, np.where(judged, multiplicity, 1))
    judged_rows = ~is_heap[rows.outcome]
    is_copy = is_repeat & judged_rows & (testimony != "separate")
    certain = testimony == "copies" or _too_regular(multiplicity[judged])
    return _Copies(is_copy, serious=certain and _are_many(is_copy[judged_rows]))


def _ties_from_rounding(cell: np.ndarray, y: np.ndarray) -> float:
    """Estimate how many outcomes would tie within a cell, from how many lie a few steps apart."""
    levels = np.unique(y)
    step = np.diff(levels).min(initial=np.inf)
    order = np.lexsort((y, cell))
    distances = np.diff(y[order])[np.diff(cell[order]) == 0]
    # A difference of one step is twice as likely as a tie, since it has two signs.
    return float(((step / distances) ** 2).sum() / 2)


def _testimony_of_actions(
    rows: _Rows, is_repeat: np.ndarray, multiplicity: np.ndarray
) -> Literal["copies", "separate", "unclear"]:
    """Tell whether rows with the same features share their action as often as copies would.

    Copies inflate Pearson's statistic of features against actions by their multiplicity.
    """
    from scipy.special import chdtr, chdtrc

    group_sizes = np.bincount(rows.features)
    shares = np.bincount(rows.action) / len(rows.action)
    degrees = (len(group_sizes) - 1) * (len(shares) - 1)
    if degrees == 0:
        return "unclear"
    expected = group_sizes[rows.features] * shares[rows.action]
    statistic = (np.bincount(rows.cell)[rows.cell] / expected).sum() - len(expected)
    extra_pairs = np.bincount(rows.features[~is_repeat], multiplicity * (multiplicity - 1.0))
    inflation = 1 + (extra_pairs / group_sizes).mean()
    if chdtr(degrees, statistic / inflation) < 0.01:
        return "separate"
    mixed, expected_mixed = _mixed_groups(rows.features, rows.action)
    assigned_singly = mixed > _NEAR_MISSES_ALLOWED * expected_mixed
    return "copies" if assigned_singly and chdtrc(degrees, statistic) < _SIGNIFICANCE else "unclear"


def _too_regular(multiplicity: np.ndarray) -> bool:
    """Tell whether rows come in pairs, say, with too few single rows and triples to be independent.

    The counts of independent draws are a mixture of Poisson counts. So if n[k] distinct rows occur k
    times, k! n[k] is log-convex, which bounds n[k + 1] from below.
    """
    from scipy.special import pdtr

    n = np.append(np.bincount(multiplicity), 0)
    k = np.arange(2, len(n) - 1)
    least = k / (k + 1) * n[k] ** 2.0 / (n[k - 1] + 1)
    # Half of the bound leaves room for its own sampling error.
    return bool(((n[k] >= _FEW_COPIES) & (pdtr(n[k + 1], least / 2) < _SIGNIFICANCE)).any())


def _shown_by_counts(rows: _Rows, is_repeat: np.ndarray) -> _Copies:
    """Find copies where every distinct row occurs an even number of times, or a multiple of three, say."""
    multiplicity = np.bincount(rows.whole)
    # An outcome without noise repeats as regularly as its design does.
    noisy = len(multiplicity) > rows.cell.max() + 1
    multiplied = noisy and len(multiplicity) >= _MANY_DISTINCT and np.gcd.reduce(multiplicity) > 1
    return _Copies(is_repeat & multiplied, serious=bool(multiplied))


def _are_many(is_copy: np.ndarray) -> bool:
    return bool(is_copy.sum() > max(_FEW_COPIES, _TOLERATED_SHARE * len(is_copy)))


def _codes(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _joint_codes(columns: Iterable[np.ndarray], length: int) -> np.ndarray:
    """Number the distinct combinations of some columns' values."""
    joint = np.zeros(length, np.int64)
    for values in columns:
        joint = _codes(joint * length + _codes(values))
        if joint.max() + 1 == length:
            break
    return joint


def _is_repeat(codes: np.ndarray) -> np.ndarray:
    """Tell which codes came earlier too. They are numbered in order of first appearance."""
    return np.diff(np.maximum.accumulate(codes), prepend=-1) == 0
