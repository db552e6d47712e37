"""A policy's value on logs in partitions."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.errors import InputError
from bayesdecide.evaluation.comparison import SHOWN_CONSTANTS, Comparison
from bayesdecide.evaluation.evaluate import seen_by
from bayesdecide.evaluation.folds import HeldOut, lists_its_units
from bayesdecide.evaluation.limit_checks import scaled_constraints
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.evaluation.scoreboard import Scoreboard
from bayesdecide.losses.base import Loss, as_loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count
from bayesdecide.offpolicy.logs import LEARNERS, Logs, checked_estimator
from bayesdecide.offpolicy.scores import Scores, applied_to, seen_losses
from bayesdecide.partitioned.limits import ScopeOf, WholeLimits
from bayesdecide.partitioned.logs import SampledLogs
from bayesdecide.partitioned.row_wise import require_columns, require_row_wise
from bayesdecide.partitioned.sampling import is_complete
from bayesdecide.partitioned.scoring import Scorer, WholeScoreboard
from bayesdecide.partitioned.tables import Partitions, Table
from bayesdecide.partitioned.tasks import Parts, computed, each, kept, summed
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.policies.forms import columns_of


def evaluate(
    policy: Any, logs: Table, loss: Any, *, baseline: Any = None, **options: Any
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
    if absent := [name for name in ("outcome", "action", "features") if name not in options]:
        raise InputError(f"Name the logs' columns with {', '.join(f'{name}=' for name in absent)}.")
    loss = as_loss(loss)
    require_columns(loss=loss, weights=options.get("weights"), propensity=options.get("propensity"))
    _require_rules(policy=policy, baseline=baseline)
    estimator = checked_estimator(options.get("estimator", "dr"), LEARNERS)
    table = Partitions.of(logs)
    asked = columns_of(policy.form) if isinstance(policy, ReadablePolicy) else []
    sampled = SampledLogs.of(table, options, other_columns=asked)
    sample, actions = sampled.logs.sample, sampled.logs.actions
    _require_fresh(policy, sampled.logs, loss)
    for role, rule in (("policy", policy), ("baseline", baseline)):
        if not isinstance(rule, Policy) and (callable(rule) or hasattr(rule, "predict")):
            require_row_wise(partial(_probabilities, rule, actions), sample.units, role=role)
    scores = Scores(sampled.logs, loss, estimator)
    choice = read_choice(policy, sample.units, actions)

    indices = range(len(table.sizes))
    read = kept(each(partial(_read, sampled, policy, loss), indices, table.units))
    weight, lost, shares = summed(each(lambda part: part.totals, read))
    scorer = Scorer(
        sampled=sampled,
        learned=scores,
        centre=lost / weight,
        weight=weight,
        slopes=scores.slopes(choice, sampled.logs.propensities.ratio(choice, slice(None))),
    )
    # Adjusted scores are ranked on the sample, where their clusters can be absorbed.
    if len(actions) > SHOWN_CONSTANTS and scores.adjustment is None:
        scores.constants = np.sum(computed(each(scorer.constants, indices, table.units)), axis=0)
    whole = _Whole(
        scores=scores,
        held=HeldOut(np.arange(len(sample)), {"rule": choice}),
        policy=policy,
        baseline=baseline,
        basis="held out",
        notes=_sampling_note(len(sample), sampled.complete_rows),
        clusters=None if sampled.cluster is None else "new",
        shares=shares / weight,
        scorer=scorer,
        table=table,
        read=read,
    )
    return replace(whole.evaluation(), rows=sampled.complete_rows)


class _Read(NamedTuple):
    """The policy's choices for a partition; and its weight, its weighted loss and the actions' weights.

    `choice` is for the complete rows, and `choice_for_all` is made only if there are limits to count.
    """

    choice: Choice | None
    choice_for_all: Choice | None
    totals: tuple[Any, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Whole(Comparison):
    """A comparison on the sample, with every estimate taken from the whole table."""

    shares: np.ndarray
    scorer: Scorer
    table: Partitions
    read: Parts

    @property
    def _shares(self) -> np.ndarray:
        return self.shares

    @cached_property
    def _board(self) -> Scoreboard:
        logs = self.scores.logs
        random = dict(zip(logs.actions, self.shares, strict=True))
        return WholeScoreboard(
            scores=self.scores,
            choices=self.held.choices | self._unlearned(logs),
            scorer=self.scorer,
            partitions=self.table.units,
            judged_choices=each(attrgetter("choice"), self.read),
            rules=self._constants | {"random": random, "baseline": self.baseline},
            against=self._quo,
        )

    @cached_property
    def _constraints(self) -> tuple[Constraint, ...]:
        return scaled_constraints(self.policy, self.table.n_rows)

    @cached_property
    def _limit_tables(self) -> dict[Any, pd.DataFrame]:
        scope_of = partial(_scope, self.policy, self.scores.logs.actions)
        whole = WholeLimits.of(
            self._constraints,
            self.table,
            weights=self.scores.sample.trial.roles.weights,
            scope_of=scope_of,
            is_strict=False,
        )
        simple = self._simple_choices
        measure = partial(_measure, whole, scope_of, list(simple.values()))
        measured = np.sum(computed(each(measure, self.table.units, self.read)), axis=0)
        return {
            name: whole.readings(sums, as_sample=True)
            for name, sums in zip([self._rule, *simple], measured, strict=True)
        }


def _scope(
    policy: Policy, actions: tuple[Any, ...], units: pd.DataFrame, weight: np.ndarray
) -> Population:
    return replace(policy._scope(units, weight), actions=actions)


def _measure(
    whole: WholeLimits, scope_of: ScopeOf, simple: list[Choice], part: pd.DataFrame, read: _Read
) -> np.ndarray:
    """Return a partition's use of the limits under the policy, and then under each simple rule."""
    assert read.choice_for_all is not None
    choices = [_for_each_unit(choice, len(part)) for choice in (read.choice_for_all, *simple)]
    return whole.measure(choices, scope_of(part, whole.weights.of(part)))


