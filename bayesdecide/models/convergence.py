"""Whether the chains agree on what decisions rest on: the units' effects."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesdecide.errors import ConvergenceWarning
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model, Samples

LEAST_ESS = 400  # a mean's Monte Carlo error is then a twentieth of the posterior's spread
MOST_RHAT = 1.05  # a lower limit would catch milder disagreement, at the cost of longer runs
_CHECKED_UNITS = 200  # more would steady the check, which runs after every extension of the chains
# Sampling stops only when it is this far within the limits, to allow for the units not checked.
_ESS_MARGIN = 1.1
_RHAT_MARGIN = 0.01
_ATTAINABLE_ESS = 0.6  # as a share of the draws kept, for runs that keep too few to reach the limit
_NEGLIGIBLE_SPREAD = 0.02  # of an effect, as a share of the mean spread of all effects
_ROUNDING_ERROR = 1e-13  # relative to the outcome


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
        """Tell whether a sampler that keeps this many draws may stop."""
        wanted_ess = min(_ESS_MARGIN * LEAST_ESS, _ATTAINABLE_ESS * total_draws)
        return self.ess >= wanted_ess and self.rhat < MOST_RHAT - _RHAT_MARGIN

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
        for diagnostic in self.diagnostics():
            warnings.warn(diagnostic.message, ConvergenceWarning, stacklevel=3)

    def __str__(self) -> str:
        return f"median ESS {self.ess:,.0f}, 95% of R-hats under {self.rhat:.3f}"


def check(model: Model, samples: Samples, chains: int, sweeps: int) -> Convergence:
    """Measure convergence on units spread through the fitted rows."""
    means = _expected_outcomes(model, samples)
    n_actions, n_draws, n_units = means.shape
    # Each unit compares one pair of actions, and the pairs take turns.
    unit = np.arange(n_units)
    first = unit % n_actions
    second = (first + 1 + unit // n_actions % (n_actions - 1)) % n_actions
    effects = (means[first, :, unit] - means[second, :, unit]).reshape(n_units, chains, -1)
    # An effect that is known to be nil beside the others decides nothing, however its chains differ.
    spread = effects.std(axis=(1, 2))
    least_spread = max(_NEGLIGIBLE_SPREAD * spread.mean(), _ROUNDING_ERROR * np.abs(means).max())
    effects = effects[spread > least_spread]
    if len(effects) == 0:
        return Convergence(ess=float(n_draws), rhat=1.0, sweeps=sweeps)
    ess, rhat = mixing(effects)
    return Convergence(
        ess=float(np.median(ess)), rhat=float(np.quantile(rhat, 0.95)), sweeps=sweeps
    )


def mixing(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bulk ESS and the R-hat (Vehtari et al. 2021) of (quantity, chain, draw) values.

    arviz-stats gives the same one quantity at a time, which would be a tenth of a small fit's time.
    """
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk = _rank_normalised(split)
    folded = _rank_normalised(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    within, pooled = _variances(bulk)
    folded_within, folded_pooled = _variances(folded)
    rhat = np.sqrt(np.maximum(pooled / within, folded_pooled / folded_within))
    return _effective_size(bulk, within, pooled), rhat


def _expected_outcomes(model: Model, samples: Samples) -> np.ndarray:
    """Return (action, draw, unit) means for the checked units. Three doses stand for all."""
    trial = model.trial
    actions = trial.actions
    if trial.roles.continuous:
        actions = (actions[0], (actions[0] + actions[-1]) / 2, actions[-1])
    rows = np.linspace(0, len(trial.x) - 1, _CHECKED_UNITS).astype(int)
    response = model.predictor(samples)(trial.x[rows])
    return np.stack([response(action).mean for action in actions])


def _effective_size(chains: np.ndarray, within: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """Return each quantity's ESS by the initial monotone sequence estimator (Geyer 1992)."""
    n_quantities, n_chains, length = chains.shape
    centred = chains - chains.mean(axis=2, keepdims=True)
    power = np.abs(np.fft.rfft(centred, 2 * length)) ** 2
    autocovariance = np.fft.irfft(power.mean(axis=1))[:, :length] / length
    autocorrelation = 1 - (within[:, None] - autocovariance) / pooled[:, None]
    autocorrelation[:, 0] = 1
    # Pairs of lags count while they are positive, and may never rise.
    pairs = autocorrelation[:, : length // 2 * 2].reshape(n_quantities, -1, 2).sum(axis=2)
    autocorrelation_time = 2 * np.minimum.accumulate(pairs, axis=1).clip(0).sum(axis=1) - 1
    n_draws = n_chains * length
    return n_draws / np.maximum(autocorrelation_time, 1 / np.log10(n_draws))


def _variances(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean variance within a chain, and that of all chains together."""
    length = chains.shape[2]
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    between = chains.mean(axis=2).var(axis=1, ddof=1)
    return within, within * (length - 1) / length + between


def _rank_normalised(values: np.ndarray) -> np.ndarray:
    """Replace each quantity's values by the normal quantiles of their ranks (Blom 1958)."""
    flat = values.reshape(len(values), -1)
    n_draws = flat.shape[1]
    quantiles = special.ndtri((np.arange(n_draws) + 0.625) / (n_draws + 0.25))
    normalised = np.empty(flat.shape)
    np.put_along_axis(normalised, flat.argsort(axis=1), quantiles, axis=1)
    return normalised.reshape(values.shape)
