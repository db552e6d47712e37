"""Effective draws a second for each family's additive model, against a bound on nutpie's

Running nutpie to the end would take hours. It runs for a fixed time instead, and every iteration
that it finishes, warm-up included, is counted as a fully independent draw.
"""

import time

import numpy as np
from scipy.special import expit

import bayesdecide as bd
from benchmarks.measures import ess, fit, timed, trial, unit_effects

SECONDS = {2_000: 3, 100_000: 15}
OUTCOMES = {
    "heteroscedastic": lambda rng, m, t: rng.normal(m, np.exp(t.x2 / 2)),
    "student_t": lambda rng, m, t: m + rng.standard_t(4, len(m)),
    "bernoulli": lambda rng, m, t: rng.random(len(m)) < expit(m - 1),
    "binomial": lambda rng, m, t: rng.binomial(10, expit(m - 1)),
    "poisson": lambda rng, m, t: rng.poisson(np.exp(m)),
    "negative_binomial": lambda rng, m, t: rng.poisson(np.exp(m) * rng.gamma(2, 0.5, len(m))),
    "gamma": lambda rng, m, t: np.exp(m) * rng.gamma(2, 0.5, len(m)),
    "lognormal": lambda rng, m, t: np.exp(rng.normal(m)),
    "hurdle": lambda rng, m, t: (
        np.exp(m) * rng.gamma(2, 0.5, len(m)) * (rng.random(len(m)) < expit(m))
    ),
}


def iterations_a_second(model, seconds):
    import nutpie

    compiled = nutpie.compile_pymc_model(model)
    sampler = nutpie.sample(
        compiled, chains=2, draws=10_000, seed=1, progress_bar=False, blocking=False
    )
    time.sleep(seconds)
    trace = sampler.abort()
    groups = (group for group in ("warmup_sample_stats", "sample_stats") if group in trace)
    return sum(int((trace[group]["n_steps"] > 0).sum()) for group in groups) / seconds


def main():
    fit(trial(300).assign(outcome=lambda t: t.outcome > 0))
    for rows, seconds in SECONDS.items():
        for family, simulate in OUTCOMES.items():
            table = trial(rows, features=5, additive=True)
            mean = (
                0.4 * table.x1
                + 0.3 * np.sin(2 * table.x0)
                + table.action * (0.2 + 0.2 * np.tanh(table.x0))
            )
            table = table.assign(outcome=simulate(np.random.default_rng(1), mean, table), trials=10)
            options = {"family": family, "trials": "trials" if family == "binomial" else None}
            posterior, ours = timed(fit, table, priors=bd.Priors().additive(), **options)
            rate = np.median(ess(unit_effects(posterior, table))) / ours
            bound = iterations_a_second(posterior.to_pymc(), seconds)
            print(
                f"{family}, {rows:,} rows: {ours:.1f} s, {rate:.0f} a second against at most "
                f"{bound:.1f}. Ratio at least {rate / bound:.1f}",
                flush=True,
            )
