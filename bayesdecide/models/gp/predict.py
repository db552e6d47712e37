"""Evaluating a Gaussian process's draws on any units.

A draw's value at a point is its "prior" weights times the random features there, plus its "update"
weights times the kernel between the fitted points and that point (Wilson et al. 2020).
"""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesdecide.distributions import Distribution
from bayesdecide.evidence.base import ALL, Response, Units
from bayesdecide.models.base import Samples
from bayesdecide.models.families.symmetric import Normal
from bayesdecide.models.gp.inputs import InputSpace, distinct_points, tiles_of
from bayesdecide.runtime.parallel import in_parallel


class _SameLengths(NamedTuple):
    """The draws that have one length factor, and so share their features and covariances."""

    length_factor: float
    draws: np.ndarray
    prior_weights: np.ndarray
    update_weights: np.ndarray


class KernelPredictor:
    """Evaluates the draws, those with the same lengths together."""

    def __init__(
        self,
        samples: Samples,
        *,
        space: InputSpace,
        fitted_points: np.ndarray,
        spectra: Sequence[np.ndarray],
        family: Normal,
    ) -> None:
        self._space = space
        self._fitted_points = fitted_points
        self._spectra = spectra
        self._family = family
        self._log_noise = samples["log_noise"]
        self._groups = []
        length_factors = samples["stretch"][:, 0]
        for length_factor in np.unique(length_factors):
            draws = np.flatnonzero(length_factors == length_factor)
            group = _SameLengths(
                length_factor=float(length_factor),
                draws=draws,
                prior_weights=samples["prior"][draws],
                update_weights=samples["update"][draws],
            )
            self._groups.append(group)

    def __call__(self, x: np.ndarray) -> Response:
        """Return the response of encoded units."""
        space = self._space

        def respond(action: Hashable, units: Units = ALL) -> Distribution:
            points = space.points(x[units], action)
            means = np.empty((len(self._log_noise), len(points)))
            for group in self._groups:
                features = space.random_features(points, group.length_factor, self._spectra)
                means[group.draws] = group.prior_weights @ features.T
                covariance = space.covariance(self._fitted_points, points, group.length_factor)
                means[group.draws] += group.update_weights @ covariance
            return self._family.distribution({"mean": means, "log_noise": self._log_noise})

        return respond

    def average(self, x: np.ndarray, weight: np.ndarray, actions: Sequence[Hashable]) -> np.ndarray:
        """Return the (draw, action) weighted mean over units.

        A draw is linear in its features and covariances, so those are averaged first.
        """
        points = self._space.points(x, actions[0])
        points, _, shares = distinct_points(points, weight / weight.sum())
        distinct_x = points[:, :-1]

        def features_of_tile(length_factor: float, tile: slice) -> np.ndarray:
            tile_shares = shares[tile].astype(np.float32)
            by_action = []
            for action in actions:
                tile_points = self._space.points(distinct_x[tile], action)
                features = self._space.random_features(tile_points, length_factor, self._spectra)
                by_action.append(tile_shares @ features)
            return np.array(by_action, float)

        means = np.empty((len(self._log_noise), len(actions)))
        for group in self._groups:
            covariance = self._space.mean_covariance(
                self._fitted_points,
                x=distinct_x,
                weight=shares,
                actions=actions,
                length_factor=group.length_factor,
            )
            of_tile = partial(features_of_tile, group.length_factor)
            mean_features = np.sum(list(in_parallel(of_tile, tiles_of(len(points)))), axis=0)
            means[group.draws] = (
                group.prior_weights @ mean_features.T + group.update_weights @ covariance
            )
        return self._family.centre + self._family.spread * means
