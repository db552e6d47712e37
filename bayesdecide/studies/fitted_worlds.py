"""A decision's own draws as truths, to simulate its trial from."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.datasets.worlds import Truth
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Response
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.variants import fits_of

_GAIN_QUANTILES = {"low gain": 0.1, "typical gain": 0.5, "high gain": 0.9}


class FittedWorld(Truth):
    """One draw of a posterior, taken as true.

    With `null_action`, every action has that one's outcomes, so that nothing has an effect.
    """

    def __init__(self, posterior: Posterior, draw: int, null_action: Hashable = None) -> None:
        trial = posterior.trial
        self._draw = posterior.with_draws(np.array([[draw]]))
        self._null_action = null_action
        self.actions = posterior.actions
        self.binary = posterior.binary
        self.continuous = posterior.continuous
        self.outcome = trial.roles.outcome
        self.action = trial.roles.action
        self.usual_size = len(trial.y)
        self.features = [feature.name for feature in trial.covariates]

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        return self._draw.read_units(units)

    def respond(self, encoded: np.ndarray) -> Response:
        response = self._draw.respond(encoded)
        if self._null_action is None:
            return response
        return lambda action, units=ALL: response(self._null_action, units)

    def simulate(self, size: int, rng: np.random.Generator) -> pd.DataFrame:
        """Keep the fitted rows and their actions, or a sample of them, and draw new outcomes."""
        trial = self._draw.trial
        rows = np.argsort(trial.rows)
        if size != len(rows):
            rows = rng.choice(rows, size, replace=size > len(rows))
        normals = rng.normal(size=(1, size))
        outcome = np.empty(size)
        for arm, action in enumerate(trial.actions):
            in_arm = np.flatnonzero(trial.arm[rows] == arm)
            if len(in_arm):
                distribution = self.respond(trial.x[rows[in_arm]])(action)
                outcome[in_arm] = distribution.from_normal(normals[:, in_arm])[0]
        table = trial.table.iloc[trial.rows[rows]].reset_index(drop=True)
        table[self.outcome] = outcome
        return table


def worlds_of(decision: BayesDecision) -> dict[Hashable, Truth]:
    """Return a world with no effect, and draws in which the decision gains little, typically and much."""
    evidence = decision.spec.evidence
    posterior = fits_of(evidence)[0]
    if evidence.outcomes or not evidence.knows_parameters:
        raise InputError(
            "Trials are simulated from a fit of one outcome whose distribution is known. For this one, "
            "describe the truths with bayesdecide.datasets.World."
        )
    by_gain = np.argsort(decision.gain_draws)
    draws = {
        name: int(by_gain[int(level * len(by_gain))]) for name, level in _GAIN_QUANTILES.items()
    }
    no_effect = FittedWorld(posterior, draws["typical gain"], null_action=decision.baseline)
    worlds: dict[Hashable, Truth] = {"no effect": no_effect}
    for name, draw in draws.items():
        worlds[name] = FittedWorld(posterior, draw)
    return worlds
