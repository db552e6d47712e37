"""A readable rule in sentences."""

from collections.abc import Hashable, Sequence

from bayesdecide.data.features import Feature
from bayesdecide.policies.forms import Form, Path, leaves
from bayesdecide.policies.questions import Compare, Missing, OfOneFeature


def in_words(form: Form, actions: Sequence[Hashable], baseline: int) -> str:
    """State a rule as a sentence for each action, with the baseline or the most scattered one last."""
    paths_by_action: dict[int, list[Path]] = {}
    for path, action in leaves(form):
        paths_by_action.setdefault(action, []).append(path)
    if baseline in paths_by_action:
        otherwise = baseline
    else:
        otherwise = max(paths_by_action, key=lambda action: len(paths_by_action[action]))
    if len(paths_by_action) == 1:
        return f"Give everyone {actions[otherwise]!r}."
    sentences = [
        f"Give {actions[action]!r} if " + ",\n  or if ".join(map(describe_leaf, paths)) + "."
        for action, paths in paths_by_action.items()
        if action != otherwise
    ]
    return "\n".join([*sentences, f"Otherwise give {actions[otherwise]!r}."])


def describe_leaf(path: Path) -> str:
    """Describe the units of a leaf, without the conditions that a later one implies."""
    never_missing = _never_missing(path)
    conditions: dict[Hashable, str] = {}
    for question, answer in path:
        key: Hashable = id(question)
        if isinstance(question, Compare):
            # A later bound on the same side is tighter, or its split would have been pruned.
            key = (question.feature, question.bounds_below(answer))
        if isinstance(question, OfOneFeature):
            may_be_missing = question.feature not in never_missing
            conditions[key] = question.words(answer, may_be_missing=may_be_missing)
        else:
            conditions[key] = question.words(answer)
    return " and ".join(conditions.values()) or "everyone"


def _never_missing(path: Path) -> set[Feature]:
    """Return the features that every unit of a leaf has a value of."""
    return {
        question.feature
        for question, answer in path
        if (isinstance(question, OfOneFeature) and not question.admits_missing(answer))
        or (isinstance(question, Missing) and not answer)
    }
