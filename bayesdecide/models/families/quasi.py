"""The default families, which model the mean and assume no shape for the noise (Wedderburn 1974).

Each has its likelihood's canonical link, so its score is the plain residual and the fitted means add up
to each action's observed total. An effect that lies in a tail therefore counts in full, whatever the
shape (Gourieroux, Monfort and Trognon 1984). `models.noise` supplies the rest: the dispersion from
the residuals' moments, and the shape from the residuals themselves.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesdecide import distributions
from bayesdecide.models.families.base import Family, Values, ceiling_for, rounded
from bayesdecide.models.families.counts import Binomial, NegativeBinomial, Poisson, counting_unit
from bayesdecide.models.families.positive import Gamma, Hurdle
from bayesdecide.models.families.symmetric import Normal

_SMALL_COUNT = 30  # beyond this mean, whole numbers are as good as continuous


@dataclass(frozen=True)
class QuasiNormal(Normal):
    """Any number, with effects that add."""

    name = "quasi_normal"
    description = "quasi-normal (the mean by least squares, and the shape from the residuals)"
    quasi: ClassVar[bool] = True

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        density, slope = super().evaluate(y, values)
        return density - _unseen(values) * np.exp(-2 * values["log_noise"]) / 2, slope

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        def log_density(outcome: Any, mean: Any, log_noise: Any) -> Any:
            squares = (outcome - mean) ** 2 + _unseen(values)
            return -squares * pm.math.exp(-2 * log_noise) / 2 - log_noise

        return pm.CustomDist(
            name, values["mean"], values["log_noise"], logp=log_density, observed=y
        )

    def for_plug_in(self) -> Family:
        return Normal(self.centre, self.spread)


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    """Counts or amounts from zero up, with effects that multiply.

    `plug_in` is the conventional family for such an outcome, whose support the noise keeps.
    """

    name = "quasi_poisson"
    description = "quasi-Poisson (the mean on a log link, and the shape from the residuals)"
    holds = Hurdle.holds
    quasi: ClassVar[bool] = True
    cannot_hold = staticmethod(Hurdle.cannot_hold)

    plug_in: Family | None = None

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        unit = _unit_of_counts(y)
        conventional = NegativeBinomial if unit else Gamma if y.min() > 0 else Hurdle
        unit = unit or float(y.mean())
        return cls(
            centre=round(float(np.log(y.mean() / unit)), 9),
            spread=round(min(1.0, float(y.std() / y.mean())), 9),
            unit=unit,
            ceiling=ceiling_for(y),
            plug_in=conventional.learn(y),
        )

    @property
    def is_count(self) -> bool:
        """Whether outcomes are whole multiples of `unit`."""
        return not isinstance(self.plug_in, Gamma | Hurdle)

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return rounded(y / self.unit)

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        def log_density(outcome: Any, log_mean: Any) -> Any:
            return outcome * log_mean - pm.math.exp(log_mean)

        return pm.CustomDist(name, self._log_mean(values), logp=log_density, observed=y)

    def distribution(self, values: Values) -> distributions.Distribution:
        """Return a distribution with the assumed variance, for draws that have no residuals."""
        counts = super().distribution(values)
        events = counts.mean / self.unit
        dispersion = values.get("dispersion", 1.0)
        if self.is_count:
            return distributions.Count(
                counts.mean, np.maximum(dispersion - 1, 0) / events, self.unit
            )
        return distributions.Gamma(counts.mean, events / dispersion)

    def for_plug_in(self) -> Family:
        return self.plug_in or self


@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    """Successes out of a known number of trials, which need not be independent.

    `other_trials` is how many more its unit has, on average over the trials.
    """

    name = "quasi_binomial"
    description = "quasi-binomial (successes out of trials, which may vary more than a binomial's)"
    quasi: ClassVar[bool] = True

    other_trials: float = 1.0

    @classmethod
    def learn_out_of(cls, y: np.ndarray, trials: np.ndarray) -> Self:
        others = float(np.average(trials - 1, weights=trials))
        return replace(super().learn_out_of(y, trials), other_trials=max(others, 1e-9))

    def distribution(self, values: Values) -> distributions.Distribution:
        """Return the beta-binomial with the assumed variance."""
        trials = values["trials"]
        correlation = (values.get("dispersion", 1.0) - 1) / self.other_trials
        size = np.atleast_2d(1 / np.clip(correlation, 1e-6, 0.99) - 1)
        return distributions.BetaBinomial(trials * self.chance(values), trials, size)

    def for_plug_in(self) -> Family:
        return Binomial(self.centre)


def _unseen(values: Values) -> Any:
    """Return the variance that each row stands for beyond its own residual."""
    return values.get("unseen_variance", 0.0)


def _unit_of_counts(y: np.ndarray) -> float | None:
    """Return the size that outcomes are multiples of, if they could be counts of events."""
    unit = counting_unit(y)
    if unit is None or y[y > 0].mean() > _SMALL_COUNT * unit:
        return None
    # A rating varies less than a count does, and a small count is sometimes zero.
    plausible = y.var() > 0.7 * unit * y.mean() and (y.min() == 0 or y.mean() > 5 * unit)
    return unit if plausible else None
