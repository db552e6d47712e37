"""The result of deciding again under other priors or other losses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.features import encode
from bayesdecide.errors import InputError
from bayesdecide.identification.regions import where_mostly
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, listing, number, percent
from bayesdecide.studies.running import Outcome
from bayesdecide.studies.switches import TIPS, Original

_TOTALS = ("changed", "beyond_noise", "excess", "gain", "tipping_point")
_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Row:
    """One alternative: what it is, how it was worked out, and the outcome."""

    name: Any
    outcome: Outcome
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Shown):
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
        weighted_risk, baseline = self._original.weighted_risk, self._original.problem.baseline
        return self._original.share(weighted_risk.risk[baseline]) - weighted_risk.mean(
            self._original.choice
        )

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The alternatives that failed, or whose refit did not converge."""
        found = []
        for row in self._rows:
            if isinstance(row.outcome, str):
                found.append(Diagnostic("failed", f"{row.name!r} failed. {row.outcome}"))
            elif not row.outcome.get("converged", True):
                found.append(
                    Diagnostic("not_converged", f"The fit for {row.name!r} has not converged.")
                )
            elif not row.outcome["feasible"]:
                message = f"Under {row.name!r} the decision breaks a limit, so its excess can be negative."
                found.append(Diagnostic("infeasible", message))
        return tuple(found)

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
        tipping, harmful = int(table["tipping_point"].notna().sum()), int((table["gain"] < 0).sum())
        return (
            f"Of {tried}, {tipping or 'none'} would change the action for {percent(TIPS)} of units or "
            f"more. The costliest is {worst.name!r}: {percent(worst.changed)} switch, and keeping this "
            f"decision would lose {number(worst.excess)} per unit, against its gain of {number(self.gain)}."
            + (f" Under {harmful} it does worse than the baseline." if harmful else "")
        )

    def switches(self, alternative: Any) -> pd.DataFrame:
        """Return a row for each unit whose action changes under an alternative.

        The columns are the ``original`` action, the ``alternative`` one, the ``excess`` of keeping
        the original, and whether the switch is ``beyond_noise``.
        """
        outcomes = {row.name: row.outcome for row in self._rows}
        if alternative not in outcomes:
            raise InputError(f"There is no {alternative!r}. Choose from {listing(outcomes, 60)}.")
        if isinstance(found := outcomes[alternative], str):
            raise InputError(f"{alternative!r} failed. {found}")
        problem, units = self._original.problem, found["units"]
        labels = pd.Index(problem.evidence.actions)
        columns = {
            "original": labels.take(self._original.choice[:, units].argmax(axis=0)),
            "alternative": labels.take(found["action"]),
            "excess": found["unit_excess"],
            "beyond_noise": found["real"],
        }
        return pd.DataFrame(columns, problem.loss.units.index[units])

    def largest(self, most: int = _SHOWN) -> pd.DataFrame:
        """Return the rows that matter most, by their excess."""
        table = self._table.dropna(subset="changed")
        return table.sort_values(["excess", "changed"], ascending=False, kind="stable").head(most)

    def __repr__(self) -> str:
        shown = self.largest()
        formats: Any = dict.fromkeys(_TOTALS, percent) | {"excess": number, "gain": number}
        text = shown[list(_TOTALS)].rename_axis(None).to_string(formatters=formats, na_rep="–")
        rest = (
            len(self._table) - len(shown) - sum(note.code == "failed" for note in self.diagnostics)
        )
        lines = [f"Sensitivity to the {self.subject}", self.headline, "", text]
        lines += [f"… and {rest} more in to_frame()."] * (rest > 0)
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    @cached_property
    def _table(self) -> pd.DataFrame:
        records = [
            dict.fromkeys(_TOTALS, np.nan) | {"who": ""} | row.details | {"method": "failed"}
            if isinstance(row.outcome, str)
            else {name: float(row.outcome[name]) for name in _TOTALS}
            | {"who": self._who(row.outcome["units"][row.outcome["real"]])}
            | row.details
            for row in self._rows
        ]
        names = pd.Index([row.name for row in self._rows], name="alternative", tupleize_cols=False)
        return pd.DataFrame(records, names)

    def _who(self, units: np.ndarray) -> str:
        problem = self._original.problem
        if problem.evidence.trial is None or len(units) == 0:
            return ""
        marked = np.bincount(units, minlength=len(problem.encoded)) > 0
        features = problem.evidence.trial.described
        return where_mostly(features, encode(features, problem.loss.units), marked)
