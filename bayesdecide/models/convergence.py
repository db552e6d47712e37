"""Whether the chains agree on what decisions rest on: the units' effects."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesdecide.errors import ConvergenceWarning
from bayesdecide.messages.diagnostics import Diagnostic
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
    x, labels = model.trial.x, model.trial.actions
    if model.trial.roles.continuous:
        labels = (labels[0], (labels[0] + labels[-1]) / 2, labels[-1])
    actions = len(labels)
    probes = x[np.linspace(0, len(x) - 1, _PROBES).astype(int)]
    response = model.predictor(samples)(probes)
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
    ess, rhat = mixing(effects)
    return Convergence(float(np.median(ess)), float(np.quantile(rhat, 0.95)), sweeps)


def mixing(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bulk ESS and the R-hat (Vehtari et al. 2021) of (quantity, chain, draw) values.

    arviz-stats gives the same one quantity at a time, which would be a tenth of a small fit's time.
    """
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk = _normal_scores(split)
    tail = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    (within, pooled), (tail_within, tail_pooled) = _variances(bulk), _variances(tail)
    power = np.abs(np.fft.rfft(bulk - bulk.mean(axis=2, keepdims=True), 2 * half)) ** 2
    covariance = np.fft.irfft(power.mean(axis=1))[:, :half] / half
    correlation = 1 - (within[:, None] - covariance) / pooled[:, None]
    correlation[:, 0] = 1
    # Geyer's sum: pairs of lags count while they are positive, and may never rise.
    pairs = correlation[:, : half // 2 * 2].reshape(len(draws), -1, 2).sum(axis=2)
    time, size = 2 * np.minimum.accumulate(pairs, axis=1).clip(0).sum(axis=1) - 1, bulk[0].size
    ess = size / np.maximum(time, 1 / np.log10(size))
    return ess, np.sqrt(np.maximum(pooled / within, tail_pooled / tail_within))


def _variances(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean variance within a chain, and that of all chains together."""
    within, length = chains.var(axis=2, ddof=1).mean(axis=1), chains.shape[2]
    return within, within * (length - 1) / length + chains.mean(axis=2).var(axis=1, ddof=1)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    ranked = special.ndtri((np.arange(flat.shape[1]) + 0.625) / (flat.shape[1] + 0.25))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, flat.argsort(axis=1), ranked, axis=1)
    return scores.reshape(values.shape)
