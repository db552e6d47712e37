"""What groups of units are like."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.data.features import Feature
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.messages.text import percent

LEAST_GROUP = 10  # a summary of fewer would come close to showing people's own values
# A larger table would not be read at a glance.
_MOST_GROUPS = 5
_MOST_FEATURES = 8
_DEVIATION_OF_A_SHARE = 0.5  # the most that a true-or-false value can have


class _Difference(NamedTuple):
    """How the groups differ in one feature."""

    size: float  # the range over the groups, in standard deviations
    name: str
    cells: list[str]  # one for each group


def by_action(decision: BayesDecision) -> dict[Hashable, np.ndarray]:
    """Tell which units get each of the commonest actions. Doses make no groups."""
    if decision.evidence.continuous:
        return {}
    commonest = decision.counts.nlargest(_MOST_GROUPS).index.tolist()
    chosen = decision.actions
    return {
        action: (chosen == action).to_numpy()
        for action in decision.evidence.actions
        if action in commonest
    }


def profiles(decision: BayesDecision, groups: Mapping[Hashable, np.ndarray]) -> pd.DataFrame:
    """Return the features that differ most between some groups of the units, as text by group."""
    trial = decision.evidence.trial
    groups = {name: members for name, members in groups.items() if members.sum() >= LEAST_GROUP}
    if trial is None or len(groups) < 2:
        return pd.DataFrame()
    differences = []
    for feature in trial.covariates:
        values = feature.encode(decision.units[feature.name])
        difference = _difference(feature, values, list(groups.values()))
        if difference is not None and difference.size > 0:
            differences.append(difference)
    largest = sorted(differences, key=lambda difference: -difference.size)[:_MOST_FEATURES]
    return pd.DataFrame(
        [difference.cells for difference in largest],
        index=[difference.name for difference in largest],
        columns=list(groups),
    )


def _difference(
    feature: Feature, values: np.ndarray, memberships: list[np.ndarray]
) -> _Difference | None:
    """Compare the groups' means, or for a category their shares of the level that differs most."""
    groups = [values[members & ~np.isnan(values)] for members in memberships]
    if min(map(len, groups)) < LEAST_GROUP or np.nanstd(values) == 0:
        return None
    if feature.kind != "category":
        means = [group.mean() for group in groups]
        return _Difference(
            size=np.ptp(means) / np.nanstd(values),
            name=f"{feature.name} (mean)",
            cells=[feature.show(mean) for mean in means],
        )
    n_codes = len(feature.levels) + 1  # the last is for any other level
    shares = np.array(
        [np.bincount(group.astype(int), minlength=n_codes)[:-1] / len(group) for group in groups]
    )
    level = int(np.ptp(shares, axis=0).argmax())
    return _Difference(
        size=np.ptp(shares[:, level]) / _DEVIATION_OF_A_SHARE,
        name=f"{feature.name} is {feature.levels[level]}",
        cells=[percent(share) for share in shares[:, level]],
    )
