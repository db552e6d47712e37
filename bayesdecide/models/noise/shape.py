"""Each action's own residuals as the shape of its noise.

A unit with mean m has the outcome

    m + scale(x) * e        under the quasi-normal family, with e from a mixture of normals;
    m * r                   for amounts, with r from a mixture of gammas;
    a count of mean m * r   from a mixture of negative binomials.

Where many outcomes are exactly zero, a unit has any other with a chance p(x), and m / p(x) takes the
place of m. In every draw e averages zero and r one, so the shape never moves the mean. Where the dispersion
is steep, an action's noisy units have a mixture of their own, so a tail stays in the segment that shows it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit

from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Count, Distribution, Gamma, Mixture, Normal
from bayesdecide.distributions.counts import quantile_of_counts
from bayesdecide.distributions.mixtures import FiniteMixture, Quantiles
from bayesdecide.models.base import Samples
from bayesdecide.models.families.base import groups_of
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.models.families.quasi import QuasiNormal, QuasiPoisson
from bayesdecide.models.noise import components
from bayesdecide.models.noise.components import Bins, Components, Kind
from bayesdecide.models.noise.dispersion import MOST_ROWS, Dispersion
from bayesdecide.models.noise.residuals import Fitted
from bayesdecide.models.noise.stepwise import Stepwise, fit_stepwise
from bayesdecide.regression.glm import Regression

MANY_ZEROS = 0.02
_MIXTURE_ARRAYS = ("noise_chance", "noise_mean", "noise_spread")  # (draw, group, band, component)
_BOOTSTRAPS = 200  # draws share them
_FEWEST_ROWS = 30  # a band with fewer takes its shape from its action, and an action from all
_CENTRING_ROWS = 500
_LEAST_LOG_VARIANCE = -7.0
_NOISY = 0.1  # the log of the relative dispersion above which a unit is in the noisy band

ShapeReplay = Callable[[np.ndarray, np.ndarray, int], Distribution]  # of means, units and a group


@dataclass(frozen=True, eq=False)
class MixtureShape:
    """What is settled before sampling. `occurrence` is the log odds of an outcome other than zero."""

    family: QuasiNormal | QuasiPoisson
    dispersion: Dispersion
    occurrence: Stepwise | None

    @classmethod
    def learn(
        cls, trial: Trial, family: QuasiNormal | QuasiPoisson, dispersion: Dispersion
    ) -> MixtureShape:
        """Find how the chance of a zero depends on the features, if zeros need a chance of their own."""
        zeros = np.mean(trial.y == 0)
        needed = (
            zeros >= MANY_ZEROS
            if isinstance(family, QuasiNormal)
            else zeros and not family.is_count
        )
        if not needed:
            return cls(family, dispersion, occurrence=None)
        sample = trial.sample(MOST_ROWS)

        def problem(matrix: np.ndarray, _: np.ndarray) -> Regression:
            return Regression(
                Bernoulli(centre=0.0), matrix, 1.0 * (sample.y != 0), sample.weight, {}
            )

        occurrence = fit_stepwise(trial.features, sample.x, *groups_of(sample), problem)
        return cls(family, dispersion, occurrence)

    def draw(self, trial: Trial, fitted: Fitted, rng: np.random.Generator) -> Samples:
        """Return a draw of the shape for each draw of the mean."""
        groups, count = fitted.levels.shape
        bands = 1 + self.dispersion.is_steep
        arrays = np.zeros((len(_MIXTURE_ARRAYS), count, groups, bands, components.MOST_COMPONENTS))
        for (group, band), bins in self._binned(trial, fitted.means).items():
            mixture = components.fit_mixture(self._kind, bins)
            drawn = components.bootstrap(self._kind, bins, mixture, rng, min(count, _BOOTSTRAPS))
            matched = self._matched(drawn, fitted.levels[group])
            arrays[:, :, group, band, : len(mixture.chance)] = matched
        found = dict(zip(_MIXTURE_ARRAYS, arrays, strict=True))
        if self.occurrence is not None:
            found["noise_occurrence"] = self.occurrence.draw(rng, count)
        if self._has_scale:
            found["noise_scale"] = self._scale_draws(trial, rng, count)
        return found

    def predictor(self, samples: Samples) -> ShapeReplay | None:
        """Return what turns means into distributions, or None for draws that have no shape."""
        if _MIXTURE_ARRAYS[0] not in samples:
            return None
        return partial(self._distribution, samples, {})

    @cached_property
    def _kind(self) -> Kind:
        if isinstance(self.family, QuasiNormal):
            return components.NormalKind()
        return components.CountKind() if self.family.is_count else components.GammaKind()

    @property
    def _has_scale(self) -> bool:
        """Beside a chance of zero, the dispersion says little about the other outcomes' scale."""
        return self.family.additive and self.occurrence is None

    def _band(self, x: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        return 1 * (np.log(self.dispersion.relative(x, group)) > _NOISY)

    def _scale(self, log_variance: np.ndarray) -> np.ndarray:
        return self.family.spread * np.exp(np.maximum(log_variance, _LEAST_LOG_VARIANCE) / 2)

    def _binned(self, trial: Trial, means: np.ndarray) -> dict[tuple[int, int], Bins]:
        """Return the standardised residuals of each group and band."""
        group, groups = groups_of(trial)
        used = np.ones(len(group), bool)
        if self.occurrence is not None:
            used = trial.y != 0
            means = means / expit(self.occurrence.predict(trial.x, group))
        exposure = None
        if isinstance(self.family, QuasiNormal):
            scale = self._scale(self._has_scale * self.dispersion.pattern.predict(trial.x, group))
            values = (trial.y - means) / scale
        elif self.family.is_count:
            scale = np.ones(len(group))
            values = np.round(trial.y / self.family.unit)
            exposure = means / self.family.unit + 1e-9
        else:
            scale = means
            values = trial.y / means
        # Weighing by the scale keeps rows with a tiny one, whose ratios are wild, from setting the shape.
        weight = trial.weight * scale
        band = self._band(trial.x, group)
        found = {}
        for key in np.ndindex(groups, 1 + self.dispersion.is_steep):
            of_action = used & (group == key[0])
            of_band = of_action & (band == key[1])
            rows = next((each for each in (of_band, of_action) if each.sum() >= _FEWEST_ROWS), used)
            bins = components.binned(
                values[rows], weight[rows], None if exposure is None else exposure[rows]
            )
            # A borrowed shape is about as uncertain as the rows that borrow it.
            found[key] = bins._replace(rows=bins.rows * min(1, (of_action.sum() + 5) / rows.sum()))
        return found

    def _matched(self, drawn: Components, level: np.ndarray) -> Components:
        """Give draws with a high mean the mixtures with a high one, and then standardise those.

        A mean is often uncertain because a tail is. Unmatched, that doubt would shift the bulk too.
        """
        centre = (drawn.chance * drawn.mean).sum(axis=1, keepdims=True)
        rank = level.argsort(kind="stable").argsort() * len(centre) // len(level)
        mean = drawn.mean - centre if self.family.additive else drawn.mean / centre
        chosen = centre[:, 0].argsort(kind="stable")[rank]
        return Components(drawn.chance[chosen], mean[chosen], drawn.spread[chosen])

    def _scale_draws(self, trial: Trial, rng: np.random.Generator, count: int) -> np.ndarray:
        pattern = self.dispersion.pattern
        drawn = pattern.draw(rng, count)
        # The bootstrap already holds the doubt about each action's overall size.
        x = trial.sample(_CENTRING_ROWS).x
        centres = np.array([pattern.matrix(x, g).mean(axis=0) for g in range(pattern.groups)])
        drawn[:, : pattern.groups] -= (drawn - pattern.coefficients) @ centres.T
        return drawn

    def _distribution(
        self,
        samples: Samples,
        tables: dict[tuple[int, int], Quantiles],
        mean: np.ndarray,
        x: np.ndarray,
        group: int,
    ) -> Distribution:
        """Return the distribution of units with these (draw, unit) means. `tables` keeps the quantiles."""
        chance = None
        if self.occurrence is not None:
            log_odds = samples["noise_occurrence"] @ self.occurrence.matrix(x, group).T
            chance = expit(log_odds).clip(1e-12)
            mean = mean / chance
        band = self._band(x, group) if self.dispersion.is_steep else np.zeros(1, int)
        by_band = _used(Components(*(samples[name][:, group] for name in _MIXTURE_ARRAYS)))
        chances, centres, spreads = (np.moveaxis(each[:, band], 2, 0) for each in by_band)

        def standard(score: np.ndarray) -> np.ndarray:
            found = []
            for index in range(by_band.chance.shape[1]):
                mixture = Components(*(each[:, index] for each in by_band))
                found.append(tables.setdefault((group, index), self._quantiles(mixture))(score))
            return np.where(band, found[-1], found[0])

        parts: list[Distribution]
        if isinstance(self.family, QuasiNormal):
            scale = np.full((1, 1), self.family.spread)
            if self._has_scale:
                scale = self._scale(
                    samples["noise_scale"] @ self.dispersion.pattern.matrix(x, group).T
                )
            parts = [
                Normal(mean + scale * c, scale * s) for c, s in zip(centres, spreads, strict=True)
            ]
            outcome = FiniteMixture(chances, parts, lambda score: mean + scale * standard(score))
        elif self.family.is_count:
            unit = self.family.unit
            counts = [Count(mean * c, s, unit) for c, s in zip(centres, spreads, strict=True)]
            outcome = FiniteMixture(chances, counts, partial(quantile_of_counts, chances, counts))
        else:
            parts = [Gamma(mean * c, 1 / s) for c, s in zip(centres, spreads, strict=True)]
            outcome = FiniteMixture(chances, parts, lambda score: mean * standard(score))
        return outcome if chance is None else Mixture(chance, 0.0, outcome)

    def _quantiles(self, mixture: Components) -> Quantiles:
        pairs = zip(mixture.mean.T[:, None], mixture.spread.T[:, None], strict=True)
        parts = [Normal(c, s) if self.family.additive else Gamma(c, 1 / s) for c, s in pairs]
        return Quantiles(mixture.chance, parts)


def _used(padded: Components) -> Components:
    """Drop components that no band has. One that a band lacks copies its first, with next to no chance."""
    count = np.count_nonzero(padded.chance[0].any(axis=0))
    chance, mean, spread = (each[..., :count] for each in padded)
    return Components(
        chance=np.maximum(chance, 1e-300),
        mean=np.where(chance > 0, mean, mean[..., :1]),
        spread=np.where(chance > 0, spread, spread[..., :1]),
    )
