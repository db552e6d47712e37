"""What a policy would have earned on logs, and what to do about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.display import Shown
from bayesdecide.core.errors import InputError
from bayesdecide.core.groups import members
from bayesdecide.core.tables import column
from bayesdecide.core.text import count, number
from bayesdecide.criteria.standard import Confounding
from bayesdecide.decision.confounded import ConfoundingBounds, GainParts
from bayesdecide.decision.verdict import Verdict
from bayesdecide.offpolicy.overlap import Overlap
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.offpolicy.targeting import Targeting, targeting_of
from bayesdecide.solvers.policy import ReadablePolicy
from bayesdecide.solvers.readings import limit_lines

_MOST_GROUPS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Shown):
    """The result of `evaluate`. Amounts are means per unit, in the loss's units.

    Attributes
    ----------
    value : float
        Minus the policy's mean loss, with its 95% `value_interval`.
    gain : float
        Its paired gain over the baseline, with its 95% `interval`. If the rows chose the rule, the
        gain flatters it and the interval has no lower end.
    baseline
        The action or the policy that it is compared with.
    basis : {"held out", "successive folds", "in sample"}
    estimator : str
    rows : int
    support : Overlap
    limits : pandas.DataFrame
        The use of each of the policy's limits on these rows. One is ``kept`` unless it is passed by
        more than sampling error.
    """

    value: float
    value_interval: tuple[float, float]
    gain: float
    interval: tuple[float, float]
    baseline: Any
    basis: str
    estimator: str
    rows: int
    support: Overlap
    limits: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...]
    _verdict: Verdict
    _table: pd.DataFrame
    _policy: Any
    _sample: Sample
    _gains: np.ndarray
    _ranking: tuple[np.ndarray, np.ndarray] | None
    _parts: GainParts | None

    @property
    def verdict(self) -> str:
        """One of "deploy", "reject" and "experiment"."""
        return self._verdict.word

    @property
    def recommended(self) -> Any:
        """What to deploy: the policy, or the one action that does as well for everyone; else None."""
        if self._verdict.word != "deploy":
            return None
        return self._verdict.action if self._verdict.is_constant else self._policy

    @property
    def trial_size(self) -> int | None:
        """The size of the trial that would settle an "experiment"."""
        return self._verdict.trial_size

    @property
    def headline(self) -> str:
        """The verdict, with its reason."""
        return self._verdict.reason

    @property
    def note(self) -> str:
        """What the figures are estimates of."""
        rows = f"{count(self.rows, 'row')}, by the {self.estimator!r} estimator"
        return {
            "held out": f"Estimated on {rows}.",
            "in sample": f"These are the rows that chose the rule, so its figures are no evidence ({rows}).",
            "successive folds": f"Each fold was scored by a rule from earlier ones: {rows}. "
            "That is the procedure's value with less data than the final rule had.",
        }[self.basis]

    @cached_property
    def targeting(self) -> Targeting | None:
        """The Qini curve of a Bayes decision's predicted gains, on the same rows."""
        return self._ranking and targeting_of(self._sample, *self._ranking)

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
        return ConfoundingBounds(
            self._parts,
            tuple(float(Confounding(each).gamma) for each in np.atleast_1d(gammas).tolist()),
        )

    def by_group(self, by: Any) -> pd.DataFrame:
        """Return the gain within each value of a column, or within each of a dict of named groups."""
        units = self._sample.units
        if isinstance(by, Mapping):
            return self._within(
                {name: members(group, units) for name, group in by.items()}, "group"
            )
        codes, values = pd.factorize(column(units, by, "group"), sort=True, use_na_sentinel=False)
        if len(values) > _MOST_GROUPS:
            raise InputError(
                f"{by!r} has {len(values):,} values. Pass a dict of groups, such as "
                f"{{'low': {{{by!r}: slice(0, 9)}}}}."
            )
        return self._within({value: codes == index for index, value in enumerate(values)}, by)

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
        leaf = self._policy.leaf(self._sample.units)
        table = self._within(
            {name: (leaf == name).to_numpy() for name in leaf.cat.categories}, "leaf"
        )
        return self._policy.to_frame().join(table, how="inner")

    def __repr__(self) -> str:
        table = self._table.rename_axis(None).to_string(float_format=number, na_rep="–")
        lines = [self.headline, "", table, self.note, *limit_lines(self.limits)]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    def _within(self, groups: Mapping[Any, np.ndarray], name: Any) -> pd.DataFrame:
        rows, weight = {}, self._sample.trial.weight
        for label, inside in groups.items():
            if inside.any():
                estimate = self._sample.estimate(self._gains[inside], inside)
                low, high = estimate.interval()
                low = -np.inf if self.basis == "in sample" else low
                rows[label] = (
                    int(inside.sum()),
                    weight[inside].sum() / weight.sum(),
                    estimate.mean,
                    low,
                    high,
                )
        index = pd.Index(list(rows), name=name, tupleize_cols=False)
        return pd.DataFrame(
            list(rows.values()), index, ["rows", "share", "gain", "gain_low", "gain_high"]
        )
