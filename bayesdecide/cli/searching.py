"""Reading the options that name a rule class and limits."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import bayesdecide as bd
from bayesdecide.cli.settings import SearchSettings
from bayesdecide.cli.values import group_of, number_list, split_pair
from bayesdecide.constraints import Budget, Capacity, Constraint, Eligible, Floor, Parity
from bayesdecide.errors import InputError
from bayesdecide.rules import Constant, Linear, Quadrant, Rule, Threshold, Tree

type _ActionOf = Callable[[str], Hashable]  # from a typed label to the action that it stands for

_RULES_WITH_FEATURES = {
    "tree": Tree,
    "threshold": Threshold,
    "quadrant": Quadrant,
    "linear": Linear,
}


def search_arguments(
    settings: SearchSettings, features: Sequence[Hashable], action_of: _ActionOf
) -> dict[str, Any]:
    """Return all these options as `decide` takes them."""
    criterion = None if settings.cvar is None else bd.criteria.CVaR(settings.cvar)
    return {
        "rule": rule_of(settings, features),
        "constraints": _constraints(settings, action_of),
        "criterion": criterion,
        "time_limit": settings.time_limit,
    }


def columns_searched(settings: SearchSettings) -> list[str]:
    """Return the columns that the rule and the constraints read."""
    constraints = _constraints(
        settings, action_of=str
    )  # their columns do not depend on the actions
    limited = [name for constraint in constraints for name in constraint.columns]
    return [*settings.rule_features, *limited]


def rule_of(settings: SearchSettings, features: Sequence[Hashable]) -> Rule | None:
    """Return the rule class, if one is asked for. A tree's options imply a tree."""
    tree_options = {}
    if settings.depth is not None:
        tree_options["depth"] = settings.depth
    if settings.min_leaf is not None:
        tree_options["min_leaf"] = settings.min_leaf
    name = settings.rule
    if name is None and tree_options:
        name = "tree"

    if (tree_options and name != "tree") or (
        settings.rule_features and name not in _RULES_WITH_FEATURES
    ):
        raise InputError(
            "--depth and --min-leaf go with --rule tree, and --rule-features with a rule that asks questions."
        )
    if name is None:
        return None
    if name == "constant":
        return Constant()
    return _RULES_WITH_FEATURES[name](features=settings.rule_features or features, **tree_options)


def _constraints(settings: SearchSettings, action_of: _ActionOf) -> list[Constraint]:
    constraints: list[Constraint] = []
    if settings.budget is not None:
        constraints.append(Budget(total=settings.budget))
    if settings.budget_per_unit is not None:
        constraints.append(Budget(per_unit=settings.budget_per_unit))
    constraints += [_quota(Capacity, "--capacity", text, action_of) for text in settings.capacities]
    constraints += [_quota(Floor, "--floor", text, action_of) for text in settings.floors]
    constraints += [_parity(text, action_of) for text in settings.parities]
    constraints += [_eligibility(text, action_of) for text in settings.eligibles]
    return constraints


def _quota(
    kind: type[Capacity | Floor], option: str, text: str, action_of: _ActionOf
) -> Constraint:
    """Read LABEL=COUNT or LABEL=PERCENT%, with an optional @GROUP."""
    quota, _, group_text = text.partition("@")
    label, amount_text = split_pair(
        quota, option, "LABEL=COUNT or LABEL=PERCENT%, such as training=30%"
    )
    is_percentage = amount_text.endswith("%")
    amount = number_list(amount_text.removesuffix("%"), option)[0]
    if not (is_percentage or amount.is_integer()):
        raise InputError(f"{option} takes a whole count, or a share with %, not {amount_text!r}.")
    action = action_of(label)
    group = group_of(group_text, option) if group_text else None
    if is_percentage:
        return kind(action, share=amount / 100, group=group)
    return kind(action, count=amount, group=group)


def _parity(text: str, action_of: _ActionOf) -> Parity:
    usage = "LABEL=PERCENT%@COL, such as training=5%@sex"
    limit, _, column = text.partition("@")
    label, difference = split_pair(limit, "--parity", usage)
    if not (column and difference.endswith("%")):
        raise InputError(f"--parity takes {usage}.")
    percentage = number_list(difference.removesuffix("%"), "--parity")[0]
    return Parity(action_of(label), column.strip(), percentage / 100)


def _eligibility(text: str, action_of: _ActionOf) -> Eligible:
    label, _, group_text = text.partition("@")
    return Eligible(action_of(label), group_of(group_text, "--eligible's group"))
