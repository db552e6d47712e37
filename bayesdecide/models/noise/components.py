"""Mixtures of a few normal, gamma or count components, fitted to one action's residuals.

Expectation-maximisation keeps the residuals' mean exactly, so a tail counts for what it is worth.
The number of components is chosen by BIC, and their uncertainty comes from the weighted likelihood
bootstrap (Newton and Raftery 1994). Rows are binned first, so the cost hardly grows with them.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

MOST_COMPONENTS = 5
_BIN_WIDTH = 0.08  # in the normal score of a row's rank, which leaves extreme rows a bin each
_EXPOSURE_BINS = 6
_LEAST_GAIN_PER_ROW = 0.002  # a closer fit than this changes no decision, and slows every loss
_ROWS_PER_COMPONENT = 20
_STEPS, _BOOTSTRAP_STEPS = 60, 8
_TAIL_SHARES = np.array([0.003, 0.03, 0.2, 0.5])  # of the rows that a new component starts with


class Bins(NamedTuple):
    """Each bin's mean value, its mean exposure (a count's fitted mean), and its (..., bin) rows."""

    value: np.ndarray
    exposure: np.ndarray
    rows: np.ndarray


class Components(NamedTuple):
    """Each component's chance, mean and spread, as (..., component) arrays."""

    chance: np.ndarray
    mean: np.ndarray
    spread: np.ndarray


