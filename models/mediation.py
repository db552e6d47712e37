"""An action that works partly through something measured afterwards, in the column ``mediator``.

Setting the action changes the mediator too, so a decision rests on the total effect. Listing the
mediator as a feature would hold it fixed, and count only the direct effect.

Assumptions
    The action is assigned at random, and both relations are linear. Splitting the effect into
    ``direct`` and ``through`` also needs the features to hold everything that drives both the
    mediator and the outcome. The total effect does not.

Priors
    All are in standard deviations, and wide enough that any one path could carry the whole effect.
"""

import pandas as pd
import pymc as pm


def build(data, outcome, action, features):
    """Return the model."""
    y = data[outcome].to_numpy(float)
    table = data[features].astype(float)
    m = data["mediator"].to_numpy(float)
    arm_codes, arms = pd.factorize(data[action], sort=True)
    with pm.Model(coords={"arms": list(map(str, arms)), "feature": features}) as model:
        arm = pm.Data("arm", arm_codes)
        x = pm.Data("x", ((table - table.mean()) / table.std()).to_numpy())

        m_mean = pm.Normal("moves", 0, 1, dims="arms")[arm]
        m_mean += x @ pm.Normal("m_slope", 0, 0.5, dims="feature")
        m_noise = pm.HalfNormal("m_noise", 1)
        mediator = pm.Normal("mediator", m.mean() + m.std() * m_mean, m.std() * m_noise, observed=m)

        mean = pm.Normal("direct", 0, 1, dims="arms")[arm]
        mean += x @ pm.Normal("slope", 0, 0.5, dims="feature")
        mean += pm.Normal("through", 0, 1) * (mediator - m.mean()) / m.std()
        noise = pm.HalfNormal("noise", 1)
        pm.Normal("outcome", y.mean() + y.std() * mean, y.std() * noise, observed=y)
    return model
