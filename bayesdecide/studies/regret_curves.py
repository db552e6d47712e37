"""The result of `sampling_regret`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, listing, number

MEASURES = (
    "risk",
    "regret",
    "excess",
    "claimed_excess",
    "chance_harm",
    "wrongly_moved",
    "wrongly_kept",
)
_REGRET = MEASURES.index("regret")
_EXCESS = MEASURES.index("excess")
_STANDARD_ERRORS = 2  # about a 95% interval
_ROUNDING = 1e-10  # regrets this close, relative to the largest, are a tie


class Cell(NamedTuple):
    """One cell of the simulation's design: the trials of one size under one truth."""

    truth: Hashable  # its name
    size: int
    trial_weights: np.ndarray
    measures: np.ndarray  # (trial, procedure, measure)
    failures: np.ndarray  # (trial, procedure) reasons, empty where there was none
    standard_error: Callable[[np.ndarray], np.ndarray]  # of the mean of (trial, ...) values


@dataclass(frozen=True, eq=False, repr=False)
class SamplingRegret(NotebookDisplay):
    """How procedures fare under fixed truths. Risks are means per unit, in the loss's units."""

    _table: pd.DataFrame
    _summary: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...]

    @classmethod
    def of(
        cls,
        procedures: list[Hashable],
        cells: Sequence[Cell],
        truth_weights: Mapping[Hashable, float],
    ) -> SamplingRegret:
        """Average the trials. `procedures` holds the procedures' names."""
        rows = {}
        summary = {}
        for index, name in enumerate(procedures):
            for cell in cells:
                rows[name, cell.size, cell.truth] = _mean_over_trials(index, cell)
            for size in dict.fromkeys(cell.size for cell in cells):
                of_size = [cell for cell in cells if cell.size == size]
                summary[name, size] = _summary_over_truths(
                    index, procedures, of_size, truth_weights
                )
        failures = np.concatenate([cell.failures for cell in cells])
        return cls(
            _table=_frame(rows, levels=["procedure", "size", "truth"]),
            _summary=_frame(summary, levels=["procedure", "size"]),
            diagnostics=_failure_diagnostics(procedures, failures),
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row per procedure, size and truth.

        ``regret`` is against the best rule of the class under the truth, and ``excess`` against the
        first procedure; each has its Monte Carlo ``_error``. ``claimed_excess`` is what the first
        procedure believed that excess to be. ``chance_harm`` is the chance of doing worse than the
        baseline. ``wrongly_moved`` is the share of units moved to an action that is no better (errors
        of the first kind), and ``wrongly_kept`` the share left at the baseline when another was
        better. ``failed`` is the share of trials that gave no decision, and so kept the baseline.
        """
        return self._table.copy()

    @property
    def summary(self) -> pd.DataFrame:
        """A row per procedure and size: its average and maximum regret over the truths.

        ``dominated_by`` lists the procedures that did no worse under any truth, and clearly better
        under one.
        """
        return self._summary.copy()

    @property
    def headline(self) -> str:
        """The finding in a sentence or two, for the largest size."""
        size = self._summary.index.get_level_values("size").max()
        table = self._summary.xs(size, level="size")
        n_truths = len(self._table) // len(self._summary)
        average = table["average_regret"]
        worst = table["maximum_regret"]
        margin = _STANDARD_ERRORS * table["average_error"].iloc[average.argmin()]
        sentences = [
            f"Over {count(n_truths, 'truth')} at a size of {size:,}, {average.idxmin()!r} has the least "
            f"average regret ({number(average.min())} ± {number(margin)}), and "
            f"{worst.idxmin()!r} the least maximum regret ({number(worst.min())})."
        ]
        for name, dominating in table["dominated_by"].items():
            if dominating:
                sentences.append(f"{name!r} is dominated by {listing(dominating)}.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        table = self._summary.drop(columns="dominated_by").to_string(float_format=number)
        lines = ["Regret under fixed truths", self.headline, "", table]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])


def _frame(rows: Mapping[Any, object], levels: list[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=levels))


def _mean_over_trials(procedure: int, cell: Cell) -> dict[str, float]:
    measures = cell.measures[:, procedure]
    errors = cell.standard_error(measures)
    has_failed = cell.failures[:, procedure] != ""
    return {
        **dict(zip(MEASURES, cell.trial_weights @ measures, strict=True)),
        "regret_error": errors[_REGRET],
        "excess_error": errors[_EXCESS],
        "failed": cell.trial_weights @ has_failed,
    }


def _summary_over_truths(
    procedure: int,
    names: list[Hashable],
    cells: Sequence[Cell],
    truth_weights: Mapping[Hashable, float],
) -> dict[str, object]:
    """Return one procedure's average and maximum regret over cells of one size."""
    means = np.array([cell.trial_weights @ _regrets(cell) for cell in cells])  # (truth, procedure)
    weights = np.array([truth_weights[cell.truth] for cell in cells])
    # The truths share their random numbers, so their errors are averaged trial by trial.
    average_by_trial = sum(
        weight * _regrets(cell)[:, procedure]
        for weight, cell in zip(weights, cells, strict=True)
        if len(cell.measures) == len(cells[0].measures)
    )
    dominates = _dominating(procedure, cells, means)
    return {
        "average_regret": weights @ means[:, procedure],
        "average_error": float(cells[0].standard_error(np.asarray(average_by_trial))),
        "maximum_regret": means[:, procedure].max(),
        "worst_truth": cells[int(means[:, procedure].argmax())].truth,
        "dominated_by": tuple(compress(names, dominates)),
    }


def _regrets(cell: Cell) -> np.ndarray:
    """Return the (trial, procedure) regrets."""
    return cell.measures[..., _REGRET]


def _dominating(procedure: int, cells: Sequence[Cell], means: np.ndarray) -> np.ndarray:
    """Tell which procedures did no worse than this one under any truth, and clearly better under one."""
    advantage = means[:, [procedure]] - means
    paired_errors = np.array(
        [cell.standard_error(_regrets(cell)[:, [procedure]] - _regrets(cell)) for cell in cells]
    )
    tolerance = _ROUNDING * np.abs(means).max()
    never_worse = (advantage >= -tolerance).all(axis=0)
    once_better = (advantage > _STANDARD_ERRORS * paired_errors + tolerance).any(axis=0)
    return never_worse & once_better


def _failure_diagnostics(names: list[Hashable], failures: np.ndarray) -> tuple[Diagnostic, ...]:
    """Note each procedure that failed in some trials, and refuse one that failed in all."""
    notes = []
    for name, reasons in zip(names, failures.T, strict=True):
        failed = reasons[reasons != ""]
        if len(failed) == len(reasons):
            raise InputError(f"The procedure {name!r} failed in every trial. {failed[0]}")
        if len(failed):
            message = (
                f"{name!r} failed in {len(failed):,} of {count(len(reasons), 'trial')}, which count as "
                f"keeping the baseline. The first failure: {failed[0]}"
            )
            notes.append(Diagnostic("failed", message))
    return tuple(notes)
