"""Several criteria on one problem: what each chooses, and how each choice fares under the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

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
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number, percent
from bayesdecide.offpolicy.logs import Logs

_MOST_SHARES_PRINTED = 6


@dataclass(frozen=True, eq=False, repr=False)
class CriteriaComparison(NotebookDisplay):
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
        choices = [decision.probabilities.to_numpy() for decision in self.decisions.values()]
        share_differing = max(
            np.abs(one - other).sum(axis=1).mean() / 2 for one, other in combinations(choices, 2)
        )
        if share_differing < 1e-6:
            return "All these criteria choose alike."
        return f"The criteria that differ most choose differently for {percent(share_differing)} of units."

    def __repr__(self) -> str:
        shown = self.to_frame().iloc[:, : len(self._values) + _MOST_SHARES_PRINTED]
        table = shown.rename_axis(None).to_string(float_format=number)
        return f"{self.headline} Rows are choices, and columns judge them; smaller is better.\n\n{table}"


def compare_criteria(
    evidence: Any, loss: Any, units: Any = None, *, criteria: Any = None, **options: Any
) -> CriteriaComparison:
    """Decide under several criteria, and judge each choice by all of them.

    Parameters
    ----------
    evidence, loss, units, **options
        As in `decide`.
    criteria : list or dict of Criterion, optional
        By default, a few that suit the evidence.

    Returns
    -------
    CriteriaComparison

    Examples
    --------
    >>> import pandas as pd
    >>> import bayesdecide as bd
    >>> lower = pd.DataFrame({"wait": [0.0], "treat": [-1.0]})
    >>> upper = pd.DataFrame({"wait": [0.0], "treat": [3.0]})
    >>> compared = bd.compare_criteria(bd.Bounds(lower, upper), bd.losses.NetBenefit(1))
    >>> [compared.decisions[name].actions.item() for name in ("Minimax", "MinimaxRegret")]
    ['wait', 'treat']
    """
    if criteria is None:
        criteria = _usual_criteria(evidence)
    if not isinstance(criteria, Mapping):
        criteria = {_name(as_criterion(criterion, False)): criterion for criterion in criteria}
    if len(criteria) < 2:
        raise InputError("Give two or more different criteria to compare.")
    decisions = {
        name: decide(evidence, loss, units, criterion=criterion, **options)
        for name, criterion in criteria.items()
    }
    values = {
        name: [judge.value_of(decision) for decision in decisions.values()]
        for name, judge in decisions.items()
    }
    shares = [decision.probabilities.mean() for decision in decisions.values()]
    index = pd.Index(list(decisions), name="chosen by")
    return CriteriaComparison(
        decisions=decisions,
        _values=pd.DataFrame(values, index),
        _shares=pd.DataFrame(shares, index),
    )


def _usual_criteria(evidence: Any) -> list[Criterion]:
    if isinstance(evidence, Logs):
        return [Bayes(), Confounding(1.5), Confounding(3)]
    worst_cases = [Minimax(), MinimaxRegret()]
    if not (isinstance(evidence, Evidence) and evidence.is_distribution):
        return [*worst_cases, MinimaxRegret(randomize=True)]
    return [Bayes(), CVaR(0.8), CVaR(0.95), *(worst_cases if evidence.scenarios() else [])]


def _name(criterion: Criterion) -> str:
    setting = getattr(criterion, "level", getattr(criterion, "gamma", None))
    name = type(criterion).__name__ + ("" if setting is None else f" {setting:g}")
    return f"{name}, by lot" if criterion.randomize else name
