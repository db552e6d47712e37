"""An outcome's distribution given the parameters, for a tile of draws and units.

Losses ask these for what they need (a mean, a tail, a moment), in closed form where one exists.
Every array broadcasts to (draw, unit).
"""

from bayesdecide.distributions.base import Array, Certain, Distribution, Mixture
from bayesdecide.distributions.continuous import Gamma, LogNormal, Normal, StudentT
from bayesdecide.distributions.counts import BetaBinomial, Count

__all__ = [
    "Array",
    "BetaBinomial",
    "Certain",
    "Count",
    "Distribution",
    "Gamma",
    "LogNormal",
    "Mixture",
    "Normal",
    "StudentT",
]
