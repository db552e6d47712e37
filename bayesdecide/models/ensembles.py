"""Evidence made of several posteriors: one for each outcome, or rival models of one outcome."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesdecide.data.rounding import dose_grid
from bayesdecide.distributions import Distribution
from bayesdecide.distributions.composites import Concatenated, Joint
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, PlugIn, Response
from bayesdecide.identification.support import LackOfOverlap
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import listing, percent
from bayesdecide.models.checks import logged_outcomes
from bayesdecide.models.posterior import Posterior

_MOST_ROWS = 3000


class _Ensemble(Evidence):
    """Each member reads the units in its own way, and their arrays stand side by side."""

    def __init__(self, members: Sequence[Posterior]) -> None:
        first, self._members = members[0], tuple(members)
        self.actions, self.continuous, self.trial = first.actions, first.continuous, first.trial
        if self.continuous:
            ends = max(m.actions[0] for m in members), min(m.actions[-1] for m in members)
            self.actions = dose_grid(*ends, len(first.actions))
        elif any(member.actions != first.actions for member in members):
            found = "; ".join(f"{m.outcome!r} has {listing(m.actions)}" for m in members)
            raise InputError(f"Every fit needs outcomes under the same actions, but {found}.")
        self.diagnostics = tuple(dict.fromkeys(note for m in members for note in m.diagnostics))
        self._ends = np.cumsum([len(member.trial.features) for member in members])[:-1]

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
        responses = [member.respond(own) for member, own in self._split(encoded)]
        return lambda action, units=ALL: self._join([each(action, units) for each in responses])

    def gaps(self, encoded: np.ndarray, actions: Sequence[Any]) -> list[LackOfOverlap]:
        gaps = (gap for member, own in self._split(encoded) for gap in member.gaps(own, actions))
        return list({gap.description: gap for gap in gaps}.values())

    def _split(self, encoded: np.ndarray) -> list[tuple[Posterior, np.ndarray]]:
        return list(zip(self._members, np.hsplit(encoded, self._ends), strict=True))


class JointPosterior(Shown, _Ensemble):
    """The result of `fit` for several outcomes. ``joint["cost"]`` is one outcome's `Posterior`.

    Each outcome is fitted alone. Their noise is then linked by a normal copula, and their draws
    are paired so that their average effects have the same correlation as their noise.

    Attributes
    ----------
    correlation : pandas.DataFrame
        Of the outcomes' noise, as normal scores.
    """

    def __init__(self, members: Sequence[Posterior]) -> None:
        self._fits = {member.outcome: member for member in members}
        self.outcomes = tuple(self._fits)
        self.chains = members[0].chains
        self.draws = members[0].draws
        residuals = pd.DataFrame({member.outcome: _residuals(member) for member in members})
        matrix = residuals.corr(min_periods=20).fillna(0).to_numpy(copy=True)
        # A discrete outcome shows only part of the score behind it, which weakens its correlations.
        matrix = np.clip(
            matrix / np.outer(residuals.std(), residuals.std()).clip(0.05, 1), -0.99, 0.99
        )
        self._root = _correlation_root(matrix)
        self.correlation = pd.DataFrame(self._root @ self._root.T, self.outcomes, self.outcomes)
        super().__init__(
            _paired(members, _correlation_root(residuals.corr(min_periods=20).fillna(0).to_numpy()))
        )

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


def _residuals(posterior: Posterior) -> pd.Series:
    """Return each row's expected normal score given its outcome, by its position in the table."""
    trial = posterior.trial
    sample = trial.subset(trial.rows % (1 + len(trial.table) // _MOST_ROWS) == 0)
    few = posterior.thinned(20)
    scores = [np.empty(0)]
    for rows, outcome in logged_outcomes(sample, few.respond):
        chances = outcome.chance_below(sample.y[rows]), 1 - outcome.chance_above(sample.y[rows])
        low, high = (np.clip(chance.mean(axis=0), 1e-6, 1 - 1e-6) for chance in chances)
        bottom, top = special.ndtri(low), special.ndtri(high)
        within = (np.exp(-(bottom**2) / 2) - np.exp(-(top**2) / 2)) / np.sqrt(2 * np.pi)
        scores.append(np.where(high - low > 1e-7, within / np.maximum(high - low, 1e-7), bottom))
    return pd.Series(np.concatenate(scores), sample.rows)


def _correlation_root(matrix: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor of the nearby valid correlation matrix."""
    values, vectors = np.linalg.eigh(np.where(np.eye(len(matrix)), 1, matrix))
    root = np.linalg.cholesky(vectors * np.maximum(values, 1e-3) @ vectors.T)
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def _paired(members: Sequence[Posterior], root: np.ndarray) -> list[Posterior]:
    """Reorder each chain's draws of the later outcomes (Iman and Conover 1982)."""
    effects = []
    for member in members:
        sample, ends = member.trial.sample(500), (member.actions[0], member.actions[-1])
        response = member.respond(sample.x)
        effect = (response(ends[1]).mean - response(ends[0]).mean) @ sample.weight
        effects.append(effect.reshape(member.chains, -1))
    ranks = np.argsort(np.argsort(effects, kind="stable"), kind="stable")
    wanted = np.tensordot(root, special.ndtri((ranks + 0.5) / ranks.shape[2]), 1)
    order = np.take_along_axis(
        np.argsort(effects, kind="stable"), np.argsort(np.argsort(wanted)), 2
    )
    order += ranks.shape[2] * np.arange(ranks.shape[1])[:, None]
    return [member.with_draws(own) for member, own in zip(members, order, strict=True)]


@dataclass(frozen=True, eq=False)
class _JointPlugIn(PlugIn):
    joint: JointPosterior
    parts: Sequence[PlugIn]

    @property
    def description(self) -> str:  # type: ignore[override]
        return "; ".join(
            f"for {n!r}, {p.description}"
            for n, p in zip(self.joint.outcomes, self.parts, strict=True)
        )

    def forecast(self, encoded: np.ndarray, actions: Sequence[Any]) -> Sequence[Distribution]:
        return self._joined(self._each(encoded, actions))

    def perturbed(
        self, encoded: np.ndarray, actions: Sequence[Any], baseline: int
    ) -> list[Sequence[Distribution]]:
        still = self._each(encoded, actions)
        return [
            self._joined([*still[:index], moved, *still[index + 1 :]])
            for index, (_, own) in enumerate(self.joint._split(encoded))
            for moved in self.parts[index].perturbed(own, actions, baseline)
        ]

    def _each(self, encoded: np.ndarray, actions: Sequence[Any]) -> list[Sequence[Distribution]]:
        pairs = zip(self.parts, self.joint._split(encoded), strict=True)
        return [part.forecast(own, actions) for part, (_, own) in pairs]

    def _joined(self, by_outcome: Sequence[Sequence[Distribution]]) -> Sequence[Distribution]:
        return [self.joint._join(parts) for parts in zip(*by_outcome, strict=True)]


class Stack(Shown, _Ensemble):
    """Rival models of one outcome, mixed by giving each its share of the draws."""

    def __init__(self, posteriors: Mapping[Any, Posterior], weights: Mapping[Any, float]) -> None:
        total = min(posterior.chains * posterior.draws for posterior in posteriors.values())
        counts = {name: round(total * weight) for name, weight in weights.items()}
        self.weights = {name: n / sum(counts.values()) for name, n in counts.items() if n}
        members, turns = [], []
        for name in sorted(self.weights, key=lambda name: -counts[name]):
            turns.append((np.arange(counts[name]) + 0.5) / counts[name])
            members.append(posteriors[name].thinned(counts[name]))
        self.chains, self.draws = 1, sum(counts.values())
        self.binary = all(member.binary for member in members)
        # Batch means take the draws for one chain, so they must not come model by model.
        self._order = np.argsort(np.concatenate(turns), kind="stable")
        super().__init__(members)

    def __repr__(self) -> str:
        return "Stack of " + ", ".join(
            f"{name!r} ({percent(w)})" for name, w in self.weights.items()
        )

    def plug_in(self, estimator: Any) -> PlugIn:
        return self._members[0].plug_in(estimator)  # its columns come first

    def _join(self, parts: Sequence[Distribution]) -> Distribution:
        return Concatenated(parts, self._order)
