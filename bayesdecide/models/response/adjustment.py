"""Columns that enter a response without shrinkage, so that shrinking the rest cannot bias an effect.

The baseline gets the least-squares prediction of the action from `core.confounders`. The average effect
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
_SURVEYED_ROWS = 20_000
_UNEQUAL = 0.15
_LEAST_SHARE_WITHIN = 0.1
_LEAST_SHARE_LEFT = 0.02  # of the action's variation; with less, the prior has most of the say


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
        effects = range(1, 1 + len(self.mean_inverse_weights))
        return [*[0] * self.coefficients.shape[1], *effects]

    def predicted_action(self, x: np.ndarray) -> np.ndarray:
        """Return the (unit, direction) predictions for encoded units, which average zero."""
        return self.confounders(x) @ self.coefficients + self.intercepts[self._cluster_of(x)]

    def columns(self, x: np.ndarray) -> np.ndarray:
        """Return the (unit, column) values of encoded units."""
        predicted = self.predicted_action(x)
        groups = len(self.mean_inverse_weights)
        if groups == 0:
            return predicted
        relative = self._inverse_weights(x, groups) / self.mean_inverse_weights
        return np.hstack([predicted, relative - 1])

    def balanced(self, trial: Trial) -> sparse.csr_array:
        """Return the (row, column) values on whose totals an average effect rests, beside each action's."""
        columns = self.columns(trial.x)
        group, groups = groups_of(trial)
        predicted, inverse_weights = np.hsplit(columns, [self.directions.shape[1]])
        by_group = list(predicted.T[-1:])
        if inverse_weights.size:
            by_group.append(inverse_weights[np.arange(len(group)), group])
        members = indicators(group, groups)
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

    def _inverse_weights(self, x: np.ndarray, groups: int) -> np.ndarray:
        inverse = np.ones((len(x), groups))
        if self._has_many_levels:
            # The propensity score, along which effects may otherwise vary, holds only the commonest.
            others = self.predicted_action(x) @ self.directions.T
            by_action = np.column_stack([-others.sum(axis=1), others])[:, -groups:]
            inverse *= np.maximum(
                1 - by_action, 0.1
            )  # one over it would magnify small levels' noise
        if len(self.smallness):
            inverse *= self.smallness[self._cluster_of(x), None]
        if self.dispersion is not None:
            inverse *= np.column_stack([self.dispersion.relative(x, g) for g in range(groups)])
        if self.dropout is not None:
            chances = self.dropout.chances(x)
            inverse /= chances.T if len(chances) == groups else chances.mean(axis=0)[:, None]
        return inverse


def learn_adjustment(trial: Trial, dispersion: Dispersion | None) -> Adjustment:
    """Fit the columns, with the weights that the rows have in the likelihood."""
    weight = (trial if dispersion is None else dispersion.weighted(trial)).weight
    cluster = trial.position("cluster")
    clusters = None if cluster is None else trial.x[:, cluster].astype(int)
    independent_units = None
    if clusters is not None and not varies_within(trial, clusters):
        independent_units = len(np.unique(clusters))
        cluster = clusters = None
    confounders = Confounders.of(trial, independent_units)
    # A dose in two standard deviations has the spread of an even trial's indicator.
    actions = action_columns(trial) / (2 if trial.roles.continuous else 1)
    actions -= np.average(actions, axis=0, weights=weight)
    projection = Projection(confounders(trial.x), weight, clusters)
    coefficients = np.column_stack([projection.coefficients(each) for each in actions.T])
    unexplained = actions - projection.matrix @ coefficients
    by_cluster = np.column_stack([projection.group_means(each) for each in unexplained.T])
    intercepts = np.tile(
        np.average(unexplained, axis=0, weights=weight),
        (1 if cluster is None else len(trial.features[cluster].levels) + 1, 1),
    )
    present = np.unique(projection.groups)
    intercepts[present] = by_cluster[present]
    unexplained -= by_cluster[projection.groups]
    directions = _principal_directions(actions - unexplained)
    adjustment = Adjustment(
        confounders=confounders,
        directions=directions,
        # Rounding far below any noise lets a change of units give the very same chains.
        coefficients=(coefficients @ directions).round(6),
        cluster=cluster,
        intercepts=(intercepts @ directions).round(6),
        smallness=np.empty(0) if clusters is None else _smallness(clusters, len(intercepts)),
        dropout=Dropout.of(trial, confounders),
        dispersion=dispersion if dispersion is not None and dispersion.is_steep else None,
        mean_inverse_weights=np.empty(0),
        share_left=float((weight @ unexplained**2).sum() / (weight @ actions**2).sum()),
    )
    if adjustment._counts_rows_alike:
        return adjustment
    inverse = adjustment._inverse_weights(trial.sample(_SURVEYED_ROWS).x, groups_of(trial)[1])
    return replace(adjustment, mean_inverse_weights=inverse.mean(axis=0))


def _smallness(clusters: np.ndarray, count: int) -> np.ndarray:
    """Return a quarter plus the share of a row that its cluster's own effect uses up."""
    sizes = np.bincount(clusters, minlength=count)
    used_up = 1 / sizes[clusters]
    if used_up.std() < _UNEQUAL:
        return np.empty(0)
    return 0.25 + np.where(sizes > 0, 1 / np.maximum(sizes, 1), used_up.mean())


def _principal_directions(predicted: np.ndarray) -> np.ndarray:
    """Return (action column, direction) weights of the contrasts whose predictions vary at all."""
    variances, directions = np.linalg.eigh(predicted.T @ predicted / len(predicted))
    directions *= np.where(directions[0] < 0, -1, 1)
    return directions[:, variances > 1e-12][:, -_MOST_DIRECTIONS:]
