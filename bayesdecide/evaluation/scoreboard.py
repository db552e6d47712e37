"""Several named rules scored on the same logged rows, so that any two can be compared."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from bayesdecide.data.choices import Choice
from bayesdecide.evaluation.confounding import GainParts
from bayesdecide.offpolicy.adjustment import Calibration
from bayesdecide.offpolicy.contrasts import Allowances, Contrast
from bayesdecide.offpolicy.estimators import Terms, terms_of
from bayesdecide.offpolicy.events import RareEvents, power_sums
from bayesdecide.offpolicy.overlap import Overlap, overlap_of
from bayesdecide.offpolicy.propensities import LEAST_ROWS
from bayesdecide.offpolicy.sample import MeanEstimate
from bayesdecide.offpolicy.scores import ScoreComponents, Scores
from bayesdecide.offpolicy.uncompared import SingleActionRows

LOGGED = "logged"  # the name of the actions that were taken, which every board has
MANY_ROWS = 2**18  # from here on, memory matters more than the time to recompute a rule's terms
ROUNDING = 1e-9  # probabilities that differ by less are taken to be equal


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """The rules' choices by name. The first is the one being judged.

    `wider` is the board of all the logs, if these rows are only some of them.
    """

    scores: Scores
    choices: dict[Hashable, Choice]
    wider: Scoreboard | None = field(default=None, kw_only=True)

    def mean_value(self, name: Hashable) -> float:
        """Return minus a rule's mean loss."""
        weight = self.scores.sample.trial.weight
        return 0.0 - float(self.terms(name).alone @ weight / weight.sum())

    def value(self, name: Hashable) -> MeanEstimate:
        """Return the same with its error."""
        terms = self.terms(name)
        allowances = self.allowances(name, LOGGED)
        return Contrast(self.scores.sample, -terms.alone, -terms.multiplier, allowances).estimate()

    def gain(self, name: Hashable, against: Hashable) -> MeanEstimate:
        """Return how much less one rule loses than another."""
        if (name, against) not in self._gains:
            self._gains[name, against] = self.contrast(name, against).estimate()
        return self._gains[name, against]

    def contrast(self, name: Hashable, against: Hashable) -> Contrast:
        """Return that gain row by row."""
        sample = self.scores.sample
        if self.act_alike(name, against):  # exactly, so that rounding cannot pass for a gain
            nothing = np.zeros(len(sample))
            return Contrast(sample, nothing, nothing, Allowances(self.events))
        one = self.terms(name)
        other = self.terms(against)
        return Contrast(
            sample=sample,
            terms=other.paired - one.paired,
            multiplier=other.multiplier - one.multiplier,
            allowances=self.allowances(name, against)._replace(bias=other.bias - one.bias),
        )

    def allowances(self, name: Hashable, against: Hashable) -> Allowances:
        """Return what the interval of a comparison must allow for."""
        calibration = self._calibration
        if calibration is None:
            return Allowances(self.events)
        one, other = self._choice(name), self._choice(against)
        alternative = None
        if self._uncompared is not None:
            alternative = self._uncompared.alternative_for(
                self.scores, one, other, self._differs(name, against)
            )
        return Allowances(
            events=self.events,
            inflation=calibration.adjustment.inflation,
            max_df=calibration.degrees_of_freedom(one, other),
            alternative=alternative,
        )

    def overlap(self, name: Hashable) -> Overlap:
        """Return how well the logs cover a rule."""
        if name not in self._overlaps:
            ratio = self._weighed[name].ratio
            self._overlaps[name] = overlap_of(self.scores.logs, self.choices[name], ratio)
        return self._overlaps[name]

    def doubts(self, name: Hashable, against: Hashable) -> list[str]:
        """List the reasons why the interval of a comparison cannot settle it."""
        codes = {note.code for note in self.scores.logs.diagnostics}
        is_rule = against != LOGGED
        doubts = []
        if "propensity_mismatch" in codes:
            doubts.append("the propensities do not match the logs.")
        if self.scores.estimator == "direct":
            doubts.append("the direct estimate rests on its model alone.")
        if not self.overlap(name).sufficient:
            doubts.append("the logs are too thin where the rule acts.")
        if is_rule and not self.overlap(against).sufficient:
            doubts.append("the logs are too thin to judge what it is compared with.")
        if is_rule and self._few_apart(name, against):
            doubts.append("too few logged rows tell the two apart.")
        if self._calibration is not None and self.gain(name, against).df == 0:
            doubts.append("the features and clusters leave next to no variation in the action.")
        return doubts

    def act_alike(self, name: Hashable, against: Hashable) -> bool:
        """Tell whether two rules give every row the same action."""
        return name == against or bool(self._differs(name, against).max() < ROUNDING)

    def spread(self, name: Hashable, against: Hashable) -> float:
        """Return the standard deviation of a participant's part in an even trial of two rules."""
        differs = 1.0 if against == LOGGED else np.mean(self._differs(name, against))
        return float(2 * np.sqrt(max(differs, 0.0)) * self.scores.residual.std())

    def parts(self, name: Hashable, against: Hashable) -> GainParts | None:
        """Split a gain into what hidden confounding could move and what it could not, if that is known."""
        logs = self.scores.logs
        if logs.continuous or against == LOGGED or self.scores.estimator not in ("dr", "ipw"):
            return None
        contrast = self.contrast(name, against)
        inverse = logs.propensities.inverse
        weighted = contrast.multiplier * self._weighed[name].residual
        fixed = replace(contrast, terms=contrast.terms - weighted)
        return GainParts(fixed=fixed, per_weight=weighted / inverse, inverse_propensity=inverse)

    @cached_property
    def events(self) -> RareEvents:
        """The size of rare events, from as many rows as there are."""
        if self.wider is not None:
            return self.wider.events
        sample = self.scores.sample
        residual = next(iter(self._weighed.values())).residual
        if sample.clusters is None or sample.within_clusters:
            return RareEvents.of(power_sums(residual))
        return RareEvents.of(
            power_sums(residual), power_sums(np.bincount(sample.clusters, residual))
        )

    @cached_property
    def terms(self) -> Callable[[Hashable], Terms]:
        """A rule's terms by its name. Few are kept, since for large logs they are large."""
        scores = self.scores
        weighed = self._weighed

        @lru_cache(maxsize=2 if len(scores.sample) > MANY_ROWS else None)
        def terms(name: Hashable) -> Terms:
            if name == LOGGED:
                return Terms(scores.seen, scores.seen, np.ones(len(scores.seen)))
            return terms_of(scores, weighed[name])

        return terms

    @cached_property
    def _weighed(self) -> dict[Hashable, ScoreComponents]:
        return dict(zip(self.choices, self.scores.weigh(list(self.choices.values())), strict=True))

    @cached_property
    def _calibration(self) -> Calibration | None:
        adjustment = self.scores.adjustment
        if adjustment is None:
            return None
        return Calibration(adjustment, judged=next(iter(self.choices.values())))

    @cached_property
    def _uncompared(self) -> SingleActionRows | None:
        if self._calibration is None or self.scores.logs.propensities.given.known:
            return None
        return SingleActionRows.of(self.scores, self._calibration)

    @cached_property
    def _overlaps(self) -> dict[Hashable, Overlap]:
        return {}

    @cached_property
    def _gains(self) -> dict[tuple[Hashable, Hashable], MeanEstimate]:
        return {}

    def _choice(self, name: Hashable) -> Choice:
        return self.scores.sample.logged if name == LOGGED else self.choices[name]

    def _differs(self, name: Hashable, against: Hashable) -> np.ndarray:
        """Return each row's probability of different actions, if both rules used the same random number."""
        one, other = self._choice(name), self._choice(against)
        if (one.position is None and other.position is None) or self.scores.logs.continuous:
            return np.abs(one.table() - other.table()).sum(axis=0) / 2
        return 1 - one.probability_of(other)

    def _few_apart(self, name: Hashable, against: Hashable) -> bool:
        """Tell whether the rows that inform a gain have too small an effective sample size.

        Those are the rows on which the two rules differ, and that followed one of them.
        """
        one, other = self._weighed[name], self._weighed[against]
        for difference in (one.ratio - other.ratio, one.calibrated - other.calibrated):
            apart = np.abs(difference) * self.scores.sample.trial.weight
            if apart.sum() ** 2 <= LEAST_ROWS * (apart @ apart):
                return True
        return False
