"""What ignoring spillovers loses, on a simulated network with hubs and places for one unit in ten."""

import numpy as np
import pandas as pd

import bayesdecide as bd

table, edges, truth = bd.datasets.spillovers(3000, seed=2)
network, loss = bd.networks.Network(edges), bd.losses.NetBenefit(1)
roles = {"outcome": "outcome", "action": "arm", "features": ["need"]}
places = bd.constraints.Capacity("treated", share=0.1)

posterior = bd.fit(table, **roles, network=network)
decision = bd.decide(posterior, loss, constraints=places)
blind = bd.decide(bd.fit(table, **roles), loss, constraints=places)
print(decision)


def true_gain(actions):
    treated = (actions == "treated").to_numpy()
    return np.mean(truth(table, treated, network.exposure(actions).to_numpy()) - truth(table, 0, 0))


gains = pd.Series(
    {"counting spillovers": true_gain(decision.actions), "ignoring them": true_gain(blind.actions)}
)
print("\nTrue gain per unit:", gains.round(3).to_string(), sep="\n")
bd.report(decision, "hubs.html", studies=[posterior])
