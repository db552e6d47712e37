"""Kernels for an exact Gaussian process. Combine them with ``+`` and ``*``.

A kernel names its columns, which may include the action. Variances are relative to the noise's
variance. Two different levels of a category, or two labelled actions, lie at a distance of one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from bayesdecide.errors import InputError

__all__ = ["Constant", "Kernel", "Linear", "Matern", "SquaredExponential"]


class Kernel(ABC):
    """The base of all kernels."""

    @abstractmethod
    def fold(self, leaf: Callable[[Leaf], np.ndarray]) -> np.ndarray:
        """Add and multiply an array for each simple kernel, as the kernels themselves are."""

    @abstractmethod
    def leaves(self) -> Iterator[Leaf]:
        """Yield the simple kernels, in the order in which `fold` visits them."""

    def terms(self) -> list[list[Leaf]]:
        """Return the kernel multiplied out, as a sum of products."""
        return [list(self.leaves())]

    def __add__(self, other: Kernel) -> Kernel:
        return Combined("+", self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: Kernel) -> Kernel:
        return Combined("*", self, other) if isinstance(other, Kernel) else NotImplemented


@dataclass(frozen=True, repr=False)
class Combined(Kernel):
    """A sum or a product of two kernels."""

    sign: str
    left: Kernel
    right: Kernel

    def fold(self, leaf: Callable[[Leaf], np.ndarray]) -> np.ndarray:
        return (np.add if self.sign == "+" else np.multiply)(
            self.left.fold(leaf), self.right.fold(leaf)
        )

    def leaves(self) -> Iterator[Leaf]:
        yield from (*self.left.leaves(), *self.right.leaves())

    def terms(self) -> list[list[Leaf]]:
        left, right = self.left.terms(), self.right.terms()
        return (
            left + right if self.sign == "+" else [one + other for one in left for other in right]
        )

    def __repr__(self) -> str:
        return f"({self.left!r} {self.sign} {self.right!r})"


class Leaf(Kernel):
    """A simple kernel. Its inputs are its columns, each divided by its length."""

    columns: Sequence[Hashable]
    variance: float
    stationary = False

    def __post_init__(self) -> None:
        columns = [self.columns] if isinstance(self.columns, str) else self.columns
        object.__setattr__(self, "columns", tuple(columns))
        length = getattr(self, "length", None)
        for value in (
            self.variance,
            *(length.values() if isinstance(length, Mapping) else [length or 1]),
        ):
            if not isinstance(value, Real) or not 0 < float(value) < np.inf or length == 0:
                raise InputError(
                    f"The variance and lengths of {self!r} must be finite and above zero."
                )

    def fold(self, leaf: Callable[[Leaf], np.ndarray]) -> np.ndarray:
        return leaf(self)

    def leaves(self) -> Iterator[Leaf]:
        yield self

    def length_of(self, name: Hashable, spread: float) -> float:
        """Return what a column is divided by, given its standard deviation."""
        return 1.0

    def covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the covariance between two sets of inputs."""
        return self.variance * left @ right.T

    def spectrum(self, rng: np.random.Generator, dimensions: int, count: int) -> np.ndarray:
        """Draw the (dimension + 1, count) directions and phases of random features."""
        return np.vstack(
            [rng.standard_normal((dimensions, count)), rng.uniform(0, 2 * np.pi, count)]
        )

    def features(self, inputs: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
        """Return (unit, count) random functions with mean zero and this covariance."""
        return (np.sqrt(self.variance) * inputs @ spectrum[:-1]).astype(np.float32)


@dataclass(frozen=True)
class Constant(Leaf):
    """An unknown constant.

    Parameters
    ----------
    variance : float, default 1
    """

    variance: float = 1.0
    columns = ()

    def covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.full((1, 1), float(self.variance))

    def features(self, inputs: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
        return (np.sqrt(self.variance) * np.sign(spectrum[-1:] - np.pi)).astype(np.float32)


@dataclass(frozen=True)
class Linear(Leaf):
    """A straight line through the origin in each column, in the column's own units.

    Parameters
    ----------
    columns : str or list of str
    variance : float, default 1
        Of each slope.
    """

    columns: Sequence[Hashable]
    variance: float = 1.0


@dataclass(frozen=True)
class SquaredExponential(Leaf):
    """Very smooth functions: ``variance * exp(-distance ** 2 / 2)``.

    Parameters
    ----------
    columns : str or list of str
    length : float, or dict by column, optional
        In each column's own units. By default its standard deviation, times the root of the
        number of columns.
    variance : float, default 1
    """

    columns: Sequence[Hashable]
    length: float | Mapping[Hashable, float] | None = None
    variance: float = 1.0
    stationary = True

    def length_of(self, name: Hashable, spread: float) -> float:
        given = self.length.get(name) if isinstance(self.length, Mapping) else self.length
        return given or spread * np.sqrt(len(self.columns))

    def covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        exponent = left @ right.T
        exponent -= (left**2).sum(axis=1)[:, None] / 2
        exponent -= (right**2).sum(axis=1) / 2
        profile = self._profile(exponent)
        profile *= self.variance
        return profile

    def features(self, inputs: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
        angle = inputs.astype(np.float32) @ spectrum[:-1].astype(np.float32) + spectrum[-1].astype(
            np.float32
        )
        return np.float32(np.sqrt(2 * self.variance)) * np.cos(angle)

    def _profile(self, minus_half_squared: np.ndarray) -> np.ndarray:
        return np.exp(minus_half_squared, out=minus_half_squared)


@dataclass(frozen=True)
class Matern(SquaredExponential):
    """Rougher functions.

    Parameters
    ----------
    columns, length, variance
        As in `SquaredExponential`.
    smoothness : {0.5, 1.5, 2.5}, default 2.5
    """

    smoothness: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smoothness not in (0.5, 1.5, 2.5):
            raise InputError(f"The smoothness must be 0.5, 1.5 or 2.5, not {self.smoothness!r}.")

    def spectrum(self, rng: np.random.Generator, dimensions: int, count: int) -> np.ndarray:
        spectrum = super().spectrum(rng, dimensions, count)
        spectrum[:-1] /= np.sqrt(rng.gamma(self.smoothness, 1 / self.smoothness, count))
        return spectrum

    def _profile(self, minus_half_squared: np.ndarray) -> np.ndarray:
        r = np.sqrt(np.maximum(-4 * self.smoothness * minus_half_squared, 0))
        return np.exp(-r) * (1 + r * (self.smoothness > 1) + r**2 / 3 * (self.smoothness > 2))


def kernel_to_dict(kernel: Any) -> dict[str, Any]:
    """Return a kernel as plain data."""
    values = {field.name: getattr(kernel, field.name) for field in fields(kernel)}
    nested = {k: kernel_to_dict(v) for k, v in values.items() if isinstance(v, Kernel)}
    return {"kernel": type(kernel).__name__, **values, **nested}


def kernel_from_dict(plain: dict[str, Any]) -> Kernel:
    """Undo `kernel_to_dict`."""
    kinds = {
        kind.__name__: kind for kind in (Combined, Constant, Linear, SquaredExponential, Matern)
    }
    values: Any = {
        k: kernel_from_dict(v) if k in ("left", "right") else v for k, v in plain.items()
    }
    return kinds[values.pop("kernel")](**values)
