"""An auxiliary gradient sampler: exact under any smooth likelihood, with the Gaussian sweep as proposal.

Let f be the rows' current response, g the gradient of their log-likelihood, and w an estimate of its
information, fixed after warm-up. With W = (1 + k) w, each step draws pseudo-data

    t ~ Normal(f + g / W, variance k / ((1 + k) W)),

sweeps the response as if t were normal data with precision W, and accepts or rejects the sweep.
If the log-likelihood were quadratic with information w, every sweep would be accepted. The *step
precision* k ties a sweep to where it began: near zero the draws are almost independent, and larger
values trade distance for acceptance. It is tuned in warm-up. This extends the sampler of Titsias and
Papaspiliopoulos (2018) with the information, so the Gram matrix is built only once.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesdecide.models.families.base import Extra, Part
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.sampler.chain import ResponseChain
from bayesdecide.models.response.sampler.pseudodata import draw_pseudodata, log_density_ratio

# The first steps of the warm-up only look for the bulk of the posterior. They accept any sweep that
# loses less log-likelihood than this allowance plus the root of the number of columns.
_ASCENT_STEPS = 16
_ASCENT_ALLOWANCE = 20
# After the ascent, the weights are estimated again at these steps. Each time costs a Gram matrix.
_REWEIGHT_STEPS = (24, 40, 70, 120)
_MIN_RELATIVE_WEIGHT = 1e-2  # of the mean; a row with less would get wild pseudo-data

_TARGET_ACCEPTANCE = 0.65  # a higher one means shorter steps, and a lower one more wasted sweeps
_INITIAL_LOG_PRECISION = -0.5
_LOG_PRECISION_RANGE = (-3, 7)  # beyond these, steps hardly lengthen or hardly move
# Each step's log precision is normal around the tuned one, so that the chain can leave places where
# the tuned one would hold it.
_LOG_PRECISION_SD = 0.8

_WALK_PROBABILITY = 0.3  # for each extra parameter in each step: they cost much and matter little
_WALK_SCALE = 2.4  # standard errors, the best in one dimension (Gelman, Roberts and Gilks 1996)


@dataclass
class _Tuning:
    """One response's tuning. The squared information is summed since the weights were last set."""

    squared_information: np.ndarray
    n_summed: int = 0
    log_step_precision: float = _INITIAL_LOG_PRECISION


# The weighted log-likelihood, and the rows' gradients in each response.
type _LogLikelihood = tuple[float, list[np.ndarray]]


