"""Plots of rules, and of what budgets buy."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from bayesdecide.decision.curve import GainCurve
from bayesdecide.errors import InputError
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.policies.forms import Form, Split, leaves
from bayesdecide.policies.questions import OfOneFeature, Question
from bayesdecide.reporting.plots.style import (
    DOTTED,
    GREY,
    INK,
    Kinds,
    band,
    colour_of,
    name_rows,
    short,
)
from bayesdecide.reporting.words import action_name

_MOST_ACTIONS = 20  # more bars would crowd the plot
_CHARACTERS_ACROSS = 76  # shared among a diagram's levels
_DEPTH_OF_SMALL_PRINT = 4


def draw_policy(policy: Policy, ax: Axes) -> None:
    """Draw a readable rule's questions, or any other's shares."""
    if isinstance(policy, ReadablePolicy):
        _tree(policy, ax)
    else:
        _shares(policy, ax)


def _tree(policy: ReadablePolicy, ax: Axes) -> None:
    """Draw a rule from left to right, which leaves room for long questions and many leaves.

    A node's position is its level and its row. Every leaf has its own row, at the last level.
    """
    paths = [path for path, _ in leaves(policy.form)]
    depth = max(map(len, paths))
    free_rows = iter(range(len(paths)))
    font_size = 9 if depth < _DEPTH_OF_SMALL_PRINT else 7
    width = _CHARACTERS_ACROSS // (depth + 1)

    def draw_box(level: int, row: float, text: str, *, edge: str, face: list[float]) -> None:
        box = {"boxstyle": "round,pad=0.4", "facecolor": face, "edgecolor": edge}
        ax.text(
            level, row, text, ha="center", va="center", size=font_size, bbox=box, parse_math=False
        )

    def draw_node(form: Form, level: int) -> tuple[int, float]:
        if not isinstance(form, Split):
            row = float(next(free_rows))
            action = policy.labels[form]
            colour = colour_of(action, policy.labels)
            tint = [0.75 + channel / 4 for channel in to_rgb(colour)]
            draw_box(depth, row, short(action_name(action), width), edge=colour, face=tint)
            return depth, row
        yes = draw_node(form.yes, level + 1)
        no = draw_node(form.no, level + 1)
        row = (yes[1] + no[1]) / 2
        question, yes_label, no_label = _labels(form.question)
        _draw_branch(ax, (level, row), yes, yes_label)
        _draw_branch(ax, (level, row), no, no_label)
        draw_box(level, row, textwrap.fill(question, width), edge=GREY, face=[1.0, 1.0, 1.0])
        return level, row

    draw_node(policy.form, 0)
    ax.set(xlim=(-0.55, depth + 0.45), ylim=(len(paths) - 0.4, -0.6))
    ax.set_axis_off()


def _draw_branch(ax: Axes, parent: tuple[int, float], child: tuple[int, float], label: str) -> None:
    """Draw an elbow from a question to one of its answers, with the label outside the corner."""
    level, row = parent
    child_level, child_row = child
    ax.plot(
        [level, level, child_level],
        [row, child_row, child_row],
        color=GREY,
        linewidth=1.2,
        zorder=1,
    )
    offset = (4, 3) if child_row < row else (4, -10)
    ax.annotate(label, (level, child_row), offset, textcoords="offset points", size=8, color=INK)


def _labels(question: Question) -> tuple[str, str, str]:
    """Return the text of a node, and of its two branches, one of which takes missing values."""
    if isinstance(question, OfOneFeature):
        yes = "yes or missing" if question.admits_missing(True) else "yes"
        no = "no or missing" if question.admits_missing(False) else "no"
        return f"{question.words_if_known(True)}?", yes, no
    no = "no or missing" if question.words(False).endswith("(or missing)") else "no"
    return f"{question.words(True)}?", "yes", no


def _shares(policy: Policy, ax: Axes) -> None:
    if policy.actions is None:
        raise InputError("This policy keeps no units to plot. Plot its decision instead.")
    counts = policy.actions.value_counts().head(_MOST_ACTIONS)
    colours = [colour_of(action, policy.labels) for action in counts.index]
    ax.barh(range(len(counts)), counts, color=colours, height=0.7)
    name_rows(ax, [action_name(action) for action in counts.index])
    ax.set_xlabel("Units")


def _curve(curve: GainCurve, ax: Axes) -> None:
    table = curve.to_frame()
    gain = table["gain"]
    band(ax, table.index, gain, low=table.get("gain_low", gain), high=table.get("gain_high", gain))
    ax.axhline(0, **DOTTED)
    ax.set(xlabel="Budget per unit", ylabel="Gain per unit")


KINDS: Kinds = {
    ReadablePolicy: {"rule": _tree, "shares": _shares},
    Policy: {"shares": _shares},
    GainCurve: {"gain": _curve},
}
