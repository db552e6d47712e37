"""Whether the chains agree on what decisions rest on: the units' effects."""

from dataclasses import dataclass

import numpy as np

from bayesdecide.models.model import ResponseModel, Samples

LEAST_ESS = 400
MOST_RHAT = 1.05
_PROBES = 200


@dataclass(frozen=True)
class Convergence:
    """How well the chains agree on the effects for a sample of the fitted units.

    Attributes
    ----------
    ess : float
        The median bulk effective sample size.
    rhat : float
        The 95th percentile of rank-normalised split R-hat.
    sweeps : int
        The iterations of each chain, with warm-up.
    """

    ess: float
    rhat: float
    sweeps: int

    @property
    def converged(self) -> bool:
        """Whether the median ESS is at least 400 and 95% of R-hats are under 1.05."""
        return self.ess >= LEAST_ESS and self.rhat < MOST_RHAT

    def enough(self, total_draws: int) -> bool:
        """Tell whether to stop: with a margin for the units not probed, or with too few draws."""
        return self.ess >= min(1.05 * LEAST_ESS, 0.6 * total_draws) and self.rhat < MOST_RHAT - 0.01

    def __str__(self) -> str:
        return f"median ESS {self.ess:,.0f}, 95% of R-hats under {self.rhat:.3f}"


def check(model: ResponseModel, samples: Samples, chains: int, sweeps: int) -> Convergence:
    """Measure convergence on units spread through the fitted rows."""
    from arviz_stats.base import array_stats

    x, actions = model.trial.x, len(model.trial.actions)
    probes = x[np.linspace(0, len(x) - 1, _PROBES).astype(int)]
    means = np.stack([outcome.mean for outcome in model.replay(samples).forecast(probes)])
    # Each probe compares one pair of actions, and the pairs take turns.
    unit = np.arange(_PROBES)
    first = unit % actions
    second = (first + 1 + unit // actions % (actions - 1)) % actions
    effects = (means[first, :, unit] - means[second, :, unit]).reshape(_PROBES, chains, -1)
    # An effect that is known to be nil beside the others decides nothing, however its chains differ.
    spread = effects.std(axis=(1, 2))
    effects = effects[spread > max(0.02 * spread.mean(), 1e-13 * np.abs(means).max())]
    if len(effects) == 0:
        return Convergence(float(means.shape[1]), 1.0, sweeps)
    # Ranking all probes at once gives arviz-stats' own default statistics, several times sooner.
    bulk = _normal_scores(effects)
    tail = _normal_scores(np.abs(effects - np.median(effects, axis=(1, 2), keepdims=True)))
    rhat = np.maximum(*(array_stats.rhat(scores, method="split") for scores in (bulk, tail)))
    ess = array_stats.ess(bulk[::3], method="mean")
    return Convergence(float(np.median(ess)), float(np.quantile(rhat, 0.95)), sweeps)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    from scipy import special, stats

    ranks = stats.rankdata(values.reshape(len(values), -1), axis=1)
    return special.ndtri((ranks - 0.375) / (ranks.shape[1] + 0.25)).reshape(values.shape)
