"""One pass over the draws, a tile of units at a time, keeping only what a decision reports."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.evidence.base import Evidence
from bayesdecide.runtime.parallel import in_parallel

INTERVAL = (0.025, 0.975)
RULES = ("bayes", "expected_loss", "unrestricted", "plug_in", "plug_in_mean", "significance_test")
_BATCHES = 32
_STANDARD_ERRORS = 2


@dataclass(frozen=True, eq=False)
class PosteriorSummary:
    """Results by unit, and each draw's total loss by rule.

    Attributes
    ----------
    choices : dict of (unit,)
        Each rule's actions, starting with "bayes".
    dose, own_risk : (unit,)
        The Bayes dose, where the action is one, and the Bayes action's risk.
    risk, chance_best : (action, unit)
    gain_interval : (2, unit)
    close_call, chains_differ : (unit,)
    excess : (rule, draw)
        The total loss beyond the Bayes rule's, for each of `choices` and then each action.
    total, oracle_excess : (draw,)
        The Bayes rule's total loss, and how far knowing the parameters would lower it.
    """

    choices: dict[str, np.ndarray]
    dose: np.ndarray
    own_risk: np.ndarray
    risk: np.ndarray
    chance_best: np.ndarray
    gain_interval: np.ndarray
    close_call: np.ndarray
    chains_differ: np.ndarray
    excess: np.ndarray
    total: np.ndarray
    oracle_excess: np.ndarray


def levels_of(evidence: Evidence) -> tuple[float, float]:
    """Return the quantiles of an interval, which for scenarios is their whole range."""
    return INTERVAL if evidence.is_distribution else (0.0, 1.0)


def tally(
    problem: BayesProblem,
    given: dict[str, np.ndarray],
    charges: np.ndarray | None = None,
    lottery: np.ndarray | None = None,
) -> PosteriorSummary:
    """Score rules on every draw, after finding the Bayes actions if they are not among those given.

    `charges` are the (action, unit) prices of the limits, which count toward what is a close call.
    With a `lottery` of chances, the given Bayes actions are only one draw of it.
    """
    evidence, units = problem.evidence, len(problem.encoded)
    actions, draws = len(evidence.actions), evidence.chains * evidence.draws
    own = {name: np.empty(units, np.intp) for name in ("bayes", "plug_in_mean")}
    choices = {name: (own | given)[name] for name in RULES if name in own | given}
    result = PosteriorSummary(
        choices,
        np.empty(units),
        np.empty(units),
        np.empty((actions, units)),
        np.empty((actions, units)),
        np.empty((2, units)),
        np.empty(units, bool),
        np.empty(units, bool),
        np.zeros((len(choices) + actions, draws)),
        np.zeros(draws),
        np.zeros(draws),
    )
    # Totals are added in the tiles' order, so they do not depend on the number of cores.
    work = partial(_tile, problem, result, given.get("bayes"), charges, lottery)
    for totals in in_parallel(work, evidence.tiles(units)):
        for kept, part in zip(
            (result.excess, result.total, result.oracle_excess), totals, strict=True
        ):
            kept += part
    return result


def _tile(
    problem: BayesProblem,
    result: PosteriorSummary,
    given: np.ndarray | None,
    charges: np.ndarray | None,
    lottery: np.ndarray | None,
    tile: slice,
) -> tuple[np.ndarray, ...]:
    evidence, baseline, weight = problem.evidence, problem.baseline, problem.weight[tile]
    forecast, losses, result.risk[:, tile], chosen, result.dose[tile], own = problem.solve(
        tile, given, lottery
    )
    if given is None:
        result.choices["bayes"][tile] = result.choices["plug_in_mean"][tile] = chosen
    result.own_risk[tile] = (
        own.mean(axis=0)
        if evidence.continuous or lottery is not None
        else result.risk[:, tile][chosen, np.arange(len(chosen))]
    )
    is_bayes = ["bayes", "plug_in_mean"] if given is None else ["bayes"]
    if given is None and not problem.is_linear:
        at_mean = problem.loss.table([outcome.averaged() for outcome in forecast], tile)[:, 0]
        result.choices[is_bayes.pop()][tile] = problem.choose(at_mean, tile)
    del forecast

    # From here on losses are relative to the chosen action's, which keeps a tie exactly zero.
    losses -= own
    _find_close_calls(problem, result, tile, losses, 0.0 if charges is None else charges[:, tile])
    least = np.minimum(losses.min(axis=0), 0) if evidence.continuous else losses.min(axis=0)
    if evidence.knows_parameters:
        if not evidence.continuous:
            result.chance_best[:, tile] = _chance_best(losses, least, baseline)
        moved = np.flatnonzero((chosen != baseline) | evidence.continuous | (lottery is not None))
        interval = np.zeros((2, len(chosen)))
        interval[:, moved] = _interval(losses[baseline].T[moved], levels_of(evidence))
        result.gain_interval[:, tile] = interval
    # The (action, unit, rule) weight of each loss in each rule's total; the last rule takes them all.
    picks = np.empty((len(losses), len(chosen), len(result.choices) + 1))
    for index, (name, rule) in enumerate(result.choices.items()):
        picks[..., index] = (
            (rule[tile] == np.arange(len(losses))[:, None]) * weight * (name not in is_bayes)
        )
    picks[..., -1] = weight
    by_action = losses @ picks
    excess = np.concatenate([by_action[..., :-1].sum(axis=0).T, by_action[..., -1]])
    return excess, own @ weight, least @ weight


def _chance_best(losses: np.ndarray, least: np.ndarray, baseline: int) -> np.ndarray:
    counts, unclaimed = np.empty((len(losses), losses.shape[2])), np.ones(least.shape, bool)
    for action in (baseline, *range(baseline), *range(baseline + 1, len(losses))):
        best = (losses[action] == least) & unclaimed
        counts[action] = best.sum(axis=0, dtype=np.int32)
        unclaimed ^= best
    return counts / len(least)


def _interval(gains: np.ndarray, levels: tuple[float, float]) -> np.ndarray:
    """Return the (2, unit) quantiles of (unit, draw) gains. Sorting beats selecting here."""
    gains.sort(axis=1)
    position = np.array(levels) * (gains.shape[1] - 1)
    below, above = gains[:, np.floor(position).astype(int)], gains[:, np.ceil(position).astype(int)]
    return (below + (above - below) * (position % 1)).T


def _find_close_calls(
    problem: BayesProblem,
    result: PosteriorSummary,
    tile: slice,
    losses: np.ndarray,
    charges: np.ndarray | float,
) -> None:
    """Mark units whose two best risks lie within Monte Carlo error, judged by batch means."""
    chains, draws = problem.evidence.chains, problem.evidence.draws
    chosen, allowed = result.choices["bayes"][tile], problem.allowed[:, tile]
    unit = np.arange(len(chosen))
    charges = np.broadcast_to(charges, allowed.shape)
    charges = charges - charges[chosen, unit]
    others = np.where(allowed, result.risk[:, tile] + charges, np.inf)
    # Neighbouring doses always tie nearly, and it does not matter. A rival dose is a distant one.
    reach = len(others) // 8 if problem.evidence.continuous else 0
    others[np.abs(np.arange(len(others))[:, None] - chosen) <= reach] = np.inf
    runner_up, contested = others.argmin(axis=0), np.isfinite(others).any(axis=0)
    batches = min(_BATCHES // min(chains, 2), draws)
    member = np.arange(draws) * batches // draws == np.arange(batches)[:, None]
    # Batches of every action cost less than gathering the runner-up's draws.
    means = member / member.sum(axis=1, keepdims=True) @ losses.reshape(-1, draws, len(unit))
    means = means.reshape(len(losses), chains, batches, -1)[runner_up, :, :, unit]
    spread = means.std(axis=(1, 2)) / np.sqrt(max(1, chains * batches - 1))
    margin = others[runner_up, unit] - result.own_risk[tile]
    # A readable rule may pass over a unit's own best action, which makes its margin negative.
    by_chain = means @ member.mean(axis=1) + charges[runner_up, unit][:, None]
    differ = contested & (np.where(margin[:, None] < 0, -by_chain, by_chain) < 0).any(axis=1)
    result.chains_differ[tile] = differ
    contested &= problem.evidence.is_distribution  # scenarios have no Monte Carlo error
    result.close_call[tile] = contested & (np.abs(margin) <= _STANDARD_ERRORS * spread)
    if any(note.code == "not_converged" for note in problem.evidence.diagnostics):
        result.close_call[tile] |= differ
