"""What a loss is, and how one is applied to a table of units."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesdecide.data.actions import baseline_among, sort_labels
from bayesdecide.data.amounts import Amount, Lookup, resolve, show
from bayesdecide.data.tables import column
from bayesdecide.distributions import Distribution
from bayesdecide.distributions.composites import Joint, WeightedSum
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, Units
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import listing

# A user's function of the outcome, an action's label and the units' columns.
LossFunction = Callable[[Any, Any, Mapping[Any, np.ndarray]], np.ndarray]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Loss(ABC):
    """The base of all losses. A new one is a frozen dataclass with an `expected` method.

    Attributes
    ----------
    linear : bool
        Whether the loss is linear in the outcome, so that only its mean matters.
    amounts : tuple of str
        The fields that may vary by action and unit. `expected` finds their values in its `case`.
    cost : amount
        The cost of each action. Actions that it leaves out cost nothing.

    Examples
    --------
    A loss that trades the outcome's mean against its variance:

    >>> import bayesdecide as bd
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True, repr=False, eq=False)
    ... class MeanVariance(bd.losses.Loss):
    ...     aversion: float
    ...
    ...     def expected(self, outcome, case):
    ...         return case["cost"] - outcome.mean + self.aversion * outcome.variance()
    >>> MeanVariance(0.5, cost={"training": 774})
    MeanVariance(aversion=0.5, cost={'training': 774})
    """

    linear: ClassVar[bool] = False
    amounts: ClassVar[tuple[str, ...]] = ("cost",)

    cost: Amount = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (callable(self.cost) or isinstance(self.cost, Mapping | pd.DataFrame)):
            raise InputError(
                "Say which action the cost belongs to, as in "
                f"cost={{'treated': {show(self.cost)}}}. Actions left out cost nothing."
            )
        # Copies, so that the loss does not change when the user's dict or Series does.
        for name in self.amounts:
            object.__setattr__(self, name, copy(getattr(self, name)))

    def __repr__(self) -> str:
        names = [field.name for field in fields(self) if field.name != "cost"]
        shown = [f"{name}={show(getattr(self, name))}" for name in (*names, "cost")]
        arguments = ", ".join(argument for argument in shown if argument != "cost={}")
        return f"{type(self).__name__}({arguments})"

    @abstractmethod
    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        """Return the (draw, unit) loss, averaged over the outcome's own noise."""


@dataclass(frozen=True, eq=False)
class Case:
    """One action for a run of units. ``case["cost"]`` gives an amount's values."""

    applied: AppliedLoss
    action: Any
    tile: Units

    def __getitem__(self, name: str) -> np.ndarray | float:
        return self.applied.lookups[name](self.action, self.tile)


