"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

type Decorator = Callable[[Any], Any]


def _names(ctx: click.Context, parameter: click.Parameter, text: str) -> list[str]:
    """Read names with commas between them."""
    return [name.strip() for name in text.split(",") if name.strip()]


def whole_numbers(
    ctx: click.Context, parameter: click.Parameter, text: str | None
) -> list[int] | None:
    """Read whole numbers with commas between them."""
    if text is None:
        return None
    convert = click.IntRange(min=1)
    return [convert(part, parameter, ctx) for part in text.split(",")]


def together(*decorators: Decorator) -> Decorator:
    """Apply several options as one, keeping their order in the help."""

    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TABLE = click.Path(exists=True, path_type=Path)  # some commands also take a folder
out = click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Folder for the results.",
)
seed = click.option(
    "--seed",
    default=0,
    type=click.IntRange(0),
    metavar="N",
    help="The same seed gives the same result.",
)
dask = click.option(
    "--dask", metavar="ADDRESS", help="A Dask scheduler to run on, instead of this machine."
)
searching = together(
    click.option(
        "--rule",
        type=click.Choice(["tree", "threshold", "quadrant", "linear", "constant"]),
        help="A readable rule to find. By default each unit is decided alone.",
    ),
    click.option(
        "--rule-features",
        default="",
        callback=_names,
        metavar="A,B",
        help="What the rule may ask about. By default, --features.",
    ),
    click.option("--depth", type=click.IntRange(0), help="Of a tree. By default 2."),
    click.option("--min-leaf", type=click.IntRange(1), help="The fewest units in a tree's leaf."),
    click.option(
        "--cvar",
        type=float,
        help="Minimise the mean loss of the draws beyond this level, such as 0.9.",
    ),
    click.option("--budget", type=float, help="The most that --cost may add up to."),
    click.option("--budget-per-unit", type=float, help="The same, per unit."),
    click.option(
        "--capacity",
        "capacities",
        multiple=True,
        metavar="LABEL=N|P%[@GROUP]",
        help="The most units that may get an action, as in training=30%.",
    ),
    click.option(
        "--floor",
        "floors",
        multiple=True,
        metavar="LABEL=N|P%[@GROUP]",
        help="The fewest, as in training=20%@site=east.",
    ),
    click.option(
        "--parity",
        "parities",
        multiple=True,
        metavar="LABEL=P%@COL",
        help="The widest gap between groups' shares, as in training=5%@sex.",
    ),
    click.option(
        "--eligible",
        "eligibles",
        multiple=True,
        metavar="LABEL@GROUP",
        help="Who may get an action, as in training@age=18:25.",
    ),
    click.option(
        "--time-limit",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="Then keep the best rule so far.",
    ),
)
cost = click.option(
    "--cost",
    "costs",
    multiple=True,
    metavar="LABEL=COST",
    help="An action's cost: a number, or a column of the units. Repeat for each action.",
)
baseline = click.option(
    "--baseline", metavar="LABEL", help="The status quo. By default, the cheapest action."
)
decimal = click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where a file is ambiguous."
)
risk_aversion = click.option(
    "--risk-aversion",
    type=float,
    help="Use exponential utility: about one over a sum that matters.",
)
reporting = together(
    click.option(
        "--checks/--no-checks",
        default=True,
        help="Whether the report runs its cheap checks. By default it does.",
    ),
    click.option(
        "--by",
        default="",
        callback=_names,
        metavar="A,B",
        help="Columns by which the report shows the allocation.",
    ),
    click.option(
        "--stands-for", metavar="TEXT", help="The real aim, for which the outcome stands in."
    ),
    click.option(
        "--manipulable",
        default="",
        callback=_names,
        metavar="A,B",
        help="Features that people could change or misreport.",
    ),
)
deciding = together(
    click.argument("trial", type=TABLE),
    click.option("--outcome", required=True, metavar="COL", help="The column with the outcome."),
    click.option(
        "--action", required=True, metavar="COL", help="The column with the action taken."
    ),
    click.option(
        "--features",
        required=True,
        callback=_names,
        metavar="A,B",
        help="Columns known before the action was chosen.",
    ),
    click.option(
        "--value",
        required=True,
        type=float,
        help="The worth of one unit of the outcome; negative for a harm.",
    ),
    cost,
    risk_aversion,
    click.option("--units", type=FILE, help="Whom to decide for. By default, the trial's rows."),
    baseline,
    click.option("--family", help="The outcome's distribution. By default it is recognised."),
    click.option("--cluster", metavar="COL", help="The column of sites, schools or families."),
    click.option("--weights", metavar="COL", help="The column of sampling weights."),
    click.option("--trials", metavar="COL", help="The column of trials, for a binomial outcome."),
    click.option(
        "--continuous/--labels",
        default=None,
        help="Whether the action is a dose. Its cost per unit is then --cost COL=2, with its column.",
    ),
    click.option(
        "--model",
        type=FILE,
        metavar="FILE",
        help="A Python file to run, whose build(data, outcome, action, features) returns a PyMC model.",
    ),
    click.option(
        "--categorical",
        default="",
        callback=_names,
        metavar="A,B",
        help="Features whose numbers are labels.",
    ),
    decimal,
    click.option(
        "--effect-prior",
        "effect_priors",
        multiple=True,
        metavar="LABEL=LOW,HIGH",
        help="An action's average effect is 90% likely to lie in this range.",
    ),
    click.option("--extrapolate", is_flag=True, help="Allow actions that the data do not support."),
    click.option(
        "--set-prior",
        "set_priors",
        multiple=True,
        metavar="NAME=VALUE",
        help="Change a prior, as in effect.linear=0.05.",
    ),
    click.option(
        "--actions",
        default="",
        callback=_names,
        metavar="A,B",
        help="The actions that the file must have, and no others.",
    ),
    searching,
    reporting,
    seed,
    out,
)
