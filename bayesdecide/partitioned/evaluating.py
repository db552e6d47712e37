"""A policy's value on logs in partitions.

A random sample teaches the models (`logs`). A first pass over the table reads the policy's choices, and a
second scores every row (`scoring`). The comparison and the verdict are then those of `evaluate` in memory.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.decision.results.in_partitions import refuse_partitioned
from bayesdecide.errors import InputError
from bayesdecide.evaluation.evaluate import seen_by
from bayesdecide.evaluation.evaluator import SHOWN_CONSTANTS, LogsEvaluator
from bayesdecide.evaluation.folds import HeldOut, lists_its_units
from bayesdecide.evaluation.limit_checks import scaled_constraints
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.evaluation.scoreboard import Scoreboard
from bayesdecide.losses.base import Loss, LossFunction, as_loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count
from bayesdecide.offpolicy.logs import LEARNING_ESTIMATORS, Logs, checked_estimator
from bayesdecide.offpolicy.scores import Scores, applied_to, seen_losses
from bayesdecide.partitioned.limits import PopulationOf, WholeLimits
from bayesdecide.partitioned.logs import SampledLogs
from bayesdecide.partitioned.row_wise import require_columns, require_row_wise
from bayesdecide.partitioned.sampling import is_complete
from bayesdecide.partitioned.scoreboard import WholeScoreboard
from bayesdecide.partitioned.scoring import Scorer
from bayesdecide.partitioned.tables import Partitions, Table
from bayesdecide.partitioned.tasks import Parts, computed, for_each_partition, persisted, summed
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.policies.forms import columns_of


def evaluate(
    policy: Any, logs: Table, loss: Loss | LossFunction, *, baseline: Any = None, **options: Any
) -> LogsEvaluation:
    """Estimate what a policy would have earned on logs that did not choose it, and give a verdict.

    Values, gains, their intervals and the use of limits are sums over every row. Models of the outcome
    and of unknown propensities are cross-fitted to a random 200,000 rows. Those also teach the adjustment
    for confounders and dropout, and serve to judge coverage, and for ``by_group``, ``by_leaf`` and
    ``under_confounding``.

    Parameters
    ----------
    policy, loss, baseline
        As in `bayesdecide.evaluate`. A policy must choose for each row by that row alone.
    logs : Dask DataFrame or path
    **options
        Those of `bayesdecide.Logs`, starting with ``outcome``, ``action`` and ``features``. The actions
        are labels, and the estimator is "dr", "ipw" or "direct".

    Returns
    -------
    Evaluation

    Raises
    ------
    InputError
        If a partition cannot be used, or holds rows that the policy or the outcome model learned from.

    References
    ----------
    Dudík, M., Langford, J. and Li, L. (2011). Doubly robust policy evaluation and learning. *ICML*.

    Chernozhukov, V. et al. (2018). Double/debiased machine learning for treatment and structural
    parameters. *The Econometrics Journal* 21.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import bayesdecide as bd
    >>> logs = dd.from_pandas(bd.datasets.supported_work(), npartitions=2)
    >>> loss = bd.losses.NetBenefit(1, cost={"training": 1500})
    >>> roles = {"outcome": "earnings", "action": "arm", "features": ["age", "school"]}
    >>> bd.partitioned.evaluate("training", logs, loss, **roles).verdict
    'experiment'
    """
    refuse_partitioned(policy, baseline)
    absent = [name for name in ("outcome", "action", "features") if name not in options]
    if absent:
        raise InputError(f"Name the logs' columns with {', '.join(f'{name}=' for name in absent)}.")
    loss = as_loss(loss)
    require_columns(loss=loss, weights=options.get("weights"), propensity=options.get("propensity"))
    _require_rules(policy=policy, baseline=baseline)
    estimator = checked_estimator(options.get("estimator", "dr"), LEARNING_ESTIMATORS)

    table = Partitions.of(logs)
    policy_columns = columns_of(policy.form) if isinstance(policy, ReadablePolicy) else []
    sampled = SampledLogs.of(table, options, other_columns=policy_columns)
    sample = sampled.logs.sample
    actions = sampled.logs.actions
    _require_fresh(policy, sampled.logs, loss, is_the_sample=True)
    _require_row_wise_functions(sampled.logs, policy=policy, baseline=baseline)
    scores = Scores(sampled.logs, loss, estimator)
    choice = read_choice(policy, sample.units, actions)

    indices = range(len(table.sizes))
    choices = persisted(
        for_each_partition(partial(_read_choices, sampled, policy, loss), indices, table.units)
    )
    totals = _WeightedTotals(*summed(for_each_partition(attrgetter("totals"), choices)))
    importance_weight = sampled.logs.propensities.ratio(choice, slice(None))
    scorer = Scorer(
        sampled=sampled,
        learned=scores,
        mean_loss=totals.loss / totals.weight,
        total_weight=totals.weight,
        slopes=scores.slopes(choice, importance_weight),
    )
    # Only the best few actions are compared with the policy. They are ranked on the whole table, unless
    # the scores are adjusted: then on the sample, where their clusters can be absorbed.
    if len(actions) > SHOWN_CONSTANTS and scores.adjustment is None:
        scores.constants = np.sum(
            computed(for_each_partition(scorer.constants, indices, table.units)), axis=0
        )
    comparison = _WholeComparison(
        scores=scores,
        held=HeldOut(np.arange(len(sample)), {"rule": choice}),
        policy=policy,
        baseline=baseline,
        basis="held out",
        notes=_sampling_note(len(sample), sampled.complete_rows),
        clusters=None if sampled.cluster is None else "new",
        action_shares=totals.weight_by_action / totals.weight,
        scorer=scorer,
        table=table,
        partition_choices=choices,
    )
    return replace(comparison.evaluation(), rows=sampled.complete_rows)


class _WeightedTotals(NamedTuple):
    """Sums over complete rows: of their weights, their logged losses, and what the policy gives them."""

    weight: float
    loss: float
    weight_by_action: np.ndarray


class _PartitionChoices(NamedTuple):
    """The policy's choices for a partition.

    Attributes
    ----------
    for_complete_rows : Choice or None
        None if it has no such rows.
    for_all_rows : Choice or None
        Made only if there are limits to count.
    """

    for_complete_rows: Choice | None
    for_all_rows: Choice | None
    totals: _WeightedTotals


@dataclass(frozen=True, eq=False, kw_only=True)
class _WholeComparison(LogsEvaluator):
    """A comparison on the sample, with every estimate taken from the whole table."""

    action_shares: np.ndarray
    scorer: Scorer
    table: Partitions
    partition_choices: Parts

    @property
    def _shares(self) -> np.ndarray:
        return self.action_shares

    @cached_property
    def _board(self) -> Scoreboard:
        logs = self.scores.logs
        at_random = dict(zip(logs.actions, self.action_shares, strict=True))
        return WholeScoreboard(
            scores=self.scores,
            choices=self.held.choices | self._unlearned_choices(logs),
            scorer=self.scorer,
            partitions=self.table.units,
            judged_choices=for_each_partition(
                attrgetter("for_complete_rows"), self.partition_choices
            ),
            rules=self._constant_rules | {"random": at_random, "baseline": self.baseline},
            status_quo=self._baseline_name,
        )

    @cached_property
    def _constraints(self) -> tuple[Constraint, ...]:
        return scaled_constraints(self.policy, self.table.n_rows)

    @cached_property
    def _limit_tables(self) -> dict[Hashable, pd.DataFrame]:
        population_of = partial(_population, self.policy, self.scores.logs.actions)
        whole_limits = WholeLimits.of(
            self._constraints,
            self.table,
            weights=self.scores.sample.trial.roles.weights,
            population_of=population_of,
            is_strict=False,
        )
        simple_choices = self._simple_choices
        measure = partial(_limit_uses, whole_limits, population_of, list(simple_choices.values()))
        by_partition = computed(
            for_each_partition(measure, self.table.units, self.partition_choices)
        )
        names = [self._rule_name, *simple_choices]
        return {
            name: whole_limits.readings(uses, as_sample=True)
            for name, uses in zip(names, np.sum(by_partition, axis=0), strict=True)
        }


def _population(
    policy: Policy, actions: tuple[Hashable, ...], units: pd.DataFrame, weight: np.ndarray
) -> Population:
    """Return some units as the policy's constraints see them, with the logs' actions."""
    return replace(policy._population_of(units, weight), actions=actions)


def _limit_uses(
    whole_limits: WholeLimits,
    population_of: PopulationOf,
    simple_choices: list[Choice],
    part: pd.DataFrame,
    policy_choices: _PartitionChoices,
) -> np.ndarray:
    """Return a partition's use of the limits under the policy, and then under each simple rule."""
    assert policy_choices.for_all_rows is not None
    choices = [policy_choices.for_all_rows, *simple_choices]
    probabilities = [_for_each_unit(choice, len(part)) for choice in choices]
    return whole_limits.measure(probabilities, population_of(part, whole_limits.weights.of(part)))


