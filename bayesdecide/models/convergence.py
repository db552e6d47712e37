"""Whether the chains agree on what decisions rest on: the units' effects."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.errors import ConvergenceWarning
from bayesdecide.models.base import Model, Samples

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
        return self.ess >= min(1.1 * LEAST_ESS, 0.6 * total_draws) and self.rhat < MOST_RHAT - 0.01

    def diagnostics(self) -> list[Diagnostic]:
        """Return a finding if the chains have not converged."""
        if self.converged:
            return []
        message = (
            f"The units' effects have not converged after {self.sweeps:,} iterations: {self}, "
            f"where {LEAST_ESS} and {MOST_RHAT} are wanted. Sample longer (patience= or draws=)."
        )
        return [Diagnostic("not_converged", message)]

    def warn(self) -> None:
        """Warn the caller's caller of that finding."""
        for note in self.diagnostics():
            warnings.warn(note.message, ConvergenceWarning, stacklevel=3)

    def __str__(self) -> str:
        return f"median ESS {self.ess:,.0f}, 95% of R-hats under {self.rhat:.3f}"


def check(model: Model, samples: Samples, chains: int, sweeps: int) -> Convergence:
    """Measure convergence on units spread through the fitted rows."""
    from arviz_stats.base import array_stats

    x, labels = model.trial.x, model.trial.actions
    if model.trial.roles.continuous:
        labels = (labels[0], (labels[0] + labels[-1]) / 2, labels[-1])
    actions = len(labels)
    probes = x[np.linspace(0, len(x) - 1, _PROBES).astype(int)]
    response = model.replay(samples)(probes)
    means = np.stack([response(label).mean for label in labels])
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
    if chains == 1:  # its halves must stand in for chains
        bulk, tail = (
            each[..., : each.shape[2] // 2 * 2].reshape(len(each), 2, -1) for each in (bulk, tail)
        )
    rhat = np.maximum(*(array_stats.rhat(scores, method="split") for scores in (bulk, tail)))
    ess = array_stats.ess(bulk[::3], method="mean")
    if np.quantile(ess, 0.25) < 1.25 * LEAST_ESS and np.median(ess) > 0.75 * LEAST_ESS:
        ess = array_stats.ess(bulk, method="mean")  # too close to call on a third of the probes
    return Convergence(float(np.median(ess)), float(np.quantile(rhat, 0.95)), sweeps)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    ranked = special.ndtri((np.arange(flat.shape[1]) + 0.625) / (flat.shape[1] + 0.25))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, flat.argsort(axis=1), ranked, axis=1)
    return scores.reshape(values.shape)
