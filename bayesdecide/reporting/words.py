"""The rules of the regret table, named for readers."""

import pandas as pd

from bayesdecide.decision.results.bayes import BayesDecision

_NAMES = {
    "bayes": "The recommended rule",
    "expected_loss": "Least mean loss",
    "unrestricted": "Unit by unit, with no rule",
    "plug_in": "Plug-in estimate",
    "plug_in_mean": "Plug-in posterior mean",
    "significance_test": "Significance test at 5%",
    "random": "Same shares, at random",
}
_MOST_FIXED = 8


def shown_rules(decision: BayesDecision) -> pd.DataFrame:
    """Return the regret table with only the best few of the rules that give everyone one action."""
    table = decision.regret
    fixed = ~table.index.isin(list(_NAMES))
    rank = table["excess"].where(fixed).rank(method="first")
    if decision.evidence.continuous:  # neighbouring doses would repeat one row
        return table[~fixed | (rank == 1).to_numpy() | table.index.isin([decision.baseline])]
    return table[~fixed | (rank <= _MOST_FIXED).to_numpy()]


def action_name(action: object) -> str:
    """Write a label as it is, and a dose without its trailing digits."""
    return f"{action:.4g}" if isinstance(action, float) and len(str(action)) > 6 else str(action)


def evaluated_name(name: object) -> str:
    """Return a readable name for a row of an evaluation."""
    own = {
        "rule": "The rule",
        "bayes": "Bayes rule",
        "ignoring_spillovers": "Ignoring spillovers",
        "logged": "As logged",
        "baseline": "The baseline",
    }
    return (
        (_NAMES | own).get(name, f"Everyone: {action_name(name)}")
        if isinstance(name, str)
        else f"Everyone: {action_name(name)}"
    )


def rule_names(decision: BayesDecision, table: pd.DataFrame) -> list[str]:
    """Return a readable name for each row of a regret table."""
    actions = decision.evidence.actions
    fixed = dict(zip(decision.regret.index[-len(actions) :], actions, strict=True))
    names = [f"Everyone: {action_name(fixed[r])}" if r in fixed else _NAMES[r] for r in table.index]
    kept = table.get("feasible", [True] * len(table))
    return [
        name if fits else f"{name} (breaks a limit)" for name, fits in zip(names, kept, strict=True)
    ]
