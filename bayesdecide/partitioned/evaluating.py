"""A policy's value on logs in partitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.core.choices import Choice, read_choice
from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.errors import InputError
from bayesdecide.core.provenance import Provenance
from bayesdecide.core.text import count
from bayesdecide.decision.comparison import LOGGED, SHOWN_CONSTANTS, Comparison
from bayesdecide.decision.evaluate import seen_by
from bayesdecide.decision.evaluation import Evaluation
from bayesdecide.decision.validation import HeldOut
from bayesdecide.losses.base import Loss, as_loss
from bayesdecide.offpolicy.estimators import terms_of
from bayesdecide.offpolicy.logs import LEARNERS, Logs, checked_estimator
from bayesdecide.offpolicy.sample import Estimate
from bayesdecide.offpolicy.scores import Scores, applied_to, seen_losses
from bayesdecide.partitioned.logs import PartScores, SampledLogs
from bayesdecide.partitioned.moments import Moments
from bayesdecide.partitioned.tables import Partitions, Parts, computed, each, joined, kept, summed

_CLUSTERS_EACH = 2_000_000  # rows for each partition of the clusters' sums


def evaluate(
    policy: Any, logs: Any, loss: Any, *, baseline: Any = None, **options: Any
) -> Evaluation:
    """Estimate what a policy would have earned on logs that did not choose it, and give a verdict.

    Values, gains and their intervals are sums over every row. Models of the outcome and of unknown
    propensities are cross-fitted to a random 200,000 rows, and those also serve to judge coverage and
    limits, and for ``by_group``, ``by_leaf`` and ``under_confounding``.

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
    """
    if absent := [name for name in ("outcome", "action", "features") if name not in options]:
        raise InputError(f"Name the logs' columns with {', '.join(f'{name}=' for name in absent)}.")
    loss, table = as_loss(loss), Partitions.of(logs)
    estimator = checked_estimator(options.get("estimator", "dr"), LEARNERS)
    sampled = SampledLogs.of(table, options)
    sample, actions = sampled.logs.sample, sampled.logs.actions
    _require_fresh(policy, sampled.logs, loss)
    scores, own = Scores(sampled.logs, loss, estimator), read_choice(policy, sample.units, actions)

    indices = range(len(table.units))
    read = kept(each(partial(_read, sampled, policy, loss), indices, table.units))
    weight, lost, shares = summed(each(lambda part: part.totals, read))
    slopes = scores.slopes(own, sampled.logs.propensities.ratio(own, slice(None)))
    job = _Job(sampled, scores, lost / weight, slopes, weight)
    if len(actions) > SHOWN_CONSTANTS:
        scores.constants = np.sum(computed(each(job.constants, indices, table.units)), axis=0)

    def reduce(rules: dict[Any, Any]) -> Moments:
        terms = partial(job.terms, rules)
        if sampled.cluster is None:
            parts = each(lambda *given: job.moments(terms(*given)), indices, table.units, read)
        else:
            parts = each(job.moments, _by_cluster(each(terms, indices, table.units, read), rows))
        return Moments(*summed(parts))

    rows, held = sum(sampled.complete.values()), HeldOut(np.arange(len(sample)), {"rule": own})
    notes = _sampling_note(len(sample), rows)
    whole = _Whole(
        scores, held, policy, baseline, "held out", None, notes, shares / weight, job.centre, reduce
    )
    return replace(whole.evaluation(), rows=rows)


class _Read(NamedTuple):
    """The policy's choices for a partition; and its weight, its weighted loss and the actions' weights."""

    choice: Choice | None
    totals: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class _Job:
    """What a worker needs to score a partition."""

    sampled: SampledLogs
    learned: Scores
    centre: float
    slopes: np.ndarray
    weight: float

    def scores(self, index: int, part: pd.DataFrame) -> Scores | None:
        if (sample := self.sampled.sample_of(index, part)) is None:
            return None
        return PartScores(self.sampled.logs_of(sample), self.learned, self.centre, self.slopes)

    def constants(self, index: int, part: pd.DataFrame) -> np.ndarray:
        if (scores := self.scores(index, part)) is None:
            return np.zeros(len(self.sampled.logs.actions))
        return scores.constants * scores.sample.trial.weight.sum() / self.weight

    def terms(
        self, rules: dict[Any, Any], index: int, part: pd.DataFrame, read: _Read
    ) -> pd.DataFrame:
        """Return each row's weighted terms, less the mean loss: two for each rule, the logged, and one."""
        names = [str(column) for column in range(2 * len(rules) + 5)]
        if (scores := self.scores(index, part)) is None or read.choice is None:
            return pd.DataFrame(np.empty((0, len(names))), np.empty(0, np.uint64), names)
        sample, table = scores.sample, np.ones((len(names), len(scores.sample)))
        others = [read_choice(rule, sample.units, scores.logs.actions) for rule in rules.values()]
        for place, weighed in enumerate(scores.weigh([read.choice, *others])):
            table[2 * place], table[2 * place + 1] = terms_of(scores, weighed)[:2]
        table[-3:-1] = scores.seen
        table[:-1] -= self.centre
        table *= sample.trial.weight
        keys = None if self.sampled.cluster is None else self.sampled.clusters(sample.units)
        found = pd.DataFrame(table.T, keys, names, copy=False)
        return found if keys is None else found.groupby(level=0).sum()

    def moments(self, terms: pd.DataFrame) -> Moments:
        return Moments.of(self.weight, terms.to_numpy())


