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
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count
from bayesdecide.networks.dependence import Dependence
from bayesdecide.networks.designs import (
    Design,
    Independent,
    as_design,
    independent_probabilities,
    read_probabilities,
)
from bayesdecide.networks.network import Network
from bayesdecide.offpolicy.learners import classify
from bayesdecide.regression.regressors import Regressors

# An estimated propensity is kept this far from 0 and 1, which accepts some bias to bound the weights.
_LEAST_PROPENSITY = 0.01
_TINY = 1e-9  # keeps a constant degree from being divided by zero


class NetworkLogs(NotebookDisplay):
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

    References
    ----------
    Aronow and Samii (2017). Estimating average causal effects under general interference.

    Viviano (2025). Policy targeting under network interference.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> table, edges, _ = bd.datasets.spillovers(200)
    >>> network = bd.networks.Network(edges, exposure="any")
    >>> roles = {"outcome": "outcome", "action": "arm", "features": ["need"]}
    >>> bd.networks.NetworkLogs(table, network, **roles, design=0.3)
    Logs of 'outcome' on a network of 200 units, where 'treated' spills over
    """

    def __init__(
        self,
        data: Any,
        network: Network,
        *,
        outcome: Hashable,
        action: Hashable,
        features: Iterable[Hashable],
        design: Design | float | Hashable | pd.Series | None = None,
        participation: float | Hashable | pd.Series | None = None,
        weights: Hashable | pd.Series | None = None,
        max_degree: int | None = None,
        adjustment: float | None = None,
    ) -> None:
        if not isinstance(network, Network) or not isinstance(adjustment, Real | None):
            raise InputError(
                "NetworkLogs takes a table and a networks.Network; an adjustment must be a number."
            )
        units = as_frame(data, "data").copy()
        self.units = units
        self.network = network
        self.graph = network.over(units.index)
        self.adjustment = adjustment

        logged = column(units, action, "action")
        self.treated = network.marks(logged)
        self.actions = network.ordered(logged.unique())
        self.cells = self.graph.cells(self.treated)
        self.trial = read_trial(units, outcome, action, features, continuous=False, for_logs=True)
        self.known = np.isin(np.arange(len(units)), self.trial.rows)  # who has an outcome
        self.y = np.zeros(len(units))
        self.y[self.trial.rows] = self.trial.y
        self.encoded = encode(self.trial.features, units)

        is_sampled = participation is not None
        self._design = as_design(self._estimated_design() if design is None else design)
        self._p_taking_part = read_probabilities(
            participation if is_sampled else 1.0, units, "chance of taking part"
        )
        self.state_probabilities = self._state_probabilities(is_sampled)
        self.propensity = self.propensity_under(self.treated)
        self._require_possible(logged)

        trimmed = self.graph.degree > (np.inf if max_degree is None else max_degree)
        # Limits count everyone, by `population`, and welfare only some, by `weight`.
        self.population = sampling_weights(weights, units)
        self.weight = _normalised(self.population * ~trimmed * (self.known | is_sampled))

        notes = list(self.trial.diagnostics)
        if trimmed.any():
            n_trimmed = count(int(trimmed.sum()), "unit")
            message = f"Welfare leaves out {n_trimmed} with over {max_degree} neighbours."
            notes.append(Diagnostic("trimmed", message))
        if design is None:
            message = (
                "The chances of treatment are estimated, and units are taken to be treated "
                "independently."
            )
            notes.append(Diagnostic("estimated_design", message))
        self.diagnostics = tuple(notes)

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
        standardised = (degree - degree.mean()) / (degree.std() + _TINY)
        return np.column_stack([Regressors(self.trial)(self.encoded), standardised])

    def propensity_under(self, treated: np.ndarray) -> np.ndarray:
        """Return each unit's probability of being seen with the action and exposure of an assignment."""
        matching = self.graph.same_exposure(self.graph.cells(treated))
        by_action = self.graph.total(self.state_probabilities * matching)
        return by_action[treated, np.arange(len(treated))] * self._p_taking_part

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

    def _estimated_design(self) -> pd.Series:
        """Estimate each unit's probability of treatment from its features."""
        shuffled = self.trial.subset(np.random.default_rng(0).permutation(len(self.trial.y)))
        by_action = classify(shuffled, None)(self.encoded)
        p_treated = by_action[self.trial.actions.index(self.actions[1])]
        return pd.Series(p_treated.clip(_LEAST_PROPENSITY, 1 - _LEAST_PROPENSITY), self.units.index)

    def _state_probabilities(self, is_sampled: bool) -> np.ndarray:
        """Return the (2, cell) probabilities of each unit's states, given that it takes part."""
        if not is_sampled:
            return self._design.probabilities(self.graph, self.units)
        if not isinstance(self._design, Independent):
            raise InputError("participation= works with an independent design only.")
        treated_unseen = (self.treated == 1) & ~self.known
        if treated_unseen.any():
            raise InputError(
                "With participation=, a treated unit must have an outcome, but not so in "
                f"{rows_at_fault(self.units[self.trial.roles.action], treated_unseen)}."
            )
        p_treated = read_probabilities(self._design.chance, self.units, "chance of treatment")
        return independent_probabilities(
            self.graph, p_treated=p_treated, p_exposing=p_treated * self._p_taking_part
        )

    def _require_possible(self, logged: pd.Series) -> None:
        impossible = self.known & (self.propensity == 0)
        if impossible.any():
            raise InputError(
                "Under this design, the action and exposure could not have happened in "
                f"{rows_at_fault(logged, impossible)}. "
                "Check the design; if it is simulated, give it more simulations."
            )


def _normalised(weight: np.ndarray) -> np.ndarray:
    if not weight.any():
        raise InputError("No unit with an outcome is left in welfare. Raise max_degree.")
    return weight / weight.mean()
