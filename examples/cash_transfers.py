"""Whom should a cash transfer go to, if it can reach three households in ten?

After Hanna and Olken (2018). Real consumption from Alatas et al. (2012) gets a made-up, randomised
transfer, and welfare is log consumption, so every rule's true gain is known. Needs ``indonesia/`` in the
folder that BAYESDECIDE_DATA names. EconML's policy forest joins in if econml is installed.
"""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import bayesdecide as bd

TRANSFER, SHARE = 200, 0.3  # thousand rupiah a head
folder = Path(os.environ["BAYESDECIDE_DATA"], "indonesia")
homes = (
    pd.read_csv(folder / "alatas.csv.gz")
    .dropna(subset="consumption")
    .sample(frac=1, random_state=0)
)
features = pd.read_csv(folder / "variables.csv").dropna(subset="Order")["Name"].tolist()
trial, later = homes[:3500].copy(), homes[3500:]
trial["paid"] = np.random.default_rng(0).random(len(trial)) < 0.5
trial["welfare"] = np.log(trial["consumption"] + TRANSFER * trial["paid"])

posterior = bd.fit(trial, outcome="welfare", action="paid", features=features, seed=1)
options = {"constraints": [bd.constraints.Capacity(True, share=SHARE)]}
bayes = bd.decide(posterior, bd.losses.NetBenefit(1), later, **options)
tree = bd.decide(posterior, bd.losses.NetBenefit(1), later, rule=bd.rules.Tree(2), **options)
print(tree.policy)

effect = np.log1p(TRANSFER / later["consumption"])


def gain_of_first(priority):
    return effect.iloc[np.argsort(-np.asarray(priority))[: int(SHARE * len(later))]].sum() / len(
        later
    )


gains = {
    "oracle": gain_of_first(effect),
    "Bayes rule": (effect * bayes.actions).mean(),
    "Bayes tree": (effect * tree.actions).mean(),
    "universal": np.log1p(
        SHARE * TRANSFER / later["consumption"]
    ).mean(),  # the same money, for all
    "random": SHARE * effect.mean(),
}
if find_spec("econml"):
    from econml.policy import DRPolicyForest

    centre, spread = trial[features].mean(), trial[features].std()
    known, new = (((table[features] - centre) / spread).fillna(0) for table in (trial, later))
    forest = DRPolicyForest(random_state=0).fit(trial["welfare"], trial["paid"], X=known)
    gains["EconML policy forest"] = gain_of_first(forest.predict_value(new)[:, 0])
shares = pd.Series(gains) / gains["oracle"]
print(
    "Share of the oracle's gain, on households outside the trial:",
    shares.round(3).to_string(),
    sep="\n",
)
