"""The script that wrote the folder format-1, and the questions that its files are asked.

It was run once, with commit 5bd0022 on PYTHONPATH, and recorded that commit's answers in
answers.json. Running it with any later commit would only compare that commit with itself.

All the data are simulated. The chains are far too short to converge, which keeps the files small.
"""

import json
import lzma
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity, Eligible, Floor, OutcomeLimit, Parity

FOLDER = Path(__file__).with_name("format-1")
ACTIONS = ["control", "treated"]
LOSS = bd.losses.NetBenefit(1, cost={"treated": 0.5})
UNITS_ASKED = 8


def people(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 70, rows),
            "need": rng.normal(size=rows).round(2),
            "site": rng.choice(["east", "north", "west"], rows),
            "school": rng.choice(list("abcde"), rows),
            "trials": rng.integers(5, 12, rows),
            "consents": 1.0 * (rng.random(rows) < 0.8),
            "member": rng.random(rows) < 0.7,
            "arm": rng.choice(ACTIONS, rows),
            "dose": rng.uniform(0, 2, rows).round(2),
        }
    )


def trial():
    """Return a table with a column of outcomes for each family."""
    table = people(90, seed=0)
    rng = np.random.default_rng(1)
    effect = 0.5 + table["need"] + (table["site"] == "east") - (table["age"] - 44) / 30
    signal = (table["arm"] == "treated") * effect
    mean = np.exp(signal / 2)
    occurs = rng.random(len(table)) < 0.6
    outcomes = {
        "normal": rng.normal(signal, 0.5),
        "heteroscedastic": rng.normal(signal, np.exp(table["need"] / 2)),
        "student_t": signal + rng.standard_t(3, len(table)),
        "bernoulli": rng.binomial(1, expit(signal)),
        "binomial": rng.binomial(table["trials"], expit(signal)),
        "beta_binomial": rng.binomial(table["trials"], expit(rng.normal(signal))),
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.poisson(rng.gamma(2, mean)),
        "gamma": rng.gamma(3, mean / 3),
        "lognormal": rng.lognormal(signal / 2, 0.5),
        "hurdle": occurs * rng.gamma(3, mean / 3),
        "hurdle_lognormal": occurs * rng.lognormal(signal / 2, 0.5),
        "dose_response": rng.normal(-((table["dose"] - 1 - table["need"] / 3) ** 2), 0.3),
    }
    return table.assign(**outcomes).round(3), [name for name in outcomes if name != "dose_response"]


def fits():
    table, families = trial()

    def fit(**options):
        usual = {"outcome": "normal", "action": "arm", "features": ["need", "site"]}
        brief = {"chains": 2, "draws": 20, "patience": 0, "progress": False}
        return bd.fit(table, **usual | brief | options)

    for family in families:
        trials = "trials" if family in ("binomial", "beta_binomial") else None
        yield family, fit(outcome=family, family=family, trials=trials)
    yield "clusters", fit(cluster="school", weights="age")
    yield "doses", fit(outcome="dose_response", action="dose", continuous=True)
    yield "outcomes", fit(outcome=["normal", "bernoulli"])
    yield "effect_prior", fit(effect_prior=bd.EffectPrior("treated", -1, 2))
    kernels = bd.kernels
    smooth = kernels.SquaredExponential("need", length={"need": 2.0}) * kernels.Linear("age")
    kernel = kernels.Constant() + smooth + kernels.Matern("arm", smoothness=1.5)
    yield "kernel", fit(features=["need", "age"], kernel=kernel).thinned(4)


def rules():
    table, _ = trial()
    roles = {"outcome": "normal", "action": "arm", "features": ["age", "need", "site"]}
    posterior = bd.fit(table, **roles, draws=50, patience=0, progress=False)

    def learn(rule, *constraints):
        return bd.decide(posterior, LOSS, rule=rule, constraints=constraints, progress=False).policy

    harm = pd.DataFrame({"control": 0.0, "treated": table["age"] / 50})
    yield "constant", learn(bd.rules.Constant())
    yield "threshold", learn(bd.rules.Threshold(), Capacity("treated", share=0.4))
    yield "quadrant", learn(bd.rules.Quadrant(), Budget(per_unit=0.3), Floor("treated", count=5))
    yield "linear", learn(bd.rules.Linear())
    yield "tree", learn(bd.rules.Tree(2), Parity("treated", "member", 0.3))
    yield "outcome_limit", learn(bd.rules.Threshold(), OutcomeLimit(harm, at_most=0.3))
    yield "eligible_column", learn(bd.rules.Threshold(), Eligible("treated", "consents"))
    group = {"site": ["east", "west"], "age": slice(20, 60), "member": True}
    yield "eligible_values", learn(bd.rules.Threshold(), Eligible("treated", group))


