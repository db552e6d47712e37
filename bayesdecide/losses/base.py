"""What a loss is, and how one is applied to a table of units."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesdecide.core.distributions import Distribution
from bayesdecide.core.errors import InputError
from bayesdecide.core.tables import column
from bayesdecide.core.text import listing
from bayesdecide.losses.amounts import Amount, resolve, show

LossFunction = Callable[[np.ndarray, Any, Mapping[Any, np.ndarray]], np.ndarray]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Loss(ABC):
    """The base of all losses. A new one is a frozen dataclass with an `expected` method.

    Attributes
    ----------
    linear : bool
        Whether the loss is linear in the outcome, so that only its mean matters.
    amounts : tuple of str
        The fields that may vary by action and unit. `expected` finds their values in its case.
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
        for name in self.amounts:
            object.__setattr__(self, name, copy(getattr(self, name)))

    def __repr__(self) -> str:
        names = [field.name for field in fields(self) if field.name != "cost"]
        shown = [f"{name}={show(getattr(self, name))}" for name in (*names, "cost")]
        return f"{type(self).__name__}({', '.join(s for s in shown if s != 'cost={}')})"

    @abstractmethod
    def expected(self, outcome: Distribution, case: "Case") -> np.ndarray:
        """Return the (draw, unit) loss, averaged over the outcome's own noise."""


@dataclass(frozen=True, eq=False)
class Case:
    """One action for a run of units. ``case["cost"]`` gives an amount's values."""

    applied: "AppliedLoss"
    action: Any
    tile: slice

    def __getitem__(self, name: str) -> np.ndarray | float:
        return self.applied.lookups[name](self.action, self.tile)


class AppliedLoss:
    """A loss with its amounts checked against some actions and units."""

    def __init__(self, loss: Loss, actions: Sequence[Any], units: pd.DataFrame) -> None:
        self.loss, self.actions, self.units = loss, actions, units
        self.lookups = {
            name: resolve(name, getattr(loss, name), actions, units) for name in loss.amounts
        }
        self.columns: dict[Any, np.ndarray] = {}

    def mean_cost(self, action: Any) -> float:
        """Return an action's cost, averaged over the units."""
        return float(np.mean(self.lookups["cost"](action, slice(None))))

    def table(self, forecast: Sequence[Distribution], tile: slice) -> np.ndarray:
        """Return the (action, draw, unit) expected losses for a run of units."""
        table = np.empty((len(forecast), *forecast[0].mean.shape))
        for out, action, outcome in zip(table, self.actions, forecast, strict=True):
            out[:] = self.loss.expected(outcome, Case(self, action, tile))
            faulty = ~np.isfinite(out.sum(axis=0))
            if faulty.any():
                raise InputError(
                    f"The loss {self.loss!r} is not a finite number under action {action!r} for the "
                    f"units {listing(self.units.index[tile][faulty], 5)}. Check it for logarithms "
                    "of negative outcomes, division by zero and missing values in its columns."
                )
        return table


class _Columns(Mapping[Any, np.ndarray]):
    """The units' columns as read-only arrays, converted when first asked for."""

    def __init__(self, case: Case) -> None:
        self._applied, self._tile = case.applied, case.tile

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
        columns, shape = _Columns(case), outcome.mean.shape

        def checked(values: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                result = self.function(np.array(np.broadcast_to(values, shape)), case.action, columns)
            losses = np.asarray(result)
            if losses.shape != shape or losses.dtype.kind not in "biuf":
                raise InputError(
                    f"The loss function must return numbers in the outcome's shape (draw, unit), "
                    f"here {shape}, but for action {case.action!r} it returned {losses.dtype} of "
                    f"shape {losses.shape}. For a loss that ignores the outcome, add 0 * outcome."
                )
            if np.isnan(losses.sum()) and np.isnan(losses).any():
                first = tuple(np.argwhere(np.isnan(losses))[0])
                raise InputError(
                    f"The loss function returned NaN for action {case.action!r}, unit "
                    f"{listing(case.applied.units.index[case.tile][[first[1]]])} and the outcome "
                    f"{np.broadcast_to(values, shape)[first]:.4g}, which the {outcome.name} "
                    "outcomes can reach. Define the loss there, and check its columns for gaps."
                )
            return losses.astype(float, copy=False)

        return outcome.expect(checked)


def as_loss(loss: Any) -> Loss:
    """Accept a `Loss` or a function."""
    if isinstance(loss, Loss):
        return loss
    if not callable(loss) or isinstance(loss, type):
        raise InputError(
            "The loss must be one of bayesdecide.losses, such as NetBenefit(value=1), or a "
            f"function loss(outcome, action, units), not {loss!r}."
        )
    return FunctionLoss(loss)
