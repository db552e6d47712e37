"""Turning units and actions into a kernel's covariances and random features."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.models.gp.kernels import Kernel, Leaf, SquaredExponential
from bayesdecide.runtime.parallel import in_parallel


class Space:
    """A kernel applied to *points*: encoded features with the dose, or the action's position, last."""

    def __init__(self, trial: Trial, kernel: Kernel) -> None:
        self.kernel, self._trial = kernel, trial
        action = Feature(trial.roles.action, "number")
        if not trial.roles.continuous:
            action = Feature(trial.roles.action, "category", tuple(map(str, trial.actions)))
        self._features = {feature.name: feature for feature in (*trial.features, action)}
        self.fitted = np.column_stack(
            [trial.x, trial.dose if trial.roles.continuous else trial.arm]
        )
        named = {name for leaf in kernel.leaves() for name in leaf.columns}
        if unknown := named - set(self._features):
            raise InputError(
                f"The kernel names {listing(unknown)}, but the features and the action are "
                f"{listing(self._features, 30)}."
            )
        if unused := [name for name in self._features if name not in named]:
            raise InputError(
                f"The kernel does not use {listing(unused)}, so the fit would ignore them."
            )
        self._position = {name: index for index, name in enumerate(self._features)}
        known = np.ma.masked_invalid(self.fitted)
        self._mean, self._spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        self._has_gaps = np.isnan(self.fitted).any(axis=0)

    def points(self, x: np.ndarray, action: Any) -> np.ndarray:
        """Return the points of some units under one action."""
        value = action if self._trial.roles.continuous else self._trial.actions.index(action)
        return np.column_stack([x, np.full(len(x), value)])

    def inputs(self, leaf: Leaf, points: np.ndarray, stretch: float) -> np.ndarray:
        """Return a simple kernel's inputs. `stretch` multiplies its lengths."""
        columns = [
            np.empty((len(points), 0)),
            *(self._column(leaf, name, points) for name in leaf.columns),
        ]
        return np.hstack(columns) / (stretch if leaf.stationary else 1)

    def covariance(self, left: np.ndarray, right: np.ndarray, stretch: float) -> np.ndarray:
        """Return the kernel between two sets of points."""
        return self.kernel.fold(
            lambda leaf: leaf.covariance(
                self.inputs(leaf, left, stretch), self.inputs(leaf, right, stretch)
            )
        )

    def mean_covariance(
        self,
        centres: np.ndarray,
        x: np.ndarray,
        weight: np.ndarray,
        actions: Sequence[Any],
        stretch: float,
    ) -> np.ndarray:
        """Return the (centre, action) covariance with the weighted mean of some units."""
        total, name = np.zeros((len(centres), len(actions))), self._trial.roles.action
        tiles = [slice(start, start + 256) for start in range(0, len(x), 256)]

        def mean_of(leaves: Sequence[Leaf], left: np.ndarray, action: Any) -> np.ndarray:
            if not any(set(leaf.columns) - {name} for leaf in leaves):
                return self._product(leaves, left, stretch)(self.points(x[:1], action))[:, 0]
            product = self._product(leaves, left, stretch)
            return np.sum(
                list(in_parallel(lambda t: product(self.points(x[t], action)) @ weight[t], tiles)),
                axis=0,
            )

        for leaves in self.kernel.terms():
            mixed = [leaf for leaf in leaves if name in leaf.columns and len(leaf.columns) > 1]
            if any(type(leaf) is not SquaredExponential for leaf in mixed):
                total += np.column_stack([mean_of(leaves, centres, action) for action in actions])
                continue
            # The term is a function of the units times one of the actions, so one pass serves all.
            of_units = [leaf for leaf in leaves if tuple(leaf.columns) != (name,)]
            by_units = mean_of(of_units, self.points(centres[:, :-1], actions[0]), actions[0])
            probes = np.vstack([self.points(x[:1], action) for action in actions])
            alike = np.column_stack([np.repeat(x[:1], len(centres), axis=0), centres[:, -1]])
            by_action = self._product(
                [leaf for leaf in leaves if name in leaf.columns], alike, stretch
            )(probes)
            total += by_units[:, None] * by_action / np.prod([leaf.variance for leaf in mixed])
        return total

    def _product(
        self, leaves: Sequence[Leaf], left: np.ndarray, stretch: float
    ) -> Callable[[np.ndarray], np.ndarray]:
        pairs = [(leaf, self.inputs(leaf, left, stretch)) for leaf in leaves]
        return lambda right: reduce(
            np.multiply,
            [leaf.covariance(own, self.inputs(leaf, right, stretch)) for leaf, own in pairs]
            or [np.ones((1, 1))],
        )

    def features(
        self, points: np.ndarray, stretch: float, spectra: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return random functions whose mean product is the kernel.

        Sums and products of independent such functions have the sums and products of the kernels.
        """
        own = iter(spectra)
        return self.kernel.fold(
            lambda leaf: leaf.features(self.inputs(leaf, points, stretch), next(own))
        )

    def _column(self, leaf: Leaf, name: Hashable, points: np.ndarray) -> np.ndarray:
        index, levels = self._position[name], self._features[name].levels
        values, missing = points[:, [index]], np.isnan(points[:, [index]])
        if levels:
            code = np.where(missing, len(levels) + 1, np.where(values < 0, len(levels), values))
            unit = np.sqrt(0.5) if leaf.stationary else 1
            return (
                (code == np.arange(len(levels) + 2))
                * unit
                / leaf.length_of(name, 1 / np.sqrt(len(leaf.columns)))
            )
        # Distances lose no digits to an offset.
        centre = self._mean[index] if leaf.stationary else 0
        scaled = (np.where(missing, self._mean[index], values) - centre) / leaf.length_of(
            name, self._spread[index] or 1
        )
        return np.hstack([scaled, missing]) if self._has_gaps[index] else scaled


def distinct(points: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct rows, each row's position among them, and their total weights."""
    keys = np.ascontiguousarray(np.nan_to_num(points, nan=np.inf) + 0.0).view(
        f"V{8 * points.shape[1]}"
    )
    _, first, position = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return points[first], position, np.bincount(position, weight)
