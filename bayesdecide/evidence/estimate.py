"""A published estimate and its covariance, as evidence (the normal limit experiment)."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesdecide.data.tables import as_frame
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, Response, Units
from bayesdecide.messages.text import listing, percent

# More points give finer tails and worst cases, at a cost in time. Sobol' sequences are balanced only
# at powers of two.
_N_DRAWS = 4096
_N_BOUNDARY_POINTS = 256  # of the confidence region; also the most contrasts that get their own
_DECIMALS = 12  # to which two boundary points count as the same
_MIN_TAIL_PROBABILITY = 1e-9  # keeps the normal quantiles finite

# Both apply to the correlation matrix, so they do not depend on the parameters' units.
_ROUNDING_TOLERANCE = 1e-6  # for asymmetry or a negative eigenvalue in a rounded covariance
_MIN_EIGENVALUE = 1e-12  # a direction with less variance counts as known exactly

type Covariance = Mapping[Any, float] | pd.Series | pd.DataFrame | ArrayLike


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
    >>> import bayesdecide as bd
    >>> earnings = bd.Estimate({"none": 0.0, "training": 1180.0}, {"training": 333.0**2})
    >>> earnings
    Estimates of 'none', 'training'
    >>> loss = bd.losses.NetBenefit(value=1, cost={"training": 774})
    >>> bd.decide(earnings, loss).actions.tolist()
    ['training']

    With `outcome`, the estimates are a model's parameters. An uncertain multiplier calls for less
    than the action of 1 that would hit the target on average.

    >>> multiplier = bd.Estimate(
    ...     {"b": 1.0},
    ...     {"b": 0.25},
    ...     outcome=lambda parameters, action, units: parameters["b"] * action,
    ...     actions=[0.0, 0.6, 0.8, 1.0],
    ... )
    >>> bd.decide(multiplier, bd.losses.Quadratic(target=1), baseline=0.0).actions.tolist()
    [0.8]
    """

    chains = 1

    def __init__(
        self,
        estimate: Mapping[Any, float] | pd.Series,
        covariance: Covariance,
        outcome: Callable[..., Any] | None = None,
        actions: Iterable[Hashable] | Mapping[Any, Any] | None = None,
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
        self._root = _square_root(_covariance_matrix(covariance, self._mean))
        if actions is None:
            actions = self._mean.index.tolist()
        if isinstance(actions, Mapping):
            self._action_values = dict(actions)
        else:
            self._action_values = {action: action for action in actions}
        self.actions = tuple(self._action_values)
        # The (draw, direction) errors of the estimates, in standard deviations.
        self._deviates = _quasi_random_normals(_N_DRAWS, self._root.shape[1])
        self.draws = len(self._deviates)

    def __repr__(self) -> str:
        description = f"Estimates of {listing(self._mean.index)}"
        if self.is_distribution:
            return description
        return f"{description}, within their {percent(self._confidence)} confidence region"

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
        other = copy(self)
        other._deviates = _boundary_points(self._root, self._confidence)
        other.draws = len(other._deviates)
        other.is_distribution = False
        return other

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame = pd.DataFrame(index=[0]) if units is None else as_frame(units, "units")
        if frame.shape[1] == 0:
            return frame, np.zeros(len(frame))
        return frame, frame.to_records(index=False)

    def respond(self, encoded: np.ndarray) -> Response:
        drawn = self._mean.to_numpy() + self._deviates @ self._root.T
        parameters = dict(zip(self._mean.index, drawn.T[..., None], strict=True))

        def response(action: Hashable, units: Units = ALL) -> Certain:
            records = encoded[units]
            if self._outcome is None:
                values = parameters[action]
            else:
                columns = {name: np.asarray(records[name]) for name in records.dtype.names or ()}
                values = self._outcome(parameters, self._action_values[action], columns)
            if np.ndim(values) == 1 and len(values) != len(records):
                raise InputError(
                    "outcome must return a (draw, unit) array. Keep the parameters as the columns they are."
                )
            shape = (self.draws, len(records))
            return Certain(np.broadcast_to(np.asarray(values, dtype=float), shape))

        return response


def _covariance_matrix(covariance: Covariance, mean: pd.Series) -> np.ndarray:
    """Return a user's covariance as a matrix in the order of the estimates."""
    if isinstance(covariance, Mapping | pd.Series):
        variances = pd.Series(covariance, dtype=float)
        covariance = pd.DataFrame(np.diag(variances), variances.index, variances.index)
    if isinstance(covariance, pd.DataFrame):
        names = [*covariance.index, *covariance.columns]
        unknown = [name for name in names if name not in mean.index]
        if unknown:
            raise InputError(
                f"The covariance has {listing(unknown)}, but the estimates are {listing(mean.index)}."
            )
        covariance = covariance.reindex(index=mean.index, columns=mean.index, fill_value=0)
    matrix = np.atleast_2d(np.asarray(covariance, dtype=float))
    is_finite = np.isfinite(matrix).all() and np.isfinite(mean).all()
    if matrix.shape != (len(mean), len(mean)) or not is_finite:
        raise InputError(
            f"The estimates must be finite, with a finite covariance of {len(mean)} by {len(mean)}."
        )
    return matrix


def _square_root(covariance: np.ndarray) -> np.ndarray:
    """Return a (parameter, direction) square root, with no direction in which nothing varies."""
    sd = np.sqrt(np.abs(np.diag(covariance)))
    sd[sd == 0] = 1
    correlation = covariance / np.outer(sd, sd)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    is_symmetric = np.allclose(correlation, correlation.T, atol=_ROUNDING_TOLERANCE)
    if not is_symmetric or eigenvalues[0] < -_ROUNDING_TOLERANCE:
        raise InputError(
            "The covariance must be symmetric, with no negative variance in any direction."
        )
    # The largest direction is kept even if nothing varies at all.
    kept = eigenvalues >= min(_MIN_EIGENVALUE, eigenvalues[-1])
    return sd[:, None] * eigenvectors[:, kept] * np.sqrt(eigenvalues[kept].clip(0))


def _boundary_points(root: np.ndarray, confidence: float) -> np.ndarray:
    """Return (point, direction) standard deviates on the boundary of the confidence ellipsoid.

    They hold the extremes of each parameter and of differences between two, and others spread evenly.
    """
    n_parameters, n_directions = root.shape
    first, second = np.triu_indices(n_parameters, 1)
    contrasts = (root[first] - root[second])[:_N_BOUNDARY_POINTS]
    extremes = np.vstack([root, contrasts])
    spread = _quasi_random_normals(_N_BOUNDARY_POINTS, n_directions)
    directions = np.vstack([extremes, -extremes, spread])

    length = np.linalg.norm(directions, axis=1, keepdims=True)
    length[length == 0] = 1
    radius = np.sqrt(special.chdtri(n_directions, 1 - confidence))  # a chi-squared quantile
    return np.unique((radius * directions / length).round(_DECIMALS), axis=0)


def _quasi_random_normals(n_points: int, n_dimensions: int) -> np.ndarray:
    """Return normal points from a Sobol' sequence (Sobol' 1967), with exactly standard moments.

    Antithetic pairs make their mean zero, and whitening makes their covariance the identity.
    """
    from scipy.stats import qmc

    # Whitening needs several times more points than dimensions, and Sobol' needs a power of two.
    min_pairs = 4 * 2 ** n_dimensions.bit_length()
    uniform = qmc.Sobol(n_dimensions, rng=0).random(max(n_points // 2, min_pairs))
    normal = special.ndtri(uniform.clip(_MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY))
    cholesky = np.linalg.cholesky(normal.T @ normal / len(normal))
    whitened = normal @ np.linalg.inv(cholesky).T
    return np.stack([whitened, -whitened], axis=1).reshape(-1, n_dimensions)
