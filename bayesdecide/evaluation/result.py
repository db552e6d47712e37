"""What every evaluation has: a gain with its interval, and a verdict."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesdecide.evaluation.verdict import Advice, OverSimpleRule, Verdict
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(NotebookDisplay, ABC):
    """The result of `evaluate`. Amounts are means per unit, in the loss's units.

    The verdict and its figures are about the policy. For a decision they may instead be about one action
    for everyone: when that is all the decision does, or when it is `recommended` in the rule's place.

    Attributes
    ----------
    value : float
        Minus the mean loss, with its 95% `value_interval`.
    gain : float
        The paired gain over the baseline, with its 95% `interval`. If the rows chose the rule, the
        gain flatters it and the interval has no lower end.
    baseline
        The status quo: the action or the policy that it is compared with.
    over_simple_rule : OverSimpleRule
        The second question: whether the rule's targeting beats the best simple rule.
    basis : {"held out", "successive folds", "half held out", "all rows", "in sample"}
        How the rows that judge the rule were kept apart from those that chose it.
    limits : pandas.DataFrame
        The use of each of the policy's limits on every row, or for a decision that was rerun, on its
        own units. ``kept`` is false if the excess is beyond sampling error. It is missing if the use is
        unknown, or if the excess is within sampling error but over 5% of the limit.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> logs = bd.Logs(trial, outcome="earnings", action="arm", features=["age"])
    >>> result = bd.evaluate("training", logs, bd.losses.NetBenefit(1, cost={"training": 9000}))
    >>> result.verdict, result.basis
    ('reject', 'held out')
    """

    value: float
    value_interval: tuple[float, float]
    gain: float
    interval: tuple[float, float]
    baseline: Any
    over_simple_rule: OverSimpleRule
    basis: str
    limits: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...]
    _verdict: Verdict
    _judged: Any  # the policy or the action that the verdict is about
    _table: pd.DataFrame

    @property
    def verdict(self) -> Advice:
        """One of "deploy", "reject" and "experiment", against the status quo."""
        return self._verdict.advice

    @property
    def recommended(self) -> Any:
        """What to deploy: the policy, or the one action that does as well for everyone; else None."""
        return self._judged if self.verdict == "deploy" else None

    @property
    def trial_size(self) -> int | None:
        """The size of the trial that would settle an "experiment"."""
        return self._verdict.trial_size

    @property
    def headline(self) -> str:
        """Both answers: the verdict with its reason, and then whether targeting adds to it."""
        return f"{self._verdict.reason} {self.over_simple_rule.headline}"

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return a row per rule: its ``value``, and its ``gain`` over the baseline with a 95% interval."""
