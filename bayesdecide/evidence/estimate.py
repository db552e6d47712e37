"""A published estimate and its covariance, as evidence (the normal limit experiment)."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesdecide.data.tables import as_frame
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, Response
from bayesdecide.messages.text import listing, percent

_DRAWS, _POINTS = 4096, 256


class Estimate(Evidence):
    """Estimates with normal errors, which under a flat prior are also the posterior.

    Minimax criteria take the worst case over their confidence region instead.

    Parameters
    ----------
    estimate : dict or Series
        By default, each action's expected outcome. With `outcome`, any parameters by name.
    covariance : DataFrame, dict or array
        By name, or a dict of variances; names that it leaves out are known exactly. An array must be
        in the order of `estimate`.
    outcome : callable, optional
        ``outcome(parameters, action, units)``, where each parameter is a (draw, 1) array. It returns
        the (draw, unit) outcome, which then has no noise of its own.
    actions : list or dict, optional
        With `outcome`: the actions, or a dict from their labels to what `outcome` is given for them.
    confidence : float, default 0.95
        Of the region for minimax criteria.

    Examples
    --------
    >>> Estimate({"none": 0.0, "training": 1180.0}, {"training": 333.0**2})
    Estimates of 'none', 'training'
    """

    chains = 1

    def __init__(
        self,
        estimate: Any,
        covariance: Any,
        outcome: Callable[..., Any] | None = None,
        actions: Any = None,
        *,
        confidence: float = 0.95,
    ) -> None:
        if not isinstance(estimate, Mapping | pd.Series) or (outcome is None) != (actions is None):
            raise InputError(
                "Estimate takes a dict of estimates by action; or parameters by name, with "
                "outcome= and actions=."
            )
        if not 0 < confidence < 1:
            raise InputError(f"confidence must lie between 0 and 1, not {confidence!r}.")
        self._mean = pd.Series(estimate, dtype=float)
        self._outcome = outcome
        self._confidence = confidence
        self._root = _root(covariance, self._mean)
        listed = self._mean.index.tolist() if actions is None else actions
        self._meaning = (
            dict(listed) if isinstance(listed, Mapping) else {action: action for action in listed}
        )
        self.actions = tuple(self._meaning)
        self._scores = _even_normals(_DRAWS, self._root.shape[1])
        self.draws = len(self._scores)

    def __repr__(self) -> str:
        region = f", within their {percent(self._confidence)} confidence region" * (
            not self.is_distribution
        )
        return f"Estimates of {listing(self._mean.index)}{region}"

    def for_loss(self, linear: bool) -> Evidence:
        if self._outcome is None and not linear:
            raise InputError(
                "Estimates of the expected outcome serve only a linear loss. For others, give "
                "outcome= and actions=."
            )
        return self

    def scenarios(self) -> Evidence:
        """Return points on the edge of the confidence region, among them those worst for each pair."""
        if not self.is_distribution:
            return self
        pairs = np.triu_indices(len(self._root), 1)
        ends = np.vstack([self._root, (self._root[pairs[0]] - self._root[pairs[1]])[:_POINTS]])
        directions = np.vstack([ends, -ends, _even_normals(_POINTS, self._root.shape[1])])
        length, other = np.linalg.norm(directions, axis=1, keepdims=True), copy(self)
        radius = np.sqrt(special.chdtri(self._root.shape[1], 1 - self._confidence))
        other._scores = np.unique(
            (radius * directions / (length + (length == 0))).round(12), axis=0
        )
        other.draws, other.is_distribution = len(other._scores), False
        return other

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame = pd.DataFrame(index=[0]) if units is None else as_frame(units, "units")
        return frame, frame.to_records(index=False) if frame.shape[1] else np.zeros(len(frame))

    def respond(self, encoded: np.ndarray) -> Response:
        drawn = dict(
            zip(
                self._mean.index,
                (self._mean.to_numpy() + self._scores @ self._root.T).T[..., None],
                strict=True,
            )
        )

        def respond(action: Any, units: Any = ALL) -> Certain:
            own = encoded[units]
            columns = {name: np.asarray(own[name]) for name in own.dtype.names or ()}
            values = (
                drawn[action]
                if self._outcome is None
                else self._outcome(drawn, self._meaning[action], columns)
            )
            if np.ndim(values) == 1 and len(values) != len(own):
                raise InputError(
                    "outcome must return a (draw, unit) array. Keep the parameters as the columns they are."
                )
            return Certain(np.broadcast_to(np.asarray(values, dtype=float), (self.draws, len(own))))

        return respond


def _root(covariance: Any, mean: pd.Series) -> np.ndarray:
    """Return a (parameter, direction) square root, with no direction in which nothing varies."""
    if isinstance(covariance, Mapping | pd.Series):
        variances = pd.Series(covariance, dtype=float)
        covariance = pd.DataFrame(np.diag(variances), variances.index, variances.index)
    if isinstance(covariance, pd.DataFrame):
        if unknown := [
            name for name in (*covariance.index, *covariance.columns) if name not in mean.index
        ]:
            raise InputError(
                f"The covariance has {listing(unknown)}, but the estimates are {listing(mean.index)}."
            )
        covariance = covariance.reindex(index=mean.index, columns=mean.index, fill_value=0)
    matrix = np.atleast_2d(np.asarray(covariance, dtype=float))
    if matrix.shape != (len(mean),) * 2 or not (
        np.isfinite(matrix).all() and np.isfinite(mean).all()
    ):
        raise InputError(
            f"The estimates must be finite, with a finite covariance of {len(mean)} by {len(mean)}."
        )
    size = np.sqrt(np.abs(np.diag(matrix)))
    size[size == 0] = 1
    scaled = matrix / np.outer(size, size)
    values, vectors = np.linalg.eigh(scaled)
    if not np.allclose(scaled, scaled.T, atol=1e-6) or values[0] < -1e-6:
        raise InputError(
            "The covariance must be symmetric, with no negative variance in any direction."
        )
    kept = values >= min(1e-12, values[-1])
    return size[:, None] * vectors[:, kept] * np.sqrt(values[kept].clip(0))


def _even_normals(count: int, dimensions: int) -> np.ndarray:
    """Return evenly spread points in mirrored pairs, whose mean and covariance are exactly standard."""
    from scipy.stats import qmc

    half = special.ndtri(
        qmc.Sobol(dimensions, rng=0)
        .random(max(count // 2, 2 ** dimensions.bit_length() * 4))
        .clip(1e-9, 1 - 1e-9)
    )
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.stack([half, -half], axis=1).reshape(-1, dimensions)
