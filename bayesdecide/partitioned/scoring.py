"""Doubly robust scores (Dudík, Langford and Li 2011) for every row of a table in partitions.

The models are those learned from the table's sample. One pass scores each partition under every rule, and
reduces it to sums from which `scoreboard` reads any rule's value or gain with its standard error.
"""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.offpolicy.estimators import terms_of
from bayesdecide.offpolicy.events import power_sums
from bayesdecide.offpolicy.scores import Corrections, Scores
from bayesdecide.partitioned.logs import PartitionScores, SampledLogs
from bayesdecide.partitioned.moments import Moments
from bayesdecide.partitioned.tasks import Parts, for_each_partition, joined, persisted, summed

_ROWS_PER_BUCKET = (
    2_000_000  # of the clusters' sums: fewer buckets are quicker, and need more memory
)

# A row's part in a rule's own value, or in a comparison with another rule, as in `Terms`.
type TermKind = Literal["alone", "paired"]
_TERM_KINDS: tuple[TermKind, ...] = ("alone", "paired")


@dataclass(frozen=True, eq=False, kw_only=True)
class Scorer:
    """What a worker needs to score a partition.

    Attributes
    ----------
    learned : Scores
        The sample's, which hold the models.
    mean_loss, total_weight : float
        Those of the whole table.
    slopes, corrections
        What the methods of `Scores` with those names learned from the sample.
    """

    sampled: SampledLogs
    learned: Scores
    mean_loss: float
    total_weight: float
    slopes: np.ndarray
    corrections: Corrections | None = None

    def scores(self, index: int, part: pd.DataFrame) -> Scores | None:
        """Return the scores of a partition's complete rows, if it has any."""
        sample = self.sampled.sample_of(index, part)
        if sample is None:
            return None
        return PartitionScores(
            self.sampled.logs_of(sample),
            learned=self.learned,
            centre=self.mean_loss,
            slopes=self.slopes,
            corrections=self.corrections,
        )

    def constants(self, index: int, part: pd.DataFrame) -> np.ndarray:
        """Return a partition's part in the mean loss of each action for everyone."""
        scores = self.scores(index, part)
        if scores is None:
            return np.zeros(len(self.sampled.logs.actions))
        return scores.constants * scores.sample.trial.weight.sum() / self.total_weight


class ScoreTotals(NamedTuple):
    """Sums over the rows. All but the moments are `power_sums`, for the allowance for rare events.

    Attributes
    ----------
    moments : Moments
        Of `ScoringPass.columns`.
    influence_sums : (pair, power)
        Of each residual's influence on each comparison.
    residual_sums, cluster_residual_sums : (power,)
        Of the rows' residuals, and of their totals in each cluster.
    """

    moments: Moments
    influence_sums: np.ndarray
    residual_sums: np.ndarray
    cluster_residual_sums: np.ndarray


