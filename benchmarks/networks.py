"""Deciding on sparse networks with hubs, under a capacity: growth in time and memory"""

import tracemalloc

import bayesdecide as bd
from benchmarks.measures import timed


def decide(posterior):
    limit = bd.constraints.Capacity("treated", share=0.02)
    return bd.decide(posterior, bd.losses.NetBenefit(1), constraints=limit, progress=False)


def main():
    for units in (10_000, 100_000):
        table, edges, _ = bd.datasets.spillovers(units, degree=20)
        roles = {
            "outcome": "outcome",
            "action": "arm",
            "features": ["need"],
            "network": bd.networks.Network(edges),
        }
        posterior = bd.fit(table, **roles, progress=False)
        decision, deciding = timed(decide, posterior)
        tracemalloc.start()
        decide(posterior)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{units:,} units, {len(edges):,} edges: decide {deciding:.1f} s "
            f"and {peak / 1e6:.0f} MB, gap {decision.policy.gap / decision.gain:.1%} of the gain.",
            flush=True,
        )
