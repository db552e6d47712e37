"""How much of their health spending an insurer should pay, after Kasy (2018).

The action is the share t that the insurer pays, from 0 to 1, and the outcome is spending. With m(t)
the mean spending, welfare is ``redistribution * integral of m from 0 to t - t * m(t)``: what the
insured gain, less what the insurer pays. Use ``bd.choose_level(posterior, welfare(1.5))``.

Assumptions
    The share is assigned at random, and the lowest share tried is near zero. People choose their
    spending as is best for them, so a little more coverage is worth what they already spend.
    Spending is skewed, but only its mean matters, and a normal likelihood estimates that.

Priors
    In the outcome's standard deviations: a nearly flat prior on a line, plus a smooth Gaussian
    process whose length is the whole range. A parametric curve would fix the answer by its form.
"""

import pymc as pm


def build(data, outcome, action, features):
    """Return the model."""
    y = data[outcome].to_numpy(float)
    table = data[features].astype(float)
    with pm.Model(coords={"feature": features}) as model:
        share = pm.Data("share", data[action].to_numpy(float))
        x = pm.Data("x", ((table - table.mean()) / table.std()).to_numpy())

        process = pm.gp.HSGP(m=[8], L=[4.0], cov_func=pm.gp.cov.ExpQuad(1, ls=1.0))
        mean = pm.Normal("level", 0, 3) + pm.Normal("line", 0, 3) * share
        curve = 3 * process.prior("curve", share[:, None])
        mean += curve + x @ pm.Normal("slope", 0, 0.5, dims="feature")
        noise = pm.HalfNormal("noise", 1)
        pm.Normal("outcome", y.mean() + y.std() * mean, y.std() * noise, observed=y)
    return model


def welfare(redistribution):
    """Return the welfare, where a dollar to the sick is worth `redistribution` dollars of tax."""
    return lambda curve: redistribution * curve.integral - curve.dose * curve.mean
