"""Which of four HIV regimens gives each patient the highest CD4 count at 20 weeks?

Needs ``actg175/ACTG175.txt`` (AIDS Clinical Trials Group 175, from the R package speff2trial) in
the folder that BAYESDECIDE_DATA names. It shows the method, and is not medical advice.
"""

import os
from pathlib import Path

import pandas as pd

import bayesdecide as bd

trial = pd.read_csv(Path(os.environ["BAYESDECIDE_DATA"], "actg175", "ACTG175.txt"), sep=" ")
trial["regimen"] = trial["arms"].map({0: "ZDV", 1: "ZDV+ddI", 2: "ZDV+ddC", 3: "ddI"})
# Only what was known at enrolment: the file also holds later counts and drop-out.
features = [
    "age",
    "wtkg",
    "karnof",
    "preanti",
    "symptom",
    "hemo",
    "drugs",
    "gender",
    "cd40",
    "cd80",
]
posterior = bd.fit(trial, outcome="cd420", action="regimen", features=features, seed=1)
print(posterior)
print(bd.decide(posterior, bd.losses.NetBenefit(value=1), baseline="ZDV"))
# The best regimen for the mean need not be the best for keeping a patient above 200 cells.
print(bd.decide(posterior, bd.losses.MissThreshold(200), baseline="ZDV"))
