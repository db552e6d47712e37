"""A rule that has been found. Every readable rule is a tree of questions with an action at each leaf."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.policies.questions import Cells, Compare, Missing, OfOneFeature, Question


@dataclass(frozen=True)
class Split:
    """A question, and the rule for each answer."""

    question: Question
    yes: Form
    no: Form


Form = Split | int  # a leaf is the position of its action
Path = tuple[tuple[Question, bool], ...]


def leaves(form: Form, path: Path = ()) -> Iterator[tuple[Path, int]]:
    """Yield each leaf's answers and its action, with yes before no."""
    if isinstance(form, Split):
        yield from leaves(form.yes, (*path, (form.question, True)))
        yield from leaves(form.no, (*path, (form.question, False)))
    else:
        yield path, form


def questions_of(form: Form) -> list[Question]:
    """Return a rule's questions, and those inside its scores and groups."""
    if not isinstance(form, Split):
        return []
    question = form.question
    inner = getattr(question, "terms", None) or getattr(question, "tests", ())
    asked = [question, *(part for part in inner if isinstance(part, Question))]
    return [*asked, *questions_of(form.yes), *questions_of(form.no)]


def features_of(form: Form) -> list[Feature]:
    """Return the features that a rule's questions read."""
    return list(dict.fromkeys(f for question in questions_of(form) for f in question.features))


def columns_of(form: Form) -> list[Any]:
    """Return the names of the columns that a rule's questions read."""
    return list(dict.fromkeys(feature.name for feature in features_of(form)))


def leaf_of(form: Form, cells: Cells) -> np.ndarray:
    """Return the number of each unit's leaf."""
    if not isinstance(form, Split):
        return np.zeros(len(cells.units), np.int16)
    later = leaf_of(form.no, cells) + sum(1 for _ in leaves(form.yes))
    return later + form.question.holds(cells) * (leaf_of(form.yes, cells) - later)


def assign(form: Form, cells: Cells) -> np.ndarray:
    """Return the position of each unit's action."""
    return np.array([action for _, action in leaves(form)]).take(leaf_of(form, cells))


def strangers(form: Form, cells: Cells) -> np.ndarray:
    """Tell which units are asked a question that the rule never saw their kind of answer to."""
    if not isinstance(form, Split):
        return np.zeros(len(cells.units), bool)
    deeper = np.where(
        form.question.holds(cells), strangers(form.yes, cells), strangers(form.no, cells)
    )
    return deeper | form.question.strange(cells)


def pruned(form: Form, cells: Cells, inside: np.ndarray | bool = True) -> Form:
    """Remove the splits that change no unit's action. A leaf only grows by that."""
    if not isinstance(form, Split):
        return form
    holds = form.question.holds(cells)
    yes, no = pruned(form.yes, cells, inside & holds), pruned(form.no, cells, inside & ~holds)
    differ = inside & (assign(yes, cells) != assign(no, cells))
    if not (differ & holds).any():
        return no
    return Split(form.question, yes, no) if (differ & ~holds).any() else yes


def with_leaves(form: Form, replace: Callable[[int], Form]) -> Form:
    """Put another rule in the place of each leaf."""
    if not isinstance(form, Split):
        return replace(form)
    return Split(form.question, with_leaves(form.yes, replace), with_leaves(form.no, replace))


def describe(path: Path) -> str:
    """Describe the units of a leaf, without what a later answer on the same feature makes idle."""
    known = {
        question.feature
        for question, answer in path
        if (isinstance(question, OfOneFeature) and not question.admits_missing(answer))
        or (isinstance(question, Missing) and not answer)
    }
    kept: dict[Any, str] = {}
    for question, answer in path:
        # A later bound on the same side is tighter, or its split would have been pruned.
        key: Any = id(question)
        if isinstance(question, Compare):
            key = (question.feature, question.bounds_below(answer))
        if isinstance(question, OfOneFeature):
            kept[key] = question.words(answer, may_be_missing=question.feature not in known)
        else:
            kept[key] = question.words(answer)
    return " and ".join(kept.values()) or "everyone"


def in_words(form: Form, actions: Sequence[Any], baseline: int) -> str:
    """State a rule as sentences, one for each action."""
    paths: dict[int, list[Path]] = {}
    for path, action in leaves(form):
        paths.setdefault(action, []).append(path)
    rest = baseline if baseline in paths else max(paths, key=lambda action: len(paths[action]))
    if len(paths) == 1:
        return f"Give everyone {actions[rest]!r}."
    lines = [
        f"Give {actions[action]!r} if " + ",\n  or if ".join(map(describe, own)) + "."
        for action, own in paths.items()
        if action != rest
    ]
    return "\n".join([*lines, f"Otherwise give {actions[rest]!r}."])
