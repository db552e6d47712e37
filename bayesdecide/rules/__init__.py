"""Classes of rules for `decide` and `solve` to search.

A rule's features are separate from the model's, so one may adjust for a column without targeting on it.
By default they are the model's features, or for `solve` all the columns given.
"""

from bayesdecide.rules.classes import (
    Constant,
    Linear,
    Quadrant,
    Rule,
    Threshold,
    Tree,
    Unrestricted,
)

__all__ = ["Constant", "Linear", "Quadrant", "Rule", "Threshold", "Tree", "Unrestricted"]
