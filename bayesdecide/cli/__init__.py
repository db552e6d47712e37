"""The command line. Heavy imports wait until a command runs, so that --help is instant."""

import atexit
import gc
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from bayesdecide.cli import options
from bayesdecide.cli.command_text import command_text
from bayesdecide.cli.console import survive_any_console
from bayesdecide.cli.settings import ReportSettings, SearchSettings, Settings
from bayesdecide.errors import InputError
from bayesdecide.version import __version__

# The libraries' many objects all live to the end, and scanning them takes a tenth of a short run. So the
# garbage collector waits for this many allocations, and skips its last pass.
_GC_THRESHOLD = 100_000


class _UserError(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Reports a user's mistake in one message, without a traceback."""

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        survive_any_console()
        return super().main(*arguments, **keywords)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise _UserError(str(error)) from error


def _example(command: str, extra_options: str = "") -> str:
    """Return an example for the end of a command's help."""
    lines = [
        f"bayesdecide {command} trial.csv --outcome earnings --action arm",
        "--features age,school --value 1 --cost training=774 --out results",
    ]
    if extra_options:
        lines.append(extra_options)
    # click does not wrap a paragraph that starts with \b.
    return "\b\nExample:\n  " + " \\\n      ".join(lines)


def _pop_fields(settings_class: type, parameters: dict[str, Any]) -> dict[str, Any]:
    """Take the values of a dataclass's fields out of a command's parameters."""
    return {field.name: parameters.pop(field.name) for field in fields(settings_class)}


def _pop_settings(parameters: dict[str, Any]) -> Settings:
    """Take the shared options out of a command's parameters, leaving those that only it has."""
    parameters["origin"] = command_text(click.get_current_context())
    parameters["report"] = ReportSettings(**_pop_fields(ReportSettings, parameters))
    return Settings(**_pop_fields(Settings, parameters))


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """Choose the best action for each person, from a trial's table."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)


@main.command(epilog="\b\nExample:\n  bayesdecide demo --out demo")
@options.out
@options.seed
def demo(out: Path, seed: int) -> None:
    """Decide whom to train, from a real job-training trial."""
    from bayesdecide.cli.demonstration import run_demo

    run_demo(out, seed)


@main.command(epilog=_example("decide"))
@options.deciding
def decide(**parameters: Any) -> None:
    """Fit TRIAL (CSV, TSV, Parquet, Excel or Stata) and choose each unit's action."""
    from bayesdecide.cli.deciding import run_decide

    run_decide(_pop_settings(parameters))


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
def apply(**parameters: Any) -> None:
    """Choose actions for the rows of UNITS, from a SAVED rule.json or fit.nc.

    UNITS may be a folder of Parquet files, which is worked through a partition at a time.
    """
    from bayesdecide.cli.applying import run_apply

    search = SearchSettings(**_pop_fields(SearchSettings, parameters))
    run_apply(search=search, **parameters)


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
    arguments.append(f"--out={out}")
    with command.make_context(command.name, arguments, parent=context.parent) as study_context:
        command.invoke(study_context)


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
def evaluate(**parameters: Any) -> None:
    """Check a decision on rows that did not choose it: deploy, reject or experiment.

    With --policy, TRIAL may be a folder of Parquet files.
    """
    from bayesdecide.cli.evaluating import run_evaluate

    settings = _pop_settings(parameters)
    run_evaluate(settings, **parameters)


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
def sensitivity(**parameters: Any) -> None:
    """Decide, and find whether other priors or costs would change it.

    With no alternatives named, every top-level prior is swept. An interrupted run resumes.
    """
    from bayesdecide.cli.studies import run_sensitivity

    settings = _pop_settings(parameters)
    run_sensitivity(settings, **parameters)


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
def information(**parameters: Any) -> None:
    """Decide, and find whether more data would be worth their cost."""
    from bayesdecide.cli.studies import run_information

    settings = _pop_settings(parameters)
    run_information(settings, **parameters)


@main.command(epilog=_example("simulate", "--sizes 500,2000 --repeats 50"))
@options.deciding
@click.option(
    "--sizes", callback=options.whole_numbers, metavar="N,M", help="By default, the trial's own."
)
@click.option(
    "--repeats", type=click.IntRange(1), default=20, help="Trials for each truth and size."
)
@options.dask
def simulate(**parameters: Any) -> None:
    """Decide, and score the procedure on simulated trials with known truths.

    An interrupted run resumes.
    """
    from bayesdecide.cli.studies import run_simulate

    settings = _pop_settings(parameters)
    run_simulate(settings, **parameters)
