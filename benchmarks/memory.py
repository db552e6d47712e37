"""Peak memory of a whole process that fits, and decides for a million units with three actions"""

import resource
import subprocess
import sys


def decide_for_a_million():
    import bayesdecide as bd
    from benchmarks.measures import fit, timed, trial

    posterior, units = fit(trial(3000, actions=3)), trial(1_000_000, seed=1)
    decision, seconds = timed(
        bd.decide, posterior, bd.losses.NetBenefit(1, cost={1: 0.3, 2: 0.8}), units
    )
    results = decision.to_frame(), decision.regret, decision.risk
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(f"{len(results[0]):,} units in {seconds:.1f} s, peak {peak / 1e9:.2f} GB")


def main():
    subprocess.run([sys.executable, "-m", "benchmarks.memory"], check=True)


if __name__ == "__main__":
    decide_for_a_million()
