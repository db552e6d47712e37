"""A posterior for the response to one's own action and to one's exposure."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayesdecide.data.tables import as_frame
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.identification.support import LackOfOverlap
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number
from bayesdecide.models.posterior import Posterior
from bayesdecide.networks.graph import DEGREE, EXPOSURE, Graph
from bayesdecide.runtime.parallel import in_parallel

# On a large network the draws are thinned, which trades Monte Carlo error for time. An interval needs
# more draws than a mean does.
_MOST_EVALUATIONS = 1e8
_LEAST_DRAWS = 100
_MOST_EVALUATIONS_FOR_INTERVAL = _MOST_EVALUATIONS / 4
_LEAST_DRAWS_FOR_INTERVAL = 4 * _LEAST_DRAWS
_DRAWS_TO_SIZE_TILES = 20  # a plug-in has no draws, so its tiles are those of a small posterior
# The summary is kept short and quick by showing so many exposures, and averaging over so many rows.
_MOST_LEVELS = 11
_MOST_ROWS_AVERAGED = 5000


class NetworkLike(Protocol):
    """What a posterior needs of a `Network`."""

    def over(self, index: pd.Index) -> Graph:
        """Lay the network over a table's rows."""

    def ordered(self, actions: Iterable[Hashable]) -> tuple[Hashable, Hashable]:
        """Return the action that does not spill over, and the one that does."""


class NetworkPosterior(NotebookDisplay):
    """The result of `fit` with a network.

    Attributes
    ----------
    response : Posterior
        The fit, in which the exposure and the degree are features. It can be checked and saved. To
        reopen it, call ``NetworkPosterior(bayesdecide.load(path), network)``.
    network : Network
    actions : tuple
        The action that does not spill over, and the one that does.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> table, edges, _ = bd.datasets.spillovers(200)
    >>> network = bd.networks.Network(edges, exposure="any")
    >>> roles = {"outcome": "outcome", "action": "arm", "features": ["need"]}
    >>> posterior = bd.fit(table, **roles, network=network, progress=False)
    >>> posterior.to_frame().index.tolist()
    [('control', 0.0), ('control', 1.0), ('treated', 0.0), ('treated', 1.0)]
    """

    def __init__(self, response: Posterior, network: NetworkLike) -> None:
        names = (
            [feature.name for feature in response.trial.features]
            if isinstance(response, Posterior)
            else []
        )
        if EXPOSURE not in names:
            raise InputError("A network needs one outcome, fitted with network=.")
        self.response = response
        self.network = network
        self.position = names.index(EXPOSURE)  # among the features
        self.actions = network.ordered(response.actions)
        self.diagnostics = response.diagnostics
        self.convergence = response.convergence

    @property
    def seen(self) -> np.ndarray:
        """The fitted rows' exposures."""
        return self.response.trial.x[:, self.position]

    def to_frame(self) -> pd.DataFrame:
        """Return the mean outcome, with a 95% interval, by own action and exposure."""
        trial = self.response.trial.sample(_MOST_ROWS_AVERAGED)
        levels = np.unique(self.seen)
        if len(levels) > _MOST_LEVELS:
            quantiles = np.linspace(0.005, 0.995, _MOST_LEVELS)
            levels = np.unique(np.quantile(self.seen, quantiles, method="nearest"))
        rows = {}
        for level in levels.tolist():
            x = trial.x.copy()
            x[:, self.position] = level
            draws_by_action = self.response.average_outcome(x, trial.weight).T
            for action, draws in zip(self.response.actions, draws_by_action, strict=True):
                rows[action, level] = (draws.mean(), *np.quantile(draws, [0.025, 0.975]))
        index = pd.MultiIndex.from_tuples(rows, names=["action", "exposure"])
        return pd.DataFrame(rows.values(), index, ["mean", "low", "high"]).sort_index()

    @property
    def headline(self) -> str:
        """The finding in a sentence."""
        curve = self.to_frame().xs(self.actions[0])["mean"]
        return (
            f"Under {self.actions[0]!r}, the mean outcome goes from "
            f"{number(curve.iloc[0])} at an exposure of "
            f"{curve.index[0]:.3g} to {number(curve.iloc[-1])} at {curve.index[-1]:.3g}."
        )

    def __repr__(self) -> str:
        lines = [
            f"Posterior for {self.response.outcome!r} on a network, where {self.actions[1]!r} spills over",
            "",
            self.to_frame().to_string(float_format=number),
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])


