"""The click rate of recommending at random, estimated from the logs of Thompson sampling.

Needs ``open_bandit/`` (a sample of ZOZO's Open Bandit Dataset; Saito et al. 2021) in the folder that
BAYESDECIDE_DATA names. The logs of the random policy itself give the answer to compare with.
"""

import os
from pathlib import Path

import pandas as pd

import bayesdecide as bd

folder = Path(os.environ["BAYESDECIDE_DATA"], "open_bandit")
clicks = bd.losses.NetBenefit(1)
rows = {}
for campaign in ("men", "women"):
    log, random = (pd.read_csv(folder / f"{name}_{campaign}.csv.gz") for name in ("bts", "random"))
    features = ["position", *log.filter(like="user_feature")]
    logs = bd.Logs(
        log, outcome="click", action="item_id", features=features, propensity="propensity_score"
    )
    uniform = dict.fromkeys(logs.actions, 1 / len(logs.actions))
    results = {
        name: bd.evaluate(uniform, logs, clicks, baseline="logged", estimator=name)
        for name in ("ipw", "self_normalised", "dr")
    }
    print(f"{campaign}: {results['dr'].headline}", *results["dr"].diagnostics, sep="\n! ")
    rows[campaign] = {name: result.value for name, result in results.items()} | {
        "measured": random["click"].mean(),
        "effective rows": results["ipw"].support.effective_rows,
        "flagged": not results["ipw"].support.sufficient,
    }
table = pd.DataFrame.from_dict(rows, "index")
print(table.round(5))
