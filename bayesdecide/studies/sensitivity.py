"""The result of deciding again under other priors or other losses."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesdecide.data.features import encode
from bayesdecide.errors import InputError
from bayesdecide.identification.regions import where_mostly
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, listing, number, percent
from bayesdecide.studies.running import JobResult
from bayesdecide.studies.switches import TIPPING_SHARE, Original

_TOTALS = ("changed", "beyond_noise", "excess", "gain", "tipping_point")
_MOST_PRINTED = 10
_MOST_LISTED = 60  # names in an error


@dataclass(frozen=True, eq=False)
class Row:
    """One alternative: what it is, how it was worked out, and the outcome."""

    name: Hashable
    outcome: JobResult
    details: Mapping[str, object]


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(NotebookDisplay):
    """How a decision moves under each alternative. Risks are means per unit.

    Attributes
    ----------
    subject : str
        "prior" or "loss".
    """

    subject: str
    _original: Original
    _rows: Sequence[Row]

    def to_frame(self) -> pd.DataFrame:
        """Return a row per alternative.

        ``changed`` is the share of units that get another action, and ``beyond_noise`` the share
        for which that is more than Monte Carlo error. ``excess`` is what keeping the original
        decision would lose if the alternative were right, and ``gain`` what it would still gain over
        the baseline. ``tipping_point`` is the share of one's belief that the alternative needs before
        5% of units really switch; it is missing where all of it is not enough. ``who`` describes them.
        """
        return self._table.copy()

    @property
    def changed(self) -> pd.Series:
        """The share of units that get another action, by alternative."""
        return self.to_frame()["changed"]

    @property
    def excess(self) -> pd.Series:
        """The extra risk per unit of keeping the original decision, by alternative."""
        return self.to_frame()["excess"]

    @property
    def gain(self) -> float:
        """The decision's gain over the baseline under its own assumptions."""
        return self._original.gain

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The alternatives that failed, or whose refit did not converge."""
        notes = []
        for row in self._rows:
            if isinstance(row.outcome, str):
                notes.append(Diagnostic("failed", f"{row.name!r} failed. {row.outcome}"))
            elif not row.outcome.get("converged", True):
                message = f"The fit for {row.name!r} has not converged."
                notes.append(Diagnostic("not_converged", message))
            elif not row.outcome["feasible"]:
                message = f"Under {row.name!r} the decision breaks a limit, so its excess can be negative."
                notes.append(Diagnostic("infeasible", message))
        return tuple(notes)

    @property
    def headline(self) -> str:
        """The finding in a sentence or two."""
        table = self._table.dropna(subset="changed")
        if table.empty:
            return "No alternative could be worked out."
        tried = count(len(table), "alternative")
        if table["beyond_noise"].max() == 0:
            return f"No unit's action changes by more than Monte Carlo noise under {tried}."
        worst = table[table["beyond_noise"] > 0].sort_values("excess").iloc[-1]
        n_tipping = int(table["tipping_point"].notna().sum())
        n_harmful = int((table["gain"] < 0).sum())
        text = (
            f"Of {tried}, {n_tipping or 'none'} would change the action for {percent(TIPPING_SHARE)} of "
            f"units or more. The costliest is {worst.name!r}: {percent(worst.changed)} switch, and "
            f"keeping this decision would lose {number(worst.excess)} per unit, against its gain of "
            f"{number(self.gain)}."
        )
        if n_harmful:
            text += f" Under {n_harmful} it does worse than the baseline."
        return text

    def switches(self, alternative: Hashable) -> pd.DataFrame:
        """Return a row for each unit whose action changes under an alternative.

        The columns are the ``original`` action, the ``alternative`` one, the ``excess`` of keeping
        the original, and whether the switch is ``beyond_noise``.
        """
        outcomes = {row.name: row.outcome for row in self._rows}
        if alternative not in outcomes:
            known = listing(outcomes, _MOST_LISTED)
            raise InputError(f"There is no {alternative!r}. Choose from {known}.")
        outcome = outcomes[alternative]
        if isinstance(outcome, str):
            raise InputError(f"{alternative!r} failed. {outcome}")
        problem = self._original.problem
        units = outcome["units"]
        labels = pd.Index(problem.evidence.actions)
        columns = {
            "original": labels.take(self._original.choice[:, units].argmax(axis=0)),
            "alternative": labels.take(outcome["action"]),
            "excess": outcome["unit_excess"],
            "beyond_noise": outcome["real"],
        }
        return pd.DataFrame(columns, problem.loss.units.index[units])

    def largest(self, most: int = _MOST_PRINTED) -> pd.DataFrame:
        """Return the rows that matter most, by their excess."""
        table = self._table.dropna(subset="changed")
        return table.sort_values(["excess", "changed"], ascending=False, kind="stable").head(most)

    def __repr__(self) -> str:
        shown = self.largest()
        formats = dict.fromkeys(_TOTALS, percent) | {"excess": number, "gain": number}
        text = shown[list(_TOTALS)].rename_axis(None).to_string(formatters=formats, na_rep="–")
        lines = [f"Sensitivity to the {self.subject}", self.headline, "", text]
        n_failed = sum(note.code == "failed" for note in self.diagnostics)
        n_omitted = len(self._table) - len(shown) - n_failed
        if n_omitted > 0:
            lines.append(f"… and {n_omitted} more in to_frame().")
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    @cached_property
    def _table(self) -> pd.DataFrame:
        names = pd.Index([row.name for row in self._rows], name="alternative", tupleize_cols=False)
        return pd.DataFrame([self._record(row) for row in self._rows], names)

    def _record(self, row: Row) -> dict[str, object]:
        outcome = row.outcome
        if isinstance(outcome, str):
            return {**dict.fromkeys(_TOTALS, np.nan), "who": "", **row.details, "method": "failed"}
        totals = {name: float(outcome[name]) for name in _TOTALS}
        really_switched = outcome["units"][outcome["real"]]
        return {**totals, "who": self._describe(really_switched), **row.details}

    def _describe(self, units: np.ndarray) -> str:
        """Say where among the features most of the units at these positions lie."""
        problem = self._original.problem
        if problem.evidence.trial is None or len(units) == 0:
            return ""
        is_among = np.bincount(units, minlength=len(problem.encoded)) > 0
        features = problem.evidence.trial.covariates
        return where_mostly(features, encode(features, problem.loss.units), is_among)
