"""One chain of the whole model."""

from collections.abc import Callable

import numpy as np

from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.sampler.auxiliary_gradient import AuxiliaryGradientSampler
from bayesdecide.models.response.sampler.chain import ResponseChain
from bayesdecide.models.response.sampler.normal import NormalSampler

Draw = dict[str, np.ndarray]

_TUNING_INTERVAL = 10  # sweeps of the warm-up, which is also how long product terms wait at first
# The work on product terms in a sweep that is only a proposal, as a share of the usual. Such sweeps
# are several to a draw.
_PROPOSAL_EFFORT = 0.4


def _do_nothing() -> None:
    pass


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
        rng = np.random.default_rng(seed)
        self._is_continued = earlier is not None
        self._samplers: list[NormalSampler | AuxiliaryGradientSampler] = []
        self._chains: dict[str, ResponseChain] = {}
        for part, design in zip(model.parts, designs, strict=True):
            arm = model.trial.arm[part.rows]
            chains = {
                name: ResponseChain(
                    rng, model.layouts[name], model.basis, model.factor_dictionary, design, arm
                )
                for name in part.likelihood.responses
            }
            if earlier is not None:
                for name, chain in chains.items():
                    chain.start_from(earlier._chains[name])
            self._chains |= chains
            sampler_class = NormalSampler if part.likelihood.conjugate else AuxiliaryGradientSampler
            self._samplers.append(sampler_class(part, chains, model.priors))

    def warm_up(self, sweeps: int, tick: Callable[[], None] = _do_nothing) -> None:
        """Find the posterior and tune. Product terms start once the smooth terms have settled."""
        for iteration in range(sweeps):
            has_settled = iteration > 0 or self._is_continued
            for sampler in self._samplers:
                if has_settled and iteration % _TUNING_INTERVAL == 0:
                    effort = 1.0 if isinstance(sampler, NormalSampler) else _PROPOSAL_EFFORT
                    for chain in sampler.chains.values():
                        chain.tune(effort)
                sampler.warm(iteration)
            tick()

    def sample(
        self,
        draws: int,
        thin: int,
        tick: Callable[[], None] = _do_nothing,
        search_share: float = 1.0,
    ) -> list[Draw]:
        """Keep a draw after every `thin` sweeps, of which a share try moves on the product terms."""
        for chain in self._chains.values():
            chain.searching = search_share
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
        return self._chains[response].fitted()

    def _draw(self) -> Draw:
        draw: Draw = {}
        for sampler in self._samplers:
            draw |= sampler.extras()
            for name, chain in sampler.chains.items():
                draw |= {f"{name}_{key}": value for key, value in chain.draw().items()}
        return draw
