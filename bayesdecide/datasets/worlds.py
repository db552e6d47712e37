"""Worlds with a known truth, to simulate trials from and to judge decisions in."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesdecide.data.actions import sort_labels
from bayesdecide.data.amounts import Units
from bayesdecide.data.tables import as_frame
from bayesdecide.distributions import Certain, Distribution, Mixture, Normal
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, Response
from bayesdecide.messages.text import listing


class Truth(Evidence):
    """Evidence with a single draw, which can also simulate data. Deciding from it gives the oracle.

    A study averages over `repeats` trials of each size: `trials` gives their data, `chances` their
    weights, and `error` the error of that average. By default they are independent simulations.
    """

    chains = 1
    draws = 1
    outcome: Hashable = "outcome"
    action: Hashable = "action"
    features: Sequence[Hashable] = ()
    usual_size: int = 500  # of a trial, where a study names no sizes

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
        for repeat in which:
            yield self.simulate(size, np.random.default_rng([seed, size, repeat]))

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
        The standard deviation of normal noise, or "binary" if the means are probabilities.
    propensity : function, optional
        From the table of units to a table with each action's probability. By default, all are equal.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> population = pd.DataFrame({"x": [-1, 2]})
    >>> world = bd.datasets.World({"control": 0.0, "treated": lambda units: units["x"]}, population)
    >>> list(world.sample(100))
    ['x', 'action', 'outcome']

    Deciding from the world itself gives the best action for each unit.

    >>> bd.decide(world, bd.losses.NetBenefit(value=1.0)).actions.tolist()
    ['control', 'treated']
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
        self.actions = sort_labels(means)
        self.features = list(self.units.columns)
        taken = {self.outcome, self.action} & set(self.features)
        if taken:
            raise InputError(
                f"Simulated trials add the columns {listing(taken)}, so rename those of the units."
            )
        self._means = dict(means)
        self._noise = noise
        self._propensity = propensity
        self.binary = noise == "binary"
        _, self._unit_means = self.read_units(None)  # (unit, action)

    def __repr__(self) -> str:
        return f"World of {len(self.units):,} units with the actions {listing(self.actions)}"

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame = self.units if units is None else as_frame(units, "units")
        means = np.empty((len(frame), len(self.actions)))
        for position, action in enumerate(self.actions):
            mean = self._means[action]
            means[:, position] = mean(frame) if callable(mean) else mean
        are_probabilities = (np.abs(means - 0.5) <= 0.5).all()
        if not np.isfinite(means).all() or (self.binary and not are_probabilities):
            raise InputError("A world's means must be finite, and from 0 to 1 if it is binary.")
        return frame, means

    def respond(self, encoded: np.ndarray) -> Response:
        def response(action: Hashable, units: Units = ALL) -> Distribution:
            return self._around(encoded[None, units, self.actions.index(action)])

        return response

    def simulate(self, size: int, rng: np.random.Generator) -> pd.DataFrame:
        rows = rng.integers(len(self.units), size=size)
        uniform = rng.random(size)
        standard_normal = rng.normal(size=size)
        table = self.units.iloc[rows].reset_index(drop=True)
        arm = rng.permutation(size) % len(
            self.actions
        )  # arms of equal size, unless there is a propensity
        if self._propensity is not None:
            probabilities = pd.DataFrame(self._propensity(table))[list(self.actions)].to_numpy(
                float
            )
            arm = (uniform[:, None] > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
        distribution = self._around(self._unit_means[None, rows, arm])
        outcome = distribution.from_normal(standard_normal[None])[0]
        return table.assign(action=pd.Index(self.actions).take(arm), outcome=outcome)

    def _around(self, mean: np.ndarray) -> Distribution:
        """Return the outcome's distribution at (draw, unit) means."""
        if self.binary:
            return Mixture(mean, 0.0, Certain(np.ones(mean.shape)))
        return Normal(mean, np.full((1, 1), self._noise))