def new_learner(name):
    if name == "hedge":
        return bd.online.Hedge(ACTIONS, rounds=50)
    budget = Budget(total=10)
    return bd.online.Thompson(ACTIONS, LOSS, features=["need"], rounds=50, budget=budget)


def learners():
    rng = np.random.default_rng(2)
    hedge = new_learner("hedge")
    hedge.update(pd.DataFrame(rng.random((10, 2)), columns=ACTIONS))
    yield "hedge", hedge
    thompson = new_learner("thompson")
    units = people(10, seed=3)[["need"]]
    thompson.learn(units, thompson.choose(units), pd.Series(rng.normal(size=10)))
    yield "thompson", thompson


def fit_answers(posterior, units):
    """Ask for a mean, which needs the response alone, and a tail, which needs the noise too."""
    units = units.head(UNITS_ASKED)
    if posterior.outcomes:
        losses = {"mean": bd.losses.NetBenefit({"normal": 1, "bernoulli": 2})}
    else:
        losses = {"mean": bd.losses.NetBenefit(1), "tail": bd.losses.MissThreshold(0.5)}
    if posterior.continuous:
        posterior = posterior.at_doses([0.5, 1.0, 1.5])
    answers = {}
    for name, loss in losses.items():
        decision = bd.decide(posterior, loss, units, extrapolate=True)
        answers[f"{name} actions"] = decision.actions.tolist()
        answers[f"{name} risk"] = decision.risk.to_numpy().ravel().tolist()
        answers[f"{name} gain"] = [decision.gain, *decision.interval]
    return answers


def rule_answers(policy, units):
    applied = policy.apply(units)
    return {
        "actions": applied.actions.tolist(),
        "supported": applied.supported.tolist(),
        "use": applied.limits["use"].dropna().tolist(),
        "saved use": policy.limits["use"].tolist(),
        "saved risk": [policy.risk],
        "status": [policy.status],
    }


def learner_answers(learner, units):
    answers = {"regret": [learner.regret], "past actions": learner.to_frame()["action"].tolist()}
    if isinstance(learner, bd.online.Hedge):
        return answers | {"next actions": [learner.choose()]}
    return answers | {"next actions": learner.choose(units[["need"]]).tolist()}


def load(name, scratch):
    """Open one of the folder's files. Fits are compressed, since small netCDF files are mostly padding."""
    path = FOLDER / name
    if path.suffix == ".parquet":
        return new_learner(path.stem).resume(path)
    if path.suffix == ".xz":
        unpacked = Path(scratch, path.stem)
        unpacked.write_bytes(lzma.decompress(path.read_bytes()))
        return bd.load(unpacked)
    return bd.load(path)


def answers_of(name, loaded):
    ask = {".xz": fit_answers, ".json": rule_answers, ".parquet": learner_answers}
    return ask[Path(name).suffix](loaded, pd.read_csv(FOLDER / "units.csv"))


def write(scratch):
    people(40, seed=4).drop(columns=["arm", "dose"]).to_csv(FOLDER / "units.csv", index=False)
    names = []
    for name, posterior in fits():
        names.append(f"{name}.nc.xz")
        bd.save(posterior, scratch / "fit.nc")
        (FOLDER / names[-1]).write_bytes(lzma.compress((scratch / "fit.nc").read_bytes()))
    for name, policy in rules():
        names.append(f"{name}.json")
        bd.save(policy, FOLDER / names[-1])
    for name, learner in learners():
        names.append(f"{name}.parquet")
        learner.save(FOLDER / names[-1])
    lines = [f'"{name}": {json.dumps(answers_of(name, load(name, scratch)))}' for name in names]
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    from bayesdecide.storage.fits import FORMAT

    if FORMAT != 1:
        raise SystemExit("Put a checkout of commit 5bd0022 on PYTHONPATH.")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
