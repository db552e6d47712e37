"""The default sweep of priors, against refitting each of its alternatives"""

import bayesdecide as bd
from benchmarks.measures import fit, timed, trial


def main():
    binary = trial(3000, seed=2).eval("outcome = outcome > 1")
    tables = {"normal": trial(500), "normal, more rows": trial(20_000, seed=1), "binary": binary}
    first = bd.decide(fit(trial(100)), bd.losses.NetBenefit(1))
    bd.studies.prior_sensitivity(first, ["likelihood"], progress=False)  # imports are not timed
    for name, table in tables.items():
        loss = bd.losses.NetBenefit(1, cost={1: 0.1 if table is binary else 0.3})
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
