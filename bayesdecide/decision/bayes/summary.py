"""One pass over the draws, a tile of units at a time, keeping only what a decision reports."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesdecide.decision.bayes.close_calls import find_close_calls
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.evidence.base import Evidence
from bayesdecide.runtime.parallel import in_parallel

INTERVAL = (0.025, 0.975)
RULES = ("bayes", "expected_loss", "unrestricted", "plug_in", "plug_in_mean", "significance_test")


@dataclass(frozen=True, eq=False)
class PosteriorSummary:
    """Results by unit, and each draw's total loss by rule.

    Attributes
    ----------
    choices : dict of (unit,)
        Each rule's actions, starting with "bayes". That names the chosen rule, whatever the criterion.
    dose, chosen_risk : (unit,)
        The Bayes dose, where the action is one, and the Bayes action's risk.
    risk, chance_best : (action, unit)
        Each action's posterior expected loss, and its probability of being the best.
    gain_interval : (2, unit)
        The interval of the chosen action's gain over the baseline.
    close_call, chains_differ : (unit,)
        Whether Monte Carlo error could change the action, and whether some chain would.
    excess : (rule, draw)
        The total loss beyond the Bayes rule's, for each of `choices` and then each action.
    total, oracle_excess : (draw,)
        The Bayes rule's total loss, and what knowing the parameters would add to it, which is
        negative where that knowledge helps.
    """

    choices: dict[str, np.ndarray]
    dose: np.ndarray
    chosen_risk: np.ndarray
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


def summarise_posterior(
    problem: BayesProblem,
    choices: dict[str, np.ndarray],
    charges: np.ndarray | None = None,
    lottery: np.ndarray | None = None,
) -> PosteriorSummary:
    """Total each rule's losses under every draw, first finding the Bayes actions if `choices` lacks them.

    `charges` are each (action, unit)'s use of the limits at their shadow prices, which is added to the
    risk in judging close calls.
    With a `lottery` of probabilities, the Bayes actions in `choices` are only one draw of it.
    """
    evidence = problem.evidence
    n_units = len(problem.encoded)
    n_actions = len(evidence.actions)
    n_draws = evidence.chains * evidence.draws
    unfilled = {name: np.empty(n_units, np.intp) for name in ("bayes", "plug_in_mean")}
    all_choices = unfilled | choices
    summary = PosteriorSummary(
        choices={name: all_choices[name] for name in RULES if name in all_choices},
        dose=np.empty(n_units),
        chosen_risk=np.empty(n_units),
        risk=np.empty((n_actions, n_units)),
        chance_best=np.empty((n_actions, n_units)),
        gain_interval=np.empty((2, n_units)),
        close_call=np.empty(n_units, bool),
        chains_differ=np.empty(n_units, bool),
        excess=np.zeros((len(all_choices) + n_actions, n_draws)),
        total=np.zeros(n_draws),
        oracle_excess=np.zeros(n_draws),
    )
    fill_tile = partial(_fill_tile, problem, summary, choices.get("bayes"), charges, lottery)
    # Totals are added in the tiles' order, so they do not depend on the number of cores.
    for totals in in_parallel(fill_tile, evidence.tiles(n_units)):
        summary.excess[:] += totals.excess
        summary.total[:] += totals.total
        summary.oracle_excess[:] += totals.oracle_excess
    return summary


class _TileTotals(NamedTuple):
    """A tile's part in the `PosteriorSummary` fields of the same names."""

    excess: np.ndarray
    total: np.ndarray
    oracle_excess: np.ndarray


