"""One chain of the whole model."""

from collections.abc import Callable

import numpy as np

from bayesdecide.models.gibbs.chain import ResponseChain
from bayesdecide.models.gibbs.normal import NormalSampler
from bayesdecide.models.gibbs.tether import TetherSampler
from bayesdecide.models.model import ResponseModel

Draw = dict[str, np.ndarray]


class Chain:
    """Advances every part of the likelihood. `tick` is called after each sweep."""

    def __init__(
        self, model: ResponseModel, designs: list[np.ndarray], seed: np.random.SeedSequence
    ) -> None:
        rng = np.random.default_rng(seed)
        self._samplers: list[NormalSampler | TetherSampler] = []
        for part, design in zip(model.parts, designs, strict=True):
            likelihood, arm = part.likelihood, model.trial.arm[part.rows]
            chains = {
                name: ResponseChain(
                    rng, model.layouts[name], model.basis, model.catalogue, design, arm
                )
                for name in likelihood.responses
            }
            sampler = NormalSampler if likelihood.conjugate else TetherSampler
            self._samplers.append(sampler(part, chains, model.priors))

    def warm_up(self, sweeps: int, tick: Callable[[], None]) -> None:
        """Find the posterior and tune. Product terms start once the smooth terms have settled."""
        for iteration in range(sweeps):
            for sampler in self._samplers:
                if iteration and iteration % 10 == 0:
                    for chain in sampler.chains.values():
                        chain.tune(1.0 if isinstance(sampler, NormalSampler) else 0.4)
                sampler.warm(iteration)
            tick()

    def sample(self, draws: int, thin: int, tick: Callable[[], None]) -> list[Draw]:
        """Keep a draw after every `thin` sweeps."""
        kept = []
        for _ in range(draws):
            for _ in range(thin):
                for sampler in self._samplers:
                    sampler.step()
                tick()
            kept.append(self._draw())
        return kept

    def fitted(self, response: str) -> np.ndarray:
        """Return a response's current value for each of its rows."""
        return next(s.chains[response] for s in self._samplers if response in s.chains).fitted()

    def _draw(self) -> Draw:
        draw: Draw = {}
        for sampler in self._samplers:
            draw |= sampler.extras()
            for name, chain in sampler.chains.items():
                draw |= {f"{name}_{key}": value for key, value in chain.draw().items()}
        return draw
