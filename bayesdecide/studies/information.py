"""What knowing more would be worth: everything, one parameter, one group, or a planned trial."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
import pandas as pd

from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, number
from bayesdecide.studies.preposterior import Preposterior
from bayesdecide.studies.switches import require_draws
from bayesdecide.studies.valuation import AVERAGE, Group, Quantities, Valuation, require_amount

_DEFAULT_SIZES = (100, 300, 1000, 3000, 10_000, 30_000)  # evenly spaced on a log scale


@dataclass(frozen=True, eq=False, repr=False)
class InformationValue(NotebookDisplay):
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
    _valuation: Valuation
    _gain: float
    _table: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each thing that could be learned.

        ``kind`` is "perfect", "parameter", "subgroup" or "trial", and ``value`` is per unit. A trial
        has a ``size`` and whom it ``enrols``. With a population it also has a ``total`` value, a
        ``cost`` that includes what its participants forgo by being randomised, and the ``net``.
        """
        return self._table.copy()

    def partial(self, of: Quantities = AVERAGE, *, standard_error: float = 0.0) -> float:
        """Return the value of learning some quantities, exactly or from a study with this error.

        Parameters
        ----------
        of : str, list of str or array
            "average effect", names from ``posterior.to_datatree()``, or draws of any quantities,
            in the evidence's own order.
        standard_error : float
            In the quantity's own units, which for the average effect are the outcome's.
        """
        require_amount("standard_error", standard_error)
        return self._valuation.of_quantities(of, standard_error)

    def subgroup(self, group: Group) -> float:
        """Return the value, over all units, of knowing how each unit in a group responds."""
        return self._valuation.of_subgroup(group)

    @overload
    def trial(self, size: int, enrol: Group | None = None) -> float: ...
    @overload
    def trial(self, size: Sequence[int] | np.ndarray, enrol: Group | None = None) -> pd.Series: ...
    def trial(
        self, size: int | Sequence[int] | np.ndarray, enrol: Group | None = None
    ) -> float | pd.Series:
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
        values = self._valuation.of_trials(np.atleast_1d(size), enrol)
        return values if np.ndim(size) else float(values.iloc[0])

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
        people = f"{number(self.population or 0)} people"
        best = self.best_trial
        if best is None:
            return f"{text} Decide now: for {people}, no trial that was tried repays its cost."
        largest = " It is the largest tried." if best["size"] == self._table["size"].max() else ""
        return (
            f"{text} Experiment: for {people}, a {best.name} is worth {number(best.net)} more than its "
            f"cost of {number(best.cost)}.{largest}"
        )

    def __repr__(self) -> str:
        shown = self._table.drop(columns=["kind", "size", "enrols"]).rename_axis(None)
        table = shown.to_string(float_format=number, na_rep="")
        return f"Value of information\n{self.headline}\n\n{table}"


