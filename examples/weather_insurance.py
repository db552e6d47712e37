"""Whom to invite to an early, intensive session on weather insurance (Cai, de Janvry and Sadoulet 2015).

Needs ``cai_network/cai.main.tsv`` and ``edges.csv`` in the folder that BAYESDECIDE_DATA names.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import bayesdecide as bd

folder = Path(os.environ["BAYESDECIDE_DATA"], "cai_network")
households = pd.read_csv(folder / "cai.main.tsv", sep="\t").set_index("id")
edges = pd.read_csv(folder / "edges.csv")
edges = edges.loc[edges.index.repeat(edges["weight"]), ["ego", "named_friend"]]
network = bd.networks.Network(edges, directed=True)
households["arm"] = np.where(households.eval("intensive == 1 and delay == 0"), "invited", "none")

# The published column counts those who named themselves, and friends who were named twice.
listed = network.exposure(households["arm"], as_listed=True)
print(
    "Rows that differ from the published exposure:",
    (listed != households["intensive.nondelay.peers"]).sum(),
)

# The paper's estimate is among those who decided later, and were not told what others had done.
columns = ["takeup_survey", "friends", "age", "male"]
later = households.assign(friends=listed / 5).query("delay == 1 and info_none == 1")
rows = later.dropna(subset=columns)
within = (rows[columns] - rows.groupby("village")[columns].transform("mean")).to_numpy()
regression = np.linalg.lstsq(within[:, 1:], within[:, 0])[0][0]

# Early deciders could not yet hear from friends, so of the uninvited only the later ones show the spillover.
used = (households["arm"] == "invited") | households.index.isin(later.index)
used &= households["takeup_survey"].isin([0, 1])  # one answer is 0.5
table = households.assign(takeup=households["takeup_survey"].where(used))
posterior = bd.fit(
    table,
    outcome="takeup",
    action="arm",
    features=["age", "male"],
    cluster="village",
    network=network,
    seed=1,
)
curve = posterior.to_frame().loc["none", "mean"]
spillover = 5 * (curve[2] - curve[0]) / 2
print(posterior)
print(
    f"Per five friends: {regression:.3f} by regression, {spillover:.3f} from "
    "the posterior, 0.291 as published.\n"
)

# A policy sold is taken to be worth twenty sessions.
loss = bd.losses.NetBenefit(100, cost={"invited": 5})
rule = bd.rules.Tree(2, features=["age", "named by"], min_leaf=100)
units = table.assign(**{"named by": edges["named_friend"].value_counts()}).fillna({"named by": 0})
decision = bd.decide(
    posterior, loss, units, rule=rule, constraints=bd.constraints.Budget(per_unit=1)
)
print(decision)
bd.report(decision, "weather_insurance.html", studies=[posterior])