class AuxiliaryGradientSampler:
    """Updates each response by an auxiliary gradient step, and each extra parameter by a random walk."""

    def __init__(self, part: Part, chains: dict[str, ResponseChain], priors: Priors) -> None:
        self.part = part
        self.chains = chains
        self._rng = next(iter(chains.values())).rng
        self._responses = {name: np.zeros(len(part.y)) for name in chains}
        self._tunings = {name: _Tuning(np.zeros(len(part.y))) for name in chains}
        self._extras = part.initial_extras()
        self._extra_prior_sd = priors.dispersion
        self._extra_standard_errors: dict[str, np.ndarray] = {}
        self._current: _LogLikelihood | None = None  # None once the extras have moved

    def warm(self, iteration: int) -> None:
        """Take a step of the warm-up, and tune."""
        ascending = iteration < _ASCENT_STEPS
        reweight = (ascending and iteration % 2 == 0) or iteration in _REWEIGHT_STEPS
        if reweight:
            self._extra_standard_errors = self.part.maximise_extras(
                self._responses, self._extras, self._extra_prior_sd
            )
            self._current = None
        if iteration <= _REWEIGHT_STEPS[-1]:
            self._accumulate_information()
        if reweight:
            self._reweight()

        # Stochastic approximation (Robbins and Monro 1951), with a gain that falls from one.
        gain = 1.0 if ascending else 2 / np.sqrt(iteration - _ASCENT_STEPS + 4)
        for tuning, acceptance in zip(self._tunings.values(), self.step(ascending), strict=True):
            adapted = tuning.log_step_precision + gain * (_TARGET_ACCEPTANCE - acceptance)
            tuning.log_step_precision = np.clip(adapted, *_LOG_PRECISION_RANGE)

    def step(self, ascending: bool = False) -> list[float]:
        """Take a step, and return each response's probability of acceptance."""
        acceptances = [
            self._update_response(index, name, ascending) for index, name in enumerate(self.chains)
        ]
        extras = self.part.likelihood.extras
        if extras and self._rng.random() < _WALK_PROBABILITY * len(extras):
            self._update_extra(extras[self._rng.integers(len(extras))])
        return acceptances

    def extras(self) -> dict[str, np.ndarray]:
        """Return the parameters other than the responses."""
        return dict(self._extras)

    def _update_response(self, index: int, name: str, ascending: bool) -> float:
        """Propose a sweep on fresh pseudo-data, and return its probability of acceptance."""
        chain = self.chains[name]
        rng = self._rng
        jitter = _LOG_PRECISION_SD * rng.standard_normal()
        step_precision = math.exp(self._tunings[name].log_step_precision + jitter)
        if self._current is None:
            self._current = self._log_likelihood(self._responses)
        log_likelihood, gradients = self._current
        response = self._responses[name]

        pseudodata = chain.rows.response
        weight = chain.rows.weight
        draw_pseudodata(rng, response, gradients[index], weight, step_precision, pseudodata)
        chain.set_response(pseudodata)
        snapshot = chain.snapshot()
        chain.sweep(1 + step_precision)
        new_response = chain.fitted()
        new_responses = self._responses | {name: new_response}
        new_log_likelihood, new_gradients = self._log_likelihood(new_responses)

        if ascending:
            log_ratio = new_log_likelihood - log_likelihood + _ASCENT_ALLOWANCE
            log_ratio += math.sqrt(chain.basis_width)
        else:
            # The sweep is reversible under the prior times the pseudo-data's assumed density, so
            # the acceptance ratio holds only what the true joint density has beyond that.
            correction = log_density_ratio(
                pseudodata, response, gradients[index], weight, step_precision
            )
            new_correction = log_density_ratio(
                pseudodata, new_response, new_gradients[index], weight, step_precision
            )
            log_ratio = (new_log_likelihood + new_correction) - (log_likelihood + correction)
        acceptance = math.exp(min(log_ratio, 0)) if math.isfinite(log_ratio) else 0.0
        if rng.random() < acceptance:
            self._responses = new_responses
            self._current = new_log_likelihood, new_gradients
        else:
            chain.restore(snapshot)
        return acceptance

    def _update_extra(self, extra: Extra) -> None:
        """Take a random-walk Metropolis step in each group's value of an extra parameter."""
        value = self._extras[extra.name]
        step_size = _WALK_SCALE * self._extra_standard_errors[extra.name]
        proposed = value + step_size * self._rng.standard_normal(len(value))
        before, after = (
            self.part.log_posterior(self._responses, extras, extra, self._extra_prior_sd)
            for extras in (self._extras, self._extras | {extra.name: proposed})
        )
        accepted = -self._rng.standard_exponential(len(value)) < after - before
        self._extras[extra.name] = np.where(accepted, proposed, value)
        self._current = None

    def _log_likelihood(self, responses: dict[str, np.ndarray]) -> _LogLikelihood:
        part = self.part
        values = responses | part.per_row(self._extras)
        log_density, *gradients = part.likelihood.evaluate(part.y, values)
        return part.weight @ log_density, [part.weight * gradient for gradient in gradients]

    def _accumulate_information(self) -> None:
        part = self.part
        values = self._responses | part.per_row(self._extras)
        by_response = part.likelihood.information(part.y, values)
        for tuning, information in zip(self._tunings.values(), by_response, strict=True):
            tuning.squared_information += information**2
            tuning.n_summed += 1

    def _reweight(self) -> None:
        """Weight each row by its information since the last time."""
        for name, tuning in self._tunings.items():
            # The root mean square, unlike the mean, keeps rows whose information varies from
            # causing rejections.
            information = np.sqrt(tuning.squared_information / tuning.n_summed)
            minimum = _MIN_RELATIVE_WEIGHT * information.sum() / max(1, len(information))
            self.chains[name].set_weights(self.part.weight * np.maximum(information, minimum))
            tuning.squared_information = np.zeros(len(information))
            tuning.n_summed = 0
