"""The criteria. Each turns the kinds of evidence that it suits into a table or an adversary."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import Tail
from bayesdecide.messages.text import percent

# The least total of a weighted table, in the class and limits.
Oracle = Callable[[np.ndarray], float]

_KINDS = {
    "draws": "a posterior, Draws or an Estimate",
    "scenarios": "Draws as scenarios, an Estimate, or a dict of posteriors",
    "bounds": "Bounds",
    "logs": "Logs",
}


@dataclass(frozen=True)
class Criterion:
    """The base of all criteria.

    Attributes
    ----------
    randomize : bool
        Whether units may get actions by lot. Limits then hold on average over the lot.
    """

    suits: ClassVar[tuple[str, ...]]

    randomize: bool = field(default=False, kw_only=True)

    @property
    def measure(self) -> str:
        """What is minimised, in words."""
        raise NotImplementedError

    def over_draws(self, draws: Tail, oracle: Oracle) -> Tail:
        """Return the adversary, from one whose caps are the draws' own chances."""
        return draws

    def require(self, kind: str, given: str) -> None:
        """Refuse a kind of evidence that this criterion does not suit."""
        if kind not in self.suits:
            others = [each.__name__ for each in Criterion.__subclasses__() if kind in each.suits]
            raise InputError(
                f"{type(self).__name__} needs {', or '.join(_KINDS[k] for k in self.suits)}, not {given}. "
                f"For that, use criterion={' or '.join(others)} from bayesdecide.criteria."
            )


@dataclass(frozen=True)
class Bayes(Criterion):
    """The expected loss. This is the default.

    Parameters
    ----------
    randomize : bool
        Drawing lots can help only under limits.
    """

    suits = ("draws", "logs")

    @property
    def measure(self) -> str:
        return "expected loss"


@dataclass(frozen=True)
class CVaR(Criterion):
    """The mean of the worst ``1 - level`` of the draws of all units' loss together.

    Units' errors that are independent average out, and those that they share do not.

    Parameters
    ----------
    level : float, default 0.9
    randomize : bool
    """

    suits = ("draws",)

    level: float = 0.9

    def __post_init__(self) -> None:
        if not (isinstance(self.level, Real) and 0 <= self.level < 1):
            raise InputError(
                f"The level must be at least 0 and under 1, such as 0.9, not {self.level!r}."
            )

    @property
    def measure(self) -> str:
        return f"mean loss in the worst {percent(1 - self.level)} of draws"

    def over_draws(self, draws: Tail, oracle: Oracle) -> Tail:
        return draws.less(0.0, draws.caps / (1 - self.level))


@dataclass(frozen=True)
class Minimax(Criterion):
    """The largest loss over scenarios, priors or bounds.

    Parameters
    ----------
    randomize : bool
    """

    suits = ("scenarios", "bounds")

    @property
    def measure(self) -> str:
        return "worst loss"

    def over_draws(self, draws: Tail, oracle: Oracle) -> Tail:
        return draws.less(0.0, 1.0 * (draws.caps > 0))


@dataclass(frozen=True)
class MinimaxRegret(Criterion):
    """The largest shortfall from the best rule, in the same class and limits, had the truth been known.

    Parameters
    ----------
    randomize : bool
    """

    suits = ("scenarios", "bounds")

    @property
    def measure(self) -> str:
        return "worst regret"

    def over_draws(self, draws: Tail, oracle: Oracle) -> Tail:
        tables = (
            draws.table(1.0 * (np.arange(len(draws.base)) == draw))[0]
            for draw in range(len(draws.base))
        )
        return draws.less(draws.base + [oracle(table) for table in tables], 1.0 * (draws.caps > 0))


@dataclass(frozen=True, eq=False)
class Confounding(Criterion):
    """The largest regret against a baseline policy, if something unseen also drove the logged actions.

    After Kallus and Zhou (2018). If the class holds the baseline, the worst case is never worse than it.

    Parameters
    ----------
    gamma : float
        The most by which the unseen could multiply or divide a row's odds of its action. One is none.
    against : policy, optional
        By default, the baseline action for everyone.
    randomize : bool
    """

    suits = ("logs",)

    gamma: float
    against: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.gamma, Real) and 1 <= self.gamma < np.inf):
            raise InputError(
                f"gamma is a bound on an odds ratio, and must be at least 1, not {self.gamma!r}."
            )

    @property
    def measure(self) -> str:
        return f"worst regret against the baseline at Γ = {self.gamma:g}"


def as_criterion(given: Any, randomize: bool) -> Criterion:
    """Check a user's criterion."""
    criterion = Bayes() if given is None else given
    if not isinstance(criterion, Criterion):
        raise InputError(
            f"criterion must come from bayesdecide.criteria, as in CVaR(0.9), not {given!r}."
        )
    return replace(criterion, randomize=True) if randomize else criterion
