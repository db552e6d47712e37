"""Which of the table's columns are a model's features, and which are clusters.

A group that never had an action says nothing of it if each group has a parameter of its own. If the
groups' effects are exchangeable, the other groups speak for it, so it must not limit support. Such a
grouping is treated as ``fit(cluster=)`` treats it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import pandas as pd

from bayesdecide.data.features import recognise, recognise_clusters
from bayesdecide.data.trial import Trial, assemble_trial, read_trial
from bayesdecide.identification.support import Support
from bayesdecide.models.pymc.arrays.codings import Lookup
from bayesdecide.models.pymc.censoring import check_censoring
from bayesdecide.models.pymc.graph import CausalGraph

# The share of rows that repeat a dose if clusters of two or more were assigned.
_REPEATED_DOSES = 0.5


def trial_of(
    graph: CausalGraph, table: pd.DataFrame, *, outcome: Hashable, action: Hashable, is_dose: bool
) -> Trial:
    """Return the trial whose features are the columns that a model reads."""
    names = list(dict.fromkeys(factor.column for factor in graph.features))
    categories = [factor.column for factor in graph.features if isinstance(factor, Lookup)]
    table = table.astype(dict.fromkeys(categories, "category"))
    screened = names
    # Where each cluster has a dose of its own, all that describes it looks like a copy of the dose.
    if is_dose and table[action].duplicated().mean() >= _REPEATED_DOSES:
        screened = [name for name in names if table.groupby(action)[name].nunique().max() > 1]
    trial = read_trial(table, outcome, action, screened, continuous=is_dose)
    # A column that only numbers the rows is a feature here, since the model reads it.
    notes = [note for note in trial.diagnostics if note.code != "identifier"]
    notes += check_censoring(graph)
    if len(trial.features) == len(names):
        return replace(trial, diagnostics=tuple(notes))
    features = [recognise(table[name]) for name in names]
    return assemble_trial(trial.table, trial.roles, features, notes)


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
