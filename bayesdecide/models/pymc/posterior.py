"""The posterior of a user's model, which checks units against the model as it reads them."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.models.convergence import check
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.pymc.model import CustomModel
from bayesdecide.models.pymc.runner import divergences
from bayesdecide.models.pymc.traces import group_of

# A trace is thinned toward this many, since every decision takes time in proportion.
_KEPT_DRAWS = 2000


class CustomPosterior(Posterior):
    """A posterior that also looks at the units' columns that are not among its features."""

    @classmethod
    def of_trace(cls, model: CustomModel, trace: xr.DataTree, *, seed: int) -> CustomPosterior:
        """Return the posterior that a user has already sampled."""
        sizes = group_of(trace, "posterior").sizes
        n_draws = sizes.get("chain", 0) * sizes.get("draw", 0)
        samples = model.samples_of(trace, thin=max(1, n_draws // _KEPT_DRAWS))
        convergence = check(model, samples, sizes["chain"], sizes["draw"])
        return cls(
            model,
            samples,
            chains=sizes["chain"],
            convergence=convergence,
            sampler=model.sampler,
            seed=seed,
            diagnostics=[*model.trial.diagnostics, *divergences(trace), *convergence.diagnostics()],
        )

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame, encoded = super().read_units(units)
        if units is not None and isinstance(self.model, CustomModel):
            self.model.require_unambiguous(frame)
        return frame, encoded
