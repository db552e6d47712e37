"""A decision's own draws as truths, to simulate its trial from."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.datasets.worlds import Truth
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Response
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.variants import fits_of

_QUANTILES = {"low gain": 0.1, "typical gain": 0.5, "high gain": 0.9}


class FittedWorld(Truth):
    """One draw of a posterior, taken as true. With `only`, every action has that one's outcomes."""

    def __init__(self, posterior: Posterior, draw: int, only: Any = None) -> None:
        self._draw, self._only = posterior.with_draws(np.array([[draw]])), only
        self.actions, self.binary = posterior.actions, posterior.binary
        self.continuous, roles = posterior.continuous, posterior.trial.roles
        self.outcome = roles.outcome
        self.action = roles.action
        self.usual_size = len(posterior.trial.y)
        self.features = [feature.name for feature in posterior.trial.described]

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        return self._draw.read_units(units)

    def respond(self, encoded: np.ndarray) -> Response:
        response = self._draw.respond(encoded)
        return (
            response
            if self._only is None
            else lambda action, units=ALL: response(self._only, units)
        )

    def simulate(self, size: int, rng: np.random.Generator) -> pd.DataFrame:
        """Keep the fitted rows and their actions, or a sample of them, and draw new outcomes."""
        trial = self._draw.trial
        rows = np.argsort(trial.rows)
        if size != len(rows):
            rows = rng.choice(rows, size, replace=size > len(rows))
        outcome, scores = np.empty(size), rng.normal(size=(1, size))
        for arm, action in enumerate(trial.actions):
            if len(own := np.flatnonzero(trial.arm[rows] == arm)):
                outcome[own] = self.respond(trial.x[rows[own]])(action).at_score(scores[:, own])[0]
        table = trial.table.iloc[trial.rows[rows]].reset_index(drop=True)
        table[self.outcome] = outcome
        return table


def worlds_of(decision: BayesDecision) -> dict[str, Truth]:
    """Return a world with no effect, and draws in which the decision gains little, typically and much."""
    evidence = decision.spec.evidence
    posterior = fits_of(evidence)[0]
    if evidence.outcomes or not evidence.knows_parameters:
        raise InputError(
            "Trials are simulated from a fit of one outcome whose distribution is known. For this one, "
            "describe the truths with bayesdecide.datasets.World."
        )
    order = np.argsort(decision.gain_draws)
    draws = {name: int(order[int(level * len(order))]) for name, level in _QUANTILES.items()}
    worlds: dict[str, Truth] = {
        "no effect": FittedWorld(posterior, draws["typical gain"], decision.baseline)
    }
    return worlds | {name: FittedWorld(posterior, draw) for name, draw in draws.items()}
