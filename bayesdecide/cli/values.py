"""Reading the values that are typed into options, such as LABEL=COST."""

import re
from collections.abc import Callable, Hashable, Sequence

from bayesdecide.data.amounts import Amount
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.losses import ExponentialUtility, Loss, NetBenefit
from bayesdecide.models.effect_prior import EffectPrior, resolved_effect_prior
from bayesdecide.models.priors import Priors
from bayesdecide.storage.tables.cells import same_label

type AmountPair = tuple[str, float | str]  # a typed label, and a number or a column's name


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


def action_of(label: str, trial: Trial) -> Hashable:
    """Return the action that a typed label or dose stands for."""
    if trial.roles.continuous:
        return number_list(label, "A dose")[0]
    return same_label(label, trial.actions)


def group_of(text: str, option: str) -> dict[str, slice | list[str]]:
    """Read COL=VALUE, COL=A,B or COL=LOW:HIGH, in which either end may be left out."""
    name, value = split_pair(text, option, "COL=VALUE or COL=LOW:HIGH, such as age=18:25")
    interval = re.fullmatch(r"(-?[\d.]*):(-?[\d.]*)", value)
    if interval:
        low, high = (number_list(end, option)[0] if end else None for end in interval.groups())
        return {name.strip(): slice(low, high)}
    return {name.strip(): [part.strip() for part in value.split(",")]}


def effect_prior(text: str, option: str, trial: Trial, baseline: Hashable | None) -> EffectPrior:
    """Read LABEL=LOW,HIGH as a belief about that action against the baseline."""
    example = "LABEL=LOW,HIGH, such as training=-500,2000"
    label, interval = split_pair(text, option, example)
    ends = number_list(interval, option)
    if len(ends) != 2:
        raise InputError(f"{option} takes {example}, not {text!r}.")
    low, high = ends
    prior = EffectPrior(action_of(label, trial), low, high, against=baseline)
    return resolved_effect_prior(prior, trial)


def priors_of(texts: Sequence[str]) -> Priors | None:
    """Read NAME=VALUE changes to the default priors."""
    if not texts:
        return None
    priors = Priors()
    for text in texts:
        name, value = split_pair(text, "--set-prior", "NAME=VALUE, such as effect.linear=0.05")
        function, _, part = name.strip().partition(".")
        number = number_list(value, "--set-prior")[0]
        change = {part: number} if part else number
        priors = priors.replace(**{function: change})
    return priors


def loss_of(value: float, risk_aversion: float | None, cost: Amount) -> Loss:
    """Return the net benefit, or its exponential utility."""
    if risk_aversion is None:
        return NetBenefit(value=value, cost=cost)
    return ExponentialUtility(value=value, risk_aversion=risk_aversion, cost=cost)


def costs_of(costs: Sequence[AmountPair], trial: Trial) -> Amount:
    """Return costs by action, or for a dose a function of it."""
    if trial.roles.continuous and costs:
        return _dose_cost(costs, trial.roles.action)
    return by_action(costs, trial.actions, "--cost")


def _dose_cost(costs: Sequence[AmountPair], dose_column: Hashable) -> Callable[[float], float]:
    label, price = costs[0]
    if len(costs) > 1 or same_label(label, [dose_column]) != dose_column or isinstance(price, str):
        raise InputError(
            f"The action is a dose, so give its cost per unit as --cost {dose_column}=NUMBER. "
            "To treat its values as labels, add --labels."
        )

    def cost(dose: float) -> float:
        return price * dose

    cost.__name__ = f"{price:g} × dose"  # a loss shows a function by its name
    return cost


def by_action(
    pairs: Sequence[AmountPair], actions: Sequence[Hashable], option: str
) -> dict[Hashable, float | str]:
    """Return amounts by the actions that their typed labels stand for."""
    amounts = {same_label(label, actions): amount for label, amount in pairs}
    if len(amounts) < len(pairs):
        raise InputError(f"{option} is given twice for the same action.")
    return amounts


def columns_among(pairs: Sequence[AmountPair]) -> list[str]:
    """Return the amounts that are the names of columns."""
    return [amount for _, amount in pairs if isinstance(amount, str)]


def split_amount(text: str) -> AmountPair:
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
