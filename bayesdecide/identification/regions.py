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

_SURPRISE = 22.0  # minus the log chance of so many rows without the action: 32 rows at one half
_SPLIT_GAIN = 10.0  # in log-likelihood
_DEPTH = 6
_CELLS = 64
_FEWEST_DESCRIBED = 10  # describing fewer would come close to showing people's own values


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
        else:
            passed = values < self.value[0] if self.test == "<" else values > self.value[0]
        return passed != self.negated

    def show(self, feature: Feature) -> str:
        """Write the test in the user's terms."""
        words = {
            "<": ("<", "≥"),
            ">": (">", "≤"),
            "in": ("is", "is not"),
            "missing": ("is missing", "is known"),
        }[self.test][self.negated]
        values = " or ".join(feature.show(value) for value in self.value[:6])
        return f"{feature.name} {words} {values}{' or …' * (len(self.value) > 6)}".strip()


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


def empty_regions(
    features: Sequence[Feature], x: np.ndarray, taken: np.ndarray, path: tuple[Condition, ...] = ()
) -> Iterator[Region]:
    """Yield regions, within `path`, that hold many rows and none for which `taken` is true."""
    while taken.any() and not taken.all():
        candidates = (
            found
            for index, feature in enumerate(features)
            for found in _empty_sides(index, feature, x[:, index], taken)
        )
        surprise, side = max(candidates, key=lambda found: found[0], default=(0.0, None))
        if side is None or surprise < _SURPRISE:
            break
        yield Region((*path, side))
        rest = ~side.holds(x[:, side.feature])
        x, taken = x[rest], taken[rest]
    if len(path) < _DEPTH and (split := _best_split(features, x, taken)):
        for side in (split, split._replace(negated=True)):
            inside = side.holds(x[:, side.feature])
            yield from empty_regions(features, x[inside], taken[inside], (*path, side))


def where_mostly(features: Sequence[Feature], x: np.ndarray, marked: np.ndarray) -> str:
    """Describe the marked units by a few conditions, or return "" if nothing sets them apart."""
    path: tuple[Condition, ...] = ()
    inside = np.ones(len(x), dtype=bool)
    while len(path) < 3 and (split := _best_split(features, x[inside], marked[inside])):
        sides = [split, split._replace(negated=True)]
        kept = [inside & side.holds(x[:, side.feature]) for side in sides]
        richer = int(marked[kept[1]].mean() > marked[kept[0]].mean())
        if marked[kept[richer]].sum() < max(marked.sum() / 2, _FEWEST_DESCRIBED):
            break
        side, inside = sides[richer], kept[richer]
        # A tighter bound on the same side replaces the looser one.
        looser = [c for c in path if c.test == "<" and c._replace(value=side.value) == side]
        path = (*(c for c in path if c not in looser), side)
    if not path:
        return ""
    share = percent(marked[inside].sum() / marked.sum())
    return f"{share} have {Region(path).show(features)}"


def _surprise(empty: int, nearby: np.ndarray) -> float:
    """Return minus the log chance that the empty rows and those nearby split as they did."""
    hits, rows = int(nearby.sum()), len(nearby)
    return float(_fit(hits, rows) - _fit(hits, rows + empty))


def _fit(hits: np.ndarray | int, rows: np.ndarray | int) -> np.ndarray:
    rate = hits / np.maximum(rows, 1)
    return xlogy(hits, rate) + xlogy(rows - hits, 1 - rate)


def _empty_sides(
    index: int, feature: Feature, values: np.ndarray, taken: np.ndarray
) -> Iterator[tuple[float, Condition]]:
    missing = np.isnan(values)
    if missing.any() and not missing.all():
        for negated in (False, True):
            if not taken[side := missing != negated].any():
                found = Condition(index, "missing", negated=negated)
                yield _surprise(int(side.sum()), taken[~side]), found
        values, taken = values[~missing], taken[~missing]
    if missing.all() or not taken.any():
        return
    if feature.kind == "category":
        rows, hits = (np.bincount(values.astype(int), weights) for weights in (None, taken))
        empty = np.flatnonzero((hits == 0) & (rows > 0))
        # Small levels count together only if each is unlikely to be empty by chance.
        empty = empty[-rows[empty] * np.log1p(-min(taken.mean(), 0.99)) > np.log(20 * len(rows))]
        if len(empty):
            found = Condition(index, "in", tuple(empty.astype(float)))
            yield _surprise(int(rows[empty].sum()), taken[~found.holds(values)]), found
        return
    for sign in (1, -1):
        distance = (sign * values[taken]).max() - sign * values
        beyond = int((distance < 0).sum())
        if beyond >= 8:
            inside = np.flatnonzero(distance >= 0)
            most = min(4 * beyond, len(inside)) - 1
            nearby = inside[distance[inside] <= np.partition(distance[inside], most)[most]]
            edge = float(sign * (sign * values[taken]).max())
            yield (
                _surprise(beyond, taken[nearby]),
                Condition(index, ">" if sign > 0 else "<", (edge,)),
            )


def _best_split(features: Sequence[Feature], x: np.ndarray, taken: np.ndarray) -> Condition | None:
    best, found = _SPLIT_GAIN + float(_fit(int(taken.sum()), len(taken))), None
    for index, feature in enumerate(features):
        known = ~np.isnan(x[:, index])
        values, hit = x[known, index], taken[known]
        if len(values) == 0:
            continue
        if feature.kind == "category":
            cuts, cells = np.arange(len(feature.levels) + 1.0), values.astype(int)
        else:
            sample = np.sort(values[:: max(1, len(values) // 4096)])
            cuts = np.unique(sample[:: max(1, len(sample) // _CELLS)])
            cells = np.searchsorted(cuts, values, "right")
        rows, hits = (np.bincount(cells, w, len(cuts) + 1)[:-1] for w in (None, hit))
        if feature.kind != "category":
            rows, hits = rows.cumsum(), hits.cumsum()
        fit = _fit(hits, rows) + _fit(taken.sum() - hits, len(taken) - rows)
        if fit.max() > best:
            test: Literal["in", "<"] = "in" if feature.kind == "category" else "<"
            best, found = fit.max(), Condition(index, test, (float(cuts[fit.argmax()]),))
    return found
