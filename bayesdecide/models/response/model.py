"""The built-in model for one table: its family, its basis and its priors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdecide.data.calendar import Calendar
from bayesdecide.data.features import Feature
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model, Run, Samples, Setting, Variables
from bayesdecide.models.checks import overdispersion, tempering, total_log_likelihood
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.families.base import Family, Part, parts_of
from bayesdecide.models.families.quasi import QuasiNormal, QuasiPoisson
from bayesdecide.models.noise.atoms import AtomShape
from bayesdecide.models.noise.dispersion import Dispersion
from bayesdecide.models.noise.residuals import Fitted
from bayesdecide.models.noise.shape import MixtureShape
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.adjustment import Adjustment, learn_adjustment
from bayesdecide.models.response.basis import Basis, learn_basis
from bayesdecide.models.response.coding import Coding, learn_coding
from bayesdecide.models.response.factors import FACTORS_PER_TERM, Catalogue, learn_catalogue
from bayesdecide.models.response.function import Layout, lay_out
from bayesdecide.models.response.predict import TERM_ARRAYS, ResponseReplay
from bayesdecide.models.response.prior.density import log_prior, same_parameters, settings_of
from bayesdecide.models.response.prior.draws import draw_prior
from bayesdecide.models.response.propensity import PropensityFeatures, learn_scores
from bayesdecide.models.response.variables import shown_variables

if TYPE_CHECKING:
    import pymc

_MOST_BYTES = 4e9


@dataclass(frozen=True, eq=False)
class ResponseModel(Model):
    """A Gaussian-process model of how the outcome responds to the features and the action.

    A response's draws are named after it: "mean_coefficient", "mean_term_owner" and so on.
    """

    sampler = "gibbs"

    trial: Trial
    family: Family
    priors: Priors
    coding: Coding
    scores: PropensityFeatures
    basis: Basis
    catalogue: Catalogue
    calendar: Calendar
    adjustment: Adjustment | None
    dispersion: Dispersion | None
    shape: MixtureShape | AtomShape | None

    @classmethod
    def build(
        cls, trial: Trial, family: Family, priors: Priors, dispersion: Dispersion | None = None
    ) -> ResponseModel:
        """Learn the basis from a trial, or refuse a job that would not fit in memory."""
        scores = learn_scores(trial)
        coding = learn_coding(trial)
        calendar = Calendar.of(trial.features, trial.x)
        x = np.column_stack([scores.append_to(trial.x), *calendar.columns(trial.x)])
        basis = learn_basis((*trial.features, *scores.features, *calendar.features), x)
        (actions, functions), columns = coding.codes.shape, int(basis.starts[-1])
        needed = 4 * len(trial.y) * basis.dense + 16 * columns * (
            actions * columns + 1500 * functions
        )
        if needed > _MOST_BYTES:
            raise InputError(
                f"{len(trial.y):,} rows, {actions} actions and {columns:,} basis functions would "
                f"need about {needed / 1e9:.0f} GB, and the limit is {_MOST_BYTES / 1e9:.0f} GB. "
                "Use fewer features, group rare levels or actions, or fit a sample of the rows."
            )
        adjustment = learn_adjustment(trial, dispersion)
        basis = replace(basis, adjustments=tuple(enumerate(adjustment.functions, x.shape[1])))
        x = np.column_stack([x, adjustment.columns(trial.x)])
        return cls(
            trial=trial,
            family=family,
            priors=priors,
            coding=coding,
            scores=scores,
            basis=basis,
            catalogue=learn_catalogue(basis, x[:20] if priors == priors.additive() else x),
            calendar=calendar,
            adjustment=adjustment,
            dispersion=dispersion,
            shape=None if dispersion is None else _learn_shape(trial, family, dispersion),
        )

    @property
    def features(self) -> tuple[Feature, ...]:
        """The trial's features, and then any propensity scores, calendar cycles and adjustments."""
        adjustments = (
            Feature(f"confounding {i + 1}", "number") for i in range(len(self.basis.adjustments))
        )
        return (*self.trial.features, *self.scores.features, *self.calendar.features, *adjustments)

    @cached_property
    def population_weight(self) -> np.ndarray:
        dropout = self.adjustment and self.adjustment.dropout
        return self.trial.weight / (dropout.chance_of(self.trial) if dropout else 1)

    @cached_property
    def parts(self) -> list[Part]:
        """The independent parts of the likelihood."""
        dispersion = self.dispersion
        if dispersion is None or self.adjustment is None:
            return parts_of(self.family, self.trial)
        trial = dispersion.weighted(self.trial)
        if len(dispersion.outliers.rows):
            kept = self.adjustment.balanced(trial)
            trial = replace(trial, y=dispersion.outliers.working_outcomes(trial, self.family, kept))
        (part,) = parts_of(self.family, trial)
        unseen = {"unseen_variance": dispersion.unseen_variance(trial)}
        return [replace(part, known={**part.known, **unseen})]

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        """Each response's prior, as arrays."""
        return {
            name: lay_out(self.priors.of(name), self.basis, self.coding)
            for part in self.parts
            for name in part.likelihood.responses
        }

    def design(self, x: np.ndarray) -> np.ndarray:
        """Return the basis's values for encoded units."""
        adjustments = [] if self.adjustment is None else [self.adjustment.columns(x)]
        columns = [self.scores.append_to(x), *self.calendar.columns(x), *adjustments]
        return self.basis.design(np.column_stack(columns))

    def designs(self) -> list[np.ndarray]:
        """Return the design of each part's rows."""
        design = self.design(self.trial.x)
        return [np.ascontiguousarray(design[:, part.rows]) for part in self.parts]

    def predictor(self, samples: Samples, seed: int = 0) -> ResponseReplay:
        return ResponseReplay(self, samples, seed)

    def averaged(self, samples: Samples) -> Samples | None:
        if not self.family.additive or self.trial.position("cluster") is not None:
            return None
        one = {
            name: own.mean(axis=0, keepdims=True)
            for name, own in samples.items()
            if "_term_" not in name
        }
        for name in (name for name in self.layouts if f"{name}_term_owner" in samples):
            owner, factors, coefficient = (samples[f"{name}_term_{key}"] for key in TERM_ARRAYS)
            used = owner >= 0
            terms = np.column_stack([owner[used], np.sort(factors[used])])
            terms, which = np.unique(terms, axis=0, return_inverse=True)
            merged = (
                terms[:, 0],
                terms[:, 1:],
                np.bincount(which.ravel(), coefficient[used], len(terms)) / len(owner),
            )
            one |= {
                f"{name}_term_{key}": own[None].copy()
                for key, own in zip(TERM_ARRAYS, merged, strict=True)
            }
        return one

    def sample(self, run: Run) -> tuple[Samples, Convergence, list[Diagnostic]]:
        if run.nuts:
            from bayesdecide.models.nuts import sample_nuts

            samples, convergence, notes = sample_nuts(self, run)
        else:
            from bayesdecide.models.response.sampler.sampling import sample_gibbs

            (samples, convergence), notes = sample_gibbs(self, run), []
        if self.family.name in ("binomial", "poisson"):
            notes += overdispersion(self.trial, self.predictor(samples))
        if self.shape is not None:
            fitted = Fitted.of(self.trial, samples, self.predictor)
            rng = np.random.default_rng([run.seed, *b"shape"])
            samples = {**samples, **self.shape.draw(self.trial, fitted, rng)}
        if self.adjustment is not None:
            notes += self.adjustment.diagnostics()
        return samples, convergence, notes

    def total_log_likelihood(self, samples: Samples) -> np.ndarray:
        """Return each draw's weighted sum of the rows' log densities, as they were sampled."""
        predictor = self.predictor(samples)
        if self.family.quasi:
            return predictor.quasi_log_likelihood()
        return total_log_likelihood(self.trial, predictor)

    def settings(self) -> dict[str, Setting]:
        return settings_of(self)

    def changed(self, settings: Mapping[str, float]) -> ResponseModel:
        priors, trial = self.priors, self.trial.tempered(settings.get("likelihood", 1.0))
        for name, value in settings.items():
            function, _, part = name.partition(".")
            if name != "likelihood":
                priors = priors.replace(**{function: {part: value} if part else value})
        return self.with_priors(priors, trial)

    def with_priors(self, priors: Priors, trial: Trial) -> ResponseModel:
        """Return the model with other priors, of these rows perhaps with other weights."""
        if self.priors == self.priors.additive() and priors != priors.additive():
            # Product terms need a catalogue.
            return ResponseModel.build(trial, self.family, priors, self.dispersion)
        return replace(self, priors=priors, trial=trial)

    def log_ratio(self, other: Any, samples: Samples) -> np.ndarray | None:
        if not isinstance(other, ResponseModel) or not same_parameters(self, other):
            return None
        ratio = log_prior(other, samples) - log_prior(self, samples)
        return ratio + tempering(
            self.trial, other.trial, lambda: self.total_log_likelihood(samples)
        )

    def on(self, trial: Trial) -> ResponseModel:
        from bayesdecide.models.response.recognition import response_model

        return response_model(trial, self.family.name, self.priors)

    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        return shown_variables(self, samples)

    def prior_samples(self, count: int, seed: int) -> Samples:
        return draw_prior(self, count, seed)

    def to_pymc(self) -> "pymc.Model":
        from bayesdecide.models.response.prior.pymc_model import to_pymc

        return to_pymc(self)

    def require_consistent(self, samples: Samples) -> None:
        """Check the positions in draws from a file, since compiled code trusts them."""
        rows, form = self.catalogue.row, self.catalogue.form
        sound = form.shape == (len(rows), 5) and 0 <= rows.min() <= rows.max()
        sound &= rows.max() < self.basis.dense + len(self.basis.categories)
        for name, layout in self.layouts.items():
            if f"{name}_term_owner" in samples:
                owner, factors, coefficient = (samples[f"{name}_term_{key}"] for key in TERM_ARRAYS)
                sound &= factors.shape == (*owner.shape, FACTORS_PER_TERM)
                sound &= owner.shape == coefficient.shape
                sound &= len(owner) == len(samples[f"{name}_coefficient"])
                sound &= -1 <= owner.min() <= owner.max() < len(layout.pool)
                sound &= factors.max() < len(rows)
        if not sound:
            raise ValueError("its draws do not match its model")


def _learn_shape(
    trial: Trial, family: Family, dispersion: Dispersion
) -> MixtureShape | AtomShape | None:
    """Return the shape that suits the outcome's values. Successes have theirs from the dispersion."""
    if not isinstance(family, QuasiNormal | QuasiPoisson):
        return None
    is_count = isinstance(family, QuasiPoisson) and family.is_count
    atoms = None if is_count else AtomShape.learn(trial.y)
    return atoms or MixtureShape.learn(trial, family, dispersion)
