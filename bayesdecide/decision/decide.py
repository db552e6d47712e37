"""From evidence and a loss to a decision.

`decide` gathers its arguments in a `DecisionSpec`. `formulate` turns that into the `Problem` for its
kind of evidence, which is then solved and summarised. Read on in `problems/base.py`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack, overload

import pandas as pd

from bayesdecide.constraints.base import Constraint, as_constraints
from bayesdecide.criteria.bounds import Bounds
from bayesdecide.criteria.standard import Criterion, as_criterion
from bayesdecide.data.tables import as_frame
from bayesdecide.decision.problems import formulate
from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.bounds import BoundsDecision
from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.decision.results.network import NetworkDecision
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.evidence.base import Evidence
from bayesdecide.losses.base import Loss, LossFunction, as_loss
from bayesdecide.networks import NetworkLogs, NetworkPosterior
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.rules.classes import Rule


class DecideOptions(TypedDict, total=False):
    """The keyword arguments of `decide`, so that its overloads need not repeat them."""

    rule: Rule | None
    constraints: Constraint | Sequence[Constraint]
    criterion: Criterion | None
    randomize: bool
    baseline: Any
    plug_in: Any
    weights: str | pd.Series | None
    extrapolate: bool
    estimator: str | None
    time_limit: float | None
    progress: bool


@overload
def decide(
    evidence: Evidence | Mapping[Any, Evidence] | Sequence[Evidence],
    loss: Loss | LossFunction,
    units: Any = None,
    **options: Unpack[DecideOptions],
) -> BayesDecision: ...


@overload
def decide(
    evidence: Logs,
    loss: Loss | LossFunction,
    units: Any = None,
    **options: Unpack[DecideOptions],
) -> EmpiricalDecision: ...


@overload
def decide(
    evidence: Bounds,
    loss: Loss | LossFunction,
    units: Any = None,
    **options: Unpack[DecideOptions],
) -> BoundsDecision: ...


@overload
def decide(
    evidence: NetworkPosterior | NetworkLogs,
    loss: Loss | LossFunction,
    units: Any = None,
    **options: Unpack[DecideOptions],
) -> NetworkDecision: ...


def decide(
    evidence: Any,
    loss: Loss | LossFunction,
    units: Any = None,
    *,
    rule: Rule | None = None,
    constraints: Constraint | Sequence[Constraint] = (),
    criterion: Criterion | None = None,
    randomize: bool = False,
    baseline: Any = None,
    plug_in: Any = None,
    weights: str | pd.Series | None = None,
    extrapolate: bool = False,
    estimator: str | None = None,
    time_limit: float | None = None,
    progress: bool = True,
) -> Decision:
    """Choose each unit's Bayes action: the one with the least posterior expected loss.

    Parameters
    ----------
    evidence : Posterior, Draws, Estimate, Logs, Bounds, or dict of posteriors
        The result of `fit`, or draws from any other sampler. With logs, the rule with the least
        estimated loss on them is found instead, which by default is a tree of depth two.
    loss : Loss or callable
        One of `bayesdecide.losses`, or a function ``loss(outcome, action, units)`` of a
        (draw, unit) array, one action's label, and the units' columns as arrays.
    units : DataFrame, optional
        Whom to decide for. By default, the rows of the fitted table.
    rule : Rule, optional
        The class of rules to search, from `bayesdecide.rules`. By default any unit may get
        any action.
    constraints : list of Constraint, optional
        From `bayesdecide.constraints`.
    criterion : Criterion, optional
        From `bayesdecide.criteria`. By default, the expected loss.
    randomize : bool
        The same as the criterion's own option: whether units may get actions at random.
    baseline : label, optional
        The status quo. By default the cheapest action, and among those the first in sorted order,
        which the decision reports as a guess.
    plug_in : estimator or Draws, optional
        Replaces the regression behind the plug-in rule. An estimator has ``fit`` and ``predict``,
        as in scikit-learn, and is fitted once per action.
    weights : str or Series, optional
        How many people each unit stands for, in the gain and the regret. By default the fit's
        sampling weights, if the units have that column.
    extrapolate : bool
        Whether an action may be chosen where the data do not support it. If not, the
        decision's `cost_of_caution` says what gain that gives up.
    estimator : {"dr", "ipw", "direct"}, optional
        For logs. By default their own.
    time_limit, progress
        As in `solve`. The limit is for each search, and the comparators in the regret table have their own.

    Returns
    -------
    Decision
        Whatever the evidence. What does not apply to it is None.

    Raises
    ------
    InputError
        If the units or the loss do not suit the evidence, or the risk does not exist.

    References
    ----------
    Dehejia (2005), "Program evaluation as a decision problem", Journal of Econometrics 125.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(trial, outcome="earnings", action="arm", features=["age"], progress=False)
    >>> decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={"training": 20_000}))
    >>> decision.counts.to_dict()  # at that price, training pays for nobody
    {'none': 445, 'training': 0}
    """
    spec = DecisionSpec(
        evidence=evidence,
        loss=as_loss(loss),
        # A copy, so that later changes to the user's table do not reach the decision.
        units=None if units is None else as_frame(units, "units").copy(deep=False),
        rule=rule,
        constraints=as_constraints(constraints),
        criterion=as_criterion(criterion, randomize),
        baseline=baseline,
        plug_in=plug_in,
        weights=weights,
        extrapolate=bool(extrapolate),
        estimator=estimator,
        time_limit=time_limit,
    )
    problem = formulate(evidence, spec)
    return problem.decide(progress=progress)
