"""A decision from draws: each unit's Bayes action, and what the posterior expects of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.data.labels import labelled
from bayesdecide.decision.bayes.caution import caution_diagnostic, is_restricted
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.regret import BY_CRITERION, LINEAR, OPINION, regret_table
from bayesdecide.decision.bayes.stability import DRAWS, MOST_UNITS, Stability
from bayesdecide.decision.bayes.summary import PosteriorSummary, levels_of
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, as_probabilities, evenly
from bayesdecide.decision.results.base import Decision
from bayesdecide.evidence.base import Evidence
from bayesdecide.evidence.objectives import Tail
from bayesdecide.identification.support import LackOfOverlap
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number, percent
from bayesdecide.policies.limit_use import limit_lines

_SECONDS_FOR_STABILITY = 3.0  # that printing may spend on it
_MOST_ACTIONS_PRINTED = 8
_COLUMNS_PRINTED = ["risk", "regret", "excess", "share_differs", "feasible", "criterion"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BayesDecision(Decision):
    """The `Decision` from a posterior, from draws or from scenarios.

    Attributes
    ----------
    problem : BayesProblem
        The units' losses under each draw, from which studies decide again.
    summary : PosteriorSummary
        What one pass over those draws found, for the chosen rule and its comparators.
    """

    cost_of_caution: float = 0.0
    problem: BayesProblem
    summary: PosteriorSummary
    _findings: tuple[Diagnostic, ...]
    _lottery: np.ndarray | None = None  # (action, unit) probabilities, if it is randomised
    _adversary: Tail | None = None  # if the criterion is other than the expected loss

    @property
    def evidence(self) -> Evidence:
        return self.problem.evidence

    @property
    def units(self) -> pd.DataFrame:
        return self.problem.loss.units

    @property
    def actions(self) -> pd.Series:
        return self.problem.label(self._chosen, self.summary.dose)

    @property
    def probabilities(self) -> pd.DataFrame:
        return self._by_action(self.choice_of("bayes"))

    @property
    def risk(self) -> xr.DataArray:
        return self._by_unit_and_action(self.summary.risk, "risk")

    @property
    def chance_best(self) -> xr.DataArray | None:
        evidence = self.evidence
        if evidence.continuous or not (evidence.knows_parameters and evidence.is_distribution):
            return None
        return self._by_unit_and_action(self.summary.chance_best, "chance_best")

    @property
    def gain_draws(self) -> np.ndarray:
        """The gain under each draw."""
        baseline_row = len(self.summary.choices) + self.problem.baseline
        return self.summary.excess[baseline_row] / len(self.units)

    @property
    def gain(self) -> float:
        return float(self.gain_draws.mean())

    @property
    def interval(self) -> tuple[float, float] | None:
        if not self.evidence.knows_parameters:
            return None
        low, high = np.quantile(self.gain_draws, levels_of(self.evidence))
        return float(low), float(high)

    @property
    def regret(self) -> pd.DataFrame:
        return self._regret.copy()

    @property
    def cost_of_simplicity(self) -> float | None:
        if "unrestricted" not in self.summary.choices:
            return None
        if self._adversary is None:
            return max(0.0, -float(self._regret.loc["unrestricted", "excess"]))
        values = self._regret["criterion"]
        return max(0.0, float(values.iloc[0] - values.loc["unrestricted"]))

    @cached_property
    def stability(self) -> Stability | None:
        return Stability.of(self.problem, self._chosen) if self.evidence.knows_parameters else None

    @property
    def weighted_risk(self) -> WeightedRisk:
        """The risks, in the form that studies reweight."""
        return WeightedRisk(self.summary.risk, (evenly(self.problem),))

    def choice_of(self, rule: str) -> np.ndarray:
        """Return the (action, unit) probabilities of "bayes", or of a comparator."""
        if rule == "bayes" and self._lottery is not None:
            return self._lottery
        return as_probabilities(self.summary.choices[rule], len(self.summary.risk))

    def value_of(self, other: Decision) -> float:
        return self.weighted_risk.value(self._choice_of(other))

    @property
    def rule_notes(self) -> list[str]:
        """What there is to say of a rule class and limits: the status, their use, and what they cost."""
        search_problem = self.problem.search_problem
        if search_problem is None:
            return []
        notes = [self.policy.status_in_words, *limit_lines(self.limits)]
        if self.cost_of_simplicity is not None:
            within = " within the limits" if search_problem.constraints else ""
            cost = number(self.cost_of_simplicity)
            notes.append(f"Choosing unit by unit{within} would gain {cost} more per unit.")
        seconds = DRAWS * search_problem.seconds * min(1, MOST_UNITS / len(self.units))
        is_settled = self.policy.status == "optimal" and self._is_plain_bayes
        if is_settled and seconds < _SECONDS_FOR_STABILITY and self.stability:
            notes.append(str(self.stability))
        return notes

    @property
    def regret_note(self) -> str:
        """What the regret table does and does not show."""
        sentences = [OPINION if self._adversary is None else BY_CRITERION]
        if self.problem.is_linear and self._is_plain_bayes:
            sentences.append(LINEAR)
        if self.plug_in:
            sentences.append(f"The plug-in is {self.plug_in}.")
        return " ".join(sentences)

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        notes = [*self.evidence.diagnostics, *self._findings]
        n_disputed = int(self.summary.chains_differ.sum())
        if n_disputed and any(note.code == "not_converged" for note in notes):
            disputed = count(n_disputed, "unit")
            message = f"The chains disagree on the action for {disputed}, marked as close calls."
            notes.append(Diagnostic("chains_differ", message))
        notes += map(self._overlap_diagnostic, self.problem.lacks_of_overlap)
        if is_restricted(self.problem):
            notes.append(caution_diagnostic(self.cost_of_caution))
        return tuple(notes)

    @property
    def headline(self) -> str:
        if self._adversary is None:
            return self._gain_in_words
        values = self._regret["criterion"]
        # The rows of single actions follow the comparators and the row "random".
        of_baseline = values.iloc[len(self.summary.choices) + 1 + self.problem.baseline]
        return (
            f"The {self.criterion.measure} is {number(values.iloc[0])} per unit, against "
            f"{number(of_baseline)} for the baseline and {number(values.loc['expected_loss'])} for "
            f"the rule of least mean loss. {self._gain_in_words}"
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit.

        The columns are ``action``; ``gain`` over the baseline with its 95% interval ``gain_low``
        and ``gain_high``; ``chance_best``; ``close_call``, where Monte Carlo error could change
        the action; and ``supported``, with the reason in ``support_note`` where it is false.
        """
        summary = self.summary
        columns = {"gain": summary.risk[self.problem.baseline] - summary.chosen_risk}
        if self.evidence.knows_parameters:
            columns["gain_low"], columns["gain_high"] = summary.gain_interval
        if self.chance_best is not None:
            columns["chance_best"] = summary.chance_best[self._chosen, np.arange(len(self.units))]
        reasons = np.array(
            ["", *(lack.description for lack in self.problem.lacks_of_overlap)], dtype=object
        )
        reason = np.zeros(len(self.units), np.int32)
        # Backward, so that a unit with several reasons gets the first.
        for code, lack in reversed(list(enumerate(self.problem.lacks_of_overlap, start=1))):
            reason[lack.units] = code
        return self.actions.to_frame().assign(
            **columns,
            close_call=summary.close_call.copy(),
            supported=reason == 0,
            support_note=reasons[reason],
        )

    def __repr__(self) -> str:
        lines = [f"Decision for {count(len(self.units), 'unit')} under {self.loss!r}"]
        lines += self._allocation_lines()
        if self.cost_of_simplicity is not None or self._lottery is not None:
            lines.append(str(self.policy))
        lines += [
            self.headline,
            *self.rule_notes,
            f"Close calls: {int(self.summary.close_call.sum()):,}.",
            "",
            self._regret_as_text(),
            self.regret_note,
        ]
        return self._with_diagnostics(lines)

    @property
    def _chosen(self) -> np.ndarray:
        return self.summary.choices["bayes"]

    @property
    def _is_plain_bayes(self) -> bool:
        """Whether the expected loss was minimised, and not by lot."""
        return self._adversary is None and self._lottery is None

    @cached_property
    def _regret(self) -> pd.DataFrame:
        return regret_table(self.problem, self.summary, self._lottery, self._adversary)

    @property
    def _gain_in_words(self) -> str:
        baseline = repr(self.baseline)
        if not self.evidence.is_distribution:
            least = number(self.gain_draws.min())
            most = number(self.gain_draws.max())
            return f"Over the scenarios, the gain over {baseline} runs from {least} to {most}."
        if (self.actions == self.baseline).all() and self._lottery is None:
            if self.problem.is_separable:
                return f"No unit is expected to do better than under the baseline, {baseline}."
            return f"No rule that was searched is expected to beat the baseline, {baseline}."
        gain = f"{number(self.gain)} per unit over {baseline} for everyone"
        if self.interval is None:
            return f"The draws imply an expected gain of {gain}."
        low, high = self.interval
        interval = f"95% interval {number(low)} to {number(high)}"
        if low > 0:
            return f"The model expects a gain of {gain} ({interval})."
        return f"No gain is established: the estimate is {gain} ({interval})."

    def _overlap_diagnostic(self, lack: LackOfOverlap) -> Diagnostic:
        if lack.actions is None or self.spec.extrapolate:
            handling = "The action rests on the model's extrapolation."
        else:
            is_allowed = self.problem.allowed[self._chosen, np.arange(len(self.units))]
            n_unsupported = int((lack.actions[self._chosen] & lack.units & ~is_allowed).sum())
            if n_unsupported:
                handling = f"No rule of this class avoids that for all, and {n_unsupported:,} of them get it."
            else:
                handling = "It is not chosen there while another action is supported."
        affected = count(int(lack.units.sum()), "unit")
        return Diagnostic("unsupported", f"{affected}: {lack.description}. {handling}")

    def _allocation_lines(self) -> list[str]:
        if self.evidence.continuous:
            low, median, high = map(number, self.actions.quantile([0.05, 0.5, 0.95]))
            return [f"  median dose {median}; 90% of doses from {low} to {high}"]
        counts = self.counts
        if len(counts) > _MOST_ACTIONS_PRINTED:
            counts = counts[counts > 0].nlargest(_MOST_ACTIONS_PRINTED)
        return self._count_lines(counts)

    def _regret_as_text(self) -> str:
        table = self._regret[self._regret.columns.intersection(_COLUMNS_PRINTED)]
        n_actions = len(self.evidence.actions)
        if n_actions > _MOST_ACTIONS_PRINTED:
            table = table.iloc[:-n_actions]
        formats = dict.fromkeys(table.columns, number) | {
            "share_differs": percent,
            "feasible": lambda kept: "yes" if kept else "no",
        }
        return table.rename_axis(None).to_string(formatters=formats)

    def _by_unit_and_action(self, values: np.ndarray, name: str) -> xr.DataArray:
        return labelled(values.T.copy(), self.units.index, self.evidence.actions, name)
