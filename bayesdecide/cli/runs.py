"""What the commands do: read files, fit, decide and write the results."""

import json
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import pandas as pd

import bayesdecide as bd
from bayesdecide.core.errors import InputError
from bayesdecide.core.features import encode
from bayesdecide.core.files import replacing
from bayesdecide.core.trial import read_trial
from bayesdecide.decision.decide import choose_baseline
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.reporting.summary import summarise_decision
from bayesdecide.storage.cells import same_label, typed
from bayesdecide.storage.spreadsheets import write_csv
from bayesdecide.storage.tables import read_table

_OUTPUTS = ("actions.csv", "summary.json", "report.html", "fit.nc")
_DEMO_COST = 1500


@dataclass(frozen=True)
class Request:
    """The options of ``bayesdecide decide``."""

    trial: Path
    outcome: str
    action: str
    features: list[str]
    value: float
    costs: tuple[str, ...]
    units: Path | None
    baseline: str | None
    family: str | None
    categorical: list[str]
    decimal: str | None
    extrapolate: bool
    seed: int
    out: Path


def run_demo(out: Path, seed: int) -> None:
    """Decide on the National Supported Work trial."""
    click.echo(
        "The National Supported Work trial (LaLonde 1986; Dehejia and Wahba 1999), from the\n"
        f"causaldata package. Who should get job training, if a place cost ${_DEMO_COST:,}?\n"
    )
    out.mkdir(parents=True, exist_ok=True)
    trial = bd.datasets.supported_work()
    features = ["age", "school", "degree", "married", "earnings_1974", "earnings_1975"]
    posterior = bd.fit(trial, outcome="earnings", action="arm", features=features, seed=seed)
    loss = bd.losses.NetBenefit(value=1.0, cost={"training": _DEMO_COST})
    _finish(posterior, bd.decide(posterior, loss), trial, out)


def run_decide(request: Request) -> None:
    """Decide on a user's files. Whatever can be checked is checked before the fit starts."""
    _refuse_overwriting_inputs(request)
    costs = [_split_cost(text) for text in request.costs]
    cost_columns = [cost for _, cost in costs if isinstance(cost, str)]
    named = [request.outcome, request.action, *request.features]
    named += [] if request.units else cost_columns
    cells = read_table(request.trial, named)
    if stray := set(request.categorical) - set(request.features):
        raise InputError(f"--categorical names {sorted(stray)}, which --features does not.")
    labels = dict.fromkeys([request.action, *request.categorical], ())
    data = typed(cells, named, labels, request.decimal)
    data = data.astype(dict.fromkeys(request.categorical, "category"))
    trial, units = read_trial(data, request.outcome, request.action, request.features), data
    if request.units:
        named = [*(str(feature.name) for feature in trial.features), *cost_columns]
        levels = {str(f.name): f.levels for f in trial.features if f.kind == "category"}
        cells = read_table(request.units, named)
        units = typed(cells, named, levels, request.decimal)
        encode(trial.features, units)
    by_action = {same_label(label, trial.actions): cost for label, cost in costs}
    if len(by_action) < len(costs):
        raise InputError("--cost is given twice for the same action.")
    loss = bd.losses.NetBenefit(value=request.value, cost=by_action)
    baseline = request.baseline and same_label(request.baseline, trial.actions)
    baseline = choose_baseline(baseline, AppliedLoss(loss, trial.actions, units))
    request.out.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore", category=bd.ConvergenceWarning):  # printed below
        posterior = bd.fit(
            data, outcome=request.outcome, action=request.action, features=request.features,
            family=request.family, seed=request.seed,
        )  # fmt: skip
    decision = bd.decide(posterior, loss, units, baseline=baseline, extrapolate=request.extrapolate)
    _finish(posterior, decision, cells, request.out)


def _split_cost(text: str) -> tuple[str, Any]:
    label, equals, cost = text.rpartition("=")
    if not (equals and label.strip() and cost.strip()):
        raise InputError(f"--cost takes LABEL=COST, such as training=774, not {text!r}.")
    try:
        return label, float(cost)
    except ValueError:
        if not any(character.isalpha() for character in cost):
            raise InputError(f"Write the cost in {text!r} as a plain number, like 1234.5.") from None
        return label, cost.strip()


def _refuse_overwriting_inputs(request: Request) -> None:
    for given in (request.trial, request.units):
        for output in (request.out / name for name in _OUTPUTS):
            if given and output.exists() and output.samefile(given):
                raise InputError(f"The results would overwrite {given}. Choose another --out.")


def _finish(posterior: "bd.Posterior", decision: "bd.Decision", cells: pd.DataFrame, out: Path) -> None:
    results = decision.to_frame()
    given = cells.rename(columns=lambda name: f"{name}_input" if name in results else name)
    summary = json.dumps(summarise_decision(decision), indent=2, ensure_ascii=False)
    # All four are complete before any is renamed, so a failure leaves an earlier run whole.
    with ExitStack() as stack:
        actions, totals, report, fit = (stack.enter_context(replacing(out / n)) for n in _OUTPUTS)
        write_csv(pd.concat([given, results], axis=1), actions)
        totals.write_text(summary + "\n", encoding="utf-8")
        bd.report(decision, report)
        bd.save(posterior, fit)
    click.echo(f"{decision}\n\nWrote {', '.join(_OUTPUTS)} in {out}")
