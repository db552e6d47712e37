"""From evidence and a loss to a decision."""

from typing import Any

from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import Evidence
from bayesdecide.core.text import listing
from bayesdecide.core.trial import sort_labels
from bayesdecide.decision.policy import BayesPolicy
from bayesdecide.decision.result import Decision
from bayesdecide.decision.rivals import rival_choices
from bayesdecide.decision.tally import tally
from bayesdecide.losses.base import AppliedLoss, Loss, LossFunction, as_loss


def decide(
    evidence: Evidence,
    loss: Loss | LossFunction,
    units: Any = None,
    *,
    baseline: Any = None,
    plug_in: Any = None,
    extrapolate: bool = False,
) -> Decision:
    """Choose each unit's Bayes action: the one with the least posterior expected loss.

    Parameters
    ----------
    evidence : Posterior or Draws
        The result of `fit`, or draws from any other sampler.
    loss : Loss or callable
        One of `bayesdecide.losses`, or a function ``loss(outcome, action, units)`` of a
        (draw, unit) array, one action's label, and the units' columns as arrays.
    units : DataFrame, optional
        Whom to decide for. By default, the rows of the fitted table.
    baseline : label, optional
        The status quo. By default the cheapest action, and among those the first in sorted order.
    plug_in : estimator or Draws, optional
        Replaces the regression behind the plug-in rule. An estimator has ``fit`` and ``predict``,
        as in scikit-learn, and is fitted once per action.
    extrapolate : bool
        Whether an action may be chosen where the data do not support it.

    Returns
    -------
    Decision

    Raises
    ------
    InputError
        If the units or the loss do not suit the evidence, or the risk does not exist.
    """
    if not isinstance(evidence, Evidence):
        raise InputError(
            f"decide needs the result of fit, or Draws, not {type(evidence).__name__}. "
            "Wrap draws from another sampler in bayesdecide.Draws."
        )
    loss = as_loss(loss)
    evidence = evidence.for_loss(loss.linear)
    frame, encoded = evidence.read_units(units)
    applied = AppliedLoss(loss, evidence.actions, frame.copy(deep=False))
    policy = BayesPolicy(evidence, loss, choose_baseline(baseline, applied), bool(extrapolate))
    problem = policy.problem(applied, encoded)
    problem.losses(slice(0, 1))  # a faulty loss is reported for the posterior, not for a rival
    rivals, description = rival_choices(problem, plug_in)
    return Decision(policy, description, problem, tally(problem, rivals))


def choose_baseline(given: Any, loss: AppliedLoss) -> Any:
    """Return the given action as the evidence labels it, or else the cheapest."""
    actions = list(loss.actions)
    if given is None:
        return min(sort_labels(actions), key=loss.mean_cost)
    if given not in actions:
        raise InputError(f"The baseline {given!r} is not one of the actions {listing(actions, 30)}.")
    return actions[actions.index(given)]
