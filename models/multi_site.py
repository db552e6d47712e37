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
    y, table = data[outcome].to_numpy(float), data[features[1:]].astype(float)
    site_codes, sites = pd.factorize(data[features[0]], sort=True)
    arm_codes, arms = pd.factorize(data[action], sort=True)
    with pm.Model(coords={"sites": list(map(str, sites)), "arms": list(map(str, arms))}) as model:
        site, arm = pm.Data("site", site_codes), pm.Data("arm", arm_codes)
        baseline = pm.HalfNormal("site_spread", 0.5) * pm.Normal("site_deviation", dims="sites")
        site_effect = pm.HalfNormal("effect_spread", 0.3) * pm.Normal(
            "effect_deviation", dims=("sites", "arms")
        )
        mean = (
            pm.Normal("arm_mean", 0, 1, dims="arms")[arm] + baseline[site] + site_effect[site, arm]
        )
        for name, values in table.items():
            standard = pm.Data(
                f"standard_{name}", ((values - values.mean()) / values.std()).to_numpy()
            )
            mean += pm.Normal(f"slope_{name}", 0, 0.5) * standard
        pm.Normal(
            "outcome", y.mean() + y.std() * mean, y.std() * pm.HalfNormal("noise", 1), observed=y
        )
    return model
