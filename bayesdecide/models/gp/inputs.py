"""Turning units and actions into a kernel's covariances and random features.

A *point* is a unit's encoded features, followed by its dose or its action's position.
"""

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

_TILE = 256  # units in one covariance matrix; more would take more memory, and fewer more calls
_COLUMNS_LISTED = 30


class InputSpace:
    """A kernel applied to the points of one trial, whose rows fix each column's centre and scale.

    Wherever a method takes a `length_factor`, that multiplies all the kernel's lengths.

    Attributes
    ----------
    kernel : Kernel
    fitted : numpy.ndarray
        The points of the trial's rows.
    """

    def __init__(self, trial: Trial, kernel: Kernel) -> None:
        self.kernel = kernel
        self._trial = trial
        if trial.roles.continuous:
            action = Feature(trial.roles.action, "number")
            self.fitted = np.column_stack([trial.x, trial.dose])
        else:
            action = Feature(trial.roles.action, "category", tuple(map(str, trial.actions)))
            self.fitted = np.column_stack([trial.x, trial.arm])
        self._features = {feature.name: feature for feature in (*trial.features, action)}
        _require_same_columns(kernel, list(self._features))
        self._position = {name: index for index, name in enumerate(self._features)}
        known = np.ma.masked_invalid(self.fitted)
        self._mean = known.mean(axis=0).filled(0)
        self._spread = known.std(axis=0).filled(0)
        self._has_missing = np.isnan(self.fitted).any(axis=0)

    def points(self, x: np.ndarray, action: Any) -> np.ndarray:
        """Return the points of some units under one action."""
        value = action if self._trial.roles.continuous else self._trial.actions.index(action)
        return np.column_stack([x, np.full(len(x), value)])

    def inputs(self, leaf: Leaf, points: np.ndarray, length_factor: float) -> np.ndarray:
        """Return a leaf's inputs, as a (point, dimension) array."""
        no_columns = np.empty((len(points), 0))  # all that a constant has
        columns = [self._column(leaf, name, points) for name in leaf.columns]
        return np.hstack([no_columns, *columns]) / (length_factor if leaf.stationary else 1)

    def covariance(self, left: np.ndarray, right: np.ndarray, length_factor: float) -> np.ndarray:
        """Return the kernel between two sets of points."""

        def of_leaf(leaf: Leaf) -> np.ndarray:
            left_inputs = self.inputs(leaf, left, length_factor)
            right_inputs = self.inputs(leaf, right, length_factor)
            return leaf.covariance(left_inputs, right_inputs)

        return self.kernel.fold(of_leaf)

    def random_features(
        self, points: np.ndarray, length_factor: float, spectra: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return random functions whose mean product is the kernel.

        Sums and products of independent such functions have the sums and products of the kernels.
        """
        remaining_spectra = iter(spectra)

        def of_leaf(leaf: Leaf) -> np.ndarray:
            return leaf.features(self.inputs(leaf, points, length_factor), next(remaining_spectra))

        return self.kernel.fold(of_leaf)

    def mean_covariance(
        self,
        points: np.ndarray,
        *,
        x: np.ndarray,
        weight: np.ndarray,
        actions: Sequence[Hashable],
        length_factor: float,
    ) -> np.ndarray:
        """Return the (point, action) covariance with the weighted mean of some units."""
        action_column = self._trial.roles.action
        total = np.zeros((len(points), len(actions)))

        def mean_over_units(
            leaves: Sequence[Leaf], left: np.ndarray, action: Hashable
        ) -> np.ndarray:
            covariance_with = self._product(leaves, left, length_factor)
            if all(set(leaf.columns) <= {action_column} for leaf in leaves):
                return covariance_with(self.points(x[:1], action))[:, 0]  # all units are alike

            def of_tile(tile: slice) -> np.ndarray:
                return covariance_with(self.points(x[tile], action)) @ weight[tile]

            return np.sum(list(in_parallel(of_tile, tiles_of(len(x)))), axis=0)

        for leaves in self.kernel.terms():
            of_action = [leaf for leaf in leaves if action_column in leaf.columns]
            of_units = [leaf for leaf in leaves if tuple(leaf.columns) != (action_column,)]
            of_both = [leaf for leaf in of_action if len(leaf.columns) > 1]
            if any(type(leaf) is not SquaredExponential for leaf in of_both):
                total += np.column_stack(
                    [mean_over_units(leaves, points, action) for action in actions]
                )
                continue
            # The term is a function of the units times one of the actions, so one pass over the
            # units serves all the actions. Each factor is found with the other's columns held equal.
            under_one_action = self.points(points[:, :-1], actions[0])
            unit_factor = mean_over_units(of_units, under_one_action, actions[0])
            at_one_unit = np.column_stack([np.repeat(x[:1], len(points), axis=0), points[:, -1]])
            one_unit = np.vstack([self.points(x[:1], action) for action in actions])
            action_factor = self._product(of_action, at_one_unit, length_factor)(one_unit)
            counted_twice = np.prod([leaf.variance for leaf in of_both])
            total += unit_factor[:, None] * action_factor / counted_twice
        return total

    def _product(
        self, leaves: Sequence[Leaf], left: np.ndarray, length_factor: float
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Return the product of some leaves' covariances with `left`, as a function of other points."""
        left_inputs = [self.inputs(leaf, left, length_factor) for leaf in leaves]

        def covariance_with(right: np.ndarray) -> np.ndarray:
            factors = [
                leaf.covariance(inputs, self.inputs(leaf, right, length_factor))
                for leaf, inputs in zip(leaves, left_inputs, strict=True)
            ]
            return reduce(np.multiply, factors) if factors else np.ones((1, 1))

        return covariance_with

    def _column(self, leaf: Leaf, name: Hashable, points: np.ndarray) -> np.ndarray:
        """Return the dimensions that one column gives a leaf."""
        index = self._position[name]
        values = points[:, [index]]
        is_missing = np.isnan(values)
        if self._features[name].levels:
            return self._one_hot(leaf, name, values)
        # A stationary leaf's column is centred, so that distances lose no digits to an offset.
        centre = self._mean[index] if leaf.stationary else 0
        imputed = np.where(is_missing, self._mean[index], values)
        scaled = (imputed - centre) / leaf.length_of(name, self._spread[index] or 1)
        return np.hstack([scaled, is_missing]) if self._has_missing[index] else scaled

    def _one_hot(self, leaf: Leaf, name: Hashable, codes: np.ndarray) -> np.ndarray:
        """Return a dimension for each level, then one for any new level and one for a missing value."""
        n_levels = len(self._features[name].levels)
        codes = np.where(codes < 0, n_levels, codes)  # a new cluster has a negative code
        codes = np.where(np.isnan(codes), n_levels + 1, codes)
        height = np.sqrt(0.5) if leaf.stationary else 1  # puts two levels at a distance of one
        spread = 1 / np.sqrt(len(leaf.columns))  # makes the default length one
        return (codes == np.arange(n_levels + 2)) * height / leaf.length_of(name, spread)


def _require_same_columns(kernel: Kernel, columns: list[Hashable]) -> None:
    named = {name for leaf in kernel.leaves() for name in leaf.columns}
    unknown = named - set(columns)
    if unknown:
        raise InputError(
            f"The kernel names {listing(unknown)}, but the features and the action are "
            f"{listing(columns, _COLUMNS_LISTED)}."
        )
    unused = [name for name in columns if name not in named]
    if unused:
        raise InputError(
            f"The kernel does not use {listing(unused)}, so the fit would ignore them."
        )


def tiles_of(n_rows: int, size: int = _TILE) -> list[slice]:
    """Split some rows into consecutive slices."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def distinct_points(
    points: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct rows, each row's position among them, and their total weights."""
    # Rows are compared as bytes, so every NaN must have one spelling, and adding zero removes -0.
    canonical = np.ascontiguousarray(np.nan_to_num(points, nan=np.inf) + 0.0)
    keys = canonical.view(f"V{canonical.itemsize * points.shape[1]}").ravel()
    _, first, position = np.unique(keys, return_index=True, return_inverse=True)
    return points[first], position, np.bincount(position, weight)
