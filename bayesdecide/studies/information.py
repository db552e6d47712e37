"""What knowing more would be worth: everything, one parameter, one group, or a planned trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.data.groups import group_name, members, require_matches
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, listing, number
from bayesdecide.models.posterior import Posterior
from bayesdecide.studies.preposterior import Preposterior, components, curves, with_noise
from bayesdecide.studies.switches import problem_of

AVERAGE = "average effect"
_SIZES = (100, 300, 1000, 3000, 10_000, 30_000)
_MOST_ENROLLED = 400  # the units that stand for those whom a trial enrols


@dataclass(frozen=True, eq=False, repr=False)
class InformationValue(Shown):
    """The result of `value_of_information`. Values are means per unit, in the loss's units.

    Attributes
    ----------
    perfect : float
        The value of knowing every unit's true response: the most that any study could be worth.
    population : float or None
        How many people the decision is for.
    """

    perfect: float
    population: float | None
    _problem: BayesProblem
    _gain: float
    _noise: float | None
    _table: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each thing that could be learned.

        ``kind`` is "perfect", "parameter", "subgroup" or "trial", and ``value`` is per unit. A trial
        has a ``size`` and whom it ``enrols``. With a population it also has a ``total`` value, a
        ``cost`` that includes what its participants forgo by being randomised, and the ``net``.
        """
        return self._table.copy()

    def partial(self, of: Any = AVERAGE, *, standard_error: float = 0.0) -> float:
        """Return the value of learning some quantities, exactly or from a study with this error.

        Parameters
        ----------
        of : str, list of str or array
            "average effect", names from ``posterior.to_datatree()``, or draws of any quantities,
            in the evidence's own order.
        standard_error : float
            In the quantity's own units, which for the average effect are the outcome's.
        """
        _require_amounts(standard_error=standard_error)
        return self._scaled(curves(with_noise(self._quantities(of), standard_error)))

    def subgroup(self, group: Any) -> float:
        """Return the value, over all units, of knowing how each unit in a group responds."""
        losses = self._problem.losses(self._enrolled(group))
        gaps = (losses - losses[self._problem.baseline]).swapaxes(0, 1)
        return self._scaled(components(gaps.reshape(len(gaps), -1))[0][None])

    def trial(self, size: Any, enrol: Any = None) -> Any:
        """Return the value of a trial that randomises its participants equally over the actions.

        Parameters
        ----------
        size : int or list of int
        enrol : group, optional
            Whom it draws from. By default, all the units.

        Returns
        -------
        float, or a Series by size
        """
        sizes = np.atleast_1d(size)
        _require_amounts(**{f"size {each}": each for each in sizes.tolist()})
        scores, information = components(self._standardised_outcomes(self._enrolled(enrol)))
        values = []
        for own in sizes:
            seen = own * information > 2e-3 * min(1, own * information.max(initial=0))
            noise = (own * information[seen]) ** -0.5
            values.append(self._scaled(with_noise(scores[:, seen], noise)))
        return pd.Series(values, pd.Index(sizes, name="size")) if np.ndim(size) else values[0]

    @property
    def best_trial(self) -> pd.Series | None:
        """The row of the trial with the greatest net value, if that is above zero."""
        net = self._table.get("net", pd.Series(dtype=float)).dropna()
        return self._table.loc[net.idxmax()] if (net > 0).any() else None

    @property
    def advice(self) -> str | None:
        """Either "experiment" or "decide now"; None without a population."""
        if "net" not in self._table:
            return None
        return "decide now" if self.best_trial is None else "experiment"

    @property
    def headline(self) -> str:
        """The finding in a sentence or two."""
        text = (
            f"Knowing the true response would add {number(self.perfect)} per unit to the decision's "
            f"gain of {number(self._gain)}."
        )
        if self.advice is None:
            return text
        people, best = f"{number(self.population or 0)} people", self.best_trial
        if best is None:
            return f"{text} Decide now: for {people}, no trial that was tried repays its cost."
        largest = " It is the largest tried." if best["size"] == self._table["size"].max() else ""
        return (
            f"{text} Experiment: for {people}, a {best.name} is worth {number(best.net)} more than its "
            f"cost of {number(best.cost)}.{largest}"
        )

    def __repr__(self) -> str:
        shown = self._table.drop(columns=["kind", "size", "enrols"]).rename_axis(None)
        return f"Value of information\n{self.headline}\n\n{shown.to_string(float_format=number, na_rep='')}"

    @cached_property
    def _sample(self) -> Preposterior:
        return Preposterior.of(self._problem)

    @cached_property
    def _ratio(self) -> float:
        """Corrects a sample of the units by what is known for all of them."""
        if (
            len(self._sample.problem.encoded) == len(self._problem.encoded)
            or not self._problem.plain
        ):
            return 1.0
        return self.perfect / (self._sample.perfect() or 1.0)

    def _scaled(self, basis: np.ndarray) -> float:
        return min(self.perfect, self._ratio * self._sample.value(basis))

    def _enrolled(self, group: Any) -> np.ndarray:
        """Return an even sample of a group's units, in proportion to their weights."""
        weight = self._problem.weight
        if group is not None:
            require_matches([group], [self._problem.loss.units])
            weight = weight * members(group, self._problem.loss.units)
        if not weight.any():
            raise InputError(f"No unit belongs to {group_name(group)}.")
        draws = self._problem.evidence.chains * self._problem.evidence.draws
        most = min(_MOST_ENROLLED, max(1, 2**22 // (draws * len(self._problem.allowed))))
        if np.ptp(weight[weight > 0]) == 0 and np.count_nonzero(weight) <= most:
            return np.flatnonzero(weight)
        order = np.random.default_rng(0).permutation(len(weight))
        points = (np.arange(most) + 0.5) / most * weight.sum()
        return order[np.searchsorted(weight[order].cumsum(), points)]

    def _standardised_outcomes(self, units: np.ndarray) -> np.ndarray:
        """Return (draw, cell) means over their noise, scaled so that all cells make one participant."""
        evidence = self._problem.evidence
        forecast = evidence.forecast(self._problem.encoded[units])
        cells = []
        for outcome in forecast[:: 8 if evidence.continuous else 1]:
            for part in getattr(outcome, "parts", {}).values() if evidence.outcomes else [outcome]:
                variance = (
                    self._noise**2 if self._noise else np.mean(part.variance() + 0 * part.mean, 0)
                )
                if not np.all(variance > 0):
                    raise InputError(
                        "These draws do not say how noisy one outcome is. Pass its standard deviation as "
                        "noise=, or value a study by its error, with partial(standard_error=)."
                    )
                cells.append(part.mean / np.sqrt(variance))
        return np.hstack(cells) / np.sqrt(len(units) * len(cells) / max(1, len(evidence.outcomes)))

    def _quantities(self, of: Any) -> np.ndarray:
        problem, evidence = self._problem, self._problem.evidence
        draws = evidence.chains * evidence.draws
        if isinstance(of, list | tuple) and not all(isinstance(each, Real) for each in of):
            return np.hstack([self._quantities(each) for each in of])
        if isinstance(of, str) and of == AVERAGE:
            if evidence.outcomes:  # several outcomes have one effect only in the loss
                return (
                    self._sample.losses
                    @ self._sample.problem.weight
                    / len(self._sample.problem.weight)
                )
            means = evidence.average_outcome(problem.encoded, problem.weight)
            return (means - means[:, [problem.baseline]])[:, :: 8 if evidence.continuous else 1]
        if isinstance(of, str):
            of = _parameter(evidence, of)
        if isinstance(of, xr.DataArray):
            of = of.transpose("chain", "draw", ..., missing_dims="ignore")
        values = np.asarray(of, dtype=float)
        by_chain = values.shape[:2] == (evidence.chains, evidence.draws)
        if not (by_chain or values.shape[:1] == (draws,)) or not np.isfinite(values).all():
            raise InputError(
                f"A quantity needs a finite value for each of the {draws:,} draws, but has the shape "
                f"{values.shape}."
            )
        return values.reshape(draws, -1)


def value_of_information(
    decision: BayesDecision,
    *,
    parameters: Any = (),
    subgroups: Mapping[Any, Any] | None = None,
    sizes: Sequence[int] | None = None,
    enrol: Mapping[Any, Any] | None = None,
    population: float | None = None,
    cost_per_participant: float = 0.0,
    fixed_cost: float = 0.0,
    noise: float | None = None,
) -> InformationValue:
    """Find how much the expected loss would fall if more were known before deciding.

    Each later decision keeps to the same rule class and limits. A group is a true-or-false column's
    name or Series, a function of the units, or a dict such as ``{"site": "east", "age": slice(18, 25)}``.

    Parameters
    ----------
    decision : Decision
    parameters : list of str, or dict
        Quantities to value besides the average effect: names from ``posterior.to_datatree()``, or a
        dict from names to draws.
    subgroups : dict, optional
        Groups, by name, whose response could be learned.
    sizes : list of int, optional
        Trials to value. By default from 100 to 30,000 participants.
    enrol : dict, optional
        Groups, by name, that a trial could draw from instead of everyone.
    population : float, optional
        How many people the decision is for. It turns values into totals, and gives the advice.
    cost_per_participant, fixed_cost : float
        A trial's costs, in the loss's units.
    noise : float, optional
        The standard deviation of one outcome. Bare draws need it for trials.

    Returns
    -------
    InformationValue

    Raises
    ------
    InputError
        If the draws mix the outcome's noise with what is unknown, or a name is unknown.
    """
    problem = problem_of(decision)
    if not problem.evidence.is_distribution:
        raise InputError(
            "Scenarios have no chances to average over. Decide under Bayes or CVaR to value information."
        )
    if not problem.evidence.knows_parameters:
        raise InputError(
            "Predictive draws mix what could be learned with noise that cannot. Decide from the result "
            "of fit, or from Draws(expected=...) under a linear loss."
        )
    costs = {"cost_per_participant": cost_per_participant, "fixed_cost": fixed_cost}
    _require_amounts(**costs, population=population or 0, noise=noise or 0)
    if population is None and any(costs.values()):
        raise InputError(
            "A trial's cost is weighed against everyone's gain, so give the population."
        )
    if not all(isinstance(groups or {}, Mapping) for groups in (subgroups, enrol)):
        raise InputError("subgroups and enrol are dicts from names to groups.")
    perfect = (
        decision.regret["regret"].iloc[0] if problem.plain else Preposterior.of(problem).perfect()
    )
    study = InformationValue(
        float(perfect), population, problem, decision.gain, noise, pd.DataFrame()
    )
    names = [parameters] if isinstance(parameters, str) else parameters
    named = names if isinstance(names, Mapping) else {name: name for name in names}
    rows: dict[Any, dict[str, Any]] = {
        "perfect information": {"kind": "perfect", "value": study.perfect}
    }
    for name, quantity in {AVERAGE: AVERAGE, **named}.items():
        rows[name] = {"kind": "parameter", "value": study.partial(quantity)}
    for name, group in (subgroups or {}).items():
        rows[f"subgroup {name}"] = {"kind": "subgroup", "value": study.subgroup(group)}
    if sizes is None:
        sizes = _SIZES if problem.evidence.trial or noise or population or enrol else ()
    weighted_risk = decision.weighted_risk
    choice = decision.choice_of("bayes")
    forgone = weighted_risk.risk.mean(axis=0) - (choice * weighted_risk.risk).sum(axis=0)
    for name, group in {"everyone": None, **(enrol or {})}.items() if len(sizes) else ():
        each = cost_per_participant + forgone[study._enrolled(group)].mean()
        for size, value in study.trial(list(sizes), group).items():
            row = {"kind": "trial", "value": value, "size": size, "enrols": name}
            if population is not None:
                total, cost = value * population, fixed_cost + each * size
                row |= {"total": total, "cost": cost, "net": total - cost}
            rows[f"trial of {count(size, 'unit')}{f' from {name}' * (group is not None)}"] = row
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("information")
    table = table.reindex(columns=table.columns.union(["size", "enrols"], sort=False))
    return replace(study, _table=table)


def _parameter(evidence: Any, name: str) -> np.ndarray:
    variables, labels = (
        evidence.model.variables(evidence.samples) if isinstance(evidence, Posterior) else ({}, {})
    )
    found = {key: values for key, (_, values) in variables.items()}
    for dims, values in variables.values():
        if len(dims) == 1 and dims[0] in labels:
            found |= {
                str(k): v for k, v in zip(labels[dims[0]], values.T, strict=True) if k not in found
            }
    if name not in found:
        raise InputError(
            f"There is no parameter {name!r}. Pass its draws, or choose from "
            f"{listing([AVERAGE, *found], 20)}."
        )
    return found[name]


def _require_amounts(**amounts: Any) -> None:
    for name, value in amounts.items():
        if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
            raise InputError(f"The {name} must be a finite number from zero up, not {value!r}.")
