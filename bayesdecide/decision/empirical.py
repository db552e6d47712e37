"""A decision from logs, whose own figures are in-sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.criteria.standard import Confounding, Criterion
from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.data.labels import labelled
from bayesdecide.decision.recipe import Recipe
from bayesdecide.decision.ruled import Ruled
from bayesdecide.losses.base import Loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number, percent
from bayesdecide.offpolicy.overlap import overlap_of
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.policies.limit_use import limit_lines

IN_SAMPLE = (
    "These figures are from the rows that chose the rule, so they flatter it and are no evidence. "
    "bayesdecide.evaluate(decision) gives a held-out estimate."
)


@dataclass(frozen=True, eq=False, repr=False)
class EmpiricalDecision(Ruled):
    """The result of `decide` for logs. Its risks and gains are in-sample: see `evaluate`.

    Attributes
    ----------
    policy : Policy
    depths : pandas.DataFrame or None
        Each depth's cross-validated gain, if several were tried.
    """

    policy: Policy
    depths: pd.DataFrame | None
    _recipe: Recipe
    _scores: np.ndarray

    @property
    def loss(self) -> Loss:
        """The loss that was minimised."""
        return self._recipe.loss

    @property
    def units(self) -> pd.DataFrame:
        """The table that was decided for."""
        return self._recipe.decided

    @property
    def criterion(self) -> Criterion:
        """What was minimised."""
        return self._recipe.criterion

    @property
    def probabilities(self) -> pd.DataFrame:
        """Each unit's chance of each action."""
        table = read_choice(self.policy, self.units, self.policy.labels).table()
        return pd.DataFrame(table.T, self.units.index, pd.Index(self.policy.labels, name="action"))

    def value(self, policy: Any) -> float:
        """Return any policy's in-sample value by this decision's criterion."""
        sample = self._recipe.logs.sample
        choice = read_choice(policy, sample.units, self.policy.labels)
        weight = sample.trial.weight / sample.trial.weight.sum()
        if isinstance(self.criterion, Confounding):
            return self._recipe.adversary(weight).value(
                np.broadcast_to(choice.table(), self._scores.shape)
            )
        return float(choice.mean_of(self._scores) @ weight)

    @property
    def counts(self) -> pd.Series:
        """How many units get each action."""
        labels = pd.Index(self.policy.labels, name="action")
        return pd.Series(
            np.bincount(labels.get_indexer(self.actions), minlength=len(labels)), labels
        )

    @property
    def risk(self) -> xr.DataArray:
        """The (unit, action) scores of the logged rows. One row's is mostly noise."""
        return labelled(
            self._scores.T.copy(), self._recipe.logs.sample.units.index, self.policy.labels, "risk"
        )

    @property
    def gain(self) -> float:
        """The in-sample gain per unit over the baseline for everyone."""
        return float(self.regret["excess"].iloc[2 + self.policy.labels.index(self.baseline)])

    @property
    def regret(self) -> pd.DataFrame:
        """The in-sample risk of the rule, of its shares at random, and of each action for everyone."""
        weight = self._recipe.logs.sample.trial.weight
        shares, constants = self._choice.shares(weight), self._scores @ weight / weight.sum()
        risk = np.array(
            [
                np.average(self._choice.mean_of(self._scores), weights=weight),
                shares @ constants,
                *constants,
            ]
        )
        names = [
            "rule",
            "random",
            *(f"always {a}" if a in ("rule", "random") else a for a in self.policy.labels),
        ]
        columns = {
            "risk": risk,
            "excess": risk - risk[0],
            "share_differs": [0, 1 - shares @ shares, *(1 - shares)],
        }
        return pd.DataFrame(columns, pd.Index(names, name="rule", dtype=object))

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Findings about the logs, and about how well they cover the rule."""
        logs = self._recipe.logs
        overlap = overlap_of(logs, self._choice, logs.propensities.ratio(self._choice, slice(None)))
        return (
            *logs.diagnostics,
            *self._recipe.diagnostics,
            *[Diagnostic("unsupported", overlap.headline)] * (not overlap.sufficient),
        )

    @property
    def headline(self) -> str:
        """The gain in a sentence or two, which claim nothing."""
        if isinstance(self.criterion, Confounding):
            return f"{self._gain_in_words} Its {self.criterion.measure} is {number(self.value(self.policy))}."
        return self._gain_in_words

    @property
    def _gain_in_words(self) -> str:
        return (
            f"On the rows that chose it, the rule gains {number(self.gain)} per unit over "
            f"{self.baseline!r} for everyone."
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit: its ``action``, its ``leaf``, and whether it is like the logged rows."""
        logs, units, policy = self._recipe.logs, self.units, self.policy
        supported = policy.apply(units).supported & ~logs.unlike(
            units, pd.Index(policy.labels).get_indexer(self.actions)
        )
        leaf = {"leaf": policy.leaf(units).array} if isinstance(policy, ReadablePolicy) else {}
        return self.actions.to_frame().assign(**leaf, supported=supported)

    def __repr__(self) -> str:
        given, recipe = self.counts[self.counts > 0], self._recipe
        lines = [
            f"Decision for {count(len(self.units), 'unit')} under {self.loss!r}, from logs "
            f"({recipe.estimator})",
            *(
                f"  {a!r}{' (baseline)' if a == self.baseline else ''}: "
                f"{n:,} ({percent(n / len(self.units))})"
                for a, n in zip(given.index.tolist(), given, strict=True)
            ),
            str(self.policy),
            *(
                []
                if self.depths is None
                else [f"Cross-validation chose a depth of {self.depths['chosen'].idxmax()}."]
            ),
            self.policy.standing,
            *limit_lines(self.limits),
            f"{self.headline} {IN_SAMPLE}",
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    @cached_property
    def _choice(self) -> Choice:
        return read_choice(self.policy, self._recipe.logs.sample.units, self.policy.labels)
