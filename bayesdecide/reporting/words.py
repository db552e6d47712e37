"""The actions and the rules of a report's tables: which to show, and what to call them."""

from collections.abc import Hashable

import pandas as pd

from bayesdecide.decision.results.bayes import BayesDecision

DOSE_STRIDE = 8  # neighbouring doses on the grid would look almost the same
BREAKS_A_LIMIT = " (breaks a limit)"

_DECISION_RULES = {
    "bayes": "The recommended rule",
    "expected_loss": "Least mean loss",
    "unrestricted": "Unit by unit, with no rule",
    "plug_in": "Plug-in estimate",
    "plug_in_mean": "Plug-in posterior mean",
    "significance_test": "Significance test at 5%",
    "random": "Same shares, at random",
}
_EVALUATED_RULES = _DECISION_RULES | {
    "rule": "The rule",
    "bayes": "Bayes rule",
    "ignoring_spillovers": "Ignoring spillovers",
    "logged": "As logged",
    "baseline": "The baseline",
}
_MOST_CONSTANT_RULES = 8  # so that the table stays short with many actions
_LONGEST_EXACT_DOSE = 6  # characters


def shown_rules(decision: BayesDecision) -> pd.DataFrame:
    """Return the regret table with only the best few of the rules that give everyone one action."""
    table = decision.regret
    is_constant = ~table.index.isin(list(_DECISION_RULES))
    rank = table["excess"].where(is_constant).rank(method="first").to_numpy()
    if decision.evidence.continuous:  # neighbouring doses would repeat one row
        is_kept = (rank == 1) | table.index.isin([decision.baseline])
    else:
        is_kept = rank <= _MOST_CONSTANT_RULES
    return table[~is_constant | is_kept]


def action_name(action: Hashable) -> str:
    """Write a label as it is, and a dose without its trailing digits."""
    is_long_dose = isinstance(action, float) and len(str(action)) > _LONGEST_EXACT_DOSE
    return f"{action:.4g}" if is_long_dose else str(action)


def evaluated_name(label: Hashable) -> str:
    """Return a readable name for a row of an evaluation."""
    if isinstance(label, str) and label in _EVALUATED_RULES:
        return _EVALUATED_RULES[label]
    return _for_everyone(label)


def rule_names(decision: BayesDecision, table: pd.DataFrame) -> list[str]:
    """Return a readable name for each row of a regret table."""
    actions = decision.evidence.actions
    # The rules that give everyone one action end the regret table, in the actions' order.
    constant_rules = decision.regret.index[-len(actions) :]
    names = _DECISION_RULES | dict(zip(constant_rules, map(_for_everyone, actions), strict=True))
    feasible = table.get("feasible", [True] * len(table))
    return [
        names[label] if is_feasible else names[label] + BREAKS_A_LIMIT
        for label, is_feasible in zip(table.index, feasible, strict=True)
    ]


def _for_everyone(action: Hashable) -> str:
    return f"Everyone: {action_name(action)}"
