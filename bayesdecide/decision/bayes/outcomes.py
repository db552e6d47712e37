"""The draws of an outcome or of the loss, in the forms that limits and worst cases take."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.evidence.objectives import Tail, require_room
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.messages.text import listing
from bayesdecide.runtime.parallel import in_parallel

type ByTile = Callable[[slice], np.ndarray]  # gives a tile's (action, draw, unit) values


def expected_outcome(evidence: Evidence, units: pd.DataFrame, outcome: Any) -> np.ndarray:
    """Return the (action, unit) means of one of the evidence's outcomes, or of other evidence."""
    source, draws_of = _outcome_draws(evidence, units, outcome)
    means = in_parallel(lambda tile: draws_of(tile).mean(axis=1), source.tiles(len(units)))
    return np.hstack(list(means))


def weighted_draws(
    evidence: Evidence, loss: Loss, outcome: Any, units: pd.DataFrame, weight: np.ndarray
) -> Tail:
    """Return the weighted draws of such an outcome, or with none those of the loss."""
    if outcome is not None:
        source, draws_of = _outcome_draws(evidence, units, outcome)
        return all_draws(source, draws_of, weight)
    source = evidence.for_loss(loss.linear)
    _, encoded = source.read_units(units)
    applied_loss = AppliedLoss.to(source, loss, units)

    def losses_of(tile: slice) -> np.ndarray:
        return applied_loss.table(source.forecast(encoded[tile]), tile)

    return all_draws(source, losses_of, weight)


def all_draws(evidence: Evidence, draws_of: ByTile, weight: np.ndarray) -> Tail:
    """Hold all the draws at once, each with an equal probability, or refuse too many."""
    n_draws = evidence.chains * evidence.draws
    require_room(len(evidence.actions), n_draws, len(weight))
    over_first_action = np.empty((len(evidence.actions) - 1, len(weight), n_draws))

    def fill(tile: slice) -> np.ndarray:
        weighted = draws_of(tile) * weight[tile]
        over_first_action[:, tile] = (weighted[1:] - weighted[0]).swapaxes(1, 2)
        return weighted[0].sum(axis=1)

    first_action_totals = np.sum(list(in_parallel(fill, evidence.tiles(len(weight)))), axis=0)
    return Tail(over_first_action, first_action_totals, np.full(n_draws, 1 / n_draws))


def _outcome_draws(
    evidence: Evidence, units: pd.DataFrame, outcome: Any
) -> tuple[Evidence, ByTile]:
    """Find the evidence for an outcome, which is named or is itself a fit."""
    fitted = evidence.outcomes or ([evidence.trial.roles.outcome] if evidence.trial else [])
    if not isinstance(outcome, Evidence) and outcome not in fitted:
        raise InputError(
            f"A limit is given for the outcome {outcome!r}, but the fit has "
            f"{listing(fitted) or 'none'}. Fit it too, with outcome=[...], or pass a fit of its own."
        )
    source = outcome if isinstance(outcome, Evidence) else evidence
    if not evidence.continuous and set(source.actions) != set(evidence.actions):
        raise InputError(f"The limited outcome needs the actions {listing(evidence.actions)}.")
    _, encoded = source.read_units(units)

    def draws_of(tile: slice) -> np.ndarray:
        response = source.respond(encoded[tile])
        forecasts: list[Any] = [response(action) for action in evidence.actions]
        if source.outcomes:
            forecasts = [joint.parts[outcome] for joint in forecasts]
        return np.array([forecast.mean for forecast in forecasts])

    return source, draws_of
