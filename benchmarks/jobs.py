"""The survey's jobs: every public feature, on tables that nothing was tuned to.

A job takes a number of rows, and returns the work and its floor. Neither's set-up is timed.
"""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesdecide as bd
from bayesdecide.runtime.parallel import in_parallel
from benchmarks.families import OUTCOMES

FOLDER = tempfile.TemporaryDirectory()
NET = bd.losses.NetBenefit(1, cost={"a1": 0.25})
COSTS = {"a1": "price"}


@cache
def people(rows, features=6, actions=2, levels=8, family=None, seed=0):
    """Skewed, whole, binary and gappy numbers, and a category with levels of unequal sizes."""
    rng = np.random.default_rng([rows, seed])
    draws = [rng.normal, rng.lognormal, rng.uniform, partial(rng.poisson, 3)]
    table = pd.DataFrame({f"x{i}": draws[i % 4](size=rows) for i in range(features - 1)})
    size = 1 / np.arange(1, levels + 1) ** 0.5
    place, arm = rng.choice(levels, rows, p=size / size.sum()), rng.integers(actions, size=rows)
    last = table.iloc[:, -1].rank(pct=True)
    effect = (arm > 0) * (0.2 + 0.3 * np.sin(table.x0 + arm) + 0.2 * (place % 3 == 0))
    mean = 0.4 * np.cos(table.x0) + 0.5 * last + 0.2 * np.sin(place) + effect - 0.5
    outcome = (
        mean + rng.normal(size=rows) if family is None else 1.0 * OUTCOMES[family](rng, mean, table)
    )
    if features > 2:
        table.loc[rng.random(rows) < 0.05, "x1"] = np.nan
    return table.assign(
        place=np.char.add("p", place.astype(str)),
        arm=np.char.add("a", arm.astype(str)),
        outcome=outcome,
        price=rng.uniform(0.1, 0.4, rows).round(3),
        urban=rng.random(rows) < expit(table.x0),
        trials=10,
    )


def roles(table):
    features = [name for name in table if name[0] == "x" or name == "place"]
    return {"outcome": "outcome", "action": "arm", "features": features}


def fit(table, **options):
    return bd.fit(table, **roles(table), progress=False, **options)


@cache
def fitted(rows=2000, **shape):
    return fit(people(rows, **shape), family=shape.get("family"))


def replay(posterior, units):
    """The floor of any decision: each unit's mean under each action and draw, and no more."""
    encoded = posterior.read_units(units)[1]
    for _ in in_parallel(
        lambda tile: posterior.forecast(encoded[tile]), posterior.tiles(len(units))
    ):
        pass


def fitting(rows, options=None, **shape):
    return partial(fit, people(rows, **shape), **options or {}), None


def deciding(rows, loss=NET, options=None, **shape):
    posterior, units = fitted(**shape), people(rows, seed=1, **shape)

    def work():
        decision = bd.decide(posterior, loss, units, progress=False, **options or {})
        return decision.to_frame(), decision.regret

    return work, partial(replay, posterior, units)


def searching(rows, **options):
    return deciding(rows, options=options)


def using(rows, use):
    """Do something with a finished decision. The floor is a pass over its draws."""
    posterior, units = fitted(), people(rows, seed=1)
    decision = bd.decide(posterior, NET, units)
    return lambda: str(use(decision)), partial(replay, posterior, units)


def logging(rows, use, propensity=True, **shape):
    """The floor is one least-squares fit to the numbers, for each of five folds."""
    table = people(rows, **shape)
    chance = 1 / table.arm.nunique() if propensity else None
    numbers = pd.get_dummies(table[roles(table)["features"]], dtype=float).fillna(0).to_numpy()

    def floor():
        for _ in range(5):
            np.linalg.lstsq(numbers, table.outcome)

    return lambda: str(use(bd.Logs(table, **roles(table), propensity=chance))), floor


