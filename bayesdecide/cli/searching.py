"""Reading the options that name a rule class and limits."""

from collections.abc import Callable, Sequence
from typing import Any

import bayesdecide as bd
from bayesdecide.cli.request import Searching
from bayesdecide.cli.values import group_of, number_list, split_pair
from bayesdecide.errors import InputError


def rule_of(request: Searching, features: Sequence[Any]) -> Any:
    """Return the rule class, or None."""
    tree = {
        n: getattr(request, n) for n in ("depth", "min_leaf") if getattr(request, n) is not None
    }
    name = request.rule or ("tree" if tree else None)
    if (tree and name != "tree") or (request.rule_features and name in (None, "constant")):
        raise InputError(
            "--depth and --min-leaf go with --rule tree, and --rule-features with a rule that asks questions."
        )
    if name in (None, "constant"):
        return name and bd.rules.Constant()
    return getattr(bd.rules, str(name).title())(features=request.rule_features or features, **tree)


def constraints_of(request: Searching, action_of: Callable[[str], Any]) -> list[Any]:
    """Return the constraints. `action_of` turns a typed label into the action that it stands for."""
    kinds, found = bd.constraints, list[Any]()
    for name in ("total", "per_unit"):
        if (amount := request.budget if name == "total" else request.budget_per_unit) is not None:
            found.append(kinds.Budget(**{name: amount}))
    for kind, option, texts in (
        (kinds.Capacity, "--capacity", request.capacities),
        (kinds.Floor, "--floor", request.floors),
    ):
        for head, _, group in (text.partition("@") for text in texts):
            label, amount_text = split_pair(
                head, option, "LABEL=COUNT or LABEL=PERCENT%, such as training=30%"
            )
            size = number_list(amount_text.removesuffix("%"), option)[0]
            if not (amount_text.endswith("%") or size.is_integer()):
                raise InputError(
                    f"{option} takes a whole count, or a share with %, not {amount_text!r}."
                )
            given: dict[str, Any] = (
                {"share": size / 100} if amount_text.endswith("%") else {"count": size}
            )
            found.append(
                kind(action_of(label), **given, group=group_of(group, option) if group else None)
            )
    for head, _, by in (text.partition("@") for text in request.parities):
        label, gap = split_pair(head, "--parity", "LABEL=PERCENT%@COL, such as training=5%@sex")
        if not (by and gap.endswith("%")):
            raise InputError("--parity takes LABEL=PERCENT%@COL, such as training=5%@sex.")
        found.append(
            kinds.Parity(action_of(label), by.strip(), number_list(gap[:-1], "--parity")[0] / 100)
        )
    for label, _, group in (text.partition("@") for text in request.eligibles):
        found.append(kinds.Eligible(action_of(label), group_of(group, "--eligible's group")))
    return found


def options_of(
    request: Searching, features: Sequence[Any], action_of: Callable[[str], Any]
) -> dict[str, Any]:
    """Return all these options as `decide` takes them."""
    criterion = None if request.cvar is None else bd.criteria.CVaR(request.cvar)
    return {
        "rule": rule_of(request, features),
        "constraints": constraints_of(request, action_of),
        "criterion": criterion,
        "time_limit": request.time_limit,
    }


def columns_of(request: Searching) -> list[str]:
    """Return the columns that the rule and the constraints read."""
    return [
        *request.rule_features,
        *(name for each in constraints_of(request, str) for name in each.columns),
    ]
