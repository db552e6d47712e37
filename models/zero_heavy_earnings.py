"""Earnings in two parts: whether a person earns anything, and how much if so.

Assumptions
    The action is assigned at random, or by the features alone. Positive earnings are gamma, with
    a log link for their mean, so a wrong shape does not bias expected earnings. The action's effect
    on the amount alone is not causal, since it also changes who earns; only the product is.

Priors
    On the log-odds and log scales, a feature's standard deviation rarely changes earnings by more
    than a factor of two. Differences in slope between actions are expected to be far smaller.
"""

import numpy as np
import pandas as pd
import pymc as pm


def build(data, outcome, action, features):
    """Return the model."""
    y = data[outcome].to_numpy(float)
    table = data[features].astype(float)
    arm_codes, arms = pd.factorize(data[action], sort=True)
    with pm.Model(coords={"arms": list(map(str, arms)), "feature": features}) as model:
        arm = pm.Data("arm", arm_codes)
        x = pm.Data("x", ((table - table.mean()) / table.std()).to_numpy())

        def linear_predictor(name):
            shared = pm.Normal(f"{name}_slope", 0, 0.4, dims="feature")
            slopes = shared + pm.Normal(f"{name}_modifier", 0, 0.1, dims=("arms", "feature"))
            level = pm.Normal(f"{name}_level", 0, 1.5, dims="arms")
            return level[arm] + (x * slopes[arm]).sum(axis=1)

        probability = pm.math.sigmoid(linear_predictor("earns"))
        amount = np.mean(y[y > 0]) * pm.math.exp(linear_predictor("amount"))
        shape = pm.LogNormal("shape", 0.5, 0.75)
        pm.HurdleGamma("outcome", psi=probability, alpha=shape, beta=shape / amount, observed=y)
    return model
