"""The built-in losses. Each averages over the outcome's noise exactly where the family allows."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from bayesdecide.data.amounts import Amount, the_action
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.losses.base import Case, Loss

# Double precision overflows near exp(709). This limit leaves room to sum and square the losses.
_MAX_EXPONENT = 300


@dataclass(frozen=True, repr=False, eq=False)
class NetBenefit(Loss):
    """The negative net benefit, ``cost - value * outcome``.

    Parameters
    ----------
    value : amount
        The worth of one unit of the outcome, in the units of the cost. Negative for a harm.
    cost : amount, optional
        The cost of each action.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> earnings = bd.Estimate({"none": 0.0, "training": 1180.0}, {"training": 333.0**2})
    >>> loss = bd.losses.NetBenefit(value=1.0, cost={"training": 774})
    >>> decision = bd.decide(earnings, loss)
    >>> decision.actions.tolist(), round(decision.gain)
    (['training'], 406)
    """

    linear = True
    amounts = ("value", "cost")

    value: Amount

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        return case["cost"] - case["value"] * outcome.mean


@dataclass(frozen=True, repr=False, eq=False)
class Quadratic(Loss):
    """Squared error: ``cost + weight * (outcome - target) ** 2``.

    Parameters
    ----------
    target : amount, optional
        By default the action itself, as when the action is a forecast.
    weight : float, default 1
        The loss from missing the target by one unit of the outcome.
    cost : amount, optional
        The cost of each action.

    Examples
    --------
    The best forecast under squared error is the mean.

    >>> import bayesdecide as bd
    >>> demand = bd.Estimate(
    ...     {"demand": 100.0},
    ...     {"demand": 10.0**2},
    ...     outcome=lambda parameters, action, units: parameters["demand"],
    ...     actions=range(70, 131),
    ... )
    >>> loss = bd.losses.Quadratic()
    >>> bd.decide(demand, loss, baseline=100).actions.tolist()
    [100]
    """

    amounts = ("target", "cost")

    target: Amount = the_action
    weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive("weight", self.weight)

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        mean_squared_error = (outcome.mean - case["target"]) ** 2 + outcome.variance()
        return case["cost"] + self.weight * mean_squared_error


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AsymmetricLinear(Loss):
    """The newsvendor or pinball loss, whose best target is a quantile of the outcome.

    It is ``cost + shortage * max(outcome - target, 0) + surplus * max(target - outcome, 0)``.

    Parameters
    ----------
    shortage : float
        The loss per unit by which the target falls short of the outcome, as stock does of demand.
    surplus : float
        The loss per unit by which the target exceeds the outcome.
    target : amount, optional
        By default the action itself.
    cost : amount, optional
        The cost of each action.

    Examples
    --------
    If a shortage is three times as dear as a surplus, the best stock is the upper quartile of demand.

    >>> import bayesdecide as bd
    >>> demand = bd.Estimate(
    ...     {"demand": 100.0},
    ...     {"demand": 10.0**2},
    ...     outcome=lambda parameters, action, units: parameters["demand"],
    ...     actions=range(70, 131),
    ... )
    >>> loss = bd.losses.AsymmetricLinear(shortage=3, surplus=1)
    >>> bd.decide(demand, loss, baseline=100).actions.tolist()
    [107]
    """

    amounts = ("target", "cost")

    shortage: float
    surplus: float
    target: Amount = the_action

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive("shortage", self.shortage, or_zero=True)
        _require_positive("surplus", self.surplus, or_zero=True)

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        target = case["target"]
        # max(y - t, 0) = max(t - y, 0) + (y - t), so one partial expectation serves both sides.
        below_target = (self.shortage + self.surplus) * outcome.shortfall(target)
        return case["cost"] + below_target + self.shortage * (outcome.mean - target)


@dataclass(frozen=True, repr=False, eq=False)
class Linex(Loss):
    """The linear-exponential loss ``cost + exp(z) - z - 1``, for ``z = asymmetry * (target - outcome)``.

    Parameters
    ----------
    asymmetry : float, default 1
        Positive if a target above the outcome is the worse mistake.
    target : amount, optional
        By default the action itself.
    cost : amount, optional
        The cost of each action.

    References
    ----------
    Zellner (1986). Bayesian estimation and prediction using asymmetric loss functions. *Journal of
    the American Statistical Association*.

    Examples
    --------
    For a normal outcome, the best forecast is its mean less ``asymmetry * variance / 2``.

    >>> import bayesdecide as bd
    >>> demand = bd.Estimate(
    ...     {"demand": 100.0},
    ...     {"demand": 10.0**2},
    ...     outcome=lambda parameters, action, units: parameters["demand"],
    ...     actions=range(70, 131),
    ... )
    >>> loss = bd.losses.Linex(asymmetry=0.1)
    >>> bd.decide(demand, loss, baseline=100).actions.tolist()
    [95]
    """

    amounts = ("target", "cost")

    asymmetry: float = 1.0
    target: Amount = the_action

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive("size of asymmetry", abs(self.asymmetry))

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        shift = self.asymmetry * case["target"]
        exponent = shift + _log_mean_exp(self, outcome, -self.asymmetry)
        _require_representable(self, np.maximum(exponent, 0), "asymmetry")
        return case["cost"] + np.expm1(exponent) - (shift - self.asymmetry * outcome.mean)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ExponentialUtility(Loss):
    """Minus the constant-absolute-risk-aversion utility of ``net = value * outcome - cost``.

    The loss is ``exp(-risk_aversion * net) / risk_aversion``.
    Differences in this loss are in the units of the cost for a person whose net benefit is zero.

    Parameters
    ----------
    value : amount
        The worth of one unit of the outcome. Negative for a harm.
    risk_aversion : float
        Absolute risk aversion, per unit of net benefit: about one over a sum that matters.
    cost : amount, optional
        The cost of each action.

    References
    ----------
    Pratt (1964). Risk aversion in the small and in the large. *Econometrica*.

    Examples
    --------
    A sure 40 is preferred to a fair coin between 0 and 100, though the coin's mean is higher.

    >>> import bayesdecide as bd
    >>> import xarray as xr
    >>> payoffs = [[40, 0], [40, 100]]
    >>> draws = bd.Draws(xr.DataArray(payoffs, {"action": ["sure", "gamble"]}, ("draw", "action")))
    >>> loss = bd.losses.ExponentialUtility(value=1, risk_aversion=0.02)
    >>> bd.decide(draws, loss, baseline="sure").actions.tolist()
    ['sure']
    """

    amounts = ("value", "cost")

    value: Amount
    risk_aversion: float

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive("risk_aversion", self.risk_aversion)

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        aversion = self.risk_aversion
        exponent = aversion * case["cost"] + _log_mean_exp(self, outcome, -aversion * case["value"])
        _require_representable(self, exponent, "risk_aversion")
        return np.exp(exponent) / aversion


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PowerUtility(Loss):
    """Minus the constant-relative-risk-aversion utility of ``wealth + value * outcome - cost``.

    For that sum c and a risk aversion r, the loss is ``c ** (1 - r) / (r - 1)``, or ``-log(c)``
    where r is 1. It exists only if c stays above zero.

    Parameters
    ----------
    value : amount
        The worth of one unit of the outcome. Negative for a harm.
    risk_aversion : float
        Relative risk aversion, commonly from 1 to 3.
    wealth : amount, default 0
        What a unit has besides the outcome.
    cost : amount, optional
        The cost of each action.

    References
    ----------
    Pratt (1964). Risk aversion in the small and in the large. *Econometrica*.

    Examples
    --------
    A fair coin between 0 and 100 beats a sure 40 for someone rich enough.

    >>> import bayesdecide as bd
    >>> import xarray as xr
    >>> payoffs = [[40, 0], [40, 100]]
    >>> draws = bd.Draws(xr.DataArray(payoffs, {"action": ["sure", "gamble"]}, ("draw", "action")))
    >>> loss = bd.losses.PowerUtility(value=1, risk_aversion=2, wealth=1000)
    >>> bd.decide(draws, loss, baseline="sure").actions.tolist()
    ['gamble']
    >>> loss = bd.losses.PowerUtility(value=1, risk_aversion=2, wealth=10)
    >>> bd.decide(draws, loss, baseline="sure").actions.tolist()
    ['sure']
    """

    amounts = ("value", "wealth", "cost")

    value: Amount
    risk_aversion: float
    wealth: Amount = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive("risk_aversion", self.risk_aversion)

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        value = case["value"]
        net_wealth = case["wealth"] - case["cost"]
        power = 1 - self.risk_aversion
        lowest, highest = outcome.limits()
        worst_outcome = np.where(value > 0, lowest, highest)
        worst_outcome = np.where(value == 0, 0, worst_outcome)  # zero times infinity would be NaN
        least = np.min(net_wealth + value * worst_outcome)
        if least < 0 or (least == 0 and outcome.reaches_zero(power)):
            raise InputError(
                f"PowerUtility does not exist for {outcome.name} outcomes here: under action "
                f"{case.action!r}, wealth plus the net benefit can be at or below zero. Give a "
                "larger wealth, fit a family bounded below, or use ExponentialUtility."
            )
        if power == 0:
            return outcome.expect(lambda y: -np.log(net_wealth + value * y))
        return outcome.expect(lambda y: (net_wealth + value * y) ** power) / -power


@dataclass(frozen=True, repr=False, eq=False)
class MissThreshold(Loss):
    """``cost + penalty`` if the outcome misses a threshold, and ``cost`` otherwise.

    Parameters
    ----------
    threshold : amount
        An outcome equal to it is no miss.
    penalty : amount, default 1
        The loss from a miss.
    miss : {"below", "above"}, default "below"
        The side on which an outcome misses.
    cost : amount, optional
        The cost of each action.

    Examples
    --------
    If anything under 60 is a failure, only the gamble can succeed.

    >>> import bayesdecide as bd
    >>> import xarray as xr
    >>> payoffs = [[40, 0], [40, 100]]
    >>> draws = bd.Draws(xr.DataArray(payoffs, {"action": ["sure", "gamble"]}, ("draw", "action")))
    >>> loss = bd.losses.MissThreshold(threshold=60)
    >>> bd.decide(draws, loss, baseline="sure").actions.tolist()
    ['gamble']
    """

    amounts = ("threshold", "penalty", "cost")

    threshold: Amount
    penalty: Amount = 1.0
    miss: Literal["below", "above"] = "below"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.miss not in ("below", "above"):
            raise InputError(f"miss must be 'below' or 'above', not {self.miss!r}.")

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        if self.miss == "below":
            miss_probability = outcome.probability_below(case["threshold"])
        else:
            miss_probability = outcome.probability_above(case["threshold"])
        return case["cost"] + case["penalty"] * miss_probability


def _require_positive(name: str, value: object, *, or_zero: bool = False) -> None:
    if isinstance(value, Real) and (0 < float(value) < np.inf or (or_zero and value == 0)):
        return
    allowed = "zero or more" if or_zero else "above zero"
    raise InputError(f"The {name} must be a finite number {allowed}, not {value!r}.")


def _log_mean_exp(loss: Loss, outcome: Distribution, rate: np.ndarray | float) -> np.ndarray:
    """Return log E[exp(rate * outcome)], the cumulant generating function, if it is finite."""
    log_mean = outcome.log_mean_exp(rate)
    if np.isposinf(log_mean).any():
        raise InputError(
            f"The risk of {loss!r} is infinite under the {outcome.name} family, whose tail is too "
            "heavy for an exponential loss this steep. Use a gentler loss or a lighter-tailed family."
        )
    return log_mean


def _require_representable(loss: Loss, exponent: np.ndarray, parameter: str) -> None:
    """Refuse an exponential that overflows, or that underflows and makes every action tie."""
    if np.abs(exponent).max() > _MAX_EXPONENT:
        raise InputError(
            f"{loss!r} needs exp({exponent.flat[np.abs(exponent).argmax()]:.0f}) on outcomes of "
            f"this size. The {parameter} is per unit of the outcome: make it smaller."
        )
