"""Treating a model's exchangeable groups as clusters, as ``fit(cluster=)`` does.

A group that never had an action says nothing of it if each group has a parameter of its own. If the
groups' effects are exchangeable, the other groups speak for it, so it must not limit support.
"""

from collections.abc import Hashable, Sequence

from bayesdecide.data.features import recognise_clusters
from bayesdecide.data.trial import Trial, assemble_trial
from bayesdecide.identification.support import Support


def with_clusters(trial: Trial, groupings: Sequence[Hashable]) -> Trial:
    """Return the trial with those `groupings` as clusters that were assigned whole or limit support.

    The others stay features, so that rules and reports can still tell their groups apart.
    """
    # The coarsest comes first, since the first cluster is taken to be the unit of assignment.
    waiting = sorted(groupings, key=lambda name: trial.table[name].nunique())
    for name in waiting:
        if trial.table.groupby(name)[trial.roles.action].nunique().max() == 1:
            trial = _with_cluster(trial, name)
    while waiting:
        limiting = _limiting_features(trial)
        name = next((name for name in waiting if name in limiting), None)
        if name is None:
            break
        trial = _with_cluster(trial, name)
    return trial


def _limiting_features(trial: Trial) -> set[Hashable]:
    """Return the features that describe the regions in which some action was never taken."""
    return {
        trial.features[condition.feature].name
        for _, region in Support.of(trial).never_taken
        for condition in region.conditions
    }


def _with_cluster(trial: Trial, name: Hashable) -> Trial:
    features = [feature for feature in trial.features if feature.name != name]
    features.append(recognise_clusters(trial.table[name]))
    return assemble_trial(trial.table, trial.roles, features, trial.diagnostics)
