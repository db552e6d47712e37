"""The built-in model for one table: its family, its basis and its priors.

The model is data. `recognition.py` chooses it, and `sampling.py` or `models/nuts.py` samples it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdecide.data.calendar import Calendar
from bayesdecide.data.features import Feature
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.models.base import Model, Samples, Setting, Variables
from bayesdecide.models.checks import tempering, total_log_likelihood
from bayesdecide.models.families.base import Family, Part, parts_of
from bayesdecide.models.families.quasi import QuasiNormal, QuasiPoisson
from bayesdecide.models.noise.atoms import AtomShape
from bayesdecide.models.noise.dispersion import Dispersion
from bayesdecide.models.noise.shape import MixtureShape
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.adjustment import Adjustment, learn_adjustment
from bayesdecide.models.response.basis import Basis, learn_basis
from bayesdecide.models.response.coding import Coding, learn_coding
from bayesdecide.models.response.factors import (
    FACTORS_PER_TERM,
    FactorDictionary,
    learn_factor_dictionary,
)
from bayesdecide.models.response.function import Layout, lay_out
from bayesdecide.models.response.predict import ResponsePredictor
from bayesdecide.models.response.prior.density import log_prior, same_parameters, settings_of
from bayesdecide.models.response.prior.draws import draw_prior
from bayesdecide.models.response.propensity import PropensityFeatures, fit_propensity_features
from bayesdecide.models.response.term_draws import TermDraws
from bayesdecide.models.response.variables import shown_variables

if TYPE_CHECKING:
    import pymc

_MOST_BYTES = 4e9  # a larger job is refused, sooner than exhaust the memory
_DRAWS_HELD = 1500  # by each chain, as an allowance in the estimate of memory
_ROWS_IF_ADDITIVE = 20  # without product terms no factor is used, so a token dictionary will do


@dataclass(frozen=True, eq=False)
class ResponseModel(Model):
    """A Gaussian-process model of how the outcome responds to the features and the action.

    A *response* is one of the likelihood's linear predictors, such as its mean. Its draws are named
    after it: "mean_coefficient", "mean_term_owner" and so on. `function.py` has the mathematics.

    Attributes
    ----------
    coding : Coding
        How the action enters a response.
    scores, calendar, adjustment
        Columns derived from the features: propensity scores, the cycles of dates, and terms
        against confounding. A file of format 1 has no adjustment.
    basis, catalogue
        The functions of all those columns, for the smooth part and for the product terms.
    dispersion, shape
        The noise's size and distribution, for a quasi-likelihood family.
    """

    sampler = "gibbs"

    trial: Trial
    family: Family
    priors: Priors
    coding: Coding
    scores: PropensityFeatures
    basis: Basis
    factor_dictionary: FactorDictionary
    calendar: Calendar
    adjustment: Adjustment | None
    dispersion: Dispersion | None
    shape: MixtureShape | AtomShape | None

    @classmethod
    def build(
        cls, trial: Trial, family: Family, priors: Priors, dispersion: Dispersion | None = None
    ) -> ResponseModel:
        """Learn the basis from a trial, or refuse a job that would not fit in memory."""
        scores = fit_propensity_features(trial)
        coding = learn_coding(trial)
        calendar = Calendar.of(trial.features, trial.x)
        x = np.column_stack([scores.append_to(trial.x), *calendar.columns(trial.x)])
        basis = learn_basis((*trial.features, *scores.features, *calendar.features), x)
        _require_room(trial, basis, coding)
        adjustment = learn_adjustment(trial, dispersion)
        basis = replace(basis, adjustments=tuple(enumerate(adjustment.functions, start=x.shape[1])))
        x = np.column_stack([x, adjustment.columns(trial.x)])
        return cls(
            trial=trial,
            family=family,
            priors=priors,
            coding=coding,
            scores=scores,
            basis=basis,
            factor_dictionary=learn_factor_dictionary(
                basis, x[:_ROWS_IF_ADDITIVE] if _is_additive(priors) else x
            ),
            calendar=calendar,
            adjustment=adjustment,
            dispersion=dispersion,
            shape=None if dispersion is None else _learn_shape(trial, family, dispersion),
        )

    @property
    def features(self) -> tuple[Feature, ...]:
        """The trial's features, and then any propensity scores, calendar cycles and adjustments."""
        adjustments = (
            Feature(f"confounding {index + 1}", "number")
            for index in range(len(self.basis.adjustments))
        )
        return (*self.trial.features, *self.scores.features, *self.calendar.features, *adjustments)

    @cached_property
    def population_weight(self) -> np.ndarray:
        if self.adjustment is None or self.adjustment.dropout is None:
            return self.trial.weight
        return self.trial.weight / self.adjustment.dropout.probability_of(self.trial)

    @cached_property
    def parts(self) -> list[Part]:
        """The independent parts of the likelihood."""
        dispersion = self.dispersion
        if dispersion is None or self.adjustment is None:
            return parts_of(self.family, self.trial)
        trial = dispersion.weighted(self.trial)
        if len(dispersion.outliers.rows):
            balanced = self.adjustment.balanced(trial)
            outcomes = dispersion.outliers.working_outcomes(trial, self.family, balanced)
            trial = replace(trial, y=outcomes)
        (part,) = parts_of(self.family, trial)
        known = {**part.known, "unseen_variance": dispersion.unseen_variance(trial)}
        return [replace(part, known=known)]

    @property
    def extra_names(self) -> list[str]:
        """The names of the likelihood's parameters that are not responses, such as a shape."""
        return [extra.name for part in self.parts for extra in part.likelihood.extras]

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
        columns = [self.scores.append_to(x), *self.calendar.columns(x)]
        if self.adjustment is not None:
            columns.append(self.adjustment.columns(x))
        return self.basis.design(np.column_stack(columns))

    def designs(self) -> list[np.ndarray]:
        """Return the design of each part's rows."""
        design = self.design(self.trial.x)
        return [np.ascontiguousarray(design[:, part.rows]) for part in self.parts]

    def predictor(self, samples: Samples, seed: int = 0) -> ResponsePredictor:
        return ResponsePredictor(self, samples, seed)

    def averaged(self, samples: Samples) -> Samples | None:
        if not self.family.additive or self.trial.position("cluster") is not None:
            return None
        mean_draw = {
            name: draws.mean(axis=0, keepdims=True)
            for name, draws in samples.items()
            if "_term_" not in name
        }
        for response in self.layouts:
            terms = TermDraws.of(samples, response)
            if terms is not None:
                mean_draw |= terms.averaged().as_samples(response)
        return mean_draw

    def total_log_likelihood(self, samples: Samples) -> np.ndarray:
        """Return each draw's weighted sum of the rows' log densities, as they were sampled."""
        predictor = self.predictor(samples)
        if self.family.quasi:
            return predictor.quasi_log_likelihood()
        return total_log_likelihood(self.trial, predictor)

    def settings(self) -> dict[str, Setting]:
        return settings_of(self)

    def changed(self, settings: Mapping[str, float]) -> ResponseModel:
        trial = self.trial.tempered(settings.get("likelihood", 1.0))
        priors = self.priors
        for name, value in settings.items():
            if name != "likelihood":
                field, _, inner_field = name.partition(".")
                change = {inner_field: value} if inner_field else value
                priors = priors.replace(**{field: change})
        return self.with_priors(priors, trial)

    def with_priors(self, priors: Priors, trial: Trial) -> ResponseModel:
        """Return the model with other priors, of these rows perhaps with other weights."""
        if _is_additive(self.priors) and not _is_additive(priors):
            # Product terms need a full dictionary of factors.
            return ResponseModel.build(trial, self.family, priors, self.dispersion)
        return replace(self, priors=priors, trial=trial)

    def log_ratio(self, other: Model, samples: Samples) -> np.ndarray | None:
        if not isinstance(other, ResponseModel) or not same_parameters(self, other):
            return None
        log_prior_ratio = log_prior(other, samples) - log_prior(self, samples)
        log_likelihood_ratio = tempering(
            self.trial, other.trial, lambda: self.total_log_likelihood(samples)
        )
        return log_prior_ratio + log_likelihood_ratio

    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        return shown_variables(self, samples)

    def prior_samples(self, count: int, seed: int) -> Samples:
        return draw_prior(self, count, seed)

    def to_pymc(self) -> "pymc.Model":
        from bayesdecide.models.response.prior.pymc_model import to_pymc  # PyMC is slow to import

        return to_pymc(self)

    def require_consistent(self, samples: Samples) -> None:
        """Check the positions in draws from a file, since compiled code trusts them."""
        design_rows = self.factor_dictionary.row
        n_factors = len(design_rows)
        n_design_rows = self.basis.dense + len(self.basis.categories)
        conditions = [
            self.factor_dictionary.form.shape == (n_factors, 5),
            0 <= design_rows.min() <= design_rows.max() < n_design_rows,
        ]
        for response, layout in self.layouts.items():
            terms = TermDraws.of(samples, response)
            if terms is not None:
                conditions += [
                    terms.factors.shape == (*terms.owner.shape, FACTORS_PER_TERM),
                    terms.owner.shape == terms.coefficient.shape,
                    len(terms.owner) == len(samples[f"{response}_coefficient"]),
                    -1 <= terms.owner.min() <= terms.owner.max() < len(layout.pool),
                    terms.factors.max() < n_factors,
                ]
        if not all(conditions):
            raise ValueError("its draws do not match its model")


