"""Which search serves each rule class. A class defined anywhere can register its own.

Searches are imported when they are used, since some are compiled.
"""

from functools import singledispatch
from typing import Any

from bayesdecide.rules.classes import (
    Constant,
    Linear,
    Quadrant,
    Rule,
    Threshold,
    Tree,
    Unrestricted,
)
from bayesdecide.solvers.goal import Search
from bayesdecide.solvers.unrestricted import UnrestrictedSearch


@singledispatch
def search_of(rule: Rule, task: Any) -> Search:
    """Return the search of a rule's class on a `Task`'s units."""
    raise NotImplementedError


@search_of.register
def _unrestricted(rule: Unrestricted, task: Any) -> Search:
    return UnrestrictedSearch(task.scope.baseline)


@search_of.register
def _quadrant(rule: Quadrant, task: Any) -> Search:
    from bayesdecide.solvers.quadrant import QuadrantSearch

    return QuadrantSearch(task.columns(), task.cells, task.scope.baseline)


@search_of.register
def _linear(rule: Linear, task: Any) -> Search:
    from bayesdecide.solvers.linear import LinearSearch

    return LinearSearch(task.columns(), task.cells, task.scope.baseline)


@search_of.register
def _tree(rule: Constant | Threshold | Tree, task: Any) -> Search:
    from bayesdecide.solvers.trees.search import TreeSearch

    tree = rule if isinstance(rule, Tree) else Tree(int(isinstance(rule, Threshold)))
    return TreeSearch(
        tree,
        task.columns(),
        task.cells,
        task.scope.baseline,
        task.logged,
        task.counted,
        task.limited,
    )
