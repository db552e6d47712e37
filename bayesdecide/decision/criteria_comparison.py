"""Several criteria on one problem: what each chooses, and how each choice fares under the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.criteria.bounds import Bounds
from bayesdecide.criteria.standard import (
    Bayes,
    Confounding,
    Criterion,
    CVaR,
    Minimax,
    MinimaxRegret,
    as_criterion,
)
from bayesdecide.decision.decide import decide
from bayesdecide.decision.results.base import Decision
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import number, percent
from bayesdecide.offpolicy.logs import Logs


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Shown):
    """The result of `compare_criteria`.

    Attributes
    ----------
    decisions : dict
        Each criterion's decision, by name.
    """

    decisions: Mapping[str, Decision]
    _values: pd.DataFrame
    _shares: pd.DataFrame

    @property
    def values(self) -> pd.DataFrame:
        """Each row's choice, by each column's criterion. Smaller is better."""
        return self._values.copy()

    def to_frame(self) -> pd.DataFrame:
        """Return the `values`, and the share of units that each choice gives each action."""
        return self._values.join(self._shares.rename(columns=lambda action: f"share {action}"))

    @property
    def headline(self) -> str:
        """The finding in a sentence."""
        chances = [own.probabilities.to_numpy() for own in self.decisions.values()]
        apart = max(
            np.abs(one - other).sum(axis=1).mean() / 2 for one in chances for other in chances
        )
        if apart < 1e-6:
            return "All these criteria choose alike."
        return f"The criteria that differ most choose differently for {percent(apart)} of units."

    def __repr__(self) -> str:
        table = (
            self.to_frame()
            .iloc[:, : len(self._values) + 6]
            .rename_axis(None)
            .to_string(float_format=number)
        )
        return f"{self.headline} Rows are choices, and columns judge them; smaller is better.\n\n{table}"


def compare_criteria(
    evidence: Any, loss: Any, units: Any = None, *, criteria: Any = None, **options: Any
) -> Contrast:
    """Decide under several criteria, and judge each choice by all of them.

    Parameters
    ----------
    evidence, loss, units, **options
        As in `decide`.
    criteria : list or dict of Criterion, optional
        By default, a few that suit the evidence.

    Returns
    -------
    Contrast
    """
    listed = _usual(evidence) if criteria is None else criteria
    named = (
        listed
        if isinstance(listed, Mapping)
        else {_name(as_criterion(each, False)): each for each in listed}
    )
    if len(named) < 2:
        raise InputError("Give two or more different criteria to compare.")
    decisions = {
        name: decide(evidence, loss, units, criterion=each, **options)
        for name, each in named.items()
    }
    chances = [decision.probabilities for decision in decisions.values()]
    values = {
        name: [judge.value_of(decision) for decision in decisions.values()]
        for name, judge in decisions.items()
    }
    index = pd.Index(list(named), name="chosen by")
    return Contrast(
        decisions, pd.DataFrame(values, index), pd.DataFrame([own.mean() for own in chances], index)
    )


def _usual(evidence: Any) -> list[Criterion]:
    worst = [Minimax(), MinimaxRegret()]
    if isinstance(evidence, Logs):
        return [Bayes(), Confounding(1.5), Confounding(3)]
    if isinstance(evidence, Bounds) or not (
        isinstance(evidence, Evidence) and evidence.is_distribution
    ):
        return [*worst, MinimaxRegret(randomize=True)]
    return [Bayes(), CVaR(0.8), CVaR(0.95), *(worst if evidence.scenarios() else [])]


def _name(criterion: Criterion) -> str:
    setting = getattr(criterion, "level", getattr(criterion, "gamma", None))
    name = type(criterion).__name__ + ("" if setting is None else f" {setting:g}")
    return f"{name}, by lot" if criterion.randomize else name
