"""The exact Gaussian process: its posterior, and its draws as functions.

The standardised outcome is f + noise, where the noise has variance s² and f has covariance
``s² * variance_factor * kernel``. The noise's variance has an inverse-gamma prior and is integrated
out. The variance factor, and a factor on all lengths, have a prior on a lattice. Rows with the same
inputs are merged, which is exact and often leaves far fewer.

A draw is a function: a prior draw from random features, plus the exact update that conditions it
on the data (pathwise conditioning, Wilson et al. 2020). Draws come in antithetic pairs, so their mean
is the exact posterior mean; only their spread depends on the number of features. Past `MOST_DIRECT`
distinct rows the spread uses inducing points, which errs on the wide side.

The draws have these keys, which are also their names in saved files:

=========  ===================================================
gain       the variance factor
stretch    the length factor
log_noise  the logarithm of s
prior      the weights of the random features
update     the weights of the distinct rows' kernel functions
=========  ===================================================
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model, Predictor, Run, Samples, Setting, Variables
from bayesdecide.models.checks import tempering, total_log_likelihood
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.families.symmetric import Normal
from bayesdecide.models.gp.inputs import InputSpace, distinct_points
from bayesdecide.models.gp.kernels import Kernel
from bayesdecide.models.gp.lattice import NODES, Node, explore, factors_at, log_prior, steps_to
from bayesdecide.models.gp.predict import KernelPredictor
from bayesdecide.models.gp.solvers import MOST_DIRECT, Solver, solver_for

if TYPE_CHECKING:
    import pymc

# The most distinct rows. Memory grows with their square, by about this many bytes for each pair.
MOST_POINTS = 25_000
_BYTES_PER_PAIR = 5
# More random features would give a truer spread, and larger and slower draws.
_N_FEATURES = 2048
# A weak inverse-gamma prior on the variance of the standardised outcome's noise.
_NOISE_SHAPE = 1.0
_NOISE_RATE = 1e-3
# The factors by which a study of the prior moves the kernel each way.
_VARIANCE_SWEEP = 4
_LENGTH_SWEEP = 2
_STEP_DECIMALS = 12  # so that an unchanged setting gives back exactly the same node


class _MergedRows(NamedTuple):
    """The distinct points, each with the total weight and the mean standardised outcome of its rows."""

    points: np.ndarray
    weight: np.ndarray
    mean: np.ndarray
    within_sum_of_squares: float


@dataclass(frozen=True, eq=False)
class KernelModel(Model):
    """A Gaussian process with a user's kernel.

    Attributes
    ----------
    learn_scales : bool
        Whether the factors on the variance and the lengths are learned, or fixed at `prior_centre`.
    spectra : tuple of numpy.ndarray
        They fix each leaf's random features.
    prior_centre : Node
        Where on the lattice the prior of those factors is centred.
    """

    sampler = "exact"

    trial: Trial
    family: Normal
    kernel: Kernel
    learn_scales: bool
    spectra: tuple[np.ndarray, ...]
    prior_centre: Node = (0, 0)

    @classmethod
    def build(cls, trial: Trial, kernel: Kernel, learn_scales: bool, seed: int) -> KernelModel:
        """Check a kernel against a trial, or refuse too many rows."""
        if not isinstance(kernel, Kernel) or trial.position("trials") is not None:
            raise InputError(
                "kernel must come from bayesdecide.kernels, and cannot be used with trials."
            )
        space = InputSpace(trial, kernel)
        rng = np.random.default_rng([seed, 1])  # a stream apart from the draws'
        spectra = []
        for leaf in kernel.leaves():
            n_dimensions = space.inputs(leaf, space.fitted[:1], length_factor=1).shape[1]
            spectra.append(leaf.spectrum(rng, n_dimensions, _N_FEATURES))
        model = cls(
            trial=trial,
            family=Normal.learn(trial.y),
            kernel=kernel,
            learn_scales=learn_scales,
            spectra=tuple(spectra),
        )
        n_points = len(model.merged.points)
        if n_points > MOST_POINTS:
            raise InputError(
                f"This Gaussian process on {n_points:,} distinct rows would need about "
                f"{_BYTES_PER_PAIR * n_points**2 / 1e9:.0f} GB, and the limit is {MOST_POINTS:,} rows. "
                "Leave out the kernel to use the default model, which has no such limit."
            )
        return model

    @property
    def description(self) -> str:
        if len(self.merged.points) > MOST_DIRECT:
            return "normal, with a Gaussian process (exact mean, approximate spread)"
        return "normal, with an exact Gaussian process"

    @cached_property
    def space(self) -> InputSpace:
        """The kernel on this trial's columns."""
        return InputSpace(self.trial, self.kernel)

    @cached_property
    def merged(self) -> _MergedRows:
        """The trial's rows, with those at the same point merged."""
        row_weight = self.trial.weight
        points, position, point_weight = distinct_points(self.space.fitted, row_weight)
        y = (self.trial.y - self.family.centre) / self.family.spread
        mean = np.bincount(position, row_weight * y) / point_weight
        return _MergedRows(
            points=points,
            weight=point_weight,
            mean=mean,
            within_sum_of_squares=float(row_weight @ (y - mean[position]) ** 2),
        )

    def sample(self, run: Run) -> tuple[Samples, Convergence, list[Diagnostic]]:
        rng = np.random.default_rng(run.seed)
        n_draws = run.chains * run.draws
        n_pairs = (n_draws + 1) // 2
        if self.learn_scales:
            log_posterior = explore(self._log_posterior, has_lengths=self._has_lengths)
        else:
            log_posterior = {self.prior_centre: 0.0}
        pairs_by_node = rng.multinomial(n_pairs, special.softmax(list(log_posterior.values())))
        by_node = [
            self._draw_pairs(rng, node, count)
            for node, count in zip(log_posterior, pairs_by_node, strict=True)
            if count
        ]
        order = rng.permutation(n_pairs)
        samples = {}
        for name in by_node[0]:
            pairs = np.concatenate([draws[name] for draws in by_node])[order]
            samples[name] = pairs.reshape(2 * n_pairs, -1)[:n_draws]
        # No Markov chain is run, so there is nothing to converge.
        return samples, Convergence(ess=float(n_draws), rhat=1.0, sweeps=run.draws), []

    def settings(self) -> dict[str, Setting]:
        variance_factor, length_factor = factors_at(self.prior_centre)
        return {
            "variance": Setting(variance_factor, _VARIANCE_SWEEP),
            "length": Setting(length_factor, _LENGTH_SWEEP if self._has_lengths else 1),
        }

    def changed(self, settings: Mapping[str, float]) -> KernelModel:
        values = {name: setting.value for name, setting in self.settings().items()} | dict(settings)
        if min(values.values()) <= 0:
            raise InputError("A kernel's variance and length are factors, and must be above zero.")
        centre = steps_to(values["variance"], values["length"]).round(_STEP_DECIMALS)
        trial = self.trial.tempered(values.get("likelihood", 1.0))
        return replace(self, trial=trial, prior_centre=tuple(centre.tolist()))

    def log_ratio(self, other: Model, samples: Samples) -> np.ndarray | None:
        if not isinstance(other, KernelModel) or other.spectra is not self.spectra:
            return None
        if not self.learn_scales and other.prior_centre != self.prior_centre:
            return None
        nodes = steps_to(samples["gain"][:, 0], samples["stretch"][:, 0])
        prior_ratio = log_prior(nodes, other.prior_centre) - log_prior(nodes, self.prior_centre)
        likelihood_ratio = tempering(
            self.trial,
            other.trial,
            lambda: total_log_likelihood(self.trial, self.predictor(samples)),
        )
        return prior_ratio + likelihood_ratio

    def on(self, trial: Trial) -> KernelModel:
        return replace(self, trial=trial, family=Normal.learn(trial.y))

    def predictor(self, samples: Samples, seed: int = 0) -> KernelPredictor:
        return KernelPredictor(
            samples,
            space=self.space,
            fitted_points=self.merged.points,
            spectra=self.spectra,
            family=self.family,
        )

    def average(
        self, predictor: Predictor, x: np.ndarray, weight: np.ndarray, actions: Sequence[Hashable]
    ) -> np.ndarray:
        assert isinstance(predictor, KernelPredictor)
        return predictor.average(x, weight, actions)

    def prior_samples(self, count: int, seed: int) -> Samples:
        rng = np.random.default_rng(seed)
        factors, probabilities = self._prior_of_factors()
        chosen = factors[rng.choice(len(factors), count, p=probabilities)]
        variance_factor = chosen[:, :1]
        noise = np.sqrt(_NOISE_RATE / rng.standard_gamma(_NOISE_SHAPE, (count, 1)))
        return {
            "gain": variance_factor,
            "stretch": chosen[:, 1:],
            "log_noise": np.log(noise),
            "prior": _prior_weights(rng, noise, variance_factor),
            "update": np.zeros((count, len(self.merged.points))),
        }

    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        varying = [name for name in ("log_noise", "gain", "stretch") if np.ptp(samples[name]) > 0]
        return {name: ((), samples[name][:, 0]) for name in varying}, {}

    def to_pymc(self) -> "pymc.Model":
        import pymc as pm
        import pytensor.tensor as pt

        trial = self.trial
        points = self.space.fitted
        factors, probabilities = self._prior_of_factors()
        length_factors, kernel_of_node = np.unique(factors[:, 1], return_inverse=True)
        kernels = np.array(
            [self.space.covariance(points, points, factor) for factor in length_factors]
        )
        with pm.Model(model=None) as model:
            node = pm.Categorical("node", probabilities)
            noise_variance = pm.InverseGamma("noise_variance", _NOISE_SHAPE, _NOISE_RATE)
            variance_factor = pt.as_tensor(factors[:, 0])[node]
            kernel = pt.as_tensor(kernels)[pt.as_tensor(kernel_of_node)[node]]
            covariance = noise_variance * (variance_factor * kernel + np.diag(1 / trial.weight))
            pm.MvNormal(
                "outcome", 0 * trial.y, covariance, observed=self.family.standardise(trial.y)
            )
            # A weight counts a row more or less often, which is not quite to change its noise.
            pm.Potential(
                "weights", (len(trial.y) - trial.weight.sum()) / 2 * pt.log(noise_variance)
            )
        return model

    @property
    def _has_lengths(self) -> bool:
        return any(leaf.stationary for leaf in self.kernel.leaves())

    def _prior_of_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (node, 2) factors on the variance and the lengths, and each node's probability."""
        nodes = NODES if self.learn_scales else [self.prior_centre]
        probabilities = special.softmax([log_prior(node, self.prior_centre) for node in nodes])
        return np.array([factors_at(node) for node in nodes]), probabilities

    def _solver(self, node: Node) -> Solver:
        """Factor the covariance of the merged means, in units of the noise's variance."""
        variance_factor, length_factor = factors_at(node)

        def covariance(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return variance_factor * self.space.covariance(left, right, length_factor)

        merged = self.merged
        return solver_for(covariance, merged.points, noise=1 / merged.weight, y=merged.mean)

    def _noise_posterior(self, solver: Solver) -> tuple[float, float]:
        """Return the shape and the rate of the inverse-gamma posterior of the noise's variance."""
        shape = _NOISE_SHAPE + self.trial.weight.sum() / 2
        rate = _NOISE_RATE + (self.merged.within_sum_of_squares + solver.quadratic_form) / 2
        return shape, rate

    def _log_posterior(self, node: Node) -> float:
        """Return a node's log posterior up to a constant, with f and the noise integrated out."""
        solver = self._solver(node)
        shape, rate = self._noise_posterior(solver)
        return (
            log_prior(node, self.prior_centre) - solver.half_log_determinant - shape * np.log(rate)
        )

    def _draw_pairs(self, rng: np.random.Generator, node: Node, n_pairs: int) -> Samples:
        """Return (pair, 2, ...) antithetic draws at one node."""
        variance_factor, length_factor = factors_at(node)
        solver = self._solver(node)
        shape, rate = self._noise_posterior(solver)
        noise = np.sqrt(rate / rng.standard_gamma(shape, (n_pairs, 1)))
        prior_weights = _prior_weights(rng, noise, variance_factor)
        # Each prior draw is moved by the posterior mean of the real outcomes less its own simulated ones.
        features = self.space.random_features(self.merged.points, length_factor, self.spectra)
        simulated = prior_weights @ features.T
        simulated += noise / np.sqrt(self.merged.weight) * rng.standard_normal(simulated.shape)
        outcome_weights = variance_factor * solver.outcome_weights()
        simulated_weights = variance_factor * solver.simulated_weights(simulated.T).T
        twice = np.ones((n_pairs, 2, 1))
        both_signs = np.array([[1.0], [-1.0]])
        return {
            "gain": variance_factor * twice,
            "stretch": length_factor * twice,
            "log_noise": np.log(noise)[:, None] * twice,
            "prior": prior_weights[:, None] * both_signs,
            "update": outcome_weights - simulated_weights[:, None] * both_signs,
        }


def _prior_weights(
    rng: np.random.Generator, noise: np.ndarray, variance_factor: float | np.ndarray
) -> np.ndarray:
    """Draw the weights of the random features, for a (draw, 1) array of the noise's deviations."""
    deviation = noise * np.sqrt(variance_factor / _N_FEATURES)
    return deviation * rng.standard_normal((len(noise), _N_FEATURES))
