"""How each kind of model is sampled, and built again for another trial.

The built-in model is plain data, which two samplers take: the Gibbs sampler here, and NUTS if `fit`
is asked for it. Every other model has one way to be fitted, and is `SelfSampling`.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, Protocol, runtime_checkable

from bayesdecide.data.trial import Trial
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model, Run, Samples
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.response.completion import completed
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.recognition import response_model
from bayesdecide.runtime.parallel import single_threaded_blas

type SamplerOutput = tuple[Samples, Convergence, list[Diagnostic]]


@runtime_checkable
class SelfSampling(Protocol):
    """What a `Model` other than the built-in one adds, so that it can be fitted."""

    def sample(self, run: Run) -> SamplerOutput:
        """Draw from the posterior."""

    def on(self, trial: Trial) -> Model:
        """Return the same model of another trial."""


class Sampler(NamedTuple):
    """A way to sample the built-in model, and the name that the posterior records."""

    name: str
    sample: Callable[[ResponseModel, Run], SamplerOutput]


def sample_model(model: Model, run: Run, sampler: Sampler | None = None) -> SamplerOutput:
    """Draw from a model's posterior. `sampler` takes the Gibbs sampler's place."""
    if isinstance(model, ResponseModel):
        sample = _sample_gibbs if sampler is None else sampler.sample
        with single_threaded_blas():
            samples, convergence, diagnostics = sample(model, run)
            samples, model_diagnostics = completed(model, samples, run.seed)
        return samples, convergence, [*diagnostics, *model_diagnostics]
    assert isinstance(model, SelfSampling)
    # A kernel's one large factorisation gains from BLAS's threads, where chains have their own.
    with nullcontext() if model.sampler == "exact" else single_threaded_blas():
        return model.sample(run)


def rebuilt(model: Model, trial: Trial) -> Model:
    """Return the same model of another trial."""
    if isinstance(model, ResponseModel):
        return response_model(trial, model.family.name, model.priors)
    assert isinstance(model, SelfSampling)
    return model.on(trial)


def _sample_gibbs(model: ResponseModel, run: Run) -> SamplerOutput:
    from bayesdecide.models.response.sampling import sample_gibbs  # numba is slow to import

    samples, convergence = sample_gibbs(model, run)
    return samples, convergence, []
