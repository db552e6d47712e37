"""Rules' values and gains on a whole table in partitions, read from the sums of one scoring pass."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesdecide.evaluation.scoreboard import LOGGED, Scoreboard
from bayesdecide.offpolicy.events import RareEvents, power_sums
from bayesdecide.offpolicy.sample import MeanEstimate
from bayesdecide.partitioned.scoring import Scorer, ScoreTotals, ScoringPass, TermKind
from bayesdecide.partitioned.tasks import Parts

_JUDGED = 0  # the position of the judged rule


@dataclass(frozen=True, eq=False, kw_only=True)
class WholeScoreboard(Scoreboard):
    """A board of the sample, with every value and gain taken from the whole table.

    Attributes
    ----------
    partitions, judged_choices : sequence
        The delayed partitions, and the judged rule's choices for each.
    rules : mapping
        The other rules by name, in a form that any rows can read.
    status_quo
        The name of the rule that gains are measured against.
    """

    scorer: Scorer
    partitions: Parts
    judged_choices: Parts
    rules: Mapping[Hashable, Any]
    status_quo: Hashable

    def mean_value(self, name: Hashable) -> float:
        centred_loss = self._totals.moments.estimate(self._term("alone", name))
        return -centred_loss.mean - self.scorer.mean_loss

    def value(self, name: Hashable) -> MeanEstimate:
        centred_loss = self._totals.moments.estimate(self._term("alone", name))
        estimate = centred_loss._replace(mean=self.mean_value(name))
        estimate = self._with_dropout_error(estimate, name, against=None)
        influence_sums = self._influence_sums(name, against=None)
        return self.allowances(name, LOGGED).widen(estimate, influence_sums)

    def gain(self, name: Hashable, against: Hashable) -> MeanEstimate:
        contrast = self._term("paired", against) - self._term("paired", name)
        estimate = self._totals.moments.estimate(contrast)
        if estimate.error == 0 and self.act_alike(name, against):
            return estimate._replace(mean=0.0)  # exactly, so that rounding cannot pass for a gain
        estimate = self._with_dropout_error(estimate, name, against)
        return self.allowances(name, against).widen(estimate, self._influence_sums(name, against))

    @cached_property
    def events(self) -> RareEvents:
        if self._pass.absorbs_clusters:  # only the sample's residuals are free of their clusters
            judged = self._weighed[self._names[_JUDGED]]
            return RareEvents.of(power_sums(judged.residual))
        sample = self.scores.sample
        if sample.clusters is None or sample.within_clusters:
            return RareEvents.of(self._totals.residual_sums)
        return RareEvents.of(self._totals.residual_sums, self._totals.cluster_residual_sums)

    @cached_property
    def _names(self) -> list[Hashable]:
        """The rules' names, in the order of their positions in the pass."""
        return [*self.choices, LOGGED]

    @cached_property
    def _pass(self) -> ScoringPass:
        """Plan for every comparison that a verdict may ask for, so that one pass is enough."""
        ratios = (components.ratio for components in self._weighed.values())
        corrections = self.scores.corrections(list(self.choices.values()), ratios)
        rules = range(len(self._names))
        status_quo = self._names.index(self.status_quo)
        pairs = [
            (_JUDGED, None),
            *((rule, status_quo) for rule in rules),
            *((_JUDGED, rule) for rule in rules),
        ]
        return ScoringPass(
            scorer=replace(self.scorer, corrections=corrections),
            other_rules=[self.rules[name] for name in self._names[1:-1]],
            pairs=list(dict.fromkeys(pairs)),
        )

    @cached_property
    def _totals(self) -> ScoreTotals:
        return self._pass.run(self.partitions, self.judged_choices)

    def _with_dropout_error(
        self, estimate: MeanEstimate, name: Hashable, against: Hashable | None
    ) -> MeanEstimate:
        """Add the error of dropout weights that were learned from the sample, and not from every row.

        Their sampling error shifts the mix of units, and so the mean of the modelled losses.
        """
        sample = self.scores.sample
        unsampled_share = 1 - len(sample) / self.scorer.sampled.complete_rows
        if sample.dropout_weight is None or unsampled_share == 0:
            return estimate
        modelled = self._modelled(name)
        if against is not None:
            modelled = modelled - self._modelled(against)
        share = sample.trial.weight / sample.trial.weight.sum()
        influence = share * (modelled - share @ modelled)
        dropout_probability = np.maximum(1 - 1 / sample.dropout_weight, 0)
        variance = (unsampled_share * dropout_probability) @ influence**2
        return estimate._replace(error=float(np.sqrt(estimate.error**2 + variance)))

    def _modelled(self, name: Hashable) -> np.ndarray:
        """Return the modelled loss of each sampled row under a rule."""
        return self.scores.seen if name == LOGGED else self._weighed[name].modelled

    def _term(self, kind: TermKind, name: Hashable) -> np.ndarray:
        return self._pass.contrast_of(kind, self._names.index(name))

    def _influence_sums(self, name: Hashable, against: Hashable | None) -> np.ndarray:
        rule = self._names.index(name)
        comparator = None if against is None else self._names.index(against)
        return self._totals.influence_sums[self._pass.pairs.index((rule, comparator))]