class AppliedLoss:
    """A loss with its amounts checked against some actions and units.

    Parameters
    ----------
    loss : Loss
    actions : sequence
    units : DataFrame
    outcomes : sequence
        The outcomes' names, if there are several. A built-in loss then applies to their sum, each
        weighted by its value.
    continuous : bool
        Whether the action is a dose.

    Attributes
    ----------
    lookups : dict
        For each of the loss's amounts, a function from an action and a tile of units to its values.
    columns : dict
        The units' columns that a user's function has read so far, as arrays.
    """

    def __init__(
        self,
        loss: Loss,
        actions: Sequence[Any],
        units: pd.DataFrame,
        outcomes: Sequence[Hashable] = (),
        continuous: bool = False,
    ) -> None:
        self.loss = loss
        self.actions = actions
        self.units = units
        amounts = {name: getattr(loss, name) for name in loss.amounts}
        self._outcome_values: dict[Hashable, Lookup] = {}
        if outcomes and not isinstance(loss, FunctionLoss):
            for name, value in _values_by_outcome(amounts.get("value"), outcomes).items():
                self._outcome_values[name] = resolve("value", value, self.actions, units)
            amounts["value"] = 1.0  # the weighted sum of the outcomes is already in units of value
        for name, amount in amounts.items():
            if continuous and isinstance(amount, Mapping | pd.DataFrame) and len(amount):
                raise InputError(
                    f"The action is a dose, so the {name} must be a function of it, as in "
                    f"{name}=lambda dose: 2 * dose. To treat doses as labels, fit with continuous=False."
                )
        self.lookups = {
            name: resolve(name, amount, self.actions, units) for name, amount in amounts.items()
        }
        self.columns: dict[Any, np.ndarray] = {}

    @classmethod
    def to(cls, evidence: Evidence, loss: Loss, units: pd.DataFrame) -> AppliedLoss:
        """Apply a loss to some evidence's actions and outcomes."""
        return cls(
            loss=loss,
            actions=evidence.actions,
            units=units,
            outcomes=evidence.outcomes,
            continuous=evidence.continuous,
        )

    def subset(self, units: np.ndarray) -> AppliedLoss:
        """Return the loss for some of the units. Amounts are not matched again, as labels may repeat."""

        def narrowed(lookup: Lookup) -> Lookup:
            return lambda action, tile: lookup(action, units[tile])

        other = copy(self)
        other.units = self.units.iloc[units]
        other.columns = {}
        other.lookups = {name: narrowed(lookup) for name, lookup in self.lookups.items()}
        other._outcome_values = {
            name: narrowed(lookup) for name, lookup in self._outcome_values.items()
        }
        return other

    def mean_cost(self, action: Any) -> float:
        """Return an action's cost, averaged over the units."""
        return float(np.mean(self.lookups["cost"](action, ALL)))

    def baseline(self, stated: Hashable | None) -> Any:
        """Return the stated baseline as the evidence labels it, or else the cheapest action."""
        if stated is None:
            return min(sort_labels(self.actions), key=self.mean_cost)
        return self.actions[baseline_among(self.actions, stated)]

    def baseline_diagnostics(self, stated: Hashable | None) -> tuple[Diagnostic, ...]:
        """Report a baseline that neither the user nor the costs settled."""
        if stated is not None:
            return ()
        return guessed_baseline({action: self.mean_cost(action) for action in self.actions})

    def expected(self, outcome: Distribution, action: Any, tile: Units) -> np.ndarray:
        """Return the (draw, unit) expected losses of one action."""
        if self._outcome_values and isinstance(outcome, Joint):
            values = {name: lookup(action, tile) for name, lookup in self._outcome_values.items()}
            outcome = WeightedSum(outcome, values)
        case = Case(applied=self, action=action, tile=tile)
        losses = np.broadcast_to(self.loss.expected(outcome, case), outcome.mean.shape)
        faulty = ~np.isfinite(losses.sum(axis=0))
        if faulty.any():
            raise InputError(
                f"The loss {self.loss!r} is not a finite number under action {action!r} and "
                f"{outcome.name} outcomes, for the units {listing(self.units.index[tile][faulty], 5)}. "
                "Check it for logarithms of negative outcomes and for division by zero."
            )
        return losses

    def table(self, forecast: Sequence[Distribution], tile: Units) -> np.ndarray:
        """Return the (action, draw, unit) expected losses for a run of units."""
        table = np.empty((len(forecast), *forecast[0].mean.shape))
        for losses, action, outcome in zip(table, self.actions, forecast, strict=True):
            losses[:] = self.expected(outcome, action, tile)
        return table


def guessed_baseline(mean_costs: Mapping[Any, float]) -> tuple[Diagnostic, ...]:
    """Return a diagnostic if several actions are the cheapest, so that their names set the baseline."""
    least = min(mean_costs.values())
    cheapest = [action for action in sort_labels(mean_costs) if mean_costs[action] == least]
    if len(cheapest) == 1:
        return ()
    message = (
        f"The baseline {listing(cheapest[:1])} is a guess: the actions {listing(cheapest, 5)} cost "
        "the same, and it comes first in sorted order. Gains are measured against the baseline, so "
        "name the status quo with baseline= (--baseline on the command line)."
    )
    return (Diagnostic("guessed_baseline", message),)


