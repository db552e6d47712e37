"""The built-in model for one table: its family, basis and priors, and how draws become forecasts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesdecide.core.distributions import Distribution
from bayesdecide.core.errors import InputError
from bayesdecide.core.features import Feature
from bayesdecide.core.trial import Trial
from bayesdecide.models.basis import Basis, learn_basis
from bayesdecide.models.coding import code_actions
from bayesdecide.models.factors import FACTORS_PER_TERM, Catalogue, learn_catalogue
from bayesdecide.models.families.base import Family, Part
from bayesdecide.models.priors import Priors
from bayesdecide.models.propensity import propensity_scores
from bayesdecide.models.regressors import Regressors
from bayesdecide.models.response import Layout, lay_out

if TYPE_CHECKING:
    import pymc

# Draws by name, with the draws on the first axis. A response's arrays are named after it:
# "mean_coefficient", "mean_term_owner" and so on.
Samples = Mapping[str, np.ndarray]

_MOST_BYTES = 4e9


@dataclass(frozen=True, eq=False)
class ResponseModel:
    """A Gaussian-process model of how the outcome responds to the features and the action."""

    trial: Trial
    family: Family
    priors: Priors
    propensity: np.ndarray
    basis: Basis
    catalogue: Catalogue

    @classmethod
    def build(cls, trial: Trial, family: Family, priors: Priors) -> "ResponseModel":
        """Learn the basis from a trial, or refuse a job that would not fit in memory."""
        regressors = Regressors(trial)
        propensity = propensity_scores(trial, regressors)
        x = _with_scores(trial.x, regressors, propensity)
        basis = learn_basis(_with_score_names(trial, propensity), x)
        actions, columns = len(trial.actions), int(basis.starts[-1])
        needed = 4 * len(trial.y) * basis.dense + 8 * actions * columns * (2 * columns + 1000)
        if needed > _MOST_BYTES:
            raise InputError(
                f"{len(trial.y):,} rows, {actions} actions and {columns:,} basis functions would "
                f"need about {needed / 1e9:.0f} GB, and the limit is {_MOST_BYTES / 1e9:.0f} GB. "
                "Use fewer features, group rare levels or actions, or fit a sample of the rows."
            )
        return cls(trial, family, priors, propensity, basis, learn_catalogue(basis, x))

    @property
    def features(self) -> tuple[Feature, ...]:
        """The trial's features, and then any propensity scores."""
        return _with_score_names(self.trial, self.propensity)

    @cached_property
    def regressors(self) -> Regressors:
        """The plain columns that the propensity scores weigh."""
        return Regressors(self.trial)

    def design(self, x: np.ndarray) -> np.ndarray:
        """Return the basis's values for encoded units."""
        return self.basis.design(_with_scores(x, self.regressors, self.propensity))

    def designs(self) -> list[np.ndarray]:
        """Return the design of each part's rows."""
        design = self.design(self.trial.x)
        return [np.ascontiguousarray(design[:, part.rows]) for part in self.parts]

    @cached_property
    def parts(self) -> list[Part]:
        """The independent parts of the likelihood."""
        return parts_of(self.family, self.trial)

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        """Each response's prior, as arrays."""
        return {
            name: lay_out(self.priors.of(name), self.basis, code_actions(len(self.trial.actions)))
            for part in self.parts
            for name in part.likelihood.responses
        }

    def to_pymc(self) -> "pymc.Model":
        """Return the same model, priors and data as a PyMC model."""
        from bayesdecide.models.pymc_model import to_pymc

        return to_pymc(self)

    def require_consistent(self, samples: Samples) -> None:
        """Check the positions in draws from a file, since compiled code trusts them."""
        rows, form = self.catalogue.row, self.catalogue.form
        sound = form.shape == (len(rows), 5) and 0 <= rows.min() <= rows.max()
        sound &= rows.max() < self.basis.dense + len(self.basis.categories)
        for name, layout in self.layouts.items():
            if f"{name}_term_owner" in samples:
                owner, factors, coefficient = _terms(samples, name)
                sound &= factors.shape == (*owner.shape, FACTORS_PER_TERM)
                sound &= owner.shape == coefficient.shape
                sound &= len(owner) == len(samples[f"{name}_coefficient"])
                sound &= -1 <= owner.min() <= owner.max() < len(layout.pool)
                sound &= factors.max() < len(rows)
        if not sound:
            raise ValueError("its draws do not match its model")

    def replay(self, samples: Samples) -> "Replay":
        """Prepare some draws for forecasting."""
        return Replay(self, samples)


def _with_scores(x: np.ndarray, regressors: Regressors, weights: np.ndarray) -> np.ndarray:
    return np.column_stack([x, regressors(x) @ weights]) if weights.size else x


def _with_score_names(trial: Trial, weights: np.ndarray) -> tuple[Feature, ...]:
    scores = (Feature(f"propensity score {i + 1}", "number") for i in range(weights.shape[1]))
    return (*trial.features, *scores)


def parts_of(family: Family, trial: Trial) -> list[Part]:
    """Attach a trial's rows to each part of a family."""
    return [
        Part(likelihood, rows, y, np.ones(len(y)), trial.arm[rows], len(trial.actions))
        for likelihood, rows, y in family.split(trial.y)
    ]


def _terms(samples: Samples, response: str) -> list[np.ndarray]:
    return [samples[f"{response}_term_{key}"] for key in ("owner", "factors", "coefficient")]


class Replay:
    """Evaluates draws on any units. A draw is the same function whatever units come with it."""

    def __init__(self, model: ResponseModel, samples: Samples) -> None:
        self.model, self.samples = model, samples
        self._weights = {
            name: np.einsum("af,dfc->adc", layout.codes, samples[f"{name}_coefficient"], order="C")
            for name, layout in model.layouts.items()
        }

    def responses(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return each response as (action, draw, unit)."""
        model, design, found = self.model, self.model.design(x), {}
        for name, weights in self._weights.items():
            flat = model.basis.combine(weights.reshape(-1, weights.shape[2]), design)
            found[name] = flat.reshape(*weights.shape[:2], len(x))
            if f"{name}_term_owner" in self.samples:
                from bayesdecide.models.gibbs.rows import add_terms

                row, form, codes = model.catalogue.row, model.catalogue.form, model.layouts[name].codes
                add_terms(design, row, form, *_terms(self.samples, name), codes, design[0].copy(), found[name])
        return found

    def forecast(self, x: np.ndarray) -> list[Distribution]:
        """Return the outcome's distribution under each action."""
        responses = self.responses(x)
        extras = [extra for part in self.model.parts for extra in part.likelihood.extras]
        return [
            self.model.family.distribution(
                {name: values[action] for name, values in responses.items()}
                | {e.name: self.samples[e.name][:, [action * e.by_action]] for e in extras}
            )
            for action in range(len(self.model.trial.actions))
        ]
