"""Deciding again under other costs, values and attitudes to risk. Nothing is refitted."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from bayesdecide.data.amounts import Scaled, show, the_action
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, evenly, weighted_risks
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.losses.base import FunctionLoss, Loss, as_loss
from bayesdecide.losses.standard import ExponentialUtility, NetBenefit
from bayesdecide.messages.text import listing, number
from bayesdecide.studies.running import Outcome, reason
from bayesdecide.studies.sensitivity import Row, Sensitivity
from bayesdecide.studies.switches import TIPS, Original, problem_of

_FACTORS = (0.5, 0.8, 1.25, 2.0)
_DOUBLINGS = 10


@dataclass(frozen=True)
class _Dial:
    """One number in a loss. For an amount that varies by unit, it is a factor on the amount."""

    field: str
    label: str
    now: float
    turned: Callable[[float], Loss]
    is_factor: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class LossSensitivity(Sensitivity):
    """A `Sensitivity` that also says where each number in the loss breaks even."""

    _break_even: pd.DataFrame

    @property
    def break_even(self) -> pd.DataFrame:
        """A row per number in the loss.

        ``now`` is its value, and ``break_even`` the nearest value at which the decision gains nothing
        over the baseline; if everyone gets the baseline, at which the runner-up for everyone would
        match it. Below ``tips_below`` or above ``tips_above``, 5% of units switch. Each is missing
        if it does not lie between zero and a thousand times the present value.
        """
        return self._break_even.copy()

    def __repr__(self) -> str:
        points = self._break_even.rename_axis(None).to_string(float_format=number, na_rep="–")
        return super().__repr__() + ("" if self._break_even.empty else f"\n\n{points}")


def loss_sensitivity(
    decision: BayesDecision, alternatives: Any = None, **values: Any
) -> LossSensitivity:
    """Find whether other costs, values or risk aversion would change a decision.

    Parameters
    ----------
    decision : Decision
    alternatives : dict, optional
        Other losses, by name.
    **values
        Numbers to try for the loss's own arguments, as in ``value=[0.5, 2]``,
        ``cost={"training": [500, 1500]}`` or ``risk_aversion=[1e-5, 1e-4]``. For an amount that
        varies by unit they are factors on it. A risk aversion turns `NetBenefit` into
        `ExponentialUtility`. With neither these nor alternatives, each number is tried from half
        to twice its value.

    Returns
    -------
    LossSensitivity

    Raises
    ------
    InputError
        If the loss has no such argument.
    """
    problem, original = problem_of(decision), Original.of(decision)
    if alternatives is not None and not isinstance(alternatives, Mapping):
        raise InputError("alternatives must be a dict from names to losses.")
    dials = _dials(problem)
    tried = dict(_chosen(dials, values))
    if alternatives is None and not values:
        tried = {dial: [dial.now * factor for factor in _FACTORS] for dial in dials if dial.now}
    cases = [
        (
            f"{dial.label} {'×' if dial.is_factor else '='} {value:.4g}",
            dial.turned(value),
            dial,
            value,
        )
        for dial, own in tried.items()
        for value in own
    ]
    named = [(name, as_loss(loss), None, np.nan) for name, loss in (alternatives or {}).items()]
    if not (listed := [*cases, *named]):
        raise InputError(
            f"{problem.spec.loss!r} has no numbers to vary. Pass other losses by name, as in "
            "loss_sensitivity(decision, {'dearer': other_loss})."
        )
    outcomes = _outcomes(original, [loss for _, loss, _, _ in listed])
    rows = [
        Row(name, outcome, {"method": "exact", "setting": dial and dial.label, "value": value})
        for (name, _, dial, value), outcome in zip(listed, outcomes, strict=True)
    ]
    points = {dial.label: _points(original, dial, own) for dial, own in tried.items()}
    table = pd.DataFrame.from_dict(
        points, "index", float, ["now", "break_even", "tips_below", "tips_above"]
    )
    return LossSensitivity("loss", original, rows, table.rename_axis("setting"))


def _outcomes(original: Original, losses: list[Loss]) -> list[Outcome]:
    try:
        problems = [original.problem.under(loss) for loss in losses]
        if all(problem.evidence is original.problem.evidence for problem in problems):
            return [
                original.against(each) for each in weighted_risks([evenly(p) for p in problems])
            ]
        return [original.against(WeightedRisk.of(problem)) for problem in problems]
    except InputError as error:  # a risk may not exist under one loss, which must not lose the rest
        if len(losses) == 1:
            return [reason(error)]
        return [_outcomes(original, [loss])[0] for loss in losses]


def _dials(problem: BayesProblem) -> list[_Dial]:
    loss, found = problem.spec.loss, []
    for name in () if isinstance(loss, FunctionLoss) else (field.name for field in fields(loss)):
        amount = getattr(loss, name)
        if isinstance(amount, Mapping | pd.DataFrame):
            absent = (
                problem.evidence.actions
                if name == "cost" and not problem.evidence.continuous
                else ()
            )
            parts = dict.fromkeys(absent, 0.0) | dict(amount.items())
            found += [_dial(loss, name, parts, key) for key in parts]
        elif isinstance(amount, Real) or (name in loss.amounts and amount is not the_action):
            found.append(_dial(loss, name, {None: amount}, None))
    if isinstance(loss, NetBenefit):

        def averse(level: float) -> Loss:
            same: Any = {"value": loss.value, "cost": loss.cost}
            return ExponentialUtility(**same, risk_aversion=level) if level else loss

        found.append(_Dial("risk_aversion", "risk_aversion", 0.0, averse))
    return found


def _dial(loss: Loss, name: str, parts: Mapping[Any, Any], key: Hashable) -> _Dial:
    amount = parts[key]

    def turned(value: float) -> Loss:
        new: Any = value if isinstance(amount, Real) else Scaled(amount, value)
        if callable(amount):

            def new(action: Any) -> float:
                return value * amount(action)

            new.__name__ = f"{value:g} × {show(amount)}"
        changes: Any = {name: new if key is None else {**parts, key: new}}
        return replace(loss, **changes)

    label = name if key is None else f"{name} of {key!r}"
    is_factor = not isinstance(amount, Real)
    return _Dial(name, label, 1.0 if is_factor else float(amount), turned, is_factor)


def _chosen(dials: list[_Dial], values: Mapping[str, Any]) -> Iterator[tuple[_Dial, list[float]]]:
    by_label = {dial.label: dial for dial in dials}
    for name, given in values.items():
        for key, own in given.items() if isinstance(given, Mapping) else [(None, given)]:
            label = name if key is None else f"{name} of {key!r}"
            in_use = [dial for dial in dials if dial.field == label and dial.now]
            dial = in_use[0] if len(in_use) == 1 else by_label.get(label)
            numbers = np.asarray(own).ravel()
            if dial is None:
                raise InputError(
                    f"The loss has no one number named {label!r}. Choose from {listing(by_label, 30)}, "
                    "as in cost={'treated': [1, 2]}, or pass other losses by name."
                )
            if (
                numbers.dtype.kind not in "iuf"
                or not len(numbers)
                or not np.isfinite(numbers).all()
            ):
                raise InputError(f"{label} takes finite numbers to try, not {own!r}.")
            yield dial, list(dict.fromkeys(numbers.astype(float).tolist()))


def _points(original: Original, dial: _Dial, tried: list[float]) -> list[float]:
    """Return a dial's value, where it breaks even, and where it tips on each side."""
    problem, at = original.problem, _outlook_at(original, dial)
    baseline = np.zeros(original.choice.shape)
    baseline[problem.baseline] = 1
    rival = original.choice
    if np.array_equal(rival, baseline) and len(baseline) > 1:
        totals = np.where(baseline[:, 0], np.inf, original.weighted_risk.risk @ problem.weight)
        rival = np.roll(baseline, totals.argmin() - problem.baseline, axis=0)
    size = abs(dial.now) or min((abs(value) for value in tried if value), default=1.0)
    growing = (size * 2.0 ** np.arange(1 if dial.now else -4, _DOUBLINGS + 1)) * (
        np.sign(dial.now) or 1
    )
    shrinking = dial.now * np.array([0.5, 0.1, 1e-3, 0.0]) if dial.now else np.empty(0)
    below, above = (growing, shrinking) if dial.now < 0 else (shrinking, growing)

    def tipped(value: float) -> float:
        return original.share(original.moved(at(value).choice())) - TIPS + 1e-12

    even = [
        _crossing(lambda value: at(value).mean(rival - baseline), dial.now, side, 1e-7)
        for side in (below, above)
    ]
    nearest = min(even, key=lambda value: abs(value - dial.now) if np.isfinite(value) else np.inf)
    return [
        dial.now,
        nearest,
        *(_crossing(tipped, dial.now, side, 3e-3) for side in (below, above)),
    ]


