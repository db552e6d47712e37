"""What follows either sampler of the built-in model: the noise's shape, and checks of the fit."""

import numpy as np

from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Samples
from bayesdecide.models.checks import overdispersion
from bayesdecide.models.noise.residuals import Fitted
from bayesdecide.models.response.model import ResponseModel


def completed(
    model: ResponseModel, samples: Samples, seed: int
) -> tuple[Samples, list[Diagnostic]]:
    """Return the draws, with those of the noise's shape if the model has one, and any findings."""
    diagnostics = []
    if model.family.name in ("binomial", "poisson"):
        diagnostics += overdispersion(model.trial, model.predictor(samples))
    if model.shape is not None:
        fitted = Fitted.of(model.trial, samples, model.predictor)
        rng = np.random.default_rng([seed, *b"shape"])
        samples = {**samples, **model.shape.draw(model.trial, fitted, rng)}
    if model.adjustment is not None:
        diagnostics += model.adjustment.diagnostics()
    return samples, diagnostics
