"""Plots of rules, and of what budgets buy."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from bayesdecide.decision.curve import GainCurve
from bayesdecide.errors import InputError
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.policies.forms import Form, Split, leaves
from bayesdecide.policies.questions import OfOneFeature, Question
from bayesdecide.reporting.plots.style import GREY, INK, Kinds, band, colour_of, name_rows, short
from bayesdecide.reporting.words import action_name


def draw_policy(policy: Policy, ax: Axes) -> None:
    """Draw a readable rule's questions, or any other's shares."""
    return _tree(policy, ax) if isinstance(policy, ReadablePolicy) else _shares(policy, ax)


def _tree(policy: ReadablePolicy, ax: Axes) -> None:
    """Draw a rule from left to right, which leaves room for long questions and many leaves."""
    paths = [path for path, _ in leaves(policy.form)]
    depth, rows = max(map(len, paths)), iter(range(len(paths)))
    size, width = 9 if depth < 4 else 7, 76 // (depth + 1)

    def draw(form: Form, level: int) -> tuple[float, float]:
        if not isinstance(form, Split):
            at, colour = (depth, float(next(rows))), colour_of(policy.labels[form], policy.labels)
            text = short(action_name(policy.labels[form]), width)
            face = [0.75 + c / 4 for c in to_rgb(colour)]
        else:
            ends = [draw(side, level + 1) for side in (form.yes, form.no)]
            at, colour, face = (level, (ends[0][1] + ends[1][1]) / 2), GREY, [1.0] * 3
            question, *answers = _labels(form.question)
            text = textwrap.fill(question, width)
            for (x, y), answer in zip(ends, answers, strict=True):
                ax.plot([level, level, x], [at[1], y, y], color=GREY, linewidth=1.2, zorder=1)
                ax.annotate(
                    answer,
                    (level, y),
                    (4, 3 if y < at[1] else -10),
                    textcoords="offset points",
                    size=8,
                    color=INK,
                )
        box = {"boxstyle": "round,pad=0.4", "facecolor": face, "edgecolor": colour}
        ax.text(*at, text, ha="center", va="center", size=size, bbox=box, parse_math=False)
        return at

    draw(policy.form, 0)
    ax.set(xlim=(-0.55, depth + 0.45), ylim=(len(paths) - 0.4, -0.6))
    ax.set_axis_off()


def _labels(question: Question) -> tuple[str, str, str]:
    """Return the text of a node, and of its two branches, one of which takes missing values."""
    if isinstance(question, OfOneFeature):
        yes, no = (" or missing" * question.admits_missing(answer) for answer in (True, False))
        return f"{question.words_if_known(True)}?", f"yes{yes}", f"no{no}"
    takes_missing = question.words(False).endswith("(or missing)")
    return f"{question.words(True)}?", "yes", "no" + " or missing" * takes_missing


def _shares(policy: Policy, ax: Axes) -> None:
    if policy.actions is None:
        raise InputError("This policy keeps no units to plot. Plot its decision instead.")
    counts = policy.actions.value_counts().head(20)
    ax.barh(
        range(len(counts)),
        counts,
        color=[colour_of(a, policy.labels) for a in counts.index],
        height=0.7,
    )
    name_rows(ax, [action_name(action) for action in counts.index])
    ax.set_xlabel("Units")


def _curve(curve: GainCurve, ax: Axes) -> None:
    table = curve.to_frame()
    band(
        ax,
        table.index,
        table["gain"],
        table.get("gain_low", table["gain"]),
        table.get("gain_high", table["gain"]),
    )
    ax.axhline(0, color=INK, linewidth=0.8, linestyle=":")
    ax.set(xlabel="Budget per unit", ylabel="Gain per unit")


KINDS: Kinds = {
    ReadablePolicy: {"rule": _tree, "shares": _shares},
    Policy: {"shares": _shares},
    GainCurve: {"gain": _curve},
}
