"""Checking a loss that depends on the outcome's shape against the outcomes that were seen."""

import numpy as np

from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.distributions import Certain
from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import Evidence
from bayesdecide.core.text import number
from bayesdecide.losses.base import AppliedLoss, Loss

_MOST_ROWS = 2000
_STANDARD_ERRORS = 3.5


def misfit_of(evidence: Evidence, loss: Loss) -> tuple[Diagnostic, ...]:
    """Compare the fitted rows' expected losses under their logged actions with their actual ones."""
    if evidence.trial is None or evidence.outcomes:
        return ()
    trial = evidence.trial.sample(_MOST_ROWS)
    frame, encoded = evidence.read_units(trial.table.iloc[trial.rows])
    expected, seen = np.empty((2, len(frame)))
    try:
        applied = AppliedLoss.to(evidence, loss, frame)
        for tile in evidence.tiles(len(frame)):
            response = evidence.respond(encoded[tile])
            for arm in np.unique(trial.arm[tile]):
                units, action = np.flatnonzero(trial.arm[tile] == arm), trial.actions[arm]
                rows = tile.start + units
                expected[rows] = applied.expected(response(action, units), action, rows).mean(
                    axis=0
                )
                seen[rows] = applied.expected(Certain(trial.y[None, rows]), action, rows)[0]
    except InputError:  # the loss needs columns that only the new units have
        return ()
    found = []
    groups = {"": np.ones(len(frame), bool)}
    if not evidence.continuous:
        groups = {
            f" under {action!r}": trial.arm == arm for arm, action in enumerate(trial.actions)
        }
    for name, rows in groups.items():
        gap = (seen - expected)[rows]
        if len(gap) < 30:
            continue
        # If no row reached the tail that the loss is about, the rows' spread says nothing.
        error = max(
            gap.std() / np.sqrt(len(gap)),
            np.abs(seen[rows] - np.median(seen[rows])).max() / len(gap),
        )
        # Where the family misses a heavy tail, a few rows hold the whole gap and widen its error too.
        beyond = gap.mean() > max(np.ptp(expected[rows]), abs(expected[rows].mean()))
        reached = np.ptp(seen[rows]) > 0 or abs(gap.mean()) > 0.2 * np.ptp(expected[rows]) > 0
        if (abs(gap.mean()) > _STANDARD_ERRORS * error and reached) or (
            beyond and gap.mean() > error
        ):
            message = (
                f"The loss rests on a part of the outcome's distribution that the family misfits: "
                f"the fitted rows{name} lost {number(seen[rows].mean())} on average, where the model "
                f"expects {number(expected[rows].mean())}. Try another family."
            )
            found.append(Diagnostic("loss_misfit", message))
    return tuple(found)
