"""The result of `sampling_regret`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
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
_STANDARD_ERRORS = 2


class Cell(NamedTuple):
    """The trials of one truth and size: their chances, and (trial, procedure, measure) scores."""

    truth: Any
    size: int
    chances: np.ndarray
    values: np.ndarray
    failures: np.ndarray
    error: Callable[..., np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class SamplingRegret(Shown):
    """How procedures fare under fixed truths. Risks are means per unit, in the loss's units."""

    _table: pd.DataFrame
    _summary: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...]

    @classmethod
    def of(
        cls, names: list[Any], cells: Sequence[Cell], weights: Mapping[Any, float]
    ) -> SamplingRegret:
        """Average the trials."""
        rows = {}
        for index, name in enumerate(names):
            for cell in cells:
                values, failed = cell.values[:, index], cell.failures[:, index] != ""
                row = dict(zip(MEASURES, cell.chances @ values, strict=True))
                errors = cell.error(values)
                row |= {f"{k}_error": errors[MEASURES.index(k)] for k in ("regret", "excess")}
                rows[name, cell.size, cell.truth] = row | {"failed": cell.chances @ failed}
        labels = pd.MultiIndex.from_tuples(rows, names=["procedure", "size", "truth"])
        summary = {
            (name, size): _summarised(index, names, [c for c in cells if c.size == size], weights)
            for index, name in enumerate(names)
            for size in dict.fromkeys(cell.size for cell in cells)
        }
        return cls(
            pd.DataFrame(list(rows.values()), labels),
            pd.DataFrame(
                list(summary.values()), pd.MultiIndex.from_tuples(summary, names=labels.names[:2])
            ),
            _failures(names, np.concatenate([cell.failures for cell in cells])),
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
        table, truths = self._summary.xs(size, level="size"), len(self._table) // len(self._summary)
        average, worst = table["average_regret"], table["maximum_regret"]
        error = _STANDARD_ERRORS * table["average_error"].iloc[average.argmin()]
        beaten = [
            f"{name!r} is dominated by {listing(by)}."
            for name, by in table["dominated_by"].items()
            if by
        ]
        return " ".join(
            [
                f"Over {count(truths, 'truth')} at a size of {size:,}, {average.idxmin()!r} has the least "
                f"average regret ({number(average.min())} ± {number(error)}), and "
                f"{worst.idxmin()!r} the least maximum regret ({number(worst.min())}).",
                *beaten,
            ]
        )

    def __repr__(self) -> str:
        table = self._summary.drop(columns="dominated_by").to_string(float_format=number)
        lines = ["Regret under fixed truths", self.headline, "", table]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])


def _summarised(
    index: int, names: list[Any], cells: Sequence[Cell], weights: Mapping[Any, float]
) -> dict[str, Any]:
    regrets = [cell.values[..., _REGRET] for cell in cells]
    means = np.array([cell.chances @ own for cell, own in zip(cells, regrets, strict=True)])
    behind = means[:, [index]] - means
    errors = np.array(
        [cell.error(own[:, [index]] - own) for cell, own in zip(cells, regrets, strict=True)]
    )
    tiny = 1e-10 * np.abs(means).max()
    beats = (behind >= -tiny).all(axis=0) & (behind > _STANDARD_ERRORS * errors + tiny).any(axis=0)
    shares = np.array([weights[cell.truth] for cell in cells])
    # The truths share their random numbers, so their errors are averaged trial by trial.
    averaged = sum(
        share * own[:, index]
        for share, own in zip(shares, regrets, strict=True)
        if len(own) == len(regrets[0])
    )
    return {
        "average_regret": shares @ means[:, index],
        "average_error": float(cells[0].error(np.asarray(averaged))),
        "maximum_regret": means[:, index].max(),
        "worst_truth": cells[int(means[:, index].argmax())].truth,
        "dominated_by": tuple(name for name, better in zip(names, beats, strict=True) if better),
    }


def _failures(names: list[Any], failures: np.ndarray) -> tuple[Diagnostic, ...]:
    found = []
    for name, reasons in zip(names, failures.T, strict=True):
        failed = reasons[reasons != ""]
        if len(failed) == len(reasons):
            raise InputError(f"The procedure {name!r} failed in every trial. {failed[0]}")
        if len(failed):
            message = (
                f"{name!r} failed in {len(failed):,} of {count(len(reasons), 'trial')}, which count as "
                f"keeping the baseline. The first failure: {failed[0]}"
            )
            found.append(Diagnostic("failed", message))
    return tuple(found)
