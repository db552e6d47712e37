"""Plots of learners, as they run and as they are replayed on logs."""

import numpy as np
from matplotlib.axes import Axes

from bayesdecide.offpolicy.replay import Replay
from bayesdecide.online.learner import Learner
from bayesdecide.reporting.plots.style import COLOURS, INK, Kinds, legend


def _regret(learner: Learner, ax: Axes) -> None:
    curve = learner.regret_curve()
    lines = ax.plot(curve.index + 1, curve, color=COLOURS[0])
    if np.isfinite(learner.bound):
        lines.append(ax.axhline(learner.bound, color=INK, linestyle=":"))
        legend(ax, lines, ["Regret", "Bound"])
    ax.set(xlabel="Round", ylabel="Total regret")


def _running_value(replay: Replay, ax: Axes) -> None:
    mean_loss = replay.to_frame()["loss"].expanding().mean().to_numpy()
    ax.plot(-mean_loss, color=COLOURS[0])
    ax.set(xlabel="Rounds played", ylabel="Mean value so far")


KINDS: Kinds = {Learner: {"regret": _regret}, Replay: {"value": _running_value}}
