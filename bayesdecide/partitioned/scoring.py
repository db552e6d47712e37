"""Scoring every row of a table in partitions, by what was learned from its sample."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.evaluation.scoreboard import LOGGED, Scoreboard
from bayesdecide.offpolicy.estimators import terms_of
from bayesdecide.offpolicy.events import Events, power_sums
from bayesdecide.offpolicy.sample import MeanEstimate
from bayesdecide.offpolicy.scores import Corrections, Scores
from bayesdecide.partitioned.logs import PartScores, SampledLogs
from bayesdecide.partitioned.moments import Moments
from bayesdecide.partitioned.tasks import Parts, each, joined, kept, summed

_CLUSTERS_EACH = 2_000_000  # rows for each partition of the clusters' sums


@dataclass(frozen=True, eq=False, kw_only=True)
class Scorer:
    """What a worker needs to score a partition.

    `centre` is the whole table's mean loss, and `weight` its total weight.
    """

    sampled: SampledLogs
    learned: Scores
    centre: float
    weight: float
    slopes: np.ndarray
    corrections: Corrections | None = None

    def scores(self, index: int, part: pd.DataFrame) -> Scores | None:
        """Return the scores of a partition's complete rows, if it has any."""
        if (sample := self.sampled.sample_of(index, part)) is None:
            return None
        logs = self.sampled.logs_of(sample)
        return PartScores(logs, self.learned, self.centre, self.slopes, self.corrections)

    def constants(self, index: int, part: pd.DataFrame) -> np.ndarray:
        """Return a partition's part in the mean loss of each action for everyone."""
        if (scores := self.scores(index, part)) is None:
            return np.zeros(len(self.sampled.logs.actions))
        return scores.constants * scores.sample.trial.weight.sum() / self.weight


class _Scored(NamedTuple):
    """A partition's weighted terms by row or cluster, and the `power_sums` that rare events need."""

    terms: pd.DataFrame
    influence_sums: np.ndarray
    residual_sums: np.ndarray


class _Totals(NamedTuple):
    moments: Moments
    influence_sums: np.ndarray
    residual_sums: np.ndarray
    cluster_residual_sums: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class _Pass:
    """One pass over the table, for the judged rule and some `others`.

    A rule is known by its position: the judged one, the others, and last the logged actions. `pairs`
    are the comparisons that will be asked for, with None in the second place for a rule's own value.
    """

    scorer: Scorer
    others: list[Any]
    pairs: list[tuple[int, int | None]]

    @property
    def absorbs_clusters(self) -> bool:
        adjustment = self.scorer.learned.adjustment
        return adjustment is not None and adjustment.absorbs_clusters

    @cached_property
    def columns(self) -> list[str]:
        """The terms whose moments are taken. Losses are less their mean, for the sake of precision."""
        rules = range(len(self.others) + 2)
        return [*(f"{kind} {rule}" for rule in rules for kind in ("alone", "paired")), "weight"]

    def score(self, index: int, part: pd.DataFrame, choice: Choice | None) -> _Scored:
        scorer, logged = self.scorer, len(self.others) + 1
        names = [*self.columns, "residual", "unweighted residual"]
        names += [f"calibrated {rule}" for rule in range(logged) if self.absorbs_clusters]
        if (scores := scorer.scores(index, part)) is None or choice is None:
            empty = pd.DataFrame(np.empty((0, len(names))), np.empty(0, np.uint64), names)
            return _Scored(empty, np.zeros((len(self.pairs), 5)), np.zeros(5))
        sample, weight = scores.sample, scores.sample.trial.weight
        others = [read_choice(rule, sample.units, scores.logs.actions) for rule in self.others]
        weighed = scores.weigh([choice, *others])
        seen = weight * (scores.seen - scorer.centre)
        columns = {
            f"alone {logged}": seen,
            f"paired {logged}": seen,
            "weight": weight,
            "residual": weight * weighed[0].residual,
            "unweighted residual": weighed[0].residual,
        }
        share = weight / scorer.weight
        influences: dict[int | None, Any] = {logged: share, None: 0.0}
        for rule, policy in enumerate(weighed):
            terms = terms_of(scores, policy)
            columns[f"alone {rule}"] = weight * (terms.alone - scorer.centre)
            columns[f"paired {rule}"] = weight * (terms.paired - scorer.centre)
            if self.absorbs_clusters:
                columns[f"calibrated {rule}"] = weight * policy.calibrated
            influences[rule] = share * terms.multiplier
        table = pd.DataFrame(columns, columns=names)
        if scorer.sampled.cluster is not None:
            table = table.groupby(scorer.sampled.clusters(sample.units)).sum()
        sums = [power_sums(influences[other] - influences[one]) for one, other in self.pairs]
        return _Scored(table, np.array(sums), power_sums(weighed[0].residual))

    def moments(self, terms: pd.DataFrame) -> tuple[Any, ...]:
        """Reduce whole rows or whole clusters."""
        if self.absorbs_clusters:
            terms = self._with_cluster_effects(terms)
        moments = Moments.of(self.scorer.weight, terms[self.columns].to_numpy())
        return (*moments, power_sums(terms["unweighted residual"].to_numpy()))

    def _with_cluster_effects(self, sums: pd.DataFrame) -> pd.DataFrame:
        """Absorb each cluster through its sums, as `Scores` does row by row.

        The mean residual joins the model, and the calibrated weights get a mean of one. So a cluster's
        total gains ``Σ r (1 - mean weight)``.
        """
        sums = sums.copy()
        is_direct = self.scorer.learned.estimator == "direct"
        for rule in range(len(self.others) + 1):
            mean_weight = 0 if is_direct else sums[f"calibrated {rule}"] / sums["weight"]
            for kind in ("alone", "paired"):
                sums[f"{kind} {rule}"] += (1 - mean_weight) * sums["residual"]
        return sums

    def totals(self, partitions: Parts, choices: Parts) -> _Totals:
        """Run the pass."""
        given = (range(len(partitions)), partitions, choices)
        if self.scorer.sampled.cluster is None:
            *moments, by_cluster, influences, by_row = summed(each(self._reduced, *given))
        else:
            scored = kept(each(self.score, *given))
            influences, by_row = summed(each(lambda part: part[1:], scored))
            *moments, by_cluster = summed(each(self.moments, self._by_cluster(scored)))
        return _Totals(Moments(*moments), influences, by_row, by_cluster)

    def _reduced(self, index: int, part: pd.DataFrame, choice: Choice | None) -> tuple[Any, ...]:
        scored = self.score(index, part, choice)
        return (*self.moments(scored.terms), scored.influence_sums, scored.residual_sums)

    def _by_cluster(self, scored: Parts) -> Parts:
        """Add up each cluster's rows, which may lie in any partitions."""
        table = joined(each(lambda part: part.terms.rename_axis("cluster").reset_index(), scored))
        pieces = 1 + self.scorer.sampled.complete_rows // _CLUSTERS_EACH
        return table.groupby("cluster").sum(split_out=pieces).to_delayed()


