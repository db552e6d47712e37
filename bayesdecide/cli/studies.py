"""The commands that decide and then study the decision."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bayesdecide as bd
from bayesdecide.cli.analysis import Analysis
from bayesdecide.cli.outputs import write_results
from bayesdecide.cli.scheduler import connected
from bayesdecide.cli.settings import Settings
from bayesdecide.cli.values import effect_prior, group_of, number_list, split_pair

_SENSITIVITY_STUDIES = ("prior_sensitivity", "loss_sensitivity", "prior_implications")


def run_sensitivity(
    settings: Settings,
    *,
    priors: Sequence[str],
    beliefs: Sequence[str],
    families: Sequence[str],
    dask: str | None,
) -> None:
    """Sweep the priors and the loss, and show what the prior implies."""
    analysis = Analysis(settings, studies=_SENSITIVITY_STUDIES)
    alternatives: dict[str, Any] = {f"family {name}": {"family": name} for name in families}
    for text in priors:
        name, values = split_pair(text, "--prior", "NAME=A,B, such as effect.level=0.1,0.3")
        alternatives[name.strip()] = number_list(values, "--prior")
    for text in beliefs:
        alternatives[text] = effect_prior(text, "--belief", analysis.trial, analysis.baseline)

    with _resumable(settings, dask) as execution:
        decision = analysis.decide()
        studies = {
            "prior_sensitivity": bd.studies.prior_sensitivity(
                decision, alternatives or None, **execution
            ),
            "loss_sensitivity": bd.studies.loss_sensitivity(decision),
            "prior_implications": bd.studies.prior_implications(decision),
        }
        write_results(
            decision,
            cells=analysis.cells,
            out=settings.out,
            report=settings.report,
            studies=studies,
        )


def run_information(
    settings: Settings, *, subgroups: Sequence[str], enrol: Sequence[str], **study_options: Any
) -> None:
    """Find the value of more data. `study_options` go to the study as they are."""
    groups = {text: group_of(text, "A group") for text in (*subgroups, *enrol)}
    group_columns = [name for group in groups.values() for name in group]
    analysis = Analysis(settings, unit_columns=group_columns, studies=["value_of_information"])
    decision = analysis.decide()
    study = bd.studies.value_of_information(
        decision,
        subgroups={text: groups[text] for text in subgroups},
        enrol={text: groups[text] for text in enrol},
        **study_options,
    )
    write_results(
        decision,
        cells=analysis.cells,
        out=settings.out,
        report=settings.report,
        studies={"value_of_information": study},
    )


def run_simulate(
    settings: Settings, *, sizes: list[int] | None, repeats: int, dask: str | None
) -> None:
    """Repeat the trial and the decision under fixed truths."""
    analysis = Analysis(settings, studies=["sampling_regret"])
    with _resumable(settings, dask) as execution:
        decision = analysis.decide()
        study = bd.studies.sampling_regret(
            decision, sizes=sizes, repeats=repeats, seed=settings.seed, **execution
        )
        write_results(
            decision,
            cells=analysis.cells,
            out=settings.out,
            report=settings.report,
            studies={"sampling_regret": study},
        )


@contextmanager
def _resumable(settings: Settings, address: str | None) -> Iterator[dict[str, Any]]:
    """Yield a study's executor and checkpoint, which stays beside the results until those are written."""
    folder = settings.out / ".bayesdecide-progress"
    with connected(address) as client:
        yield {"executor": client, "checkpoint": folder}
    shutil.rmtree(folder, ignore_errors=True)
