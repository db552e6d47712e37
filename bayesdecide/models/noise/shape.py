"""Each action's own residuals as the shape of its noise.

A unit with mean m has the outcome

    m + scale(x) * e        under the quasi-normal family, with e from a mixture of normals;
    0, or m / p(x) * r      for amounts, with p(x) the chance of any and r from a mixture of gammas;
    a count of mean m * r   from a mixture of negative binomials.

In every draw e averages zero and r one, so the shape never moves the mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from bayesdecide.core.distributions import Count, Distribution, Gamma, Mixture, Normal
from bayesdecide.core.distributions.counts import quantile_of_counts
from bayesdecide.core.distributions.mixtures import FiniteMixture, Quantiles
from bayesdecide.core.trial import Trial
from bayesdecide.models.base import Replay, Samples
from bayesdecide.models.families.base import groups_of
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.models.families.quasi import QuasiNormal, QuasiPoisson
from bayesdecide.models.noise import components
from bayesdecide.models.noise.components import Bins, Components, Kind
from bayesdecide.models.noise.dispersion import MOST_ROWS, Dispersion
from bayesdecide.models.noise.residuals import fitted_means
from bayesdecide.models.noise.stepwise import Stepwise, fit_stepwise
from bayesdecide.models.regression import Regression

MIXTURE_ARRAYS = ("noise_chance", "noise_mean", "noise_spread")
PATTERN_ARRAY = "noise_pattern"
_RESIDUAL_DRAWS = 12
_BOOTSTRAPS = 200  # draws share them
_FEWEST_ROWS = 30  # an action with fewer takes its shape from all actions
_ROWS_PER_LEVEL = 200  # rows on which each draw's level is measured
_LEAST_LOG_VARIANCE = -7.0

ReplayOf = Callable[[Samples], Replay]


@dataclass(frozen=True, eq=False)
class Shape:
    """The part of the noise that is settled before sampling.

    `pattern` is the log variance under the quasi-normal family, and the log odds of any amount for
    amounts with zeros. Otherwise it is None.
    """

    family: QuasiNormal | QuasiPoisson
    pattern: Stepwise | None

    @classmethod
    def learn(
        cls, trial: Trial, family: QuasiNormal | QuasiPoisson, dispersion: Dispersion
    ) -> "Shape":
        """Find how the noise depends on the features."""
        if isinstance(family, QuasiNormal):
            return cls(family, dispersion.pattern)
        if family.is_count or trial.y.min() > 0:
            return cls(family, None)
        sample = trial.sample(MOST_ROWS)

        def problem(matrix: np.ndarray, _: np.ndarray) -> Regression:
            return Regression(
                Bernoulli(centre=0.0), matrix, 1.0 * (sample.y > 0), sample.weight, {}
            )

        return cls(family, fit_stepwise(trial.features, sample.x, *groups_of(sample), problem))

    @cached_property
    def kind(self) -> Kind:
        """The kind of the mixture's components."""
        if isinstance(self.family, QuasiNormal):
            return components.NormalKind()
        return components.CountKind() if self.family.is_count else components.GammaKind()

    def binned(self, trial: Trial, means: np.ndarray) -> list[Bins]:
        """Return each group's standardised residuals from fitted means."""
        group, groups = groups_of(trial)
        linear = None if self.pattern is None else self.pattern.predict(trial.x, group)
        used = np.ones(len(group), bool)
        exposure = None
        if isinstance(self.family, QuasiNormal):
            assert linear is not None
            scale = self._scale(linear)
            values = (trial.y - means) / scale
        elif self.family.is_count:
            scale = np.ones(len(group))
            values = np.round(trial.y / self.family.unit)
            exposure = means / self.family.unit + 1e-9
        else:
            scale = means if linear is None else means / expit(linear)
            values = trial.y / scale
            used = trial.y > 0
        # Weighing by the scale keeps rows with a tiny one, whose ratios are wild, from setting the shape.
        weight = trial.weight * scale
        found = []
        for own in (used & (group == index) for index in range(groups)):
            rows = own if own.sum() >= _FEWEST_ROWS else used
            bins = components.binned(
                values[rows], weight[rows], None if exposure is None else exposure[rows]
            )
            found.append(bins._replace(rows=bins.rows * min(1, (own.sum() + 5) / rows.sum())))
        return found

    def draw(self, trial: Trial, samples: Samples, replay_of: ReplayOf, seed: int) -> Samples:
        """Return a draw of the shape for each draw of the mean."""
        rng = np.random.default_rng([seed, *b"shape"])
        count = len(next(iter(samples.values())))
        # Single draws' residuals are not shrunk by overfitting, and no one draw sets them all.
        levels = _levels(trial, replay_of(samples))
        # Those with typical levels serve, since a draw's error in a level is no part of the noise.
        chosen = (
            np.abs(levels - np.median(levels, axis=1, keepdims=True))
            .max(axis=0)
            .argsort(kind="stable")[:_RESIDUAL_DRAWS]
        )
        singles = [replay_of({k: v[[draw]] for k, v in samples.items()}) for draw in chosen]
        by_group = self.binned(trial, fitted_means(trial, singles))
        arrays = np.zeros((len(MIXTURE_ARRAYS), count, len(by_group), components.MOST_COMPONENTS))
        for group, (bins, level) in enumerate(zip(by_group, levels, strict=True)):
            fitted = components.fit_mixture(self.kind, bins)
            drawn = components.bootstrap(self.kind, bins, fitted, rng, min(count, _BOOTSTRAPS))
            arrays[:, :, group, : len(fitted.chance)] = self._matched(drawn, level)
        found = dict(zip(MIXTURE_ARRAYS, arrays, strict=True))
        if self.pattern is not None:
            found[PATTERN_ARRAY] = self._pattern_draws(trial, self.pattern, rng, count)
        return found

    def replay(self, samples: Samples) -> "ShapeReplay":
        """Return what turns means into distributions."""
        return ShapeReplay(self, samples)

    def _scale(self, log_variance: np.ndarray) -> np.ndarray:
        return self.family.spread * np.exp(np.maximum(log_variance, _LEAST_LOG_VARIANCE) / 2)

    def _matched(self, drawn: Components, level: np.ndarray) -> Components:
        """Give draws with a high mean the mixtures with a high one, and then standardise those.

        A mean is often uncertain because a tail is. Unmatched, that doubt would shift the bulk too.
        """
        centre = (drawn.chance * drawn.mean).sum(axis=1, keepdims=True)
        rank = level.argsort(kind="stable").argsort() * len(centre) // len(level)
        mean = drawn.mean - centre if isinstance(self.family, QuasiNormal) else drawn.mean / centre
        chosen = centre[:, 0].argsort(kind="stable")[rank]
        return Components(drawn.chance[chosen], mean[chosen], drawn.spread[chosen])

    def _pattern_draws(
        self, trial: Trial, pattern: Stepwise, rng: np.random.Generator, count: int
    ) -> np.ndarray:
        drawn = pattern.draw(rng, count)
        if isinstance(self.family, QuasiNormal):
            # The bootstrap already holds the doubt about each action's overall size.
            x = trial.sample(_ROWS_PER_LEVEL).x
            centres = np.array([pattern.matrix(x, g).mean(axis=0) for g in range(pattern.groups)])
            drawn[:, : pattern.groups] -= (drawn - pattern.coefficients) @ centres.T
        return drawn


