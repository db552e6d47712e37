"""The adversary of the `Confounding` criterion, for a decision from logs."""

import numpy as np

from bayesdecide.criteria.confounding import ConfoundedRegret
from bayesdecide.criteria.standard import Confounding
from bayesdecide.data.choices import read_choice
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.scores import Scores


def hidden_confounder(spec: DecisionSpec[Logs], weight: np.ndarray) -> ConfoundedRegret:
    """Return the adversary for a search whose first rows are the logged ones."""
    logs = spec.evidence
    criterion = spec.criterion
    assert isinstance(criterion, Confounding) and spec.estimator is not None
    if logs.continuous or spec.estimator == "direct":
        raise InputError(
            "Confounding bounds the weights of labelled actions, so it needs the estimator "
            "'dr' or 'ipw', and no dose."
        )
    scores = Scores(logs, spec.loss, spec.estimator)
    against = spec.baseline if criterion.against is None else criterion.against
    return ConfoundedRegret(
        *scores.adjusted(ALL),
        logs.sample.trial.arm,
        weight,
        logs.propensities.inverse,
        read_choice(against, logs.sample.units, logs.actions).table(),
        criterion.gamma,
    )
