"""One chain of the whole model."""

from collections.abc import Callable

import numpy as np

from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.sampler.chain import ResponseChain
from bayesdecide.models.response.sampler.normal import NormalSampler
from bayesdecide.models.response.sampler.tether import TetherSampler

Draw = dict[str, np.ndarray]


class Chain:
    """Advances every part of the likelihood. `tick` is called after each sweep.

    It may go on from where an `earlier` one, on other rows or outcomes, stopped.
    """

    def __init__(
        self,
        model: ResponseModel,
        designs: list[np.ndarray],
        seed: np.random.SeedSequence,
        earlier: Chain | None = None,
    ) -> None:
        rng, self._settled = np.random.default_rng(seed), earlier is not None
        self._samplers: list[NormalSampler | TetherSampler] = []
        self._chains: dict[str, ResponseChain] = {}
        for part, design in zip(model.parts, designs, strict=True):
            likelihood, arm = part.likelihood, model.trial.arm[part.rows]
            chains = {
                name: ResponseChain(
                    rng, model.layouts[name], model.basis, model.catalogue, design, arm
                )
                for name in likelihood.responses
            }
            if earlier is not None:
                for name, chain in chains.items():
                    chain.start_from(earlier._chains[name])
            self._chains |= chains
            sampler = NormalSampler if likelihood.conjugate else TetherSampler
            self._samplers.append(sampler(part, chains, model.priors))

    def warm_up(self, sweeps: int, tick: Callable[[], None]) -> None:
        """Find the posterior and tune. Product terms start once the smooth terms have settled."""
        for iteration in range(sweeps):
            for sampler in self._samplers:
                if (iteration or self._settled) and iteration % 10 == 0:
                    for chain in sampler.chains.values():
                        chain.tune(1.0 if isinstance(sampler, NormalSampler) else 0.4)
                sampler.warm(iteration)
            tick()

    def sample(
        self, draws: int, thin: int, tick: Callable[[], None], searching: float = 1.0
    ) -> list[Draw]:
        """Keep a draw after every `thin` sweeps, of which a share try moves on the product terms."""
        kept = []
        for chain in self._chains.values():
            chain.searching = searching
        for _ in range(draws):
            for _ in range(thin):
                for sampler in self._samplers:
                    sampler.step()
                tick()
            kept.append(self._draw())
        return kept

    def fitted(self, response: str) -> np.ndarray:
        """Return a response's current value for each of its rows."""
        return self._chains[response].fitted()

    def _draw(self) -> Draw:
        draw: Draw = {}
        for sampler in self._samplers:
            draw |= sampler.extras()
            for name, chain in sampler.chains.items():
                draw |= {f"{name}_{key}": value for key, value in chain.draw().items()}
        return draw
