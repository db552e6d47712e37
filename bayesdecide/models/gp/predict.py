"""Evaluating a kernel model's draws on any units."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdecide.distributions import Distribution
from bayesdecide.evidence.base import ALL, Response, Units
from bayesdecide.models.base import Samples
from bayesdecide.models.gp.inputs import distinct
from bayesdecide.runtime.parallel import in_parallel

if TYPE_CHECKING:
    from bayesdecide.models.gp.model import KernelModel

_TILE = 256


class KernelReplay:
    """Evaluates the draws, those with the same lengths together."""

    def __init__(self, model: "KernelModel", samples: Samples) -> None:
        self._model = model
        self._log_noise = samples["log_noise"]
        stretch = samples["stretch"][:, 0]
        self._groups = [
            (float(value), rows, samples["prior"][rows], samples["update"][rows])
            for value in np.unique(stretch)
            for rows in [np.flatnonzero(stretch == value)]
        ]

    def __call__(self, x: np.ndarray) -> Response:
        """Return the response of encoded units."""
        model = self._model

        def respond(action: Any, units: Units = ALL) -> Distribution:
            points = model.space.points(x[units], action)
            values = np.empty((len(self._log_noise), len(points)))
            for stretch, rows, prior, update in self._groups:
                values[rows] = prior @ model.space.features(points, stretch, model.spectra).T
                values[rows] += update @ model.space.covariance(
                    model.merged.points, points, stretch
                )
            return model.family.distribution({"mean": values, "log_noise": self._log_noise})

        return respond

    def average(self, x: np.ndarray, weight: np.ndarray, actions: Sequence[Any]) -> np.ndarray:
        """Return the (draw, action) weighted mean over units."""
        model, space = self._model, self._model.space
        points, _, weight = distinct(space.points(x, actions[0]), weight / weight.sum())
        tiles = [slice(start, start + _TILE) for start in range(0, len(points), _TILE)]
        values = np.empty((len(self._log_noise), len(actions)))
        for stretch, rows, prior, update in self._groups:

            def features(tile: slice, stretch: float = stretch) -> np.ndarray:
                each = (space.points(points[tile, :-1], action) for action in actions)
                return np.array(
                    [
                        weight[tile].astype(np.float32) @ space.features(p, stretch, model.spectra)
                        for p in each
                    ],
                    float,
                )

            cross = space.mean_covariance(
                model.merged.points, points[:, :-1], weight, actions, stretch
            )
            values[rows] = (
                prior @ np.sum(list(in_parallel(features, tiles)), axis=0).T + update @ cross
            )
        return model.family.centre + model.family.spread * values
