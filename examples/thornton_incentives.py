"""What incentive should each person be offered to collect their HIV test result?

The data are Thornton's (2008) trial in Malawi, which ships with the package. The incentive is a
dose, and it is paid only to those who come, so the loss is a plain function.
"""

import bayesdecide as bd

WORTH = 4.0  # of one person learning their result, in dollars: a judgement, not an estimate

trial = bd.datasets.hiv_results()
posterior = bd.fit(
    trial,
    outcome="came",
    action="incentive",
    features=["distance", "age"],
    cluster="village",
    seed=1,
)
print(posterior)


def loss(came, incentive, units):
    return came * (incentive - WORTH)


decision = bd.decide(posterior, loss, baseline=0)
print(decision)
far = trial["distance"] > trial["distance"].median()
print(decision.actions.groupby(far.map({False: "near", True: "far"})).describe().round(2))
bd.report(decision, "thornton_incentives.html")
