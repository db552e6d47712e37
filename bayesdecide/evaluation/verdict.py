"""From an estimate to advice: deploy, reject or experiment. Rows, networks and partitions share it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bayesdecide.messages.text import number

Advice = Literal["deploy", "reject", "experiment"]

IN_SAMPLE = (
    "these rows chose the rule, so its gain on them is no evidence. Evaluate the decision itself, "
    "or use new rows."
)
# A true difference must be so many standard errors for a two-sided 5% test to have 80% power.
_ERRORS_FOR_POWER = 1.959964 + 0.841621
_LEAST_TRIAL = 100  # the normal approximation behind a trial's size is not trusted for fewer units


@dataclass(frozen=True, kw_only=True)
class EstimatedGain:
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
        The standard deviation of one participant's part in a trial of the two, or zero if no trial
        is to be sized.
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

    simple_rule: Hashable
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


def judge(estimate: EstimatedGain) -> Verdict:
    """Give the verdict on a rule against the status quo."""
    advice = estimate.advice
    subject = estimate.subject
    figures = estimate.figures
    if estimate.broken:
        reason = (
            f"Reject: on these rows {subject} breaks the limit that {estimate.broken[0]}. "
            f"It would gain {figures}."
        )
    elif estimate.untested:
        reason = f"Experiment: {estimate.untested}"
    elif estimate.changes_nothing:
        reason = f"Keep {estimate.against}: the rule changes nothing."
    elif advice == "deploy":
        reason = f"Deploy {subject}: it gains {figures}."
    elif advice == "reject":
        reason = f"Reject: {subject} does worse, with a gain of {figures}."
    else:
        return _experiment(estimate)
    return Verdict(advice=advice, reason=reason)


def _experiment(estimate: EstimatedGain) -> Verdict:
    """Say why a gain is unsettled, and if possible how large a trial would settle it."""
    figures = estimate.figures
    if estimate.doubts:
        reason = f"Experiment: {estimate.doubts[0]} That leaves in doubt a gain of {figures}."
    else:
        reason = f"Experiment: for {estimate.subject}, the gain of {figures} is not established."
    # An estimate near zero would call for an endless trial, so half the plausible gain is sought instead.
    high = estimate.interval[1]
    difference = max(abs(estimate.gain), high / 2 if np.isfinite(high) else 0)
    if not (difference > 0 and estimate.spread > 0):
        return Verdict(advice="experiment", reason=reason)
    size = _rounded_up((_ERRORS_FOR_POWER * estimate.spread / difference) ** 2)
    trial = (
        f"A trial of the two on about {size:,} units would detect a difference of "
        f"{number(difference)} four times in five."
    )
    return Verdict(advice="experiment", reason=f"{reason} {trial}", trial_size=size)


def judge_targeting(estimate: EstimatedGain, simple_rule: Hashable) -> OverSimpleRule:
    """Give the verdict on a rule against the best simple rule."""
    gains = f"the rule gains {estimate.figures}, the best simple rule."
    if estimate.broken:
        headline = (
            f"Targeting is of no use, as the rule breaks the limit that {estimate.broken[0]}."
        )
    elif estimate.untested:
        headline = f"Targeting is unproven: {estimate.untested}"
    elif estimate.changes_nothing:
        headline = (
            f"Targeting is unproven: the rule is itself the best simple rule, {estimate.against}."
        )
    elif estimate.advice == "deploy":
        headline = f"Targeting adds value: {gains}"
    elif estimate.advice == "reject":
        headline = f"A simple rule does better: {gains}"
    elif estimate.doubts:
        headline = f"Targeting is unproven: {estimate.doubts[0]} By the estimate, {gains}"
    else:
        headline = f"Targeting is unproven: {gains}"
    return OverSimpleRule(
        simple_rule=simple_rule,
        gain=estimate.gain,
        interval=estimate.interval,
        verdict=estimate.advice,
        headline=headline,
    )


def _rounded_up(size: float) -> int:
    """Round the size of a trial up to two significant figures."""
    size = max(size, _LEAST_TRIAL)
    step = 10 ** (math.floor(math.log10(size)) - 1)
    return math.ceil(size / step) * step
