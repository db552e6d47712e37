"""From estimates to advice: deploy, reject or experiment."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.core.text import number
from bayesdecide.offpolicy.sample import Estimate

_POWER = 1.959964 + 0.841621  # standard errors needed for 80% power at the same 95% level


class Findings(NamedTuple):
    """What the verdict rests on. `doubts` are reasons why no gain can count as established.

    `constant` is the best action for everyone, with its gain over the status quo and the rule's gain
    over it. Each of `rivals` and `actions` counts what a best was picked from.
    """

    gain: Estimate
    baseline: str
    rivals: int
    broken: list[str]
    doubts: list[str]
    constant: tuple[Any, Estimate, Estimate] | None
    actions: int
    status_quo: str
    spread: float  # of one participant's part in a trial of the rule against the baseline


class Verdict(NamedTuple):
    """The advice, what to deploy ("rule" or an action), the trial that would settle it, and why."""

    word: str
    action: Any
    is_constant: bool
    trial_size: int | None
    reason: str


def judge(found: Findings) -> Verdict:
    """Give the verdict."""
    low, high = found.gain.interval()
    gain = f"{number(found.gain.mean)} per unit over {found.baseline}"
    stated = f"{gain} (95% interval {number(low)} to {number(high)})"
    if found.constant is not None:
        action, over_status_quo, lead = found.constant
        least, most = over_status_quo.interval(found.actions)
        if least > 0 and (lead.interval()[0] <= 0 or found.broken):
            margin = f"{number(lead.mean)} ± {number(lead.interval()[1] - lead.mean)}"
            rest = "breaks a limit" if found.broken else f"is not shown to add to that ({margin})"
            reason = (
                f"Deploy {action!r} for everyone: it gains {number(over_status_quo.mean)} per unit over "
                f"{found.status_quo} (interval {number(least)} to {number(most)}). The rule {rest}."
            )
            return Verdict("deploy", action, True, None, reason)
    if found.broken:
        return Verdict(
            "reject",
            None,
            False,
            None,
            f"Reject: on these rows the rule breaks the limit that {found.broken[0]}.",
        )
    if found.gain.error == 0 and found.gain.mean == 0:
        return Verdict(
            "reject",
            None,
            False,
            None,
            f"Reject: the rule changes nothing, so keep {found.baseline}.",
        )
    if not found.doubts and low > 0:
        return Verdict(
            "deploy",
            None,
            False,
            None,
            f"Deploy: on rows that did not choose it, the rule gains {stated}.",
        )
    if not found.doubts and found.gain.interval(found.rivals)[1] < 0:
        return Verdict(
            "reject", None, False, None, f"Reject: the rule does worse, with a gain of {stated}."
        )
    target = max(abs(found.gain.mean), high / 2 if np.isfinite(high) else 0)
    size = _rounded_up((_POWER * found.spread / target) ** 2) if target > 0 else None
    why = (
        f"{found.doubts[0]} The estimate is {gain}."
        if found.doubts
        else f"the gain of {stated} is not established."
    )
    trial = (
        f" A trial of the two on about {size:,} units would detect a difference of "
        f"{number(target)} four times in five."
        if size
        else ""
    )
    return Verdict("experiment", None, False, size, f"Experiment: {why}{trial}")


def _rounded_up(size: float) -> int:
    step = 10 ** max(1, math.floor(math.log10(max(size, 100))) - 1)
    return max(100, math.ceil(size / step) * step)
