"""Which search serves each rule class. A class defined anywhere can register its own.

Searches are imported when they are used, since some are compiled.
"""

from functools import singledispatch
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from bayesdecide.solvers.search_problem import SearchProblem


@singledispatch
def search_of(rule: Rule, problem: "SearchProblem") -> Search:
    """Return the search of a rule's class on a problem's units."""
    raise NotImplementedError


@search_of.register(Unrestricted)
def _unrestricted(rule: Unrestricted, problem: "SearchProblem") -> Search:
    return UnrestrictedSearch(problem.population.baseline)


@search_of.register(Quadrant)
def _quadrant(rule: Quadrant, problem: "SearchProblem") -> Search:
    from bayesdecide.solvers.searches.quadrant import QuadrantSearch

    return QuadrantSearch(problem.columns(), problem.cells, problem.population.baseline)


@search_of.register(Linear)
def _linear(rule: Linear, problem: "SearchProblem") -> Search:
    from bayesdecide.solvers.searches.linear import LinearSearch

    return LinearSearch(problem.columns(), problem.cells, problem.population.baseline)


@search_of.register(Constant)
def _constant(rule: Constant, problem: "SearchProblem") -> Search:
    return _tree(Tree(depth=0), problem)


@search_of.register(Threshold)
def _threshold(rule: Threshold, problem: "SearchProblem") -> Search:
    return _tree(Tree(depth=1), problem)


@search_of.register(Tree)
def _tree(rule: Tree, problem: "SearchProblem") -> Search:
    from bayesdecide.solvers.searches.trees.search import TreeSearch

    return TreeSearch(
        rule=rule,
        columns=problem.columns(),
        cells=problem.cells,
        baseline=problem.population.baseline,
        logged=problem.logged,
        counted=problem.counted,
        limited=problem.limited,
    )
