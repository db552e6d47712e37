"""The questions that a rule asks of a unit. Each answers for a table, and states itself in words."""

from bayesdecide.policies.questions.basic import (
    Cells,
    Compare,
    Flag,
    LinearIndex,
    Missing,
    OfOneFeature,
    OneOf,
    Question,
)
from bayesdecide.policies.questions.groups import (
    AllOf,
    HasLabel,
    Known,
    Member,
    finite_ends,
    membership,
)

__all__ = [
    "AllOf",
    "Cells",
    "Compare",
    "Flag",
    "HasLabel",
    "Known",
    "LinearIndex",
    "Member",
    "Missing",
    "OfOneFeature",
    "OneOf",
    "Question",
    "finite_ends",
    "membership",
]
