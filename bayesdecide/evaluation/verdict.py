"""From an estimate to advice: deploy, reject or experiment. Rows, networks and partitions share it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from bayesdecide.messages.text import number

Advice = Literal["deploy", "reject", "experiment"]

IN_SAMPLE = (
    "these rows chose the rule, so its gain on them is no evidence. Evaluate the decision itself, "
    "or use new rows."
)
_POWER = 1.959964 + 0.841621  # standard errors needed for 80% power at the same 95% level


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What a verdict rests on: the gain of one rule over another, and what stands against it.

    Attributes
    ----------
    subject, against : str
        The two rules, in words.
    broken : sequence of str
        The limits that the subject breaks.
    doubts : sequence of str
        Reasons why the interval cannot settle the question, wherever it lies.
    untested : str or None
        Why the figures say nothing about the subject, if the choices that were scored in its place
        lack the very difference that is in question.
    spread : float
        Of one participant's part in a trial of the two, or zero if no trial is to be sized.
    """

    subject: str
    against: str
    gain: float
    interval: tuple[float, float]
    broken: Sequence[str] = ()
    doubts: Sequence[str] = ()
    untested: str | None = None
    spread: float = 0.0

    @property
    def changes_nothing(self) -> bool:
        """Whether the two rules act alike."""
        return not self.untested and self.gain == 0 and self.interval[1] == 0

    @property
    def advice(self) -> Advice:
        """Deploy only on an interval above zero, and reject on one below it or on a broken limit."""
        low, high = self.interval
        if self.broken or self.changes_nothing:
            return "reject"
        if self.untested or self.doubts:
            return "experiment"
        if low > 0:
            return "deploy"
        return "reject" if high < 0 else "experiment"

    @property
    def figures(self) -> str:
        """The gain and its interval, in words."""
        low, high = self.interval
        if np.isfinite(low):
            ends = f"95% interval {number(low)} to {number(high)}"
        elif np.isfinite(high):
            ends = f"at most {number(high)}, with no lower end"
        else:
            ends = "with an unbounded interval"
        return f"{number(self.gain)} per unit over {self.against} ({ends})"


class Verdict(NamedTuple):
    """The advice, its reason, and the size of the trial that would settle an "experiment"."""

    advice: Advice
    reason: str
    trial_size: int | None = None


@dataclass(frozen=True, repr=False)
class OverSimpleRule:
    """Whether targeting beats the best rule that ignores the features and keeps the limits.

    Attributes
    ----------
    simple_rule : label
        An action for everyone, or "random" for the rule's own shares given out at random.
    gain : float
        The rule's gain per unit over it, with its 95% `interval`. The upper end allows for the simple
        rule being the best of several.
    verdict : {"deploy", "reject", "experiment"}
        Of targeting alone: it is shown to add value, it adds none, or that is not settled.
    headline : str
        The same in a sentence.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> logs = bd.Logs(trial, outcome="earnings", action="arm", features=["age"])
    >>> older = (trial["age"] > 25).map({True: "training", False: "none"})
    >>> bd.evaluate(older, logs, bd.losses.NetBenefit(1)).over_simple_rule.simple_rule
    'training'
    """

    simple_rule: Any
    gain: float
    interval: tuple[float, float]
    verdict: Advice
    headline: str

    def __repr__(self) -> str:
        return self.headline


def why_untested(basis: str, against: str) -> str:
    """Explain that the scored choices were those of the rule `against`, though the decision's are not."""
    if basis in ("successive folds", "half held out"):
        return (
            f"rerun on fewer rows, the decision never departed from {against}, so the held-out rows "
            "hold no evidence on the final rule, which does."
        )
    return (
        f"on these rows the rule never departs from {against}, so they hold no evidence on the "
        "decision's own units, where it does."
    )


def judge(finding: Finding) -> Verdict:
    """Give the verdict on a rule against the status quo."""
    subject, figures = finding.subject, finding.figures
    if finding.advice == "deploy":
        return Verdict("deploy", f"Deploy {subject}: it gains {figures}.")
    if finding.broken:
        reason = f"on these rows {subject} breaks the limit that {finding.broken[0]}"
        return Verdict("reject", f"Reject: {reason}. It would gain {figures}.")
    if finding.untested:
        return Verdict("experiment", f"Experiment: {finding.untested}")
    if finding.changes_nothing:
        return Verdict("reject", f"Keep {finding.against}: the rule changes nothing.")
    if finding.advice == "reject":
        return Verdict("reject", f"Reject: {subject} does worse, with a gain of {figures}.")
    if finding.doubts:
        reason = f"Experiment: {finding.doubts[0]} That leaves in doubt a gain of {figures}."
    else:
        reason = f"Experiment: for {subject}, the gain of {figures} is not established."
    high = finding.interval[1]
    target = max(abs(finding.gain), high / 2 if np.isfinite(high) else 0)
    if not (target > 0 and finding.spread > 0):
        return Verdict("experiment", reason)
    size = _rounded_up((_POWER * finding.spread / target) ** 2)
    trial = (
        f"A trial of the two on about {size:,} units would detect a difference of {number(target)} "
        "four times in five."
    )
    return Verdict("experiment", f"{reason} {trial}", trial_size=size)


def judge_targeting(finding: Finding, simple_rule: Any) -> OverSimpleRule:
    """Give the verdict on a rule against the best simple rule."""
    gains = f"the rule gains {finding.figures}, the best simple rule."
    if finding.broken:
        headline = f"Targeting is of no use, as the rule breaks the limit that {finding.broken[0]}."
    elif finding.untested:
        headline = f"Targeting is unproven: {finding.untested}"
    elif finding.changes_nothing:
        headline = (
            f"Targeting is unproven: the rule is itself the best simple rule, {finding.against}."
        )
    elif finding.advice == "deploy":
        headline = f"Targeting adds value: {gains}"
    elif finding.advice == "reject":
        headline = f"A simple rule does better: {gains}"
    elif finding.doubts:
        headline = f"Targeting is unproven: {finding.doubts[0]} By the estimate, {gains}"
    else:
        headline = f"Targeting is unproven: {gains}"
    return OverSimpleRule(
        simple_rule=simple_rule,
        gain=finding.gain,
        interval=finding.interval,
        verdict=finding.advice,
        headline=headline,
    )


def _rounded_up(size: float) -> int:
    step = 10 ** max(1, math.floor(math.log10(max(size, 100))) - 1)
    return max(100, math.ceil(size / step) * step)