def _outlook_at(original: Original, dial: _Dial) -> Callable[[float], WeightedRisk]:
    """Return a function from a dial's value to the outlook, which is a line for most dials."""
    problem = original.problem
    is_line = dial.field != "risk_aversion" and type(problem.spec.loss) is NetBenefit
    known = {dial.now: original.weighted_risk}
    far = 2 * dial.now or 1.0

    def at(value: float) -> WeightedRisk:
        if is_line and value != far:
            risk = original.weighted_risk.toward(
                at(far), (value - dial.now) / (far - dial.now)
            ).risk
            return WeightedRisk(risk, (evenly(problem.under(dial.turned(value))),))
        if value not in known:
            if len(known) > 2 * _DOUBLINGS:
                known.clear()
            known[value] = WeightedRisk.of(problem.under(dial.turned(value)))
        return known[value]

    return at


def _crossing(
    function: Callable[[float], float], start: float, ends: np.ndarray, share: float
) -> float:
    """Return where a function first changes sign on the way from `start` through `ends`."""
    sign = np.sign(function(start))
    for end in ends.tolist():
        try:
            if np.sign(function(end)) != sign:
                return float(brentq(function, start, end, xtol=share * abs(end - start)))
        except InputError:  # the risk does not exist this far out
            break
        start = end
    return np.nan
