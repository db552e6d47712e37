"""What `decide` needs from each kind of evidence, and the one dispatch on that kind.

A new kind of evidence is one file: a `Problem`, and a function registered with `formulate` that
fills in the defaults and builds it. The problem returns a `Decision`, whose abstract members say what
a new result has to provide.

Two other classes have "problem" in their names, and neither is a `Problem`. A `SearchProblem` is a rule
class and constraints on some units, as the solvers take them. A `BayesProblem` is the units' losses
under each draw.
"""

from abc import ABC, abstractmethod
from functools import singledispatch
from typing import Any

from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.errors import InputError
from bayesdecide.solvers.driver import SolverOptions


class Problem[Solution, Result: Decision](ABC):
    """A specification with its defaults filled in, ready to be solved."""

    spec: DecisionSpec

    @abstractmethod
    def solve(self, options: SolverOptions) -> Solution:
        """Minimise the criterion over the rule class, within the constraints."""

    @abstractmethod
    def summarise(self, solution: Solution, options: SolverOptions) -> Result:
        """Turn a solution into a decision, with its policy, its gain and its comparators."""

    def decide(self, *, progress: bool = False) -> Result:
        """Solve and summarise. Ctrl-C ends the search, and keeps the best rule so far."""
        options = SolverOptions(
            time_limit=self.spec.time_limit, progress=progress, keep_on_interrupt=True
        )
        return self.summarise(self.solve(options), options)


@singledispatch
def formulate(evidence: Any, spec: DecisionSpec) -> Problem[Any, Decision]:
    """Check a specification against its evidence, fill in its defaults, and return the problem."""
    raise InputError(
        f"decide needs the result of fit, Draws, Logs or Bounds, not {type(evidence).__name__}. "
        "Wrap draws from another sampler in bayesdecide.Draws."
    )


def require_no_estimator(spec: DecisionSpec) -> None:
    """Refuse an off-policy estimator, for evidence that has no logs to score."""
    if spec.estimator is not None:
        raise InputError("estimator= is for Logs. Other evidence needs none.")
