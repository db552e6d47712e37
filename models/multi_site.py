"""A trial at several sites, each with its own baseline and effects, partially pooled.

Assumptions
    The action is assigned at random within each site. Sites are exchangeable: before seeing the
    data, none is expected to do better than another. The first feature names the site.

Priors
    All are in the outcome's standard deviations. Sites' baselines may differ by a good part of
    that, and their effects by less. Half-normal spreads let the data show that sites are alike,
    which pools the small ones.
"""

import pandas as pd
import pymc as pm


def build(data, outcome, action, features):
    """Return the model."""
    y = data[outcome].to_numpy(float)
    table = data[features[1:]].astype(float)
    site_codes, sites = pd.factorize(data[features[0]], sort=True)
    arm_codes, arms = pd.factorize(data[action], sort=True)
    with pm.Model(coords={"sites": list(map(str, sites)), "arms": list(map(str, arms))}) as model:
        site = pm.Data("site", site_codes)
        arm = pm.Data("arm", arm_codes)

        baseline = pm.HalfNormal("site_spread", 0.5) * pm.Normal("site_deviation", dims="sites")
        effect_spread = pm.HalfNormal("effect_spread", 0.3)
        site_effect = effect_spread * pm.Normal("effect_deviation", dims=("sites", "arms"))
        arm_mean = pm.Normal("arm_mean", 0, 1, dims="arms")
        mean = arm_mean[arm] + baseline[site] + site_effect[site, arm]
        for name, values in table.items():
            standardised = (values - values.mean()) / values.std()
            x = pm.Data(f"standard_{name}", standardised.to_numpy())
            mean += pm.Normal(f"slope_{name}", 0, 0.5) * x
        noise = pm.HalfNormal("noise", 1)
        pm.Normal("outcome", y.mean() + y.std() * mean, y.std() * noise, observed=y)
    return model
