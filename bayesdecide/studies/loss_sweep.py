"""Deciding again under other costs, values and attitudes to risk. Nothing is refitted."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, evenly, weighted_risks
from bayesdecide.decision.results.base import Decision
from bayesdecide.errors import InputError
from bayesdecide.losses.base import Loss, as_loss
from bayesdecide.messages.text import number
from bayesdecide.studies.break_even import break_even_table
from bayesdecide.studies.loss_parameters import ValuesToTry, parameters_of, requested_values
from bayesdecide.studies.running import JobResult, reason
from bayesdecide.studies.sensitivity import Row, Sensitivity
from bayesdecide.studies.switches import Original, require_draws

_DEFAULT_FACTORS = (0.5, 0.8, 1.25, 2.0)  # a small and a large change, each way on a log scale


class _Alternative(NamedTuple):
    """Another loss. If it differs in one parameter, `setting` names that and `value` is its value."""

    name: Hashable
    loss: Loss
    setting: str | None = None
    value: float = np.nan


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
        if self._break_even.empty:
            return super().__repr__()
        points = self._break_even.rename_axis(None).to_string(float_format=number, na_rep="–")
        return f"{super().__repr__()}\n\n{points}"


def loss_sensitivity(
    decision: Decision,
    alternatives: Mapping[Any, Loss | Callable[..., Any]] | None = None,
    **values: ValuesToTry,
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
        If the decision was not made from draws, or the loss has no such argument.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(trial, outcome="earnings", action="arm", features=["age"], progress=False)
    >>> decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={"training": 500}))
    >>> study = bd.studies.loss_sensitivity(decision, cost={"training": [0, 20_000]})
    >>> study.changed.index.tolist()
    ["cost of 'training' = 0", "cost of 'training' = 2e+04"]
    >>> bool(500 < study.break_even.loc["cost of 'training'", "break_even"] < 20_000)
    True
    """
    original = Original.of(require_draws(decision))
    if alternatives is not None and not isinstance(alternatives, Mapping):
        raise InputError("alternatives must be a dict from names to losses.")
    parameters = parameters_of(original.problem)
    if alternatives is None and not values:
        to_try = {
            parameter: [parameter.assumed * factor for factor in _DEFAULT_FACTORS]
            for parameter in parameters
            if parameter.assumed
        }
    else:
        to_try = requested_values(parameters, values)
    listed = [
        _Alternative(
            name=parameter.describe(value),
            loss=parameter.loss_at(value),
            setting=parameter.label,
            value=value,
        )
        for parameter, numbers in to_try.items()
        for value in numbers
    ]
    listed += [_Alternative(name, as_loss(loss)) for name, loss in (alternatives or {}).items()]
    if not listed:
        raise InputError(
            f"{decision.loss!r} has no numbers to vary. Pass other losses by name, as in "
            "loss_sensitivity(decision, {'dearer': other_loss})."
        )
    outcomes = _decide_under(original, [alternative.loss for alternative in listed])
    rows = []
    for alternative, outcome in zip(listed, outcomes, strict=True):
        details = {"method": "exact", "setting": alternative.setting, "value": alternative.value}
        rows.append(Row(name=alternative.name, outcome=outcome, details=details))
    return LossSensitivity("loss", original, rows, break_even_table(original, to_try))


def _decide_under(original: Original, losses: list[Loss]) -> list[JobResult]:
    """Compare the decision with that under each loss, in one pass over the draws if possible."""
    try:
        problems = [original.problem.under(loss) for loss in losses]
        if all(problem.evidence is original.problem.evidence for problem in problems):
            risks = weighted_risks([evenly(problem) for problem in problems])
        else:
            risks = map(WeightedRisk.of, problems)
        return [original.compare_with(risk) for risk in risks]
    except InputError as error:  # a risk may not exist under one loss, which must not lose the rest
        if len(losses) == 1:
            return [reason(error)]
        return [_decide_under(original, [loss])[0] for loss in losses]
