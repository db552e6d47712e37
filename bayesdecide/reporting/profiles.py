"""What groups of units are like."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.features import Feature
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.messages.text import percent

LEAST_GROUP = 10  # a summary of fewer would come close to showing people's own values
_MOST_GROUPS, _MOST_FEATURES = 5, 8


def by_action(decision: BayesDecision) -> dict[Any, np.ndarray]:
    """Return the members of the largest actions' groups."""
    largest, actions = decision.counts.nlargest(_MOST_GROUPS).index.tolist(), decision.actions
    return {
        a: (actions == a).to_numpy()
        for a in decision.evidence.actions
        if a in largest and not decision.evidence.continuous
    }


def profiles(decision: BayesDecision, named: dict[Any, np.ndarray]) -> pd.DataFrame:
    """Return the features that differ most between some groups of the units, as text by group."""
    posterior = decision.evidence
    groups = [name for name, own in named.items() if own.sum() >= LEAST_GROUP]
    if posterior.trial is None or len(groups) < 2:
        return pd.DataFrame()
    members = [named[name] for name in groups]
    rows = [
        _contrast(feature, feature.encode(decision.units[feature.name]), members)
        for feature in posterior.trial.described
    ]
    best = sorted((row for row in rows if row[0] > 0), key=lambda row: -row[0])[:_MOST_FEATURES]
    return pd.DataFrame([row[2] for row in best], [row[1] for row in best], groups)


def _contrast(
    feature: Feature, values: np.ndarray, members: list[np.ndarray]
) -> tuple[float, str, list[str]]:
    """Return how far the groups differ in standard deviations, a row's name, and its cells."""
    groups = [values[inside & ~np.isnan(values)] for inside in members]
    if min(map(len, groups)) < LEAST_GROUP or np.nanstd(values) == 0:
        return 0.0, "", []
    if feature.kind != "category":
        means = [group.mean() for group in groups]
        return (
            np.ptp(means) / np.nanstd(values),
            f"{feature.name} (mean)",
            list(map(feature.show, means)),
        )
    size = len(feature.levels) + 1
    shares = np.array([np.bincount(g.astype(int), minlength=size)[:-1] / len(g) for g in groups])
    level = int(np.ptp(shares, axis=0).argmax())
    name = f"{feature.name} is {feature.levels[level]}"
    return 2 * np.ptp(shares[:, level]), name, list(map(percent, shares[:, level]))