@dataclass(frozen=True, eq=False)
class _Whole(Comparison):
    """A comparison on the sample, with every estimate taken from the whole table."""

    shares: np.ndarray
    centre: float
    reduce: Callable[[dict[Any, Any]], Moments]

    @property
    def _shares(self) -> np.ndarray:
        return self.shares

    def _value(self, name: Any) -> Estimate:
        value = self._moments.estimate(-self._term(name, paired=False))
        return value._replace(mean=value.mean - self.centre)

    def _gain(self, name: Any, against: Any) -> Estimate:
        return self._moments.estimate(
            self._term(against, paired=True) - self._term(name, paired=True)
        )

    def _term(self, name: Any, paired: bool) -> np.ndarray:
        place = [*self._choices, LOGGED].index(name)
        return 1.0 * (np.arange(len(self._moments.sums)) == 2 * place + paired)

    @cached_property
    def _moments(self) -> Moments:
        random = dict(zip(self.scores.logs.actions, self.shares, strict=True))
        rules = self._labels | {"random": random, "baseline": self.baseline}
        return self.reduce({name: rules[name] for name in list(self._choices)[1:]})


def _read(sampled: SampledLogs, policy: Any, loss: Loss, index: int, part: pd.DataFrame) -> _Read:
    actions = sampled.logs.actions
    if (sample := sampled.sample_of(index, part)) is None:
        return _Read(None, (0.0, 0.0, np.zeros(len(actions))))
    _require_fresh(
        policy, sampled.logs.of(sample, sampled.logs.propensities.given), loss, whole=False
    )
    choice, weight = read_choice(policy, sample.units, actions), sample.trial.weight
    lost = seen_losses(applied_to(sample, loss, actions), sample) @ weight
    return _Read(choice, (weight.sum(), lost, choice.shares(weight) * weight.sum()))


def _require_fresh(policy: Any, logs: Logs, loss: Loss, whole: bool = True) -> None:
    """Refuse rows that chose the policy or taught the model. Only the sample can test a solved table."""
    sample, source = logs.sample, getattr(policy, "_learned_from", None)
    seen = (whole or getattr(source, "losses", None) is None) and seen_by(policy, logs, loss).any()
    if (trial := getattr(logs.outcome_model, "trial", None)) is not None:
        roles = sample.trial.roles
        seen |= Provenance.of(trial).seen(sample.units, (roles.outcome, roles.action)).any()
    if seen:
        raise InputError(
            "These logs hold rows that the policy or the outcome_model was learned from, so its gain on "
            "them is no evidence. Leave those rows out."
        )


def _by_cluster(terms: Parts, rows: int) -> Parts:
    """Add up each cluster's rows, which may lie in any partitions."""
    table = joined(each(lambda own: own.rename_axis("cluster").reset_index(), terms))
    return table.groupby("cluster").sum(split_out=1 + rows // _CLUSTERS_EACH).to_delayed()


def _sampling_note(sampled: int, rows: int) -> tuple[Diagnostic, ...]:
    message = (
        f"Coverage, limits, the findings below and any breakdown are from a random {count(sampled, 'row')}. "
        "The values and gains are from all."
    )
    return (Diagnostic("sampled", message),) if sampled < rows else ()
