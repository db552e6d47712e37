"""The simpler rules that the Bayes rule is compared with.

- "plug_in" minimises the loss as if a regression's point estimate were the truth.
- "plug_in_mean" minimises the loss of the posterior mean outcome.
- "significance_test" keeps the baseline unless a one-sided test rejects it. It alone ignores the rule
  class and the constraints.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence, PlugIn
from bayesdecide.messages.text import listing
from bayesdecide.runtime.parallel import in_parallel, runs

ONE_SIDED_5_PERCENT = 1.6448536269514722  # the standard normal's 95% quantile
_TILE_CELLS = 2**16  # of units times actions, which bounds the memory of a regression's forecasts
type Best = Callable[[np.ndarray], np.ndarray]  # from (action, unit) risks to each unit's action


def comparator_choices(
    problem: BayesProblem, plug_in: Any, best: Best
) -> tuple[dict[str, np.ndarray], str | None]:
    """Return the choices of the rules that need a point estimate, and what that estimate is."""
    evidence = problem.evidence
    choices = {}
    description = None
    regression = evidence.plug_in(None)  # the default one, which bare draws lack
    if isinstance(plug_in, Evidence):
        choices["plug_in"] = best(_risk_under(plug_in, problem))
        description = "the draws given as plug_in"
    elif regression is not None:
        estimate = evidence.plug_in(plug_in) or regression
        choices["plug_in"] = best(_by_tile(problem, _plug_in_risk, estimate))
        description = estimate.description
    elif plug_in is not None:
        raise InputError(
            "Bare draws hold no data to fit a plug-in estimator to. Pass the point estimate's "
            "own forecast as plug_in=Draws(...)."
        )
    if regression is not None:
        choices["significance_test"] = _by_tile(problem, _significant_actions, regression)
    return choices, description


def risk_at_the_mean(problem: BayesProblem) -> np.ndarray:
    """Return the (action, unit) losses if the posterior mean outcome were certain."""

    def risk(tile: slice) -> np.ndarray:
        return _risk(problem, problem.evidence.mean_forecast(problem.encoded[tile]), tile)

    return np.hstack(list(in_parallel(risk, problem.evidence.mean_tiles(len(problem.encoded)))))


def _by_tile(
    problem: BayesProblem,
    work: Callable[[BayesProblem, PlugIn, slice], np.ndarray],
    estimate: PlugIn,
) -> np.ndarray:
    tiles = runs(len(problem.encoded), _TILE_CELLS // len(problem.evidence.actions))
    return np.hstack([work(problem, estimate, tile) for tile in tiles])


def _risk(problem: BayesProblem, forecast: Sequence[Distribution], tile: slice) -> np.ndarray:
    return problem.loss.table(forecast, tile).mean(axis=1)


def _plug_in_risk(problem: BayesProblem, estimate: PlugIn, tile: slice) -> np.ndarray:
    return _risk(problem, estimate.forecast(problem.encoded[tile], problem.evidence.actions), tile)


def _significant_actions(problem: BayesProblem, estimate: PlugIn, tile: slice) -> np.ndarray:
    """Leave the baseline only for an action whose risk is significantly lower."""
    encoded = problem.encoded[tile]
    baseline = problem.baseline
    actions = problem.evidence.actions
    risk = _risk(problem, estimate.forecast(encoded, actions), tile)
    perturbed = np.array(
        [
            _risk(problem, forecast, tile)
            for forecast in estimate.perturbed(encoded, actions, baseline)
        ]
    )
    # The delta method, by central differences: the perturbations come in opposite pairs.
    variance = (((perturbed[::2] - perturbed[1::2]) / 2) ** 2).sum(axis=0)
    standard_error = np.sqrt(variance + variance[baseline])
    is_significant = risk[baseline] - risk > ONE_SIDED_5_PERCENT * standard_error
    best = np.where(is_significant, risk, np.inf).argmin(axis=0)
    return np.where(is_significant.any(axis=0), best, baseline)


def _risk_under(other: Evidence, problem: BayesProblem) -> np.ndarray:
    if other.continuous and problem.evidence.continuous:
        other = other.at_doses(problem.evidence.actions)
    if other.actions != problem.evidence.actions:
        raise InputError(
            f"plug_in must have the actions {listing(problem.evidence.actions)} in that order, "
            f"not {listing(other.actions)}."
        )
    other = other.for_loss(problem.loss.loss.linear)
    _, encoded = other.read_units(problem.loss.units)

    def risk(tile: slice) -> np.ndarray:
        return _risk(problem, other.forecast(encoded[tile]), tile)

    return np.hstack(list(in_parallel(risk, other.tiles(len(encoded)))))
