"""Job training judged against survey controls, who differ from the trainees in ways that are not recorded.

The trainees are the National Supported Work trial's, and the controls are from the Current Population
Survey (LaLonde 1986; Dehejia and Wahba 1999). Needs ``pip install causaldata``.
"""

import pandas as pd
from causaldata import cps_mixtape, nsw_mixtape
from sklearn.linear_model import LogisticRegression

import bayesdecide as bd

trial, survey = nsw_mixtape.load_pandas().data, cps_mixtape.load_pandas().data
table = pd.concat([trial[trial["treat"] == 1], survey], ignore_index=True)
table = table.assign(arm=table["treat"].map({0: "none", 1: "training"}))
features = ["age", "educ", "black", "hisp", "marr", "re74", "re75"]
# Controls who are plainly unlike any trainee say nothing of training (Crump et al. 2009).
scaled = (table[features] - table[features].mean()) / table[features].std()
table = table[LogisticRegression().fit(scaled, table["treat"]).predict_proba(scaled)[:, 1] > 0.1]
logs = bd.Logs(table, outcome="re78", action="arm", features=features)
loss = bd.losses.NetBenefit(1, cost={"training": 500})

bounds = bd.evaluate("training", logs, loss, baseline="none").under_confounding()
print("Training everyone:", bounds, sep="\n")

criteria = {gamma: bd.criteria.Confounding(gamma) for gamma in (1, 1.5, 3, 10)}
contrast = bd.compare_criteria(
    logs,
    loss,
    criteria={f"Γ = {g}": own for g, own in criteria.items()},
    rule=bd.rules.Threshold(["age", "re75"]),
)
print(f"\n{contrast}")
for name, decision in contrast.decisions.items():
    print(f"\n{name}\n{decision.policy}")
bd.report(contrast.decisions["Γ = 1.5"], "hidden_confounding.html", studies=[bounds, contrast])
