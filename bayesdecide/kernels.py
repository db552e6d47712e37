"""Kernels for ``fit(kernel=...)``, an exact Gaussian process. Combine them with ``+`` and ``*``."""

from bayesdecide.models.exact.kernels import Constant, Kernel, Linear, Matern, SquaredExponential

__all__ = ["Constant", "Kernel", "Linear", "Matern", "SquaredExponential"]