def _values_by_outcome(
    value: Amount | None, outcomes: Sequence[Hashable]
) -> Mapping[Hashable, Amount]:
    if not isinstance(value, Mapping) or set(value) != set(outcomes):
        example = ", ".join(f"{name!r}: …" for name in outcomes)
        raise InputError(
            f"There are several outcomes, so the loss must give each its value, as in "
            f"NetBenefit(value={{{example}}}), or be a function that takes a dict of them."
        )
    return value


class _Columns(Mapping[Any, np.ndarray]):
    """The units' columns as read-only arrays, converted when first asked for."""

    def __init__(self, case: Case) -> None:
        self._applied = case.applied
        self._tile = case.tile

    def __getitem__(self, name: Any) -> np.ndarray:
        if name not in self._applied.columns:
            values = column(self._applied.units, name, "loss's").to_numpy().view()
            values.flags.writeable = False
            self._applied.columns[name] = values
        return self._applied.columns[name][self._tile]

    def __getattr__(self, name: str) -> np.ndarray:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self._applied.units.columns

    def __iter__(self) -> Iterator[Any]:
        return iter(self._applied.units.columns)

    def __len__(self) -> int:
        return self._applied.units.shape[1]


@dataclass(frozen=True, repr=False, eq=False)
class FunctionLoss(Loss):
    """A user's function of the (draw, unit) outcome, an action's label and the units' columns."""

    function: LossFunction

    def __repr__(self) -> str:
        return f"function {show(self.function)}"

    def expected(self, outcome: Distribution, case: Case) -> np.ndarray:
        columns = _Columns(case)

        def checked(values: Any) -> np.ndarray:
            # The function gets copies, since it may write to them.
            copied: dict[Hashable, np.ndarray] | np.ndarray
            if isinstance(values, dict):
                copied = {name: np.array(array) for name, array in values.items()}
                first_outcome = next(iter(values.values()))
            else:
                copied = np.array(values)
                first_outcome = values
            with np.errstate(all="ignore"):
                losses = np.asarray(self.function(copied, case.action, columns))
            _require_numbers(losses, first_outcome.shape, case)
            _require_defined(losses, first_outcome, outcome.name, case)
            return losses.astype(float, copy=False)

        return outcome.expect(checked)


def _require_numbers(losses: np.ndarray, shape: tuple[int, ...], case: Case) -> None:
    if losses.shape != shape or losses.dtype.kind not in "biuf":
        raise InputError(
            "The loss function must return numbers in the outcome's shape (draw, unit), "
            f"here {shape}, but for action {case.action!r} it returned {losses.dtype} "
            f"of shape {losses.shape}. For a loss that ignores the outcome, add 0 * outcome."
        )


def _require_defined(losses: np.ndarray, outcomes: np.ndarray, family: str, case: Case) -> None:
    # The sum is a quick first test, but infinities of both signs also make it NaN.
    if np.isnan(losses.sum()) and np.isnan(losses).any():
        draw, unit = np.argwhere(np.isnan(losses))[0]
        raise InputError(
            f"The loss function returned NaN for action {case.action!r}, unit "
            f"{listing(case.applied.units.index[case.tile][[unit]])} and the outcome "
            f"{outcomes[draw, unit]:.4g}, which {family} outcomes can reach. Define the "
            "loss there, and check its columns for missing values."
        )


def as_loss(loss: Loss | LossFunction) -> Loss:
    """Accept a `Loss` or a function."""
    if isinstance(loss, Loss):
        return loss
    if not callable(loss) or isinstance(loss, type):
        raise InputError(
            "The loss must be one of bayesdecide.losses, such as NetBenefit(value=1), or a "
            f"function loss(outcome, action, units), not {loss!r}."
        )
    return FunctionLoss(loss)