class EstimatedEffect(NamedTuple):
    """All the data of a `NormalEstimate` world."""

    effect: float
    standard_error: float


class NormalEstimate(World):
    """A world whose data are one normal estimate of the effect of "treated" against "control".

    The data have the attributes ``effect`` and ``standard_error``. A study takes evenly spaced quantiles
    of the estimate, so its error falls as one over the repeats.

    Parameters
    ----------
    effect : float
        The true effect.
    standard_error : float, default 1
        At a size of one. It falls with the root of the size.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> world = bd.datasets.NormalEstimate(effect=0.75, standard_error=2.0)
    >>> world.sample(size=16).standard_error
    0.5
    """

    usual_size = 1

    def __init__(self, effect: float, standard_error: float = 1.0) -> None:
        super().__init__({"control": 0.0, "treated": effect}, noise=standard_error)
        self.effect = effect
        self.standard_error = standard_error

    def simulate(self, size: int, rng: np.random.Generator) -> Any:
        return self._estimate(size, rng.normal())

    def trials(self, size: int, repeats: int, seed: int, which: range) -> Iterator[Any]:
        levels = (np.array(which) + 0.5) / repeats
        return (self._estimate(size, quantile) for quantile in special.ndtri(levels))

    def error(self, values: np.ndarray, size: int, repeats: int) -> np.ndarray:
        # The quantiles are a systematic sample, so the error comes from successive differences.
        return np.sqrt((np.diff(values, axis=0) ** 2).sum(axis=0) / 4) / len(values)

    def _estimate(self, size: int, standard_normal: float) -> EstimatedEffect:
        standard_error = self.standard_error / size**0.5
        effect = float(self.effect + standard_error * standard_normal)
        return EstimatedEffect(effect=effect, standard_error=standard_error)


class BinaryTrial(World):
    """A world with a probability of success under "control" and under "treated", and no features.

    The size is of each arm. A study lists every possible result, and so is exact, if there are no
    more of them than its repeats.

    Parameters
    ----------
    control, treated : float
        The probability of success under each action.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> world = bd.datasets.BinaryTrial(control=0.3, treated=0.5)
    >>> world.sample(size=10)["action"].value_counts().to_dict()
    {'control': 10, 'treated': 10}
    """

    usual_size = 10

    def __init__(self, control: float, treated: float) -> None:
        super().__init__({"control": control, "treated": treated}, noise="binary")

    def simulate(self, size: int, rng: np.random.Generator) -> pd.DataFrame:
        is_success = rng.random((size, 2)) < self._unit_means
        return self._table(size, is_success.sum(axis=0))

    def chances(self, size: int, repeats: int) -> np.ndarray:
        if not self._can_enumerate(size, repeats):
            return super().chances(size, repeats)
        successes = np.arange(size + 1)
        failures = size - successes
        rate = self._unit_means.T  # (action, 1)
        control, treated = special.comb(size, successes) * rate**successes * (1 - rate) ** failures
        return np.outer(control, treated).ravel()

    def trials(self, size: int, repeats: int, seed: int, which: range) -> Iterator[pd.DataFrame]:
        if not self._can_enumerate(size, repeats):
            return super().trials(size, repeats, seed, which)
        # A result's number is its position in the flattened table of `chances`.
        return (self._table(size, np.array(divmod(result, size + 1))) for result in which)

    def error(self, values: np.ndarray, size: int, repeats: int) -> np.ndarray:
        error = super().error(values, size, repeats)
        return 0.0 * error if self._can_enumerate(size, repeats) else error

    @staticmethod
    def _can_enumerate(size: int, repeats: int) -> bool:
        n_results = (size + 1) ** 2
        return n_results <= repeats

    def _table(self, size: int, successes: np.ndarray) -> pd.DataFrame:
        """Return a trial with so many successes in each arm."""
        outcome = (np.arange(size) < successes[:, None]).ravel().astype(float)
        return pd.DataFrame({self.action: np.repeat(self.actions, size), self.outcome: outcome})
