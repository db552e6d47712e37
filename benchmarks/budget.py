"""A budget over many units and five actions, against handing the plain linear program to HiGHS"""

import numpy as np
import pandas as pd
from scipy import optimize, sparse

import bayesdecide as bd
from benchmarks.measures import timed

PEER_SECONDS = 100


def main():
    rng, peers = np.random.default_rng(0), {"Default": "highs", "Interior point": "highs-ipm"}
    for units in (1000, 10_000, 30_000, 100_000, 300_000, 1_000_000):
        losses, cost = (rng.gamma(3, size=(units, 5)) * np.arange(5) * sign for sign in (-1, 1))
        budget = bd.constraints.Budget(per_unit=2.0, cost=pd.DataFrame(cost))
        policy, ours = timed(bd.solve, pd.DataFrame(losses), constraints=budget, progress=False)
        text = (
            f"{units:,} units: {ours:.2f} s, {policy.status}, gap "
            f"{policy.gap / -policy.risk:.1g} of the gain."
        )
        once = sparse.kron(sparse.eye(units), np.ones((1, 5)), "csr")
        program = (losses.ravel(), [cost.ravel()], [2.0 * units], once, np.ones(units))
        for name, method in list(peers.items()):
            result, seconds = timed(
                optimize.linprog, *program, method=method, options={"time_limit": PEER_SECONDS}
            )
            text += (
                f" {name} {seconds:.1f} s ({seconds / ours:.0f} times)."
                if result.success
                else f" {name} did not finish."
            )
            if not result.success or 4 * seconds > PEER_SECONDS:  # the next size would not finish
                del peers[name]
        print(text, flush=True)
