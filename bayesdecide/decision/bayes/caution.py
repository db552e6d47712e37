"""What it costs to choose only among the actions that the data support."""

from dataclasses import replace

import numpy as np

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, evenly
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import number


def is_restricted(problem: BayesProblem) -> bool:
    """Tell whether a lack of overlap bars any unit from any action."""
    if problem.spec.extrapolate or not problem.lacks_of_overlap:
        return False
    return bool((~problem.supported & problem.supported.any(axis=0)).any())


def gain_given_up(
    problem: BayesProblem, *, risk: np.ndarray, choice: np.ndarray, time_limit: float | None
) -> float:
    """Return how much more the same decision would gain per unit if it could extrapolate.

    `risk` and `choice` are (action, unit): the risks, and the cautious rule's probabilities.
    """
    everything = np.ones(risk.shape, bool)
    extrapolating = replace(
        problem,
        spec=replace(problem.spec, extrapolate=True, time_limit=time_limit),
        allowed=everything,
        search_problem=problem.search_problem
        and replace(problem.search_problem, supported=everything),
    )
    weighted_risk = WeightedRisk(risk, (evenly(extrapolating),))
    return max(0.0, weighted_risk.mean(choice - weighted_risk.choice()))


def caution_diagnostic(cost: float) -> Diagnostic:
    """Put the gain that is given up in words."""
    message = "Keeping to supported actions gives up no expected gain."
    if cost > 0:
        message = (
            f"Keeping to supported actions gives up an expected gain of {number(cost)} per unit. "
            "That figure rests on the model's extrapolation. To trust it, pass extrapolate=True "
            "(--extrapolate on the command line)."
        )
    return Diagnostic("cost_of_caution", message)
