"""Finding the regions of feature space in which an action was clearly never taken.

A region counts only if its emptiness would be astonishing at the rate at which the action was
taken just outside it. So a randomised trial has none, and neither has an action that merely
becomes rare. The search takes empty tails and levels where it finds them, and otherwise splits
where the rate changes most and looks again, which reaches corners, bands and slanted edges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import xlogy

from bayesdecide.data.features import Feature
from bayesdecide.messages.text import percent

# The log-likelihood ratio at which a region counts as empty. It is that of 32 rows at a rate of one
# half, and is strict because so many regions are searched.
_EMPTY_LOG_RATIO = 22.0
# What a split must add to the log-likelihood, so that noise seldom makes one.
_SPLIT_LOG_RATIO = 10.0
_MAX_DEPTH = 6  # deeper searches follow slanted edges more closely, and take longer
_CUTS = 64  # about so many quantiles of a number are tried as splits
_ROWS_FOR_CUTS = 4096  # enough to place those quantiles
_MIN_TAIL_ROWS = 8  # shorter tails are not worth testing
_NEIGHBOURS_PER_ROW = 4  # of a tail: more give a steadier rate, but a less local one
_LEVEL_ODDS = 20  # against any level being empty by chance, which is a test at 5%
_MAX_RATE = 0.99  # keeps the log probability of an empty level finite
_MAX_CONDITIONS_DESCRIBED = 3  # more are hard to read
_MAX_VALUES_SHOWN = 6  # likewise
_MIN_UNITS_DESCRIBED = 10  # describing fewer would come close to showing people's own values

_WORDS = {  # for each test, and for its negation
    "<": ("<", "≥"),
    ">": (">", "≤"),
    "in": ("is", "is not"),
    "missing": ("is missing", "is known"),
}


class Condition(NamedTuple):
    """A test of one feature. Negating a comparison takes in the missing cells too."""

    feature: int
    test: Literal["<", ">", "in", "missing"]
    value: tuple[float, ...] = ()
    negated: bool = False

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Apply the test to a feature's encoded values."""
        if self.test == "missing":
            passed = np.isnan(values)
        elif self.test == "in":
            passed = np.isin(values, self.value)
        elif self.test == "<":
            passed = values < self.value[0]
        else:
            passed = values > self.value[0]
        return passed != self.negated

    def show(self, feature: Feature) -> str:
        """Write the test in the user's terms."""
        plain, negation = _WORDS[self.test]
        words = negation if self.negated else plain
        values = [feature.show(value) for value in self.value[:_MAX_VALUES_SHOWN]]
        if len(self.value) > _MAX_VALUES_SHOWN:
            values.append("…")
        return f"{feature.name} {words} {' or '.join(values)}".strip()


@dataclass(frozen=True)
class Region:
    """The units that pass every condition."""

    conditions: tuple[Condition, ...]

    def holds(self, x: np.ndarray) -> np.ndarray:
        """Tell which encoded units lie in the region."""
        return np.logical_and.reduce([test.holds(x[:, test.feature]) for test in self.conditions])

    def show(self, features: Sequence[Feature]) -> str:
        """Write the region in the user's terms."""
        return " and ".join(test.show(features[test.feature]) for test in self.conditions)


class _EmptySide(NamedTuple):
    """A condition that no row with the action meets, and the evidence that this is no accident."""

    log_ratio: float
    condition: Condition


def empty_regions(
    features: Sequence[Feature], x: np.ndarray, taken: np.ndarray, path: tuple[Condition, ...] = ()
) -> Iterator[Region]:
    """Yield regions, within `path`, that hold many rows and none for which `taken` is true."""
    while taken.any() and not taken.all():
        candidates = (
            side
            for index, feature in enumerate(features)
            for side in _empty_sides(index, feature, x[:, index], taken)
        )
        clearest = max(candidates, key=lambda side: side.log_ratio, default=None)
        if clearest is None or clearest.log_ratio < _EMPTY_LOG_RATIO:
            break
        condition = clearest.condition
        yield Region((*path, condition))
        outside = ~condition.holds(x[:, condition.feature])
        x = x[outside]
        taken = taken[outside]
    if len(path) >= _MAX_DEPTH:
        return
    split = _best_split(features, x, taken)
    if split is None:
        return
    for condition in (split, split._replace(negated=True)):
        inside = condition.holds(x[:, condition.feature])
        yield from empty_regions(features, x[inside], taken[inside], (*path, condition))


def where_mostly(features: Sequence[Feature], x: np.ndarray, marked: np.ndarray) -> str:
    """Describe the marked units by a few conditions, or return "" if nothing sets them apart."""
    path: list[Condition] = []
    inside = np.ones(len(x), dtype=bool)
    while len(path) < _MAX_CONDITIONS_DESCRIBED:
        condition = _best_split(features, x[inside], marked[inside])
        if condition is None:
            break
        passes = condition.holds(x[:, condition.feature])
        if marked[inside & ~passes].mean() > marked[inside & passes].mean():
            condition = condition._replace(negated=True)
            passes = ~passes
        if marked[inside & passes].sum() < max(marked.sum() / 2, _MIN_UNITS_DESCRIBED):
            break
        inside &= passes
        path = [earlier for earlier in path if not _tightens(condition, earlier)]
        path.append(condition)
    if not path:
        return ""
    share = percent(marked[inside].sum() / marked.sum())
    return f"{share} have {Region(tuple(path)).show(features)}"