def _is_additive(priors: Priors) -> bool:
    return priors == priors.additive()


def _require_room(trial: Trial, basis: Basis, coding: Coding) -> None:
    n_rows = len(trial.y)
    n_actions, n_functions = coding.codes.shape
    n_columns = int(basis.starts[-1])
    design_bytes = 4 * n_rows * basis.dense
    # Each of two chains holds a Gram matrix for each action, and its draws, in 8-byte numbers.
    chain_bytes = 8 * n_columns * (n_actions * n_columns + _DRAWS_HELD * n_functions)
    n_bytes = design_bytes + 2 * chain_bytes
    if n_bytes > _MOST_BYTES:
        raise InputError(
            f"{n_rows:,} rows, {n_actions} actions and {n_columns:,} basis functions would "
            f"need about {n_bytes / 1e9:.0f} GB, and the limit is {_MOST_BYTES / 1e9:.0f} GB. "
            "Use fewer features, group rare levels or actions, or fit a sample of the rows."
        )


def _learn_shape(
    trial: Trial, family: Family, dispersion: Dispersion
) -> MixtureShape | AtomShape | None:
    """Return the shape that suits the outcome's values. Successes have theirs from the dispersion."""
    if not isinstance(family, QuasiNormal | QuasiPoisson):
        return None
    is_count = isinstance(family, QuasiPoisson) and family.is_count
    atoms = None if is_count else AtomShape.learn(trial.y)
    return atoms or MixtureShape.learn(trial, family, dispersion)
