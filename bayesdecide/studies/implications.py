"""What a prior implies before any data: the effects, the outcomes and the decision."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.summary import summarise_posterior
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import native, number, percent
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.reweighting.beliefs import before_data
from bayesdecide.models.variants import variant_of
from bayesdecide.studies.switches import Original, problem_of

_DRAWS = 800
_ROWS = 300
_CENTRAL = (0.05, 0.5, 0.95)


@dataclass(frozen=True, eq=False, repr=False)
class Implications(Shown):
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

    baseline: Any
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
    def main_action(self) -> Any:
        """The action, other than the baseline, that the decision uses most."""
        shares = self._table["share_decided"]
        return native(shares[shares.index != self.baseline].idxmax())

    @property
    def headline(self) -> str:
        """The finding in a few sentences."""
        table = self._table
        row, first = table[table.index == self.main_action].iloc[0], native(table["share"].idxmax())
        return (
            f"Before any data, the average effect of {self.main_action!r} is 90% likely to lie between "
            f"{number(row.effect_low)} and {number(row.effect_high)}, and {percent(table['share'].max())} "
            f"of units would get {first!r}. The decision differs for {percent(self.changed)} of units."
        )

    def __repr__(self) -> str:
        shown = self._table.iloc[:: 1 + len(self._table) // 10].rename_axis(None)
        formats: Any = dict.fromkeys(shown, number) | {"share": percent, "share_decided": percent}
        lines = ["What the prior implies", self.headline, "", shown.to_string(formatters=formats)]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])


def _decided(problem: BayesProblem, balanced: bool) -> tuple[np.ndarray, tuple[Diagnostic, ...]]:
    """Decide under a prior, without letting rounding or its few extreme draws split the units."""
    weighted_risk = WeightedRisk.of(problem)
    gaps = weighted_risk.risk - weighted_risk.risk[problem.baseline]
    gaps[np.abs(gaps) < 1e-6 * np.abs(weighted_risk.risk).mean()] = 0
    close = (
        np.zeros(gaps.shape[1], bool) if balanced else summarise_posterior(problem, {}).close_call
    )
    if not close.any():
        return replace(weighted_risk, risk=gaps).choice(), ()
    gaps[:, close] = gaps[:, close].mean(axis=1, keepdims=True)
    message = (
        f"The prior is so wide that its draws leave the action open for {percent(close.mean())} of "
        "units. Those are decided together, by their average."
    )
    return replace(weighted_risk, risk=gaps).choice(), (Diagnostic("close_calls", message),)


def prior_implications(decision: BayesDecision, prior: Any = None) -> Implications:
    """See what a prior implies in the outcome's units, and what it alone would decide.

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
    """
    problem, original = problem_of(decision), Original.of(decision)
    evidence = problem.spec.evidence
    variant = variant_of(evidence, {} if prior is None else prior)
    if evidence.outcomes:
        raise InputError("Priors are shown for one outcome at a time: decide from joint[outcome].")
    drawn = before_data(variant.before_data(evidence)[0], _DRAWS)
    model = drawn.model
    balanced = isinstance(model, ResponseModel) and (
        model.family.additive or not drawn.effect_priors
    )
    choice, notes = _decided(BayesProblem.of(replace(problem.spec, evidence=drawn)), balanced)

    forecast, rng = drawn.forecast(drawn.trial.sample(_ROWS).x), np.random.default_rng(0)
    scores, base = rng.standard_normal(forecast[0].mean.shape), forecast[problem.baseline].mean
    actions = pd.Index(evidence.actions, name="action")
    before, after = (
        pd.DataFrame(means - means[:, [problem.baseline]], columns=actions)
        for each in (drawn, evidence)
        for means in [each.average_outcome(drawn.trial.x, drawn.trial.weight)]
    )
    columns: dict[str, Any] = dict(
        zip(
            ("effect_low", "effect", "effect_high"),
            np.quantile(before, _CENTRAL, axis=0),
            strict=True,
        )
    )
    for name, values in (
        ("unit", [each.mean - base for each in forecast]),
        ("outcome", [each.at_score(scores) for each in forecast]),
    ):
        columns[f"{name}_low"], _, columns[f"{name}_high"] = np.quantile(
            values, _CENTRAL, axis=(1, 2)
        )
    for name, own in (("share", choice), ("share_decided", original.choice)):
        columns[name] = own @ problem.weight / len(problem.weight)
    chosen = choice.argmax(axis=0)
    return Implications(
        problem.spec.baseline,
        problem.label(chosen, None),
        original.share(original.moved(choice)),
        before,
        after,
        pd.DataFrame(columns, actions),
        notes,
    )
