"""What may be searched. The searches themselves are in `bayesdecide.solvers`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real

from bayesdecide.errors import InputError

MAX_DEPTH = 8  # each level multiplies the time of the search, and doubles the leaves to read


@dataclass(frozen=True)
class Rule:
    """The base of all rule classes. A rule class says what to search, and a `Policy` is what was found.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> isinstance(bd.rules.Tree(depth=2), bd.rules.Rule)
    True
    """


@dataclass(frozen=True)
class Unrestricted(Rule):
    """Any action for any unit. This is the default.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, 1.0, -2.0]})
    >>> people = pd.DataFrame({"age": [20, 30, 40]})
    >>> bd.solve(losses, people, rule=bd.rules.Unrestricted()).predict(people).tolist()
    ['offer', 'none', 'offer']
    """


@dataclass(frozen=True)
class Constant(Rule):
    """One action for everyone.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, 1.0, -2.0]})
    >>> print(bd.solve(losses, rule=bd.rules.Constant()))
    Give everyone 'offer'.
    """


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

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, 2.0, 4.0]})
    >>> people = pd.DataFrame({"age": [20, 30, 40, 50]})
    >>> print(bd.solve(losses, people, rule=bd.rules.Threshold("age")))
    Give 'offer' if age ≤ 30.
    Otherwise give 'none'.
    """

    features: Sequence[Hashable] | None = None


@dataclass(frozen=True)
class Quadrant(FeatureRule):
    """One action for those who pass a test of each of two features, and the baseline for the rest.

    Parameters
    ----------
    features : list of str, optional
        With more than two, the best pair is chosen.

    References
    ----------
    Kitagawa, T. and Tetenov, A. (2018). Who should be treated? Empirical welfare maximization methods
    for treatment choice. *Econometrica* 86, 591–616.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, 1.0, 1.0, 2.0]})
    >>> people = pd.DataFrame({"age": [20, 20, 50, 50], "income": [10, 40, 10, 40]})
    >>> print(bd.solve(losses, people, rule=bd.rules.Quadrant()))
    Give 'offer' if age ≤ 20 and income ≤ 10.
    Otherwise give 'none'.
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
        Those to weigh.

    References
    ----------
    Kitagawa, T. and Tetenov, A. (2018). Who should be treated? Empirical welfare maximization methods
    for treatment choice. *Econometrica* 86, 591–616.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-1.0, -1.0, -1.0, 2.0]})
    >>> people = pd.DataFrame({"age": [20, 20, 50, 50], "income": [10, 40, 10, 40]})
    >>> bd.solve(losses, people, rule=bd.rules.Linear()).predict(people).tolist()
    ['offer', 'offer', 'offer', 'none']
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
        Those to split on.
    min_leaf : int, default 1
        The fewest rows in a leaf.
    min_per_action : int, default 0
        The fewest rows in a leaf that were logged under each action.
    penalty : float, default 0
        What each leaf must save, in mean loss per unit.
    bins : int, optional
        Try only this many quantiles of each number. That is quicker, and the result is "heuristic".

    References
    ----------
    Zhou, Z., Athey, S. and Wager, S. (2023). Offline multi-action policy learning: generalization and
    optimization. *Operations Research* 71, 148–183.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [2.0, -1.0, -3.0, 4.0]})
    >>> people = pd.DataFrame({"age": [20, 30, 40, 50]})
    >>> bd.solve(losses, people, rule=bd.rules.Tree(depth=2)).predict(people).tolist()
    ['none', 'offer', 'offer', 'none']
    """

    depth: int | Sequence[int] = 2
    min_leaf: int = field(default=1, kw_only=True)
    min_per_action: int = field(default=0, kw_only=True)
    penalty: float = field(default=0.0, kw_only=True)
    bins: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.depth, list | range):
            object.__setattr__(self, "depth", tuple(self.depth))
        # An empty list is checked as one depth, and so refused.
        depths = self.depth if isinstance(self.depth, tuple) and self.depth else (self.depth,)
        for depth in depths:
            _require_whole_number("depth", depth, minimum=0)
        _require_whole_number("min_leaf", self.min_leaf, minimum=1)
        _require_whole_number("min_per_action", self.min_per_action, minimum=0)
        if self.bins is not None:
            _require_whole_number("bins", self.bins, minimum=2)
        if max(depths) > MAX_DEPTH:
            raise InputError(f"A tree's depth can be at most {MAX_DEPTH}, not {self.depth}.")
        if not (isinstance(self.penalty, Real) and 0 <= self.penalty < float("inf")):
            raise InputError(
                f"A tree's penalty must be a number from zero up, not {self.penalty!r}."
            )


def _require_whole_number(name: str, value: object, minimum: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= minimum):
        raise InputError(
            f"A tree's {name} must be a whole number from {minimum} up, not {value!r}."
        )
