"""How well a model describes the rows that it was fitted to: their likelihood, and replicates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number
from bayesdecide.models.base import Predictor
from bayesdecide.runtime.parallel import in_parallel

_MOST_ROWS = 5000  # in a check; more would show smaller faults, at a cost in time and memory
_TILE_ROWS = 500  # bounds the (draw, row) arrays that a thread holds at once
# A ratio of variances is reported if it is both large enough to matter and beyond chance. Its
# standard error is about sqrt(2 / rows), so the second limit is about four of those.
_LEAST_OVERDISPERSION = 1.3
_CHANCE_OVERDISPERSION = 6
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
    for start in range(0, len(trial.y), _TILE_ROWS):
        tile = slice(start, start + _TILE_ROWS)
        arms = trial.arm[tile]
        response = predictor(trial.x[tile])
        for arm in np.unique(arms):
            units = np.flatnonzero(arms == arm)
            yield start + units, response(trial.actions[arm], units)


def log_likelihood(trial: Trial, predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
    """Return the (draw, row) log densities, and whether each row's is a log probability instead."""
    log_densities = []
    has_mass = []
    for rows, outcome in logged_outcomes(trial, predictor):
        log_densities.append(outcome.log_density(trial.y[rows]))
        has_mass.append(outcome.has_mass(trial.y[rows]))
    return np.hstack(log_densities), np.hstack(has_mass)


def total_log_likelihood(trial: Trial, predictor: Predictor) -> np.ndarray:
    """Return each draw's weighted sum of the rows' log densities."""
    n_rows = len(trial.y)

    def total(start: int) -> np.ndarray:
        tile = trial.subset(np.arange(start, min(start + _TILE_ROWS, n_rows)))
        log_density, _ = log_likelihood(tile, predictor)
        return log_density @ tile.weight

    return np.sum(list(in_parallel(total, range(0, n_rows, _TILE_ROWS))), axis=0)


def tempering(trial: Trial, tempered: Trial, total: Callable[[], np.ndarray]) -> np.ndarray | float:
    """Return what raising the likelihood to a power adds to each draw's `total` log-likelihood."""
    power = tempered.weight[0] / trial.weight[0]
    return 0.0 if power == 1 else (power - 1) * total()


def overdispersion(trial: Trial, predictor: Predictor) -> list[Diagnostic]:
    """Report counts that vary more than a family with no dispersion parameter allows."""
    sample = trial.sample(_MOST_ROWS)
    squared_error = 0.0
    variance = 0.0
    for rows, outcome in logged_outcomes(sample, predictor):
        squared_error += ((sample.y[rows] - outcome.mean) ** 2).mean(axis=0).sum()
        variance += np.mean(outcome.variance(), axis=0).sum()
    limit = max(_LEAST_OVERDISPERSION, 1 + _CHANCE_OVERDISPERSION / np.sqrt(len(sample.y)))
    if squared_error < variance * limit:
        return []
    message = (
        f"The counts vary {number(squared_error / variance)} times as much as the family allows, so the "
        "intervals are too narrow. Use the negative_binomial or the beta_binomial family, or name a cluster."
    )
    return [Diagnostic("overdispersed", message)]


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(NotebookDisplay):
    """The fitted outcomes beside replicates of them (Gelman, Meng and Stern 1996).

    Attributes
    ----------
    observed : (row,) array
    replicated : (draw, row) array
    groups : (row,) array
        Each row's action.
    prior : bool
        Whether the replicates are from the prior.
    """

    observed: np.ndarray
    replicated: np.ndarray
    groups: np.ndarray
    prior: bool

    def to_frame(self) -> pd.DataFrame:
        """Return each action's statistics, the central 99% of their replicates, and if it ``fits``."""
        rows = {}
        for group in pd.unique(self.groups):
            in_group = self.groups == group
            for name, statistic in _STATISTICS.items():
                observed = statistic(self.observed[in_group])
                low, high = np.quantile(statistic(self.replicated[:, in_group]), [0.005, 0.995])
                rows[group, name] = (observed, low, high, bool(low <= observed <= high))
        return pd.DataFrame(
            list(rows.values()),
            index=pd.MultiIndex.from_tuples(rows, names=["action", "statistic"]),
            columns=["observed", "low", "high", "fits"],
        )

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
    sample = trial.sample(_MOST_ROWS)
    rng = np.random.default_rng(seed)
    replicated = [
        outcome.from_normal(rng.standard_normal(outcome.mean.shape))
        for _, outcome in logged_outcomes(sample, predictor)
    ]
    labels = ["all doses"] * len(trial.actions) if trial.roles.continuous else trial.actions
    return PredictiveCheck(
        observed=sample.y,
        replicated=np.hstack(replicated),
        groups=np.array(labels, object)[sample.arm],
        prior=prior,
    )
