"""An offer that only some take up, with the random offer as the instrument.

The action is the offer, because that is what can be decided. The column ``took_up`` is 0 or 1. The
terms are those of Angrist, Imbens and Rubin (1996).

Assumptions
    The offer is random. Nobody takes up without it, so people are compliers or never-takers, who
    may differ in any way. The offer acts only through take-up (the exclusion restriction). So
    with the offer, those who take up are the compliers; without it, the two kinds are mixed. The
    model is for the means alone: comparing takers with everyone else would be confounded.

Priors
    All are in the outcome's standard deviations. The difference between the two kinds has a wide
    prior, since a narrow one would assume away the selection that the instrument is there to remove.
    ``effect`` is the effect of taking up, for compliers.
"""

import pymc as pm


def build(data, outcome, action, features):
    """Return the model."""
    y = data[outcome].to_numpy(float)
    table = data[features].astype(float)
    offered_label = data.loc[data["took_up"] == 1, action].unique()
    if len(offered_label) != 1:
        raise ValueError("take-up must occur under exactly one action")
    with pm.Model(coords={"feature": features}) as model:
        offer = pm.Data("offer", (data[action] == offered_label[0]).to_numpy(float))
        x = pm.Data("x", ((table - table.mean()) / table.std()).to_numpy())

        log_odds = pm.Normal("uptake", 0, 1.5) + x @ pm.Normal("uptake_slope", 0, 1, dims="feature")
        complies = pm.math.sigmoid(log_odds)
        took_up = pm.Bernoulli("took_up", offer * complies, observed=data["took_up"].to_numpy(int))

        # The offer reveals who is a complier. Without it, only the probability is known.
        complier_share = pm.math.switch(offer, took_up, complies)
        mean = pm.Normal("level", 0, 2) + x @ pm.Normal("slope", 0, 0.5, dims="feature")
        selection = pm.Normal("complier_gap", 0, 2) * complier_share
        mean += selection + pm.Normal("effect", 0, 2) * took_up
        # Each has its own noise: those not offered, those who declined, and those who took up.
        noise = pm.HalfNormal("noise", 1, shape=3)[(offer + took_up).astype("int64")]
        pm.Normal("outcome", y.mean() + y.std() * mean, y.std() * noise, observed=y)
    return model
