"""Effective draws a second on the additive Gaussian process, against PyMC with nutpie"""

import time

import numpy as np
import nutpie

import bayesdecide as bd
from bayesdecide.models.response.prior.pymc_model import samples_from_pymc
from benchmarks.measures import ess, fit, timed, trial, unit_effects

ITERATIONS = {2_000: (400, 500), 20_000: (150, 100)}  # nutpie's warm-up and draws, per chain


def main():
    options = {"family": "normal", "priors": bd.Priors().additive()}
    fit(trial(300), **options)
    for rows, (tune, draws) in ITERATIONS.items():
        table = trial(rows, features=5, additive=True)
        posterior, seconds = timed(fit, table, **options)
        scales = posterior.to_datatree()["posterior"]["mean_scale"].to_numpy()
        ours = np.array([np.median(ess(unit_effects(posterior, table))), np.median(ess(scales))])
        compiled, compiling = timed(nutpie.compile_pymc_model, posterior.to_pymc())
        start = time.perf_counter()
        trace = nutpie.sample(
            compiled, tune=tune, draws=draws, chains=2, seed=1, progress_bar=False
        )
        sampling = time.perf_counter() - start
        # The peer is charged only for the draws it keeps; we are charged for the whole call.
        steps = [float(trace[g]["n_steps"].sum()) for g in ("sample_stats", "warmup_sample_stats")]
        kept = sampling * steps[0] / sum(steps)
        found = {k: v.to_numpy().reshape(-1, *v.shape[2:]) for k, v in trace["posterior"].items()}
        predictor = posterior.model.predictor(samples_from_pymc(posterior.model, found))
        response = predictor(posterior.read_units(table.head(500))[1])
        effects = (response(1).mean - response(0).mean).reshape(2, draws, -1)
        theirs = np.array(
            [np.median(ess(effects)), np.median(ess(trace["posterior"]["mean_scale"].to_numpy()))]
        )
        print(
            f"{rows:,} rows: {seconds:.2f} s in all, against {kept:.0f} s for nutpie's kept draws "
            f"(and {sampling - kept:.0f} s of warm-up, {compiling:.0f} s compiling, "
            f"{int(trace['sample_stats']['diverging'].sum())} divergences)"
        )
        for name, mine, other in zip(("units' effects", "scales"), ours, theirs, strict=True):
            print(
                f"  {name}: median ESS {mine:.0f} against {other:.0f}; {mine / seconds:,.0f} against "
                f"{other / kept:.2f} a second. Ratio {mine / seconds / (other / kept):,.0f}, or "
                f"{mine / seconds / (other / sampling):,.0f} with its warm-up",
                flush=True,
            )
