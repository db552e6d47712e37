"""The table that compares the Bayes rule with simpler ones, under the posterior."""

import numpy as np
import pandas as pd

from bayesdecide.constraints.tails import TailLimit
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.summary import RULES, PosteriorSummary, levels_of
from bayesdecide.evidence.objectives import Tail
from bayesdecide.solvers.search_problem import SearchProblem

OPINION = (
    "This table is the model's opinion, not evidence: the Bayes rule cannot lose under its own "
    "posterior. Only data that did not choose the rule can show that it is better."
)
BY_CRITERION = (
    "The row bayes is the chosen rule, and the column criterion is what it minimises. Risks are means "
    "over the draws or scenarios. They are the model's opinion, not evidence."
)
LINEAR = (
    "The loss is linear in the outcome, so plugging in the posterior mean gives the Bayes rule "
    "itself, and its excess is exactly zero."
)
# Rounding, relative to a limit's own scale, that still counts as keeping it.
_LINEAR_TOLERANCE = 1e-9
_TAIL_TOLERANCE = 1e-6


def regret_table(
    problem: BayesProblem,
    summary: PosteriorSummary,
    lottery: np.ndarray | None,
    adversary: Tail | None,
) -> pd.DataFrame:
    """Return a row per rule, with means per unit in the loss's units.

    The rows are the summary's rules, then the Bayes rule's shares given out at random, then each action
    for everyone. ``excess`` is a rule's risk less the chosen rule's, and ``regret`` is its risk less that
    of an oracle who knows the parameters and may give any unit any action.

    `adversary` is the criterion's, with the chosen rule's total losses as its base.
    """
    evidence = problem.evidence
    weight = problem.weight
    n_units = len(weight)
    n_rules = len(summary.choices)
    if lottery is None:
        shares = np.bincount(summary.choices["bayes"], weight, len(evidence.actions)) / n_units
    else:
        shares = lottery @ weight / n_units
    excess_at_random = shares @ summary.excess[n_rules:]
    excess = np.insert(summary.excess, n_rules, excess_at_random, axis=0) / n_units

    # An action may be called "random", and must not be taken for that rule.
    for_everyone = [
        f"always {action}" if action in (*RULES, "random") else action
        for action in evidence.actions
    ]
    names = pd.Index([*summary.choices, "random", *for_everyone], name="rule", dtype=object)
    table = pd.DataFrame(index=names)
    table["risk"] = summary.total.mean() / n_units + excess.mean(axis=1)
    if evidence.knows_parameters:
        table["regret"] = excess.mean(axis=1) - summary.oracle_excess.mean() / n_units
    table["excess"] = excess.mean(axis=1)
    if evidence.knows_parameters:
        table["excess_low"], table["excess_high"] = np.quantile(excess, levels_of(evidence), axis=1)
        table["chance_better"] = (excess < 0).mean(axis=1)

    rules = list(summary.choices.values())
    differing = _shares_differing(rules, weight, lottery)
    table["share_differs"] = [*differing, 1 - shares @ shares, *(1 - shares)]
    unit = np.arange(n_units)
    by_rule = [weight @ ~problem.supported[chosen, unit] / n_units for chosen in rules]
    by_action = np.array([weight[~supported].sum() for supported in problem.supported]) / n_units
    table["share_unsupported"] = [*by_rule, shares @ by_action, *by_action]
    if problem.search_problem is not None and problem.search_problem.constraints:
        table["feasible"] = _feasible(problem.search_problem, rules, shares)
    if adversary is not None:
        totals = adversary.base + n_units * excess
        table["criterion"] = [adversary.worst(draws) @ draws / n_units for draws in totals]
    return table


def _shares_differing(
    rules: list[np.ndarray], weight: np.ndarray, lottery: np.ndarray | None
) -> list[float]:
    """Return the share of units to which each rule gives another action than the first rule does."""
    n_units = len(weight)
    if lottery is None:
        return [weight @ (chosen != rules[0]) / n_units for chosen in rules]
    unit = np.arange(n_units)
    return [0.0, *(1 - weight @ lottery[chosen, unit] / n_units for chosen in rules[1:])]


def _feasible(problem: SearchProblem, rules: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """Tell which of the table's rows keep every limit."""
    usage = problem.usage
    barred = ~problem.eligible
    unit = np.arange(barred.shape[1])
    # Giving a barred action is one more limit, whose bound is zero.
    by_rule = [
        [*usage[:, chosen, unit].sum(axis=1), barred[chosen, unit].sum()] for chosen in rules
    ]
    by_action = np.vstack([usage.sum(axis=2), barred.sum(axis=1)]).T
    tolerance = _LINEAR_TOLERANCE * np.abs(usage).max(axis=1).sum(axis=1)
    bounds = np.append(problem.bounds + tolerance, 0)
    feasible = (np.vstack([by_rule, shares @ by_action, by_action]) <= bounds).all(axis=1)

    for constraint in problem.constraints:
        if isinstance(constraint, TailLimit):
            tail = constraint.adversary(problem.population)
            identity = np.eye(len(shares))
            choices = [
                *(identity[:, chosen] for chosen in rules),
                shares[:, None],
                *identity[..., None],
            ]
            feasible &= [
                tail.value(choice) <= _TAIL_TOLERANCE * np.abs(tail.exposure(choice)).max()
                for choice in choices
            ]
    feasible[0] = True  # the chosen rule was checked when it was found
    return feasible