def _probabilities(rule: Any, actions: tuple[Hashable, ...], units: pd.DataFrame) -> np.ndarray:
    return _for_each_unit(read_choice(rule, units, actions), len(units))


def _for_each_unit(choice: Choice, n_units: int) -> np.ndarray:
    """Return (action, unit) probabilities, even of a choice that is the same for everyone."""
    return np.broadcast_to(choice.table(), (choice.actions, n_units))


def _require_rules(**rules: Any) -> None:
    """Refuse actions that are listed unit by unit."""
    require_columns(**rules)
    for role, rule in rules.items():
        if lists_its_units(rule) or isinstance(rule, list | tuple | np.ndarray):
            raise InputError(
                f"The {role} lists an action for each unit, which cannot be matched to rows in "
                "partitions. Put the actions in a column, and pass lambda table: table[name]."
            )


def _require_row_wise_functions(logs: Logs, **rules: Any) -> None:
    """Try a user's function or model on the sample. This package's own policies need no such test."""
    for role, rule in rules.items():
        is_function = callable(rule) or hasattr(rule, "predict")
        if is_function and not isinstance(rule, Policy):
            require_row_wise(
                partial(_probabilities, rule, logs.actions), logs.sample.units, role=role
            )


def _read_choices(
    sampled: SampledLogs, policy: Any, loss: Loss, index: int, part: pd.DataFrame
) -> _PartitionChoices:
    """Make the first pass over one partition."""
    actions = sampled.logs.actions
    has_limits = isinstance(policy, Policy) and policy.constraints
    for_all_rows = read_choice(policy, part, actions) if has_limits else None
    sample = sampled.sample_of(index, part)
    if sample is None:
        totals = _WeightedTotals(weight=0.0, loss=0.0, weight_by_action=np.zeros(len(actions)))
        return _PartitionChoices(for_complete_rows=None, for_all_rows=for_all_rows, totals=totals)

    logs = sampled.logs.of(sample, sampled.logs.propensities.given)
    _require_fresh(policy, logs, loss, is_the_sample=False)
    if for_all_rows is None:
        choice = read_choice(policy, sample.units, actions)
    else:
        choice = for_all_rows.take(is_complete(sample.trial.roles, part))
    weight = sample.trial.weight
    totals = _WeightedTotals(
        weight=weight.sum(),
        loss=seen_losses(applied_to(sample, loss, actions), sample) @ weight,
        weight_by_action=choice.shares(weight) * weight.sum(),
    )
    return _PartitionChoices(for_complete_rows=choice, for_all_rows=for_all_rows, totals=totals)


