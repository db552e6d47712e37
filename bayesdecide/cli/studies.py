"""The commands that decide and then study the decision."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bayesdecide as bd
from bayesdecide.cli.cluster import connected
from bayesdecide.cli.outputs import write_results
from bayesdecide.cli.request import Request
from bayesdecide.cli.runs import Job
from bayesdecide.cli.values import effect_prior, group_of, number_list, split_pair


def run_sensitivity(
    request: Request,
    priors: Sequence[str],
    beliefs: Sequence[str],
    families: Sequence[str],
    dask: str | None,
) -> None:
    """Sweep the priors and the loss, and show what the prior implies."""
    names = ("prior_sensitivity", "loss_sensitivity", "prior_implications")
    job = Job(request, studies=names)
    alternatives: dict[str, Any] = {f"family {name}": {"family": name} for name in families}
    for name, values in (
        split_pair(t, "--prior", "NAME=A,B, such as effect.level=0.1,0.3") for t in priors
    ):
        alternatives[name.strip()] = number_list(values, "--prior")
    alternatives |= {
        text: effect_prior(text, "--belief", job.trial, job.baseline) for text in beliefs
    }
    with _running(request, dask) as options:
        decision = job.decide()
        studies = (
            bd.studies.prior_sensitivity(decision, alternatives or None, **options),
            bd.studies.loss_sensitivity(decision),
            bd.studies.prior_implications(decision),
        )
        write_results(
            decision,
            job.cells,
            request.out,
            dict(zip(names, studies, strict=True)),
            request.telling,
        )


def run_information(
    request: Request, subgroups: Sequence[str], enrol: Sequence[str], **options: Any
) -> None:
    """Value more data."""
    groups = {text: group_of(text, "A group") for text in (*subgroups, *enrol)}
    job = Job(
        request, [name for group in groups.values() for name in group], ["value_of_information"]
    )
    decision = job.decide()
    study = bd.studies.value_of_information(
        decision,
        subgroups={text: groups[text] for text in subgroups},
        enrol={text: groups[text] for text in enrol},
        **options,
    )
    write_results(
        decision, job.cells, request.out, {"value_of_information": study}, request.telling
    )


def run_simulate(request: Request, dask: str | None, **options: Any) -> None:
    """Repeat the trial and the decision under fixed truths."""
    job = Job(request, studies=["sampling_regret"])
    with _running(request, dask) as running:
        decision = job.decide()
        study = bd.studies.sampling_regret(decision, seed=request.seed, **options, **running)
        write_results(decision, job.cells, request.out, {"sampling_regret": study}, request.telling)


@contextmanager
def _running(request: Request, address: str | None) -> Iterator[dict[str, Any]]:
    """Yield a study's options. Its finished jobs stay beside the results until those are written."""
    folder = request.out / ".bayesdecide-progress"
    with connected(address) as client:
        yield {"executor": client, "checkpoint": folder}
    shutil.rmtree(folder, ignore_errors=True)
