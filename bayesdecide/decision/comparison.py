"""Scoring a rule on logs beside the simple rules, and drawing the findings together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Scope
from bayesdecide.core.choices import Choice, read_choice
from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.text import count
from bayesdecide.decision.confounded import GainParts
from bayesdecide.decision.evaluation import Evaluation
from bayesdecide.decision.validation import HeldOut
from bayesdecide.decision.verdict import Findings, judge
from bayesdecide.offpolicy.estimators import Terms, terms_of
from bayesdecide.offpolicy.overlap import LEAST_EFFECTIVE, Overlap, overlap_of
from bayesdecide.offpolicy.sample import Estimate
from bayesdecide.offpolicy.scores import Scores, Weighed
from bayesdecide.solvers.policy import Policy
from bayesdecide.solvers.readings import readings

LOGGED = "logged"
SHOWN_CONSTANTS = 6
_MANY_ROWS = 2**18
_IN_SAMPLE = (
    "these rows chose the rule, so its gain on them is no evidence. Evaluate the decision itself, "
    "or use new rows."
)
_NAMES = ("rule", "bayes", "plug_in", "random", LOGGED, "baseline")


@dataclass(frozen=True, eq=False)
class Comparison:
    """The scores of the held-out rows, with what is to be compared on them.

    `claims` gives the risk that the decision claimed for a row of the table.
    """

    scores: Scores
    held: HeldOut
    policy: Any
    baseline: Any
    basis: str
    claims: pd.Series | None
    notes: tuple[Diagnostic, ...]

    def evaluation(self) -> Evaluation:
        """Estimate everything, and judge."""
        sample, (main, against) = self.scores.sample, (next(iter(self._choices)), self._against)
        value, gain = self._value(main), self._gain(main, against)
        low, high = gain.interval()
        limits, support = self._limits(self._choices[main]), self._overlap(main)
        findings = Findings(
            gain,
            self._words(against),
            1 if self.baseline is not None else len(self.scores.logs.actions),
            limits.index[~limits["kept"].fillna(True)].tolist(),
            self._doubts(main, against),
            self._constant(main),
            len(self.scores.logs.actions) - 1,
            self._words(self._quo),
            self._spread(main, against),
        )
        return Evaluation(
            value.mean,
            value.interval(),
            gain.mean,
            (-np.inf if self.basis == "in sample" else low, high),
            self._labels.get(against, against) if self.baseline is None else self.baseline,
            self.basis,
            self.scores.estimator,
            len(sample),
            support,
            limits,
            self._diagnostics(main, against),
            judge(findings),
            self._table(against),
            self.policy,
            sample,
            self._terms(against).paired - self._terms(main).paired,
            self._ranking(),
            self._parts(main, against),
        )

    @cached_property
    def status_quo(self) -> Any:
        """The policy's own baseline if the logs have it, or else the cheapest action."""
        logs = self.scores.logs
        own = self.policy.baseline if isinstance(self.policy, Policy) else None
        known = own is not None and (logs.continuous or own in logs.actions)
        return own if known else self.scores.loss.baseline(None)

    @cached_property
    def constraints(self) -> tuple[Constraint, ...]:
        """The policy's limits, with counts and totals in proportion to these rows."""
        policy, rows = self.policy, len(self.held.rows)
        own = policy.constraints if isinstance(policy, Policy) else ()
        return tuple(each.scaled(rows / (policy._units or rows)) for each in own)

    @cached_property
    def scope(self) -> Scope:
        """The rows as those limits see them."""
        sample = self.scores.sample
        own = self.policy._scope(sample.units, sample.trial.weight / sample.trial.weight.mean())
        return replace(own, actions=self.scores.logs.actions)

    @cached_property
    def _labels(self) -> dict[Any, Any]:
        """The constant rules that are scored, from their rows' names to their actions."""
        logs = self.scores.logs
        ranked = [logs.actions[index] for index in np.argsort(self.scores.constants, kind="stable")]
        if logs.continuous:
            ranked = ranked[:1]
        else:  # an arm with a few lucky rows is no rival
            sizes = dict(zip(logs.actions, logs.sample.trial.counts, strict=True))
            ranked.sort(key=lambda action: bool(sizes[action] < LEAST_EFFECTIVE))
        named = [
            each
            for each in (self.status_quo, self.baseline)
            if np.isscalar(each) and not self._is_logged(each)
        ]
        shown = ranked[: SHOWN_CONSTANTS if len(logs.sample) < _MANY_ROWS else 2]
        return {f"always {a}" if a in _NAMES else a: a for a in [*shown, *named]}

    @cached_property
    def _choices(self) -> dict[Any, Choice]:
        logs, found = self.scores.logs, dict[Any, Choice](self.held.choices)
        found["random"] = Choice(len(logs.actions), probabilities=self._shares[:, None])
        given = self._labels | (
            {}
            if self.baseline is None or np.isscalar(self.baseline)
            else {"baseline": self.baseline}
        )
        return found | {
            k: read_choice(v, logs.sample.units, logs.actions, logs.continuous)
            for k, v in given.items()
        }

    @property
    def _shares(self) -> np.ndarray:
        return next(iter(self.held.choices.values())).shares(self.scores.sample.trial.weight)

    @cached_property
    def _weighed(self) -> dict[Any, Weighed]:
        return dict(
            zip(self._choices, self.scores.weigh(list(self._choices.values())), strict=True)
        )

    @cached_property
    def _terms(self) -> Callable[[Any], Terms]:
        """A rule's terms by its name. Few are kept, since for large logs they are large."""
        scores, weighed = self.scores, self._weighed

        @lru_cache(maxsize=2 if len(scores.sample) > _MANY_ROWS else None)
        def terms(name: Any) -> Terms:
            return (
                Terms(scores.seen, scores.seen)
                if name == LOGGED
                else terms_of(scores, weighed[name])
            )

        return terms

    @cached_property
    def _simple(self) -> list[Any]:
        """The simple rules that keep the limits, best first."""
        # Without limits, a mix of constant rules never beats the best of them.
        allowed = [*self._labels, "random"] if self.constraints else list(self._labels)
        allowed = [name for name in allowed if self._limits(self._choices[name])["kept"].all()]
        return sorted(allowed, key=lambda name: -self._gain(name, LOGGED).mean)

    def _best_covered(self, names: list[Any]) -> Any:
        return next(
            (name for name in names if self._overlap(name).sufficient), names[0] if names else None
        )

    @cached_property
    def _quo(self) -> Any:
        """The row that a constant rule must beat."""
        given = self.status_quo if self.baseline is None else self.baseline
        if not np.isscalar(given):
            return "baseline"
        return (
            LOGGED
            if self._is_logged(given)
            else next(k for k, v in self._labels.items() if v == given)
        )

    @cached_property
    def _against(self) -> Any:
        if self.baseline is not None:
            return self._quo
        main = next(iter(self._choices.values()))
        same = [
            n
            for n in self._simple[:1]
            if not (self._is_learned or self._differs(main, self._choices[n]).any())
        ]
        best = self._best_covered(self._simple[len(same) :])
        return self._quo if best is None else best

    @property
    def _is_learned(self) -> bool:
        """A learned rule that turns out constant is still compared with that constant."""
        return self.basis != "held out"

    def _is_logged(self, given: Any) -> bool:
        return isinstance(given, str) and given == LOGGED and LOGGED not in self.scores.logs.actions

    def _value(self, name: Any) -> Estimate:
        return self.scores.sample.estimate(-self._terms(name).alone)

    def _gain(self, name: Any, against: Any) -> Estimate:
        one, other = self._terms(name), self._terms(against)
        estimate = self.scores.sample.estimate(other.paired - one.paired)
        return estimate._replace(error=estimate.error + abs(other.bias - one.bias) / 1.96)

    def _constant(self, main: Any) -> tuple[Any, Estimate, Estimate] | None:
        best = self._best_covered([name for name in self._simple if name in self._labels])
        if best is None or best == self._quo or self._doubts(best, self._quo):
            return None
        return self._labels[best], self._gain(best, self._quo), self._gain(main, best)

    def _doubts(self, name: Any, against: Any) -> list[str]:
        doubts = {
            _IN_SAMPLE: self.basis == "in sample",
            "the propensities do not match the logs.": any(
                n.code == "propensity_mismatch" for n in self.scores.logs.diagnostics
            ),
            "the direct estimate rests on its model alone.": self.scores.estimator == "direct",
            "the logs are too thin where the rule acts.": not self._overlap(name).sufficient,
            "the logs are too thin to judge the baseline.": against != LOGGED
            and not self._overlap(against).sufficient,
        }
        if (
            against != LOGGED
        ):  # a gain comes only from the rows on which the two differ, and that followed one
            apart = (
                np.abs(self._weighed[name].ratio - self._weighed[against].ratio)
                * self.scores.sample.trial.weight
            )
            few = bool(
                apart.any() or self._differs(self._choices[name], self._choices[against]).any()
            )
            doubts["too few logged rows tell the two apart."] = (
                few and apart.sum() ** 2 <= LEAST_EFFECTIVE * (apart @ apart)
            )
        return [text for text, holds in doubts.items() if holds]

    def _diagnostics(self, main: Any, against: Any) -> tuple[Diagnostic, ...]:
        found = [*self.notes, *self.held.diagnostics, *self.scores.logs.diagnostics]
        for name, lead in ((main, ""), (against, f"For {self._words(against)}: ")):
            if name != LOGGED and not self._overlap(name).sufficient:
                found.append(Diagnostic("unsupported", lead + self._overlap(name).headline))
        if tamed := self._terms(main).tamed:
            message = (
                f"The estimator cut the weights of {count(tamed, 'row')}, and the "
                "interval is widened for that."
            )
            found.append(Diagnostic("clipped", message))
        return tuple(dict.fromkeys(found))

    def _table(self, against: Any) -> pd.DataFrame:
        rows = {}
        for name in (*self._choices, LOGGED):
            gain = self._gain(name, against)
            low, high = gain.interval()
            low = -np.inf if self.basis == "in sample" and name in self.held.choices else low
            rows[name] = (0.0 + self._value(name).mean, gain.mean, low, high)
        table = pd.DataFrame(
            list(rows.values()),
            pd.Index(list(rows), name="rule", dtype=object),
            ["value", "gain", "gain_low", "gain_high"],
        )
        if self.claims is not None and against in self.claims.index:
            table["claimed"] = self.claims.loc[against] - self.claims.reindex(table.index)
        return table

    def _overlap(self, name: Any) -> Overlap:
        if name not in self._overlaps:
            self._overlaps[name] = overlap_of(
                self.scores.logs, self._choices[name], self._weighed[name].ratio
            )
        return self._overlaps[name]

    @cached_property
    def _overlaps(self) -> dict[Any, Overlap]:
        return {}

    def _limits(self, choice: Choice) -> pd.DataFrame:
        """Measure the limits, allowing for the sampling error of these rows and the rule's own."""
        if not self.constraints:
            return readings((), np.empty(0), None)
        table = np.broadcast_to(choice.table(), (choice.actions, len(self.scope.units)))
        found = readings(self.constraints, table, self.scope, strict=False)
        for index, constraint in enumerate(self.constraints):
            if found["kept"].iloc[index] is np.False_ and (limits := constraint.limits(self.scope)):
                uses = [(table * each.table(self.scope)).sum(axis=0) for each in limits]
                pairs = zip(uses, limits, strict=True)
                found.iloc[index, 2] = all(
                    u.sum() <= each.bound + 3.5 * u.std() * len(u) ** 0.5 for u, each in pairs
                )
        return found

    def _differs(self, one: Choice, other: Choice) -> np.ndarray:
        if (one.position is None and other.position is None) or self.scores.logs.continuous:
            return np.abs(one.table() - other.table()).sum(axis=0) / 2
        return 1 - one.chance_of(other)

    def _spread(self, main: Any, against: Any) -> float:
        """Return the spread of a participant's part in a trial that follows each rule half of the time."""
        differs = (
            1.0
            if against == LOGGED
            else np.mean(self._differs(self._choices[main], self._choices[against]))
        )
        return float(2 * np.sqrt(differs) * self.scores.residual.std())

    def _parts(self, main: Any, against: Any) -> GainParts | None:
        logs = self.scores.logs
        if logs.continuous or against == LOGGED or self.scores.estimator not in ("dr", "ipw"):
            return None
        one, other, inverse = self._weighed[main], self._weighed[against], logs.propensities.inverse
        return GainParts(
            logs.sample,
            other.modelled - one.modelled,
            (other.ratio - one.ratio) / inverse * one.residual,
            inverse,
        )

    def _ranking(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.held.priority is None:
            return None
        logs = self.scores.logs
        quo = read_choice(self.status_quo, logs.sample.units, logs.actions, logs.continuous)
        base, treated = (
            terms_of(self.scores, own)
            for own in self.scores.weigh([quo, Choice(quo.actions, self.held.targeted)])
        )
        return self.held.priority, base.paired - treated.paired

    def _words(self, name: Any) -> str:
        if name in self._labels:
            label = self._labels[name]
            return f"{f'{label:.3g}' if self.scores.logs.continuous else repr(label)} for everyone"
        return {"random": "the same shares at random", LOGGED: "the logged actions"}.get(
            name, "the baseline"
        )
