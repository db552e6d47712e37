"""The form of a readable rule: a tree of questions with an action at each leaf.

Every readable class of rules has this one form. A threshold is one split, a quadrant is two, and a
linear rule is one split on a weighted sum.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.policies.questions import Cells, Question


@dataclass(frozen=True)
class Split:
    """A question, and the rule for each answer."""

    question: Question
    yes: Form
    no: Form


Form = Split | int  # a leaf is the position of its action
Path = tuple[tuple[Question, bool], ...]  # the questions and answers that lead to a leaf


def leaves(form: Form, path: Path = ()) -> Iterator[tuple[Path, int]]:
    """Yield each leaf's answers and its action, with yes before no."""
    if isinstance(form, Split):
        yield from leaves(form.yes, (*path, (form.question, True)))
        yield from leaves(form.no, (*path, (form.question, False)))
    else:
        yield path, form


def features_of(form: Form) -> list[Feature]:
    """Return the features that a rule's questions read, in the order in which they are first read."""
    if not isinstance(form, Split):
        return []
    features = [*form.question.features, *features_of(form.yes), *features_of(form.no)]
    return list(dict.fromkeys(features))


def columns_of(form: Form) -> list[Any]:
    """Return the names of the columns that a rule's questions read."""
    return list(dict.fromkeys(feature.name for feature in features_of(form)))


def leaf_of(form: Form, cells: Cells) -> np.ndarray:
    """Return the number of each unit's leaf, in the order of `leaves`."""
    if not isinstance(form, Split):
        return np.zeros(len(cells.units), np.int16)
    n_leaves_if_yes = sum(1 for _ in leaves(form.yes))
    if_no = leaf_of(form.no, cells) + n_leaves_if_yes
    says_yes = form.question.holds(cells)
    if_yes = leaf_of(form.yes, cells)
    return if_no + says_yes * (if_yes - if_no)  # np.where, without a branch for each unit


def assign(form: Form, cells: Cells) -> np.ndarray:
    """Return the position of each unit's action."""
    actions = np.array([action for _, action in leaves(form)])
    return actions.take(leaf_of(form, cells))


def unsupported(form: Form, cells: Cells) -> np.ndarray:
    """Tell which units meet a question with a kind of value that the rule was not learned from."""
    if not isinstance(form, Split):
        return np.zeros(len(cells.units), bool)
    says_yes = form.question.holds(cells)
    further_down = np.where(says_yes, unsupported(form.yes, cells), unsupported(form.no, cells))
    return further_down | form.question.unsupported(cells)


def pruned(form: Form, cells: Cells, inside: np.ndarray | bool = True) -> Form:
    """Remove the splits that change the action of no unit `inside`. A leaf only grows by that."""
    if not isinstance(form, Split):
        return form
    says_yes = form.question.holds(cells)
    yes = pruned(form.yes, cells, inside & says_yes)
    no = pruned(form.no, cells, inside & ~says_yes)
    sides_differ = inside & (assign(yes, cells) != assign(no, cells))
    if not (sides_differ & says_yes).any():
        return no
    if not (sides_differ & ~says_yes).any():
        return yes
    return Split(form.question, yes, no)


def with_leaves(form: Form, replace: Callable[[int], Form]) -> Form:
    """Put another rule in the place of each leaf."""
    if not isinstance(form, Split):
        return replace(form)
    return Split(form.question, with_leaves(form.yes, replace), with_leaves(form.no, replace))
