"""The Bayes rule: the action of least conditional risk, among those that the data support."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesdecide.core.parallel import in_parallel
from bayesdecide.decision.problem import Request


@dataclass(frozen=True, eq=False, repr=False)
class BayesPolicy:
    """A rule that gives each unit the action of least conditional risk.

    Attributes
    ----------
    status : str
        "optimal": with no limits on the rule, the best action for each unit is best for all.
    """

    status: ClassVar[str] = "optimal"

    _request: Request

    def predict(self, units: Any) -> pd.Series:
        """Return the action for each row of a table, as `decide` would."""
        problem = replace(self._request, units=units, weights=None).problem()

        def choose(tile: slice) -> tuple[np.ndarray, np.ndarray]:
            solution = problem.solve(tile)
            return solution.chosen, solution.dose

        tiles = problem.evidence.tiles(len(problem.encoded))
        chosen, doses = zip(*in_parallel(choose, tiles), strict=True)
        return problem.label(np.concatenate(chosen), np.concatenate(doses))

    def __repr__(self) -> str:
        request = self._request
        scope = "" if request.extrapolate else ", among the actions that the data support for it"
        return (
            f"Give each unit the action with the least expected loss under {request.loss!r}{scope}. "
            f"Ties go to {request.baseline!r}."
        )
