"""What a ``pm.Censored`` outcome means: the value that is recorded, clipped at the limits."""

import numpy as np
from pymc.distributions.censored import CensoredRV

from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.pymc.graph import CausalGraph
from bayesdecide.models.pymc.interpreter import evaluate, reached


def check_censoring(graph: CausalGraph) -> list[Diagnostic]:
    """Say what a censored outcome means, and refuse limits that were made from the outcome."""
    variable = graph.outcome.variable
    if not isinstance(variable.owner.op, CensoredRV):
        return []
    y = graph.observed[variable]
    *_, lower, upper = variable.owner.inputs
    known = [limit for limit in (lower, upper) if not reached([limit], graph.shapes)]
    for values in evaluate(known, {array: graph.arrays[array] for array in graph.codings}):
        limit = np.broadcast_to(values, y.shape)
        is_censored = np.isclose(y, limit)
        # A real limit, such as the length of follow-up, varies among the uncensored rows too.
        uncensored_limits = np.unique(limit[~is_censored])
        if (
            len(uncensored_limits) == 1
            and is_censored.any()
            and uncensored_limits[0] not in limit[is_censored]
        ):
            raise InputError(
                f"The limit of {variable.name!r} binds only in the rows that were censored, so it "
                "comes from the outcome, and a new unit has none. Give every row the limit that it "
                "would have met, such as its length of follow-up."
            )
    message = (
        f"{variable.name!r} is censored. Expected outcomes and losses are of the value that is "
        "recorded, clipped at the limits, and not of the latent value beyond them."
    )
    return [Diagnostic("censored_outcome", message)]
