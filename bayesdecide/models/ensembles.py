"""Evidence made of several posteriors: one for each outcome, or competing models of one outcome."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.rounding import dose_grid
from bayesdecide.distributions import Distribution
from bayesdecide.distributions.composites import Concatenated, Joint
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, PlugIn, Response, Units
from bayesdecide.identification.support import LackOfOverlap
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import listing, percent
from bayesdecide.models.copula import copula_root, normal_residuals, paired
from bayesdecide.models.posterior import Posterior


class _Ensemble(Evidence):
    """Each member encodes the units in its own way, and their columns stand side by side."""

    def __init__(self, members: Sequence[Posterior]) -> None:
        self._members = tuple(members)
        self.actions = _common_actions(members)
        self.continuous = members[0].continuous
        self.trial = members[0].trial
        diagnostics = (note for member in members for note in member.diagnostics)
        self.diagnostics = tuple(dict.fromkeys(diagnostics))
        self._column_borders = np.cumsum([len(member.trial.features) for member in members])[:-1]

    @property
    def members(self) -> tuple[Posterior, ...]:
        """The posteriors, with their draws in the order in which they are used."""
        return self._members

    @abstractmethod
    def _join(self, parts: Sequence[Distribution]) -> Distribution:
        """Return one distribution from one for each member."""

    @property
    def knows_parameters(self) -> bool:
        return all(member.knows_parameters for member in self._members)

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame, _ = self._members[0].read_units(units)
        return frame, np.hstack([member.read_units(frame)[1] for member in self._members])

    def respond(self, encoded: np.ndarray) -> Response:
        responses = [
            member.respond(columns)
            for member, columns in zip(self._members, self._split(encoded), strict=True)
        ]

        def respond(action: Any, units: Units = ALL) -> Distribution:
            return self._join([response(action, units) for response in responses])

        return respond

    def lacks_of_overlap(
        self, encoded: np.ndarray, actions: Sequence[Hashable]
    ) -> list[LackOfOverlap]:
        by_description = {
            lack.description: lack
            for member, columns in zip(self._members, self._split(encoded), strict=True)
            for lack in member.lacks_of_overlap(columns, actions)
        }
        return list(by_description.values())

    def _split(self, encoded: np.ndarray) -> list[np.ndarray]:
        """Return each member's columns."""
        return np.hsplit(encoded, self._column_borders)


def _common_actions(members: Sequence[Posterior]) -> tuple[Hashable, ...]:
    """Return the labels that all members must share, or a grid over the doses that they all tried."""
    first = members[0]
    if first.continuous:
        lowest = max(member.actions[0] for member in members)
        highest = min(member.actions[-1] for member in members)
        return dose_grid(lowest, highest, len(first.actions))
    if any(member.actions != first.actions for member in members):
        actions = "; ".join(f"{fit.outcome!r} has {listing(fit.actions)}" for fit in members)
        raise InputError(f"Every fit needs outcomes under the same actions, but {actions}.")
    return first.actions


class JointPosterior(NotebookDisplay, _Ensemble):
    """The result of `fit` for several outcomes. ``joint["cost"]`` is one outcome's `Posterior`.

    Each outcome is fitted alone. Their noise is then linked by a normal copula, and their draws
    are paired so that their average effects have the same correlation as their noise.

    Attributes
    ----------
    correlation : pandas.DataFrame
        Of the outcomes' noise, on the copula's normal scale.
    """

    def __init__(self, members: Sequence[Posterior]) -> None:
        self._fits = {member.outcome: member for member in members}
        self.outcomes = tuple(self._fits)
        self.chains = members[0].chains
        self.draws = members[0].draws
        residuals = pd.DataFrame({member.outcome: normal_residuals(member) for member in members})
        self._root = copula_root(residuals)
        self.correlation = pd.DataFrame(
            self._root @ self._root.T, index=self.outcomes, columns=self.outcomes
        )
        super().__init__(paired(members, residuals))

    def __getitem__(self, outcome: Hashable) -> Posterior:
        if outcome not in self._fits:
            raise InputError(f"There is no outcome {outcome!r}. Choose from {listing(self._fits)}.")
        return self._fits[outcome]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._fits.values()))

    def plug_in(self, estimator: Any) -> PlugIn:
        return _JointPlugIn(self, [member.plug_in(estimator) for member in self._members])

    def _join(self, parts: Sequence[Distribution]) -> Distribution:
        return Joint(dict(zip(self.outcomes, parts, strict=True)), self._root)


@dataclass(frozen=True, eq=False)
class _JointPlugIn(PlugIn):
    """A point estimate for each outcome, linked by the posterior's copula."""

    joint: JointPosterior
    parts: Sequence[PlugIn]

    @property
    def description(self) -> str:  # type: ignore[override]
        return "; ".join(
            f"for {outcome!r}, {part.description}"
            for outcome, part in zip(self.joint.outcomes, self.parts, strict=True)
        )

    def forecast(self, encoded: np.ndarray, actions: Sequence[Hashable]) -> Sequence[Distribution]:
        return self._joined(self._by_outcome(encoded, actions))

    def perturbed(
        self, encoded: np.ndarray, actions: Sequence[Hashable], baseline: int
    ) -> list[Sequence[Distribution]]:
        unperturbed = self._by_outcome(encoded, actions)
        return [
            self._joined([*unperturbed[:index], forecast, *unperturbed[index + 1 :]])
            for index, columns in enumerate(self.joint._split(encoded))
            for forecast in self.parts[index].perturbed(columns, actions, baseline)
        ]

    def _by_outcome(
        self, encoded: np.ndarray, actions: Sequence[Hashable]
    ) -> list[Sequence[Distribution]]:
        return [
            part.forecast(columns, actions)
            for part, columns in zip(self.parts, self.joint._split(encoded), strict=True)
        ]

    def _joined(self, by_outcome: Sequence[Sequence[Distribution]]) -> Sequence[Distribution]:
        return [self.joint._join(parts) for parts in zip(*by_outcome, strict=True)]


class Stack(NotebookDisplay, _Ensemble):
    """Competing models of one outcome, mixed by giving each its share of the draws."""

    def __init__(
        self, posteriors: Mapping[Hashable, Posterior], weights: Mapping[Hashable, float]
    ) -> None:
        available = min(posterior.chains * posterior.draws for posterior in posteriors.values())
        counts = {name: round(available * weight) for name, weight in weights.items()}
        self.chains = 1
        self.draws = sum(counts.values())
        self.weights = {name: count / self.draws for name, count in counts.items() if count}
        names = sorted(self.weights, key=lambda name: -counts[name])
        members = [posteriors[name].thinned(counts[name]) for name in names]
        self.binary = all(member.binary for member in members)
        # Batch means take the draws for one chain, so each model's are spread evenly along it.
        times = [(np.arange(counts[name]) + 0.5) / counts[name] for name in names]
        self._order = np.argsort(np.concatenate(times), kind="stable")
        super().__init__(members)

    def __repr__(self) -> str:
        shares = (f"{name!r} ({percent(weight)})" for name, weight in self.weights.items())
        return f"Stack of {', '.join(shares)}"

    def plug_in(self, estimator: Any) -> PlugIn:
        return self._members[0].plug_in(estimator)  # its columns come first

    def _join(self, parts: Sequence[Distribution]) -> Distribution:
        return Concatenated(parts, self._order)
