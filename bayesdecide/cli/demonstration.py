"""The command that decides on a real trial, which comes with the package."""

from pathlib import Path

import click

import bayesdecide as bd
from bayesdecide.cli.outputs import write_results
from bayesdecide.cli.settings import ReportSettings

_COST = 1500  # dollars for a place in training: an assumption, which the command states


def run_demo(out: Path, seed: int) -> None:
    """Decide on the National Supported Work trial."""
    click.echo(
        "The National Supported Work trial (LaLonde 1986; Dehejia and Wahba 1999), from the\n"
        f"causaldata package. Who should get job training, if a place cost ${_COST:,}?\n"
    )
    out.mkdir(parents=True, exist_ok=True)
    trial = bd.datasets.supported_work()
    features = ["age", "school", "degree", "married", "earnings_1974", "earnings_1975"]
    posterior = bd.fit(trial, outcome="earnings", action="arm", features=features, seed=seed)
    loss = bd.losses.NetBenefit(value=1.0, cost={"training": _COST})
    report = ReportSettings(
        stands_for="the trainees' lasting prospects",
        manipulable=["earnings_1974", "earnings_1975"],
        origin=f"bayesdecide demo --seed {seed}",
    )
    write_results(bd.decide(posterior, loss), cells=trial, out=out, report=report)
