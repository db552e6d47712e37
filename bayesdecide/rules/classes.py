"""What may be searched. The searches themselves are in `bayesdecide.solvers`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from bayesdecide.errors import InputError

MAX_DEPTH = 8


@dataclass(frozen=True)
class Rule:
    """The base of all rule classes."""


@dataclass(frozen=True)
class Unrestricted(Rule):
    """Any action for any unit."""


@dataclass(frozen=True)
class Constant(Rule):
    """One action for everyone."""


@dataclass(frozen=True)
class FeatureRule(Rule):
    """A rule that reads some columns."""

    features: Sequence[Hashable] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.features is not None:
            several = isinstance(self.features, Iterable) and not isinstance(self.features, str)
            names = self.features if several else [self.features]
            object.__setattr__(self, "features", tuple(dict.fromkeys(names)))


@dataclass(frozen=True)
class Threshold(FeatureRule):
    """One test of one feature, with an action on each side.

    Parameters
    ----------
    features : str or list of str, optional
        Those to choose among.
    """

    features: Sequence[Hashable] | None = None


@dataclass(frozen=True)
class Quadrant(FeatureRule):
    """One action for those who pass a test of each of two features, and the baseline for the rest.

    Parameters
    ----------
    features : list of str, optional
        With more than two, the best pair is chosen.
    """

    features: Sequence[Hashable] | None = None


@dataclass(frozen=True)
class Linear(FeatureRule):
    """One action for those whose weighted sum of features passes a threshold, else the baseline.

    A unit with a missing number gets the baseline, and each level of a category has its own weight.
    The search is exact in two columns. Beyond that it is an integer program with a time limit.

    Parameters
    ----------
    features : list of str, optional
    """

    features: Sequence[Hashable] | None = None


@dataclass(frozen=True)
class Tree(FeatureRule):
    """The best of all decision trees up to a depth.

    Parameters
    ----------
    depth : int, or list of int, default 2
        For logs, a list has the depth chosen among its values by cross-validation.
    features : list of str, optional
    min_leaf : int, default 1
        The fewest rows in a leaf.
    min_per_action : int, default 0
        The fewest rows in a leaf that were logged under each action.
    penalty : float, default 0
        What each leaf must save, in mean loss per unit.
    bins : int, optional
        Try only this many quantiles of each number. That is quicker, and the result is "heuristic".
    """

    depth: Any = 2
    min_leaf: int = field(default=1, kw_only=True)
    min_per_action: int = field(default=0, kw_only=True)
    penalty: float = field(default=0.0, kw_only=True)
    bins: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.depth, list | range):
            object.__setattr__(self, "depth", tuple(self.depth))
        depths = self.depth if isinstance(self.depth, tuple) and self.depth else (self.depth,)
        for name, value, least in (
            *(("depth", depth, 0) for depth in depths),
            ("min_leaf", self.min_leaf, 1),
            ("min_per_action", self.min_per_action, 0),
            ("bins", self.bins, 2),
        ):
            if not (
                (isinstance(value, Integral) and int(value) >= least)
                or (name, value) == ("bins", None)
            ):
                raise InputError(
                    f"A tree's {name} must be a whole number from {least} up, not {value!r}."
                )
        if max(depths) > MAX_DEPTH:
            raise InputError(f"A tree's depth can be at most {MAX_DEPTH}, not {self.depth}.")
        if not (isinstance(self.penalty, Real) and 0 <= self.penalty < float("inf")):
            raise InputError(
                f"A tree's penalty must be a number from zero up, not {self.penalty!r}."
            )
