"""Three estimators against a known truth, after Dudík, Langford and Li (2011).

A classifier is the policy. Each row logs one random label, and whether that was wrong. Needs ``uci/``
(Glass, Vehicle and Letter, from the R package mlbench) in the folder that BAYESDECIDE_DATA names.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import bayesdecide as bd

REPEATS = {"Glass": 100, "Vehicle": 100, "LetterRecognition": 40}
rng, mistakes, errors = np.random.default_rng(0), bd.losses.NetBenefit(value=-1), []
for name, label in {"Glass": "Type", "Vehicle": "Class", "LetterRecognition": "lettr"}.items():
    data = pd.read_csv(Path(os.environ["BAYESDECIDE_DATA"], "uci", f"{name}.csv.gz")).sample(
        frac=1, random_state=0
    )
    truth = data.pop(label)
    x, half, labels = (data - data.mean()) / data.std(), len(data) // 2, truth.unique()
    classifier = LogisticRegression(max_iter=500).fit(x[:half], truth[:half])
    x, truth = x[half:], truth[half:]
    policy = pd.Series(classifier.predict(x), x.index)
    for _ in range(REPEATS[name]):
        logged = x.assign(tried=rng.choice(labels, len(x))).assign(
            wrong=lambda t, truth=truth: t["tried"] != truth
        )
        chances = dict.fromkeys(labels, 1 / len(labels))
        logs = bd.Logs(
            logged, outcome="wrong", action="tried", features=x.columns, propensity=chances
        )
        for estimator in ("direct", "ipw", "dr"):
            result = bd.evaluate(policy, logs, mistakes, baseline="logged", estimator=estimator)
            errors.append((name, estimator, -result.value - (policy != truth).mean()))
by_set = pd.DataFrame(errors, columns=["set", "estimator", "error"]).groupby(["set", "estimator"])
table = by_set["error"].agg(bias="mean", spread="std").unstack()
print("Errors in the estimated share of mistakes:", table.round(4), sep="\n")
