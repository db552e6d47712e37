"""Two questions of a rule: whether it beats the status quo, and whether it beats the best simple rule.

A rule that was learned from the logs is scored on the rows held out from it. Every other rule was learned
from no row, and is scored on all of them.

Rules are known here by their names, which label the rows of the result's table: "rule", or "bayes" and
"plug_in", for those that were learned; an action's label for the constant rule that gives it to everyone;
"random" for the rule's shares given out at random; "logged"; and "baseline" for a status quo that is a
policy. The simple rules are the constant ones and "random".
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.data.tables import sampling_weights
from bayesdecide.decision.results.base import Decision
from bayesdecide.evaluation.folds import HeldOut, lists_its_units
from bayesdecide.evaluation.limit_checks import (
    broken_limits,
    check_limits,
    limit_doubts,
    scaled_constraints,
)
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.evaluation.scoreboard import LOGGED, MANY_ROWS, ROUNDING, Scoreboard
from bayesdecide.evaluation.verdict import (
    IN_SAMPLE,
    EstimatedGain,
    OverSimpleRule,
    judge,
    judge_targeting,
    why_untested,
)
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count
from bayesdecide.offpolicy.estimators import terms_of
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.propensities import LEAST_ROWS
from bayesdecide.offpolicy.scores import Scores
from bayesdecide.policies.base import Policy
from bayesdecide.policies.limit_use import limit_table

# Only the best few constant rules are scored, since each costs a pass over the logs and a row of the table.
SHOWN_CONSTANTS = 6
_SHOWN_CONSTANTS_IN_LARGE_LOGS = 2
_RESERVED_NAMES = ("rule", "bayes", "plug_in", "random", LOGGED, "baseline")


@dataclass(frozen=True, eq=False, kw_only=True)
class LogsEvaluator:
    """Works out the evaluation of a policy from the doubly robust scores of all the logs.

    Attributes
    ----------
    held : HeldOut
        The rows that judge the learned rules, with those rules' choices.
    baseline
        As the user gave it, or None for the status quo.
    decision : Decision or None
        That which gave the policy. A decision leaves the choice of rule to the data, so a simpler one
        may be recommended.
    sole_action : label or None
        The action that a decision gives everyone, if it chose that from these very rows.
    claims : pandas.Series or None
        The risk that the decision claimed for each row of the table.
    clusters : {"known", "new"} or None
        Whom the held-out rows speak for.
    """

    scores: Scores
    held: HeldOut
    policy: Any
    baseline: Any
    basis: str
    notes: tuple[Diagnostic, ...]
    decision: Decision | None = None
    sole_action: Hashable | None = None
    claims: pd.Series | None = None
    clusters: str | None = None

    def evaluation(self) -> LogsEvaluation:
        """Estimate everything, and judge."""
        judged = self._judged_name
        board = self._board_of(judged)
        estimate = self._over_status_quo(judged)
        value = board.value(judged)
        return LogsEvaluation(
            value=value.mean,
            value_interval=value.interval(),
            gain=estimate.gain,
            interval=estimate.interval,
            baseline=self._status_quo if self.baseline is None else self.baseline,
            over_simple_rule=self._over_simple_rule(),
            basis=self.basis,
            clusters=self.clusters,
            estimator=self.scores.estimator,
            rows=len(board.scores.sample),
            support=board.overlap(judged),
            limits=self._limits(judged),
            diagnostics=self._diagnostics(),
            _verdict=judge(estimate),
            _judged=self._constant_rules.get(judged, self.policy),
            _held_rows=len(self.held.rows) if self._held_board is not self._board else None,
            _comparisons=self._n_comparisons(judged),
            _table=self._table(estimate),
            _policy=self.policy,
            _gains=board.contrast(judged, self._baseline_name),
            _rule_gains=self._held_board.contrast(self._rule_name, self._baseline_name),
            _ranking=self._ranking(),
            _parts=board.parts(judged, self._baseline_name),
        )

    @cached_property
    def _judged_name(self) -> Hashable:
        """The name of what the verdict is about: the rule, or an action for everyone that serves as well."""
        if self.decision is None:
            return self._rule_name
        chosen = self._rule_name if self.sole_action is None else _row_name(self.sole_action)
        if chosen != self._rule_name and self._is_deployable(chosen):
            return chosen
        best = self._best_covered(
            [name for name in self._simple_names if name in self._constant_rules]
        )
        if best is None or not self._is_deployable(best):
            return chosen
        targeting_pays = self._estimate(self._rule_name, best).advice == "deploy"
        keeps_rule = chosen == self._rule_name and targeting_pays and self._is_deployable(chosen)
        return chosen if keeps_rule else best

    def _is_deployable(self, name: Hashable) -> bool:
        return self._over_status_quo(name).advice == "deploy"

    def _over_status_quo(self, name: Hashable) -> EstimatedGain:
        return self._estimate(name, self._baseline_name, self._n_comparisons(name))

    def _n_comparisons(self, name: Hashable) -> int:
        """Return the Bonferroni factor of a candidate for the verdict.

        An action for everyone was picked by these rows from all the others. Where either the rule or
        such an action could be deployed, the two also share the chance of a false "deploy".
        """
        has_alternative = any(
            simple in self._constant_rules and simple != self._baseline_name
            for simple in self._simple_names
        )
        could_be_replaced = self.decision is not None and self.sole_action is None
        n_candidates = 2 if could_be_replaced and has_alternative else 1
        if name not in self._constant_rules:
            return n_candidates
        n_other_actions = len(self.scores.logs.actions)
        if self._baseline_name in self._constant_rules:
            n_other_actions -= 1
        return n_candidates * n_other_actions

    def _over_simple_rule(self) -> OverSimpleRule:
        best = self._best_covered(self._simple_names)
        if best is None:
            best = "random"
        estimate = self._estimate(self._rule_name, best)
        if self._ignores_features and self._decision_targets:
            untested = why_untested(self.basis, "treating all units alike")
            estimate = replace(estimate, untested=untested)
        if self._ignores_features and estimate.gain > 0:  # it is then the best simple rule itself
            return self._over_itself(estimate)
        # Picking the best comparator counts against the rule, so only a rejection must allow for it.
        n_comparators = len(self.scores.logs.actions)
        _, high = self._held_board.gain(self._rule_name, best).interval(n_comparators)
        estimate = replace(estimate, interval=(estimate.interval[0], high))
        return judge_targeting(estimate, simple_rule=self._constant_rules.get(best, best))

    @property
    def _ignores_features(self) -> bool:
        """Whether the rule gives every row the same action, or the same probabilities."""
        if self.sole_action is not None:
            return True
        choice = self.held.choices[self._rule_name]
        by_row = choice.table() if choice.position is None else choice.position
        return bool(np.ptp(by_row, axis=-1).max() < ROUNDING)

    def _over_itself(self, estimate: EstimatedGain) -> OverSimpleRule:
        """Report that a rule which ignores the features gains nothing over the simple rule that it is."""
        action = self._common_action()
        if action is None:
            simple_rule: Hashable = "random"
            words = self._words("random")
        else:
            simple_rule = action
            words = self._for_everyone(action)
        no_gain = replace(estimate, against=words, gain=0.0, interval=(0.0, 0.0))
        return judge_targeting(no_gain, simple_rule=simple_rule)

    def _common_action(self) -> Hashable | None:
        """Return the action of a rule that ignores the features, or None if it is a lottery."""
        if self.sole_action is not None:
            return self.sole_action
        if np.isscalar(self.policy):
            return self.policy
        logs = self.scores.logs
        shares = self._shares
        if logs.continuous:
            return float(shares @ np.array(logs.actions))
        return logs.actions[shares.argmax()] if shares.max() > 1 - ROUNDING else None

    def _estimate(self, name: Hashable, against: Hashable, comparisons: int = 1) -> EstimatedGain:
        """Estimate one rule's gain over another, with all that stands against it."""
        board = self._board_of(name)
        limits = self._limits(name)
        doubts = [IN_SAMPLE] if self._is_in_sample(name) else []
        doubts += limit_doubts(self._constraints, limits)
        doubts += board.doubts(name, against)
        return EstimatedGain(
            subject=self._words(name),
            against=self._words(against),
            gain=board.gain(name, against).mean,
            interval=self._interval(name, against, comparisons),
            broken=broken_limits(limits),
            doubts=doubts,
            untested=self._why_untested(name, against),
            spread=board.spread(name, against),
        )

    def _why_untested(self, name: Hashable, against: Hashable) -> str | None:
        """Say so if the choices that stand for a decision are those of another rule, and its own are not."""
        if self.decision is None or name != self._rule_name:
            return None
        if not self._held_board.act_alike(name, against) or self._decision_acts_like(against):
            return None
        return why_untested(self.basis, self._words(against))

    def _decision_acts_like(self, name: Hashable) -> bool:
        """Tell whether the decision itself, and not its reruns, makes the choices of another rule."""
        assert self.decision is not None
        logs = self.scores.logs
        if name in self._simple_choices:
            shares = self._simple_choices[name].table()[:, 0]
            if logs.continuous:
                return np.allclose(self.decision.actions, shares @ np.array(logs.actions))
            probabilities = self.decision.probabilities.reindex(columns=logs.actions, fill_value=0)
            return np.allclose(probabilities, shares)
        if self.basis != "successive folds":  # its own choices were scored
            return True
        if name == LOGGED or logs.continuous or lists_its_units(self.policy):
            return False
        final = read_choice(self.policy, self._held_logs.sample.units, logs.actions)
        return np.allclose(final.table(), self._held_board.choices[name].table())

    @property
    def _decision_targets(self) -> bool:
        """Whether there is a decision, and it treats its own units differently from each other."""
        if self.decision is None:
            return False
        return bool(np.ptp(self.decision.probabilities.to_numpy(), axis=0).max() > ROUNDING)

    def _interval(
        self, name: Hashable, against: Hashable, comparisons: int = 1
    ) -> tuple[float, float]:
        low, high = self._board_of(name).gain(name, against).interval(comparisons)
        if self._is_in_sample(name):
            low = -np.inf
        return low, high

    def _is_in_sample(self, name: Hashable) -> bool:
        return self.basis == "in sample" and name in self.held.choices

    @property
    def _rule_name(self) -> str:
        """The name of the rule that was passed or decided on."""
        return next(iter(self.held.choices))

    @cached_property
    def _policy_baseline(self) -> Hashable:
        """The policy's baseline, if it has one that the logs have too."""
        logs = self.scores.logs
        baseline = self.policy.baseline if isinstance(self.policy, Policy) else None
        return baseline if logs.continuous or baseline in logs.actions else None

    @cached_property
    def _status_quo(self) -> Hashable:
        """The action that is the status quo: as given, or the policy's own, or else the cheapest."""
        if np.isscalar(self.baseline) and not self._is_logged(self.baseline):
            return self.baseline
        return (
            self.scores.loss.baseline(None)
            if self._policy_baseline is None
            else self._policy_baseline
        )

    @cached_property
    def _baseline_name(self) -> Hashable:
        """The name of the rule that gains are measured against."""
        if self._is_logged(self.baseline):
            return LOGGED
        if self.baseline is None or np.isscalar(self.baseline):
            return _row_name(self._status_quo)
        return "baseline"

    def _is_logged(self, baseline: Any) -> bool:
        """Tell whether a baseline asks for the logged actions, and is not an action of that name."""
        is_the_word = isinstance(baseline, str) and baseline == LOGGED
        return is_the_word and LOGGED not in self.scores.logs.actions

    @cached_property
    def _constant_rules(self) -> dict[Any, Any]:
        """The constant rules that are scored, from their rows' names to their actions."""
        logs = self.scores.logs
        ranked = [logs.actions[index] for index in np.argsort(self.scores.constants, kind="stable")]
        if logs.continuous:
            ranked = ranked[:1]
        else:  # an arm with a few lucky rows is no comparator
            sizes = dict(zip(logs.actions, logs.sample.trial.counts, strict=True))
            ranked.sort(key=lambda action: bool(sizes[action] < LEAST_ROWS))
        is_large = len(logs.sample) >= MANY_ROWS
        shown = ranked[: _SHOWN_CONSTANTS_IN_LARGE_LOGS if is_large else SHOWN_CONSTANTS]
        named = [action for action in (self._status_quo, self.sole_action) if action is not None]
        return {_row_name(action): action for action in [*shown, *named]}

    @cached_property
    def _simple_names(self) -> list[Hashable]:
        """The simple rules that keep the limits, best first."""
        # Without limits, a mix of constant rules never beats the best of them.
        names = (
            [*self._constant_rules, "random"] if self._constraints else list(self._constant_rules)
        )
        allowed = [name for name in names if not broken_limits(self._limits(name))]
        return sorted(allowed, key=lambda name: -self._board.gain(name, self._baseline_name).mean)

    def _best_covered(self, names: list[Hashable]) -> Hashable:
        """Return the first of some rules that the logs cover, or else the first, or else None."""
        covered = (name for name in names if self._board.overlap(name).sufficient)
        return next(covered, names[0] if names else None)

    def _board_of(self, name: Hashable) -> Scoreboard:
        return self._held_board if name in self.held.choices else self._board

    @cached_property
    def _board(self) -> Scoreboard:
        """The rules on all the logs."""
        logs = self.scores.logs
        learned = self.held.choices if len(self.held.rows) == len(logs.sample) else {}
        return Scoreboard(self.scores, learned | self._unlearned_choices(logs))

    @cached_property
    def _held_board(self) -> Scoreboard:
        """The rules on the held-out rows."""
        if len(self.held.rows) == len(self.scores.sample):
            return self._board
        scores = Scores(self._held_logs, self.scores.loss.loss, self.scores.estimator)
        choices = self.held.choices | self._unlearned_choices(self._held_logs)
        return Scoreboard(scores, choices, wider=self._board)

    @cached_property
    def _held_logs(self) -> Logs:
        logs = self.scores.logs
        return logs if len(self.held.rows) == len(logs.sample) else logs.subset(self.held.rows)

    def _unlearned_choices(self, logs: Logs) -> dict[Any, Choice]:
        """Return the choices of the rules that no row's outcome helped to make."""
        rules = dict(self._constant_rules)
        if self._baseline_name == "baseline":
            rules["baseline"] = self.baseline
        choices = {
            name: read_choice(rule, logs.sample.units, logs.actions, logs.continuous)
            for name, rule in rules.items()
        }
        return choices | {"random": Choice(len(logs.actions), probabilities=self._shares[:, None])}

    @property
    def _shares(self) -> np.ndarray:
        """The share of the held-out rows to which the rule gives each action."""
        return self.held.choices[self._rule_name].shares(self._held_logs.sample.trial.weight)

    @cached_property
    def _constraints(self) -> tuple[Constraint, ...]:
        return scaled_constraints(self.policy, len(self.scores.sample.trial.table))

    def _limits(self, name: Hashable) -> pd.DataFrame:
        """Return a rule's use of each limit."""
        return self._limit_tables[name] if self._constraints else limit_table((), [])

    @cached_property
    def _limit_tables(self) -> dict[Any, pd.DataFrame]:
        """The limits on every row of the table, including those held back or without an outcome."""
        logs = self.scores.logs
        trial = self.scores.sample.trial
        weight = sampling_weights(trial.roles.weights, trial.table)
        population = replace(self.policy._population_of(trial.table, weight), actions=logs.actions)
        tables = {
            name: check_limits(self._constraints, choice, population)
            for name, choice in self._simple_choices.items()
        }
        return tables | {self._rule_name: self._limits_of_the_rule(population)}

    @property
    def _simple_choices(self) -> dict[Any, Choice]:
        """The choices of the simple rules, which are the same for any rows."""
        return {name: self._board.choices[name] for name in [*self._constant_rules, "random"]}

    def _limits_of_the_rule(self, population: Population) -> pd.DataFrame:
        logs = self.scores.logs
        choice = self.held.choices[self._rule_name]
        is_listed = lists_its_units(self.policy)
        if self.basis == "successive folds" or (self.decision is not None and is_listed):
            # Other rules stood in for it. What would be deployed is counted on its own units.
            return self.policy.limits.drop(columns="price")
        if is_listed:  # it may have no action for a row that was never scored
            rows = self._held_logs.sample.trial.rows
            population = self.policy._population_of(
                population.units.iloc[rows],
                population.weight[rows] / population.weight[rows].mean(),
            )
            constraints = scaled_constraints(self.policy, len(rows))
            return check_limits(constraints, choice, replace(population, actions=logs.actions))
        if len(self.held.rows) < len(population.units):
            choice = read_choice(self.policy, population.units, logs.actions, logs.continuous)
        return check_limits(self._constraints, choice, population)

    def _diagnostics(self) -> tuple[Diagnostic, ...]:
        board = self._board_of(self._judged_name)
        notes = [*self.notes, *self.held.diagnostics, *board.scores.logs.diagnostics]
        if self.baseline is None:
            notes += self.scores.loss.baseline_diagnostics(self._policy_baseline)
        prefixes = [
            (self._judged_name, ""),
            (self._baseline_name, f"For {self._words(self._baseline_name)}: "),
        ]
        for name, prefix in prefixes:
            if name != LOGGED and not board.overlap(name).sufficient:
                notes.append(Diagnostic("unsupported", prefix + board.overlap(name).headline))
        if self.scores.estimator in ("switch", "shrinkage"):
            n_cut = board.terms(self._judged_name).n_reduced
            if n_cut:
                message = (
                    f"The estimator cut the weights of {count(n_cut, 'row')}, and the "
                    "interval is widened for that."
                )
                notes.append(Diagnostic("clipped", message))
        return tuple(dict.fromkeys(notes))

    def _table(self, estimate: EstimatedGain) -> pd.DataFrame:
        names = list(dict.fromkeys([*self.held.choices, "random", *self._board.choices, LOGGED]))
        rows = []
        for name in names:
            board = self._board_of(name)
            ends = (
                estimate.interval
                if name == self._judged_name
                else self._interval(name, self._baseline_name)
            )
            rows.append((board.mean_value(name), board.gain(name, self._baseline_name).mean, *ends))
        index = pd.Index(names, name="rule", dtype=object)
        table = pd.DataFrame(rows, index, ["value", "gain", "gain_low", "gain_high"])
        if self.claims is not None and self._baseline_name in self.claims.index:
            table["claimed"] = self.claims.loc[self._baseline_name] - self.claims.reindex(
                table.index
            )
        return table

    def _ranking(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return each held-out row's predicted gain from being treated, and its scored one."""
        if self.held.priority is None:
            return None
        scores = self._held_board.scores
        logs = self._held_logs
        untreated = self._status_quo if self._policy_baseline is None else self._policy_baseline
        choices = [
            read_choice(untreated, logs.sample.units, logs.actions, logs.continuous),
            Choice(len(logs.actions), self.held.targeted),
        ]
        if_untreated, if_treated = (
            terms_of(scores, parts).paired for parts in scores.weigh(choices)
        )
        return self.held.priority, if_untreated - if_treated

    def _words(self, name: Hashable) -> str:
        """Describe a rule for a sentence."""
        if name == self._rule_name and np.isscalar(self.policy):
            return self._for_everyone(self.policy)
        if name in self._constant_rules:
            return self._for_everyone(self._constant_rules[name])
        others: dict[Hashable, str] = {
            "random": "the same shares at random",
            LOGGED: "the logged actions",
            "baseline": "the baseline",
        }
        return others.get(name, "the rule")

    def _for_everyone(self, action: Hashable) -> str:
        label = f"{action:.3g}" if self.scores.logs.continuous else repr(action)
        return f"{label} for everyone"


def _row_name(action: Hashable) -> Hashable:
    """Name an action's row in the table, apart from the rows that have names of their own."""
    return f"always {action}" if action in _RESERVED_NAMES else action
