"""Hidden confounding, under the marginal sensitivity model (Tan 2006; Kallus and Zhou 2018).

A row's true odds of its action may differ from the nominal ones by a factor of Γ either way, which
bounds its weight. Each action's weights keep their total, so at Γ = 1 the estimate is the ordinary one.
The adversary gives the most weight to the rows that hurt most.
"""

import numpy as np

from bayesdecide.evidence.objectives import WorstCase


def tilted(
    harm: np.ndarray, arm: np.ndarray, weight: np.ndarray, inverse: np.ndarray, gamma: float
) -> np.ndarray:
    """Return the inverse propensities that make the weighted sum of each row's harm largest."""
    odds, order = np.maximum(inverse - 1, 0), np.lexsort((-harm, arm))
    room = (weight * odds)[order]
    totals = np.bincount(arm[order], room)
    before = room.cumsum() - room - (totals.cumsum() - totals)[arm[order]]
    # Odds times Γ on a share 1 / (Γ + 1) of them, and over Γ on the rest, keep their total.
    raised = np.empty(len(harm))
    raised[order] = np.clip(
        (totals[arm[order]] / (gamma + 1) - before) / np.maximum(room, 1e-300), 0, 1
    )
    return inverse + odds * (1 / gamma - 1 + raised * (gamma - 1 / gamma))


class HiddenRegret(WorstCase):
    """The regret against a baseline policy. The exposure is its modelled part, and then each row's harm.

    `modelled` and `baseline` are (action, row), and `residual` is the seen loss less its model.
    `weight` may go on past the rows, for units that carry only limits.
    """

    def __init__(
        self,
        modelled: np.ndarray,
        residual: np.ndarray,
        arm: np.ndarray,
        weight: np.ndarray,
        inverse: np.ndarray,
        baseline: np.ndarray,
        gamma: float,
    ) -> None:
        self._extra, weight = len(weight) - len(arm), weight[: len(arm)]
        self._modelled, self._residual, self._baseline = modelled * weight, residual, baseline
        self._cells, self._design = (arm, np.arange(len(arm))), (arm, weight, inverse, gamma)

    def exposure(self, choice: np.ndarray) -> np.ndarray:
        change = choice[:, : len(self._residual)] - self._baseline
        return np.append((change * self._modelled).sum(), change[self._cells] * self._residual)

    def worst(self, exposure: np.ndarray) -> np.ndarray:
        return np.append(1, self._design[1] * tilted(exposure[1:], *self._design))

    def table(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        table = weights[0] * self._modelled
        table[self._cells] += weights[1:] * self._residual
        return np.pad(table, ((0, 0), (0, self._extra))), -float((table * self._baseline).sum())
