"""An experiment on a network, as evidence that rests on its design and on no model."""

from collections.abc import Hashable, Iterable
from copy import copy
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.features import encode
from bayesdecide.data.tables import as_frame, column, rows_at_fault, sampling_weights
from bayesdecide.data.trial import read_trial
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count
from bayesdecide.networks.dependence import Dependence
from bayesdecide.networks.designs import Independent, as_design, independent_chances, read_chances
from bayesdecide.networks.network import Network
from bayesdecide.offpolicy.learners import classify
from bayesdecide.regression.regressors import Regressors

_LEAST_CHANCE = 0.01  # of an estimated propensity


class NetworkLogs(Shown):
    """Logged actions and outcomes on a network, for `decide` and `evaluate`.

    Parameters
    ----------
    data : DataFrame
        A row for every unit of the network. Those without an outcome still expose their neighbours.
    network : Network
    outcome, action : str
    features : list of str
    design : Independent, Complete, Clustered, float, str or Series, optional
        How treatment was assigned; or each unit's independent chance of it. By default those chances
        are estimated from the features.
    participation : float, str or Series, optional
        Each unit's independent chance of taking part, if only those who did could be treated and have
        an outcome. The design then gives a participant's chance, and welfare is still everyone's.
    weights : str or Series, optional
        Each unit's weight in welfare, for instance to stand for another population.
    max_degree : int, optional
        Units with more neighbours are left out of welfare, since their exposures are too rare.
    adjustment : float, optional
        A fixed outcome in place of the cross-fitted regression. Zero gives inverse-probability weighting.

    Attributes
    ----------
    actions : tuple
        The action that does not spill over, and the one that does.
    """

    def __init__(
        self,
        data: Any,
        network: Network,
        *,
        outcome: Hashable,
        action: Hashable,
        features: Iterable[Hashable],
        design: Any = None,
        participation: Any = None,
        weights: Any = None,
        max_degree: int | None = None,
        adjustment: float | None = None,
    ) -> None:
        if not isinstance(network, Network) or not (
            adjustment is None or isinstance(adjustment, Real)
        ):
            raise InputError(
                "NetworkLogs takes a table and a networks.Network; an adjustment must be a number."
            )
        self.units = units = as_frame(data, "data").copy()
        self.network, self.graph, self.adjustment = network, network.over(units.index), adjustment
        logged = column(units, action, "action")
        self.treated, self.actions = network.marks(logged), network.ordered(logged.unique())
        self.trial = read_trial(units, outcome, action, features, continuous=False, for_logs=True)
        self.cells = self.graph.cells(self.treated)
        self.known = np.isin(np.arange(len(units)), self.trial.rows)
        self.y = np.zeros(len(units))
        self.y[self.trial.rows] = self.trial.y
        self.encoded = encode(self.trial.features, units)
        self._design = as_design(self._estimated() if design is None else design)
        self.taking_part = read_chances(
            1.0 if participation is None else participation, units, "chance of taking part"
        )
        self.chances = self._chances(participation is not None)
        self.own_chance = self.chance_of(self.treated) * self.taking_part
        if (impossible := self.known & (self.own_chance == 0)).any():
            raise InputError(
                "Under this design, the action and exposure could not have happened in "
                f"{rows_at_fault(logged, impossible)}. "
                "Check the design; if it is simulated, give it more simulations."
            )
        trimmed = self.graph.degree > (np.inf if max_degree is None else max_degree)
        # Limits count everyone, and welfare only some.
        self.population = sampling_weights(weights, units)
        self.weight = self.population * ~trimmed * (self.known | (participation is not None))
        if not self.weight.any():
            raise InputError("No unit with an outcome is left in welfare. Raise max_degree.")
        self.weight = self.weight / self.weight.mean()
        notes = {
            "trimmed": trimmed.any()
            and f"Welfare leaves out {count(int(trimmed.sum()), 'unit')} with over {max_degree} neighbours.",
            "estimated_design": design is None
            and "The chances of treatment are estimated, and units are taken to be treated independently.",
        }
        self.diagnostics = (
            *self.trial.diagnostics,
            *(Diagnostic(k, text) for k, text in notes.items() if isinstance(text, str)),
        )

    @cached_property
    def dependence(self) -> Dependence:
        """Which units' scores depend on each other."""
        return Dependence(self._design.sources(self.graph, self.units))

    @property
    def colours(self) -> int:
        """The number of groups of mutually independent units."""
        return self.dependence.colours

    @cached_property
    def regressors(self) -> np.ndarray:
        """The (unit, column) matrix of the features and the degree."""
        degree = np.log1p(self.graph.degree)
        return np.column_stack(
            [Regressors(self.trial)(self.encoded), (degree - degree.mean()) / (degree.std() + 1e-9)]
        )

    def chance_of(self, treated: np.ndarray) -> np.ndarray:
        """Return each unit's chance of the action and exposure that an assignment gives it."""
        like = self.graph.like(self.graph.cells(treated))
        return self.graph.total(self.chances * like)[treated, np.arange(len(treated))]

    def only(self, kept: np.ndarray) -> NetworkLogs:
        """Return the logs without the other units' outcomes."""
        other = copy(self)
        other.known = self.known & kept
        other.weight = self.weight * kept / np.mean(self.weight * kept)
        return other

    def __repr__(self) -> str:
        text = (
            f"Logs of {self.trial.roles.outcome!r} on a network of {count(len(self.units), 'unit')}, "
            f"where {self.actions[1]!r} spills over"
        )
        return "\n".join([text, *(f"! {note}" for note in self.diagnostics)])

    def _estimated(self) -> pd.Series:
        shuffled = self.trial.subset(np.random.default_rng(0).permutation(len(self.trial.y)))
        chances = classify(shuffled, None)(self.encoded)[self.trial.actions.index(self.actions[1])]
        return pd.Series(chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE), self.units.index)

    def _chances(self, sampled: bool) -> np.ndarray:
        if not sampled:
            return self._design.chances(self.graph, self.units)
        if not isinstance(self._design, Independent):
            raise InputError("participation= works with an independent design only.")
        if (outside := (self.treated == 1) & ~self.known).any():
            raise InputError(
                "With participation=, a treated unit must have an outcome, but not so in "
                f"{rows_at_fault(self.units[self.trial.roles.action], outside)}."
            )
        own = read_chances(self._design.chance, self.units, "chance of treatment")
        return independent_chances(self.graph, own, own * self.taking_part)
