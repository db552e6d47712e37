"""The sampler for normal noise, which is conjugate and needs only sums of squares."""

import numpy as np

from bayesdecide.models.families.base import Part
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.sampler.chain import ResponseChain

_LEAST_VARIANCE = 1e-8  # of the outcome's, so that data without noise still give a posterior


class NormalSampler:
    """Alternates a sweep of the response with a draw of each action's noise."""

    def __init__(self, part: Part, chains: dict[str, ResponseChain], priors: Priors) -> None:
        self.part, self.chains, self.priors = part, chains, priors
        (self._chain,) = chains.values()
        self._chain.set_weights(part.weight)
        self._chain.set_response(part.y)
        self._counts = np.bincount(part.group, part.weight, part.groups)
        squares = np.bincount(
            part.group,
            part.weight * (part.y**2 + part.known.get("unseen_variance", 0)),
            part.groups,
        )
        self._squares = squares + _LEAST_VARIANCE * self._counts
        self._precision = np.full(part.groups, priors.noise**-2)
        self._typical = priors.noise

    def warm(self, iteration: int) -> None:
        """Take a step of the warm-up."""
        self.step()

    def step(self) -> None:
        """Take a step."""
        rng, pooling = self._chain.rng, self.priors.noise_pooling
        explained = self._chain.sweep(self._precision, explain=True)
        if not self.priors.learn_scales:
            return
        residual = np.maximum(
            self._squares - explained.reshape(self.part.groups, -1).sum(axis=1), 0
        )
        rate = (residual + pooling * self._typical**2) / 2
        self._precision = rng.standard_gamma((self._counts + pooling) / 2) / rate
        typical_rate = (self.priors.noise**-2 + pooling * self._precision.sum()) / 2
        typical_shape = (1 + pooling * self.part.groups) / 2
        self._typical = np.sqrt(rng.standard_gamma(typical_shape) / typical_rate)

    def extras(self) -> dict[str, np.ndarray]:
        """Return the parameters other than the response."""
        return {"log_noise": -np.log(self._precision) / 2, "typical_noise": np.array(self._typical)}