class PosteriorLosses:
    """A posterior's losses for the units of a network.

    The response is held flat beyond the exposures that were seen, unless extrapolation is allowed.

    Attributes
    ----------
    exposure : (cell,)
        The exposure at which the response is read.
    beyond : (cell,)
        Whether the true exposure is outside the range that was seen.
    typical : (unit,)
        Each unit's cell if its neighbours were treated as often as the fitted rows were.
    """

    def __init__(
        self, posterior: NetworkPosterior, loss: Loss, units: Any, extrapolate: bool
    ) -> None:
        trial = posterior.response.trial
        self._fit = posterior.response.for_loss(loss.linear)
        self._position = posterior.position
        self.actions = posterior.actions
        self.units = trial.table if units is None else as_frame(units, "units")
        graph = posterior.network.over(self.units.index)
        self.graph = graph
        self.loss = AppliedLoss(loss, self.actions, self.units)
        # The fit lists the actions in its own order, where the treatment may come first.
        self._order = slice(None, None, 1 if trial.actions == self.actions else -1)

        lowest = posterior.seen.min()
        highest = posterior.seen.max()
        self.exposure = graph.exposure if extrapolate else graph.exposure.clip(lowest, highest)
        self.beyond = (graph.exposure < lowest) | (graph.exposure > highest)

        share_treated = trial.counts[trial.actions.index(self.actions[1])] / len(trial.y)
        self.typical = graph.start + np.round(share_treated * graph.degree).astype(int)
        added = {EXPOSURE: self.exposure[self.typical], DEGREE: graph.degree}
        _, self._encoded = self._fit.read_units(self.units.assign(**added))

    def lacks_of_overlap(self) -> list[LackOfOverlap]:
        """List where the data do not support a unit's own action."""
        return [
            lack if lack.actions is None else lack._replace(actions=lack.actions[self._order])
            for lack in self._fit.lacks_of_overlap(self._encoded, self._fit.actions)
        ]

    def risk(self) -> np.ndarray:
        """Return the (2, cell) expected losses, from fewer draws if there are very many cells."""
        fit = self._fit.thinned(max(_LEAST_DRAWS, int(_MOST_EVALUATIONS / len(self.exposure))))
        return self._table(lambda x: list(map(fit.respond(x), self.actions)), fit.tiles)

    def plug_in_risk(self, estimator: Any) -> np.ndarray:
        """Return the same if a regression were the truth."""
        plug_in = self._fit.plug_in(estimator)
        assert plug_in is not None
        return self._table(
            lambda x: plug_in.forecast(x, self._fit.actions)[self._order],
            self._fit.thinned(_DRAWS_TO_SIZE_TILES).tiles,
        )

    def totals(self, treated: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return draws of the mean loss of an assignment."""
        n_affordable = int(_MOST_EVALUATIONS_FOR_INTERVAL / len(treated))
        fit = self._fit.thinned(max(_LEAST_DRAWS_FOR_INTERVAL, n_affordable))
        cells = self.graph.cells(treated)

        def total(job: tuple[Hashable, np.ndarray]) -> np.ndarray:
            action, units = job
            outcomes = fit.respond(self._rows(cells[units]))(action)
            return self.loss.expected(outcomes, action, units) @ weight[units]

        jobs = []
        for position, action in enumerate(self.actions):
            units = np.flatnonzero(treated == position)
            jobs += [(action, units[tile]) for tile in fit.tiles(len(units))]
        return sum(in_parallel(total, jobs)) / weight.sum()

    def _rows(self, cells: np.ndarray) -> np.ndarray:
        """Return the encoded features of some cells' units, with those cells' exposures."""
        x = self._encoded[self.graph.owner[cells]]
        x[:, self._position] = self.exposure[cells]
        return x

    def _table(
        self,
        forecast: Callable[[np.ndarray], Sequence[Distribution]],
        tiles: Callable[[int], list[slice]],
    ) -> np.ndarray:
        # A run of one unit's cells with the same exposure needs only one forecast.
        starts_run = (self.graph.count == 0) | (self.exposure != np.roll(self.exposure, 1))
        cells = np.flatnonzero(starts_run)

        def risk(tile: slice) -> np.ndarray:
            outcomes = forecast(self._rows(cells[tile]))
            return self.loss.table(outcomes, self.graph.owner[cells[tile]]).mean(axis=1)

        by_run = np.hstack(list(in_parallel(risk, tiles(len(cells)))))
        return by_run[:, starts_run.cumsum() - 1]
