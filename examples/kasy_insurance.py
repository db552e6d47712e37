"""The best rate of health insurance, reproducing Kasy (2018) on the RAND experiment.

Needs ``rand_hie/kasy_rebuilt.csv.gz`` in the folder that BAYESDECIDE_DATA names. The paper finds
that the insurer should pay 0.82, and that the usual formula's 0.5 loses $98 a head. Add ``--dense``
to time the textbook solve on all 14,777 rows beside it, which needs 4 GB.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg

import bayesdecide as bd
from bayesdecide.kernels import Constant, Linear, SquaredExponential

raw = pd.read_csv(Path(os.environ["BAYESDECIDE_DATA"], "rand_hie", "kasy_rebuilt.csv.gz"))
# The covariates are scaled as in the author's scripts, which differ from the paper's footnote.
sites = pd.get_dummies(raw["month_site"].astype(str), prefix="site", dtype=float)
years = pd.get_dummies(raw["fam_start_year"], prefix="year", dtype=float)
scaled = pd.concat([sites.iloc[:, 2:28], years.iloc[:, :7], raw.iloc[:, -46:]], axis=1)
covariates = pd.concat([2 * sites.iloc[:, :2], 0.2 * scaled / scaled.std()], axis=1)
trial = covariates.assign(share=raw["t"], spending=1.681 * raw["spending_infl"])

start = time.perf_counter()
kernel = Constant(100) + Linear("share", 50) + SquaredExponential(["share", *covariates], length=1)
posterior = bd.fit(
    trial,
    outcome="spending",
    action="share",
    features=list(covariates),
    continuous=True,
    kernel=kernel,
    priors=bd.Priors(learn_scales=False),
)
choice = bd.choose_level(posterior, lambda curve: 1.5 * curve.integral - curve.dose * curve.mean)
print(choice, f"The plug-in's 0.5 loses ${choice.excess(0.5):.0f} a head.", sep="\n")
print(choice.to_frame()["outcome"].iloc[::250].round(1))
print(f"Fitted and decided in {time.perf_counter() - start:.1f} s.")

if "--dense" in sys.argv:
    start = time.perf_counter()
    points, share = trial.drop(columns="spending").to_numpy(), trial["share"].to_numpy()
    half = (points**2).sum(axis=1) / 2
    dense = np.exp(points @ points.T - half - half[:, None]) + 100 + 50 * np.outer(share, share)
    dense[np.diag_indices(len(dense))] += 1
    linalg.cho_solve(linalg.cho_factor(dense.T, overwrite_a=True), trial["spending"])
    print(f"The dense solve alone takes {time.perf_counter() - start:.1f} s.")
