"""How well a model describes the rows that it was fitted to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import number
from bayesdecide.models.base import Predictor
from bayesdecide.runtime.parallel import in_parallel

_MOST_ROWS = 5000
_TILE = 500
_STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda y: y.mean(axis=-1),
    "standard deviation": lambda y: y.std(axis=-1),
    "share of zeros": lambda y: (y == 0).mean(axis=-1),
    "1st percentile": lambda y: np.quantile(y, 0.01, axis=-1),
    "median": lambda y: np.median(y, axis=-1),
    "99th percentile": lambda y: np.quantile(y, 0.99, axis=-1),
}


def logged_outcomes(
    trial: Trial, predictor: Predictor
) -> Iterator[tuple[np.ndarray, Distribution]]:
    """Yield the fitted rows in order, in runs, each with its distribution under its logged action."""
    for start in range(0, len(trial.y), _TILE):
        arm, response = trial.arm[start : start + _TILE], predictor(trial.x[start : start + _TILE])
        for action in np.unique(arm):
            units = np.flatnonzero(arm == action)
            yield start + units, response(trial.actions[action], units)


def log_likelihood(trial: Trial, predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's (draw, row) log density, and whether it is a chance instead."""
    found = [
        (outcome.log_density(trial.y[rows]), outcome.has_mass(trial.y[rows]))
        for rows, outcome in logged_outcomes(trial, predictor)
    ]
    densities, masses = zip(*found, strict=True)
    return np.hstack(densities), np.hstack(masses)


def total_log_likelihood(trial: Trial, predictor: Predictor) -> np.ndarray:
    """Return each draw's weighted sum of the rows' log densities."""

    def total(start: int) -> np.ndarray:
        tile = trial.subset(np.arange(start, min(start + _TILE, len(trial.y))))
        return log_likelihood(tile, predictor)[0] @ tile.weight

    return np.sum(list(in_parallel(total, range(0, len(trial.y), _TILE))), axis=0)


def tempering(trial: Trial, tempered: Trial, total: Callable[[], np.ndarray]) -> np.ndarray | float:
    """Return what counting the rows more or less adds to each draw's total log-likelihood."""
    power = tempered.weight[0] / trial.weight[0]
    return 0.0 if power == 1 else (power - 1) * total()


def overdispersion(trial: Trial, predictor: Predictor) -> list[Diagnostic]:
    """Report counts that vary more than a family with no noise of its own allows."""
    sample, squares, variance = trial.sample(_MOST_ROWS), 0.0, 0.0
    for rows, outcome in logged_outcomes(sample, predictor):
        squares += ((sample.y[rows] - outcome.mean) ** 2).mean(axis=0).sum()
        variance += np.mean(outcome.variance(), axis=0).sum()
    if squares < variance * max(1.3, 1 + 6 / np.sqrt(len(sample.y))):
        return []
    message = (
        f"The counts vary {number(squares / variance)} times as much as the family allows, so the "
        "intervals are too narrow. Use the negative_binomial or the beta_binomial family, or name a cluster."
    )
    return [Diagnostic("overdispersed", message)]


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Shown):
    """The fitted outcomes beside replicates of them.

    Attributes
    ----------
    observed : (row,) array
    replicated : (draw, row) array
    groups : (row,) array
        Each row's action.
    prior : bool
    """

    observed: np.ndarray
    replicated: np.ndarray
    groups: np.ndarray
    prior: bool

    def to_frame(self) -> pd.DataFrame:
        """Return each action's statistics, the central 99% of their replicates, and if it ``fits``."""
        rows = {}
        for group in pd.unique(self.groups):
            for name, statistic in _STATISTICS.items():
                seen = statistic(self.observed[self.groups == group])
                low, high = np.quantile(
                    statistic(self.replicated[:, self.groups == group]), [0.005, 0.995]
                )
                rows[group, name] = (seen, low, high, bool(low <= seen <= high))
        index = pd.MultiIndex.from_tuples(rows, names=["action", "statistic"])
        return pd.DataFrame(list(rows.values()), index, ["observed", "low", "high", "fits"])

    def __repr__(self) -> str:
        table = self.to_frame()
        return (
            f"{'Prior' if self.prior else 'Posterior'} predictive check: {table['fits'].sum()} of "
            f"{len(table)} statistics lie within 99% of their replicates.\n"
            + table.to_string(float_format=number)
        )


def check_predictions(
    trial: Trial, predictor: Predictor, prior: bool, seed: int
) -> PredictiveCheck:
    """Replicate a sample of the fitted rows."""
    sample, rng = trial.sample(_MOST_ROWS), np.random.default_rng(seed)
    replicated = [
        o.at_score(rng.standard_normal(o.mean.shape)) for _, o in logged_outcomes(sample, predictor)
    ]
    labels = ["all doses"] * len(trial.actions) if trial.roles.continuous else trial.actions
    return PredictiveCheck(
        sample.y, np.hstack(replicated), np.array(labels, object)[sample.arm], prior
    )