def _require_fresh(policy: Any, logs: Logs, loss: Loss, *, is_the_sample: bool) -> None:
    """Refuse rows that chose the policy or taught the outcome model.

    A policy that was solved from a table of losses is tested on the sample only, and not on partitions.
    """
    training_rows = getattr(policy, "_learned_from", None)
    is_from_losses = getattr(training_rows, "losses", None) is not None
    can_test_policy = is_the_sample or not is_from_losses
    any_seen = can_test_policy and seen_by(policy, logs, loss).any()

    model_trial = getattr(logs.outcome_model, "trial", None)
    if model_trial is not None:
        roles = logs.sample.trial.roles
        model_rows = TrainingRows.of(model_trial)
        any_seen |= model_rows.seen(logs.sample.units, (roles.outcome, roles.action)).any()
    if any_seen:
        raise InputError(
            "These logs hold rows that the policy or the outcome_model was learned from, so its gain on "
            "them is no evidence. Leave those rows out."
        )


def _sampling_note(n_sampled: int, n_rows: int) -> tuple[Diagnostic, ...]:
    if n_sampled >= n_rows:
        return ()
    message = (
        f"Coverage, the findings below and any breakdown are from a random {count(n_sampled, 'row')}. "
        "The values, gains and limits are from all."
    )
    return (Diagnostic("sampled", message),)
