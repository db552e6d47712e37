"""The criteria. Each turns the kinds of evidence that it suits into a table or an adversary."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import Tail
from bayesdecide.messages.text import percent

# Gives the least total of a weighted (action, unit) table that the rule class and limits allow.
type Oracle = Callable[[np.ndarray], float]

# The kinds of evidence, and what a user passes for each.
_KINDS = {
    "draws": "a posterior, Draws or an Estimate",
    "scenarios": "Draws as scenarios, an Estimate, or a dict of posteriors",
    "bounds": "Bounds",
    "logs": "Logs",
}


@dataclass(frozen=True)
class Criterion:
    """The base of all criteria.

    A new one sets `suits` and `measure`, and has a method `over_draws`.

    Attributes
    ----------
    randomize : bool
        Whether units may get actions at random. Limits then hold on average over the randomisation.
    suits : tuple of str
        The kinds of evidence that it takes, among "draws", "scenarios", "bounds" and "logs".

    Examples
    --------
    This criterion lets a draw weigh up to twice its probability, so it averages the worse half.

    >>> import bayesdecide as bd
    >>> class WorseHalf(bd.criteria.Criterion):
    ...     suits = ("draws",)
    ...     measure = "mean loss in the worse half of the draws"
    ...
    ...     def over_draws(self, draws, oracle):
    ...         return draws.with_caps(2 * draws.caps)
    >>> effect = bd.Estimate({"none": 0.0, "treat": 0.5}, {"treat": 1.0})
    >>> loss = bd.losses.NetBenefit(value=1)
    >>> bd.decide(effect, loss, baseline="none", criterion=WorseHalf()).actions.tolist()
    ['none']
    """

    suits: ClassVar[tuple[str, ...]]

    randomize: bool = field(default=False, kw_only=True)

    @property
    def measure(self) -> str:
        """What is minimised, in words."""
        raise NotImplementedError

    def over_draws(self, draws: Tail, oracle: Oracle) -> Tail:
        """Return the adversary, from draws whose caps are their probabilities."""
        return draws

    def require(self, kind: str, description: str) -> None:
        """Refuse a kind of evidence that this criterion does not suit, and name those that do."""
        if kind in self.suits:
            return
        needed = ", or ".join(_KINDS[suited] for suited in self.suits)
        alternatives = " or ".join(
            other.__name__ for other in Criterion.__subclasses__() if kind in other.suits
        )
        raise InputError(
            f"{type(self).__name__} needs {needed}, not {description}. "
            f"For that, use criterion={alternatives} from bayesdecide.criteria."
        )


@dataclass(frozen=True)
class Bayes(Criterion):
    """The expected loss. This is the default.

    Parameters
    ----------
    randomize : bool
        Whether units may get actions at random, which can help only under limits.

    References
    ----------
    Berger (1985). *Statistical Decision Theory and Bayesian Analysis*, second edition. Springer.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> effect = bd.Estimate({"none": 0.0, "treat": 1.5}, {"treat": 1.0})
    >>> loss = bd.losses.NetBenefit(value=1)
    >>> bd.decide(effect, loss, baseline="none", criterion=bd.criteria.Bayes()).actions.tolist()
    ['treat']
    """

    suits = ("draws", "logs")

    @property
    def measure(self) -> str:
        return "expected loss"


@dataclass(frozen=True)
class CVaR(Criterion):
    """Conditional value at risk: the mean of the worst ``1 - level`` of the draws of the total loss.

    The total is over all units. Errors that are independent between them average out, and those
    that they share do not.

    Parameters
    ----------
    level : float, default 0.9
        At least 0, which gives the expected loss, and under 1.
    randomize : bool
        Whether units may get actions at random.

    References
    ----------
    Rockafellar and Uryasev (2000). Optimization of conditional value-at-risk. *Journal of Risk*.

    Examples
    --------
    The treatment helps on average in its worst 20% of draws, but not in its worst 5%.

    >>> import bayesdecide as bd
    >>> effect = bd.Estimate({"none": 0.0, "treat": 1.5}, {"treat": 1.0})
    >>> loss = bd.losses.NetBenefit(value=1)
    >>> bd.decide(effect, loss, baseline="none", criterion=bd.criteria.CVaR(0.8)).actions.tolist()
    ['treat']
    >>> bd.decide(effect, loss, baseline="none", criterion=bd.criteria.CVaR(0.95)).actions.tolist()
    ['none']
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
        return draws.with_caps(draws.caps / (1 - self.level))


