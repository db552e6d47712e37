"""The signal that each kind of study would give, and its value by `Preposterior`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.data.groups import group_name, members, require_matches
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.text import listing
from bayesdecide.models.posterior import Posterior
from bayesdecide.studies.preposterior import Preposterior
from bayesdecide.studies.signals import principal_components, spline_basis, with_noise

AVERAGE = "average effect"
# The sample that stands for a group. A larger one describes it better, and takes more memory.
_MOST_SAMPLED = 400
_MOST_CELLS = 2**22  # draws times actions times units
_DOSE_STRIDE = 8  # neighbouring doses on the grid tell almost the same
_LEAST_PRECISION = (
    2e-3  # a component that a trial barely measures adds only noise to the regression
)
_MOST_LISTED = 20  # names in an error

type Group = Hashable | pd.Series | Mapping[Any, Any] | Callable[[pd.DataFrame], Any]
type Quantities = str | np.ndarray | xr.DataArray | Sequence[float] | Sequence[Quantities]


@dataclass(frozen=True, eq=False, kw_only=True)
class Valuation:
    """Values what could be learned about a problem, per unit."""

    problem: BayesProblem
    perfect: float  # the value of perfect information, which no other may exceed
    noise: float | None  # the standard deviation of one outcome, if the user stated it

    def of_quantities(self, quantities: Quantities, standard_error: float = 0.0) -> float:
        """Return the value of learning some quantities, exactly or with a normal error."""
        signals = with_noise(self._draws_of(quantities), standard_error)
        return self._value(spline_basis(signals))

    def of_subgroup(self, group: Group) -> float:
        """Return the value of learning every loss of the units in a group."""
        losses = self.problem.losses(self.sample_of(group))
        over_baseline = (losses - losses[self.problem.baseline]).swapaxes(0, 1)
        components, _ = principal_components(over_baseline.reshape(len(over_baseline), -1))
        return self._value(components[None])

    def of_trials(self, sizes: np.ndarray, group: Group | None) -> pd.Series:
        """Return the value, by size, of a trial that enrols from a group.

        A trial is taken to measure each principal component of its participants' standardised means
        with a normal error. The component's variance is the precision that one participant adds.
        """
        for size in sizes.tolist():
            require_amount(f"size {size}", size)
        means = self._standardised_means(self.sample_of(group))
        components, precision_per_participant = principal_components(means)
        values = []
        for size in sizes:
            precision = size * precision_per_participant
            is_measured = precision > _LEAST_PRECISION * min(1, precision.max(initial=0))
            signals = with_noise(components[:, is_measured], precision[is_measured] ** -0.5)
            values.append(self._value(signals))
        return pd.Series(values, pd.Index(sizes, name="size"))

    def sample_of(self, group: Group | None) -> np.ndarray:
        """Return the positions of a systematic sample of a group, in proportion to the units' weights."""
        problem = self.problem
        weight = problem.weight
        if group is not None:
            require_matches([group], [problem.loss.units])
            weight = weight * members(group, problem.loss.units)
        if not weight.any():
            raise InputError(f"No unit belongs to {group_name(group)}.")
        cells_per_unit = problem.evidence.chains * problem.evidence.draws * len(problem.allowed)
        n_sampled = min(_MOST_SAMPLED, max(1, _MOST_CELLS // cells_per_unit))
        has_equal_weights = np.ptp(weight[weight > 0]) == 0
        if has_equal_weights and np.count_nonzero(weight) <= n_sampled:
            return np.flatnonzero(weight)
        order = np.random.default_rng(0).permutation(len(weight))
        points = (np.arange(n_sampled) + 0.5) / n_sampled * weight.sum()
        return order[np.searchsorted(weight[order].cumsum(), points)]

    @cached_property
    def _preposterior(self) -> Preposterior:
        return Preposterior.of(self.problem)

    @cached_property
    def _sample_correction(self) -> float:
        """The value of perfect information for all the units, over that for the regression's sample."""
        has_all_units = len(self._preposterior.problem.encoded) == len(self.problem.encoded)
        if has_all_units or not self.problem.is_separable:
            return 1.0
        return self.perfect / (self._preposterior.perfect() or 1.0)

    def _value(self, basis: np.ndarray) -> float:
        return min(self.perfect, self._sample_correction * self._preposterior.value(basis))

    @property
    def _action_stride(self) -> int:
        return _DOSE_STRIDE if self.problem.evidence.continuous else 1

    def _standardised_means(self, units: np.ndarray) -> np.ndarray:
        """Return (draw, cell) means over their noise, scaled so that all cells make one participant.

        A cell is one outcome of one unit under one action.
        """
        evidence = self.problem.evidence
        forecast = evidence.forecast(self.problem.encoded[units])[:: self._action_stride]
        if evidence.outcomes:
            forecast = [part for joint in forecast for part in getattr(joint, "parts", {}).values()]
        blocks = [outcome.mean / np.sqrt(self._noise_variance(outcome)) for outcome in forecast]
        n_assignments = len(units) * len(blocks) / max(1, len(evidence.outcomes))
        return np.hstack(blocks) / np.sqrt(n_assignments)

    def _noise_variance(self, outcome: Distribution) -> np.ndarray | float:
        """Return the variance of one outcome around its mean, for each unit or for all."""
        variance: np.ndarray | float
        if self.noise:
            variance = self.noise**2
        else:
            by_draw_and_unit = outcome.variance() + np.zeros_like(outcome.mean)
            variance = np.mean(by_draw_and_unit, axis=0)
        if not np.all(variance > 0):
            raise InputError(
                "These draws do not say how noisy one outcome is. Pass its standard deviation as "
                "noise=, or value a study by its error, with partial(standard_error=)."
            )
        return variance

    def _draws_of(self, quantities: Any) -> np.ndarray:
        """Return the (draw, quantity) values of quantities in any of the forms of `Quantities`."""
        evidence = self.problem.evidence
        is_list = isinstance(quantities, list | tuple)
        if is_list and not all(isinstance(entry, Real) for entry in quantities):
            return np.hstack([self._draws_of(entry) for entry in quantities])
        if not isinstance(quantities, str):
            return _as_columns(quantities, evidence)
        if quantities == AVERAGE:
            return self._average_effects()
        return _as_columns(_parameter_draws(evidence, quantities), evidence)

    def _average_effects(self) -> np.ndarray:
        """Return the (draw, action) average effects against the baseline."""
        problem = self.problem
        if problem.evidence.outcomes:  # several outcomes have one effect only in the loss
            weight = self._preposterior.problem.weight
            return self._preposterior.losses @ weight / len(weight)
        means = problem.evidence.average_outcome(problem.encoded, problem.weight)
        effects = means - means[:, [problem.baseline]]
        return effects[:, :: self._action_stride]


def require_amount(name: str, value: object) -> None:
    """Refuse anything but a finite number from zero up."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"The {name} must be a finite number from zero up, not {value!r}.")


def _as_columns(
    draws: np.ndarray | xr.DataArray | Sequence[float], evidence: Evidence
) -> np.ndarray:
    """Return draws, whether or not they come by chain, as a (draw, quantity) table."""
    if isinstance(draws, xr.DataArray):
        draws = draws.transpose("chain", "draw", ..., missing_dims="ignore")
    values = np.asarray(draws, dtype=float)
    n_draws = evidence.chains * evidence.draws
    is_by_chain = values.shape[:2] == (evidence.chains, evidence.draws)
    is_flat = values.shape[:1] == (n_draws,)
    if not (is_by_chain or is_flat) or not np.isfinite(values).all():
        raise InputError(
            f"A quantity needs a finite value for each of the {n_draws:,} draws, but has the shape "
            f"{values.shape}."
        )
    return values.reshape(n_draws, -1)


def _parameter_draws(evidence: Evidence, name: str) -> np.ndarray:
    parameters = _named_parameters(evidence) if isinstance(evidence, Posterior) else {}
    if name not in parameters:
        raise InputError(
            f"There is no parameter {name!r}. Pass its draws, or choose from "
            f"{listing([AVERAGE, *parameters], _MOST_LISTED)}."
        )
    return parameters[name]


def _named_parameters(posterior: Posterior) -> dict[str, np.ndarray]:
    """Return the draws of each of the model's variables, and of each labelled entry of a vector."""
    variables, labels = posterior.model.variables(posterior.samples)
    parameters = {name: draws for name, (_, draws) in variables.items()}
    for dims, draws in variables.values():
        if len(dims) == 1 and dims[0] in labels:
            entries = zip(labels[dims[0]], draws.T, strict=True)
            parameters |= {str(label): entry for label, entry in entries if label not in parameters}
    return parameters