def _tightens(later: Condition, earlier: Condition) -> bool:
    """Tell whether a condition bounds the same side of the same number as an earlier one."""
    return earlier.test == "<" and earlier._replace(value=later.value) == later


def _log_likelihood(n_taken: np.ndarray | int, n_rows: np.ndarray | int) -> np.ndarray:
    """Return the maximum of the Bernoulli log-likelihood."""
    rate = n_taken / np.maximum(n_rows, 1)
    return xlogy(n_taken, rate) + xlogy(n_rows - n_taken, 1 - rate)


def _log_ratio(n_empty: int, taken_nearby: np.ndarray) -> float:
    """Return the log-likelihood ratio against the empty rows sharing one rate with those nearby."""
    n_taken = int(taken_nearby.sum())
    n_nearby = len(taken_nearby)
    return float(_log_likelihood(n_taken, n_nearby) - _log_likelihood(n_taken, n_nearby + n_empty))


def _empty_sides(
    index: int, feature: Feature, values: np.ndarray, taken: np.ndarray
) -> Iterator[_EmptySide]:
    """Yield the conditions on one feature under which the action was never taken."""
    missing = np.isnan(values)
    if missing.all():
        return
    if missing.any():
        for negated, side in ((False, missing), (True, ~missing)):
            if not taken[side].any():
                condition = Condition(index, "missing", negated=negated)
                yield _EmptySide(_log_ratio(int(side.sum()), taken[~side]), condition)
        values = values[~missing]
        taken = taken[~missing]
    if not taken.any():
        return
    if feature.kind == "category":
        yield from _empty_levels(index, values, taken)
    else:
        yield from _empty_tails(index, values, taken)


def _empty_levels(index: int, values: np.ndarray, taken: np.ndarray) -> Iterator[_EmptySide]:
    levels = values.astype(int)
    n_rows = np.bincount(levels)
    n_taken = np.bincount(levels, taken)
    empty = np.flatnonzero((n_taken == 0) & (n_rows > 0))
    # Small levels count together only if each is unlikely to be empty by chance.
    log_p_empty = n_rows[empty] * np.log1p(-min(taken.mean(), _MAX_RATE))
    empty = empty[-log_p_empty > np.log(_LEVEL_ODDS * len(n_rows))]
    if len(empty):
        condition = Condition(index, "in", tuple(empty.astype(float)))
        taken_elsewhere = taken[~condition.holds(values)]
        yield _EmptySide(_log_ratio(int(n_rows[empty].sum()), taken_elsewhere), condition)


def _empty_tails(index: int, values: np.ndarray, taken: np.ndarray) -> Iterator[_EmptySide]:
    for sign in (1, -1):  # the upper tail, and then the lower
        edge = (sign * values[taken]).max()
        depth = edge - sign * values  # how far inside the edge each row lies
        n_beyond = int((depth < 0).sum())
        if n_beyond < _MIN_TAIL_ROWS:
            continue
        inside = np.flatnonzero(depth >= 0)
        last = min(_NEIGHBOURS_PER_ROW * n_beyond, len(inside)) - 1
        nearby = inside[depth[inside] <= np.partition(depth[inside], last)[last]]
        condition = Condition(index, ">" if sign > 0 else "<", (float(sign * edge),))
        yield _EmptySide(_log_ratio(n_beyond, taken[nearby]), condition)


def _best_split(features: Sequence[Feature], x: np.ndarray, taken: np.ndarray) -> Condition | None:
    """Return the condition across which the rate differs most, if it clearly differs."""
    n_taken = int(taken.sum())
    n_rows = len(taken)
    best_log_likelihood = _SPLIT_LOG_RATIO + float(_log_likelihood(n_taken, n_rows))
    best = None
    for index, feature in enumerate(features):
        present = ~np.isnan(x[:, index])
        if not present.any():
            continue
        cuts, rows_inside, taken_inside = _counts_by_cut(feature, x[present, index], taken[present])
        inside = _log_likelihood(taken_inside, rows_inside)
        outside = _log_likelihood(n_taken - taken_inside, n_rows - rows_inside)
        log_likelihood = inside + outside
        if log_likelihood.max() > best_log_likelihood:
            best_log_likelihood = log_likelihood.max()
            cut = float(cuts[log_likelihood.argmax()])
            best = Condition(index, "in" if feature.kind == "category" else "<", (cut,))
    return best


def _counts_by_cut(
    feature: Feature, values: np.ndarray, taken: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the levels or cuts to try, how many rows each selects, and how many of those took the action.

    A level selects its own rows, and a cut the rows strictly below it.
    """
    if feature.kind == "category":
        cuts = np.arange(len(feature.levels) + 1.0)
        cells = values.astype(int)
    else:
        sample = np.sort(values[:: max(1, len(values) // _ROWS_FOR_CUTS)])
        cuts = np.unique(sample[:: max(1, len(sample) // _CUTS)])
        cells = np.searchsorted(cuts, values, "right")
    n_rows = np.bincount(cells, minlength=len(cuts) + 1)[:-1]
    n_taken = np.bincount(cells, taken, minlength=len(cuts) + 1)[:-1]
    if feature.kind == "category":
        return cuts, n_rows, n_taken
    return cuts, n_rows.cumsum(), n_taken.cumsum()
