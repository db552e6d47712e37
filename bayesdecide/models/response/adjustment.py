"""Columns that enter a response without shrinkage, so that shrinking the rest cannot bias an effect.

The baseline gets the least-squares prediction of the action from the confounders. The average effect
then rests on the part of the action that no confounder predicts, as with a fixed effect for every level
(Mundlak 1978), while the levels' own coefficients stay pooled.

Rows may also count unequally. Noisy ones are weighted down, those that dropped out are absent, and those
in tiny clusters, or in levels that seldom take an action, have few others to be compared with. A prior would
fill their place with other rows' effect. So each action's effect gets one over its rows' weight as a column,
which makes its residuals sum to zero over the whole population (Bang and Robins 2005).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayesdecide.data.trial import Trial
from bayesdecide.identification.confounders import (
    Confounders,
    Projection,
    action_columns,
    indicators,
    varies_within,
)
from bayesdecide.identification.dropout import Dropout
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.families.base import groups_of
from bayesdecide.models.noise.dispersion import Dispersion
from bayesdecide.regression.regressors import MOST_LEVELS

_MOST_DIRECTIONS = 16  # with more actions, the best predicted contrasts stand for all
_LEAST_VARIANCE = 1e-12  # a contrast whose prediction varies less is not predicted at all
_SURVEYED_ROWS = 20_000  # enough for the mean of the inverse weights
_DECIMALS = 6  # rounding far below any noise lets a change of units give the very same chains
_UNEQUAL_CLUSTERS = 0.15  # if one over their size varies less, clusters count alike
_LEAST_SMALLNESS = 0.25  # keeps a large cluster's inverse weight from vanishing
_LEAST_INVERSE_WEIGHT = 0.1  # a linear prediction of the action can overshoot, and make it negative
# Shares of the action's variation that must be left, within clusters and at all. With less, a few
# rows or the prior have most of the say.
_LEAST_SHARE_WITHIN = 0.1
_LEAST_SHARE_LEFT = 0.02


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The coefficients behind those columns.

    Attributes
    ----------
    confounders : Confounders
    directions : (action column, direction) array
        The contrasts of the actions whose predictions are used.
    coefficients : (confounder, direction) array
    cluster : int or None
        The position of the cluster among the features, if actions are compared within clusters.
    intercepts : (cluster + 1, direction) array
        The last row is for new clusters, or for all units if there are no clusters.
    smallness : (cluster + 1,) array
        Rises as a cluster shrinks toward one row. Empty unless clusters differ much in that.
    dropout : Dropout or None
    dispersion : Dispersion or None
        Only if its pattern weighs the rows.
    mean_inverse_weights : (group,) array
        Empty if all rows count alike.
    share_left : float
        The share of the action's variation that the confounders do not predict.
    """

    confounders: Confounders
    directions: np.ndarray
    coefficients: np.ndarray
    cluster: int | None
    intercepts: np.ndarray
    smallness: np.ndarray
    dropout: Dropout | None
    dispersion: Dispersion | None
    mean_inverse_weights: np.ndarray
    share_left: float

    @property
    def functions(self) -> list[int]:
        """For each column, the function of the response that it enters: the baseline, or an effect."""
        n_predictions = self.coefficients.shape[1]
        effects = range(1, 1 + len(self.mean_inverse_weights))
        return [0] * n_predictions + list(effects)

    def predicted_action(self, x: np.ndarray) -> np.ndarray:
        """Return the (unit, direction) predictions for encoded units, which average zero."""
        return self.confounders(x) @ self.coefficients + self.intercepts[self._cluster_of(x)]

    def columns(self, x: np.ndarray) -> np.ndarray:
        """Return the (unit, column) values of encoded units."""
        predicted = self.predicted_action(x)
        n_groups = len(self.mean_inverse_weights)
        if n_groups == 0:
            return predicted
        relative = self._inverse_weights(x, n_groups) / self.mean_inverse_weights
        return np.hstack([predicted, relative - 1])

    def balanced(self, trial: Trial) -> sparse.csr_array:
        """Return the (row, column) values on whose totals an average effect rests, beside each action's."""
        columns = self.columns(trial.x)
        group, n_groups = groups_of(trial)
        predicted, inverse_weights = np.hsplit(columns, [self.directions.shape[1]])
        by_group = list(predicted.T[-1:])
        if inverse_weights.size:
            by_group.append(inverse_weights[np.arange(len(group)), group])
        members = indicators(group, n_groups)
        blocks = [members, *(sparse.diags_array(values) @ members for values in by_group)]
        return sparse.hstack([*blocks, sparse.csr_array(predicted)], format="csr")

    def diagnostics(self) -> list[Diagnostic]:
        """Return a finding if the features and the clusters leave next to nothing to compare."""
        if self.cluster is not None and self.share_left < _LEAST_SHARE_WITHIN:
            message = (
                "Few rows have another action than the rest of their cluster, and the effect rests on "
                "those. If whole clusters were assigned at random, use the action that was assigned."
            )
            return [Diagnostic("no_contrast", message)]
        if self.share_left >= _LEAST_SHARE_LEFT:
            return []
        message = (
            "The features predict the action almost exactly, so its effect cannot be told from theirs "
            "and rests mostly on the prior. If whole groups were assigned at random, name them as the "
            "cluster and not as a feature. If there are nearly as many features or levels as rows, use fewer."
        )
        return [Diagnostic("no_contrast", message)]

    @property
    def _has_many_levels(self) -> bool:
        counts = (
            *self.confounders.level_counts.values(),
            *map(len, self.confounders.knots.values()),
        )
        return max(counts, default=0) > MOST_LEVELS

    @property
    def _counts_rows_alike(self) -> bool:
        return not (self.dropout or self.dispersion or len(self.smallness) or self._has_many_levels)

    def _cluster_of(self, x: np.ndarray) -> np.ndarray | int:
        return -1 if self.cluster is None else np.maximum(x[:, self.cluster], -1).astype(int)

    def _inverse_weights(self, x: np.ndarray, n_groups: int) -> np.ndarray:
        """Return (unit, group) values that rise as a unit's row would count less under each action."""
        inverse = np.ones((len(x), n_groups))
        if self._has_many_levels:
            # The propensity score, along which effects may otherwise vary, holds only the commonest
            # levels. One over the prediction would magnify small levels' noise, so it is subtracted.
            later_actions = self.predicted_action(x) @ self.directions.T
            first_action = -later_actions.sum(axis=1)
            by_action = np.column_stack([first_action, later_actions])[:, -n_groups:]
            inverse *= np.maximum(1 - by_action, _LEAST_INVERSE_WEIGHT)
        if len(self.smallness):
            inverse *= self.smallness[self._cluster_of(x), None]
        if self.dispersion is not None:
            variances = [self.dispersion.relative(x, group) for group in range(n_groups)]
            inverse *= np.column_stack(variances)
        if self.dropout is not None:
            p_complete = self.dropout.completion_probabilities(x)
            if len(p_complete) == n_groups:
                inverse /= p_complete.T
            else:  # bands of doses, which form one group here
                inverse /= p_complete.mean(axis=0)[:, None]
        return inverse


