"""Procedures that turn one trial's data into actions, and what each believes that they risk."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.data.choices import read_choice
from bayesdecide.data.trial import read_trial, trusted_tables
from bayesdecide.datasets.worlds import EstimatedEffect, Truth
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
_ROUNDING = 1e-12  # risks this close, relative to their size, are a tie

# A user's function takes a trial's data, and may return a decision, a policy, an action or probabilities.
type Procedure = str | NormalPrior | Callable[[Any], object]


@dataclass(frozen=True)
class NormalPrior:
    """The Bayes procedure for a `NormalEstimate` world, under a normal prior on the effect.

    Parameters
    ----------
    mean, deviation : float
        The prior's mean and standard deviation.

    Examples
    --------
    A firm belief that the treatment harms is never overturned by one noisy estimate, so the whole
    true effect is lost.

    >>> import bayesdecide as bd
    >>> gloomy = bd.studies.NormalPrior(mean=-1, deviation=0.1)
    >>> truth = bd.datasets.NormalEstimate(effect=0.5)
    >>> study = bd.studies.sampling_regret({"gloomy": gloomy}, truth, repeats=20, progress=False)
    >>> study.to_frame()["regret"].round(2).tolist()
    [0.5]
    """

    mean: float
    deviation: float

    def __post_init__(self) -> None:
        is_positive = isinstance(self.deviation, Real) and 0 < self.deviation < np.inf
        if not (is_positive and np.isfinite(self.mean)):
            raise InputError("NormalPrior takes a finite mean, and a deviation above zero.")


class Answer(NamedTuple):
    """(action, unit) probabilities, and the risks that the procedure believes in, if any."""

    choice: np.ndarray
    believed: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Experiment:
    """One trial's data, with the true problem whose units must be decided for.

    `template` is a fit whose model is fitted again to the data. Without one, the default model is.
    """

    truth: BayesProblem
    data: pd.DataFrame | EstimatedEffect
    template: Posterior | None

    def answer(self, procedure: Procedure) -> Answer:
        """Run a built-in procedure or a user's function."""
        if not isinstance(procedure, str | NormalPrior):
            # Every procedure sees the same data, so none may change them.
            data = self.data.copy() if hasattr(self.data, "copy") else self.data
            return self._read_result(procedure(data))
        if isinstance(self.data, EstimatedEffect):
            return self._from_estimate(procedure)
        if isinstance(procedure, NormalPrior):
            raise InputError("NormalPrior is for NormalEstimate worlds. For tables, use 'bayes'.")
        is_plug_in_of_means = procedure == "plug_in" and not self._world.features
        if procedure == "empirical_success" or is_plug_in_of_means:
            return self._empirical_success(self.data)
        believed = self._decision.weighted_risk.risk if procedure == "bayes" else None
        return Answer(self._decision.choice_of(procedure), believed)

    @property
    def _world(self) -> Truth:
        world = self.truth.evidence
        assert isinstance(world, Truth)
        return world

    @cached_property
    def _decision(self) -> BayesDecision:
        """One fit serves every built-in procedure."""
        posterior = self._fit()
        return DrawsProblem(replace(self.truth.spec, evidence=self._matched(posterior))).decide()

    def _fit(self) -> Posterior:
        if self.template is not None:
            return self.template.refit(self.data)
        world = self._world
        with trusted_tables():
            trial = read_trial(self.data, world.outcome, world.action, world.features)
        return Posterior.sampled(build_model(trial, None, Priors(), None, Run()), Run())

    def _matched(self, evidence: Evidence) -> Evidence:
        """Return the evidence with the world's actions, or refuse it."""
        if evidence.continuous:
            return Evidence.at_doses(evidence, self._world.actions)
        if evidence.actions != self._world.actions:
            raise InputError(f"The trial has only the actions {listing(evidence.actions)}.")
        return evidence

    def _from_estimate(self, procedure: str | NormalPrior) -> Answer:
        """Decide between two actions from a normal estimate of their difference."""
        effect, standard_error = self.data
        if not self.truth.is_linear:
            raise InputError(
                "An estimate of the mean serves only a linear loss, such as NetBenefit."
            )
        if isinstance(procedure, NormalPrior):
            data_weight = procedure.deviation**2 / (procedure.deviation**2 + standard_error**2)
            effect = procedure.mean + data_weight * (effect - procedure.mean)
        # A second draw, one standard error away, carries that error into the loss's units.
        control = Certain(np.zeros((2, 1)))
        treated = Certain(np.array([[effect], [effect + standard_error]]))
        risk, shifted_risk = self.truth.loss.table([control, treated], ALL).swapaxes(0, 1)
        if procedure != "significance_test":
            return Answer(_splitting_ties(risk), risk)
        risk_error = abs(shifted_risk[1, 0] - risk[1, 0])
        margin = np.full((2, 1), ONE_SIDED_5_PERCENT * risk_error)
        margin[self.truth.baseline] = 0
        return Answer(_splitting_ties(risk + margin))

    def _empirical_success(self, table: pd.DataFrame) -> Answer:
        """Give each unit the action whose observed outcomes it would lose least by (Manski 2004)."""
        world = self._world
        if world.continuous:
            raise InputError("empirical_success needs labelled actions.")
        logged = table[world.action].to_numpy()
        outcome = table[world.outcome].to_numpy(float)
        risks = []
        for action in world.actions:
            observed = outcome[logged == action]
            if len(observed) == 0:
                raise InputError(f"Nobody in the trial had {action!r}.")
            if self.truth.loss.loss.linear:
                observed = observed.mean(keepdims=True)
            draws = np.broadcast_to(observed[:, None], (len(observed), len(self.truth.encoded)))
            risks.append(self.truth.loss.expected(Certain(draws), action, ALL).mean(axis=0))
        risk = np.array(risks)
        if self.truth.is_separable:
            return Answer(_splitting_ties(risk), risk)
        chosen = self.truth.best_of(risk[None])[0]
        return Answer(as_probabilities(chosen, len(risk)), risk)

    def _read_result(self, result: object) -> Answer:
        """Take whatever a user's function returned."""
        units = self.truth.loss.units
        believed = self._believed_risk(result) if isinstance(result, BayesDecision) else None
        if isinstance(result, Decision):
            result = result.policy
        choice = read_choice(result, units, self._world.actions, self._world.continuous).table()
        return Answer(np.broadcast_to(choice, (len(choice), len(units))), believed)

    def _believed_risk(self, decision: BayesDecision) -> np.ndarray:
        """Return the risks of the true problem's units, by a decision's own evidence and loss."""
        spec = replace(
            decision.spec,
            evidence=self._matched(decision.spec.evidence),
            units=self.truth.loss.units,
            weights=self.truth.spec.weights,
        )
        return WeightedRisk.of(BayesProblem.of(spec)).risk


