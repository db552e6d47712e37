"""Frequentist risk: how procedures fare over many trials, when the truth is held fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from bayesdecide.datasets.worlds import Truth
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, as_probabilities
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.errors import InputError
from bayesdecide.losses.base import AppliedLoss, as_loss
from bayesdecide.losses.standard import NetBenefit
from bayesdecide.messages.text import listing
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.variants import fits_of
from bayesdecide.studies.fitted_worlds import worlds_of
from bayesdecide.studies.procedures import Answer, Experiment, named
from bayesdecide.studies.regret_curves import MEASURES, Cell, SamplingRegret
from bayesdecide.studies.running import Arrays, Runner, reason

_USUAL = ("bayes", "plug_in", "significance_test")
_JOBS = 200  # about this many, to spread the work and to lose little when it is interrupted


def sampling_regret(
    procedures: Any,
    truths: Any = None,
    *,
    decision: BayesDecision | None = None,
    sizes: int | Sequence[int] | None = None,
    loss: Any = None,
    baseline: Any = None,
    repeats: int | None = None,
    weights: Sequence[float] | None = None,
    seed: int = 0,
    executor: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = True,
) -> SamplingRegret:
    """Simulate trials under fixed truths, and score each procedure's decisions by those truths.

    Every procedure sees the same trials, and every truth uses the same random numbers.

    Parameters
    ----------
    procedures : list, dict or Decision
        "bayes", "plug_in", "plug_in_mean", "significance_test", "empirical_success", a
        `NormalPrior`, or any function from a trial's data to a decision, a policy, an action or
        probabilities by action. The others are compared with the first. A decision stands for
        ``["bayes", "plug_in", "significance_test"], decision=decision``.
    truths : World, or dict of them, optional
        From `bayesdecide.datasets`. Numbers as keys give curves. With a decision, the default is a
        world with no effect and three of its posterior's draws.
    decision : Decision, optional
        Supplies the model, the units, the loss, the baseline and any rule and limits.
    sizes : int or list of int, optional
        The trials' sizes. By default the world's usual one, or that of the decision's trial.
    loss : Loss or callable, optional
        By default ``NetBenefit(value=1)``, which suits the bundled worlds.
    baseline : label, optional
    repeats : int, optional
        Trials for each truth and size. By default 20 if a model is fitted to each, and else 1,000.
    weights : list of float, optional
        Of the truths, in the average regret.
    seed : int
    executor, checkpoint, progress
        As in `prior_sensitivity`.

    Returns
    -------
    SamplingRegret
    """
    runner = Runner(executor, checkpoint, progress)
    if isinstance(procedures, BayesDecision):
        procedures, decision = _USUAL, procedures
    listed = named(procedures)
    if truths is None and decision is not None:
        truths = worlds_of(decision)
    worlds = dict(truths) if isinstance(truths, Mapping) else {"truth": truths}
    if not worlds or not all(isinstance(world, Truth) for world in worlds.values()):
        raise InputError(
            "truths must be a world from bayesdecide.datasets, or a dict of them. To simulate from a "
            "fit, pass its decision."
        )
    first = next(iter(worlds.values()))
    fits = bool(first.features or decision) and any(
        p in (*_USUAL, "plug_in_mean") for p in listed.values()
    )
    sizes = np.atleast_1d(first.usual_size if sizes is None else sizes).tolist()
    repeats = (20 if fits else 1000) if repeats is None else repeats
    if not sizes or not all(isinstance(n, Integral) and int(n) >= 1 for n in (*sizes, repeats)):
        raise InputError(
            f"sizes and repeats must be whole numbers from 1 up, not {listing([*sizes, repeats])}."
        )
    shares = np.ones(len(worlds)) if weights is None else np.asarray(weights, dtype=float)
    if shares.shape != (len(worlds),) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise InputError(
            f"weights must give each of the {len(worlds)} truths a number from zero up."
        )
    specs = [_spec(world, decision, loss, baseline) for world in worlds.values()]
    template = None if decision is None else fits_of(decision.spec.evidence)[0]
    cells = [(truth, size) for truth in range(len(worlds)) for size in dict.fromkeys(sizes)]
    chances = [list(worlds.values())[truth].chances(size, repeats) for truth, size in cells]
    step = max(1, sum(map(len, chances)) // _JOBS)
    jobs = [
        (cell, range(start, min(start + step, len(own))))
        for cell, own in enumerate(chances)
        for start in range(0, len(own), step)
    ]
    work = _Trials(list(listed.values()), specs, template, cells, jobs, repeats, seed)
    work.truths  # noqa: B018 (a fault in a world or the loss is reported before any trial)
    parts: list[list[Arrays]] = [[] for _ in cells]
    for (cell, _), outcome in zip(jobs, runner.run(work, len(jobs), "Simulating"), strict=True):
        if isinstance(outcome, str):
            raise InputError(f"A part of the simulation was lost. {outcome}")
        parts[cell].append(outcome)
    results = [
        Cell(
            list(worlds)[truth],
            size,
            own,
            np.concatenate([part["values"] for part in found]),
            np.concatenate([part["failures"] for part in found]),
            lambda values, t=truth, n=size: list(worlds.values())[t].error(values, n, repeats),
        )
        for (truth, size), own, found in zip(cells, chances, parts, strict=True)
    ]
    return SamplingRegret.of(
        list(listed), results, dict(zip(worlds, shares / shares.sum(), strict=True))
    )


def _spec(world: Truth, decision: BayesDecision | None, loss: Any, baseline: Any) -> DecisionSpec:
    if decision is not None:
        spec = replace(decision.spec, evidence=world)
        if loss is not None or baseline is not None or world.actions != decision.evidence.actions:
            raise InputError(
                "A decision brings its own loss and baseline, and the truths need its actions."
            )
        return spec
    loss, units = as_loss(loss or NetBenefit(value=1)), world.read_units(None)[0]
    return DecisionSpec(
        evidence=world,
        loss=loss,
        units=units,
        baseline=AppliedLoss.to(world, loss, units).baseline(baseline),
    )


@dataclass(frozen=True, eq=False)
class _Trials:
    procedures: list[Any]
    specs: list[DecisionSpec]
    template: Posterior | None
    cells: list[tuple[int, int]]
    jobs: list[tuple[int, range]]
    repeats: int
    seed: int

    @cached_property
    def truths(self) -> list[tuple[WeightedRisk, float]]:
        """Each truth's risks, and the least that a rule of the class could reach."""
        found = [WeightedRisk.of(BayesProblem.of(spec)) for spec in self.specs]
        return [
            (weighted_risk, weighted_risk.mean(weighted_risk.choice())) for weighted_risk in found
        ]

    def __call__(self, job: int) -> Arrays:
        cell, which = self.jobs[job]
        truth, size = self.cells[cell]
        weighted_risk, least = self.truths[truth]
        problem, world = weighted_risk.parts[0][0], self.specs[truth].evidence
        assert isinstance(world, Truth)
        stay = as_probabilities(
            np.full(len(problem.weight), problem.baseline), len(weighted_risk.risk)
        )
        answers, failures = [], np.full((len(which), len(self.procedures)), "", dtype=object)
        for row, data in enumerate(world.trials(size, self.repeats, self.seed, which)):
            experiment, own = Experiment(problem, data, self.template), []
            for column, procedure in enumerate(self.procedures):
                try:
                    own.append(experiment.answer(procedure))
                except Exception as error:  # with no decision, the baseline stays
                    own.append(Answer(stay))
                    failures[row, column] = reason(error)
            answers.append(_scores(own, weighted_risk, least))
        return {"values": np.array(answers), "failures": failures.astype(str)}


