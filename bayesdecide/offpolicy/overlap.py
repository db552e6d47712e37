"""Where the logs are too thin to judge a policy: a lack of overlap, or of positivity."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.data.choices import Choice
from bayesdecide.identification.regions import where_mostly
from bayesdecide.identification.support import LackOfOverlap, supported_actions
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number, percent
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.propensities import LEAST_ROWS

MOST_EXTRAPOLATED = 0.02  # lets a few stray units pass, while little of the value rests on a model
# The survey takes evenly spaced rows. These two trade its precision for memory and time.
_MAX_CELLS = 2**22
_MAX_ROWS = 30_000
_MAX_ACTIONS_DESCRIBED = 5  # keeps the headline readable
_HEAVY_ROW = 0.1  # one row's share of the weight that is worth a warning
_SHORTFALL_Z = 2  # standard errors by which the weights' mean must fall short, to rule out chance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Overlap(NotebookDisplay):
    """How well some logs cover what a policy does.

    Attributes
    ----------
    effective_rows : float
        How many rows, had they followed the policy, the importance weights are worth (Kish 1965).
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
        text = f"The logs are worth {number(self.effective_rows)} rows that followed the rule"
        if self.extrapolated:
            text += f", and {percent(self.extrapolated)} of the value rests on extrapolation"
        text += "."
        if self.largest_weight > _HEAVY_ROW:
            text += f" One row holds {percent(self.largest_weight)} of the weight."
        return " ".join([text, *self.regions])

    def __repr__(self) -> str:
        return self.headline


def poor_overlap(logs: Logs, rows: np.ndarray) -> tuple[np.ndarray, list[LackOfOverlap]]:
    """Mark the (action, row) choices that the logs cannot speak to, and list the untried regions."""
    propensities = logs.propensities
    trial = logs.sample.trial
    n_actions = len(logs.actions)
    threshold = propensities.thin_below[:, None]
    thin = np.zeros((n_actions, len(rows)), bool)
    if propensities.table is not None:
        thin |= propensities.table(rows) < threshold
    elif not logs.continuous:
        # The logged action's propensity leaves at most the rest to each of the others.
        is_other_action = trial.arm[rows] != np.arange(n_actions)[:, None]
        thin |= is_other_action & (1 - propensities.logged_propensity[rows] < threshold)
    untried = logs.support.untried(trial.x[rows], logs.actions)
    return thin | ~supported_actions(untried, len(rows), n_actions), untried


def overlap_of(logs: Logs, choice: Choice, ratio: np.ndarray) -> Overlap:
    """Survey a policy, from its importance weights and a sample of the rows."""
    sample = logs.sample
    stride = 1 + max(len(sample) * len(logs.actions) // _MAX_CELLS, len(sample) // _MAX_ROWS)
    rows = np.arange(0, len(sample), stride)
    thin_shares, regions = _thin_choices(logs, choice, rows)
    columns = {
        "share": choice.shares(sample.trial.weight),
        "share_logged": sample.logged.take(rows).shares(sample.trial.weight[rows]),
        "thin": thin_shares,
    }
    weight = ratio * sample.trial.weight
    return Overlap(
        effective_rows=float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0,
        extrapolated=_extrapolated_share(logs, ratio, float(thin_shares.sum())),
        largest_weight=float(weight.max() / weight.sum()) if weight.any() else 0.0,
        regions=regions,
        _table=pd.DataFrame(columns, index=pd.Index(logs.actions, name="action")),
    )


def _thin_choices(
    logs: Logs, choice: Choice, rows: np.ndarray
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the share of units that get each action where it is thin, and descriptions of where."""
    thin, untried = poor_overlap(logs, rows)
    if not thin.any():
        return np.zeros(len(logs.actions)), ()
    weight = logs.sample.trial.weight[rows]
    probabilities = np.broadcast_to(choice.take(rows).table(), thin.shape)
    shares = (probabilities * thin) @ weight / weight.sum()
    n_described = min(_MAX_ACTIONS_DESCRIBED, int(np.count_nonzero(shares)))
    descriptions = []
    for action in np.argsort(-shares, kind="stable")[:n_described].tolist():
        affected = thin[action] & (probabilities[action] > 0)
        text = _untried_region(untried, action, affected)
        if text is None:
            text = _rare_region(logs, rows, action, thin[action])
        descriptions.append(f"For {percent(shares[action])} of units: {text}.")
    return shares, tuple(dict.fromkeys(descriptions))


def _untried_region(untried: list[LackOfOverlap], action: int, affected: np.ndarray) -> str | None:
    """Describe a region in which an action was never taken, if one holds most of the affected rows."""
    for lack in untried:
        if lack.actions is not None and lack.actions[action] and lack.units[affected].mean() > 0.5:
            return lack.description
    return None


def _rare_region(logs: Logs, rows: np.ndarray, action: int, thin: np.ndarray) -> str:
    """Describe the rows for which an action's propensity is tiny."""
    trial = logs.sample.trial
    text = f"{logs.actions[action]!r} had next to no chance for some rows"
    where = where_mostly(trial.covariates, trial.x[rows], thin)
    return f"{text}, of which {where}" if where else text


def _extrapolated_share(logs: Logs, ratio: np.ndarray, thin_share: float) -> float:
    """Return the share that was seen to be thin, or a larger one that the weights betray.

    Where only the logged action's propensity is known, thin choices may go unseen. The importance weights
    then average under one, by the share of the policy's choices that could not have been logged.
    """
    if logs.propensities.table is not None or logs.continuous:
        return thin_share
    mean_ratio = logs.sample.estimate(ratio)
    shortfall = 1 - mean_ratio.mean
    return shortfall if shortfall > thin_share + _SHORTFALL_Z * mean_ratio.error else thin_share
