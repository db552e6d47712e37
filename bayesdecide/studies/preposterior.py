"""The value of seeing a signal before deciding (Strong, Oakley and Brennan 2014).

Each unit's losses are regressed across draws on a basis of the signal, which gives the risk table that
any value of the signal would lead to. The decision is made again for each of many such tables.

A regression that is judged on its own draws overstates the value. One that is fitted to half of them
and judged on the other half understates it by twice as much, so a mix of the two is used.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.runtime.parallel import in_parallel

# The sample of units. A larger one stands better for them all, and takes more memory.
_MOST_LOSSES = 2**23  # draws times actions times units
_MOST_UNITS = 2000
_FEWEST_UNITS = 50
# The signals that are decided for, with the same trade-off.
_MOST_RISKS = 2**22  # signals times actions times units
_FEWEST_SIGNALS = 200
_MANY_DRAWS = 4000  # above this, draws are halved and signals ordered in another way
_N_RUNS = 8  # of consecutive draws, dealt to the two halves in turn
_COLLINEAR = 1e-10  # the regression ignores directions with this share of the largest variance


class _Regression(NamedTuple):
    """What a regression on some of the draws predicts, and the actions that it leads to."""

    risks: np.ndarray  # (signal, action, unit)
    chosen_now: np.ndarray  # (1, unit)
    chosen_later: np.ndarray  # (signal, unit)


@dataclass(frozen=True, eq=False)
class Preposterior:
    """A sample of a problem's units, with their (draw, action, unit) losses against the baseline."""

    problem: BayesProblem
    losses: np.ndarray

    @classmethod
    def of(cls, problem: BayesProblem) -> Preposterior:
        """Hold the losses of as many units as fit."""
        evidence = problem.evidence
        losses_per_unit = evidence.chains * evidence.draws * len(evidence.actions)
        room = max(_MOST_LOSSES // losses_per_unit, _FEWEST_UNITS)
        n_units = min(len(problem.encoded), _MOST_UNITS, room)
        sample = problem.subset(problem.sample(n_units))
        losses = np.concatenate(list(in_parallel(sample.losses, evidence.tiles(n_units))), axis=2)
        over_baseline = (losses - losses[problem.baseline]).swapaxes(0, 1)
        return cls(problem=sample, losses=np.ascontiguousarray(over_baseline))

    def perfect(self) -> float:
        """Return the value of knowing which draw is the truth."""
        stride = 1 + (len(self.losses) - 1) // self.problem.affordable
        tables = self.losses[::stride]
        chosen_now = self.problem.best_of(self.losses.mean(axis=0)[None])
        return self._gain(tables, chosen_now, self.problem.best_of(tables))

    def value(self, basis: np.ndarray) -> float:
        """Return the value of a signal, from the (replicate, draw, term) basis of its values."""
        _, n_draws, n_terms = basis.shape
        if n_terms == 0:
            return 0.0
        signals = self._representative_signals(basis)
        in_first_half = _first_half(n_draws)
        whole = self._regress(basis, slice(None), signals)
        first = self._regress(basis, in_first_half, signals)
        second = self._regress(basis, ~in_first_half, signals)
        in_sample = self._gain(whole.risks, whole.chosen_now, whole.chosen_later)
        first_by_second = self._gain(second.risks, first.chosen_now, first.chosen_later)
        second_by_first = self._gain(first.risks, second.chosen_now, second.chosen_later)
        held_out = (first_by_second + second_by_first) / 2
        return max(0.0, (2 * in_sample + held_out) / 3)

    def _representative_signals(self, basis: np.ndarray) -> np.ndarray:
        """Return as many (signal, term) rows as can be decided for, evenly spaced in a sorted order."""
        _, n_draws, n_terms = basis.shape
        signals = basis.reshape(-1, n_terms)
        room = max(_FEWEST_SIGNALS, _MOST_RISKS // self.losses[0].size)
        n_kept = min(self.problem.affordable, room)
        if len(signals) <= n_kept:
            return signals
        sort_key = signals @ signals.std(axis=0) ** 2 if n_draws > _MANY_DRAWS else signals[:, 0]
        ranks = ((np.arange(n_kept) + 0.5) * len(signals) / n_kept).astype(int)
        return signals[np.argsort(sort_key)[ranks]]

    def _regress(
        self, basis: np.ndarray, draws: slice | np.ndarray, signals: np.ndarray
    ) -> _Regression:
        """Fit the losses of some draws by least squares, and decide before and after each signal."""
        predictors = basis[:, draws]
        losses = self.losses[draws]
        centre = predictors.mean(axis=(0, 1))
        centred = predictors - centre
        flat = centred.reshape(-1, predictors.shape[2])
        covariance = flat.T @ flat / len(flat)
        # A draw's replicates share its losses, so their mean gives the same cross-covariance.
        cross_covariance = centred.mean(axis=0).T @ losses.reshape(len(losses), -1) / len(losses)
        coefficients = np.linalg.pinv(covariance, _COLLINEAR, hermitian=True) @ cross_covariance
        predicted = losses.mean(axis=0).ravel() + (signals - centre) @ coefficients
        risks = predicted.reshape(-1, *losses.shape[1:])
        return _Regression(
            risks=risks,
            chosen_now=self.problem.best_of(risks.mean(axis=0)[None]),
            chosen_later=self.problem.best_of(risks),
        )

    def _gain(self, tables: np.ndarray, chosen_now: np.ndarray, chosen_later: np.ndarray) -> float:
        """Return the mean fall in risk per unit from choosing later, by (table, action, unit) risks."""
        n_tables, n_actions, n_units = tables.shape
        # Flat positions of each table's and unit's first action, so that one gather finds any action.
        starts = np.arange(n_tables)[:, None] * (n_actions * n_units) + np.arange(n_units)
        risk_now = tables.take(starts + chosen_now * n_units)
        risk_later = tables.take(starts + chosen_later * n_units)
        return float(np.mean((risk_now - risk_later) @ self.problem.weight) / n_units)


def _first_half(n_draws: int) -> np.ndarray:
    """Tell which draws are in the first half. Mirrored and neighbouring draws are alike, so stay together."""
    positions = np.arange(n_draws)
    run = positions // 2 if n_draws > _MANY_DRAWS else positions * _N_RUNS // n_draws
    return run % 2 == 0
