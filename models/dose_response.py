"""A dose with diminishing returns, whose greatest effect depends on the features (the Emax model).

Assumptions
    The dose is assigned at random, or by the features alone, and is zero or more. The response
    rises or falls toward a plateau, and reaches half of it at the same dose for everyone.

Priors
    All are in the outcome's standard deviations. The plateau may be large, since the doses tried
    may not reach it. Features are expected to move the baseline more than the effect. The
    half-effect dose is log-normal around a third of the highest, since trials aim to bracket it.
"""

import pymc as pm


def build(data, outcome, action, features):
    """Return the model."""
    y = data[outcome].to_numpy(float)
    table = data[features].astype(float)
    with pm.Model(coords={"feature": features}) as model:
        dose = pm.Data("dose", data[action].to_numpy(float))
        x = pm.Data("x", ((table - table.mean()) / table.std()).to_numpy())

        baseline = pm.Normal("level", 0, 2) + x @ pm.Normal("slope", 0, 0.5, dims="feature")
        plateau = pm.Normal("plateau", 0, 3) + x @ pm.Normal("modifier", 0, 0.3, dims="feature")
        half_dose = pm.LogNormal("half_dose", 0, 1) * float(data[action].max()) / 3
        mean = baseline + plateau * dose / (half_dose + dose)
        noise = pm.HalfNormal("noise", 1)
        pm.Normal("outcome", y.mean() + y.std() * mean, y.std() * noise, observed=y)
    return model
