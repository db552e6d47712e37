"""The table that compares the Bayes rule with simpler ones, under the posterior."""

import numpy as np
import pandas as pd

from bayesdecide.constraints.tails import TailLimit
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.summary import RULES, PosteriorSummary, levels_of
from bayesdecide.evidence.objectives import Tail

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


def regret_table(
    problem: BayesProblem, tally: PosteriorSummary, lottery: np.ndarray | None, judge: Tail | None
) -> pd.DataFrame:
    """Return a row per rule, with means per unit in the loss's units.

    `judge` is the criterion's adversary, with the chosen rule's own exposure as its base.
    """
    actions, chosen = problem.evidence.actions, tally.choices["bayes"]
    units, count = len(chosen), len(tally.choices)
    weight = problem.weight
    shares = (
        np.bincount(chosen, weight, len(actions)) if lottery is None else lottery @ weight
    ) / units
    excess = np.insert(tally.excess, count, shares @ tally.excess[count:], axis=0) / units
    unit = np.arange(units)
    unsupported = np.array([weight[~row].sum() for row in problem.supported]) / units
    # An action may be called "random", and must not be taken for that rule.
    fixed = [f"always {action}" if action in (*RULES, "random") else action for action in actions]
    table = pd.DataFrame(
        index=pd.Index([*tally.choices, "random", *fixed], name="rule", dtype=object)
    )
    table["risk"] = tally.total.mean() / units + excess.mean(axis=1)
    if problem.evidence.knows_parameters:
        table["regret"] = excess.mean(axis=1) - tally.oracle_excess.mean() / units
    table["excess"] = excess.mean(axis=1)
    if problem.evidence.knows_parameters:
        table["excess_low"], table["excess_high"] = np.quantile(
            excess, levels_of(problem.evidence), axis=1
        )
        table["chance_better"] = (excess < 0).mean(axis=1)
    differ = [weight @ (rule != chosen) / units for rule in tally.choices.values()]
    if lottery is not None:
        differ = [
            0.0,
            *(
                1 - weight @ lottery[rule, unit] / units
                for rule in list(tally.choices.values())[1:]
            ),
        ]
    table["share_differs"] = [*differ, 1 - shares @ shares, *(1 - shares)]
    outside = [weight @ ~problem.supported[rule, unit] / units for rule in tally.choices.values()]
    table["share_unsupported"] = [*outside, shares @ unsupported, *unsupported]
    if problem.search_problem is not None and problem.search_problem.constraints:
        usage, barred = problem.search_problem.usage, ~problem.search_problem.eligible
        totals = np.vstack([usage.sum(axis=2), barred.sum(axis=1)]).T
        own = [
            [*usage[:, r, unit].sum(axis=1), barred[r, unit].sum()] for r in tally.choices.values()
        ]
        room = np.append(
            problem.search_problem.bounds + 1e-9 * np.abs(usage).max(axis=1).sum(axis=1), 0
        )
        table["feasible"] = (np.vstack([own, shares @ totals, totals]) <= room).all(axis=1)
        for tail in (
            each.adversary(problem.search_problem.population)
            for each in problem.search_problem.constraints
            if isinstance(each, TailLimit)
        ):
            each = np.eye(len(actions))
            choices = [
                *(each[:, rule] for rule in tally.choices.values()),
                shares[:, None],
                *each[..., None],
            ]
            table["feasible"] &= np.array(
                [
                    tail.value(choice) <= 1e-6 * np.abs(tail.exposure(choice)).max()
                    for choice in choices
                ]
            )
        table.iloc[0, -1] = True  # it was checked when it was found
    if judge is not None:
        table["criterion"] = [judge.worst(row) @ row / units for row in judge.base + units * excess]
    return table
