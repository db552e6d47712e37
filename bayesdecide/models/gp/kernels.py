"""Kernels for an exact Gaussian process. Combine them with ``+`` and ``*``.

A kernel names its columns, which may include the action. Variances are relative to the noise's
variance. Two different levels of a category, or two labelled actions, lie at a distance of one.

A kernel is a tree of sums and products, with a `Leaf` at each end. A leaf gives its covariance, and
random features whose mean product is that covariance (Rahimi and Recht 2007). To be saved, a new
leaf also needs its name in `storage.kernel_models`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from bayesdecide.errors import InputError

__all__ = ["Constant", "Kernel", "Linear", "Matern", "SquaredExponential"]


class Kernel(ABC):
    """The base of all kernels. Sums and products of kernels are kernels.

    References
    ----------
    Rasmussen, C. E. and Williams, C. K. I. (2006). Gaussian Processes for Machine Learning,
    chapter 4. MIT Press.

    Examples
    --------
    A smooth baseline in age, and an effect of the action that is linear in age:

    >>> import bayesdecide as bd
    >>> baseline = bd.kernels.SquaredExponential("age")
    >>> effect = bd.kernels.Linear("arm") * (bd.kernels.Constant() + bd.kernels.Linear("age"))
    >>> isinstance(baseline + effect, bd.kernels.Kernel)
    True
    """

    @abstractmethod
    def fold(self, leaf: Callable[[Leaf], np.ndarray]) -> np.ndarray:
        """Add and multiply an array for each leaf, as the kernels themselves are."""

    @abstractmethod
    def leaves(self) -> Iterator[Leaf]:
        """Yield the leaves, in the order in which `fold` visits them."""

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

    sign: Literal["+", "*"]
    left: Kernel
    right: Kernel

    def fold(self, leaf: Callable[[Leaf], np.ndarray]) -> np.ndarray:
        combine = np.add if self.sign == "+" else np.multiply
        return combine(self.left.fold(leaf), self.right.fold(leaf))

    def leaves(self) -> Iterator[Leaf]:
        yield from self.left.leaves()
        yield from self.right.leaves()

    def terms(self) -> list[list[Leaf]]:
        if self.sign == "+":
            return self.left.terms() + self.right.terms()
        return [left + right for left in self.left.terms() for right in self.right.terms()]

    def __repr__(self) -> str:
        return f"({self.left!r} {self.sign} {self.right!r})"


class Leaf(Kernel):
    """A kernel that is no sum or product. Its inputs are its columns, each divided by its length.

    The methods here are those of the linear kernel, and the other leaves override them.
    """

    columns: Sequence[Hashable]
    variance: float
    stationary = False  # whether it depends only on the distance between inputs

    def __post_init__(self) -> None:
        columns = [self.columns] if isinstance(self.columns, str) else self.columns
        object.__setattr__(self, "columns", tuple(columns))
        for value in (self.variance, *self._stated_lengths()):
            if not isinstance(value, Real) or not 0 < float(value) < np.inf:
                raise InputError(
                    f"The variance and lengths of {self!r} must be finite and above zero."
                )

    def _stated_lengths(self) -> list[float]:
        return []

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
        """Draw `count` random features: a row of frequencies for each dimension, and a row of phases."""
        frequencies = rng.standard_normal((dimensions, count))
        phases = rng.uniform(0, 2 * np.pi, count)
        return np.vstack([frequencies, phases])

    def features(self, inputs: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
        """Return (unit, count) random functions with mean zero and this covariance."""
        return (np.sqrt(self.variance) * inputs @ spectrum[:-1]).astype(np.float32)


@dataclass(frozen=True)
class Constant(Leaf):
    """An unknown constant.

    Parameters
    ----------
    variance : float, default 1

    Examples
    --------
    An intercept for a straight line:

    >>> import bayesdecide as bd
    >>> bd.kernels.Constant(4.0) + bd.kernels.Linear("age")
    (Constant(variance=4.0) + Linear(columns=('age',), variance=1.0))
    """

    variance: float = 1.0
    columns = ()

    def covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.full((1, 1), float(self.variance))

    def features(self, inputs: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
        random_signs = np.sign(spectrum[-1:] - np.pi)
        return (np.sqrt(self.variance) * random_signs).astype(np.float32)


@dataclass(frozen=True)
class Linear(Leaf):
    """A straight line through the origin in each column, in the column's own units.

    Parameters
    ----------
    columns : str or list of str
    variance : float, default 1
        Of each slope.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> bd.kernels.Linear(["age", "income"], variance=0.01)
    Linear(columns=('age', 'income'), variance=0.01)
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
        The length scale, in each column's own units. By default the column's standard deviation,
        times the root of the number of columns.
    variance : float, default 1

    References
    ----------
    Rasmussen, C. E. and Williams, C. K. I. (2006). Gaussian Processes for Machine Learning,
    section 4.2. MIT Press.

    Examples
    --------
    A function of the dose and of age that changes over about ten years:

    >>> import bayesdecide as bd
    >>> bd.kernels.SquaredExponential(["age", "dose"], length={"age": 10})
    SquaredExponential(columns=('age', 'dose'), length={'age': 10}, variance=1.0)
    """

    columns: Sequence[Hashable]
    length: float | Mapping[Hashable, float] | None = None
    variance: float = 1.0
    stationary = True

    def _stated_lengths(self) -> list[float]:
        if isinstance(self.length, Mapping):
            return list(self.length.values())
        return [] if self.length is None else [self.length]

    def length_of(self, name: Hashable, spread: float) -> float:
        stated = self.length.get(name) if isinstance(self.length, Mapping) else self.length
        return stated or spread * np.sqrt(len(self.columns))

    def covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        # In place, since this matrix is the largest that a fit holds.
        minus_half_squared_distance = left @ right.T
        minus_half_squared_distance -= (left**2).sum(axis=1)[:, None] / 2
        minus_half_squared_distance -= (right**2).sum(axis=1) / 2
        covariance = self._correlation(minus_half_squared_distance)
        covariance *= self.variance
        return covariance

    def features(self, inputs: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
        frequencies = spectrum[:-1].astype(np.float32)
        phases = spectrum[-1].astype(np.float32)
        angles = inputs.astype(np.float32) @ frequencies + phases
        return np.float32(np.sqrt(2 * self.variance)) * np.cos(angles)

    def _correlation(self, minus_half_squared_distance: np.ndarray) -> np.ndarray:
        return np.exp(minus_half_squared_distance, out=minus_half_squared_distance)


@dataclass(frozen=True)
class Matern(SquaredExponential):
    """Rougher functions than `SquaredExponential` gives.

    Parameters
    ----------
    columns, length, variance
        As in `SquaredExponential`.
    smoothness : {0.5, 1.5, 2.5}, default 2.5
        The functions have no, one or two derivatives.

    References
    ----------
    Rasmussen, C. E. and Williams, C. K. I. (2006). Gaussian Processes for Machine Learning,
    section 4.2. MIT Press.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> bd.kernels.Matern("dose", smoothness=1.5)
    Matern(columns=('dose',), length=None, variance=1.0, smoothness=1.5)
    """

    smoothness: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smoothness not in (0.5, 1.5, 2.5):
            raise InputError(f"The smoothness must be 0.5, 1.5 or 2.5, not {self.smoothness!r}.")

    def spectrum(self, rng: np.random.Generator, dimensions: int, count: int) -> np.ndarray:
        """Draw Student-t frequencies, with twice the smoothness as their degrees of freedom."""
        spectrum = super().spectrum(rng, dimensions, count)
        spectrum[:-1] /= np.sqrt(rng.gamma(self.smoothness, 1 / self.smoothness, count))
        return spectrum

    def _correlation(self, minus_half_squared_distance: np.ndarray) -> np.ndarray:
        distance = np.sqrt(np.maximum(-4 * self.smoothness * minus_half_squared_distance, 0))
        if self.smoothness == 0.5:
            return np.exp(-distance)
        if self.smoothness == 1.5:
            return np.exp(-distance) * (1 + distance)
        return np.exp(-distance) * (1 + distance + distance**2 / 3)
