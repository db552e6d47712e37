"""Kernels for ``fit(kernel=...)``, an exact Gaussian process. Combine them with ``+`` and ``*``."""

from bayesdecide.models.gp.kernels import Constant, Kernel, Linear, Matern, SquaredExponential

__all__ = ["Constant", "Kernel", "Linear", "Matern", "SquaredExponential"]
