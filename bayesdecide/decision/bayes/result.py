"""A decision: what to do for each unit, and what that is expected to gain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.criteria.standard import Criterion
from bayesdecide.data.labels import labelled
from bayesdecide.decision.bayes.caution import caution_diagnostic, is_restricted
from bayesdecide.decision.bayes.problem import Problem
from bayesdecide.decision.bayes.regret import BY_CRITERION, LINEAR, OPINION, regret_table
from bayesdecide.decision.bayes.stability import DRAWS, MOST_UNITS, Stability
from bayesdecide.decision.bayes.summary import PosteriorSummary, levels_of
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, as_probabilities, evenly
from bayesdecide.evidence.base import Evidence
from bayesdecide.evidence.objectives import Tail
from bayesdecide.losses.base import Loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, number, percent
from bayesdecide.policies.base import Policy
from bayesdecide.policies.limit_use import limit_lines

_PATIENCE = 3.0  # seconds that printing may spend on the stability


@dataclass(frozen=True, eq=False, repr=False)
class Decision(Shown):
    """The result of `decide`. Risks and gains are means per unit, in the loss's units.

    Attributes
    ----------
    policy : Policy
        The rule, which applies to new units through ``predict``.
    plug_in : str or None
        What the plug-in rule is.
    cost_of_caution : float
        How much more `gain` the posterior expects with ``extrapolate=True``, under the same rule
        class, limits and criterion. It is zero where support closes no action.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(trial, outcome="earnings", action="arm", features=["age"], progress=False)
    >>> decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={"training": 1500}))
    >>> decision.cost_of_caution  # a randomised trial supports both actions for everyone
    0.0
    """

    policy: Policy
    plug_in: str | None
    cost_of_caution: float
    _problem: Problem
    _tally: PosteriorSummary
    _findings: tuple[Diagnostic, ...]
    _lottery: np.ndarray | None = None
    _judge: Tail | None = None

    @property
    def baseline(self) -> Any:
        """The status quo, which gains are measured against and ties go to."""
        return self._problem.request.baseline

    @property
    def evidence(self) -> Evidence:
        """The posterior or the draws that were decided from."""
        return self._problem.evidence

    @property
    def loss(self) -> Loss:
        """The loss that was minimised."""
        return self._problem.request.loss

    @property
    def units(self) -> pd.DataFrame:
        """The table that was decided for."""
        return self._problem.loss.units

    @property
    def actions(self) -> pd.Series:
        """Each unit's Bayes action, as the user's labels on the units' index."""
        return self._problem.label(self._tally.choices["bayes"], self._tally.dose)

    @property
    def criterion(self) -> Criterion:
        """What was minimised."""
        return self._problem.request.criterion

    @property
    def probabilities(self) -> pd.DataFrame:
        """Each unit's chance of each action. If it is randomised, `actions` is one draw of the lot."""
        labels = pd.Index(self.evidence.actions, name="action")
        return pd.DataFrame(self._outlook_and_choice()[1].T, self.units.index, labels, copy=True)

    @property
    def counts(self) -> pd.Series:
        """How many units get each action, or have their dose nearest to each point of the grid."""
        labels = pd.Index(self.evidence.actions, name="action")
        return pd.Series(np.bincount(self._tally.choices["bayes"], minlength=len(labels)), labels)

    @property
    def risk(self) -> xr.DataArray:
        """The (unit, action) conditional risk."""
        return self._by_unit_and_action(self._tally.risk, "risk")

    @property
    def chance_best(self) -> xr.DataArray | None:
        """The (unit, action) chance of least expected loss; None for doses and predictive draws."""
        known = (
            self.evidence.knows_parameters
            and self.evidence.is_distribution
            and not self.evidence.continuous
        )
        return self._by_unit_and_action(self._tally.chance_best, "chance_best") if known else None

    @property
    def gain(self) -> float:
        """The expected gain over giving everyone the baseline."""
        return float(self._gains.mean())

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `gain`, or its range over scenarios; None for predictive draws."""
        low, high = np.quantile(self._gains, levels_of(self.evidence))
        return (float(low), float(high)) if self.evidence.knows_parameters else None

    @property
    def regret(self) -> pd.DataFrame:
        """A row per rule: its risk, its regret and its excess over the Bayes rule."""
        return self._regret.copy()

    @property
    def limits(self) -> pd.DataFrame:
        """A row per constraint, with its use and its price. See `Policy.limits`."""
        return self.policy.limits

    @property
    def cost_of_simplicity(self) -> float | None:
        """What a readable rule loses per unit against the unrestricted one within the same limits."""
        if "unrestricted" not in self._tally.choices:
            return None
        if self._judge is not None:
            return max(
                0.0,
                float(
                    self._regret["criterion"].iloc[0]
                    - self._regret.loc["unrestricted", "criterion"]
                ),
            )
        return max(0.0, -float(self._regret.loc["unrestricted", "excess"]))

    @cached_property
    def stability(self) -> Stability | None:
        """How the actions hold up if the search is rerun for single draws; None for predictive draws."""
        known = self.evidence.knows_parameters
        return Stability.of(self._problem, self._tally.choices["bayes"]) if known else None

    @property
    def rule_notes(self) -> list[str]:
        """What there is to say of a rule class and limits: the status, their use, and what they cost."""
        search_problem, cost = self._problem.search_problem, self.cost_of_simplicity
        if search_problem is None:
            return []
        notes = [self.policy.standing, *limit_lines(self.limits)]
        if cost is not None:
            within = " within the limits" if search_problem.constraints else ""
            notes.append(f"Choosing unit by unit{within} would gain {number(cost)} more per unit.")
        quick = DRAWS * search_problem.seconds * min(1, MOST_UNITS / len(self.units)) < _PATIENCE
        if (
            quick
            and self.policy.status == "optimal"
            and self._judge is None
            and self._lottery is None
            and self.stability
        ):
            notes.append(str(self.stability))
        return notes

    @property
    def regret_note(self) -> str:
        """What the regret table does and does not show."""
        parts = [
            OPINION if self._judge is None else BY_CRITERION,
            LINEAR
            if self._problem.is_linear and self._judge is None and self._lottery is None
            else "",
            self.plug_in and f"The plug-in is {self.plug_in}.",
        ]
        return " ".join(part for part in parts if part)

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Findings about the data, the sampling and these units."""
        problem, found = self._problem, [*self.evidence.diagnostics, *self._findings]
        if any(note.code == "not_converged" for note in found) and self._tally.chains_differ.any():
            differ = count(int(self._tally.chains_differ.sum()), "unit")
            message = f"The chains disagree on the action for {differ}, marked as close calls."
            found.append(Diagnostic("chains_differ", message))
        chosen, unit = self._tally.choices["bayes"], np.arange(len(problem.encoded))
        for gap in problem.gaps:
            if gap.actions is None or problem.request.extrapolate:
                handling = "The action rests on the model's extrapolation."
            elif used := int(
                (gap.actions[chosen] & gap.units & ~problem.allowed[chosen, unit]).sum()
            ):
                handling = (
                    f"No rule of this class avoids that for all, and {used:,} of them get it."
                )
            else:
                handling = "It is not chosen there while another action is supported."
            message = f"{count(int(gap.units.sum()), 'unit')}: {gap.description}. {handling}"
            found.append(Diagnostic("unsupported", message))
        if is_restricted(problem):
            found.append(caution_diagnostic(self.cost_of_caution))
        return tuple(found)

    @property
    def headline(self) -> str:
        """The gain in a sentence or two, which claims no more than the posterior shows."""
        if self._judge is None:
            return self._gain_in_words
        values = self._regret["criterion"]
        baseline = values.iloc[len(self._tally.choices) + 1 + self._problem.baseline]
        return (
            f"The {self.criterion.measure} is {number(values.iloc[0])} per unit, against "
            f"{number(baseline)} for the "
            f"baseline and {number(values.loc['expected_loss'])} for the rule of least mean loss. "
            f"{self._gain_in_words}"
        )

    @property
    def _gain_in_words(self) -> str:
        if not self.evidence.is_distribution:
            least, most = number(self._gains.min()), number(self._gains.max())
            return (
                f"Over the scenarios, the gain over {self.baseline!r} runs from {least} to {most}."
            )
        if (self.actions == self.baseline).all() and self._lottery is None:
            if not self._problem.plain:
                return f"No rule that was searched is expected to beat the baseline, {self.baseline!r}."
            return f"No unit is expected to do better than under the baseline, {self.baseline!r}."
        gain = f"{number(self.gain)} per unit over {self.baseline!r} for everyone"
        if self.interval is None:
            return f"The draws imply an expected gain of {gain}."
        low, high = self.interval
        interval = f"95% interval {number(low)} to {number(high)}"
        if low > 0:
            return f"The model expects a gain of {gain} ({interval})."
        return f"No gain is established: the estimate is {gain} ({interval})."

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit.

        The columns are ``action``; ``gain`` over the baseline with its 95% interval ``gain_low``
        and ``gain_high``; ``chance_best``; ``close_call``, where Monte Carlo error could change
        the action; and ``supported``, with the reason in ``support_note`` where it is false.
        """
        tally, problem = self._tally, self._problem
        chosen = tally.choices["bayes"]
        unit = np.arange(len(chosen))
        columns = {"gain": tally.risk[problem.baseline] - tally.own_risk}
        if problem.evidence.knows_parameters:
            columns["gain_low"], columns["gain_high"] = tally.gain_interval
        if self.chance_best is not None:
            columns["chance_best"] = tally.chance_best[chosen, unit]
        reason = np.zeros(len(chosen), np.int32)
        for code, gap in reversed(list(enumerate(problem.gaps, 1))):
            reason[gap.units] = code
        notes = np.array(["", *(gap.description for gap in problem.gaps)], dtype=object)
        return self.actions.to_frame().assign(
            **columns,
            close_call=tally.close_call.copy(),
            supported=reason == 0,
            support_note=notes[reason],
        )

    def __repr__(self) -> str:
        counts, units = self.counts, len(self._problem.encoded)
        shown = self._regret if len(counts) <= 8 else self._regret.iloc[: -len(counts)]
        shown = shown[
            shown.columns.intersection(
                ["risk", "regret", "excess", "share_differs", "feasible", "criterion"]
            )
        ]
        formats = dict.fromkeys(shown.columns, number) | {
            "share_differs": percent,
            "feasible": lambda kept: "yes" if kept else "no",
        }
        given = counts if len(counts) <= 8 else counts[counts > 0].nlargest(8)
        allocation = [
            f"  {action!r}{' (baseline)' if action == self.baseline else ''}: {n:,} ({percent(n / units)})"
            for action, n in zip(given.index.tolist(), given, strict=True)
        ]
        if self.evidence.continuous:
            low, middle, high = map(number, self.actions.quantile([0.05, 0.5, 0.95]))
            allocation = [f"  median dose {middle}; 90% of doses from {low} to {high}"]
        lines = [
            f"Decision for {count(units, 'unit')} under {self.loss!r}",
            *allocation,
            *(
                [str(self.policy)]
                if self.cost_of_simplicity is not None or self._lottery is not None
                else []
            ),
            self.headline,
            *self.rule_notes,
            f"Close calls: {int(self._tally.close_call.sum()):,}.",
            "",
            shown.rename_axis(None).to_string(formatters=formats),
            self.regret_note,
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    def _outlook_and_choice(self, rule: str = "bayes") -> tuple[WeightedRisk, np.ndarray]:
        """Return the risks and one rule's choice, in the form that studies work with."""
        weighted_risk = WeightedRisk(self._tally.risk, (evenly(self._problem),))
        if rule == "bayes" and self._lottery is not None:
            return weighted_risk, self._lottery
        return weighted_risk, as_probabilities(self._tally.choices[rule], len(weighted_risk.risk))

    @cached_property
    def _regret(self) -> pd.DataFrame:
        return regret_table(self._problem, self._tally, self._lottery, self._judge)

    @property
    def _gains(self) -> np.ndarray:
        row = len(self._tally.choices) + self._problem.baseline
        return self._tally.excess[row] / len(self._problem.encoded)

    def _by_unit_and_action(self, values: np.ndarray, name: str) -> xr.DataArray:
        return labelled(values.T.copy(), self.units.index, self.evidence.actions, name)
