"""The posterior of a user's model, which checks units against the model as it reads them."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.models.posterior import Posterior
from bayesdecide.models.pymc.model import CustomModel


class CustomPosterior(Posterior):
    """A posterior that also looks at the units' columns that are not among its features."""

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame, encoded = super().read_units(units)
        if units is not None and isinstance(self.model, CustomModel):
            self.model.require_unambiguous(frame)
        return frame, encoded
