"""Actions from a readable rule, a partition at a time."""

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.decision.bayes.weighted_risk import as_probabilities
from bayesdecide.decision.results.in_partitions import refuse_partitioned
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count
from bayesdecide.partitioned.limits import WholeLimits
from bayesdecide.partitioned.results import PartitionedActions
from bayesdecide.partitioned.row_wise import require_columns
from bayesdecide.partitioned.tables import Partitions, Table
from bayesdecide.partitioned.tasks import Stored, for_each_partition, persisted, summed
from bayesdecide.policies.base import Policy, ReadablePolicy


def apply(policy: Policy, units: Table, *, weights: str | None = None) -> PartitionedActions:
    """Give each unit a readable rule's action, and measure the rule's limits on the whole table.

    A rule is fixed, so it may break on new units a limit that it kept on its own, and the result says
    so. To hold a limit on these units, use `decide`.

    Parameters
    ----------
    policy : Policy
        A readable rule, such as a tree or a threshold.
    units : Dask DataFrame or path
    weights : str, optional
        The column of sampling weights, by which shares and means in the limits are taken.

    Returns
    -------
    PartitionedActions
        Its ``to_frame()`` adds ``action`` and ``supported`` to the table.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import pandas as pd
    >>> import bayesdecide as bd
    >>> people = pd.DataFrame({"age": [20, 30, 60, 70]})
    >>> losses = pd.DataFrame({"wait": 0, "call": [1, 1, -1, -1]})
    >>> rule = bd.solve(losses, people, rule=bd.rules.Threshold("age"))
    >>> bd.partitioned.apply(rule, dd.from_pandas(people, npartitions=2)).counts.tolist()
    [2, 2]
    """
    refuse_partitioned(policy)
    if not isinstance(policy, ReadablePolicy):
        raise InputError(
            "partitioned.apply takes a readable rule. For a fit, use partitioned.decide."
        )
    require_columns(weights=weights)
    table = Partitions.of(units)
    # These units may lack a limit's columns or its group, and its use is then unknown.
    whole_limits = WholeLimits.of(
        policy.constraints,
        table,
        weights=weights,
        population_of=policy._population_of,
        is_strict=False,
    )
    # The workers need only the rule, and not its record of the units that it was learned from.
    rule = replace(policy, constraints=(), _actions=None, _learned_from=None)
    applied = persisted(for_each_partition(partial(_apply, rule, whole_limits), table.units))
    counts, limit_uses, n_unsupported = summed(for_each_partition(attrgetter("totals"), applied))
    note = f"Unlike any that the rule was learned from: {count(n_unsupported, 'unit')}."
    return PartitionedActions(
        counts=pd.Series(counts, pd.Index(policy.labels, name="action")),
        limits=whole_limits.readings(limit_uses),
        diagnostics=(Diagnostic("unsupported", note),) if n_unsupported else (),
        _labels=policy.labels,
        _table=table,
        _results=Stored(for_each_partition(attrgetter("results"), applied)),
    )


class _Applied(NamedTuple):
    """A partition's results; and its counts, its use of the limits and its unsupported units."""

    results: pd.DataFrame
    totals: tuple[np.ndarray, np.ndarray, int]


def _apply(rule: ReadablePolicy, whole_limits: WholeLimits, units: pd.DataFrame) -> _Applied:
    allocation = rule.apply(units)
    n_actions = len(rule.labels)
    chosen = rule._positions(allocation.actions).astype(np.min_scalar_type(n_actions))
    choice = as_probabilities(chosen, n_actions)
    (limit_uses,) = whole_limits.measure(
        [choice], rule._population_of(units, whole_limits.weights.of(units))
    )
    counts = np.bincount(chosen, minlength=n_actions)
    return _Applied(
        results=pd.DataFrame({"action": chosen, "supported": allocation.supported}),
        totals=(counts, limit_uses, int((~allocation.supported).sum())),
    )
