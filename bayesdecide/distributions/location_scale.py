"""Any of SciPy's continuous distributions, shifted and scaled."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from bayesdecide.distributions.base import Array, Distribution
from bayesdecide.distributions.quadrature import integrate

_LEAST_PROBABILITY = 1e-200  # keeps a quantile finite where a point lies below every outcome


@dataclass(frozen=True, eq=False)
class LocationScale(Distribution):
    """The outcome ``location + scale * z``, where z has SciPy's frozen distribution `standard`.

    `location` has the full (draw, unit) shape. Pass `standard_mean` where SciPy is slow to find it.
    """

    standard: Any  # SciPy has no public type for it
    location: np.ndarray
    scale: np.ndarray
    standard_mean: np.ndarray | None = None

    @property
    def name(self) -> str:  # type: ignore[override]
        return str(self.standard.dist.name)

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        if self.standard_mean is None:
            return self._rescaled(self.standard.mean())
        return self._rescaled(self.standard_mean)

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self._rescaled(self.standard.ppf(special.ndtr(z)))

    def probability_below(self, point: Array) -> np.ndarray:
        return self.standard.cdf((point - self.location) / self.scale)

    def shortfall(self, point: Array) -> np.ndarray:
        # Integrating over the outcomes below the point alone leaves no kink to slow the quadrature.
        below = np.maximum(self.probability_below(point), _LEAST_PROBABILITY)

        def distance(z: np.ndarray) -> np.ndarray:
            return point - self._rescaled(self.standard.ppf(below * special.ndtr(z)))

        mean_distance, _ = integrate(partial(np.maximum, 0), distance, len(below), self.name)
        return below * mean_distance

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return self.standard.logpdf((outcome - self.location) / self.scale) - np.log(self.scale)

    def limits(self) -> tuple[Array, Array]:
        least, greatest = self.standard.support()
        return self._rescaled(least), self._rescaled(greatest)

    def _rescaled(self, standard: Array) -> np.ndarray:
        return self.location + self.scale * standard
