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

Tiled = Callable[[slice], np.ndarray]  # a tile's (action, draw, unit) values


def expected_outcome(evidence: Evidence, units: pd.DataFrame, outcome: Any) -> np.ndarray:
    """Return the (action, unit) means of one of the evidence's outcomes, or of other evidence."""
    source, values = _outcome(evidence, units, outcome)
    return np.hstack(
        list(in_parallel(lambda tile: values(tile).mean(axis=1), source.tiles(len(units))))
    )


def drawn(
    evidence: Evidence, loss: Loss, outcome: Any, units: pd.DataFrame, weight: np.ndarray
) -> Tail:
    """Return the weighted draws of such an outcome, or with none those of the loss."""
    if outcome is not None:
        return held(*_outcome(evidence, units, outcome), weight)
    source = evidence.for_loss(loss.linear)
    encoded, applied = source.read_units(units)[1], AppliedLoss.to(source, loss, units)
    return held(source, lambda tile: applied.table(source.forecast(encoded[tile]), tile), weight)


def held(evidence: Evidence, values: Tiled, weight: np.ndarray) -> Tail:
    """Hold all the draws at once, each with an equal chance, or refuse too many."""
    draws = evidence.chains * evidence.draws
    require_room(len(evidence.actions), draws, len(weight))
    gaps = np.empty((len(evidence.actions) - 1, len(weight), draws))

    def fill(tile: slice) -> np.ndarray:
        own = values(tile) * weight[tile]
        gaps[:, tile] = (own[1:] - own[0]).swapaxes(1, 2)
        return own[0].sum(axis=1)

    base = np.sum(list(in_parallel(fill, evidence.tiles(len(weight)))), axis=0)
    return Tail(gaps, base, np.full(draws, 1 / draws))


def _outcome(evidence: Evidence, units: pd.DataFrame, outcome: Any) -> tuple[Evidence, Tiled]:
    own = evidence.outcomes or ([evidence.trial.roles.outcome] if evidence.trial else [])
    if not isinstance(outcome, Evidence) and outcome not in own:
        raise InputError(
            f"A limit is given for the outcome {outcome!r}, but the fit has {listing(own) or 'none'}. Fit "
            "it too, with outcome=[...], or pass a fit of its own."
        )
    source = outcome if isinstance(outcome, Evidence) else evidence
    if not evidence.continuous and set(source.actions) != set(evidence.actions):
        raise InputError(f"The limited outcome needs the actions {listing(evidence.actions)}.")
    encoded = source.read_units(units)[1]

    def values(tile: slice) -> np.ndarray:
        response = source.respond(encoded[tile])
        each: list[Any] = [response(action) for action in evidence.actions]
        return np.array([(own.parts[outcome] if source.outcomes else own).mean for own in each])

    return source, values