def procedures_by_name(procedures: Any) -> dict[Hashable, Procedure]:
    """Read one procedure, a list of them or a dict, and check each."""
    if not isinstance(procedures, Mapping):
        listed = procedures if isinstance(procedures, list | tuple) else [procedures]
        names = [getattr(procedure, "__name__", str(procedure)) for procedure in listed]
        if len(set(names)) < len(names):
            raise InputError(
                "Two procedures have the same name. Pass a dict from names to procedures."
            )
        procedures = dict(zip(names, listed, strict=True))
    if not procedures:
        _require_procedure(None)
    for procedure in procedures.values():
        _require_procedure(procedure)
    return dict(procedures)


def _require_procedure(procedure: object) -> None:
    is_built_in = isinstance(procedure, str) and procedure in NAMES
    if not (is_built_in or isinstance(procedure, NormalPrior) or callable(procedure)):
        raise InputError(
            f"There is no procedure {procedure!r}. Choose from {listing(NAMES)}, or pass a NormalPrior "
            "or a function from the data to a policy."
        )


def _splitting_ties(risk: np.ndarray) -> np.ndarray:
    """Return the choice that shares each unit equally among its actions of least risk."""
    is_best = risk <= risk.min(axis=0) + _ROUNDING * np.abs(risk).max(axis=0)
    return is_best / is_best.sum(axis=0)
