"""What a policy would have earned on logs, and what to do about it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.criteria.standard import Confounding
from bayesdecide.data.groups import members, require_matches
from bayesdecide.data.tables import column
from bayesdecide.errors import InputError
from bayesdecide.evaluation.confounding import ConfoundingBounds, GainParts
from bayesdecide.evaluation.result import Evaluation
from bayesdecide.messages.text import count, number
from bayesdecide.offpolicy.contrasts import Contrast
from bayesdecide.offpolicy.overlap import Overlap
from bayesdecide.offpolicy.targeting import Targeting, targeting_of
from bayesdecide.policies.base import ReadablePolicy
from bayesdecide.policies.limit_use import limit_lines

_MOST_GROUPS = 200  # a column with more values is probably a measurement, and not a grouping


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LogsEvaluation(Evaluation):
    """The `Evaluation` on logged rows, whether in memory or in partitions.

    Attributes
    ----------
    clusters : {"known", "new"} or None
        Whether a learned rule's figures are for new units in its own clusters, or for new clusters.
    estimator : str
    rows : int
    support : Overlap
    """

    clusters: str | None
    estimator: str
    rows: int
    support: Overlap
    _held_rows: int | None  # how many scored the rule, if not all
    _comparisons: int  # that the verdict's interval allows for
    _policy: Any
    _gains: Contrast  # of what the verdict is about
    _rule_gains: Contrast  # of the rule, even if an action for everyone is recommended
    _ranking: tuple[np.ndarray, np.ndarray] | None  # each row's predicted gain, and its scored one
    _parts: GainParts | None

    @property
    def note(self) -> str:
        """What the figures are estimates of."""
        rows = f"{count(self._held_rows or self.rows, 'row')}, by the {self.estimator!r} estimator"
        bases = {
            "held out": f"Estimated on {rows}.",
            "all rows": f"Estimated on {rows}. With no features, none need be held out.",
            "in sample": f"These are the rows that chose the rule, so its figures are no evidence ({rows}).",
            "successive folds": f"Each fold was scored by a rule from earlier ones: {rows}. "
            "That is the procedure's value with less data than the final rule had.",
        }
        sentences = [bases[self.basis]]
        if self._held_rows:
            sentences.append("Rules that were not learned are scored on all the rows.")
        if self._comparisons > 1:
            sentences.append("The verdict's interval allows for the choice of what to recommend.")
        if self.clusters:
            whom = {"known": "new units in the known clusters", "new": "new clusters"}
            sentences.append(f"The check speaks for {whom[self.clusters]}.")
        return " ".join(sentences)

    @cached_property
    def targeting(self) -> Targeting | None:
        """The Qini curve of a Bayes decision's predicted gains, on the held-out rows."""
        if self._ranking is None:
            return None
        return targeting_of(self._rule_gains.sample, *self._ranking)

    def to_frame(self) -> pd.DataFrame:
        """Return a row per rule: its ``value``, and its ``gain`` over the baseline with a 95% interval.

        For a decision, ``claimed`` is the gain by its own posterior or its own rows.
        """
        return self._table.copy()

    def under_confounding(
        self, gammas: Sequence[float] = (1, 1.1, 1.25, 1.5, 2, 3, 5)
    ) -> ConfoundingBounds:
        """Bound the gain if something unseen also drove the actions, and find where it vanishes."""
        if self._parts is None:
            raise InputError(
                "Confounding is bounded for labelled actions, the estimator 'dr' or 'ipw', and a "
                "baseline other than 'logged'."
            )
        checked = [Confounding(gamma).gamma for gamma in np.atleast_1d(gammas).tolist()]
        return ConfoundingBounds(self._parts, tuple(map(float, checked)))

    def by_group(self, by: Hashable | Mapping[Any, Any]) -> pd.DataFrame:
        """Return the gain within each value of a column, or within each of a dict of named groups."""
        units = self._gains.sample.units
        if isinstance(by, Mapping):
            require_matches(by.values(), [units])
            groups = {name: members(group, units) for name, group in by.items()}
            return self._within(self._gains, groups, "group")
        codes, values = pd.factorize(column(units, by, "group"), sort=True, use_na_sentinel=False)
        if len(values) > _MOST_GROUPS:
            raise InputError(
                f"{by!r} has {len(values):,} values. Pass a dict of groups, such as "
                f"{{'low': {{{by!r}: slice(0, 9)}}}}."
            )
        groups = {value: codes == index for index, value in enumerate(values)}
        return self._within(self._gains, groups, by)

    @property
    def has_leaves(self) -> bool:
        """Whether one fixed, readable rule was scored."""
        return isinstance(self._policy, ReadablePolicy) and self.basis != "successive folds"

    def by_leaf(self) -> pd.DataFrame:
        """Return the gain within each leaf of a readable rule."""
        if not self.has_leaves:
            raise InputError(
                "Only one fixed, readable rule has leaves to score. Evaluate its policy on new "
                "rows, or use by_group."
            )
        leaf = self._policy.leaf(self._rule_gains.sample.units)
        leaves = {name: (leaf == name).to_numpy() for name in leaf.cat.categories}
        table = self._within(self._rule_gains, leaves, "leaf")
        return self._policy.to_frame().join(table, how="inner")

    def __repr__(self) -> str:
        table = self._table.rename_axis(None).to_string(float_format=number, na_rep="–")
        lines = [self.headline, "", table, self.note, *limit_lines(self.limits)]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    def _within(
        self, gains: Contrast, groups: Mapping[Any, np.ndarray], name: Hashable
    ) -> pd.DataFrame:
        """Return a row for each group that has members."""
        weight = gains.sample.trial.weight
        rows = {}
        for label, inside in groups.items():
            if not inside.any():
                continue
            estimate = gains.estimate(inside)
            if gains.is_one_sided(inside):
                estimate = estimate._replace(df=0)  # which leaves the interval unbounded
            low, high = estimate.interval()
            if self.basis == "in sample":
                low = -np.inf
            share = weight[inside].sum() / weight.sum()
            rows[label] = (int(inside.sum()), share, estimate.mean, low, high)
        return pd.DataFrame(
            list(rows.values()),
            index=pd.Index(list(rows), name=name, tupleize_cols=False),
            columns=["rows", "share", "gain", "gain_low", "gain_high"],
        )
