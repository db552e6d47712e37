"""Choosing whom to show an advert, from logs in which sex drove both the advert and the spending.

Sex must be adjusted for, or the advert gets credit for it. The rule may not ask about it. The data are
simulated, so the true gain is known.
"""

import numpy as np
import pandas as pd

import bayesdecide as bd


def visitors(count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"sex": rng.choice(["f", "m"], count), "age": rng.integers(18, 70, count)})
    woman = table["sex"] == "f"
    table["visits"] = rng.poisson(3 + woman)
    shown = rng.random(count) < np.where(woman, 0.75, 0.25)
    table["advert"] = np.where(shown, "shown", "withheld")
    table["effect"] = 3.0 * (table["visits"] >= 4) * (table["age"] < 45)
    return table.assign(spent=10 + 5 * woman + shown * table["effect"] + rng.normal(0, 5, count))


past, later = visitors(20_000, 0), visitors(20_000, 1)
roles = {"outcome": "spent", "action": "advert"}
loss = bd.losses.NetBenefit(1, cost={"shown": 1})
decision = bd.decide(
    bd.Logs(past, **roles, features=["sex", "age", "visits"]),
    loss,
    rule=bd.rules.Tree(2, features=["age", "visits"], min_leaf=200, penalty=0.01),
    # Other features can stand in for a barred one, so the gap is limited too.
    constraints=[bd.constraints.Parity("shown", by="sex", gap=0.12)],
)
check, naive = (
    bd.evaluate(
        decision.policy, bd.Logs(later, **roles, features=features), loss, baseline="withheld"
    )
    for features in (["sex", "age", "visits"], ["age", "visits"])
)
true_gain = ((later["effect"] - 1) * (decision.policy.predict(later) == "shown")).mean()
print(decision, check, check.by_group("sex").round(2), sep="\n\n")
print(
    f"\nThe true gain is {true_gain:.2f}. Without adjusting for sex it would seem {naive.gain:.2f}."
)
