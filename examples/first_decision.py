"""Who should get job training? Three calls, on the trial that ships with the package."""

import bayesdecide as bd

trial = bd.datasets.supported_work()
features = ["age", "school", "degree", "married", "earnings_1974", "earnings_1975"]
posterior = bd.fit(trial, outcome="earnings", action="arm", features=features, seed=1)

decision = bd.decide(posterior, bd.losses.NetBenefit(value=1, cost={"training": 1500}))
print(decision, decision.to_frame().head(), sep="\n\n")

# A dollar means more to someone who has few, so the chance of earning nothing now matters.
careful = bd.losses.PowerUtility(value=1, risk_aversion=1, wealth=5000, cost={"training": 1500})
print(bd.decide(posterior, careful))
bd.report(decision, "first_decision.html")
