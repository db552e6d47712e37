"""Worlds with a known truth, to simulate trials from and to judge decisions in."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesdecide.data.actions import sort_labels
from bayesdecide.data.tables import as_frame
from bayesdecide.distributions import Certain, Distribution, Mixture, Normal
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, Response
from bayesdecide.messages.text import listing

_TWO = ("control", "treated")


class Truth(Evidence):
    """Evidence with a single draw, which can also simulate data. Deciding from it gives the oracle."""

    chains = draws = 1
    outcome: Hashable = "outcome"
    action: Hashable = "action"
    features: Sequence[Hashable] = ()
    usual_size: int = 500

    @abstractmethod
    def simulate(self, size: int, rng: np.random.Generator) -> Any:
        """Return the data of one trial. The random numbers used must not depend on the truth."""

    def sample(self, size: int, seed: int = 0) -> Any:
        """Return the data of one trial of this size."""
        return self.simulate(size, np.random.default_rng(seed))

    def chances(self, size: int, repeats: int) -> np.ndarray:
        """Return the weight of each of the trials that stand for all those of a size."""
        return np.full(repeats, 1 / repeats)

    def trials(self, size: int, repeats: int, seed: int, which: range) -> Iterator[Any]:
        """Yield the data of some of those trials."""
        return (self.simulate(size, np.random.default_rng([seed, size, each])) for each in which)

    def error(self, values: np.ndarray, size: int, repeats: int) -> np.ndarray:
        """Return the Monte Carlo error of the mean of (trial, ...) values."""
        return values.std(axis=0) / np.sqrt(max(1, len(values) - 1))


class World(Truth):
    """A population whose response to each action is known.

    Parameters
    ----------
    means : dict
        From each action to its mean outcome: a number, or a function of the table of units.
    units : DataFrame, optional
        The population, which trials draw from with replacement. By default, units are all alike.
    noise : float or "binary", default 1
        The standard deviation of normal noise, or "binary" if the means are chances.
    propensity : function, optional
        From the table of units to a table with each action's chance. By default, all are equal.

    Examples
    --------
    >>> world = World({"control": 0.0, "treated": lambda units: units["x"]}, pd.DataFrame({"x": [-1, 2]}))
    >>> list(world.sample(100))
    ['x', 'action', 'outcome']
    """

    def __init__(
        self,
        means: Mapping[Any, float | Callable[[pd.DataFrame], Any]],
        units: Any = None,
        *,
        noise: float | Literal["binary"] = 1.0,
        propensity: Callable[[pd.DataFrame], Any] | None = None,
    ) -> None:
        if not isinstance(means, Mapping) or len(means) < 2:
            raise InputError("A world needs a dict with the mean outcome of two or more actions.")
        if noise != "binary" and not (isinstance(noise, Real) and 0 < float(noise) < np.inf):
            raise InputError(
                f"noise must be a standard deviation above zero or 'binary', not {noise!r}."
            )
        self.units = pd.DataFrame(index=[0]) if units is None else as_frame(units, "units").copy()
        self.actions, self.features = sort_labels(means), list(self.units.columns)
        if taken := {self.outcome, self.action} & set(self.features):
            raise InputError(
                f"Simulated trials add the columns {listing(taken)}, so rename those of the units."
            )
        self._means, self._noise, self._propensity = dict(means), noise, propensity
        self.binary = noise == "binary"
        self._own = self.read_units(None)[1]

    def __repr__(self) -> str:
        return f"World of {len(self.units):,} units with the actions {listing(self.actions)}"

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame = self.units if units is None else as_frame(units, "units")
        means = np.empty((len(frame), len(self.actions)))
        for out, action in zip(means.T, self.actions, strict=True):
            mean = self._means[action]
            out[:] = mean(frame) if callable(mean) else mean
        if not np.isfinite(means).all() or (self.binary and (np.abs(means - 0.5) > 0.5).any()):
            raise InputError("A world's means must be finite, and from 0 to 1 if it is binary.")
        return frame, means

    def respond(self, encoded: np.ndarray) -> Response:
        return lambda action, units=ALL: self._around(
            encoded[None, units, self.actions.index(action)]
        )

    def simulate(self, size: int, rng: np.random.Generator) -> pd.DataFrame:
        rows = rng.integers(len(self.units), size=size)
        uniform = rng.random(size)
        scores = rng.normal(size=size)
        table = self.units.iloc[rows].reset_index(drop=True)
        arm = rng.permutation(size) % len(self.actions)
        if self._propensity is not None:
            chances = pd.DataFrame(self._propensity(table))[list(self.actions)].to_numpy(float)
            arm = (uniform[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        outcome = self._around(self._own[None, rows, arm]).at_score(scores[None])[0]
        return table.assign(action=pd.Index(self.actions).take(arm), outcome=outcome)

    def _around(self, mean: np.ndarray) -> Distribution:
        if self.binary:
            return Mixture(mean, 0.0, Certain(np.ones(mean.shape)))
        return Normal(mean, np.full((1, 1), self._noise))


class Estimate(NamedTuple):
    """All the data of a `NormalEstimate` world."""

    effect: float
    standard_error: float


class NormalEstimate(World):
    """A world whose data are one normal `Estimate` of the effect of "treated" against "control".

    A study takes evenly spaced quantiles of the estimate, so its error falls as one over the repeats.

    Parameters
    ----------
    effect : float
    standard_error : float, default 1
        At a size of one. It falls with the root of the size.
    """

    usual_size = 1

    def __init__(self, effect: float, standard_error: float = 1.0) -> None:
        super().__init__(dict(zip(_TWO, (0.0, effect), strict=True)), noise=standard_error)
        self.effect, self.standard_error = effect, standard_error

    def simulate(self, size: int, rng: np.random.Generator) -> Any:
        return self._at(size, rng.normal())

    def trials(self, size: int, repeats: int, seed: int, which: range) -> Iterator[Any]:
        return (self._at(size, score) for score in special.ndtri((np.array(which) + 0.5) / repeats))

    def error(self, values: np.ndarray, size: int, repeats: int) -> np.ndarray:
        return np.sqrt((np.diff(values, axis=0) ** 2).sum(axis=0) / 4) / len(values)

    def _at(self, size: int, score: float) -> Estimate:
        error = self.standard_error / size**0.5
        return Estimate(float(self.effect + error * score), error)


class BinaryTrial(World):
    """A world with a chance of success under "control" and under "treated", and no features.

    The size is of each arm. A study lists every possible result, and so is exact, if there are no
    more of them than its repeats.

    Parameters
    ----------
    control, treated : float
    """

    usual_size = 10

    def __init__(self, control: float, treated: float) -> None:
        super().__init__(dict(zip(_TWO, (control, treated), strict=True)), noise="binary")

    def simulate(self, size: int, rng: np.random.Generator) -> pd.DataFrame:
        return self._table(size, (rng.random((size, 2)) < self._own).sum(axis=0))

    def chances(self, size: int, repeats: int) -> np.ndarray:
        if (size + 1) ** 2 > repeats:
            return super().chances(size, repeats)
        wins, chance = np.arange(size + 1), self._own.T
        return np.outer(
            *special.comb(size, wins) * chance**wins * (1 - chance) ** (size - wins)
        ).ravel()

    def trials(self, size: int, repeats: int, seed: int, which: range) -> Iterator[Any]:
        if (size + 1) ** 2 > repeats:
            return super().trials(size, repeats, seed, which)
        return (self._table(size, np.array(divmod(each, size + 1))) for each in which)

    def error(self, values: np.ndarray, size: int, repeats: int) -> np.ndarray:
        return super().error(values, size, repeats) * ((size + 1) ** 2 > repeats)

    def _table(self, size: int, wins: np.ndarray) -> pd.DataFrame:
        outcome = 1.0 * (np.arange(size) < wins[:, None]).ravel()
        return pd.DataFrame({self.action: np.repeat(_TWO, size), self.outcome: outcome})


@dataclass(frozen=True)
class _Shape:
    effect: Callable[[pd.DataFrame], Any]
    confounded: bool = False


_SHAPES = {
    "constant": _Shape(lambda units: 1.0),
    "smooth": _Shape(lambda units: 1.5 * np.tanh(units["x1"]) + 0.5 * units["x2"]),
    "steps": _Shape(lambda units: np.where((units["x1"] > 0) & (units["x2"] < 0.5), 1.5, -0.75)),
    "confounded": _Shape(lambda units: units["x2"] - 0.25, confounded=True),
}


def targeting_world(shape: str = "smooth", strength: float = 0.5, *, binary: bool = False) -> World:
    """Return a world of 2,000 units with the features x1 to x4, in which some gain from "treated".

    Parameters
    ----------
    shape : {"smooth", "steps", "constant", "confounded"}
        How the effect depends on the features. In the last, x1 drives both the action and the outcome.
    strength : float
        About the size of the effect, in standard deviations of the noise or in log-odds.
    binary : bool
        Whether the outcome is 0 or 1.
    """
    if shape not in _SHAPES:
        raise InputError(f"There is no world {shape!r}. Choose from {listing(_SHAPES)}.")
    units = pd.DataFrame(
        np.random.default_rng(0).normal(size=(2000, 4)), columns=["x1", "x2", "x3", "x4"]
    )
    link: Callable[[Any], Any] = special.expit if binary else np.asarray

    def mean(treated: int) -> Callable[[pd.DataFrame], Any]:
        return lambda x: link(
            x["x1"] + np.sin(2 * x["x3"]) + treated * strength * _SHAPES[shape].effect(x)
        )

    def propensity(x: pd.DataFrame) -> dict[str, Any]:
        return {"control": special.expit(-x["x1"]), "treated": special.expit(x["x1"])}

    return World(
        {"control": mean(0), "treated": mean(1)},
        units,
        noise="binary" if binary else 1.0,
        propensity=propensity if _SHAPES[shape].confounded else None,
    )
