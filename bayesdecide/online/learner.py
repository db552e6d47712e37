"""What every learner has: a record of its rounds, its regret, and a file to resume from."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesdecide.data.trial import trusted_tables
from bayesdecide.errors import InputError
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, number
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.runtime.atomic_writing import replacing

FORMAT = 1
_RECENT = 50  # rounds by which a row's weight in the logs is set


class Learner(Shown, ABC):
    """The base of all learners. `_state` holds plain numbers and lists, which are saved with the record."""

    actions: tuple[Any, ...]
    rounds: int
    _rng: np.random.Generator

    def __init__(self, actions: Sequence[Any], rounds: int, seed: int) -> None:
        if len(set(actions)) < max(2, len(actions)) or not (
            isinstance(rounds, Integral) and rounds > 0
        ):
            raise InputError(
                "A learner needs two or more different choices, and a whole number of rounds from 1 up."
            )
        self.actions = tuple(actions)
        self.rounds = int(rounds)
        self._rng = np.random.default_rng(seed)
        self._state: dict[str, Any] = {}

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return a row per finished round, with its ``action``, its ``loss`` and each action's chance."""

    @abstractmethod
    def regret_curve(self) -> pd.Series:
        """Return, after each round, the total loss so far less that of the best fixed rule so far."""

    @property
    @abstractmethod
    def bound(self) -> float:
        """The proven bound on the expected total regret so far, or NaN if there is none."""

    @property
    def regret(self) -> float:
        """The total regret so far, against the best fixed rule in hindsight."""
        curve = self.regret_curve()
        return float(curve.iloc[-1]) if len(curve) else 0.0

    @property
    def headline(self) -> str:
        """The state in a sentence."""
        bound = (
            "no bound is proven" if np.isnan(self.bound) else f"its bound is {number(self.bound)}"
        )
        return (
            f"After {count(len(self.to_frame()), 'round')}, {type(self).__name__}'s regret is "
            f"{number(self.regret)} in all, and {bound}."
        )

    def __repr__(self) -> str:
        return self.headline

    def save(self, path: str | PathLike[str]) -> None:
        """Write the record and the state as Parquet. It holds the units' rows, and no code."""
        table = self._record().copy()
        saved = {
            "format": FORMAT,
            "made": self._specification(),
            "random": self._rng.bit_generator.state,
            "state": self._state,
        }
        table.attrs = {"bayesdecide": json.dumps(saved)}
        with replacing(path) as temporary:
            table.to_parquet(temporary)

    def resume(self, path: str | PathLike[str]) -> Self:
        """Take over the state of a saved learner that was made with the same arguments."""
        try:
            table = pd.read_parquet(path)
            saved = json.loads(table.attrs.pop("bayesdecide"))
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{path} is not a saved learner: {error}") from error
        if saved["format"] > FORMAT:
            raise InputError(f"{path} was saved by a newer bayesdecide. Upgrade to open it.")
        if saved["made"] != self._specification():
            raise InputError(f"{path} holds {saved['made']}, but this is {self._specification()}.")
        self._state, self._rng.bit_generator.state = saved["state"], saved["random"]
        self._restore(table)
        return self

    @abstractmethod
    def _record(self) -> pd.DataFrame: ...

    @abstractmethod
    def _restore(self, record: pd.DataFrame) -> None: ...

    def _specification(self) -> str:
        return f"{type(self).__name__} over {list(self.actions)} for {self.rounds} rounds"

    @property
    def _chance_columns(self) -> list[str]:
        return [f"chance of {action}" for action in self.actions]

    def _logs(self, outcome: str, features: Sequence[Any], options: dict[str, Any]) -> Logs:
        """Weigh each round by how evenly the rounds before it explored, which steadies the variance.

        The weights depend only on the past, so estimates stay centred (after Hadad et al. 2021).
        """
        table = self.to_frame().reset_index(drop=True)
        if table.empty:
            raise InputError("The learner has finished no round yet.")
        chances = table[self._chance_columns]
        variance = (
            (1 / chances.where(chances > 0)).sum(axis=1).shift(fill_value=len(self.actions) ** 2)
        )
        weights = variance.rolling(_RECENT, min_periods=1).mean() ** -0.5
        propensity = dict(zip(self.actions, self._chance_columns, strict=True))
        with trusted_tables():
            return Logs(
                table,
                outcome=outcome,
                action="action",
                features=features,
                propensity=propensity,
                weights=weights,
                **options,
            )


def drawn(chances: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Return the action on which each unit's lot falls, from (unit, action) chances."""
    totals = chances.cumsum(axis=1)
    return (totals <= lots[:, None] * totals[:, -1:]).sum(axis=1)


def scaled(losses: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """Map losses to the range from 0 to 1, or refuse those outside their stated range."""
    low, high = ends
    if not ((losses >= low) & (losses <= high)).all():
        raise InputError(
            f"Losses must lie in loss_range, from {low:g} to {high:g}, but these run from "
            f"{losses.min():g} to {losses.max():g}. Nothing was learned from them."
        )
    return (losses - low) / (high - low)


def checked_range(ends: Any) -> tuple[float, float]:
    """Return a range of losses, or refuse it."""
    if np.shape(ends) != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise InputError(
            f"loss_range must be the least and the greatest loss, such as (0, 1), not {ends!r}."
        )
    return float(ends[0]), float(ends[1])
