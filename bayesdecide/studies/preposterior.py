"""The value of seeing a signal before deciding (Strong, Oakley and Brennan 2014).

Each unit's losses are regressed across draws on a basis of the signal, which gives the risk table that
any value of the signal would lead to. The decision is made again for each of many such tables.

A regression that is judged on its own draws overstates the value. One that is fitted to half of them
and judged on the other half understates it by twice as much, so a mix of the two is used.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import BSpline

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.runtime.parallel import in_parallel

_MOST_CELLS, _MOST_UNITS = 2**23, 2000
_SIGNALS = 20_000
_KNOTS = 6
_MOST_COMPONENTS = 80


@dataclass(frozen=True, eq=False)
class Preposterior:
    """A sample of a problem's units, with their (draw, action, unit) losses against the baseline."""

    problem: BayesProblem
    losses: np.ndarray

    @classmethod
    def of(cls, problem: BayesProblem) -> Preposterior:
        """Hold the losses of as many units as fit."""
        evidence, units = problem.evidence, len(problem.encoded)
        room = _MOST_CELLS // (evidence.chains * evidence.draws * len(evidence.actions))
        count = min(units, _MOST_UNITS, max(room, 50))
        sample = problem.subset(problem.sample(count))
        losses = np.concatenate(list(in_parallel(sample.losses, evidence.tiles(count))), axis=2)
        return cls(sample, np.ascontiguousarray((losses - losses[problem.baseline]).swapaxes(0, 1)))

    def perfect(self) -> float:
        """Return the value of knowing which draw is the truth."""
        tables = self.losses[:: 1 + (len(self.losses) - 1) // self.problem.affordable]
        now = self.problem.best_of(self.losses.mean(axis=0)[None])
        return self._gain(tables, now, self.problem.best_of(tables))

    def value(self, basis: np.ndarray) -> float:
        """Return the value of a signal, from the (replicate, draw, term) basis of its values."""
        draws = basis.shape[1]
        if basis.shape[2] == 0:
            return 0.0
        # Mirrored and neighbouring draws are alike, so the halves are cut in long runs.
        first = (
            np.arange(draws) * 8 // draws % 2 == 0 if draws <= 4000 else np.arange(draws) % 4 < 2
        )
        signals = basis.reshape(-1, basis.shape[2])
        most = min(self.problem.affordable, max(200, 2**22 // self.losses[0].size))
        if len(signals) > most:
            order = np.argsort(
                signals @ signals.std(axis=0) ** 2 if draws > 4000 else signals[:, 0]
            )
            signals = signals[order[((np.arange(most) + 0.5) * len(signals) / most).astype(int)]]
        fits = [self._tables(basis, own, signals) for own in (slice(None), first, ~first)]
        choices = [
            [self.problem.best_of(each) for each in (now[None], later)] for now, later in fits
        ]
        whole, one, other = (
            self._gain(fits[judge][1], *choices[chooser])
            for chooser, judge in ((0, 0), (1, 2), (2, 1))
        )
        return max(0.0, (2 * whole + (one + other) / 2) / 3)

    def _tables(
        self, basis: np.ndarray, draws: slice | np.ndarray, signals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the risk table now and after each signal, by the regression on some draws."""
        own, losses = basis[:, draws], self.losses[draws]
        centred = own - own.mean(axis=(0, 1))
        flat = centred.reshape(-1, own.shape[2])
        moments = centred.mean(axis=0).T @ losses.reshape(len(losses), -1) / len(losses)
        slopes = np.linalg.pinv(flat.T @ flat / len(flat), 1e-10, hermitian=True) @ moments
        later = losses.mean(axis=0).ravel() + (signals - own.mean(axis=(0, 1))) @ slopes
        later = later.reshape(-1, *losses.shape[1:])
        return later.mean(axis=0), later

    def _gain(self, tables: np.ndarray, now: np.ndarray, later: np.ndarray) -> float:
        starts = np.arange(len(tables))[:, None] * tables[0].size + np.arange(tables.shape[2])
        before, after = (tables.take(starts + each * tables.shape[2]) for each in (now, later))
        return float(np.mean((before - after) @ self.problem.weight) / tables.shape[2])


def with_noise(values: np.ndarray, deviation: np.ndarray | float) -> np.ndarray:
    """Return (replicate, draw, term) copies of values, with normal noise in mirrored pairs."""
    if not np.any(deviation):
        return values[None]
    pairs = int(np.clip(_SIGNALS // len(values), 2, 10))
    count, rng = pairs * len(values), np.random.default_rng(1)
    even = np.tile(special.ndtri((np.arange(count) + 0.5) / count)[:, None], values.shape[1])
    noise = rng.permuted(even, axis=0).reshape(pairs, *values.shape) * deviation
    return values + np.concatenate([noise, -noise])


def curves(signals: np.ndarray) -> np.ndarray:
    """Return a basis of each term: its line, and for a few terms their splines and products too."""
    signals = signals[..., signals.std(axis=(0, 1)) > 0]
    standard = (signals - signals.mean(axis=(0, 1))) / signals.std(axis=(0, 1))
    terms, parts = standard.shape[2], [standard]
    for index in range(terms if terms <= 4 else 0):
        own = standard[..., index]
        knots = np.unique(
            np.quantile(own, np.linspace(0.01, 0.99, _KNOTS - terms), method="nearest")
        )
        if len(knots) > 1:
            padded = np.pad(knots, 2, "edge")
            spline = BSpline.design_matrix(
                own.clip(knots[0], knots[-1]).ravel(), padded, 2
            ).toarray()
            parts += [spline.reshape(*own.shape, -1), own[..., None] * standard[..., :index]]
    return np.concatenate(parts, axis=2)


def components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading principal components of (draw, cell) values, and their variances."""
    centred = values - values.mean(axis=0)
    wide = centred.shape[1] > len(centred)
    variance, vectors = np.linalg.eigh(
        (centred @ centred.T if wide else centred.T @ centred) / len(centred)
    )
    kept = np.flatnonzero(variance > 1e-9 * variance[-1])[::-1][
        : min(_MOST_COMPONENTS, len(values) // 10)
    ]
    scores = vectors[:, kept] if wide else centred @ vectors[:, kept]
    return scores / scores.std(axis=0), variance[kept]
