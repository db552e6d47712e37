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
from bayesdecide.solvers.search_state import Search
from bayesdecide.solvers.searches.unrestricted import UnrestrictedSearch


@singledispatch
def search_of(rule: Rule, search_problem: Any) -> Search:
    """Return the search of a rule's class on a `SearchProblem`'s units."""
    raise NotImplementedError


@search_of.register
def _unrestricted(rule: Unrestricted, search_problem: Any) -> Search:
    return UnrestrictedSearch(search_problem.population.baseline)


@search_of.register
def _quadrant(rule: Quadrant, search_problem: Any) -> Search:
    from bayesdecide.solvers.searches.quadrant import QuadrantSearch

    return QuadrantSearch(
        search_problem.columns(), search_problem.cells, search_problem.population.baseline
    )


@search_of.register
def _linear(rule: Linear, search_problem: Any) -> Search:
    from bayesdecide.solvers.searches.linear import LinearSearch

    return LinearSearch(
        search_problem.columns(), search_problem.cells, search_problem.population.baseline
    )


@search_of.register
def _tree(rule: Constant | Threshold | Tree, search_problem: Any) -> Search:
    from bayesdecide.solvers.searches.trees.search import TreeSearch

    tree = rule if isinstance(rule, Tree) else Tree(int(isinstance(rule, Threshold)))
    return TreeSearch(
        tree,
        search_problem.columns(),
        search_problem.cells,
        search_problem.population.baseline,
        search_problem.logged,
        search_problem.counted,
        search_problem.limited,
    )