def _probabilities(rule: Any, actions: tuple[Any, ...], units: pd.DataFrame) -> np.ndarray:
    return _for_each_unit(read_choice(rule, units, actions), len(units))


def _for_each_unit(choice: Choice, n_units: int) -> np.ndarray:
    return np.broadcast_to(choice.table(), (choice.actions, n_units))


def _require_rules(**rules: Any) -> None:
    require_columns(**rules)
    for role, rule in rules.items():
        if lists_its_units(rule) or isinstance(rule, list | tuple | np.ndarray):
            raise InputError(
                f"The {role} lists an action for each unit, which cannot be matched to rows in "
                "partitions. Put the actions in a column, and pass lambda table: table[name]."
            )


def _read(sampled: SampledLogs, policy: Any, loss: Loss, index: int, part: pd.DataFrame) -> _Read:
    actions = sampled.logs.actions
    has_limits = isinstance(policy, Policy) and policy.constraints
    choice_for_all = read_choice(policy, part, actions) if has_limits else None
    if (sample := sampled.sample_of(index, part)) is None:
        return _Read(None, choice_for_all, totals=(0.0, 0.0, np.zeros(len(actions))))
    _require_fresh(
        policy, sampled.logs.of(sample, sampled.logs.propensities.given), loss, whole=False
    )
    if choice_for_all is None:
        choice = read_choice(policy, sample.units, actions)
    else:
        choice = choice_for_all.take(is_complete(sample.trial.roles, part))
    weight = sample.trial.weight
    lost = seen_losses(applied_to(sample, loss, actions), sample) @ weight
    totals = (weight.sum(), lost, choice.shares(weight) * weight.sum())
    return _Read(choice, choice_for_all, totals=totals)


def _require_fresh(policy: Any, logs: Logs, loss: Loss, whole: bool = True) -> None:
    """Refuse rows that chose the policy or taught the model. Only the sample can test a solved table."""
    sample, source = logs.sample, getattr(policy, "_learned_from", None)
    seen = (whole or getattr(source, "losses", None) is None) and seen_by(policy, logs, loss).any()
    if (trial := getattr(logs.outcome_model, "trial", None)) is not None:
        roles = sample.trial.roles
        seen |= TrainingRows.of(trial).seen(sample.units, (roles.outcome, roles.action)).any()
    if seen:
        raise InputError(
            "These logs hold rows that the policy or the outcome_model was learned from, so its gain on "
            "them is no evidence. Leave those rows out."
        )


def _sampling_note(sampled: int, rows: int) -> tuple[Diagnostic, ...]:
    message = (
        f"Coverage, the findings below and any breakdown are from a random {count(sampled, 'row')}. "
        "The values, gains and limits are from all."
    )
    return (Diagnostic("sampled", message),) if sampled < rows else ()
