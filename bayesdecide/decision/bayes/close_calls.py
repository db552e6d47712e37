"""Units whose action could change if the sampler ran longer."""

from typing import NamedTuple

import numpy as np

from bayesdecide.decision.bayes.problem import BayesProblem, TileSolution
from bayesdecide.evidence.monte_carlo import N_BATCHES, batch_membership

_STANDARD_ERRORS = 2  # of Monte Carlo error, within which a margin is a close call
_NEAR_DOSES = 8  # doses within one part in so many of the grid cannot be the runner-up


class CloseCalls(NamedTuple):
    """For each unit, whether it is a close call, and whether some chain prefers the runner-up."""

    is_close: np.ndarray
    chains_differ: np.ndarray


def find_close_calls(
    problem: BayesProblem,
    solution: TileSolution,
    tile: slice,
    *,
    chosen_risk: np.ndarray,
    excess_losses: np.ndarray,
    charges: np.ndarray | float,
) -> CloseCalls:
    """Mark the units whose two best risks lie within Monte Carlo error, estimated by batch means.

    `excess_losses` are the (action, draw, unit) losses less the chosen action's, and `charges` the
    (action, unit) use of the limits at their shadow prices.
    """
    evidence = problem.evidence
    chosen = solution.chosen
    allowed = problem.allowed[:, tile]
    unit = np.arange(len(chosen))
    charges = np.broadcast_to(charges, allowed.shape)
    excess_charges = charges - charges[chosen, unit]

    other_risks = np.where(allowed, solution.risk + excess_charges, np.inf)
    # Neighbouring doses always tie nearly, and it does not matter.
    reach = len(allowed) // _NEAR_DOSES if evidence.continuous else 0
    other_risks[np.abs(np.arange(len(allowed))[:, None] - chosen) <= reach] = np.inf
    runner_up = other_risks.argmin(axis=0)
    has_runner_up = np.isfinite(other_risks).any(axis=0)
    margin = other_risks[runner_up, unit] - chosen_risk

    in_batch = batch_membership(evidence.draws, N_BATCHES // min(evidence.chains, 2))
    averaging = in_batch / in_batch.sum(axis=1, keepdims=True)
    # Averaging every action's draws costs less than gathering the runner-up's.
    means = averaging @ excess_losses.reshape(-1, evidence.draws, len(unit))
    means = means.reshape(len(allowed), evidence.chains, len(in_batch), -1)[runner_up, :, :, unit]
    standard_error = means.std(axis=(1, 2)) / np.sqrt(max(1, evidence.chains * len(in_batch) - 1))

    margin_by_chain = means @ in_batch.mean(axis=1) + excess_charges[runner_up, unit][:, None]
    # A readable rule may pass over a unit's best action, which makes its margin negative.
    agreement = np.where(margin[:, None] < 0, -margin_by_chain, margin_by_chain)
    chains_differ = has_runner_up & (agreement < 0).any(axis=1)

    is_close = has_runner_up & (np.abs(margin) <= _STANDARD_ERRORS * standard_error)
    is_close &= evidence.is_distribution  # scenarios have no Monte Carlo error
    if any(note.code == "not_converged" for note in evidence.diagnostics):
        is_close |= chains_differ
    return CloseCalls(is_close=is_close, chains_differ=chains_differ)
