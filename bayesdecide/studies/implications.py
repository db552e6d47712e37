"""What a prior implies before any data: the effects, the outcomes and the decision."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.summary import summarise_posterior
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk
from bayesdecide.decision.results.base import Decision
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import native, number, percent
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.reweighting.beliefs import before_data
from bayesdecide.models.variants import variant_of
from bayesdecide.studies.switches import Original, require_draws

# More draws and rows would steady the quantiles, and take longer.
_PRIOR_DRAWS = 800
_ROWS_SIMULATED = 300
_QUANTILES = (0.05, 0.5, 0.95)  # the median and the central 90%, as an EffectPrior is stated
_ROUNDING = 1e-6  # risks this close, relative to their mean size, are a tie
_MOST_PRINTED = 10  # a grid of doses is thinned to this many rows


@dataclass(frozen=True, eq=False, repr=False)
class Implications(NotebookDisplay):
    """The result of `prior_implications`.

    Attributes
    ----------
    baseline : label
    actions : pandas.Series
        Each unit's action before any data.
    changed : float
        The share of units whose action is another one in the decision that was studied.
    prior_effects, posterior_effects : pandas.DataFrame
        Draws of each action's average effect against the baseline.
    """

    baseline: Hashable
    actions: pd.Series
    changed: float
    prior_effects: pd.DataFrame
    posterior_effects: pd.DataFrame
    _table: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return a row per action, in the outcome's units.

        ``effect``, ``effect_low`` and ``effect_high`` are the median and the central 90% of the
        average effect against the baseline. ``unit_low`` and ``unit_high`` are the same for one
        unit's effect, and ``outcome_low`` and ``outcome_high`` for one unit's outcome. ``share`` is
        who gets the action before any data, and ``share_decided`` who gets it in the decision.
        """
        return self._table.copy()

    @property
    def main_action(self) -> Hashable:
        """The action, other than the baseline, that the decision uses most."""
        shares = self._table["share_decided"]
        return native(shares[shares.index != self.baseline].idxmax())

    @property
    def headline(self) -> str:
        """The finding in a few sentences."""
        table = self._table
        row = table[table.index == self.main_action].iloc[0]
        commonest = native(table["share"].idxmax())
        return (
            f"Before any data, the average effect of {self.main_action!r} is 90% likely to lie between "
            f"{number(row.effect_low)} and {number(row.effect_high)}, and {percent(table['share'].max())} "
            f"of units would get {commonest!r}. The decision differs for {percent(self.changed)} of units."
        )

    def __repr__(self) -> str:
        stride = 1 + len(self._table) // _MOST_PRINTED
        shown = self._table.iloc[::stride].rename_axis(None)
        formats = dict.fromkeys(shown, number) | {"share": percent, "share_decided": percent}
        lines = ["What the prior implies", self.headline, "", shown.to_string(formatters=formats)]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])


