"""The numbers in a loss that a study can vary."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.amounts import Scaled, show, the_action
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.errors import InputError
from bayesdecide.losses.base import FunctionLoss, Loss
from bayesdecide.losses.standard import ExponentialUtility, NetBenefit
from bayesdecide.messages.text import listing

_MOST_LISTED = 30  # names in an error

type Numbers = float | Sequence[float] | np.ndarray
type ValuesToTry = Numbers | Mapping[Any, Numbers]  # a dict is by action or by outcome


@dataclass(frozen=True, kw_only=True)
class LossParameter:
    """One number in a loss. For an amount that varies by unit, it is a factor on the amount."""

    argument: str  # of the loss, such as "cost"
    label: str  # such as "cost of 'training'"
    assumed: float  # its value in the decision under study
    loss_at: Callable[[float], Loss]
    is_factor: bool = False

    def describe(self, value: float) -> str:
        """Name the alternative in which it has this value."""
        operator = "×" if self.is_factor else "="
        return f"{self.label} {operator} {value:.4g}"


def parameters_of(problem: BayesProblem) -> list[LossParameter]:
    """Return every number in a problem's loss. `NetBenefit` also has a risk aversion, of zero."""
    loss = problem.spec.loss
    if isinstance(loss, FunctionLoss):
        return []
    parameters = []
    for argument in (field.name for field in fields(loss)):
        amount = getattr(loss, argument)
        if isinstance(amount, Mapping | pd.DataFrame):
            amounts = dict(amount.items())
            if argument == "cost" and not problem.evidence.continuous:
                amounts = dict.fromkeys(problem.evidence.actions, 0.0) | amounts
            parameters += [_parameter(loss, argument, amounts, key) for key in amounts]
        elif isinstance(amount, Real) or (argument in loss.amounts and amount is not the_action):
            parameters.append(_parameter(loss, argument, {None: amount}, None))
    if isinstance(loss, NetBenefit):
        parameters.append(_risk_aversion(loss))
    return parameters


def requested_values(
    parameters: list[LossParameter], values: Mapping[str, ValuesToTry]
) -> dict[LossParameter, list[float]]:
    """Match the keyword arguments of `loss_sensitivity` to the loss's parameters."""
    to_try = {}
    for argument, request in values.items():
        by_key = request if isinstance(request, Mapping) else {None: request}
        for key, numbers in by_key.items():
            label = _label(argument, key)
            parameter = _find(parameters, label)
            to_try[parameter] = _distinct_numbers(numbers, label)
    return to_try


def _label(argument: str, key: Hashable) -> str:
    return argument if key is None else f"{argument} of {key!r}"


def _parameter(
    loss: Loss, argument: str, amounts: Mapping[Hashable, Any], key: Hashable
) -> LossParameter:
    """Return the parameter for one entry of an argument, or with the key None for all of it."""
    amount = amounts[key]

    def loss_at(value: float) -> Loss:
        varied = _varied(amount, value)
        changes: dict[str, Any] = {argument: varied if key is None else {**amounts, key: varied}}
        return replace(loss, **changes)

    is_factor = not isinstance(amount, Real)
    return LossParameter(
        argument=argument,
        label=_label(argument, key),
        assumed=1.0 if is_factor else float(amount),
        loss_at=loss_at,
        is_factor=is_factor,
    )


def _varied(amount: Any, value: float) -> float | Scaled | Callable[[Hashable], float]:
    """Return the value in place of a number, or any other amount multiplied by the value."""
    if isinstance(amount, Real):
        return value
    if not callable(amount):
        return Scaled(amount, value)

    def scaled(action: Hashable) -> float:
        return value * amount(action)

    scaled.__name__ = f"{value:g} × {show(amount)}"
    return scaled


def _risk_aversion(loss: NetBenefit) -> LossParameter:
    def loss_at(risk_aversion: float) -> Loss:
        if not risk_aversion:
            return loss
        amounts: dict[str, Any] = {"value": loss.value, "cost": loss.cost}
        return ExponentialUtility(**amounts, risk_aversion=risk_aversion)

    return LossParameter(
        argument="risk_aversion", label="risk_aversion", assumed=0.0, loss_at=loss_at
    )


def _find(parameters: list[LossParameter], label: str) -> LossParameter:
    """Return the parameter with a label. An argument's name will do if one entry alone is not zero."""
    in_use = [
        parameter for parameter in parameters if parameter.argument == label and parameter.assumed
    ]
    if len(in_use) == 1:
        return in_use[0]
    by_label = {parameter.label: parameter for parameter in parameters}
    if label not in by_label:
        raise InputError(
            f"The loss has no one number named {label!r}. Choose from {listing(by_label, _MOST_LISTED)}, "
            "as in cost={'treated': [1, 2]}, or pass other losses by name."
        )
    return by_label[label]


def _distinct_numbers(numbers: Numbers, label: str) -> list[float]:
    array = np.asarray(numbers).ravel()
    if array.dtype.kind not in "iuf" or not len(array) or not np.isfinite(array).all():
        raise InputError(f"{label} takes finite numbers to try, not {numbers!r}.")
    return list(dict.fromkeys(array.astype(float).tolist()))