@dataclass(frozen=True)
class Minimax(Criterion):
    """The largest loss over scenarios, priors or bounds.

    Parameters
    ----------
    randomize : bool
        Whether units may get actions at random.

    References
    ----------
    Wald (1950). *Statistical Decision Functions*. Wiley.

    Examples
    --------
    The effect's 95% confidence interval reaches below zero, so the worst case is against treating.

    >>> import bayesdecide as bd
    >>> effect = bd.Estimate({"none": 0.0, "treat": 1.5}, {"treat": 1.0})
    >>> loss = bd.losses.NetBenefit(value=1)
    >>> bd.decide(effect, loss, baseline="none", criterion=bd.criteria.Minimax()).actions.tolist()
    ['none']
    """

    suits = ("scenarios", "bounds")

    @property
    def measure(self) -> str:
        return "worst loss"

    def over_draws(self, draws: Tail, oracle: Oracle) -> Tail:
        return draws.with_caps(_worst_draw_caps(draws))


@dataclass(frozen=True)
class MinimaxRegret(Criterion):
    """The largest shortfall from the best rule, in the same class and limits, had the truth been known.

    Parameters
    ----------
    randomize : bool
        Whether units may get actions at random.

    References
    ----------
    Savage (1951). The theory of statistical decision. *Journal of the American Statistical
    Association*.

    Manski (2007). Minimax-regret treatment choice with missing outcome data. *Journal of
    Econometrics*.

    Examples
    --------
    With an effect between -1 and 3, the worst regret is least if three quarters are treated.

    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> lower = pd.DataFrame({"none": [0], "treat": [-1]})
    >>> upper = pd.DataFrame({"none": [0], "treat": [3]})
    >>> loss = bd.losses.NetBenefit(value=1)
    >>> criterion = bd.criteria.MinimaxRegret(randomize=True)
    >>> decision = bd.decide(bd.Bounds(lower, upper), loss, baseline="none", criterion=criterion)
    >>> decision.probabilities["treat"].round(2).tolist()
    [0.75]
    """

    suits = ("scenarios", "bounds")

    @property
    def measure(self) -> str:
        return "worst regret"

    def over_draws(self, draws: Tail, oracle: Oracle) -> Tail:
        n_draws = len(draws.base)
        least_totals = np.empty(n_draws)
        for draw in range(n_draws):
            only_this_draw = np.zeros(n_draws)
            only_this_draw[draw] = 1
            table, _ = draws.table(only_this_draw)
            least_totals[draw] = draws.base[draw] + oracle(table)
        return draws.less(least_totals, caps=_worst_draw_caps(draws))


@dataclass(frozen=True, eq=False)
class Confounding(Criterion):
    """The largest regret against a baseline policy, if a confounder of the logged actions is unobserved.

    The confounder is limited by the marginal sensitivity model. If the rule class holds the baseline,
    the chosen rule's worst case is never worse than the baseline.

    Parameters
    ----------
    gamma : float
        The most by which the confounder could multiply or divide a row's odds of its action. One
        means no confounding.
    against : policy, optional
        The baseline policy. By default, the baseline action for everyone.
    randomize : bool
        Whether units may get actions at random.

    References
    ----------
    Tan (2006). A distributional approach for causal inference using propensity scores. *Journal of the
    American Statistical Association*.

    Kallus and Zhou (2018). Confounding-robust policy improvement. *Advances in Neural Information
    Processing Systems*.

    Examples
    --------
    The treated did better by half a standard deviation, which a strong confounder could explain.

    >>> import bayesdecide as bd
    >>> import numpy as np
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> arm = rng.choice(["control", "treated"], size=400)
    >>> table = pd.DataFrame({"arm": arm, "y": 0.5 * (arm == "treated") + rng.normal(size=400)})
    >>> logs = bd.Logs(table, outcome="y", action="arm", features=[])
    >>> loss = bd.losses.NetBenefit(value=1)
    >>> for gamma in (1.1, 4):
    ...     criterion = bd.criteria.Confounding(gamma)
    ...     decision = bd.decide(
    ...         logs, loss, rule=bd.rules.Constant(), baseline="control", criterion=criterion
    ...     )
    ...     print(gamma, decision.actions.iloc[0])
    1.1 treated
    4 control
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


def as_criterion(criterion: Criterion | None, randomize: bool) -> Criterion:
    """Check a user's criterion, which by default is `Bayes`."""
    if criterion is None:
        criterion = Bayes()
    if not isinstance(criterion, Criterion):
        raise InputError(
            f"criterion must come from bayesdecide.criteria, as in CVaR(0.9), not {criterion!r}."
        )
    return replace(criterion, randomize=True) if randomize else criterion


def _worst_draw_caps(draws: Tail) -> np.ndarray:
    """Return the caps under which any one draw that is possible may take all the weight."""
    return (draws.caps > 0).astype(float)
