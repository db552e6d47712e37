"""Frequentist risk: how procedures fare over many trials, when the truth is held fixed."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.datasets.worlds import Truth
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, as_probabilities
from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.in_partitions import refuse_partitioned
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.errors import InputError
from bayesdecide.losses.base import AppliedLoss, Loss, as_loss
from bayesdecide.losses.standard import NetBenefit
from bayesdecide.messages.text import listing
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.variants import fits_of
from bayesdecide.studies.fitted_worlds import worlds_of
from bayesdecide.studies.procedures import Answer, Experiment, Procedure, procedures_by_name
from bayesdecide.studies.regret_curves import MEASURES, Cell, SamplingRegret
from bayesdecide.studies.running import Arrays, Runner, reason
from bayesdecide.studies.switches import require_draws

_DEFAULT_PROCEDURES = ("bayes", "plug_in", "significance_test")
_FITTED_PROCEDURES = (*_DEFAULT_PROCEDURES, "plug_in_mean")
# More trials shrink the Monte Carlo error, but a trial that needs a fit is far slower.
_REPEATS_WITH_FITS = 20
_REPEATS_WITHOUT_FITS = 1000
_JOBS = 200  # about this many, to spread the work and to lose little when it is interrupted
# Risks this close, relative to their size, are a tie: for one unit, and for the mean over units.
_UNIT_ROUNDING = 1e-12
_MEAN_ROUNDING = 1e-13


def sampling_regret(
    procedures: Procedure | Sequence[Procedure] | Mapping[Any, Procedure] | Decision,
    truths: Truth | Mapping[Any, Truth] | None = None,
    *,
    decision: Decision | None = None,
    sizes: int | Sequence[int] | None = None,
    loss: Loss | Callable[..., Any] | None = None,
    baseline: Hashable = None,
    repeats: int | None = None,
    weights: Sequence[float] | None = None,
    seed: int = 0,
    executor: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = True,
) -> SamplingRegret:
    """Simulate trials under fixed truths, and judge each procedure's decisions by those truths.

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

    Raises
    ------
    InputError
        If the decision was not made from a fitted model, or a procedure fails in every trial.

    References
    ----------
    Manski (2004). Statistical treatment rules for heterogeneous populations.

    Examples
    --------
    With a true effect of one standard error, a test at 5% usually keeps the worse action.

    >>> import bayesdecide as bd
    >>> truth = bd.datasets.NormalEstimate(effect=1.0)
    >>> procedures = ["plug_in", "significance_test"]
    >>> study = bd.studies.sampling_regret(procedures, truth, repeats=100, progress=False)
    >>> study.to_frame()["regret"].round(1).tolist()
    [0.2, 0.7]
    """
    refuse_partitioned(procedures)
    runner = Runner(executor, checkpoint, progress)
    if isinstance(procedures, Decision):
        decision = procedures
        procedures = _DEFAULT_PROCEDURES
    if decision is not None:
        decision = require_draws(decision)
    named = procedures_by_name(procedures)
    worlds = _read_truths(truths, decision)
    first_world = next(iter(worlds.values()))
    if repeats is None:
        has_model = bool(first_world.features) or decision is not None
        needs_fits = has_model and any(
            procedure in _FITTED_PROCEDURES for procedure in named.values()
        )
        repeats = _REPEATS_WITH_FITS if needs_fits else _REPEATS_WITHOUT_FITS
    sizes = _read_sizes(first_world.usual_size if sizes is None else sizes, repeats)
    truth_weights = _read_weights(weights, list(worlds))
    specs = [_spec_under(world, decision, loss, baseline) for world in worlds.values()]
    template = None if decision is None else fits_of(decision.spec.evidence)[0]

    design = [(truth, size) for truth in range(len(worlds)) for size in sizes]
    names = list(worlds)
    trial_weights = [worlds[names[truth]].chances(size, repeats) for truth, size in design]
    work = _Trials(
        procedures=list(named.values()),
        specs=specs,
        template=template,
        design=design,
        jobs=_split_into_jobs([len(in_cell) for in_cell in trial_weights]),
        repeats=repeats,
        seed=seed,
    )
    outcomes = _run(work, runner)
    cells = [
        Cell(
            truth=names[truth],
            size=size,
            trial_weights=trial_weights[cell],
            measures=np.concatenate([outcome["values"] for outcome in outcomes[cell]]),
            failures=np.concatenate([outcome["failures"] for outcome in outcomes[cell]]),
            standard_error=partial(worlds[names[truth]].error, size=size, repeats=repeats),
        )
        for cell, (truth, size) in enumerate(design)
    ]
    return SamplingRegret.of(list(named), cells, truth_weights)


def _read_truths(truths: object, decision: BayesDecision | None) -> dict[Hashable, Truth]:
    if truths is None and decision is not None:
        return worlds_of(decision)
    worlds: dict[Hashable, Any] = dict(truths) if isinstance(truths, Mapping) else {"truth": truths}
    if not worlds or not all(isinstance(world, Truth) for world in worlds.values()):
        raise InputError(
            "truths must be a world from bayesdecide.datasets, or a dict of them. To simulate from a "
            "fit, pass its decision."
        )
    return worlds


def _read_sizes(sizes: int | Sequence[int], repeats: int) -> list[int]:
    """Return the distinct sizes, after checking them and the number of repeats."""
    listed = np.atleast_1d(sizes).tolist()
    counts = [*listed, repeats]
    if not listed or not all(isinstance(n, Integral) and int(n) >= 1 for n in counts):
        raise InputError(
            f"sizes and repeats must be whole numbers from 1 up, not {listing(counts)}."
        )
    return list(dict.fromkeys(listed))


def _read_weights(weights: Sequence[float] | None, truths: list[Hashable]) -> dict[Hashable, float]:
    """Return each truth's weight, scaled so that they sum to one."""
    shares = np.ones(len(truths)) if weights is None else np.asarray(weights, dtype=float)
    if shares.shape != (len(truths),) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise InputError(
            f"weights must give each of the {len(truths)} truths a number from zero up."
        )
    return dict(zip(truths, shares / shares.sum(), strict=True))