def prior_implications(decision: Decision, prior: object = None) -> Implications:
    """See what a prior implies in the outcome's units, and what it alone would decide.

    This is a prior predictive check, carried through to the decision.
    The built-in priors are relative to the outcome's mean and spread, so that much of the data is used.

    Parameters
    ----------
    decision : Decision
        Supplies the model, the units, the loss and any rule.
    prior : optional
        By default the fit's own. Or another, in any form that `prior_sensitivity` takes, such as an
        `EffectPrior`.

    Returns
    -------
    Implications

    Raises
    ------
    InputError
        If the decision was not made from a fitted model of one outcome.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(trial, outcome="earnings", action="arm", features=["age"], progress=False)
    >>> decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={"training": 500}))
    >>> sceptic = bd.EffectPrior("training", -400, 400)
    >>> implied = bd.studies.prior_implications(decision, sceptic)
    >>> row = implied.to_frame().loc["training"]
    >>> row[["effect_low", "effect_high"]].round(-2).tolist()
    [-400.0, 400.0]
    """
    original = Original.of(require_draws(decision))
    problem = original.problem
    evidence = problem.spec.evidence
    variant = variant_of(evidence, {} if prior is None else prior)
    if evidence.outcomes:
        raise InputError("Priors are shown for one outcome at a time: decide from joint[outcome].")
    prior_draws = before_data(variant.before_data(evidence)[0], _PRIOR_DRAWS)
    prior_problem = BayesProblem.of(replace(problem.spec, evidence=prior_draws))
    choice, diagnostics = _decide_under_prior(prior_problem, _is_balanced(prior_draws))

    prior_effects = _average_effects(prior_draws, prior_draws, problem.baseline)
    posterior_effects = _average_effects(evidence, prior_draws, problem.baseline)
    low, median, high = np.quantile(prior_effects, _QUANTILES, axis=0)
    n_units = len(problem.weight)
    columns = {
        "effect_low": low,
        "effect": median,
        "effect_high": high,
        **_ranges_for_one_unit(prior_draws, problem.baseline),
        "share": choice @ problem.weight / n_units,
        "share_decided": original.choice @ problem.weight / n_units,
    }
    return Implications(
        baseline=problem.spec.baseline,
        actions=problem.label(choice.argmax(axis=0), None),
        changed=original.mean_per_unit(original.switched(choice)),
        prior_effects=prior_effects,
        posterior_effects=posterior_effects,
        _table=pd.DataFrame(columns, prior_effects.columns),
        diagnostics=diagnostics,
    )


def _is_balanced(prior_draws: Posterior) -> bool:
    """Tell whether the draws' errors cancel between actions, so that they leave no close calls."""
    model = prior_draws.model
    if not isinstance(model, ResponseModel):
        return False
    return model.family.additive or not prior_draws.effect_priors


def _decide_under_prior(
    problem: BayesProblem, is_balanced: bool
) -> tuple[np.ndarray, tuple[Diagnostic, ...]]:
    """Decide, without letting rounding or the prior's few extreme draws split the units."""
    weighted_risk = WeightedRisk.of(problem)
    risk = weighted_risk.risk
    over_baseline = risk - risk[problem.baseline]
    over_baseline[np.abs(over_baseline) < _ROUNDING * np.abs(risk).mean()] = 0
    diagnostics: tuple[Diagnostic, ...] = ()
    if not is_balanced:
        is_close = summarise_posterior(problem, {}).close_call
        if is_close.any():
            over_baseline[:, is_close] = over_baseline[:, is_close].mean(axis=1, keepdims=True)
            message = (
                "The prior is so wide that its draws leave the action open for "
                f"{percent(is_close.mean())} of units. Those are decided together, by their average."
            )
            diagnostics = (Diagnostic("close_calls", message),)
    return replace(weighted_risk, risk=over_baseline).choice(), diagnostics


def _average_effects(evidence: Evidence, fit: Posterior, baseline: int) -> pd.DataFrame:
    """Return the evidence's (draw, action) effects against the baseline, averaged over a fit's rows."""
    means = evidence.average_outcome(fit.trial.x, fit.trial.weight)
    actions = pd.Index(evidence.actions, name="action")
    return pd.DataFrame(means - means[:, [baseline]], columns=actions)


def _ranges_for_one_unit(prior_draws: Posterior, baseline: int) -> dict[str, np.ndarray]:
    """Return, for each action, the ends of the central 90% of one unit's effect and outcome."""
    forecast = prior_draws.forecast(prior_draws.trial.sample(_ROWS_SIMULATED).x)
    normals = np.random.default_rng(0).standard_normal(forecast[0].mean.shape)
    baseline_mean = forecast[baseline].mean
    effects = [distribution.mean - baseline_mean for distribution in forecast]
    outcomes = [distribution.from_normal(normals) for distribution in forecast]
    unit_low, _, unit_high = np.quantile(effects, _QUANTILES, axis=(1, 2))
    outcome_low, _, outcome_high = np.quantile(outcomes, _QUANTILES, axis=(1, 2))
    return {
        "unit_low": unit_low,
        "unit_high": unit_high,
        "outcome_low": outcome_low,
        "outcome_high": outcome_high,
    }
