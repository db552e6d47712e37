"""The built-in model for one table: its family, its basis and its priors."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdecide.core.errors import InputError
from bayesdecide.core.features import Feature
from bayesdecide.core.trial import Trial
from bayesdecide.models.base import Model, Samples, Variables
from bayesdecide.models.basis import Basis, learn_basis
from bayesdecide.models.coding import Coding, learn_coding
from bayesdecide.models.factors import FACTORS_PER_TERM, Catalogue, learn_catalogue
from bayesdecide.models.families.base import Family, Part, parts_of
from bayesdecide.models.priors import Priors
from bayesdecide.models.propensity import Scores, learn_scores
from bayesdecide.models.replay import TERM_ARRAYS, ResponseReplay
from bayesdecide.models.response import Layout, lay_out
from bayesdecide.models.variables import shown_variables

if TYPE_CHECKING:
    import pymc

_MOST_BYTES = 4e9


@dataclass(frozen=True, eq=False)
class ResponseModel(Model):
    """A Gaussian-process model of how the outcome responds to the features and the action.

    A response's draws are named after it: "mean_coefficient", "mean_term_owner" and so on.
    """

    trial: Trial
    family: Family
    priors: Priors
    coding: Coding
    scores: Scores
    basis: Basis
    catalogue: Catalogue

    @classmethod
    def build(cls, trial: Trial, family: Family, priors: Priors) -> "ResponseModel":
        """Learn the basis from a trial, or refuse a job that would not fit in memory."""
        scores, coding = learn_scores(trial), learn_coding(trial)
        x = scores.append_to(trial.x)
        basis = learn_basis((*trial.features, *scores.features), x)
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
        catalogue = learn_catalogue(basis, x[:20] if priors == priors.additive() else x)
        return cls(trial, family, priors, coding, scores, basis, catalogue)

    @property
    def features(self) -> tuple[Feature, ...]:
        """The trial's features, and then any propensity scores."""
        return (*self.trial.features, *self.scores.features)

    @cached_property
    def parts(self) -> list[Part]:
        """The independent parts of the likelihood."""
        return parts_of(self.family, self.trial)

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
        return self.basis.design(self.scores.append_to(x))

    def designs(self) -> list[np.ndarray]:
        """Return the design of each part's rows."""
        design = self.design(self.trial.x)
        return [np.ascontiguousarray(design[:, part.rows]) for part in self.parts]

    def replay(self, samples: Samples, seed: int = 0) -> ResponseReplay:
        return ResponseReplay(self, samples, seed)

    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        return shown_variables(self, samples)

    def prior_samples(self, count: int, seed: int) -> Samples:
        from bayesdecide.models.pymc_model import draw_prior

        return draw_prior(self, count, seed)

    def to_pymc(self) -> "pymc.Model":
        from bayesdecide.models.pymc_model import to_pymc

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
