"""How much a decision would change if one of its draws were known to be the truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, number, percent
from bayesdecide.runtime.parallel import in_parallel

MOST_UNITS, DRAWS = 5000, 40


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Shown):
    """The decision made again, in the same class and limits, for each of some draws.

    Attributes
    ----------
    by_unit : pandas.Series
        The share of those draws in which a unit keeps its action, for up to 5,000 of the units.
    share : float
        Its weighted mean.
    regret : float
        The mean loss per unit against those draws' own best rules: the oracle within the class.
    draws : int
    """

    by_unit: pd.Series
    share: float
    regret: float
    draws: int

    @classmethod
    def of(cls, problem: BayesProblem, chosen: np.ndarray) -> Stability:
        """Solve a sample of the units for evenly spaced draws."""
        units = problem.sample(MOST_UNITS)
        sample, total = problem.subset(units), problem.evidence.chains * problem.evidence.draws
        draws = np.linspace(0, total - 1, min(total, DRAWS)).astype(int)
        parts = in_parallel(
            lambda tile: sample.losses(tile)[:, draws], sample.evidence.tiles(len(units))
        )
        tables = np.concatenate(list(parts), axis=2).swapaxes(0, 1)
        best, own = sample.best_of(tables), chosen[units]
        least = np.take_along_axis(tables, best[:, None], 1)[:, 0]
        regret = np.mean((tables[:, own, np.arange(len(units))] - least) * sample.weight)
        kept = pd.Series((best == own).mean(axis=0), sample.loss.units.index, name="stability")
        return cls(kept, float(np.mean(kept * sample.weight)), max(0.0, float(regret)), len(draws))

    def __repr__(self) -> str:
        return (
            f"Solved again for {count(self.draws, 'draw')} of the truth, {percent(self.share)} of units keep "
            f"their action on average, and the best rule for a draw would gain {number(self.regret)} more."
        )
