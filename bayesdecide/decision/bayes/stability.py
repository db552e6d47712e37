"""How much a decision would change if one of its draws were known to be the truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, number, percent
from bayesdecide.runtime.parallel import in_parallel

# Each draw costs a search, so these trade the share's precision for time.
MOST_UNITS = 5000
DRAWS = 40


@dataclass(frozen=True, eq=False, repr=False)
class Stability(NotebookDisplay):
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
        sample = problem.subset(units)
        n_draws = problem.evidence.chains * problem.evidence.draws
        draws = np.linspace(0, n_draws - 1, min(n_draws, DRAWS)).astype(int)
        tiles = sample.evidence.tiles(len(units))
        parts = in_parallel(lambda tile: sample.losses(tile)[:, draws], tiles)
        losses = np.concatenate(list(parts), axis=2).swapaxes(0, 1)  # (draw, action, unit)

        best = sample.best_of(losses)
        least_losses = np.take_along_axis(losses, best[:, None], 1)[:, 0]
        chosen_losses = losses[:, chosen[units], np.arange(len(units))]
        regret = np.mean((chosen_losses - least_losses) * sample.weight)
        keeps_action = (best == chosen[units]).mean(axis=0)
        return cls(
            by_unit=pd.Series(keeps_action, sample.loss.units.index, name="stability"),
            share=float(np.mean(keeps_action * sample.weight)),
            regret=max(0.0, float(regret)),
            draws=len(draws),
        )

    def __repr__(self) -> str:
        return (
            f"Solved again for {count(self.draws, 'draw')} of the truth, {percent(self.share)} of units keep "
            f"their action on average, and the best rule for a draw would gain {number(self.regret)} more."
        )
