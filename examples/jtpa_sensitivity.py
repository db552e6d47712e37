"""How far can the decision on whom to give job training be trusted?

Needs ``jtpa/jtpa_kt.tab`` (the National JTPA Study, as in Kitagawa and Tetenov 2018) in the folder
that BAYESDECIDE_DATA names. With --full it also refits under other models, and simulates the trial.
"""

import os
import sys
from pathlib import Path

import pandas as pd

import bayesdecide as bd

trial = pd.read_csv(Path(os.environ["BAYESDECIDE_DATA"], "jtpa", "jtpa_kt.tab"), sep="\t")
trial["arm"] = trial["D"].map({0: "none", 1: "training"})
posterior = bd.fit(trial, outcome="earnings", action="arm", features=["edu", "prevearn"], seed=1)
decision = bd.decide(posterior, bd.losses.NetBenefit(value=1.0, cost={"training": 774}))

belief = bd.EffectPrior("training", -500, 2000)
studies = {
    "priors": bd.studies.prior_sensitivity(decision),
    "costs": bd.studies.loss_sensitivity(decision),
    "belief": bd.studies.prior_implications(decision, belief),
    # The population and the trial's cost are made up, to show the method.
    "more data": bd.studies.value_of_information(
        decision,
        subgroups={"without a diploma": {"edu": slice(None, 11)}},
        population=100_000,
        cost_per_participant=200,
    ),
}
if "--full" in sys.argv:
    others = {
        "stated belief": belief,
        "almost no effect": bd.EffectPrior("training", -100, 100),
        "normal noise": {"family": "normal"},
        "no interactions": posterior.priors.additive(),
        "smooth kernel": bd.kernels.Constant() + bd.kernels.Matern(["arm", "edu", "prevearn"]),
    }
    studies["models"] = bd.studies.prior_sensitivity(decision, others)
    studies["simulation"] = bd.studies.sampling_regret(decision, sizes=[1000, 3000], repeats=5)

print(decision, *studies.values(), sep="\n\n")
bd.report(decision, "jtpa_sensitivity.html", studies=studies.values())
