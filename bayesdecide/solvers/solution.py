"""What a solver returns."""

from typing import NamedTuple

import numpy as np

from bayesdecide.constraints.standard import Eligible
from bayesdecide.policies.forms import Form, Split, pruned, with_leaves
from bayesdecide.policies.questions import membership
from bayesdecide.solvers.search_problem import SearchProblem

type Mixture = list[tuple[float, Form | None, np.ndarray]]  # each rule's share, form and actions


class Solution(NamedTuple):
    """A rule or a mixture of rules, and how well it was solved.

    Attributes
    ----------
    mix
        The rules, with the largest share first.
    status : {"optimal", "bounded", "heuristic"}
    gap : float
        How far from the best it may be, per unit.
    prices
        Those of the linear limits, and then of any limits on tails.
    stopped_after : float or None
        The seconds after which the search was stopped, if it was.
    chances : (action, unit) or None
        Probabilities in the place of the mixture, if they were found unit by unit.
    """

    mix: Mixture
    status: str
    gap: float
    prices: np.ndarray
    stopped_after: float | None
    unit_probabilities: np.ndarray | None = None

    @property
    def randomised(self) -> bool:
        """Whether any action is given by lot."""
        return len(self.mix) > 1 or self.unit_probabilities is not None

    @property
    def form(self) -> Form | None:
        """The first rule, which is the only one unless it is randomised."""
        return self.mix[0][1]

    @property
    def chosen(self) -> np.ndarray:
        """That rule's actions."""
        return self.mix[0][2]

    def probabilities(self, actions: int) -> np.ndarray:
        """Return the (action, unit) probabilities."""
        if self.unit_probabilities is not None:
            return self.unit_probabilities
        table = np.zeros((actions, len(self.chosen)))
        for share, _, chosen in self.mix:
            table[chosen, np.arange(len(chosen))] += share
        return table


def solution_of(
    problem: SearchProblem,
    mix: Mixture,
    *,
    proven: bool,
    total_gap: float,
    prices: np.ndarray,
    stopped_after: float | None,
) -> Solution:
    """Finish the rules that a search found, and state how good they are."""
    if not problem.search.exhaustive:
        status = "heuristic"
    elif proven:
        status = "optimal"
    else:
        status = "bounded"
    by_share = sorted(mix, key=lambda part: -part[0])
    return Solution(
        mix=[(share, *_finished(problem, form, chosen)) for share, form, chosen in by_share],
        status=status,
        gap=0.0 if status == "optimal" else total_gap / len(problem.population.units),
        prices=prices,
        stopped_after=stopped_after,
    )


def _finished(
    problem: SearchProblem, form: Form | None, chosen: np.ndarray
) -> tuple[Form | None, np.ndarray]:
    """Prune a readable rule, and make it give the baseline to those who are not eligible."""
    if form is None:
        return None, chosen
    population = problem.population

    def if_eligible(action: int) -> Form:
        leaf: Form = action
        for constraint in problem.constraints:
            if isinstance(constraint, Eligible) and population.indicator(constraint.action)[action]:
                leaf = Split(
                    membership(constraint.group, population.units), leaf, population.baseline
                )
        return leaf

    is_eligible = problem.eligible[chosen, np.arange(len(chosen))]
    received = np.where(is_eligible, chosen, population.baseline)
    return with_leaves(pruned(form, problem.cells), if_eligible), received