def _spec_under(
    world: Truth,
    decision: BayesDecision | None,
    loss: Loss | Callable[..., Any] | None,
    baseline: Hashable,
) -> DecisionSpec:
    """Return the specification of the decision that would be made if the truth were known."""
    if decision is not None:
        if loss is not None or baseline is not None or world.actions != decision.evidence.actions:
            raise InputError(
                "A decision brings its own loss and baseline, and the truths need its actions."
            )
        return replace(decision.spec, evidence=world)
    loss = as_loss(loss or NetBenefit(value=1))
    units, _ = world.read_units(None)
    return DecisionSpec(
        evidence=world,
        loss=loss,
        units=units,
        baseline=AppliedLoss.to(world, loss, units).baseline(baseline),
    )


def _split_into_jobs(trial_counts: list[int]) -> list[tuple[int, range]]:
    """Return each job's cell, and the numbers of its trials in that cell."""
    per_job = max(1, sum(trial_counts) // _JOBS)
    return [
        (cell, range(start, min(start + per_job, n_trials)))
        for cell, n_trials in enumerate(trial_counts)
        for start in range(0, n_trials, per_job)
    ]


def _run(work: _Trials, runner: Runner) -> list[list[Arrays]]:
    """Return the jobs' results, grouped by cell."""
    work.oracles  # noqa: B018 (a fault in a world or the loss is reported before any trial)
    outcomes = runner.run(work, len(work.jobs), "Simulating")
    by_cell: list[list[Arrays]] = [[] for _ in work.design]
    for (cell, _), outcome in zip(work.jobs, outcomes, strict=True):
        if isinstance(outcome, str):
            raise InputError(f"A part of the simulation was lost. {outcome}")
        by_cell[cell].append(outcome)
    return by_cell


class _Oracle(NamedTuple):
    """The true risks, and the least mean risk that a rule of the class could reach."""

    true_risk: WeightedRisk
    least_risk: float


@dataclass(frozen=True, eq=False, kw_only=True)
class _Trials:
    """The work of simulating trials, and running every procedure on each."""

    procedures: list[Procedure]
    specs: list[DecisionSpec]  # one for each truth
    template: Posterior | None
    design: list[tuple[int, int]]  # each cell's truth and size
    jobs: list[tuple[int, range]]
    repeats: int
    seed: int

    @cached_property
    def oracles(self) -> list[_Oracle]:
        """One for each truth."""
        risks = [WeightedRisk.of(BayesProblem.of(spec)) for spec in self.specs]
        return [_Oracle(true_risk=risk, least_risk=risk.mean(risk.choice())) for risk in risks]

    def __call__(self, job: int) -> Arrays:
        cell, trial_numbers = self.jobs[job]
        truth, size = self.design[cell]
        oracle = self.oracles[truth]
        problem = oracle.true_risk.problem
        world = self.specs[truth].evidence
        assert isinstance(world, Truth)
        all_baseline = np.full(len(problem.weight), problem.baseline)
        keep_baseline = Answer(as_probabilities(all_baseline, len(world.actions)))
        measures = []
        failures = np.full((len(trial_numbers), len(self.procedures)), "", dtype=object)
        for row, data in enumerate(world.trials(size, self.repeats, self.seed, trial_numbers)):
            experiment = Experiment(truth=problem, data=data, template=self.template)
            answers = []
            for column, procedure in enumerate(self.procedures):
                try:
                    answers.append(experiment.answer(procedure))
                except Exception as error:  # with no decision, the baseline stays
                    answers.append(keep_baseline)
                    failures[row, column] = reason(error)
            measures.append(_measure(answers, oracle))
        return {"values": np.array(measures), "failures": failures.astype(str)}


def _measure(answers: list[Answer], oracle: _Oracle) -> np.ndarray:
    """Return the (procedure, measure) table of one trial. See `SamplingRegret.to_frame`."""
    problem = oracle.true_risk.problem
    risk = oracle.true_risk.risk
    weight = problem.weight / len(problem.weight)
    choices = np.array([answer.choice for answer in answers])
    believed = np.nan if answers[0].believed is None else answers[0].believed

    over_baseline = risk - risk[problem.baseline]
    is_no_tie = np.abs(over_baseline) > _UNIT_ROUNDING * np.abs(risk)
    over_baseline = np.where(is_no_tie, over_baseline, 0)
    is_other_action = np.arange(len(risk)) != problem.baseline
    is_no_better = (over_baseline >= 0) & is_other_action[:, None]
    could_gain = over_baseline.min(axis=0) < 0

    mean_risks = (choices * risk).sum(axis=1) @ weight
    is_optimal = np.isclose(mean_risks, oracle.least_risk, rtol=_MEAN_ROUNDING, atol=0)
    measures = {
        "risk": mean_risks,
        "regret": np.where(is_optimal, 0, mean_risks - oracle.least_risk),
        "excess": mean_risks - mean_risks[0],
        "claimed_excess": ((choices - choices[0]) * believed).sum(axis=1) @ weight,
        "chance_harm": (choices * over_baseline).sum(axis=1) @ weight > 0,
        "wrongly_moved": (choices * is_no_better).sum(axis=1) @ weight,
        "wrongly_kept": choices[:, problem.baseline] @ (weight * could_gain),
    }
    return np.column_stack([measures[name] for name in MEASURES])