class ShapeReplay:
    """Evaluates draws of a shape."""

    def __init__(self, shape: Shape, samples: Samples) -> None:
        self._shape = shape
        self._samples = samples
        self._quantiles: dict[int, Quantiles] = {}

    def __call__(self, mean: np.ndarray, x: np.ndarray, group: int) -> Distribution:
        """Return the distribution of encoded units with these (draw, unit) means."""
        family, pattern = self._shape.family, self._shape.pattern
        linear = (
            None if pattern is None else self._samples[PATTERN_ARRAY] @ pattern.matrix(x, group).T
        )
        if isinstance(family, QuasiNormal):
            assert linear is not None
            return self._additive(mean, self._shape._scale(linear), group)
        if family.is_count:
            return self._counts(mean, family.unit, group)
        if linear is None:
            return self._amounts(mean, group)
        chance = expit(linear).clip(1e-12)
        return Mixture(chance, 0.0, self._amounts(mean / chance, group))

    def _additive(self, mean: np.ndarray, scale: np.ndarray, group: int) -> Distribution:
        chances, pairs = self._mixture(group)
        standard = Quantiles(chances, [Normal(offset.T, spread.T) for offset, spread in pairs])
        quantiles = self._quantiles.setdefault(group, standard)
        parts = [Normal(mean + scale * offset, scale * spread) for offset, spread in pairs]
        if len(parts) == 1:
            return parts[0]
        return FiniteMixture(chances, parts, lambda score: mean + scale * quantiles(score))

    def _amounts(self, mean: np.ndarray, group: int) -> Distribution:
        chances, pairs = self._mixture(group)
        standard = Quantiles(chances, [Gamma(ratio.T, 1 / spread.T) for ratio, spread in pairs])
        quantiles = self._quantiles.setdefault(group, standard)
        parts = [Gamma(mean * ratio, 1 / spread) for ratio, spread in pairs]
        return FiniteMixture(chances, parts, lambda score: mean * quantiles(score))

    def _counts(self, mean: np.ndarray, unit: float, group: int) -> Distribution:
        chances, pairs = self._mixture(group)
        parts = [Count(mean * ratio, excess, unit) for ratio, excess in pairs]
        if len(parts) == 1:
            return parts[0]
        return FiniteMixture(
            chances, parts, lambda score: quantile_of_counts(chances, parts, score)
        )

    def _mixture(self, group: int) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        """Return the (draw, component) chances, and each component's (draw, 1) mean and spread."""
        chance, mean, spread = (self._samples[name][:, group] for name in MIXTURE_ARRAYS)
        used = np.flatnonzero(chance[0])
        return chance[:, used], [(mean[:, [index]], spread[:, [index]]) for index in used]


def _levels(trial: Trial, replay: Replay) -> np.ndarray:
    """Return the (group, draw) mean outcome over some of the rows."""
    response = replay(trial.sample(_ROWS_PER_LEVEL).x)
    actions = [float(np.median(trial.dose))] if trial.roles.continuous else trial.actions
    return np.array([response(action).mean.mean(axis=1) for action in actions])
