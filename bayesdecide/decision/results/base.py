"""What every decision has, whatever its evidence."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.criteria.standard import Criterion
from bayesdecide.data.choices import read_choice
from bayesdecide.decision.bayes.stability import Stability
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.losses.base import Loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import percent
from bayesdecide.policies.base import Policy


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Decision(NotebookDisplay, ABC):
    """The result of `decide`. Risks and gains are means per unit, in the loss's units.

    Every kind of evidence gives a `Decision`. What does not apply to that kind is None.

    Attributes
    ----------
    spec : DecisionSpec
        The arguments of `decide`, with their defaults filled in.
    policy : Policy
        The rule, which applies to new units through ``predict``.
    plug_in : str or None
        What the plug-in rule in the regret table is.
    cost_of_caution : float or None
        How much more `gain` the posterior expects with ``extrapolate=True``, under the same rule
        class, limits and criterion. It is zero where support closes no action.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(trial, outcome="earnings", action="arm", features=["age"], progress=False)
    >>> decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={"training": 1500}))
    >>> decision.baseline, len(decision.actions)
    ('none', 445)
    >>> decision.cost_of_caution  # a randomised trial supports both actions for everyone
    0.0
    """

    spec: DecisionSpec
    policy: Policy
    plug_in: str | None = None
    cost_of_caution: float | None = None

    @property
    def evidence(self) -> Any:
        """What was decided from: a posterior, draws, logs or bounds."""
        return self.spec.evidence

    @property
    def loss(self) -> Loss:
        """The loss that was minimised."""
        return self.spec.loss

    @property
    def criterion(self) -> Criterion:
        """How the loss's uncertainty was reduced to one number."""
        return self.spec.criterion

    @property
    def baseline(self) -> Any:
        """The status quo, which gains are measured against and ties go to."""
        return self.spec.baseline

    @property
    @abstractmethod
    def units(self) -> pd.DataFrame:
        """The table that was decided for."""

    @property
    def actions(self) -> pd.Series:
        """Each unit's action, on the units' index. If it is randomised, one draw of the lot."""
        return self.policy.actions

    @property
    def probabilities(self) -> pd.DataFrame:
        """Each unit's probability of each action."""
        return self._by_action(read_choice(self.policy, self.units, self.policy.labels).table())

    @property
    def counts(self) -> pd.Series:
        """How many units get each action, or have their dose nearest to each point of the grid."""
        labels = pd.Index(self.policy.labels, name="action")
        return pd.Series(np.bincount(self._chosen, minlength=len(labels)), labels)

    @property
    def limits(self) -> pd.DataFrame:
        """A row per constraint, with its use and its price. See `Policy.limits`."""
        return self.policy.limits

    @property
    def gain(self) -> float | None:
        """The gain over giving everyone the baseline. Bounds give only its `interval`."""
        return None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The gain's 95% posterior interval, or its range over scenarios or bounds.

        Logs give none, since they also chose the rule: use `evaluate`.
        """
        return None

    @property
    def risk(self) -> xr.DataArray | None:
        """The (unit, action) conditional risk, or for logs the rows' scores."""
        return None

    @property
    def chance_best(self) -> xr.DataArray | None:
        """The (unit, action) posterior probability of having the least expected loss."""
        return None

    @property
    def cost_of_simplicity(self) -> float | None:
        """What a readable rule loses per unit against the unrestricted one within the same limits."""
        return None

    @property
    def stability(self) -> Stability | None:
        """How the actions hold up if the search is rerun for single draws."""
        return None

    @property
    @abstractmethod
    def regret(self) -> pd.DataFrame:
        """A row for the chosen rule, and one for each rule that it is compared with."""

    @property
    @abstractmethod
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Findings about the evidence and these units."""

    @property
    @abstractmethod
    def headline(self) -> str:
        """The finding in a sentence or two, which claims no more than the evidence shows."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit, with its ``action`` and whatever the evidence says of it."""

    @abstractmethod
    def value_of(self, other: Decision) -> float:
        """Return the value, by this decision's criterion, of another decision for the same units."""

    @property
    def _chosen(self) -> np.ndarray:
        """Each unit's action, as a position among the policy's labels."""
        return pd.Index(self.policy.labels).get_indexer(self.actions)

    def _choice_of(self, other: Decision) -> np.ndarray:
        """Return another decision's (action, unit) probabilities, in this one's order of both."""
        return read_choice(other.probabilities, self.units, self.policy.labels).table()

    def _by_action(self, table: np.ndarray) -> pd.DataFrame:
        labels = pd.Index(self.policy.labels, name="action")
        return pd.DataFrame(table.T, self.units.index, labels, copy=True)

    def _count_lines(self, counts: pd.Series) -> list[str]:
        lines = []
        for action, n_units in zip(counts.index.tolist(), counts, strict=True):
            role = " (baseline)" if action == self.baseline else ""
            lines.append(f"  {action!r}{role}: {n_units:,} ({percent(n_units / len(self.units))})")
        return lines

    def _with_diagnostics(self, lines: list[str]) -> str:
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])
