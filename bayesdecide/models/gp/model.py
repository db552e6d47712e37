"""The exact Gaussian process: its posterior, and its draws as functions.

The standardised outcome is f + noise, where the noise has variance s² and f has covariance
``s² * gain * kernel``. The variance has an inverse-gamma prior and is integrated out. The gain, and
a stretch of all lengths, have priors on a lattice whose posterior is summed outward from its mode.
Rows with the same inputs are merged, which is exact and often leaves far fewer.

A draw is a function: a prior draw from random features, plus the exact update that conditions it
on the data (Wilson et al. 2020). Draws come in mirrored pairs, so their mean is the exact posterior
mean; only their spread depends on the number of features. Past `MOST_DIRECT` distinct rows the spread
uses inducing points, which errs on the wide side.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model, Run, Samples, Setting, Variables
from bayesdecide.models.checks import tempering, total_log_likelihood
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.families.symmetric import Normal
from bayesdecide.models.gp.inputs import Space, distinct
from bayesdecide.models.gp.kernels import Kernel
from bayesdecide.models.gp.predict import KernelReplay
from bayesdecide.models.gp.solvers import MOST_DIRECT, Solver, solver_for

if TYPE_CHECKING:
    import pymc

MOST_POINTS = 25_000
_FEATURES = 2048
_NOISE_SHAPE, _NOISE_RATE = 1.0, 1e-3
_GAIN_STEP, _STRETCH_STEP = float(np.exp(1)), 1.6
_LATTICE = list(product(range(-8, 15), range(-5, 6)))
_NEGLIGIBLE = 5.0  # in log posterior
Node = tuple[float, float]


class _Merged(NamedTuple):
    points: np.ndarray
    weight: np.ndarray
    mean: np.ndarray
    within: float


@dataclass(frozen=True, eq=False)
class KernelModel(Model):
    """A Gaussian process with a user's kernel. `spectra` fix each simple kernel's random features.

    `centre` is the node of the lattice on which the priors of the gain and the stretch are centred.
    """

    sampler = "exact"

    trial: Trial
    family: Normal
    kernel: Kernel
    learn_scales: bool
    spectra: tuple[np.ndarray, ...]
    centre: tuple[float, float] = (0, 0)

    @classmethod
    def build(cls, trial: Trial, kernel: Kernel, learn_scales: bool, seed: int) -> KernelModel:
        """Check a kernel against a trial, or refuse too many rows."""
        if not isinstance(kernel, Kernel) or trial.position("trials") is not None:
            raise InputError(
                "kernel must come from bayesdecide.kernels, and cannot be used with trials."
            )
        space, rng = Space(trial, kernel), np.random.default_rng([seed, 1])
        sizes = [space.inputs(leaf, space.fitted[:1], 1).shape[1] for leaf in kernel.leaves()]
        spectra = [
            leaf.spectrum(rng, n, _FEATURES) for leaf, n in zip(kernel.leaves(), sizes, strict=True)
        ]
        model = cls(trial, Normal.learn(trial.y), kernel, learn_scales, tuple(spectra))
        if (count := len(model.merged.points)) > MOST_POINTS:
            raise InputError(
                f"This Gaussian process on {count:,} distinct rows would need about "
                f"{5 * count**2 / 1e9:.0f} GB, and the limit is {MOST_POINTS:,} rows. Leave out the "
                "kernel to use the default model, which has no such limit."
            )
        return model

    @property
    def description(self) -> str:
        if len(self.merged.points) > MOST_DIRECT:
            return "normal, with a Gaussian process (exact mean, approximate spread)"
        return "normal, with an exact Gaussian process"

    @cached_property
    def space(self) -> Space:
        """The kernel on this trial's columns."""
        return Space(self.trial, self.kernel)

    @cached_property
    def merged(self) -> _Merged:
        """The distinct points, with their weights and means, and the squares within them."""
        points, position, weight = distinct(self.space.fitted, self.trial.weight)
        y = (self.trial.y - self.family.centre) / self.family.spread
        mean = np.bincount(position, self.trial.weight * y) / weight
        return _Merged(points, weight, mean, float(self.trial.weight @ (y - mean[position]) ** 2))

    def sample(self, run: Run) -> tuple[Samples, Convergence, list[Diagnostic]]:
        chains, draws = run.chains, run.draws
        rng, pairs = np.random.default_rng(run.seed), (chains * draws + 1) // 2
        heights = self._explore() if self.learn_scales else {self.centre: 0.0}
        counts = rng.multinomial(pairs, special.softmax(list(heights.values())))
        groups = [self._draw(rng, node, n) for node, n in zip(heights, counts, strict=True) if n]
        order = rng.permutation(pairs)
        samples = {
            name: np.concatenate([group[name] for group in groups])[order].reshape(2 * pairs, -1)[
                : chains * draws
            ]
            for name in groups[0]
        }
        return samples, Convergence(float(chains * draws), 1.0, draws), []

    def settings(self) -> dict[str, Setting]:
        variance, length = _scales(self.centre)
        lengths = any(leaf.stationary for leaf in self.kernel.leaves())
        return {"variance": Setting(variance, 4), "length": Setting(length, 2 if lengths else 1)}

    def changed(self, settings: Mapping[str, float]) -> KernelModel:
        values = {name: each.value for name, each in self.settings().items()} | dict(settings)
        if min(values.values()) <= 0:
            raise InputError("A kernel's variance and length are factors, and must be above zero.")
        centre = np.log([values["variance"], values["length"]]) / np.log(_scales((1, 1)))
        trial = self.trial.tempered(values.get("likelihood", 1.0))
        return replace(self, trial=trial, centre=tuple(centre.round(12).tolist()))

    def log_ratio(self, other: Any, samples: Samples) -> np.ndarray | None:
        if not isinstance(other, KernelModel) or other.spectra is not self.spectra:
            return None
        if not self.learn_scales and other.centre != self.centre:
            return None
        node = np.log([samples["gain"][:, 0], samples["stretch"][:, 0]]).T / np.log(_scales((1, 1)))
        ratio = other._log_prior(node.T) - self._log_prior(node.T)
        return ratio + tempering(
            self.trial,
            other.trial,
            lambda: total_log_likelihood(self.trial, self.predictor(samples)),
        )

    def on(self, trial: Trial) -> KernelModel:
        return replace(self, trial=trial, family=Normal.learn(trial.y))

    def average(
        self, predictor: Any, x: np.ndarray, weight: np.ndarray, actions: Sequence[Any]
    ) -> np.ndarray:
        return predictor.average(x, weight, actions)

    def prior_samples(self, count: int, seed: int) -> Samples:
        rng, nodes = np.random.default_rng(seed), _LATTICE if self.learn_scales else [self.centre]
        chosen = rng.choice(
            len(nodes), count, p=special.softmax([self._log_prior(node) for node in nodes])
        )
        gain, stretch = np.array([_scales(nodes[index]) for index in chosen]).T[..., None]
        noise = np.sqrt(_NOISE_RATE / rng.standard_gamma(_NOISE_SHAPE, (count, 1)))
        weights = noise * np.sqrt(gain / _FEATURES) * rng.standard_normal((count, _FEATURES))
        update = np.zeros((count, len(self.merged.points)))
        return {
            "gain": gain,
            "stretch": stretch,
            "log_noise": np.log(noise),
            "prior": weights,
            "update": update,
        }

    def predictor(self, samples: Samples, seed: int = 0) -> KernelReplay:
        return KernelReplay(self, samples)

    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        names = [name for name in ("log_noise", "gain", "stretch") if np.ptp(samples[name]) > 0]
        return {name: ((), samples[name][:, 0]) for name in names}, {}

    def to_pymc(self) -> "pymc.Model":
        import pymc as pm
        import pytensor.tensor as pt

        trial, nodes = self.trial, _LATTICE if self.learn_scales else [self.centre]
        gains, stretches = np.array([_scales(node) for node in nodes]).T
        distinct, which = np.unique(stretches, return_inverse=True)
        kernels = [
            self.space.covariance(self.space.fitted, self.space.fitted, each) for each in distinct
        ]
        with pm.Model(model=None) as model:
            node = pm.Categorical(
                "node", special.softmax([self._log_prior(node) for node in nodes])
            )
            variance = pm.InverseGamma("noise_variance", _NOISE_SHAPE, _NOISE_RATE)
            signal = (
                pt.as_tensor(gains)[node]
                * pt.as_tensor(np.array(kernels))[pt.as_tensor(which)[node]]
            )
            covariance = variance * (signal + np.diag(1 / trial.weight))
            pm.MvNormal(
                "outcome", 0 * trial.y, covariance, observed=self.family.standardise(trial.y)
            )
            # A weight counts a row more or less often, which is not quite to change its noise.
            pm.Potential("weights", (len(trial.y) - trial.weight.sum()) / 2 * pt.log(variance))
        return model

    def _log_prior(self, node: Any) -> Any:
        return -(((node[0] - self.centre[0]) / 3) ** 2 + ((node[1] - self.centre[1]) / 2) ** 2) / 2

    def _factor(self, node: Node) -> tuple[Solver, float]:
        """Return the solver for the merged means, and the noise's posterior rate."""
        (gain, stretch), merged = _scales(node), self.merged
        solver = solver_for(
            lambda left, right: gain * self.space.covariance(left, right, stretch),
            merged.points,
            1 / merged.weight,
            merged.mean,
        )
        return solver, _NOISE_RATE + (merged.within + solver.quadratic) / 2

    @property
    def _noise_shape(self) -> float:
        return _NOISE_SHAPE + self.trial.weight.sum() / 2

    def _explore(self) -> dict[Node, float]:
        """Return the log posterior of every node next to one that matters."""
        heights: dict[Node, float] = {}
        stretches = any(leaf.stationary for leaf in self.kernel.leaves())
        steps = [(1, 0), (-1, 0), *[(0, 1), (0, -1), (1, 1), (-1, -1)] * stretches]
        waiting: list[Node] = [(0, 0)]
        opened: set[Node] = set()
        while True:
            for node in waiting:
                solver, rate = self._factor(node)
                heights[node] = (
                    self._log_prior(node)
                    - solver.half_log_determinant
                    - self._noise_shape * np.log(rate)
                )
            best = max(heights.keys() - opened, key=lambda node: heights[node], default=None)
            if best is None or heights[best] < max(heights.values()) - _NEGLIGIBLE:
                return heights
            opened.add(best)
            near = ((best[0] + up, best[1] + right) for up, right in steps)
            waiting = [node for node in near if node in _LATTICE and node not in heights]

    def _draw(self, rng: np.random.Generator, node: Node, pairs: int) -> dict[str, np.ndarray]:
        """Return (pair, 2, ...) draws at one node."""
        (gain, stretch), merged, (solver, rate) = _scales(node), self.merged, self._factor(node)
        noise = np.sqrt(rate / rng.standard_gamma(self._noise_shape, (pairs, 1)))
        prior = noise * np.sqrt(gain / _FEATURES) * rng.standard_normal((pairs, _FEATURES))
        simulated = prior @ self.space.features(merged.points, stretch, self.spectra).T
        simulated += noise / np.sqrt(merged.weight) * rng.standard_normal(simulated.shape)
        mean, spread = gain * solver.mean(), gain * solver.spread(simulated.T).T
        same, sign = np.ones((pairs, 2, 1)), np.array([[1.0], [-1.0]])
        return {
            "gain": gain * same,
            "stretch": stretch * same,
            "log_noise": np.log(noise)[:, None] * same,
            "prior": prior[:, None] * sign,
            "update": mean - spread[:, None] * sign,
        }


def _scales(node: Node) -> tuple[float, float]:
    return _GAIN_STEP ** node[0], _STRETCH_STEP ** node[1]
