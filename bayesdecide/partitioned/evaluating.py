"""A policy's value on logs in partitions."""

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
from bayesdecide.decision.comparison import SHOWN_CONSTANTS, Comparison
from bayesdecide.decision.evaluate import seen_by
from bayesdecide.decision.evaluation import Evaluation
from bayesdecide.decision.scoreboard import Scoreboard
from bayesdecide.decision.validation import HeldOut
from bayesdecide.losses.base import Loss, as_loss
from bayesdecide.offpolicy.logs import LEARNERS, Logs, checked_estimator
from bayesdecide.offpolicy.scores import Scores, applied_to, seen_losses
from bayesdecide.partitioned.logs import SampledLogs
from bayesdecide.partitioned.scoring import Scorer, WholeScoreboard
from bayesdecide.partitioned.tables import Partitions, Parts, computed, each, kept, summed


def evaluate(
    policy: Any, logs: Any, loss: Any, *, baseline: Any = None, **options: Any
) -> Evaluation:
    """Estimate what a policy would have earned on logs that did not choose it, and give a verdict.

    Values, gains and their intervals are sums over every row. Models of the outcome and of unknown
    propensities are cross-fitted to a random 200,000 rows. Those also teach the adjustment for confounders
    and dropout, and serve to judge coverage and limits, and for ``by_group``, ``by_leaf`` and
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
    """
    if absent := [name for name in ("outcome", "action", "features") if name not in options]:
        raise InputError(f"Name the logs' columns with {', '.join(f'{name}=' for name in absent)}.")
    loss, table = as_loss(loss), Partitions.of(logs)
    estimator = checked_estimator(options.get("estimator", "dr"), LEARNERS)
    sampled = SampledLogs.of(table, options)
    sample, actions = sampled.logs.sample, sampled.logs.actions
    _require_fresh(policy, sampled.logs, loss)
    scores = Scores(sampled.logs, loss, estimator)
    choice = read_choice(policy, sample.units, actions)

    indices = range(len(table.units))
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
        partitions=table.units,
        choices=each(lambda part: part.choice, read),
    )
    return replace(whole.evaluation(), rows=sampled.complete_rows)


class _Read(NamedTuple):
    """The policy's choices for a partition; and its weight, its weighted loss and the actions' weights."""

    choice: Choice | None
    totals: tuple[Any, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Whole(Comparison):
    """A comparison on the sample, with every estimate taken from the whole table."""

    shares: np.ndarray
    scorer: Scorer
    partitions: Parts
    choices: Parts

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
            partitions=self.partitions,
            judged_choices=self.choices,
            rules=self._constants | {"random": random, "baseline": self.baseline},
            against=self._quo,
        )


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


def _sampling_note(sampled: int, rows: int) -> tuple[Diagnostic, ...]:
    message = (
        f"Coverage, limits, the findings below and any breakdown are from a random {count(sampled, 'row')}. "
        "The values and gains are from all."
    )
    return (Diagnostic("sampled", message),) if sampled < rows else ()
