"""The exact Bayes factor of a candidate product term, from its products with the working set."""

import numpy as np

from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.proposals import ProposalTables
from bayesdecide.models.response.sampler.rows import fill_term, project, weighted_dot
from bayesdecide.models.response.sampler.state import Parameters, Rows, SufficientStatistics
from bayesdecide.models.response.sampler.working_set import (
    WorkingSet,
    factorise_row,
    log_bayes_factor,
    set_member,
)


@inner
def fill_slot(
    tables: ProposalTables,
    rows: Rows,
    stats: SufficientStatistics,
    state: Parameters,
    slot: int,
    function: int,
) -> None:
    """Compute a term's values on the rows that its function touches."""
    first = rows.action_starts[stats.action_range[function, 0]]
    last = rows.action_starts[stats.action_range[function, 1]]
    values = rows.term_values[slot, first:last]
    fill_term(rows.design, tables.row, tables.form, state.factors[slot], first=first, out=values)


@inner
def compute_products(
    rows: Rows,
    stats: SufficientStatistics,
    slot: int,
    function: int,
    wanted: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """Enter a term's products with the wanted columns in the Gram matrix, and with a vector in `out`."""
    column = rows.level_starts[-1] + slot
    actions = stats.action_range[function]
    products = stats.scratch[0]
    project(rows, rows.term_values[slot], wanted, actions=actions, out=products)
    for action in range(actions[0], actions[1]):
        for other in range(len(wanted)):
            if wanted[other]:
                product = products[action, other]
                stats.gram[action, column, other] = product
                stats.gram[action, other, column] = product
        first = rows.action_starts[action]
        last = rows.action_starts[action + 1]
        values = rows.term_values[slot, first:last]
        out[action, column] = weighted_dot(values, rows.weight[first:last], vector[first:last])


@inner
def evaluate_candidate(
    rows: Rows,
    stats: SufficientStatistics,
    working: WorkingSet,
    row: int,
    slot: int,
    function: int,
    prior_sd: float,
    wanted: np.ndarray,
) -> float:
    """Put a candidate in `row`, the working set's last, and return its log Bayes factor.

    `wanted` is scratch space, with an entry for each column.
    """
    starts = rows.level_starts
    set_member(working, row, function, starts[-1] + slot, prior_sd=prior_sd, first=np.int64(0))

    # It needs products with the intercept, for the screen, and with the members that share an action.
    for column in range(len(wanted)):
        wanted[column] = column == 0
    actions = stats.action_range[function]
    for member in range(row + 1):
        member_actions = stats.action_range[working.function[member]]
        shares_an_action = member_actions[0] < actions[1] and actions[0] < member_actions[1]
        wanted[working.column[member]] |= shares_an_action
    # `project` takes a category whole or not at all.
    for category in range(len(starts) - 1):
        any_level_wanted = False
        for column in range(starts[category], starts[category + 1]):
            any_level_wanted |= wanted[column]
        for column in range(starts[category], starts[category + 1]):
            wanted[column] = any_level_wanted

    compute_products(
        rows,
        stats,
        slot,
        function,
        wanted=wanted,
        vector=rows.partial_residual,
        out=stats.residual_products,
    )
    factorise_row(stats, working, row, start=np.int64(0))
    return log_bayes_factor(working, row)
