"""The default families, which model the mean and assume no shape for the noise (Wedderburn 1974).

Each has its likelihood's canonical link, so its gradient is the plain residual and the fitted means
add up to each action's observed total. An effect that lies in a tail therefore counts in full, whatever
the shape (Gourieroux, Monfort and Trognon 1984). `models.noise` supplies the rest: the dispersion from
the residuals' moments, and the shape from the residuals themselves.
"""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from bayesdecide import distributions
from bayesdecide.models.families.base import Family, Values, ceiling_for, rounded
from bayesdecide.models.families.counts import Binomial, NegativeBinomial, Poisson, counting_unit
from bayesdecide.models.families.positive import Gamma, Hurdle
from bayesdecide.models.families.symmetric import Normal

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

_MAX_COUNT_MEAN = 30  # beyond this mean, whole numbers are as good as continuous
# Whole numbers are not taken for counts if their variance is less than this share of a Poisson's, as a
# rating's is; or if they are never zero although their mean is at most this.
_MIN_VARIANCE_RATIO = 0.7
_MEAN_THAT_SHOWS_ZEROS = 5
_DECIMALS = 9  # constants are rounded, so that a change of units gives the same chains
_CORRELATION_RANGE = (1e-6, 0.99)  # between a unit's trials; a beta-binomial needs it inside (0, 1)


@dataclass(frozen=True)
class QuasiNormal(Normal):
    """Any number, with effects that add.

    A row may carry an "unseen_variance", which counts toward the noise's size as if it were part of the
    row's squared residual. It stands for what was cut from outliers, and for rare events.
    """

    name = "quasi_normal"
    description = "quasi-normal (the mean by least squares, and the shape from the residuals)"
    quasi: ClassVar[bool] = True

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        log_density, gradient = super().evaluate(y, values)
        penalty = _unseen_variance(values) * np.exp(-2 * values["log_noise"]) / 2
        return log_density - penalty, gradient

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        def log_density(
            outcome: "TensorVariable", mean: "TensorVariable", log_noise: "TensorVariable"
        ) -> "TensorVariable":
            squares = (outcome - mean) ** 2 + _unseen_variance(values)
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
        conventional: type[Family] = NegativeBinomial
        if unit is None:
            unit = float(y.mean())
            conventional = Gamma if y.min() > 0 else Hurdle
        return cls(
            centre=round(float(np.log(y.mean() / unit)), _DECIMALS),
            spread=round(min(1.0, float(y.std() / y.mean())), _DECIMALS),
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

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        def log_density(outcome: "TensorVariable", log_mean: "TensorVariable") -> "TensorVariable":
            return outcome * log_mean - pm.math.exp(log_mean)

        return pm.CustomDist(name, self._log_mean(values), logp=log_density, observed=y)

    def distribution(self, values: Values) -> distributions.Distribution:
        """Return a distribution with the assumed variance, for draws that have no residuals."""
        mean = super().distribution(values).mean
        mean_in_units = mean / self.unit
        dispersion = values.get("dispersion", 1.0)
        if self.is_count:
            excess = np.maximum(dispersion - 1, 0) / mean_in_units
            return distributions.Count(mean, excess, self.unit)
        return distributions.Gamma(mean, mean_in_units / dispersion)

    def for_plug_in(self) -> Family:
        return self.plug_in or self


@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    """Successes out of a known number of trials, which need not be independent.

    `other_trials` is how many other trials a random trial's unit has, on average. The dispersion is one
    plus that number times the correlation between a unit's trials.
    """

    name = "quasi_binomial"
    description = "quasi-binomial (successes out of trials, which may vary more than a binomial's)"
    quasi: ClassVar[bool] = True

    other_trials: float = 1.0

    @classmethod
    def learn_out_of(cls, y: np.ndarray, trials: np.ndarray) -> Self:
        other_trials = float(np.average(trials - 1, weights=trials))
        return replace(super().learn_out_of(y, trials), other_trials=max(other_trials, 1e-9))

    def distribution(self, values: Values) -> distributions.Distribution:
        """Return the beta-binomial with the assumed variance."""
        trials = values["trials"]
        correlation = (values.get("dispersion", 1.0) - 1) / self.other_trials
        concentration = np.atleast_2d(1 / np.clip(correlation, *_CORRELATION_RANGE) - 1)
        return distributions.BetaBinomial(trials * self.probability(values), trials, concentration)

    def for_plug_in(self) -> Family:
        return Binomial(self.centre)


def _unseen_variance(values: Values) -> np.ndarray | float:
    """Return the variance that each row stands for beyond its residual."""
    return values.get("unseen_variance", 0.0)


def _unit_of_counts(y: np.ndarray) -> float | None:
    """Return the size that outcomes are multiples of, if they could be counts of events."""
    unit = counting_unit(y)
    if unit is None or y[y > 0].mean() > _MAX_COUNT_MEAN * unit:
        return None
    varies_like_a_count = y.var() > _MIN_VARIANCE_RATIO * unit * y.mean()
    has_plausible_zeros = y.min() == 0 or y.mean() > _MEAN_THAT_SHOWS_ZEROS * unit
    return unit if varies_like_a_count and has_plausible_zeros else None
