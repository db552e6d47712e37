"""The built-in losses. Each averages over the outcome's noise exactly where the family allows."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from bayesdecide.data.amounts import Amount, the_action
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.losses.base import Case, Loss


@dataclass(frozen=True, repr=False, eq=False)
class NetBenefit(Loss):
    """``cost - value * outcome``.

    Parameters
    ----------
    value : amount
        The worth of one unit of the outcome, in the units of the cost. Negative for a harm.
    cost : amount, optional
        The cost of each action.

    Examples
    --------
    >>> NetBenefit(value=1.0, cost={"training": 774})
    NetBenefit(value=1, cost={'training': 774})
    """

    linear = True
    amounts = ("value", "cost")

    value: Amount

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        return case["cost"] - case["value"] * outcome.mean


@dataclass(frozen=True, repr=False, eq=False)
class Quadratic(Loss):
    """``cost + weight * (outcome - target) ** 2``.

    Parameters
    ----------
    target : amount, optional
        By default the action itself, as when the action is a forecast.
    weight : float, default 1
    cost : amount, optional
    """

    amounts = ("target", "cost")

    target: Amount = the_action
    weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(weight=self.weight)

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        squared = (outcome.mean - case["target"]) ** 2 + outcome.variance()
        return case["cost"] + self.weight * squared


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AsymmetricLinear(Loss):
    """``cost + shortage * max(outcome - target, 0) + surplus * max(target - outcome, 0)``.

    Parameters
    ----------
    shortage : float
        The loss per unit by which the target falls short of the outcome, as stock does of demand.
    surplus : float
        The loss per unit by which the target exceeds the outcome.
    target : amount, optional
        By default the action itself.
    cost : amount, optional
    """

    amounts = ("target", "cost")

    shortage: float
    surplus: float
    target: Amount = the_action

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(shortage=self.shortage, surplus=self.surplus, or_zero=True)

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        target = case["target"]
        both = (self.shortage + self.surplus) * outcome.shortfall(target)
        return case["cost"] + both + self.shortage * (outcome.mean - target)


@dataclass(frozen=True, repr=False, eq=False)
class Linex(Loss):
    """``cost + exp(z) - z - 1``, where ``z = asymmetry * (target - outcome)``.

    Parameters
    ----------
    asymmetry : float, default 1
        Positive if a target above the outcome is the worse mistake.
    target : amount, optional
        By default the action itself.
    cost : amount, optional
    """

    amounts = ("target", "cost")

    asymmetry: float = 1.0
    target: Amount = the_action

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(**{"size of asymmetry": abs(self.asymmetry)})

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        shift = self.asymmetry * case["target"]
        exponent = shift + _log_mean_exp(self, outcome, -self.asymmetry)
        _require_representable(self, np.maximum(exponent, 0), "asymmetry")
        return case["cost"] + np.expm1(exponent) - (shift - self.asymmetry * outcome.mean)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ExponentialUtility(Loss):
    """``exp(-risk_aversion * net) / risk_aversion``, where ``net = value * outcome - cost``.

    Differences in this loss are in the units of the cost for a person whose net benefit is zero.

    Parameters
    ----------
    value : amount
        The worth of one unit of the outcome. Negative for a harm.
    risk_aversion : float
        Absolute risk aversion, per unit of net benefit: about one over a sum that matters.
    cost : amount, optional
    """

    amounts = ("value", "cost")

    value: Amount
    risk_aversion: float

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(risk_aversion=self.risk_aversion)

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
    """

    amounts = ("value", "wealth", "cost")

    value: Amount
    risk_aversion: float
    wealth: Amount = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(risk_aversion=self.risk_aversion)

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        value, rest, power = case["value"], case["wealth"] - case["cost"], 1 - self.risk_aversion
        worst = np.where(value > 0, *outcome.limits())
        least = np.min(rest + value * np.where(value == 0, 0, worst))
        if least < 0 or (least == 0 and outcome.reaches_zero(power)):
            raise InputError(
                f"PowerUtility does not exist for {outcome.name} outcomes here: under action "
                f"{case.action!r}, wealth plus the net benefit can be at or below zero. Give a "
                "larger wealth, fit a family bounded below, or use ExponentialUtility."
            )
        if power == 0:
            return outcome.expect(lambda y: -np.log(rest + value * y))
        return outcome.expect(lambda y: (rest + value * y) ** power) / -power


@dataclass(frozen=True, repr=False, eq=False)
class MissThreshold(Loss):
    """``cost + penalty`` if the outcome misses a threshold, and ``cost`` otherwise.

    Parameters
    ----------
    threshold : amount
        An outcome equal to it is no miss.
    penalty : amount, default 1
    miss : {"below", "above"}, default "below"
        The side on which an outcome misses.
    cost : amount, optional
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
        chance = outcome.chance_below if self.miss == "below" else outcome.chance_above
        return case["cost"] + case["penalty"] * chance(case["threshold"])


def _require_positive(or_zero: Any = False, **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, Real) or not (
            0 < float(value) < np.inf or (or_zero and value == 0)
        ):
            kind = "zero or more" if or_zero else "above zero"
            raise InputError(f"The {name} must be a finite number {kind}, not {value!r}.")


def _log_mean_exp(loss: Loss, outcome: Distribution, rate: np.ndarray | float) -> np.ndarray:
    result = outcome.log_mean_exp(rate)
    if np.isposinf(result).any():
        raise InputError(
            f"The risk of {loss!r} is infinite under the {outcome.name} family, whose tail is too "
            "heavy for an exponential loss this steep. Use a gentler loss or a lighter-tailed family."
        )
    return result


def _require_representable(loss: Loss, exponent: np.ndarray, parameter: str) -> None:
    """Refuse an exponential that overflows, or that underflows and makes every action tie."""
    if np.abs(exponent).max() > 300:
        raise InputError(
            f"{loss!r} needs exp({exponent.flat[np.abs(exponent).argmax()]:.0f}) on outcomes of "
            f"this size. The {parameter} is per unit of the outcome: make it smaller."
        )