class Kind(ABC):
    """A kind of component. Arrays broadcast to (..., component, bin)."""

    @abstractmethod
    def log_density(self, bins: Bins, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Return each bin's log density, up to terms that no parameter changes."""

    @abstractmethod
    def spread(self, bins: Bins, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return the spread of the rows that each component holds."""


class NormalKind(Kind):
    """Residuals that add to the mean. The spread is a standard deviation."""

    def log_density(self, bins: Bins, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return -(((bins.value - mean) / spread) ** 2) / 2 - np.log(spread)

    def spread(self, bins: Bins, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.sqrt(_regularised((bins.value - mean) ** 2, rows))


class GammaKind(Kind):
    """Positive ratios to the mean. The spread is one over the shape."""

    def log_density(self, bins: Bins, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        shape = 1 / spread
        scaled = shape * bins.value / mean
        return shape * np.log(scaled) - scaled - special.gammaln(shape)

    def spread(self, bins: Bins, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        ratio = bins.value / mean
        deviance = _regularised(ratio - 1 - np.log(ratio), rows)
        # Within 2% of the maximum-likelihood estimate.
        return 12 * deviance / (3 - deviance + np.sqrt((deviance - 3) ** 2 + 24 * deviance))


class CountKind(Kind):
    """Negative binomial counts whose mean is a multiple of the exposure. The spread is the excess."""

    def log_density(self, bins: Bins, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        size = 1 / spread
        odds = spread * mean * bins.exposure
        ways = special.gammaln(bins.value + size) - special.gammaln(size)
        return ways + bins.value * np.log(odds) - (bins.value + size) * np.log1p(odds)

    def spread(self, bins: Bins, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        expected = mean * bins.exposure
        beyond_poisson = _total(rows * ((bins.value - expected) ** 2 - bins.value))
        return np.clip(beyond_poisson / _total(rows * expected**2), 1e-4, 50)


def binned(value: np.ndarray, weight: np.ndarray, exposure: np.ndarray | None = None) -> Bins:
    """Bin some rows by their values, and by their exposures if they have any."""
    distinct, position, counts = np.unique(value, return_inverse=True, return_counts=True)
    score = special.ndtri((counts.cumsum() - counts / 2) / len(value))
    # A bin of ranks alone could span the gap between two modes, and its mean would lie in neither.
    distance = np.arcsinh((distinct - np.median(value)) / (0.3 * value.std() + 1e-300))
    starts_a_bin = np.diff(np.floor(np.array([score, distance]) / _BIN_WIDTH)).any(axis=0)
    key = np.append(0, starts_a_bin.cumsum())[position]
    if exposure is None:
        exposure = np.ones(len(value))
    else:
        borders = np.quantile(exposure, np.arange(1, _EXPOSURE_BINS) / _EXPOSURE_BINS)
        key = key * _EXPOSURE_BINS + np.searchsorted(borders, exposure)
    _, index = np.unique(key, return_inverse=True)
    total = np.bincount(index, weight)
    return Bins(
        value=np.bincount(index, weight * value) / total,
        exposure=np.bincount(index, weight * exposure) / total,
        rows=total * weight.sum() / (weight @ weight),  # they sum to the effective number
    )


def fit_mixture(kind: Kind, bins: Bins) -> Components:
    """Return the mixture with the fewest components that the residuals allow."""
    rows = bins.rows.sum()
    penalty = max(1.5 * np.log(rows), _LEAST_GAIN_PER_ROW * rows)
    best, membership, height = _climbed(kind, bins, np.ones((1, len(bins.value))), steps=1)
    while len(best.chance) < min(MOST_COMPONENTS, rows // _ROWS_PER_COMPONENT):
        found, memberships, heights = _climbed(kind, bins, _starts(bins, membership), _STEPS)
        winner = int(heights.argmax())
        if heights[winner] - height < penalty:
            break
        best = Components(*(each[winner] for each in found))
        membership = memberships[winner]
        height = heights[winner]
    return best


def bootstrap(
    kind: Kind, bins: Bins, fitted: Components, rng: np.random.Generator, count: int
) -> Components:
    """Return (draw, component) mixtures, each refitted to the rows under random weights."""
    reweighted = bins._replace(rows=rng.standard_gamma(bins.rows, (count, len(bins.rows))))
    return _climbed(kind, reweighted, _memberships(kind, bins, fitted)[0], _BOOTSTRAP_STEPS)[0]


def _climbed(
    kind: Kind, bins: Bins, membership: np.ndarray, steps: int
) -> tuple[Components, np.ndarray, np.ndarray]:
    """Run expectation-maximisation. Return the components, memberships and log-likelihood."""
    for _ in range(steps):
        rows = (membership + 1e-12) * (bins.rows[..., None, :] + 1e-12)
        mean = _total(rows * bins.value) / _total(rows * bins.exposure)
        if not isinstance(kind, NormalKind):
            mean = np.maximum(mean, 1e-9)
        chance = _total(rows) / rows.sum(axis=(-2, -1), keepdims=True)
        found = Components(chance[..., 0], mean[..., 0], kind.spread(bins, rows, mean)[..., 0])
        membership, log_density = _memberships(kind, bins, found)
    return found, membership, (log_density * bins.rows).sum(axis=-1)


def _memberships(kind: Kind, bins: Bins, mixture: Components) -> tuple[np.ndarray, np.ndarray]:
    """Return the chance that each bin came from each component, and each bin's log density."""
    chance, mean, spread = (each[..., None] for each in mixture)
    joint = np.log(chance) + kind.log_density(bins, mean, spread)
    greatest = joint.max(axis=-2, keepdims=True)
    relative = np.exp(joint - greatest)
    total = relative.sum(axis=-2, keepdims=True)
    return relative / total, (greatest + np.log(total))[..., 0, :]


def _starts(bins: Bins, membership: np.ndarray) -> np.ndarray:
    """Return (start, component, bin) memberships that give a new component one tail, or both."""
    order = np.argsort(bins.value / bins.exposure, kind="stable")
    shares = bins.rows[order] / bins.rows.sum()
    below, above = np.empty((2, len(order)))
    below[order] = shares.cumsum() - shares
    above[order] = 1 - shares.cumsum()
    tails = [side < share for side in (below, above) for share in _TAIL_SHARES]
    tails += [np.minimum(below, above) < share / 2 for share in _TAIL_SHARES[1:]]
    taken = 0.98 * np.array(tails)[:, None, :]
    return np.concatenate([membership * (1 - taken), taken], axis=1)


def _regularised(deviations: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Average each component's deviations with one row of all the components', so that none collapses."""
    totals = _total(rows * deviations)
    pooled = totals.sum(axis=-2, keepdims=True) / rows.sum(axis=(-2, -1), keepdims=True)
    return (totals + pooled) / (_total(rows) + 1) + 1e-8


def _total(values: np.ndarray) -> np.ndarray:
    return values.sum(axis=-1, keepdims=True)
