"""Randomised trials whose outcomes tempt a model to fit the bulk and lose the mean.

Each outcome is a function of a generator, a number `x`, a `region` and whether the arm is the new one.
`WHOLE` have the same tail for everyone. `OTHERS` confine it to a segment, or add features,
zeros or a small arm.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit


@dataclass(frozen=True)
class Trial:
    """`effect` is the true average effect of the new arm, which a share `treated` get."""

    outcome: Callable
    effect: float
    rows: int = 2000
    treated: float = 0.5
    noise_features: int = 0

    def __call__(self, seed):
        """Return a table with the columns `arm` and `y` beside its features, and the true effect."""
        rng = np.random.default_rng([seed, self.rows, self.noise_features])
        table = pd.DataFrame(rng.normal(size=(self.rows, self.noise_features))).add_prefix("noise")
        table["x"] = rng.normal(size=self.rows)
        table["region"] = rng.choice(list("abcde"), self.rows)
        new = rng.random(self.rows) < self.treated
        y = self.outcome(rng, table["x"].to_numpy(), table["region"].to_numpy(), new)
        return table.assign(arm=np.where(new, "new", "old"), y=y), self.effect


def happens(rng, chance, like):
    return rng.random(len(like)) < chance


def write_offs(rng, x, region, new):
    direction = 1.0 * happens(rng, 0.03, x) - happens(rng, 0.01 + 0.04 * new, x)
    return 10 + 3 * x + 2 * new + rng.normal(0, 10, len(x)) + direction * rng.gamma(8, 25, len(x))


def rare_disasters(rng, x, region, new):
    usual = 30 * x + 20 * new + 100 * rng.standard_t(2.5, len(x))
    return usual - 1500 * happens(rng, 0.025 * new, x)


def big_spenders(rng, x, region, new):
    return rng.gamma(8, 10 + 190 * happens(rng, 0.01 * new, x))


def cheaper_but_for_a_few(rng, x, region, new):
    return (1 - 0.1 * new) * big_spenders(rng, x, region, new)


def whales(rng, x, region, new):
    return happens(rng, 0.3, x) * np.minimum(20 + 20 * rng.pareto(1.5, len(x)), 10_000)


def bursts(rng, x, region, new):
    return rng.poisson(2 - 0.2 * new + 60 * happens(rng, 0.005 + 0.01 * new, x))


def rare_harm(rng, x, region, new):
    return happens(rng, 0.01, x).astype(float)


def log_normal(rng, x, region, new):
    return rng.lognormal(3 + x / 2 + new / 10)


def losses_in_one_region(rng, x, region, new):
    return rng.normal(x + new, 3) - 80 * new * (region == "c") * happens(rng, 0.1, x)


def jackpots_at_the_top(rng, x, region, new):
    return rng.gamma(4, 5, len(x)) + 600 * new * (x > 1.2816) * happens(rng, 0.1, x)


def rare_crashes(rng, x, region, new):
    return rng.normal(x + 0.3 * new) - 40 * happens(rng, np.where(new, 0.012, 0.002), x)


def rare_purchases(rng, x, region, new):
    buys = happens(rng, (0.02 + 0.01 * new) * 2 * expit(x), x)
    return buys * rng.lognormal(4, 1, len(x))


def claims(rng, x, region, new):
    severe = happens(rng, np.where(new, 0.04, 0.01), x)
    return happens(rng, 0.4, x) * rng.exponential(np.where(severe, 2000, 100 - 20 * new))


def relapses_in_one_region(rng, x, region, new):
    return rng.poisson(3 - 0.5 * new) + rng.poisson(40, len(x)) * new * (region == "a") * happens(
        rng, 0.1, x
    )


def noisy_where_it_works(rng, x, region, new):
    return x + 0.8 * new * (x > 0.8416) + rng.normal(size=len(x)) * np.exp(x)


def skewed_in_a_small_arm(rng, x, region, new):
    return 2 * x + np.where(new, 5 - rng.exponential(6, len(x)), rng.normal(size=len(x)))


WHOLE = {
    "write-offs": Trial(write_offs, effect=2 - 200 * 0.04),
    "rare disasters": Trial(rare_disasters, effect=20 - 1500 * 0.025),
    "big spenders": Trial(big_spenders, effect=8 * 190 * 0.01, rows=3000),
    "cheaper but for a few": Trial(cheaper_but_for_a_few, effect=0.9 * 95.2 - 80, rows=3000),
    "whales": Trial(whales, effect=0.0, rows=3000),
    "bursts": Trial(bursts, effect=60 * 0.01 - 0.2),
    "rare harm": Trial(rare_harm, effect=0.0, rows=3000, treated=0.05),
    "log-normal": Trial(log_normal, effect=np.exp(3.725) - np.exp(3.625)),
}
OTHERS = {
    "losses in one region": Trial(losses_in_one_region, effect=1 - 80 * 0.2 * 0.1),
    "jackpots at the top": Trial(jackpots_at_the_top, effect=600 * 0.1 * 0.1),
    "rare crashes, ten features": Trial(rare_crashes, effect=0.3 - 40 * 0.01, noise_features=8),
    "rare purchases": Trial(rare_purchases, effect=0.01 * np.exp(4.5), rows=3000),
    "claims": Trial(claims, effect=0.4 * (0.04 * 2000 + 0.96 * 80 - 0.01 * 2000 - 0.99 * 100)),
    "relapses in one region": Trial(relapses_in_one_region, effect=-0.5 + 40 * 0.2 * 0.1),
    "noisy where it works": Trial(noisy_where_it_works, effect=0.8 * 0.2, rows=1500),
    "skewed in a small arm": Trial(skewed_in_a_small_arm, effect=-1.0, rows=600, treated=0.1),
}
TRIALS = WHOLE | OTHERS
