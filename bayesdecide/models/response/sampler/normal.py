"""The Gibbs sampler for normal noise, which is conjugate and needs only sums of squares.

Each group's variance is scaled inverse chi-squared around a *typical* variance that all groups share,
with `Priors.noise_pooling` degrees of freedom. The typical standard deviation is half-normal.
"""

import numpy as np

from bayesdecide.models.families.base import Part
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.sampler.chain import ResponseChain

_MIN_VARIANCE = 1e-8  # of the outcome's, so that data without noise still give a posterior


class NormalSampler:
    """Alternates a sweep of the response with a draw of each action's noise."""

    def __init__(self, part: Part, chains: dict[str, ResponseChain], priors: Priors) -> None:
        self.part = part
        self.chains = chains
        self.priors = priors
        (self._chain,) = chains.values()
        self._chain.set_weights(part.weight)
        self._chain.set_response(part.y)

        row_squares = part.weight * (part.y**2 + part.known.get("unseen_variance", 0))
        group_squares = np.bincount(part.group, row_squares, part.groups)
        self._counts = np.bincount(part.group, part.weight, part.groups)
        self._total_squares = group_squares + _MIN_VARIANCE * self._counts
        self._precision = np.full(part.groups, priors.noise**-2)
        self._typical_sd = priors.noise

    def warm(self, iteration: int) -> None:
        """Take a step of the warm-up. There is nothing to tune."""
        self.step()

    def step(self) -> None:
        """Take a step."""
        explained_by_action = self._chain.sweep(self._precision, explain=True)
        if self.priors.learn_scales:
            explained = explained_by_action.reshape(self.part.groups, -1).sum(axis=1)
            self._draw_noise(residual_squares=np.maximum(self._total_squares - explained, 0))

    def extras(self) -> dict[str, np.ndarray]:
        """Return the parameters other than the response."""
        return {
            "log_noise": -np.log(self._precision) / 2,
            "typical_noise": np.array(self._typical_sd),
        }

    def _draw_noise(self, residual_squares: np.ndarray) -> None:
        """Draw each group's precision, and then the typical variance. Both are gamma distributed."""
        rng = self._chain.rng
        df = self.priors.noise_pooling
        shape = (self._counts + df) / 2
        rate = (residual_squares + df * self._typical_sd**2) / 2
        self._precision = rng.standard_gamma(shape) / rate

        typical_shape = (1 + df * self.part.groups) / 2
        typical_rate = (self.priors.noise**-2 + df * self._precision.sum()) / 2
        self._typical_sd = np.sqrt(rng.standard_gamma(typical_shape) / typical_rate)
