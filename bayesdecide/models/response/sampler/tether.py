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

import math
from dataclasses import dataclass

import numpy as np

from bayesdecide.models.families.base import Extra, Part
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.sampler.chain import ResponseChain
from bayesdecide.models.response.sampler.pseudodata import draw_pseudodata, mismatch

_CLIMB = 16  # warm-up steps that only look for the bulk of the posterior
_REWEIGH = (24, 40, 70, 120)
_ACCEPTANCE = 0.65


@dataclass
class _Tether:
    """One response's tuning."""

    squares: np.ndarray
    summed: int = 0
    log_tension: float = -0.5


class TetherSampler:
    """Updates each response by a tethered sweep, and each extra by a random walk."""

    def __init__(self, part: Part, chains: dict[str, ResponseChain], priors: Priors) -> None:
        self.part, self.chains, self._spread = part, chains, priors.dispersion
        self._rng = next(iter(chains.values())).rng
        self._responses = {name: np.zeros(len(part.y)) for name in chains}
        self._tethers = {name: _Tether(np.zeros(len(part.y))) for name in chains}
        self._extras = part.first_extras()
        self._errors: dict[str, np.ndarray] = {}
        self._current: tuple[float, list[np.ndarray]] | None = None

    def warm(self, iteration: int) -> None:
        """Take a step of the warm-up, and tune."""
        part, climbing = self.part, iteration < _CLIMB
        reweigh = (climbing and iteration % 2 == 0) or iteration in _REWEIGH
        if reweigh:
            self._errors = part.improve_extras(self._responses, self._extras, self._spread)
            self._current = None
        if iteration <= _REWEIGH[-1]:
            values = {**self._responses, **part.per_row(self._extras)}
            for name, curvature in zip(
                self.chains, part.likelihood.curvature(part.y, values), strict=True
            ):
                self._learn_weights(name, curvature, reweigh)
        for name, chance in zip(self.chains, self.step(climbing), strict=True):
            rate = 1.0 if climbing else 2 / np.sqrt(iteration - _CLIMB + 4)
            tether = self._tethers[name]
            tether.log_tension = np.clip(tether.log_tension + rate * (_ACCEPTANCE - chance), -3, 7)

    def step(self, climbing: bool = False) -> list[float]:
        """Take a step, and return each sweep's chance of acceptance."""
        chances = [self._sweep(index, name, climbing) for index, name in enumerate(self.chains)]
        extras, rng = self.part.likelihood.extras, self._rng
        if extras and rng.random() < 0.3 * len(extras):  # they cost much and matter little
            self._walk(extras[rng.integers(len(extras))])
        return chances

    def _walk(self, extra: Extra) -> None:
        value, rng = self._extras[extra.name], self._rng
        moved = value + 2.4 * self._errors[extra.name] * rng.standard_normal(len(value))
        before, after = (
            self.part.log_posterior(self._responses, extras, extra, self._spread)
            for extras in (self._extras, self._extras | {extra.name: moved})
        )
        accept = -rng.standard_exponential(len(value)) < after - before
        self._extras[extra.name], self._current = np.where(accept, moved, value), None

    def extras(self) -> dict[str, np.ndarray]:
        """Return the parameters other than the responses."""
        return dict(self._extras)

    def _learn_weights(self, name: str, curvature: np.ndarray, reweigh: bool) -> None:
        tether = self._tethers[name]
        tether.squares += curvature**2
        tether.summed += 1
        if reweigh:
            # The root mean square, unlike the mean, keeps rows whose curvature varies from vetoing.
            mean = np.sqrt(tether.squares / tether.summed)
            self.chains[name].set_weights(
                self.part.weight * np.maximum(mean, 1e-2 * mean.sum() / max(1, len(mean)))
            )
            tether.squares, tether.summed = np.zeros(len(mean)), 0

    def _evaluate(self, responses: dict[str, np.ndarray]) -> tuple[float, list[np.ndarray]]:
        """Return the log-likelihood, and its slope in each response."""
        part = self.part
        density, *slopes = part.likelihood.evaluate(part.y, responses | part.per_row(self._extras))
        return part.weight @ density, [part.weight * slope for slope in slopes]

    def _sweep(self, index: int, name: str, climbing: bool) -> float:
        chain, rng, old = self.chains[name], self._rng, self._responses[name]
        # A random tension lets the chain leave places where the tuned one would hold it.
        tension = math.exp(self._tethers[name].log_tension + 0.8 * rng.standard_normal())
        data, weight = chain.rows.response, chain.rows.weight
        density, slopes = self._current = self._current or self._evaluate(self._responses)
        draw_pseudodata(rng, old, slopes[index], weight, tension, data)
        chain.set_response(data)
        snapshot = chain.snapshot()
        chain.sweep(1 + tension)
        moved = self._responses | {name: chain.fitted()}
        new_density, new_slopes = self._evaluate(moved)
        if climbing:
            log_ratio = new_density - density + 20 + math.sqrt(chain.width)
        else:
            log_ratio = new_density + mismatch(
                data, moved[name], new_slopes[index], weight, tension
            )
            log_ratio -= density + mismatch(data, old, slopes[index], weight, tension)
        chance = math.exp(min(log_ratio, 0)) if math.isfinite(log_ratio) else 0.0
        if rng.random() < chance:
            self._responses, self._current = moved, (new_density, new_slopes)
        else:
            chain.restore(snapshot)
        return chance
