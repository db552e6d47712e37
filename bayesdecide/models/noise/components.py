"""Mixtures of a few normal, gamma or count components, fitted to one action's residuals.

Expectation-maximisation (Dempster, Laird and Rubin 1977) keeps the residuals' mean exactly, so a tail
counts for what it is worth. The number of components is chosen by BIC (Schwarz 1978), and their
uncertainty comes from the weighted likelihood bootstrap (Newton and Raftery 1994). Rows are binned
first, so the cost hardly grows with them.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

MAX_COMPONENTS = 5  # every loss costs a term for each
_MIN_ROWS_PER_COMPONENT = 20  # on average, so that a small sample gets a simple shape
_BIC_PENALTY = 1.5  # times the log of the rows: half of a component's three parameters
_MIN_GAIN_PER_ROW = 0.002  # a closer fit than this changes no decision, and slows every loss

# Narrower and more numerous bins fit more closely, and more slowly.
_BIN_WIDTH = 0.08  # in the normal quantile of a row's rank, which leaves extreme rows a bin each
_LINEAR_ZONE = (
    0.3  # in standard deviations from the median; beyond it, bins widen with the distance
)
_EXPOSURE_BINS = 6

_EM_STEPS = 60
_BOOTSTRAP_STEPS = 8  # fewer will do, since these start from the fitted mixture
_TAIL_SHARES = np.array([0.003, 0.03, 0.2, 0.5])  # of the rows that a new component starts with
_STARTING_RESPONSIBILITY = 0.98  # for those rows; below one, so that no old component is left empty
_EXCESS_RANGE = (1e-4, 50)  # of a count component, from nearly Poisson to nearly always zero


class Bins(NamedTuple):
    """Binned residuals.

    Attributes
    ----------
    value : (bin,) array
        The mean of the rows' values.
    exposure : (bin,) array
        The mean of their fitted means if they are counts, and otherwise one.
    rows : (..., bin) array
        The effective number of rows.
    """

    value: np.ndarray
    exposure: np.ndarray
    rows: np.ndarray


class Components(NamedTuple):
    """Each component's probability, mean and spread, as (..., component) arrays."""

    probability: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    def select(self, index: int | np.ndarray | tuple[slice, int]) -> Components:
        """Apply one index to all three arrays."""
        return Components(self.probability[index], self.mean[index], self.spread[index])


class _MixtureFit(NamedTuple):
    """Components, their (..., component, bin) responsibilities, and their log-likelihood."""

    components: Components
    responsibility: np.ndarray
    log_likelihood: np.ndarray


