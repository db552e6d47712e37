"""Reading the values that are typed into options, such as LABEL=COST."""

import re
from collections.abc import Sequence
from typing import Any

from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.losses import ExponentialUtility, Loss, NetBenefit
from bayesdecide.models.effect_prior import EffectPrior, settled
from bayesdecide.models.priors import Priors
from bayesdecide.storage.tables.cells import same_label


def split_pair(text: str, option: str, example: str) -> tuple[str, str]:
    """Split NAME=VALUE."""
    name, equals, value = text.rpartition("=")
    if not (equals and name.strip() and value.strip()):
        raise InputError(f"{option} takes {example}, not {text!r}.")
    return name, value.strip()


def number_list(text: str, option: str) -> list[float]:
    """Read numbers with commas between them."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"{option} takes plain numbers with commas between, not {text!r}."
        ) from None


def action_of(label: str, trial: Trial) -> Any:
    """Return the action that a typed label or dose stands for."""
    return (
        number_list(label, "A dose")[0]
        if trial.roles.continuous
        else same_label(label, trial.actions)
    )


def group_of(text: str, option: str) -> dict[str, Any]:
    """Read COL=VALUE, COL=A,B or COL=LOW:HIGH, in which either end may be left out."""
    name, value = split_pair(text, option, "COL=VALUE or COL=LOW:HIGH, such as age=18:25")
    if ends := re.fullmatch(r"(-?[\d.]*):(-?[\d.]*)", value):
        return {
            name.strip(): slice(*(number_list(e, option)[0] if e else None for e in ends.groups()))
        }
    return {name.strip(): [part.strip() for part in value.split(",")]}


def effect_prior(text: str, option: str, trial: Trial, baseline: Any) -> EffectPrior:
    """Read LABEL=LOW,HIGH as a belief about that action against the baseline."""
    example = "LABEL=LOW,HIGH, such as training=-500,2000"
    label, interval = split_pair(text, option, example)
    if len(ends := number_list(interval, option)) != 2:
        raise InputError(f"{option} takes {example}, not {text!r}.")
    return settled(EffectPrior(action_of(label, trial), ends[0], ends[1], against=baseline), trial)


def priors_of(texts: Sequence[str]) -> Priors | None:
    """Read NAME=VALUE changes to the default priors."""
    priors = Priors()
    for name, value in (
        split_pair(text, "--set-prior", "NAME=VALUE, such as effect.linear=0.05") for text in texts
    ):
        (function, _, part) = name.strip().partition(".")
        size = number_list(value, "--set-prior")[0]
        priors = priors.replace(**{function: {part: size} if part else size})
    return priors if texts else None


def loss_of(value: float, risk_aversion: float | None, cost: Any) -> Loss:
    """Return the net benefit, or its exponential utility."""
    if risk_aversion is None:
        return NetBenefit(value=value, cost=cost)
    return ExponentialUtility(value=value, risk_aversion=risk_aversion, cost=cost)


def costs_of(costs: list[tuple[str, Any]], trial: Trial) -> Any:
    """Return costs by action, or for a dose a function of it."""
    if not trial.roles.continuous or not costs:
        return by_action(costs, trial.actions, "--cost")
    (label, price), *others = costs
    if (
        others
        or same_label(label, [trial.roles.action]) != trial.roles.action
        or isinstance(price, str)
    ):
        raise InputError(
            f"The action is a dose, so give its cost per unit as --cost {trial.roles.action}=NUMBER. "
            "To treat its values as labels, add --labels."
        )

    def per_unit(dose: float) -> float:
        return price * dose

    per_unit.__name__ = f"{price:g} × dose"
    return per_unit


def by_action(pairs: list[tuple[str, Any]], actions: Sequence[Any], option: str) -> dict[Any, Any]:
    """Return values by the actions that their typed labels stand for."""
    found = {same_label(label, actions): value for label, value in pairs}
    if len(found) < len(pairs):
        raise InputError(f"{option} is given twice for the same action.")
    return found


def split_cost(text: str) -> tuple[str, Any]:
    """Read LABEL=COST, where the cost is a number or a column's name."""
    label, cost = split_pair(text, "--cost", "LABEL=COST, such as training=774")
    try:
        return label, float(cost)
    except ValueError:
        if not any(character.isalpha() for character in cost):
            raise InputError(
                f"Write the cost in {text!r} as a plain number, like 1234.5."
            ) from None
        return label, cost
