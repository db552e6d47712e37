"""Exact sampling under any smooth likelihood, with the Gaussian sweep as the proposal.

Let f be the rows' current response, g the slope of their log-likelihood, and w a guess at its
curvature, fixed after warm-up. With W = (1 + k) w, each step draws pseudo-data

    t ~ Normal(f + g / W, variance k / ((1 + k) W)),

sweeps the response as if t were normal data with precision W, and accepts or rejects the sweep.
If the log-likelihood were quadratic with curvature w, every sweep would be accepted. The *tension*
k ties a sweep to where it began: near zero the draws are almost independent, and larger values
trade distance for acceptance. It is tuned in warm-up. This extends the auxiliary gradient sampler
of Titsias and Papaspiliopoulos (2018) with curvature, so the Gram matrix is built only once.
"""

from dataclasses import dataclass

import numpy as np

from bayesdecide.models.families.base import Part
from bayesdecide.models.gibbs.chain import ResponseChain
from bayesdecide.models.priors import Priors

_CLIMB = 16  # warm-up steps that only look for the bulk of the posterior
_REWEIGH = (24, 40, 70, 120)
_ACCEPTANCE = 0.65


@dataclass
class _Tether:
    """One response's tuning."""

    weight: np.ndarray
    curvature_sum: np.ndarray
    summed: int = 0
    log_tension: float = -0.5


class TetherSampler:
    """Updates each response by a tethered sweep, and each extra by a random walk."""

    def __init__(self, part: Part, chains: dict[str, ResponseChain], priors: Priors) -> None:
        self.part, self.chains, self._spread = part, chains, priors.dispersion
        self._rng = next(iter(chains.values())).rng
        self._responses = {name: np.zeros(len(part.y)) for name in chains}
        self._tethers = {name: _Tether(*np.zeros((2, len(part.y)))) for name in chains}
        self._extras = part.first_extras()
        self._errors: dict[str, np.ndarray] = {}

    def warm(self, iteration: int) -> None:
        """Take a step of the warm-up, and tune."""
        part, climbing = self.part, iteration < _CLIMB
        reweigh = (climbing and iteration % 2 == 0) or iteration in _REWEIGH
        if reweigh:
            self._errors = part.improve_extras(self._responses, self._extras, self._spread)
        if iteration <= _REWEIGH[-1]:
            values = {**self._responses, **part.per_row(self._extras)}
            for name, curvature in zip(self.chains, part.likelihood.curvature(part.y, values), strict=True):
                self._learn_weights(name, curvature, reweigh)
        for name, chance in zip(self.chains, self.step(climbing), strict=True):
            rate = 1.0 if climbing else 2 / np.sqrt(iteration - _CLIMB + 4)
            tether = self._tethers[name]
            tether.log_tension = np.clip(tether.log_tension + rate * (_ACCEPTANCE - chance), -3, 7)

    def step(self, climbing: bool = False) -> list[float]:
        """Take a step, and return each sweep's chance of acceptance."""
        chances = [self._sweep(index, name, climbing) for index, name in enumerate(self.chains)]
        for extra in self.part.likelihood.extras:
            value = self._extras[extra.name]
            moved = value + 2.4 * self._errors[extra.name] * self._rng.standard_normal(len(value))
            before, after = (
                self.part.log_posterior(self._responses, extras, extra, self._spread)
                for extras in (self._extras, {**self._extras, extra.name: moved})
            )
            accept = -self._rng.standard_exponential(len(value)) < after - before
            self._extras[extra.name] = np.where(accept, moved, value)
        return chances

    def extras(self) -> dict[str, np.ndarray]:
        """Return the parameters other than the responses."""
        return dict(self._extras)

    def _learn_weights(self, name: str, curvature: np.ndarray, reweigh: bool) -> None:
        tether = self._tethers[name]
        tether.curvature_sum += curvature
        tether.summed += 1
        if reweigh:
            mean = tether.curvature_sum / tether.summed
            self.chains[name].set_weights(self.part.weight * np.maximum(mean, 1e-3 * mean.mean()))
            tether.weight = self.chains[name].rows.weight.astype(float)
            tether.curvature_sum, tether.summed = np.zeros(len(mean)), 0

    def _sweep(self, index: int, name: str, climbing: bool) -> float:
        part, chain, tether, rng = self.part, self.chains[name], self._tethers[name], self._rng
        # A random tension lets the chain leave places where the tuned one would hold it.
        tension = np.exp(tether.log_tension + 0.8 * rng.standard_normal())
        precision = (1 + tension) * tether.weight
        others = {**self._responses, **part.per_row(self._extras)}

        def evaluate(response: np.ndarray) -> tuple[float, np.ndarray]:
            density, *slopes = part.likelihood.evaluate(part.y, {**others, name: response})
            return part.weight @ density, part.weight * slopes[index] / precision

        def mismatch(response: np.ndarray, density: float, drift: np.ndarray) -> float:
            """Return the log ratio of the true density of the pseudo-data to the sweep's."""
            gap = chain.rows.response - response
            squares = gap**2 - (gap - drift) ** 2 * ((1 + tension) / tension)
            return density + precision @ squares / 2

        old = self._responses[name]
        density, drift = evaluate(old)
        noise = rng.standard_normal(len(old), np.float32)
        chain.set_response(old + drift + noise * np.sqrt(tension / (1 + tension) / precision))
        snapshot = chain.snapshot()
        chain.sweep(1 + tension)
        new = chain.fitted()
        new_density, new_drift = evaluate(new)
        if climbing:
            log_ratio = min(0, new_density - density + 20 + np.sqrt(chain.width))
        else:
            log_ratio = mismatch(new, new_density, new_drift) - mismatch(old, density, drift)
        chance = float(np.exp(min(log_ratio, 0))) if np.isfinite(log_ratio) else 0.0
        if rng.random() < chance:
            self._responses[name] = new
        else:
            chain.restore(snapshot)
        return chance