def learn_adjustment(trial: Trial, dispersion: Dispersion | None) -> Adjustment:
    """Fit the columns, with the weights that the rows have in the likelihood."""
    weight = trial.weight if dispersion is None else dispersion.weighted(trial).weight
    cluster = trial.position("cluster")
    clusters = None if cluster is None else trial.x[:, cluster].astype(int)
    independent_units = None
    if clusters is not None and not varies_within(trial, clusters):
        # Whole clusters were assigned, so their fixed effects would predict the action exactly.
        independent_units = len(np.unique(clusters))
        cluster = clusters = None
    confounders = Confounders.of(trial, independent_units)

    actions = _centred_actions(trial, weight)
    projection = Projection(confounders(trial.x), weight, clusters)
    coefficients = np.column_stack([projection.coefficients(action) for action in actions.T])
    residuals = actions - projection.matrix @ coefficients
    cluster_means = np.column_stack([projection.group_means(column) for column in residuals.T])
    n_clusters = 0 if cluster is None else len(trial.features[cluster].levels)
    intercepts = np.tile(np.average(residuals, axis=0, weights=weight), (n_clusters + 1, 1))
    present = np.unique(projection.groups)
    intercepts[present] = cluster_means[present]
    residuals -= cluster_means[projection.groups]

    directions = _principal_directions(actions - residuals)
    adjustment = Adjustment(
        confounders=confounders,
        directions=directions,
        coefficients=(coefficients @ directions).round(_DECIMALS),
        cluster=cluster,
        intercepts=(intercepts @ directions).round(_DECIMALS),
        smallness=np.empty(0) if clusters is None else _smallness(clusters, len(intercepts)),
        dropout=Dropout.of(trial, confounders),
        dispersion=dispersion if dispersion is not None and dispersion.is_steep else None,
        mean_inverse_weights=np.empty(0),
        share_left=float((weight @ residuals**2).sum() / (weight @ actions**2).sum()),
    )
    if adjustment._counts_rows_alike:
        return adjustment
    _, n_groups = groups_of(trial)
    inverse = adjustment._inverse_weights(trial.sample(_SURVEYED_ROWS).x, n_groups)
    return replace(adjustment, mean_inverse_weights=inverse.mean(axis=0))


def _centred_actions(trial: Trial, weight: np.ndarray) -> np.ndarray:
    # A dose in two standard deviations has the spread of an even trial's indicator (Gelman 2008).
    actions = action_columns(trial) / (2 if trial.roles.continuous else 1)
    actions -= np.average(actions, axis=0, weights=weight)
    return actions


def _smallness(clusters: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return a constant plus the leverage that each cluster's fixed effect gives its rows."""
    sizes = np.bincount(clusters, minlength=n_clusters)
    leverage = 1 / sizes[clusters]
    if leverage.std() < _UNEQUAL_CLUSTERS:
        return np.empty(0)
    return _LEAST_SMALLNESS + np.where(sizes > 0, 1 / np.maximum(sizes, 1), leverage.mean())


def _principal_directions(predicted: np.ndarray) -> np.ndarray:
    """Return (action column, direction) weights of the contrasts whose predictions vary at all."""
    variances, directions = np.linalg.eigh(predicted.T @ predicted / len(predicted))
    directions *= np.where(directions[0] < 0, -1, 1)
    return directions[:, variances > _LEAST_VARIANCE][:, -_MOST_DIRECTIONS:]
