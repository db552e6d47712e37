"""The command line. Heavy imports wait until a command runs, so that --help is instant."""

from pathlib import Path
from typing import Any

import click

from bayesdecide.core.errors import InputError
from bayesdecide.core.version import __version__


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Reports a user's mistake in one message, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise _Mistake(str(error)) from error


def _names(ctx: click.Context, parameter: click.Parameter, text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_out = click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Folder for actions.csv, summary.json, report.html and fit.nc.",
)
_seed = click.option(
    "--seed",
    default=0,
    type=click.IntRange(0),
    metavar="N",
    help="The same seed gives the same result.",
)


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """Choose the best action for each person, from a trial's table."""


@main.command()
@_out
@_seed
def demo(out: Path, seed: int) -> None:
    """Decide whom to train, from a real job-training trial."""
    from bayesdecide.cli.runs import run_demo

    run_demo(out, seed)


@main.command(
    epilog="""\b
Example:
  bayesdecide decide trial.csv --outcome earnings --action arm \\
      --features age,school --value 1 --cost training=774 --out results"""
)
@click.argument("trial", type=_FILE)
@click.option("--outcome", required=True, metavar="COL", help="The column with the outcome.")
@click.option("--action", required=True, metavar="COL", help="The column with the action taken.")
@click.option(
    "--features",
    required=True,
    callback=_names,
    metavar="A,B",
    help="Columns known before the action was chosen.",
)
@click.option(
    "--value",
    required=True,
    type=float,
    help="The worth of one unit of the outcome; negative for a harm.",
)
@click.option(
    "--cost",
    "costs",
    multiple=True,
    metavar="LABEL=COST",
    help="An action's cost: a number, or a column of the units. Repeat for each action.",
)
@click.option("--units", type=_FILE, help="Whom to decide for. By default, the trial's rows.")
@click.option(
    "--baseline", metavar="LABEL", help="The status quo. By default, the cheapest action."
)
@click.option("--family", help="The outcome's distribution. By default it is recognised.")
@click.option("--cluster", metavar="COL", help="The column of sites, schools or families.")
@click.option("--weights", metavar="COL", help="The column of sampling weights.")
@click.option("--trials", metavar="COL", help="The column of trials, for a binomial outcome.")
@click.option(
    "--continuous/--labels",
    default=None,
    help="Whether the action is a dose. Its cost per unit is then --cost COL=2, with the action's column.",
)
@click.option(
    "--model",
    type=_FILE,
    metavar="FILE",
    help="A Python file to run, whose build(data, outcome, action, features) returns a PyMC model.",
)
@click.option(
    "--categorical",
    default="",
    callback=_names,
    metavar="A,B",
    help="Features whose numbers are labels.",
)
@click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where a file is ambiguous."
)
@click.option("--extrapolate", is_flag=True, help="Allow actions that the data do not support.")
@_seed
@_out
def decide(**options: Any) -> None:
    """Fit TRIAL (CSV, TSV, Parquet, Excel or Stata) and choose each unit's action."""
    from bayesdecide.cli.runs import Request, run_decide

    run_decide(Request(**options))
