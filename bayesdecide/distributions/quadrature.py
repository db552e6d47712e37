"""The mean of any function of a continuous outcome, for every draw and unit.

The outcome is written as a function of a standard normal variable z, which is integrated by the
trapezoid rule. That rule is exact to many digits for smooth functions (Trefethen and Weideman 2014).
For kinks and jumps, each draw shifts the nodes by a different fraction of a step, so the errors
cancel over draws. All units and actions share the shifts, so no noise separates one action from
another. What error is left in single draws is removed by regression, since the truth is smooth in
the parameters.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from bayesdecide.distributions.surrogate import FEWEST_DRAWS, Integral
from bayesdecide.errors import InputError

type Function = Callable[[np.ndarray], np.ndarray]

LEAST_LEVEL = 1e-12  # a probability is kept this far from 0 and 1, so that its z is finite
_REACH = 7  # values of z beyond this have a probability near 1e-12
_GOLDEN = (np.sqrt(5) - 1) / 2  # its multiples spread the draws' shifts evenly
_HALVINGS = 5  # of the step. Each doubles the cost.
_HALVINGS_FOR_FEW_DRAWS = 7  # fewer draws cancel less of a jump's error
_FIRST_SMOOTHED = 2  # the halving from which the error is small enough to be regressed away
# A unit is settled once a halving moves it by less than these shares of its spread and its size.
_SHARE_OF_SPREAD = 0.003
_SHARE_OF_SIZE = 1e-7
_MOST_RESIDUAL = 1.5  # in errors. A regression that moves the values further is itself wrong.
_MOST_AT_THE_ENDS = 0.02  # with more of an integral at the outermost nodes, it may not converge
_TAIL_NODES = 3  # on each side, those more than four standard deviations out
_RIDGE = 1e-9  # keeps the regression defined where the draws do not vary


def integrate(function: Function, quantile: Function, n_draws: int, family: str) -> Integral:
    """Return the (draw, unit) mean of a function of the outcome, and each unit's error in it.

    `quantile` gives the outcome at a (draw, 1) value of z. `family` names it in a refusal.
    """
    has_many_draws = n_draws >= FEWEST_DRAWS
    terms = _trapezoid_terms(function, quantile, n_draws, offset=0.0)
    mean = sum(terms[1:], terms[0])
    sizes = np.array([np.abs(term).mean(axis=0) for term in terms])
    _require_convergence(sizes, family)
    size = sizes.sum(axis=0)

    result = mean.copy()
    errors = np.zeros(mean.shape[1])
    is_unsettled = np.ones(mean.shape[1], dtype=bool)
    for halving in range(_HALVINGS if has_many_draws else _HALVINGS_FOR_FEW_DRAWS):
        offsets = (np.arange(2**halving) + 0.5) / 2**halving
        total = sum(
            sum(_trapezoid_terms(function, quantile, n_draws, offset)) for offset in offsets
        )
        change = (total / len(offsets) - mean) / 2
        mean = mean + change
        error = np.sqrt((change**2).mean(axis=0))
        # Each unit stops on its own account, so its result does not depend on the others.
        result[:, is_unsettled] = mean[:, is_unsettled]
        errors[is_unsettled] = error[is_unsettled]
        is_unsettled &= error > _SHARE_OF_SPREAD * mean.std(axis=0) + _SHARE_OF_SIZE * size
        if halving >= _FIRST_SMOOTHED and has_many_draws and is_unsettled.any():
            smooth = _smoothed(mean, quantile)
            fits = is_unsettled & ((smooth - mean).std(axis=0) < _MOST_RESIDUAL * error)
            result[:, fits] = smooth[:, fits]
            is_unsettled &= ~fits
        if not is_unsettled.any():
            break
    # A jump settles slowly, so its last change understates its error.
    return result, np.where(is_unsettled, 2 * errors, errors)


def _trapezoid_terms(
    function: Function, quantile: Function, n_draws: int, offset: float
) -> list[np.ndarray]:
    """Return each node's (draw, unit) term, for nodes one apart and moved by a share of a step."""
    shift = (0.5 + _GOLDEN * np.arange(n_draws)[:, None]) % 1
    nodes = np.arange(-_REACH, _REACH)[:, None, None] + (shift + offset) % 1
    weights = np.exp(-(nodes**2) / 2)
    weights /= weights.sum(axis=0)
    if n_draws >= FEWEST_DRAWS:
        return [weight * function(quantile(z)) for z, weight in zip(nodes, weights, strict=True)]
    # With few draws the calls cost more than the arithmetic, so one takes all the nodes.
    outcomes = np.concatenate([quantile(z) for z in nodes])
    return list(weights * function(outcomes).reshape(len(nodes), n_draws, -1))


def _require_convergence(sizes: np.ndarray, family: str) -> None:
    """Refuse an integral whose (node, unit) absolute terms are infinite, or do not die away."""
    size = sizes.sum(axis=0)
    rests_on_the_ends = sizes[0] + sizes[-1] > _MOST_AT_THE_ENDS * size
    # A loss that is nil wherever the outcome is likely, such as a distant threshold, is just small.
    rests_on_the_ends &= sizes[_TAIL_NODES:-_TAIL_NODES].any(axis=0)
    if not np.isfinite(size).all() or rests_on_the_ends.any():
        raise InputError(
            f"The expected loss does not exist under the {family} family, or it rests on outcomes "
            "seven standard deviations out. Bound the loss, or fit a family with lighter tails."
        )


def _smoothed(values: np.ndarray, quantile: Function) -> np.ndarray:
    """Regress each unit's values on its draws' centres and spreads, which determine the truth."""
    low = quantile(np.full((len(values), 1), -1.0))
    high = quantile(np.full((len(values), 1), 1.0))
    centre = _standardised(high + low).T
    spread = _standardised(high - low).T
    quartic = [centre**power for power in range(5)]
    interactions = [spread * term for term in quartic[:3]]
    basis = np.stack([*quartic, *interactions, spread**2], axis=1)
    gram = basis @ basis.swapaxes(1, 2) + _RIDGE * np.eye(basis.shape[1])
    coefficients = np.linalg.solve(gram, basis @ values.T[..., None])
    return (coefficients.swapaxes(1, 2) @ basis)[:, 0].T


def _standardised(draws: np.ndarray) -> np.ndarray:
    """Scale each unit's draws, without enlarging a spread that is only rounding."""
    scale = draws.std(axis=0) + 1e-9 * np.abs(draws).max(axis=0) + 1e-300
    return (draws - draws.mean(axis=0)) / scale


@lru_cache(maxsize=8)
def sobol_normals(n_points: int, n_dimensions: int, n_draws: int) -> np.ndarray:
    """Return evenly spread (point, dimension, draw, 1) standard normal values.

    Draws take consecutive runs of a Sobol (1967) sequence, so each run is balanced and so is the whole.
    """
    from scipy import special, stats

    exponent = int(np.ceil(np.log2(n_points * n_draws)))
    uniform = stats.qmc.Sobol(n_dimensions, seed=0).random_base2(exponent)[: n_points * n_draws]
    z = special.ndtri(np.clip(uniform, LEAST_LEVEL, 1 - LEAST_LEVEL))
    by_draw = z.reshape(n_draws, n_points, n_dimensions)
    return np.ascontiguousarray(by_draw.transpose(1, 2, 0))[..., None]