def _fill_tile(
    problem: BayesProblem,
    summary: PosteriorSummary,
    searched: np.ndarray | None,
    charges: np.ndarray | None,
    lottery: np.ndarray | None,
    tile: slice,
) -> _TileTotals:
    """Write a tile's results by unit into the summary. `searched` are actions that a search chose."""
    evidence = problem.evidence
    solution = problem.solve_tile(tile, searched, lottery)
    chosen = solution.chosen
    # The loss of a refined dose or of a lottery is no row of the table of risks.
    is_between_actions = evidence.continuous or lottery is not None
    summary.risk[:, tile] = solution.risk
    summary.dose[tile] = solution.dose
    if is_between_actions:
        summary.chosen_risk[tile] = solution.chosen_losses.mean(axis=0)
    else:
        summary.chosen_risk[tile] = solution.risk[chosen, np.arange(len(chosen))]

    same_as_bayes = ["bayes"]
    if searched is None:
        summary.choices["bayes"][tile] = chosen
        if problem.is_linear:
            summary.choices["plug_in_mean"][tile] = chosen
            same_as_bayes.append("plug_in_mean")
        else:
            means = [outcome.averaged() for outcome in solution.forecast]
            risk_at_mean = problem.loss.table(means, tile)[:, 0]
            summary.choices["plug_in_mean"][tile] = problem.choose(risk_at_mean, tile)
    solution.forecast.clear()  # it is as large as the losses

    # Losses relative to the chosen action's keep a tie exactly zero.
    excess_losses = solution.losses
    excess_losses -= solution.chosen_losses
    summary.close_call[tile], summary.chains_differ[tile] = find_close_calls(
        problem,
        solution,
        tile,
        chosen_risk=summary.chosen_risk[tile],
        excess_losses=excess_losses,
        charges=0.0 if charges is None else charges[:, tile],
    )
    least_excess = excess_losses.min(axis=0)
    if evidence.continuous:
        # The refined dose may beat every point of the grid.
        least_excess = np.minimum(least_excess, 0)
    if evidence.knows_parameters:  # draws of the outcome alone give no posterior of the gain
        if not evidence.continuous:
            summary.chance_best[:, tile] = _chance_best(
                excess_losses, least_excess, problem.baseline
            )
        off_baseline = np.flatnonzero((chosen != problem.baseline) | is_between_actions)
        gains = excess_losses[problem.baseline].T[off_baseline]
        interval = np.zeros((2, len(chosen)))
        interval[:, off_baseline] = _quantiles(gains, levels_of(evidence))
        summary.gain_interval[:, tile] = interval

    weight = problem.weight[tile]
    choices = {name: actions[tile] for name, actions in summary.choices.items()}
    return _TileTotals(
        excess=_excess_by_rule(excess_losses, choices, weight, same_as_bayes),
        total=solution.chosen_losses @ weight,
        oracle_excess=least_excess @ weight,
    )


def _excess_by_rule(
    excess_losses: np.ndarray,
    choices: dict[str, np.ndarray],
    weight: np.ndarray,
    same_as_bayes: list[str],
) -> np.ndarray:
    """Return the (rule, draw) totals of each rule, and then of each action for everyone."""
    n_actions = len(excess_losses)
    # The (action, unit, rule) weight of each loss in each rule's total. The last rule takes them all.
    weights = np.zeros((n_actions, len(weight), len(choices) + 1))
    for position, (name, chosen) in enumerate(choices.items()):
        if name not in same_as_bayes:
            weights[..., position] = (chosen == np.arange(n_actions)[:, None]) * weight
    weights[..., -1] = weight
    by_action = excess_losses @ weights
    return np.concatenate([by_action[..., :-1].sum(axis=0).T, by_action[..., -1]])


def _chance_best(losses: np.ndarray, least: np.ndarray, baseline: int) -> np.ndarray:
    """Return the (action, unit) share of draws in which each action is best. Ties go to the baseline."""
    n_actions, n_draws, n_units = losses.shape
    wins = np.empty((n_actions, n_units))
    unclaimed = np.ones(least.shape, bool)
    for action in (baseline, *range(baseline), *range(baseline + 1, n_actions)):
        is_best = (losses[action] == least) & unclaimed
        wins[action] = is_best.sum(axis=0, dtype=np.int32)
        unclaimed ^= is_best
    return wins / n_draws


def _quantiles(gains: np.ndarray, levels: tuple[float, float]) -> np.ndarray:
    """Return the (2, unit) quantiles of (unit, draw) gains. Sorting beats selecting here."""
    gains.sort(axis=1)
    position = np.array(levels) * (gains.shape[1] - 1)
    below = gains[:, np.floor(position).astype(int)]
    above = gains[:, np.ceil(position).astype(int)]
    return (below + (above - below) * (position % 1)).T