def value_of_information(
    decision: Decision,
    *,
    parameters: str | Sequence[str] | Mapping[Any, Quantities] = (),
    subgroups: Mapping[Any, Group] | None = None,
    sizes: Sequence[int] | None = None,
    enrol: Mapping[Any, Group] | None = None,
    population: float | None = None,
    cost_per_participant: float = 0.0,
    fixed_cost: float = 0.0,
    noise: float | None = None,
) -> InformationValue:
    """Find how much the expected loss would fall if more were known before deciding.

    The table holds the expected value of perfect information (EVPI), of perfect information on some
    quantities (EVPPI), and of a trial's sample (EVSI).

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
        If the decision was not made from draws, the draws mix the outcome's noise with what is
        unknown, or a name is unknown.

    References
    ----------
    Raiffa and Schlaifer (1961). Applied Statistical Decision Theory.

    Strong, Oakley and Brennan (2014). Estimating multiparameter partial expected value of perfect
    information from a probabilistic sensitivity analysis sample: a nonparametric regression approach.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(trial, outcome="earnings", action="arm", features=["age"], progress=False)
    >>> decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={"training": 500}))
    >>> study = bd.studies.value_of_information(decision, sizes=[500], population=100, fixed_cost=1e6)
    >>> study.to_frame().index.tolist()
    ['perfect information', 'average effect', 'trial of 500 units']
    >>> study.advice  # a hundred people's gain cannot repay such a trial
    'decide now'
    """
    decision = require_draws(decision)
    problem = decision.problem
    _require_posterior_draws(problem.evidence)
    require_amount("cost_per_participant", cost_per_participant)
    require_amount("fixed_cost", fixed_cost)
    require_amount("population", population or 0)
    require_amount("noise", noise or 0)
    if population is None and (cost_per_participant or fixed_cost):
        raise InputError(
            "A trial's cost is weighed against everyone's gain, so give the population."
        )
    if not all(isinstance(groups or {}, Mapping) for groups in (subgroups, enrol)):
        raise InputError("subgroups and enrol are dicts from names to groups.")
    if sizes is None:
        wants_trials = problem.evidence.trial or noise or population or enrol
        sizes = _DEFAULT_SIZES if wants_trials else ()

    valuation = Valuation(problem=problem, perfect=_perfect_information(decision), noise=noise)
    rows = _rows_of_exact_knowledge(valuation, parameters, subgroups or {})
    if len(sizes):
        rows |= _rows_of_trials(
            valuation,
            forgone=_forgone_by_randomising(decision),
            sizes=sizes,
            enrol=enrol or {},
            population=population,
            cost_per_participant=cost_per_participant,
            fixed_cost=fixed_cost,
        )
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("information")
    return InformationValue(
        perfect=valuation.perfect,
        population=population,
        _valuation=replace(valuation),  # a copy, without the large sample of losses that it cached
        _gain=decision.gain,
        _table=table.reindex(columns=table.columns.union(["size", "enrols"], sort=False)),
    )


def _require_posterior_draws(evidence: Evidence) -> None:
    if not evidence.is_distribution:
        raise InputError(
            "Scenarios have no chances to average over. Decide under Bayes or CVaR to value information."
        )
    if not evidence.knows_parameters:
        raise InputError(
            "Predictive draws mix what could be learned with noise that cannot. Decide from the result "
            "of fit, or from Draws(expected=...) under a linear loss."
        )


def _perfect_information(decision: BayesDecision) -> float:
    """Return the EVPI. Where units are decided one by one, that is the Bayes rule's regret."""
    if decision.problem.is_separable:
        return float(decision.regret["regret"].iloc[0])
    return Preposterior.of(decision.problem).perfect()


def _forgone_by_randomising(decision: BayesDecision) -> np.ndarray:
    """Return what each unit loses if its action is drawn at random in place of the decision's."""
    risk = decision.weighted_risk.risk
    return risk.mean(axis=0) - (decision.choice_of("bayes") * risk).sum(axis=0)


def _rows_of_exact_knowledge(
    valuation: Valuation,
    parameters: str | Sequence[str] | Mapping[Any, Quantities],
    subgroups: Mapping[Any, Group],
) -> dict[Hashable, dict[str, object]]:
    if isinstance(parameters, str):
        parameters = [parameters]
    if not isinstance(parameters, Mapping):
        parameters = {name: name for name in parameters}
    rows: dict[Hashable, dict[str, object]] = {
        "perfect information": {"kind": "perfect", "value": valuation.perfect}
    }
    for name, quantities in {AVERAGE: AVERAGE, **parameters}.items():
        rows[name] = {"kind": "parameter", "value": valuation.of_quantities(quantities)}
    for name, group in subgroups.items():
        rows[f"subgroup {name}"] = {"kind": "subgroup", "value": valuation.of_subgroup(group)}
    return rows


def _rows_of_trials(
    valuation: Valuation,
    *,
    forgone: np.ndarray,
    sizes: Sequence[int],
    enrol: Mapping[Any, Group],
    population: float | None,
    cost_per_participant: float,
    fixed_cost: float,
) -> dict[Hashable, dict[str, object]]:
    rows: dict[Hashable, dict[str, object]] = {}
    for name, group in {"everyone": None, **enrol}.items():
        marginal_cost = cost_per_participant + forgone[valuation.sample_of(group)].mean()
        source = "" if group is None else f" from {name}"
        for size, value in valuation.of_trials(np.array(list(sizes)), group).items():
            row = {"kind": "trial", "value": value, "size": size, "enrols": name}
            if population is not None:
                total = value * population
                cost = fixed_cost + marginal_cost * size
                row |= {"total": total, "cost": cost, "net": total - cost}
            rows[f"trial of {count(size, 'unit')}{source}"] = row
    return rows