def command(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def file_of(rows, suffix):
    path = Path(FOLDER.name, f"{rows}.{suffix}")
    getattr(people(rows), f"to_{suffix}")(path, index=False)
    return path


def applying(rows, suffix, saved):
    """The floor is a script in which pandas reads the file and writes it as CSV."""
    path, out = file_of(rows, suffix), Path(FOLDER.name, "out")
    decision = bd.decide(fitted(), NET, rule=bd.rules.Tree(features=["x0", "x1", "place"]))
    bd.save(decision.policy if saved == "rule" else fitted(), Path(FOLDER.name, saved))
    priced = ["--value", 1, "--cost", "a1=0.25"] * (saved == "fit")
    arguments = ["apply", Path(FOLDER.name, saved), path, "--out", out, *priced]
    script = f"import pandas; pandas.read_{suffix}({str(path)!r}).to_csv({f'{path}.csv'!r})"
    return partial(command, "-m", "bayesdecide", *arguments), partial(command, "-c", script)


def running(rows, name, *more):
    features = ",".join(roles(people(rows))["features"])
    arguments = [name, file_of(rows, "csv"), "--outcome=outcome", "--action=arm", "--value=1"]
    arguments += [f"--features={features}", "--cost=a1=0.25", f"--out={FOLDER.name}/out", *more]
    return partial(command, "-m", "bayesdecide", *arguments), None


def saving(rows):
    posterior, path = fitted(rows), Path(FOLDER.name, "fit.nc")
    return lambda: (bd.save(posterior, path), bd.load(path)), None


def reporting(rows, **options):
    decision = bd.decide(fitted(rows), NET)
    return partial(bd.report, decision, Path(FOLDER.name, "report.html"), **options), None


def learning(rows):
    table = people(rows)

    def work():
        learner = bd.online.Thompson(["a0", "a1"], NET, features=["x0", "x2"], rounds=rows)
        for start in range(0, rows, 100):
            arrivals = table.iloc[start : start + 100]
            units = arrivals[["x0", "x2"]]
            learner.learn(units, learner.choose(units), arrivals.outcome)

    return work, None


def kinked(outcome, action, units):
    return 0.25 * (action == "a1") - np.where(outcome > 0, outcome, 2 * outcome)


def jobs():
    """Return each job's name, its smaller number of rows, and the job."""
    losses, rules, limits, criteria = bd.losses, bd.rules, bd.constraints, bd.criteria
    cost, two = {"cost": {"a1": 0.25}}, ["x0", "x2"]
    shapes = {
        "2 features": {"features": 2},
        "200 features": {"features": 200},
        "50 actions": {"actions": 50},
        "1,000 levels": {"levels": 1000},
    }
    each_loss = {
        "Quadratic": losses.Quadratic(2, **cost),
        "AsymmetricLinear": losses.AsymmetricLinear(shortage=1, surplus=2, target=1, **cost),
        "Linex": losses.Linex(0.5, 1, **cost),
        "ExponentialUtility": losses.ExponentialUtility(value=1, risk_aversion=0.5, **cost),
        "MissThreshold": losses.MissThreshold(0.5, **cost),
        "a smooth function": lambda y, action, units: 0.25 * (action == "a1") + (y - 2) ** 2,
        "a kinked function": kinked,
    }
    power = losses.PowerUtility(value=1, risk_aversion=2, wealth=2, **cost)
    capacity = limits.Capacity("a1", share=0.2)
    each_search = {
        "Constant": {"rule": rules.Constant()},
        "Threshold": {"rule": rules.Threshold()},
        "Quadrant": {"rule": rules.Quadrant()},
        "Linear": {"rule": rules.Linear(two)},
        "Tree": {"rule": rules.Tree()},
        "Tree with Capacity": {"rule": rules.Tree(), "constraints": capacity},
        "Capacity": {"constraints": capacity},
        "Budget": {"constraints": limits.Budget(per_unit=0.05, cost=COSTS)},
        "Parity": {"constraints": limits.Parity("a1", "urban", 0.01)},
        "Downside": {"constraints": limits.Downside(0.99, -0.01)},
        "CVaR": {"criterion": criteria.CVaR(0.9)},
        "CVaR with Threshold": {"criterion": criteria.CVaR(0.9), "rule": rules.Threshold()},
    }
    uses = {
        "gain_curve": bd.gain_curve,
        "policy.predict": lambda decision: decision.policy.predict(decision.units),
        "prior_sensitivity": partial(bd.studies.prior_sensitivity, progress=False),
        "loss_sensitivity": bd.studies.loss_sensitivity,
        "value_of_information": bd.studies.value_of_information,
        "prior_implications": bd.studies.prior_implications,
    }

    def evaluated(logs, **options):
        return bd.evaluate(lambda u: np.where(u.x0 > 0, "a1", "a0"), logs, NET, **options)

    def learned(logs, **options):
        return bd.decide(logs, NET, rule=rules.Threshold(), progress=False, **options)

    found = [("fit", 200, fitting), ("fit", 100_000, fitting)]
    found += [(f"fit, {k}", 2000, partial(fitting, **v)) for k, v in shapes.items()]
    for name in OUTCOMES:
        options = {"family": name, "trials": "trials" if name == "binomial" else None}
        found += [(f"fit, {name}", 2000, partial(fitting, options=options, family=name))]
    found += [("decide", 200, deciding), ("decide", 100_000, deciding)]
    found += [(f"decide, {k}", 2000, partial(deciding, **v)) for k, v in shapes.items()]
    found += [(f"decide, {k}", 1000, partial(deciding, loss=v)) for k, v in each_loss.items()]
    for name in ("student_t", "poisson", "gamma", "hurdle"):
        own = {"MissThreshold": each_loss["MissThreshold"], "a kinked function": kinked}
        own |= {} if name == "student_t" else {"PowerUtility": power}
        found += [
            (f"decide, {name}, {k}", 300, partial(deciding, loss=v, family=name))
            for k, v in own.items()
        ]
    found += [(f"decide, {k}", 2000, partial(searching, **v)) for k, v in each_search.items()]
    found += [(k, 5000, partial(using, use=v)) for k, v in uses.items()]
    found += [
        ("evaluate", 200, partial(logging, use=evaluated)),
        ("evaluate", 100_000, partial(logging, use=evaluated)),
        (
            "evaluate, unknown propensities",
            20_000,
            partial(logging, use=evaluated, propensity=False),
        ),
        *(
            (f"evaluate, {k}", 5000, partial(logging, use=evaluated, **v))
            for k, v in shapes.items()
        ),
        ("decide from logs", 20_000, partial(logging, use=learned)),
        (
            "decide from logs, Confounding",
            2000,
            partial(logging, use=partial(learned, criterion=criteria.Confounding(1.2))),
        ),
        ("Thompson", 2000, learning),
        ("save and load", 10_000, saving),
        ("report", 2000, reporting),
        ("report, no checks", 10_000, partial(reporting, checks=False)),
        ("command: decide", 2000, partial(running, name="decide")),
        ("command: evaluate", 2000, partial(running, name="evaluate")),
        ("command: apply a rule to CSV", 100_000, partial(applying, suffix="csv", saved="rule")),
        (
            "command: apply a rule to Parquet",
            100_000,
            partial(applying, suffix="parquet", saved="rule"),
        ),
        ("command: apply a fit to CSV", 20_000, partial(applying, suffix="csv", saved="fit")),
    ]
    return found
