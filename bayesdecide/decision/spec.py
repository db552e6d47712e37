"""The arguments of `decide`, as one frozen record."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from bayesdecide.constraints.base import Constraint
from bayesdecide.criteria.standard import Bayes, Criterion
from bayesdecide.losses.base import Loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.rules.classes import Rule, Unrestricted


@dataclass(frozen=True, eq=False, kw_only=True)
class DecisionSpec[Evidence = Any]:
    """What was asked of `decide`. The fields are its arguments.

    A decision's own `spec` has the defaults filled in, such as the baseline and the rule's features.
    Studies change one field and decide again.

    Attributes
    ----------
    diagnostics : tuple of Diagnostic
        Findings about how the defaults were filled in, such as a baseline that was guessed.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> logs = bd.Logs(trial, outcome="earnings", action="arm", features=["age"])
    >>> spec = bd.decide(logs, bd.losses.NetBenefit(1, cost={"training": 1500})).spec
    >>> spec.baseline, spec.estimator, spec.rule.depth
    ('none', 'dr', 2)
    """

    evidence: Evidence
    loss: Loss
    units: pd.DataFrame | None = None
    rule: Rule | None = None
    constraints: tuple[Constraint, ...] = ()
    criterion: Criterion = field(default_factory=Bayes)
    baseline: Any = None
    plug_in: Any = None
    weights: str | pd.Series | None = None
    extrapolate: bool = False
    estimator: str | None = None
    time_limit: float | None = None
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def rule_class(self) -> Rule:
        """The class that is searched. With no `rule`, any unit may get any action."""
        return Unrestricted() if self.rule is None else self.rule

    def for_share(self, share: float) -> DecisionSpec[Evidence]:
        """Return the specification for a share of the units, with counts and totals in proportion."""
        constraints = tuple(constraint.scaled(share) for constraint in self.constraints)
        return replace(self, constraints=constraints)
