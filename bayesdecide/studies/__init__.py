"""How far to trust a decision. Every result has ``to_frame()``, and goes to `plot` and `report`."""

from bayesdecide.studies.implications import prior_implications
from bayesdecide.studies.information import value_of_information
from bayesdecide.studies.loss_sweep import loss_sensitivity
from bayesdecide.studies.prior_sweep import prior_sensitivity
from bayesdecide.studies.procedures import NormalPrior
from bayesdecide.studies.sampling import sampling_regret

__all__ = [
    "NormalPrior",
    "loss_sensitivity",
    "prior_implications",
    "prior_sensitivity",
    "sampling_regret",
    "value_of_information",
]