class _PartitionTerms(NamedTuple):
    """A partition's weighted terms by row or by cluster, and its part in two of the `ScoreTotals`."""

    terms: pd.DataFrame
    influence_sums: np.ndarray
    residual_sums: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoringPass:
    """One pass over the table, for the judged rule and some others.

    A rule is known by its position: the judged one, the others, and last the logged actions.

    Attributes
    ----------
    other_rules : list
        In any form that `read_choice` takes.
    pairs : list
        The comparisons that will be asked for, with None in the second place for a rule's own value.
    """

    scorer: Scorer
    other_rules: list[Any]
    pairs: list[tuple[int, int | None]]

    def run(self, partitions: Parts, choices: Parts) -> ScoreTotals:
        """Score the partitions, given the judged rule's choices for each."""
        indices = range(len(partitions))
        if self.scorer.sampled.cluster is None:
            return ScoreTotals(
                *summed(for_each_partition(self._partition_totals, indices, partitions, choices))
            )

        # The jackknife leaves out whole clusters, so their rows must first be brought together.
        terms = persisted(for_each_partition(self._terms, indices, partitions, choices))
        row_sums = for_each_partition(attrgetter("influence_sums", "residual_sums"), terms)
        influence_sums, residual_sums = summed(row_sums)
        moments, cluster_residual_sums = summed(
            for_each_partition(self._reduce, self._by_cluster(terms))
        )
        return ScoreTotals(
            moments=moments,
            influence_sums=influence_sums,
            residual_sums=residual_sums,
            cluster_residual_sums=cluster_residual_sums,
        )

    @property
    def absorbs_clusters(self) -> bool:
        """Whether each cluster has a fixed effect."""
        adjustment = self.scorer.learned.adjustment
        return adjustment is not None and adjustment.absorbs_clusters

    @cached_property
    def columns(self) -> list[str]:
        """The terms whose moments are taken. Losses are less their mean, for the sake of precision."""
        rules = range(self._logged + 1)
        return [*(f"{kind} {rule}" for rule in rules for kind in _TERM_KINDS), "weight"]

    def contrast_of(self, kind: TermKind, rule: int) -> np.ndarray:
        """Return the coefficients that pick one of a rule's terms from the columns."""
        return (np.array(self.columns) == f"{kind} {rule}").astype(float)

    @property
    def _logged(self) -> int:
        """The position of the logged actions, which is also the number of rules before them."""
        return 1 + len(self.other_rules)

    @property
    def _all_columns(self) -> list[str]:
        """The columns, and those that are needed only until the clusters have been added up."""
        names = [*self.columns, "residual", "unweighted residual"]
        if self.absorbs_clusters:
            names += [f"calibrated {rule}" for rule in range(self._logged)]
        return names

    def _terms(self, index: int, part: pd.DataFrame, choice: Choice | None) -> _PartitionTerms:
        """Score one partition under every rule."""
        scorer = self.scorer
        scores = scorer.scores(index, part)
        if scores is None or choice is None:
            return self._no_terms()
        units = scores.sample.units
        weight = scores.sample.trial.weight
        other_choices = [read_choice(rule, units, scores.logs.actions) for rule in self.other_rules]
        components_by_rule = scores.weigh([choice, *other_choices])
        residual = components_by_rule[0].residual

        logged_loss = weight * (scores.seen - scorer.mean_loss)
        columns = {
            f"alone {self._logged}": logged_loss,
            f"paired {self._logged}": logged_loss,
            "weight": weight,
            "residual": weight * residual,
            "unweighted residual": residual,
        }
        share = weight / scorer.total_weight
        influence: dict[int | None, np.ndarray | float] = {self._logged: share, None: 0.0}
        for rule, components in enumerate(components_by_rule):
            terms = terms_of(scores, components)
            columns[f"alone {rule}"] = weight * (terms.alone - scorer.mean_loss)
            columns[f"paired {rule}"] = weight * (terms.paired - scorer.mean_loss)
            if self.absorbs_clusters:
                columns[f"calibrated {rule}"] = weight * components.calibrated
            influence[rule] = share * terms.multiplier

        table = pd.DataFrame(columns, columns=self._all_columns)
        if scorer.sampled.cluster is not None:
            table = table.groupby(scorer.sampled.clusters(units)).sum()
        influence_sums = [
            power_sums(np.subtract(influence[against], influence[rule]))
            for rule, against in self.pairs
        ]
        return _PartitionTerms(
            terms=table, influence_sums=np.array(influence_sums), residual_sums=power_sums(residual)
        )

    def _no_terms(self) -> _PartitionTerms:
        """Return the terms of a partition that has no complete row."""
        no_keys = np.empty(0, np.uint64)
        zeros = power_sums(np.empty(0))
        return _PartitionTerms(
            terms=pd.DataFrame(index=no_keys, columns=self._all_columns, dtype=float),
            influence_sums=np.tile(zeros, (len(self.pairs), 1)),
            residual_sums=zeros,
        )

    def _partition_totals(
        self, index: int, part: pd.DataFrame, choice: Choice | None
    ) -> ScoreTotals:
        """Score and reduce a partition of independent rows in one task."""
        terms, influence_sums, residual_sums = self._terms(index, part, choice)
        moments, cluster_residual_sums = self._reduce(terms)
        return ScoreTotals(
            moments=moments,
            influence_sums=influence_sums,
            residual_sums=residual_sums,
            cluster_residual_sums=cluster_residual_sums,
        )

    def _by_cluster(self, partition_terms: Parts) -> Parts:
        """Add up each cluster's rows, which may lie in any partitions."""
        tables = for_each_partition(
            lambda part: part.terms.rename_axis("cluster").reset_index(), partition_terms
        )
        n_buckets = 1 + self.scorer.sampled.complete_rows // _ROWS_PER_BUCKET
        return joined(tables).groupby("cluster").sum(split_out=n_buckets).to_delayed()

    def _reduce(self, terms: pd.DataFrame) -> tuple[Moments, np.ndarray]:
        """Return the moments of independent rows or whole clusters, and their residuals' `power_sums`."""
        if self.absorbs_clusters:
            terms = self._with_cluster_effects(terms)
        moments = Moments.of(self.scorer.total_weight, terms[self.columns].to_numpy())
        return moments, power_sums(terms["unweighted residual"].to_numpy())

    def _with_cluster_effects(self, sums: pd.DataFrame) -> pd.DataFrame:
        """Absorb each cluster through its sums, as `Scores` does row by row.

        The mean residual joins the model, and the calibrated weights get a mean of one. So a cluster's
        total gains ``Σ r (1 - mean weight)``.
        """
        sums = sums.copy()
        is_direct = self.scorer.learned.estimator == "direct"
        for rule in range(self._logged):
            mean_weight = 0 if is_direct else sums[f"calibrated {rule}"] / sums["weight"]
            for kind in _TERM_KINDS:
                sums[f"{kind} {rule}"] += (1 - mean_weight) * sums["residual"]
        return sums
