"""A short normal fit to a sample of the rows, whose residuals show the shape of the noise."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesdecide.core.trial import Trial
from bayesdecide.models.families.symmetric import Normal
from bayesdecide.models.model import ResponseModel
from bayesdecide.models.priors import Priors

_MOST_ROWS = 4000
_SWEEPS = 60


def skewness(values: np.ndarray) -> float:
    """Return the third standardised moment."""
    return float(np.mean(((values - values.mean()) / (values.std() or 1)) ** 3))


class Pilot:
    """Residuals of a function of the outcome, and their log-likelihood under several shapes."""

    def __init__(
        self, trial: Trial, chosen: np.ndarray | None = None, transform: np.ufunc = np.positive
    ) -> None:
        from bayesdecide.models.gibbs.runner import Chain

        rows = np.arange(len(trial.y)) if chosen is None else np.flatnonzero(chosen)
        rows = self.rows = rows[:: 1 + (len(rows) - 1) // _MOST_ROWS]
        self.arm, self.y = trial.arm[rows] * (not trial.roles.continuous), transform(trial.y[rows])
        self.fewest = len(rows) if trial.roles.continuous else trial.subset(rows).counts.min()
        # Wild outcomes are tamed for the fit, which would otherwise spend its terms on them.
        low, high = np.quantile(self.y, [0.01, 0.99])
        tame = (
            np.clip(self.y, low - (high - low) / 2, high + (high - low) / 2)
            if high > low
            else self.y
        )
        family = Normal.learn(tame)
        model = ResponseModel.build(
            replace(trial.subset(rows, tame), weight=np.ones(len(rows))), family, Priors()
        )
        self._basis, self._design = model.basis, model.design(model.trial.x)
        chain = Chain(model, [self._design], np.random.SeedSequence(0))
        chain.warm_up(_SWEEPS, lambda: None)
        # One draw's residuals, unlike the posterior mean's, are not shrunk by overfitting.
        self.mean = family.centre + family.spread * chain.fitted("mean")
        self.residual = self.y - self.mean
        self.noise = np.sqrt(self._by_arm(self.residual**2)) + 1e-4 * family.spread
        self.standard = self.residual / self.noise

    def normal_score(self, noise: np.ndarray | None = None) -> float:
        """Score normal noise of one size per action, or of the size given for each row."""
        noise = self.noise if noise is None else noise
        return -float(np.sum((self.residual / noise) ** 2 / 2 + np.log(noise * np.sqrt(2 * np.pi))))

    def heteroscedastic_score(self) -> float:
        """Score normal noise whose logarithm is linear in the features that clearly predict it."""
        basis, size = self._basis, np.log(np.abs(self.standard) + 0.2)
        rows = [start for (_, name), start in basis.start_of.items() if name != "levels"]
        columns = np.vstack([self._design[rows[1:]], self.mean]).astype(float)
        columns -= columns.mean(axis=1, keepdims=True)
        size -= size.mean()
        clear = np.abs(columns @ size) > 3.5 * np.linalg.norm(columns, axis=1) * size.std()
        fitted = np.linalg.lstsq(columns[clear].T, size)[0] @ columns[clear]
        for codes in self._design[basis.dense :].astype(int):
            counts, totals = np.bincount(codes), np.bincount(codes, size - fitted)
            differs = np.abs(totals) > 3.5 * np.sqrt(counts) * size.std()
            fitted += (differs * totals / np.maximum(counts, 1))[codes]
        noise = np.exp(1.4 * fitted)  # undoing the flattening that the added 0.2 brings
        return self.normal_score(
            noise * np.sqrt(self._by_arm((self.residual / noise) ** 2)) + 1e-300
        )

    def student_score(self) -> float:
        """Score Student-t noise, at the best of a few degrees of freedom."""
        scores = []
        for df in (2.2, 3, 4, 6):
            variance = self.noise**2
            for _ in range(15):
                weight = (df + 1) / (df + self.residual**2 / variance)
                variance = self._by_arm(weight * self.residual**2) + 1e-8 * self.noise**2
            tail = (df + 1) / 2 * np.log1p(self.residual**2 / (df * variance))
            scores.append(-np.sum(tail + np.log(df * variance) / 2 + special.betaln(0.5, df / 2)))
        return float(max(scores))

    def gamma_score(self) -> float:
        """Score the residuals as the logarithms of gamma noise."""
        log_ratio = self.residual - np.log(self._by_arm(np.exp(self.residual)))
        gap = np.maximum(-self._by_arm(log_ratio), 1e-12)
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # near its maximum
        density = shape * (np.log(shape) + log_ratio - np.exp(log_ratio)) - special.gammaln(shape)
        return float(density.sum())

    def is_symmetric(self) -> bool:
        """Tell whether every action's residuals have as much tail on one side as on the other."""
        for action in np.unique(self.arm):
            own = self.residual[self.arm == action]
            centred = own - np.median(own)
            far = centred[np.abs(centred) >= np.quantile(np.abs(centred), 0.9)]
            if abs(np.sign(far).sum()) > 3 * np.sqrt(len(far)) or abs(
                centred.mean()
            ) > 3.5 * own.std() / np.sqrt(len(own)):
                return False
        return True

    def _by_arm(self, values: np.ndarray) -> np.ndarray:
        """Return each row's action's mean, with a few rows' worth of the overall one."""
        return ((np.bincount(self.arm, values) + 5 * values.mean()) / (np.bincount(self.arm) + 5))[
            self.arm
        ]
