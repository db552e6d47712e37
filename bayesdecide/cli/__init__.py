"""The command line. Heavy imports wait until a command runs, so that --help is instant."""

import atexit
import gc
import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from bayesdecide.cli import options
from bayesdecide.cli.console import survive_any_console
from bayesdecide.cli.request import Request, Searching, Telling
from bayesdecide.errors import InputError
from bayesdecide.version import __version__


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Reports a user's mistake in one message, without a traceback."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        survive_any_console()
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise _Mistake(str(error)) from error


def _example(command: str, more: str = "") -> str:
    return (
        f"\b\nExample:\n  bayesdecide {command} trial.csv --outcome earnings --action arm \\\n"
        f"      --features age,school --value 1 --cost training=774 --out results"
        + (f" \\\n      {more}" if more else "")
    )


def _taken(kind: type, given: dict[str, Any]) -> Any:
    """Take a dataclass's options out of those given."""
    return kind(**{field.name: given.pop(field.name) for field in fields(kind)})


def _request(given: dict[str, Any]) -> Request:
    given["origin"] = _as_typed(click.get_current_context())
    given["telling"] = _taken(Telling, given)
    return _taken(Request, given)


def _as_typed(context: click.Context) -> str:
    """Write the command again, with files by their names alone, since a report is passed on."""
    words = ["bayesdecide", str(context.command.name)]
    for option in context.command.params:
        value = context.params[str(option.name)]
        if (
            context.get_parameter_source(str(option.name)) is ParameterSource.DEFAULT
            or option.name == "dask"
        ):
            continue
        if isinstance(value, bool):
            words += option.opts[:1] if value else option.secondary_opts[:1]
            continue
        for own in value if option.multiple else [value]:
            text = (
                own.name
                if isinstance(own, Path)
                else ",".join(map(str, own))
                if isinstance(own, list)
                else str(own)
            )
            words += [text] if isinstance(option, click.Argument) else [option.opts[0], text]
    return shlex.join(words)


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """Choose the best action for each person, from a trial's table."""
    # The libraries' many objects all live to the end, and scanning them takes a tenth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@main.command(epilog="\b\nExample:\n  bayesdecide demo --out demo")
@options.out
@options.seed
def demo(out: Path, seed: int) -> None:
    """Decide whom to train, from a real job-training trial."""
    from bayesdecide.cli.runs import run_demo

    run_demo(out, seed)


@main.command(epilog=_example("decide"))
@options.deciding
def decide(**given: Any) -> None:
    """Fit TRIAL (CSV, TSV, Parquet, Excel or Stata) and choose each unit's action."""
    from bayesdecide.cli.runs import run_decide

    run_decide(_request(given))


@main.command(
    epilog="\b\nExamples:\n  bayesdecide apply results/rule.json applicants.csv --out new\n"
    "  bayesdecide apply results/fit.nc applicants.csv --value 1 \\\n      --cost training=774 --out new"
)
@click.argument("saved", type=options.FILE)
@click.argument("units", type=options.TABLE)
@click.option("--value", type=float, help="For a fit: the worth of one unit of the outcome.")
@options.together(
    options.cost,
    options.risk_aversion,
    options.baseline,
    options.searching,
    options.decimal,
    options.dask,
    options.out,
)
def apply(**given: Any) -> None:
    """Choose actions for the rows of UNITS, from a SAVED rule.json or fit.nc.

    UNITS may be a folder of Parquet files, which is worked through a partition at a time.
    """
    from bayesdecide.cli.applying import run_apply

    run_apply(searching=_taken(Searching, given), **given)


@main.command(
    epilog="""\b
Example of a study file:
  [data]
  trial = "trial.csv"
  outcome = "earnings"
  action = "arm"
  features = ["age", "school"]
  [utility]
  value = 1
  cost = { training = 774 }"""
)
@click.argument("study", type=options.FILE)
@options.out
@click.pass_context
def run(context: click.Context, study: Path, out: Path) -> None:
    """Run a STUDY file, which states another command's options in TOML."""
    from bayesdecide.cli.study_file import read_study

    command, arguments = read_study(study, main.commands)
    with command.make_context(command.name, [*arguments, f"--out={out}"], context.parent) as inner:
        command.invoke(inner)


@main.command(epilog=_example("evaluate", "--propensity none=0.4 --propensity training=0.6"))
@options.deciding
@click.option(
    "--policy", type=options.FILE, help="A saved rule.json to score, instead of deciding."
)
@click.option(
    "--propensity",
    "propensities",
    multiple=True,
    metavar="COL|LABEL=P",
    help="The column with the logged action's chance, or each action's. By default they are estimated.",
)
@click.option(
    "--estimator",
    default="dr",
    type=click.Choice(["dr", "ipw", "direct", "self_normalised", "switch", "shrinkage"]),
    help="By default, doubly robust.",
)
@click.option(
    "--empirical",
    is_flag=True,
    help="Learn the rule from the logs' scores, with no Bayesian model.",
)
@options.dask
def evaluate(**given: Any) -> None:
    """Check a decision on rows that did not choose it: deploy, reject or experiment.

    With --policy, TRIAL may be a folder of Parquet files.
    """
    from bayesdecide.cli.evaluating import run_evaluate

    run_evaluate(_request(given), **given)


@main.command(
    epilog=_example("sensitivity", "--prior effect.linear=0.01,1 --belief training=-500,500")
)
@options.deciding
@click.option(
    "--prior", "priors", multiple=True, metavar="NAME=A,B", help="Values to try for a prior."
)
@click.option(
    "--belief", "beliefs", multiple=True, metavar="LABEL=LOW,HIGH", help="An effect prior to try."
)
@click.option("--other-family", "families", multiple=True, metavar="NAME", help="A family to try.")
@options.dask
def sensitivity(**given: Any) -> None:
    """Decide, and find whether other priors or costs would change it.

    With no alternatives named, every top-level prior is swept. An interrupted run resumes.
    """
    from bayesdecide.cli.studies import run_sensitivity

    run_sensitivity(_request(given), **given)


@main.command(epilog=_example("information", "--population 100000 --cost-per-participant 200"))
@options.deciding
@click.option("--population", type=click.FloatRange(0), help="How many people the decision is for.")
@click.option(
    "--cost-per-participant", type=click.FloatRange(0), default=0.0, help="Of a new trial."
)
@click.option("--fixed-cost", type=click.FloatRange(0), default=0.0, help="Of a new trial.")
@click.option("--sizes", callback=options.whole_numbers, metavar="N,M", help="Trials to value.")
@click.option(
    "--subgroup",
    "subgroups",
    multiple=True,
    metavar="COL=VALUE",
    help="A group to learn about; or COL=LOW:HIGH.",
)
@click.option(
    "--enrol", multiple=True, metavar="COL=VALUE", help="A group that a trial could draw from."
)
def information(**given: Any) -> None:
    """Decide, and find whether more data would be worth their cost."""
    from bayesdecide.cli.studies import run_information

    run_information(_request(given), **given)


@main.command(epilog=_example("simulate", "--sizes 500,2000 --repeats 50"))
@options.deciding
@click.option(
    "--sizes", callback=options.whole_numbers, metavar="N,M", help="By default, the trial's own."
)
@click.option(
    "--repeats", type=click.IntRange(1), default=20, help="Trials for each truth and size."
)
@options.dask
def simulate(**given: Any) -> None:
    """Decide, and score the procedure on simulated trials with known truths.

    An interrupted run resumes.
    """
    from bayesdecide.cli.studies import run_simulate

    run_simulate(_request(given), **given)
