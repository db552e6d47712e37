"""The default sweep of priors, against refitting each of its alternatives"""

import bayesdecide as bd
from benchmarks.measures import fit, timed, trial


def main():
    loss = bd.losses.NetBenefit(1, cost={1: 0.3})
    binary = trial(3000, seed=2).eval("outcome = outcome > 1")
    tables = {"normal": trial(500), "normal, more rows": trial(20_000, seed=1), "binary": binary}
    bd.studies.prior_sensitivity(bd.decide(fit(trial(100)), loss), ["noise"], progress=False)
    for name, table in tables.items():
        decision = bd.decide(fit(table), loss)
        (quick, ours), (slow, theirs) = (
            timed(bd.studies.prior_sensitivity, decision, refit=refit, progress=False)
            for refit in (False, True)
        )
        methods = quick.to_frame()["method"]
        apart = (quick.to_frame()["gain"] - slow.to_frame()["gain"]).abs().max() / quick.gain
        print(
            f"{name}, {len(table):,} rows: {ours:.2f} s with {(methods == 'refitted').sum()} of "
            f"{len(methods)} refitted, against {theirs:.1f} s: {theirs / ours:.0f} times. "
            f"The gains differ by at most {apart:.1%}."
        )
