"""Each action's residuals as the shape of its noise.

A unit with mean m has the outcome

    m + scale(x) * e        under the quasi-normal family, with e from a mixture of normals;
    m * r                   for amounts, with r from a mixture of gammas;
    a count of mean m * r   from a mixture of negative binomials.

Where many outcomes are exactly zero, a unit has any other with probability p(x), and m / p(x) takes the
place of m. In every draw e averages zero and r one, so the shape never moves the mean. Where the
dispersion is steep, an action's units fall into a quiet *band* and a noisy one, each with its mixture,
so a tail stays in the segment that shows it.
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
from bayesdecide.models.noise.dispersion import MAX_STEPWISE_ROWS, Dispersion
from bayesdecide.models.noise.residuals import Fitted
from bayesdecide.models.noise.stepwise import Stepwise, fit_stepwise
from bayesdecide.regression.glm import Regression

MANY_ZEROS = (
    0.02  # the share from which exact zeros are too many for a continuous outcome to ignore
)
# The keys in the samples of the fields of `Components`, as (draw, group, band, component) arrays.
_MIXTURE_KEYS = ("noise_chance", "noise_mean", "noise_spread")
_MAX_BOOTSTRAPS = 200  # draws share them, since each costs a fit
_MIN_ROWS = 30  # a band with fewer takes its shape from its action, and an action from all
_BORROWED_ROWS = (
    5  # a borrowed shape is as uncertain as the borrower's rows and this many more allow
)
_CENTRING_ROWS = 500  # a sample that gives the mean of each of the pattern's columns
_MIN_LOG_VARIANCE = -7.0  # keeps standardised residuals finite where there is next to no noise
_NOISY_BAND = 0.1  # the log of the relative dispersion above which a unit is in the noisy band

# From (draw, unit) means, the encoded units and their group, to the outcome's distribution.
type ShapePredictor = Callable[[np.ndarray, np.ndarray, int], Distribution]


@dataclass(frozen=True, eq=False)
class MixtureShape:
    """The part of the shape that is settled before sampling.

    `occurrence` is the log odds of an outcome other than zero, or None if zeros are not modelled apart.
    """

    family: QuasiNormal | QuasiPoisson
    dispersion: Dispersion
    occurrence: Stepwise | None

    @classmethod
    def learn(
        cls, trial: Trial, family: QuasiNormal | QuasiPoisson, dispersion: Dispersion
    ) -> MixtureShape:
        """Find how the probability of a zero depends on the features, if the mixture cannot give zeros."""
        zero_share = np.mean(trial.y == 0)
        if isinstance(family, QuasiNormal):
            models_zeros = zero_share >= MANY_ZEROS
        else:
            models_zeros = zero_share > 0 and not family.is_count
        return cls(family, dispersion, occurrence=_fit_occurrence(trial) if models_zeros else None)

    def draw(self, trial: Trial, fitted: Fitted, rng: np.random.Generator) -> Samples:
        """Return a draw of the shape for each draw of the mean."""
        n_groups, n_draws = fitted.levels.shape
        n_bootstraps = min(n_draws, _MAX_BOOTSTRAPS)
        arrays = np.zeros(
            (len(_MIXTURE_KEYS), n_draws, n_groups, self._n_bands, components.MAX_COMPONENTS)
        )
        for (group, band), bins in self._binned_residuals(trial, fitted.means).items():
            mixture = components.fit_mixture(self._kind, bins)
            bootstraps = components.bootstrap(self._kind, bins, mixture, rng, count=n_bootstraps)
            matched = self._matched(bootstraps, fitted.levels[group])
            arrays[:, :, group, band, : len(mixture.probability)] = matched
        samples = dict(zip(_MIXTURE_KEYS, arrays, strict=True))
        if self.occurrence is not None:
            samples["noise_occurrence"] = self.occurrence.draw(rng, n_draws)
        if self.has_scale:
            samples["noise_scale"] = self._draw_pattern(trial, rng, n_draws)
        return samples

    def predictor(self, samples: Samples) -> ShapePredictor | None:
        """Return what turns means into distributions, or None for draws that have no shape."""
        if _MIXTURE_KEYS[0] not in samples:
            return None
        return _MixturePredictor(self, samples)

    @cached_property
    def _kind(self) -> Kind:
        if isinstance(self.family, QuasiNormal):
            return components.NormalKind()
        return components.CountKind() if self.family.is_count else components.GammaKind()

    @property
    def has_scale(self) -> bool:
        """Whether the dispersion's pattern scales the noise. Beside zeros, it says little of the rest."""
        return self.family.additive and self.occurrence is None

    @property
    def _n_bands(self) -> int:
        return 2 if self.dispersion.is_steep else 1

    def band_of(self, x: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        """Return 1 for each noisy unit, and 0 for each quiet one."""
        is_noisy = np.log(self.dispersion.relative(x, group)) > _NOISY_BAND
        return is_noisy.astype(int)

    def scale_of(self, log_variance: np.ndarray) -> np.ndarray:
        """Return the scale of additive noise, in the outcome's units, from its relative log variance."""
        return self.family.spread * np.exp(np.maximum(log_variance, _MIN_LOG_VARIANCE) / 2)

    def _binned_residuals(self, trial: Trial, means: np.ndarray) -> dict[tuple[int, int], Bins]:
        """Return the standardised residuals of each group and band."""
        group, n_groups = groups_of(trial)
        usable = np.ones(len(group), bool)
        if self.occurrence is not None:
            usable = trial.y != 0
            means = means / expit(self.occurrence.predict(trial.x, group))
        values, weight, exposure = self._standardised(trial, means)
        band = self.band_of(trial.x, group)

        binned = {}
        for group_index, band_index in np.ndindex(n_groups, self._n_bands):
            in_group = usable & (group == group_index)
            rows = in_group & (band == band_index)
            if rows.sum() < _MIN_ROWS:
                rows = in_group
            if rows.sum() < _MIN_ROWS:
                rows = usable
            bins = components.binned(
                values[rows], weight[rows], None if exposure is None else exposure[rows]
            )
            discount = min(1, (in_group.sum() + _BORROWED_ROWS) / rows.sum())
            binned[group_index, band_index] = bins._replace(rows=bins.rows * discount)
        return binned

    def _standardised(
        self, trial: Trial, means: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return each row's value as the mixture sees it, its weight, and its exposure if it is a count.

        Weighting by the scale keeps rows with a tiny one, whose ratios are wild, from setting the shape.
        """
        if isinstance(self.family, QuasiNormal):
            log_variance = np.zeros(len(means))
            if self.has_scale:
                group, _ = groups_of(trial)
                log_variance = self.dispersion.pattern.predict(trial.x, group)
            scale = self.scale_of(log_variance)
            return (trial.y - means) / scale, trial.weight * scale, None
        if self.family.is_count:
            unit = self.family.unit
            return np.round(trial.y / unit), trial.weight, means / unit + 1e-9
        return trial.y / means, trial.weight * means, None

    def _matched(self, bootstraps: Components, level: np.ndarray) -> Components:
        """Give draws with a high mean the mixtures with a high one, and then standardise those.

        A mean is often uncertain because a tail is. Unmatched, that doubt would shift the bulk too.
        """
        overall_mean = (bootstraps.probability * bootstraps.mean).sum(axis=1, keepdims=True)
        if self.family.additive:
            standardised = bootstraps._replace(mean=bootstraps.mean - overall_mean)
        else:
            standardised = bootstraps._replace(mean=bootstraps.mean / overall_mean)
        draw_rank = level.argsort(kind="stable").argsort()
        bootstrap_rank = draw_rank * len(overall_mean) // len(level)
        return standardised.select(overall_mean[:, 0].argsort(kind="stable")[bootstrap_rank])

    def _draw_pattern(self, trial: Trial, rng: np.random.Generator, n_draws: int) -> np.ndarray:
        """Draw the coefficients of the dispersion's pattern, with each group's mean held fixed.

        The bootstrap already holds the doubt about each group's overall size.
        """
        pattern = self.dispersion.pattern
        draws = pattern.draw(rng, n_draws)
        x = trial.sample(_CENTRING_ROWS).x
        column_means = np.array(
            [pattern.matrix(x, group).mean(axis=0) for group in range(pattern.groups)]
        )
        draws[:, : pattern.groups] -= (draws - pattern.coefficients) @ column_means.T
        return draws


class _MixturePredictor:
    """Turns means into distributions under some draws of a shape, and keeps its tables of quantiles."""

    def __init__(self, shape: MixtureShape, samples: Samples) -> None:
        self._shape = shape
        self._samples = samples
        self._quantiles: dict[tuple[int, int], Quantiles] = {}

    def __call__(self, mean: np.ndarray, x: np.ndarray, group: int) -> Distribution:
        occurrence = self._shape.occurrence
        if occurrence is None:
            return self._mixture(mean, x, group)
        log_odds = self._samples["noise_occurrence"] @ occurrence.matrix(x, group).T
        p_nonzero = expit(log_odds).clip(1e-12)
        return Mixture(p_nonzero, 0.0, self._mixture(mean / p_nonzero, x, group))

    def _mixture(self, mean: np.ndarray, x: np.ndarray, group: int) -> Distribution:
        shape = self._shape
        family = shape.family
        band = shape.band_of(x, group) if shape.dispersion.is_steep else np.zeros(1, int)
        by_band = _trimmed(Components(*(self._samples[key][:, group] for key in _MIXTURE_KEYS)))
        # These are (component, draw, unit).
        probabilities, centres, spreads = (np.moveaxis(array[:, band], 2, 0) for array in by_band)
        centres_and_spreads = zip(centres, spreads, strict=True)
        noise_quantile = partial(self._noise_quantile, by_band, group, band)

        if isinstance(family, QuasiNormal):
            scale = self._scale(x, group)
            normals = [
                Normal(mean + scale * centre, scale * sd) for centre, sd in centres_and_spreads
            ]
            return FiniteMixture(probabilities, normals, lambda z: mean + scale * noise_quantile(z))
        if family.is_count:
            counts = [
                Count(mean * centre, excess, family.unit) for centre, excess in centres_and_spreads
            ]
            return FiniteMixture(
                probabilities, counts, partial(quantile_of_counts, probabilities, counts)
            )
        gammas = [Gamma(mean * centre, 1 / spread) for centre, spread in centres_and_spreads]
        return FiniteMixture(probabilities, gammas, lambda z: mean * noise_quantile(z))

    def _scale(self, x: np.ndarray, group: int) -> np.ndarray:
        """Return the (draw, unit) scale of additive noise."""
        shape = self._shape
        if not shape.has_scale:
            return np.full((1, 1), shape.family.spread)
        columns = shape.dispersion.pattern.matrix(x, group)
        return shape.scale_of(self._samples["noise_scale"] @ columns.T)

    def _noise_quantile(
        self, by_band: Components, group: int, band: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        """Return the quantiles of e or r, at the probabilities of standard normal values `z`."""
        quantiles = []
        for index in range(by_band.probability.shape[1]):
            if (group, index) not in self._quantiles:
                self._quantiles[group, index] = self._tabulate(by_band.select(np.s_[:, index]))
            quantiles.append(self._quantiles[group, index](z))
        return np.where(band, quantiles[-1], quantiles[0])

    def _tabulate(self, mixture: Components) -> Quantiles:
        centres_and_spreads = zip(mixture.mean.T[:, None], mixture.spread.T[:, None], strict=True)
        parts: list[Distribution]
        if self._shape.family.additive:
            parts = [Normal(centre, sd) for centre, sd in centres_and_spreads]
        else:
            parts = [Gamma(centre, 1 / spread) for centre, spread in centres_and_spreads]
        return Quantiles(mixture.probability, parts)


def _fit_occurrence(trial: Trial) -> Stepwise:
    """Fit a stepwise logistic regression for whether the outcome is other than zero."""
    sample = trial.sample(MAX_STEPWISE_ROWS)
    group, n_groups = groups_of(sample)
    is_nonzero = (sample.y != 0).astype(float)

    def build_regression(matrix: np.ndarray, _: np.ndarray) -> Regression:
        return Regression(Bernoulli(centre=0.0), matrix, is_nonzero, sample.weight, {})

    return fit_stepwise(
        trial.features, sample.x, group, n_groups, build_regression=build_regression
    )


def _trimmed(padded: Components) -> Components:
    """Drop components that no band has. One that a band lacks copies its first, with next to no weight."""
    n_components = np.count_nonzero(padded.probability[0].any(axis=0))
    probability, mean, spread = (array[..., :n_components] for array in padded)
    return Components(
        probability=np.maximum(probability, 1e-300),
        mean=np.where(probability > 0, mean, mean[..., :1]),
        spread=np.where(probability > 0, spread, spread[..., :1]),
    )