@dataclass(frozen=True, eq=False, kw_only=True)
class WholeScoreboard(Scoreboard):
    """A board of the sample, with every value and gain taken from the whole table.

    Attributes
    ----------
    partitions, judged_choices : sequence
        The delayed partitions, and the judged rule's choices for each.
    rules : mapping
        The other rules by name, in a form that any rows can read.
    against
        The name of the status quo.
    """

    scorer: Scorer
    partitions: Parts
    judged_choices: Parts
    rules: Mapping[Any, Any]
    against: Any

    def mean_value(self, name: Any) -> float:
        return -self._totals.moments.estimate(self._term("alone", name)).mean - self.scorer.centre

    def value(self, name: Any) -> MeanEstimate:
        plain = self._totals.moments.estimate(self._term("alone", name))
        plain = self._with_dropout_error(plain._replace(mean=self.mean_value(name)), name, None)
        return self.allowances(name, LOGGED).widen(plain, self._influence_sums(name, None))

    def gain(self, name: Any, against: Any) -> MeanEstimate:
        contrast = self._term("paired", against) - self._term("paired", name)
        plain = self._totals.moments.estimate(contrast)
        if plain.error == 0 and self.act_alike(name, against):
            return plain._replace(mean=0.0)
        plain = self._with_dropout_error(plain, name, against)
        return self.allowances(name, against).widen(plain, self._influence_sums(name, against))

    @cached_property
    def events(self) -> Events:
        if self._pass.absorbs_clusters:  # only the sample's residuals are free of their clusters
            return Events.of(power_sums(next(iter(self._weighed.values())).residual))
        sample, totals = self.scores.sample, self._totals
        whole_clusters = sample.clusters is not None and not sample.within_clusters
        return Events.of(
            totals.residual_sums, totals.cluster_residual_sums if whole_clusters else None
        )

    @cached_property
    def _names(self) -> list[Any]:
        return [*self.choices, LOGGED]

    @cached_property
    def _pass(self) -> _Pass:
        choices = list(self.choices.values())
        ratios = (weighed.ratio for weighed in self._weighed.values())
        scorer = replace(self.scorer, corrections=self.scores.corrections(choices, ratios))
        rules, quo = range(len(self._names)), self._names.index(self.against)
        pairs = [(0, None), *((rule, quo) for rule in rules), *((0, rule) for rule in rules)]
        others = [self.rules[name] for name in self._names[1:-1]]
        return _Pass(scorer=scorer, others=others, pairs=list(dict.fromkeys(pairs)))

    @cached_property
    def _totals(self) -> _Totals:
        return self._pass.totals(self.partitions, self.judged_choices)

    def _with_dropout_error(self, plain: MeanEstimate, name: Any, against: Any) -> MeanEstimate:
        """Add the error of dropout weights that were learned from the sample, and not from every row.

        They shift the mix of units, and so the mean of the modelled losses, by the sample's own luck.
        """
        sample = self.scores.sample
        unsampled = 1 - len(sample) / self.scorer.sampled.complete_rows
        if sample.dropout_weight is None or unsampled == 0:
            return plain
        modelled = self._modelled(name) - (0.0 if against is None else self._modelled(against))
        share = sample.trial.weight / sample.trial.weight.sum()
        pulls = share * (modelled - share @ modelled)
        variance = unsampled * np.maximum(1 - 1 / sample.dropout_weight, 0) @ pulls**2
        return plain._replace(error=float(np.sqrt(plain.error**2 + variance)))

    def _modelled(self, name: Any) -> np.ndarray:
        return self.scores.seen if name == LOGGED else self._weighed[name].modelled

    def _term(self, kind: str, name: Any) -> np.ndarray:
        return 1.0 * (np.array(self._pass.columns) == f"{kind} {self._names.index(name)}")

    def _influence_sums(self, name: Any, against: Any) -> np.ndarray:
        pair = (self._names.index(name), None if against is None else self._names.index(against))
        return self._totals.influence_sums[self._pass.pairs.index(pair)]
