"""A decision from logs, as it was specified."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint
from bayesdecide.criteria.confounding import HiddenRegret
from bayesdecide.criteria.standard import Confounding, Criterion
from bayesdecide.data.choices import read_choice
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL
from bayesdecide.losses.base import Loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.scores import Scores
from bayesdecide.rules.classes import Rule


@dataclass(frozen=True, eq=False)
class Recipe:
    """The arguments of `decide` for logs, with their defaults settled. `units` of None are the logs' own."""

    logs: Logs
    loss: Loss
    units: pd.DataFrame | None
    baseline: Any
    rule: Rule
    constraints: tuple[Constraint, ...]
    estimator: str
    extrapolate: bool
    time_limit: float | None
    criterion: Criterion
    diagnostics: tuple[Diagnostic, ...] = ()  # on how the defaults were settled

    @property
    def decided(self) -> pd.DataFrame:
        """The units that get actions, and that the limits are about."""
        return self.logs.sample.trial.table if self.units is None else self.units

    def adversary(self, weight: np.ndarray) -> HiddenRegret:
        """Return the hidden confounder, for a search whose first rows are the logged ones."""
        logs, criterion, sample = self.logs, self.criterion, self.logs.sample
        assert isinstance(criterion, Confounding)
        if logs.continuous or self.estimator == "direct":
            raise InputError(
                "Confounding bounds the weights of labelled actions, so it needs the estimator "
                "'dr' or 'ipw', and no dose."
            )
        scores = Scores(logs, self.loss, self.estimator)
        against = read_choice(
            self.baseline if criterion.against is None else criterion.against,
            sample.units,
            logs.actions,
        )
        design = sample.trial.arm, weight, logs.propensities.inverse
        return HiddenRegret(*scores.adjusted(ALL), *design, against.table(), criterion.gamma)

    def on(self, rows: np.ndarray) -> Recipe:
        """Return the recipe for some of the logged rows alone, with counts and totals in proportion."""
        logs, share = self.logs.subset(rows), len(rows) / len(self.decided)
        return replace(
            self,
            logs=logs,
            units=logs.sample.units,
            constraints=tuple(c.scaled(share) for c in self.constraints),
        )
