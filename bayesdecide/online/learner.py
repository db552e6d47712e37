"""What every learner has: a record of its rounds, its regret, and a file to resume from."""

import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesdecide.data.trial import trusted_tables
from bayesdecide.errors import InputError
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, number
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.runtime.atomic_writing import replacing

FORMAT = 1
# Rounds that set a row's adaptive weight. More give steadier weights, which follow the learner later.
_WEIGHT_WINDOW = 50

type SavedState = dict[str, Any]


class Learner(NotebookDisplay, ABC):
    """The base of all learners.

    A file names a learner by `_saved_name` and its state by the keys of `_saved_state`. Those are
    strings, so that renaming a class or an attribute changes no file.
    """

    _saved_name: ClassVar[str]

    def __init__(self, actions: Sequence[Hashable], rounds: int, seed: int) -> None:
        are_distinct = len(set(actions)) == len(actions)
        has_rounds = isinstance(rounds, Integral) and rounds > 0
        if len(actions) < 2 or not are_distinct or not has_rounds:
            raise InputError(
                "A learner needs two or more different choices, and a whole number of rounds from 1 up."
            )
        self.actions = tuple(actions)
        self.rounds = int(rounds)
        self._rng = np.random.default_rng(seed)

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
        is_proven = not np.isnan(self.bound)
        bound = f"its bound is {number(self.bound)}" if is_proven else "no bound is proven"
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
            "state": self._saved_state(),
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
        self._rng.bit_generator.state = saved["random"]
        self._restore(table, saved["state"])
        return self

    @abstractmethod
    def _record(self) -> pd.DataFrame:
        """Return every round as it is saved, finished or not."""

    @abstractmethod
    def _saved_state(self) -> SavedState:
        """Return the rest of what a file needs, as numbers and lists."""

    @abstractmethod
    def _restore(self, record: pd.DataFrame, state: SavedState) -> None:
        """Take over what `_record` and `_saved_state` returned."""

    def _specification(self) -> str:
        """Describe the arguments. A file resumes only if its text is the same, so never reword it."""
        return f"{self._saved_name} over {list(self.actions)} for {self.rounds} rounds"

    @property
    def _probability_columns(self) -> list[str]:
        return [f"chance of {action}" for action in self.actions]

    def _logs(self, outcome: str, features: Sequence[Hashable], options: dict[str, Any]) -> Logs:
        table = self.to_frame().reset_index(drop=True)
        if table.empty:
            raise InputError("The learner has finished no round yet.")
        weights = _adaptive_weights(table[self._probability_columns])
        propensity = dict(zip(self.actions, self._probability_columns, strict=True))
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


def _adaptive_weights(probabilities: pd.DataFrame) -> pd.Series:
    """Return weights that keep intervals valid when a learner has nearly stopped exploring.

    They stabilise the variance, after Hadad et al. (2021). A round's weight depends only on the
    rounds before it, so estimates stay centred.
    """
    n_actions = probabilities.shape[1]
    variance = (1 / probabilities.where(probabilities > 0)).sum(axis=1)
    earlier_variance = variance.shift(fill_value=n_actions**2)  # as if it began uniformly
    return earlier_variance.rolling(_WEIGHT_WINDOW, min_periods=1).mean() ** -0.5


def draw_actions(probabilities: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Return each unit's action, from (unit, action) probabilities and a uniform number for each."""
    running_totals = probabilities.cumsum(axis=1)
    return (running_totals <= uniforms[:, None] * running_totals[:, -1:]).sum(axis=1)
