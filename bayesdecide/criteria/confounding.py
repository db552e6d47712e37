"""Unobserved confounding, under the marginal sensitivity model (Tan 2006; Kallus and Zhou 2018).

A row's true odds of its action may differ from the nominal ones by a factor of Γ either way, which
bounds its inverse propensity. Each action's weights keep their total, so at Γ = 1 the estimate is the
ordinary one. The adversary gives the most weight to the rows that hurt most.
"""

import numpy as np

from bayesdecide.evidence.objectives import WorstCase

_TINY = 1e-300  # keeps a row with no weight from dividing by zero


def worst_inverse_propensities(
    harm: np.ndarray, arm: np.ndarray, weight: np.ndarray, inverse: np.ndarray, gamma: float
) -> np.ndarray:
    """Return the inverse propensities that make the weighted sum of each row's harm largest.

    `arm` is each row's logged action, `weight` its sampling weight and `inverse` its nominal inverse
    propensity, which is one plus the odds against that action.

    This is a fractional knapsack for each action. Its weighted odds keep their total if a share
    1 / (Γ + 1) of them is multiplied by Γ and the rest is divided by Γ. That share goes to the most
    harmful rows, and the row at its edge is raised in part.
    """
    odds = np.maximum(inverse - 1, 0)
    order = np.lexsort((-harm, arm))  # by action, and then the most harmful first
    sorted_arm = arm[order]
    mass = (weight * odds)[order]
    mass_by_arm = np.bincount(sorted_arm, mass)
    mass_of_earlier_arms = mass_by_arm.cumsum() - mass_by_arm
    mass_of_worse_rows = mass.cumsum() - mass - mass_of_earlier_arms[sorted_arm]
    mass_left_to_raise = mass_by_arm[sorted_arm] / (gamma + 1) - mass_of_worse_rows

    part_raised = np.empty(len(harm))
    part_raised[order] = np.clip(mass_left_to_raise / np.maximum(mass, _TINY), 0, 1)
    return inverse + odds * (1 / gamma - 1 + part_raised * (gamma - 1 / gamma))


class ConfoundedRegret(WorstCase):
    """The worst regret against a baseline policy, by its doubly robust estimate (Kallus and Zhou 2018).

    An exposure's first entry is the regret under the outcome model, which the adversary cannot
    change. The others are each row's harm: its residual times the change in its action's probability.

    Parameters
    ----------
    modelled : array
        The (action, row) losses under the outcome model.
    residual : array
        Each row's observed loss less its modelled one.
    arm : array
        Each row's logged action.
    weight : array
        The rows' sampling weights. It may go on past the rows, for units that carry only limits.
    inverse : array
        Each row's nominal inverse propensity.
    baseline : array
        The baseline policy's (action, row) probabilities.
    gamma : float
        The bound on the odds ratio.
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
        n_rows = len(arm)
        self._n_other_units = len(weight) - n_rows
        self._weight = weight[:n_rows]
        self._modelled = modelled * self._weight
        self._residual = residual
        self._arm = arm
        self._logged_cells = (arm, np.arange(n_rows))
        self._inverse = inverse
        self._baseline = baseline
        self._gamma = gamma

    def exposure(self, choice: np.ndarray) -> np.ndarray:
        change = choice[:, : len(self._residual)] - self._baseline
        modelled_regret = (change * self._modelled).sum()
        harm = change[self._logged_cells] * self._residual
        return np.append(modelled_regret, harm)

    def worst(self, exposure: np.ndarray) -> np.ndarray:
        worst_inverse = worst_inverse_propensities(
            harm=exposure[1:],
            arm=self._arm,
            weight=self._weight,
            inverse=self._inverse,
            gamma=self._gamma,
        )
        return np.append(1, self._weight * worst_inverse)

    def table(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        table = weights[0] * self._modelled
        table[self._logged_cells] += weights[1:] * self._residual
        baseline_loss = float((table * self._baseline).sum())
        return np.pad(table, ((0, 0), (0, self._n_other_units))), -baseline_loss
