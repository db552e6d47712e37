"""Where the logs are too thin to judge a policy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.data.choices import Choice
from bayesdecide.identification.regions import where_mostly
from bayesdecide.identification.support import LackOfOverlap, supported_actions
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import number, percent
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.propensities import LEAST_ROWS

MOST_EXTRAPOLATED = 0.02
_MOST_CELLS, _MOST_ROWS = 2**22, 30_000
_DESCRIBED = 5


@dataclass(frozen=True, eq=False, repr=False)
class Overlap(Shown):
    """How well some logs cover what a policy does.

    Attributes
    ----------
    effective_rows : float
        How many rows, had they followed the policy, the importance weights are worth.
    extrapolated : float
        The share of the policy's choices, and so of its value, that rests on a model and not on rows.
    largest_weight : float
        The share of all the weight that one row holds.
    regions : tuple of str
        Where the logs are too thin, in words.
    """

    effective_rows: float
    extrapolated: float
    largest_weight: float
    regions: tuple[str, ...]
    _table: pd.DataFrame

    @property
    def sufficient(self) -> bool:
        """Whether there are 30 effective rows, and at most 2% is extrapolated."""
        return self.effective_rows >= LEAST_ROWS and self.extrapolated <= MOST_EXTRAPOLATED

    def to_frame(self) -> pd.DataFrame:
        """Return a row per action: its ``share`` in the policy and the logs, and what is ``thin``."""
        return self._table.copy()

    @property
    def headline(self) -> str:
        """The finding in a sentence or a few."""
        thin = (
            f", and {percent(self.extrapolated)} of the value rests on extrapolation"
            if self.extrapolated
            else ""
        )
        heavy = (
            f" One row holds {percent(self.largest_weight)} of the weight."
            if self.largest_weight > 0.1
            else ""
        )
        return " ".join(
            [
                f"The logs are worth {number(self.effective_rows)} rows that followed the rule{thin}.{heavy}",
                *self.regions,
            ]
        )

    def __repr__(self) -> str:
        return self.headline


def thin_cells(logs: Logs, rows: np.ndarray) -> tuple[np.ndarray, list[LackOfOverlap]]:
    """Return the (action, row) choices that the logs cannot speak to, and the described gaps."""
    propensities, actions = logs.propensities, logs.actions
    thin = np.zeros((len(actions), len(rows)), bool)
    if propensities.chances is not None:
        thin |= propensities.chances(rows) < propensities.thin[:, None]
    elif not logs.continuous:  # a logged action's chance leaves at most the rest to the others
        thin |= (1 - propensities.logged_chance[rows] < propensities.thin[:, None]) & (
            logs.sample.trial.arm[rows] != np.arange(len(actions))[:, None]
        )
    gaps = logs.support.untried(logs.sample.trial.x[rows], actions)
    return thin | ~supported_actions(gaps, len(rows), len(actions)), gaps


def overlap_of(logs: Logs, choice: Choice, ratio: np.ndarray) -> Overlap:
    """Survey a policy, from its importance weights and a sample of the rows."""
    sample, actions = logs.sample, logs.actions
    rows = np.arange(
        0,
        len(sample),
        1 + max(len(sample) * len(actions) // _MOST_CELLS, len(sample) // _MOST_ROWS),
    )
    (thin, gaps), weight = thin_cells(logs, rows), sample.trial.weight[rows]
    chances = np.broadcast_to(choice.take(rows).table() if thin.any() else 0.0, thin.shape)
    by_action = (chances * thin) @ weight / weight.sum() if thin.any() else np.zeros(len(actions))
    regions = []
    for action in np.argsort(-by_action, kind="stable")[
        : min(_DESCRIBED, np.count_nonzero(by_action))
    ].tolist():
        marked = thin[action] & (chances[action] > 0)
        known = [
            gap.description
            for gap in gaps
            if gap.actions is not None and gap.actions[action] and gap.units[marked].mean() > 0.5
        ]
        where = where_mostly(sample.trial.described, sample.trial.x[rows], thin[action])
        text = (
            known[0]
            if known
            else f"{actions[action]!r} had next to no chance for some rows"
            + (f", of which {where}" if where else "")
        )
        regions.append(f"For {percent(by_action[action])} of units: {text}.")
    weighted, extrapolated = ratio * sample.trial.weight, float(by_action.sum())
    # Where only the logged action's chance is known, weights that average under one betray a hole.
    mean, error = sample.estimate(ratio)[:2]
    if (
        logs.propensities.chances is None
        and not logs.continuous
        and 1 - mean > extrapolated + 2 * error
    ):
        extrapolated = 1 - mean
    columns = {
        "share": choice.shares(sample.trial.weight),
        "share_logged": sample.logged.take(rows).shares(weight),
        "thin": by_action,
    }
    return Overlap(
        float(weighted.sum() ** 2 / (weighted @ weighted)) if weighted.any() else 0.0,
        extrapolated,
        float(weighted.max() / weighted.sum()) if weighted.any() else 0.0,
        tuple(dict.fromkeys(regions)),
        pd.DataFrame(columns, pd.Index(actions, name="action")),
    )
