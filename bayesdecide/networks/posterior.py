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
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import number
from bayesdecide.models.posterior import Posterior
from bayesdecide.networks.graph import DEGREE, EXPOSURE, Graph
from bayesdecide.runtime.parallel import in_parallel

_MOST_EVALUATIONS, _LEAST_DRAWS = 1e8, 100
_LEVELS, _AVERAGED = 11, 5000


class NetworkLike(Protocol):
    """What a posterior needs of a `Network`."""

    def over(self, index: pd.Index) -> Graph:
        """Lay the network over a table's rows."""

    def ordered(self, actions: Iterable[Hashable]) -> tuple[Hashable, Hashable]:
        """Return the action that does not spill over, and the one that does."""


class NetworkPosterior(Shown):
    """The result of `fit` with a network.

    Attributes
    ----------
    response : Posterior
        The fit, in which the exposure and the degree are features. It can be checked and saved. To
        reopen it, call ``NetworkPosterior(bayesdecide.load(path), network)``.
    network : Network
    actions : tuple
        The action that does not spill over, and the one that does.
    """

    def __init__(self, response: Posterior, network: NetworkLike) -> None:
        names = [f.name for f in response.trial.features] if isinstance(response, Posterior) else []
        if EXPOSURE not in names:
            raise InputError("A network needs one outcome, fitted with network=.")
        self.response, self.network, self.position = response, network, names.index(EXPOSURE)
        self.actions, self.diagnostics = network.ordered(response.actions), response.diagnostics
        self.convergence = response.convergence

    @property
    def seen(self) -> np.ndarray:
        """The fitted rows' exposures."""
        return self.response.trial.x[:, self.position]

    def to_frame(self) -> pd.DataFrame:
        """Return the mean outcome, with a 95% interval, by own action and exposure."""
        trial, levels, rows = self.response.trial.sample(_AVERAGED), np.unique(self.seen), {}
        if len(levels) > _LEVELS:
            levels = np.unique(
                np.quantile(self.seen, np.linspace(0.005, 0.995, _LEVELS), method="nearest")
            )
        for level in levels.tolist():
            x = trial.x.copy()
            x[:, self.position] = level
            for action, draws in zip(
                self.response.actions, self.response.average_outcome(x, trial.weight).T, strict=True
            ):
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


class Prospects:
    """A posterior's losses for the units of a network.

    The response is held flat beyond the exposures that were seen, unless extrapolation is allowed.
    """

    def __init__(
        self, posterior: NetworkPosterior, loss: Loss, units: Any, extrapolate: bool
    ) -> None:
        self._fit = posterior.response.for_loss(loss.linear)
        self._position = posterior.position
        self.actions = posterior.actions
        self.units = posterior.response.trial.table if units is None else as_frame(units, "units")
        self.graph = graph = posterior.network.over(self.units.index)
        self.loss, seen = AppliedLoss(loss, self.actions, self.units), posterior.seen
        self.exposure = (
            graph.exposure if extrapolate else graph.exposure.clip(seen.min(), seen.max())
        )
        self.beyond = (graph.exposure < seen.min()) | (graph.exposure > seen.max())
        trial = posterior.response.trial
        share = trial.counts[trial.actions.index(self.actions[1])] / len(trial.y)
        # Gaps and plug-ins list the actions in the fit's order, where the treatment may come first.
        self._order = slice(None, None, 1 if trial.actions == self.actions else -1)
        self.typical = graph.start + np.round(share * graph.degree).astype(int)
        described = self.units.assign(
            **{EXPOSURE: self.exposure[self.typical], DEGREE: graph.degree}
        )
        self._encoded = self._fit.read_units(described)[1]

    def gaps(self) -> list[LackOfOverlap]:
        """List where the data do not support a unit's own action."""
        gaps = self._fit.gaps(self._encoded, self._fit.actions)
        return [
            g if g.actions is None else g._replace(actions=g.actions[self._order]) for g in gaps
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
            self._fit.thinned(20).tiles,
        )

    def totals(self, treated: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return draws of the mean loss of an assignment."""
        fit = self._fit.thinned(max(4 * _LEAST_DRAWS, int(_MOST_EVALUATIONS / 4 / len(treated))))
        cells = self.graph.cells(treated)

        def total(job: tuple[Any, np.ndarray]) -> np.ndarray:
            action, units = job
            return (
                self.loss.expected(fit.respond(self._rows(cells[units]))(action), action, units)
                @ weight[units]
            )

        groups = [
            (action, np.flatnonzero(treated == own)) for own, action in enumerate(self.actions)
        ]
        return (
            sum(
                in_parallel(
                    total,
                    [(a, units[tile]) for a, units in groups for tile in fit.tiles(len(units))],
                )
            )
            / weight.sum()
        )

    def _rows(self, cells: np.ndarray) -> np.ndarray:
        x = self._encoded[self.graph.owner[cells]]
        x[:, self._position] = self.exposure[cells]
        return x

    def _table(
        self,
        forecast: Callable[[np.ndarray], Sequence[Distribution]],
        tiles: Callable[[int], list[slice]],
    ) -> np.ndarray:
        # A run of cells with one exposure needs only one forecast.
        new = (self.graph.count == 0) | (self.exposure != np.roll(self.exposure, 1))
        cells = np.flatnonzero(new)

        def risk(tile: slice) -> np.ndarray:
            return self.loss.table(
                forecast(self._rows(cells[tile])), self.graph.owner[cells[tile]]
            ).mean(axis=1)

        return np.hstack(list(in_parallel(risk, tiles(len(cells)))))[:, new.cumsum() - 1]