def _scores(answers: list[Answer], truth: WeightedRisk, least: float) -> np.ndarray:
    """Return the (procedure, measure) scores of one trial."""
    problem, risk = truth.parts[0][0], truth.risk
    choices = np.array([each.choice for each in answers])
    weight = problem.weight / len(problem.weight)
    gaps = risk - risk[problem.baseline]
    gaps = np.where(np.abs(gaps) > 1e-12 * np.abs(risk), gaps, 0)
    needless = (gaps >= 0) & (np.arange(len(risk)) != problem.baseline)[:, None]
    believed = np.nan if answers[0].believed is None else answers[0].believed
    risks = (choices * risk).sum(axis=1) @ weight
    scores = {
        "risk": risks,
        "regret": np.where(np.isclose(risks, least, 1e-13, 0), 0, risks - least),
        "excess": risks - risks[0],
        "claimed_excess": ((choices - choices[0]) * believed).sum(axis=1) @ weight,
        "chance_harm": (choices * gaps).sum(axis=1) @ weight > 0,
        "wrongly_moved": (choices * needless).sum(axis=1) @ weight,
        "wrongly_kept": choices[:, problem.baseline] @ (weight * (gaps.min(axis=0) < 0)),
    }
    return np.column_stack([scores[name] for name in MEASURES])
