"""Kitagawa and Tetenov's (2018) four rules for job training, and what they gain on held-out rows.

Needs ``jtpa/jtpa_kt.tab`` (the National JTPA Study) in the folder that BAYESDECIDE_DATA names.
"""

import os
from pathlib import Path

import pandas as pd

import bayesdecide as bd

trial = pd.read_csv(Path(os.environ["BAYESDECIDE_DATA"], "jtpa", "jtpa_kt.tab"), sep="\t")
trial["arm"] = trial["D"].map({0: "none", 1: "training"})
roles = {"outcome": "earnings", "action": "arm", "features": ["edu", "prevearn"]}
logs = bd.Logs(trial, **roles, propensity={"none": 1 / 3, "training": 2 / 3})
losses = {cost: bd.losses.NetBenefit(1, cost={"training": cost}) for cost in (0, 774)}

decisions = {
    (type(rule).__name__, cost): bd.decide(logs, loss, rule=rule, estimator="ipw")
    for cost, loss in losses.items()
    for rule in (bd.rules.Quadrant(), bd.rules.Linear())
}
posterior = bd.fit(trial, **roles, seed=1)
decisions |= {("Bayes", cost): bd.decide(posterior, loss) for cost, loss in losses.items()}

rows = {}
for name, decision in decisions.items():
    check = bd.evaluate(decision, logs, baseline="none")
    print(f"\n{name[0]} at a cost of {name[1]}:\n{decision.policy}\n{check.headline}")
    in_sample = bd.evaluate(decision.policy, logs, decision.loss, baseline="none", estimator="ipw")
    # The verdict may be about training everyone, so the rule's own figures come from the table.
    gains = check.to_frame()[["gain", "gain_low", "gain_high"]]
    everyone = gains.loc["training", "gain"]
    rows[name] = (decision.counts["training"], in_sample.gain, *gains.iloc[0], everyone)
columns = ["treated", "in sample", "held out", "low", "high", "everyone"]
table = pd.DataFrame(
    rows.values(), pd.MultiIndex.from_tuples(rows, names=["rule", "cost"]), columns
)
print("\nGains per person over training nobody:", table.round(2).to_string(), sep="\n")
