"""What the units that get each action are like."""

import numpy as np
import pandas as pd

from bayesdecide.core.features import Feature
from bayesdecide.core.text import percent
from bayesdecide.decision.result import Decision

_LEAST_GROUP = 10  # a summary of fewer would come close to showing people's own values
_MOST_GROUPS, _MOST_FEATURES = 5, 8


def profiles(decision: Decision) -> pd.DataFrame:
    """Return the features that differ most between the actions' groups, as text by action."""
    posterior, counts = decision.evidence, decision.counts
    groups = counts[counts >= _LEAST_GROUP].nlargest(_MOST_GROUPS).index.tolist()
    if posterior.trial is None or posterior.continuous or len(groups) < 2:
        return pd.DataFrame()
    groups = [action for action in posterior.actions if action in groups]
    members = [(decision.actions == action).to_numpy() for action in groups]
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
    if min(map(len, groups)) < _LEAST_GROUP or np.nanstd(values) == 0:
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
