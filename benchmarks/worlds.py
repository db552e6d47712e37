"""Decision problems with a known truth. None was used in choosing the model's defaults."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

FRESH = 4000


@dataclass(frozen=True)
class World:
    """`means` gives each action's mean outcome, and `chances` its relative chance of being taken."""

    rows: int
    width: int
    means: Callable
    costs: tuple
    chances: Callable = lambda x: [1, 1]
    noise: Callable = lambda rng, mean, x: mean + rng.normal(size=len(mean))

    def draw(self, seed, rows=None):
        """Return the logged table, fresh units, and their true (unit, action) means."""
        rng, rows = np.random.default_rng(seed), rows or self.rows
        shared = rng.normal(size=(rows + FRESH, 1))
        x = pd.DataFrame(
            0.9 * rng.normal(size=(rows + FRESH, self.width)) + 0.44 * shared
        ).add_prefix("x")
        x["region"] = rng.choice(list("abcde"), len(x), p=[0.35, 0.25, 0.2, 0.15, 0.05])
        means, odds = (
            np.column_stack([each + 0 * x.x0 for each in f(x)]) for f in (self.means, self.chances)
        )
        action = (
            rng.random((len(x), 1)) > (odds / odds.sum(axis=1, keepdims=True)).cumsum(axis=1)
        ).sum(axis=1)
        table = x.assign(
            action=action, outcome=self.noise(rng, means[np.arange(len(x)), action], x)
        )
        return table[:rows], x[rows:], means[rows:]


def around(middle, effect):
    """Put half of the effect on either side, so that neither action is the simple one."""
    return [middle - effect / 2, middle + effect / 2]


def zero_heavy(rng, mean, x):
    earns = expit(0.5 + 0.7 * x.x0)
    return (rng.random(len(x)) < earns) * mean / earns * rng.weibull(1.2, len(x)) / 0.9407


WORLDS = {
    "skewed money": World(
        3000,
        6,
        lambda x: [
            m := 900 * np.exp(0.5 * x.x0 + 0.2 * (x.region == "a")),
            m * (1.15 + 0.3 * np.tanh(x.x1)),
        ],
        (0, 150),
        noise=zero_heavy,
    ),
    "many irrelevant features": World(
        1200,
        50,
        lambda x: around(x.x0 + np.cos(2 * x.x1), 0.7 * np.tanh(x.x2) + 0.4 * (x.x3 > 0.5)),
        (0, 0.1),
    ),
    "two bumps": World(
        2500,
        5,
        lambda x: around(
            x.x2 / 2,
            1.5 * np.exp(-((x.x0 - 1) ** 2) - x.x1**2)
            + 1.5 * np.exp(-((x.x0 + 1) ** 2) - (x.x1 - 1) ** 2),
        ),
        (0, 0.6),
    ),
    "strong confounding": World(
        1500,
        8,
        lambda x: [m := 2 * np.tanh(x.x0 + x.x1 / 2) + x.x2**2 / 2, m + 0.3 + 0.4 * x.x3],
        (0, 0.3),
        chances=lambda x: [0.05 + expit(-2 * x.x0 - x.x1), 0.05 + expit(2 * x.x0 + x.x1)],
    ),
    "rare conversions": World(
        20_000,
        4,
        lambda x: [p := expit(-5 + 0.8 * x.x0), p * (1.5 + 0.7 * np.tanh(x.x1))],
        (0, 0.004),
        noise=lambda rng, mean, x: 1 * (rng.random(len(x)) < mean),
    ),
    "rules by region": World(
        2000,
        6,
        lambda x: around(
            np.abs(x.x0) + (x.region == "b"),
            np.where(x.region.isin(["a", "d"]), 1.0 * (x.x1 > 0), 0.8 * (x.x2 < -0.4)),
        ),
        (0, 0.4),
    ),
    "effect follows risk": World(
        2000,
        6,
        lambda x: [m := 0.6 * x.x0 + 0.5 * x.x1 * x.x2 + 0.4 * np.abs(x.x3), 1.4 * m],
        (0, 0.15),
    ),
    "three actions": World(
        3000,
        6,
        lambda x: [m := x.x0 + np.sin(x.x1), m + 0.5 * x.x2, m + 0.8 * (x.x3 > 0) - 0.3 * x.x2],
        (0, 0.1, 0.4),
        chances=lambda x: [2, 1, 1],
    ),
}
