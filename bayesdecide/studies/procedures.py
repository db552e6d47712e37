"""Procedures that turn one trial's data into actions, and what each believes that they risk."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.data.choices import read_choice
from bayesdecide.data.trial import read_trial, trusted_tables
from bayesdecide.datasets.worlds import Estimate, Truth
from bayesdecide.decision.bayes.comparators import ONE_SIDED_5_PERCENT
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, as_probabilities
from bayesdecide.decision.problems.draws import DrawsProblem
from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence
from bayesdecide.messages.text import listing
from bayesdecide.models.base import Run
from bayesdecide.models.fit import build_model
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.priors import Priors

NAMES = ("bayes", "plug_in", "plug_in_mean", "significance_test", "empirical_success")


@dataclass(frozen=True)
class NormalPrior:
    """The Bayes procedure for a `NormalEstimate` world, under a normal prior on the effect.

    Parameters
    ----------
    mean, deviation : float
    """

    mean: float
    deviation: float

    def __post_init__(self) -> None:
        if not (
            isinstance(self.deviation, Real)
            and 0 < self.deviation < np.inf
            and np.isfinite(self.mean)
        ):
            raise InputError("NormalPrior takes a finite mean, and a deviation above zero.")


class Answer(NamedTuple):
    """(action, unit) probabilities, and the risks that the procedure believes in, if any."""

    choice: np.ndarray
    believed: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Experiment:
    """One trial's data, with the true problem whose units must be decided for."""

    truth: BayesProblem
    data: Any
    template: Posterior | None

    def answer(self, procedure: Any) -> Answer:
        """Run a built-in procedure or a user's function."""
        if isinstance(procedure, str | NormalPrior):
            if isinstance(self.data, Estimate):
                return self._from_estimate(procedure)
            if isinstance(procedure, NormalPrior):
                raise InputError(
                    "NormalPrior is for NormalEstimate worlds. For tables, use 'bayes'."
                )
            if procedure == "empirical_success" or (
                procedure == "plug_in" and not self._world.features
            ):
                return self._empirical_success()
            weighted_risk = self._decision.weighted_risk
            choice = self._decision.choice_of(procedure)
            return Answer(choice, weighted_risk.risk if procedure == "bayes" else None)
        return self._read(procedure(self.data.copy() if hasattr(self.data, "copy") else self.data))

    @property
    def _world(self) -> Truth:
        world = self.truth.evidence
        assert isinstance(world, Truth)
        return world

    @cached_property
    def _decision(self) -> BayesDecision:
        """One fit serves every built-in procedure."""
        world, template = self._world, self.template
        if template is None:
            with trusted_tables():
                trial = read_trial(self.data, world.outcome, world.action, world.features)
            posterior = Posterior.sampled(build_model(trial, None, Priors(), None, Run()), Run())
        else:
            posterior = template.refit(self.data)
        return DrawsProblem(replace(self.truth.spec, evidence=self._matched(posterior))).decide()

    def _matched(self, evidence: Evidence) -> Evidence:
        if evidence.continuous:
            return Evidence.at_doses(evidence, self._world.actions)
        if evidence.actions != self._world.actions:
            raise InputError(f"The trial has only the actions {listing(evidence.actions)}.")
        return evidence

    def _from_estimate(self, procedure: str | NormalPrior) -> Answer:
        effect, error = self.data
        if not self.truth.is_linear:
            raise InputError(
                "An estimate of the mean serves only a linear loss, such as NetBenefit."
            )
        if isinstance(procedure, NormalPrior):
            trust = procedure.deviation**2 / (procedure.deviation**2 + error**2)
            effect = procedure.mean + trust * (effect - procedure.mean)
        means = [Certain(np.zeros((2, 1))), Certain(np.array([[effect], [effect + error]]))]
        risk, moved = self.truth.loss.table(means, ALL).swapaxes(0, 1)
        if procedure != "significance_test":
            return Answer(_fairly(risk), risk)
        margin = np.full((2, 1), ONE_SIDED_5_PERCENT * abs(moved[1, 0] - risk[1, 0]))
        margin[self.truth.baseline] = 0
        return Answer(_fairly(risk + margin))

    def _empirical_success(self) -> Answer:
        """Give each unit the action whose observed outcomes it would lose least by."""
        world, risks = self._world, []
        if world.continuous:
            raise InputError("empirical_success needs labelled actions.")
        logged = self.data[world.action].to_numpy()
        outcome = self.data[world.outcome].to_numpy(float)
        for action in world.actions:
            own = outcome[logged == action]
            if len(own) == 0:
                raise InputError(f"Nobody in the trial had {action!r}.")
            own = own.mean(keepdims=True) if self.truth.loss.loss.linear else own
            seen = np.broadcast_to(own[:, None], (len(own), len(self.truth.encoded)))
            risks.append(self.truth.loss.expected(Certain(seen), action, ALL).mean(axis=0))
        risk = np.array(risks)
        if self.truth.plain:
            return Answer(_fairly(risk), risk)
        return Answer(as_probabilities(self.truth.best_of(risk[None])[0], len(risk)), risk)

    def _read(self, result: Any) -> Answer:
        """Take whatever a user's function returned."""
        units, believed = self.truth.loss.units, None
        if isinstance(result, Decision) and not isinstance(result, BayesDecision):
            result = result.policy
        if isinstance(result, BayesDecision):
            spec = replace(result.spec, units=units, weights=self.truth.spec.weights)
            believed = WeightedRisk.of(
                BayesProblem.of(replace(spec, evidence=self._matched(spec.evidence)))
            ).risk
            result = result.policy
        choice = read_choice(result, units, self._world.actions, self._world.continuous).table()
        return Answer(np.broadcast_to(choice, (len(choice), len(units))), believed)


def named(procedures: Any) -> dict[Any, str | NormalPrior | Callable[[Any], Any]]:
    """Return procedures by name, after checking each."""
    listed = procedures if isinstance(procedures, Mapping | list | tuple) else [procedures]
    if not isinstance(listed, Mapping):
        names = [getattr(each, "__name__", str(each)) for each in listed]
        if len(set(names)) < len(names):
            raise InputError(
                "Two procedures have the same name. Pass a dict from names to procedures."
            )
        listed = dict(zip(names, listed, strict=True))
    for each in listed.values() or [None]:
        if not (
            callable(each)
            or isinstance(each, NormalPrior)
            or (isinstance(each, str) and each in NAMES)
        ):
            raise InputError(
                f"There is no procedure {each!r}. Choose from {listing(NAMES)}, or pass a NormalPrior or a "
                "function from the data to a policy."
            )
    return dict(listed)


def _fairly(risk: np.ndarray) -> np.ndarray:
    """Share each unit among its actions of least risk."""
    best = risk <= risk.min(axis=0) + 1e-12 * np.abs(risk).max(axis=0)
    return best / best.sum(axis=0)
