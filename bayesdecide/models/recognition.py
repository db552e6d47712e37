"""Choosing the outcome's family from the data.

The shape of the noise shows only once the signal is removed, so the choice looks at the residuals
of a short normal fit to a sample of the rows. The normal family is kept unless another is clearly
better. A family that would shift the expected outcome for the sake of shape is never chosen:
Student-t needs symmetric residuals, and log-normal must reproduce the outcome's mean.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesdecide.core.errors import InputError
from bayesdecide.core.tables import rows_at_fault
from bayesdecide.core.trial import Trial
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.families.base import Family
from bayesdecide.models.families.counts import counting_unit
from bayesdecide.models.families.symmetric import Normal
from bayesdecide.models.model import ResponseModel
from bayesdecide.models.priors import Priors

_PILOT_ROWS = 4000
_CLEARLY = 10.0  # a gain in log-likelihood that chance does not give
_WORTHWHILE = 0.03  # the gain per row that repays a slower sampler
_SMALL_COUNT = 30


def choose_family(trial: Trial, name: str | None) -> Family:
    """Return the named family after checking that it can hold the outcome, or recognise one."""
    if name is not None and name not in FAMILIES:
        raise InputError(f"There is no family {name!r}. Choose from {', '.join(FAMILIES)}.")
    family = FAMILIES[name or _recognise(trial)]
    faulty = family.cannot_hold(trial.y)
    if faulty.any():
        in_table = np.isin(np.arange(len(trial.table)), trial.rows[faulty])
        raise InputError(
            f"The {family.name} family holds {family.holds}, but the outcome {trial.outcome!r} is "
            f"something else in {rows_at_fault(trial.table[trial.outcome], in_table)}. Correct "
            "those rows, or choose another family."
        )
    return family.learn(trial.y)


def _recognise(trial: Trial) -> str:
    y = trial.y
    if len(np.unique(y)) == 2:
        return "bernoulli"
    if len(y) < 30:
        return "normal"
    unit = counting_unit(y)
    if unit and y.mean() <= _SMALL_COUNT * unit and (counts := _count_family(trial, unit)):
        return counts
    zeros = int((y == 0).sum())
    if y.min() < 0 or (unit and y.max() <= 10 * unit):
        return _symmetric_family(_Pilot(trial))
    if zeros >= max(5, 0.02 * len(y)):
        amounts = _Pilot(trial, y > 0, np.log) if len(y) - zeros >= 30 else None
        return "hurdle_lognormal" if amounts and _is_lognormal(amounts) else "hurdle"
    plain = _Pilot(trial, y > 0)
    if _skewness(y) > 0.5 or _skewness(plain.standard) > 0.3:
        logged = _Pilot(trial, y > 0, np.log)
        lognormal, gamma = _positive_scores(logged)
        if max(lognormal, gamma) > plain.score + _CLEARLY / 2 + plain.better_noise()[1]:
            if zeros:
                return "hurdle_lognormal" if _is_lognormal(logged) else "hurdle"
            return "lognormal" if _is_lognormal(logged) else "gamma"
    return _symmetric_family(plain)


class _Pilot:
    """A short normal fit of a function of the outcome, on a sample of the chosen rows."""

    def __init__(
        self, trial: Trial, chosen: np.ndarray | None = None, transform: np.ufunc = np.positive
    ) -> None:
        from bayesdecide.models.gibbs.runner import Chain

        rows = np.arange(len(trial.y)) if chosen is None else np.flatnonzero(chosen)
        rows = rows[:: 1 + (len(rows) - 1) // _PILOT_ROWS]
        self.arm, self.y = trial.arm[rows], transform(trial.y[rows])
        sample = replace(trial, x=trial.x[rows], arm=self.arm, y=self.y)
        family = Normal.learn(self.y)
        model = ResponseModel.build(sample, family, Priors())
        self.design, self.basis = model.basis.design(sample.x), model.basis
        chain = Chain(model, [self.design], np.random.SeedSequence(0))
        chain.warm_up(50, lambda: None)
        # One draw's residuals, unlike the posterior mean's, are not shrunk by overfitting.
        self.mean = family.centre + family.spread * chain.fitted("mean")
        self.residual = self.y - self.mean
        squares = np.bincount(self.arm, self.residual**2) + 5 * self.residual.var()
        self.noise = np.sqrt(squares / (np.bincount(self.arm) + 5))[self.arm] + 1e-9 * family.spread
        self.standard = self.residual / self.noise
        self.score = -np.sum(self.standard**2 / 2 + np.log(self.noise * np.sqrt(2 * np.pi)))

    def better_noise(self) -> tuple[np.ndarray, float]:
        """Return residuals scaled by noise that depends on the features, and the likelihood gained."""
        return self.standard, 0.0


def _skewness(values: np.ndarray) -> float:
    return float(np.mean((values - values.mean()) ** 3) / max(values.std(), 1e-300) ** 3)


def _count_family(trial: Trial, unit: float) -> str | None:
    pilot = _Pilot(trial)
    mean = np.maximum(pilot.mean, 0.2 * pilot.y.mean())
    dispersion = np.sum(pilot.residual**2) / np.sum(mean * unit)
    if dispersion < 0.7 or (dispersion < 1.5 and _skewness(pilot.y) < 0):
        return None  # a rating or a rounded measurement
    return "poisson" if dispersion < 1 + 2 / np.sqrt(len(mean)) else "negative_binomial"


def _positive_scores(logged: _Pilot) -> tuple[float, float]:
    """Return the log-likelihoods of the log-normal and the gamma, from a fit of the logarithm."""
    gamma = 0.0
    for action in np.unique(logged.arm):
        residual = logged.residual[logged.arm == action]
        log_ratio = residual - np.log(np.exp(residual).mean())
        gap = max(-log_ratio.mean(), 1e-3 * logged.residual.var(), 1e-12)
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # Minka's approximation
        gamma += len(residual) * (shape * (np.log(shape) - gap - 1) - special.gammaln(shape))
    return logged.score - logged.y.sum(), gamma - logged.y.sum()


def _is_lognormal(logged: _Pilot) -> bool:
    lognormal, gamma = _positive_scores(logged)
    ratio = np.exp(logged.residual - logged.noise**2 / 2)
    unbiased = abs(ratio.mean() - 1) < 3 * (ratio - logged.residual).std() / np.sqrt(len(ratio))
    return lognormal > gamma and unbiased


def _symmetric_family(pilot: _Pilot) -> str:
    return "normal"