class Kind(ABC):
    """A kind of component. Arrays broadcast to (..., component, bin)."""

    @abstractmethod
    def log_density(self, bins: Bins, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Return each bin's log density, up to terms that no parameter changes."""

    @abstractmethod
    def spread(self, bins: Bins, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Estimate each component's spread from the rows that it holds in each bin."""


class NormalKind(Kind):
    """Residuals that add to the mean. The spread is a standard deviation."""

    def log_density(self, bins: Bins, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return -(((bins.value - mean) / spread) ** 2) / 2 - np.log(spread)

    def spread(self, bins: Bins, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.sqrt(_regularised_mean((bins.value - mean) ** 2, rows))


class GammaKind(Kind):
    """Positive ratios to the mean. The spread is one over the shape."""

    def log_density(self, bins: Bins, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        shape = 1 / spread
        scaled = shape * bins.value / mean
        return shape * np.log(scaled) - scaled - special.gammaln(shape)

    def spread(self, bins: Bins, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        ratio = bins.value / mean
        deviance = _regularised_mean(ratio - 1 - np.log(ratio), rows)
        # Within 2% of the maximum-likelihood estimate (Minka 2002).
        return 12 * deviance / (3 - deviance + np.sqrt((deviance - 3) ** 2 + 24 * deviance))


class CountKind(Kind):
    """Negative binomial counts whose mean is a multiple of the exposure.

    The spread is the excess, in a variance of ``mean + excess * mean ** 2``. It is estimated by moments.
    """

    def log_density(self, bins: Bins, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        size = 1 / spread
        odds = spread * mean * bins.exposure
        log_coefficient = special.gammaln(bins.value + size) - special.gammaln(size)
        return log_coefficient + bins.value * np.log(odds) - (bins.value + size) * np.log1p(odds)

    def spread(self, bins: Bins, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        expected = mean * bins.exposure
        beyond_poisson = _sum_over_bins(rows * ((bins.value - expected) ** 2 - bins.value))
        return np.clip(beyond_poisson / _sum_over_bins(rows * expected**2), *_EXCESS_RANGE)


def binned(value: np.ndarray, weight: np.ndarray, exposure: np.ndarray | None = None) -> Bins:
    """Bin some rows by their values, and by their exposures if they have any."""
    key = _value_bins(value)
    if exposure is None:
        exposure = np.ones(len(value))
    else:
        borders = np.quantile(exposure, np.arange(1, _EXPOSURE_BINS) / _EXPOSURE_BINS)
        key = key * _EXPOSURE_BINS + np.searchsorted(borders, exposure)
    _, bin_of_row = np.unique(key, return_inverse=True)
    bin_weight = np.bincount(bin_of_row, weight)
    return Bins(
        value=np.bincount(bin_of_row, weight * value) / bin_weight,
        exposure=np.bincount(bin_of_row, weight * exposure) / bin_weight,
        rows=bin_weight * weight.sum() / (weight @ weight),  # they sum to the effective number
    )


def _value_bins(value: np.ndarray) -> np.ndarray:
    """Return each row's bin, which is narrow both in rank and in value."""
    distinct, position, counts = np.unique(value, return_inverse=True, return_counts=True)
    normal_quantile = special.ndtri((counts.cumsum() - counts / 2) / len(value))
    # A bin of ranks alone could span the space between two modes, and its mean would lie in neither.
    distance = np.arcsinh((distinct - np.median(value)) / (_LINEAR_ZONE * value.std() + 1e-300))
    cells = np.floor(np.array([normal_quantile, distance]) / _BIN_WIDTH)
    starts_a_bin = np.diff(cells).any(axis=0)
    return np.append(0, starts_a_bin.cumsum())[position]


def fit_mixture(kind: Kind, bins: Bins) -> Components:
    """Return the mixture with the fewest components that the residuals allow."""
    n_rows = bins.rows.sum()
    penalty = max(_BIC_PENALTY * np.log(n_rows), _MIN_GAIN_PER_ROW * n_rows)
    max_components = min(MAX_COMPONENTS, n_rows // _MIN_ROWS_PER_COMPONENT)
    best = _run_em(kind, bins, np.ones((1, len(bins.value))), steps=1)
    while len(best.components.probability) < max_components:
        fits = _run_em(kind, bins, _starts(bins, best.responsibility), _EM_STEPS)
        winner = int(fits.log_likelihood.argmax())
        if fits.log_likelihood[winner] - best.log_likelihood < penalty:
            break
        best = _MixtureFit(
            components=fits.components.select(winner),
            responsibility=fits.responsibility[winner],
            log_likelihood=fits.log_likelihood[winner],
        )
    return best.components


def bootstrap(
    kind: Kind, bins: Bins, fitted: Components, rng: np.random.Generator, count: int
) -> Components:
    """Return (draw, component) mixtures, each refitted to the rows under random weights."""
    reweighted = bins._replace(rows=rng.standard_gamma(bins.rows, (count, len(bins.rows))))
    responsibility, _ = _expectation_step(kind, bins, fitted)
    return _run_em(kind, reweighted, responsibility, _BOOTSTRAP_STEPS).components


def _run_em(kind: Kind, bins: Bins, responsibility: np.ndarray, steps: int) -> _MixtureFit:
    """Run expectation-maximisation, for all leading indices at once."""
    for _ in range(steps):
        mixture = _maximisation_step(kind, bins, responsibility)
        responsibility, log_density = _expectation_step(kind, bins, mixture)
    return _MixtureFit(mixture, responsibility, (log_density * bins.rows).sum(axis=-1))


def _maximisation_step(kind: Kind, bins: Bins, responsibility: np.ndarray) -> Components:
    rows = (responsibility + 1e-12) * (bins.rows[..., None, :] + 1e-12)
    mean = _sum_over_bins(rows * bins.value) / _sum_over_bins(rows * bins.exposure)
    if not isinstance(kind, NormalKind):
        mean = np.maximum(mean, 1e-9)
    probability = _sum_over_bins(rows) / rows.sum(axis=(-2, -1), keepdims=True)
    spread = kind.spread(bins, rows, mean)
    return Components(probability=probability[..., 0], mean=mean[..., 0], spread=spread[..., 0])


def _expectation_step(kind: Kind, bins: Bins, mixture: Components) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability that each bin came from each component, and each bin's log density."""
    probability, mean, spread = (array[..., None] for array in mixture)
    log_joint = np.log(probability) + kind.log_density(bins, mean, spread)
    greatest = log_joint.max(axis=-2, keepdims=True)
    relative = np.exp(log_joint - greatest)
    total = relative.sum(axis=-2, keepdims=True)
    log_density = greatest + np.log(total)
    return relative / total, log_density[..., 0, :]


def _starts(bins: Bins, responsibility: np.ndarray) -> np.ndarray:
    """Return (start, component, bin) responsibilities that give a new component one tail, or both."""
    order = np.argsort(bins.value / bins.exposure, kind="stable")
    shares = bins.rows[order] / bins.rows.sum()
    share_below, share_above = np.empty((2, len(order)))
    share_below[order] = shares.cumsum() - shares
    share_above[order] = 1 - shares.cumsum()
    tails = [side < share for side in (share_below, share_above) for share in _TAIL_SHARES]
    tails += [np.minimum(share_below, share_above) < share / 2 for share in _TAIL_SHARES[1:]]
    of_new_component = _STARTING_RESPONSIBILITY * np.array(tails)[:, None, :]
    return np.concatenate([responsibility * (1 - of_new_component), of_new_component], axis=1)


def _regularised_mean(deviations: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Average each component's deviations with one row of all the components', so that none collapses."""
    totals = _sum_over_bins(rows * deviations)
    pooled = totals.sum(axis=-2, keepdims=True) / rows.sum(axis=(-2, -1), keepdims=True)
    return (totals + pooled) / (_sum_over_bins(rows) + 1) + 1e-8


def _sum_over_bins(values: np.ndarray) -> np.ndarray:
    return values.sum(axis=-1, keepdims=True)
