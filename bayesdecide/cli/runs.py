"""What the commands do: read files, fit, decide and write the results."""

import json
import runpy
import traceback
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import bayesdecide as bd
from bayesdecide.core.actions import looks_like_a_dose
from bayesdecide.core.errors import InputError
from bayesdecide.core.features import encode
from bayesdecide.core.files import replacing
from bayesdecide.core.trial import Trial, read_trial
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
    cluster: str | None
    weights: str | None
    trials: str | None
    continuous: bool | None
    model: Path | None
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
    cells, data = _read_data(request, [] if request.units else cost_columns)
    roles: dict[str, Any] = {
        "outcome": request.outcome,
        "action": request.action,
        "continuous": request.continuous,
    }
    design: dict[str, Any] = {
        "cluster": request.cluster,
        "weights": request.weights,
        "trials": request.trials,
    }
    trial, units = read_trial(data, features=request.features, **roles, **design), data
    if request.units:
        cells, units = _read_units(request, trial, cost_columns)
    loss = bd.losses.NetBenefit(value=request.value, cost=_cost(costs, trial))
    baseline = request.baseline and same_label(request.baseline, trial.actions)
    if not trial.roles.continuous:
        choose_baseline(baseline, AppliedLoss(loss, trial.actions, units))
    elif baseline:
        baseline = _split_cost(f"dose={request.baseline}")[1]
    request.out.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore", category=bd.ConvergenceWarning):  # printed below
        if request.model:
            if request.family or any(design.values()):
                raise InputError(
                    "With --model, the file sets the family, clusters, weights and trials."
                )
            data = data.iloc[np.sort(trial.rows)]
            posterior = bd.from_pymc(_build(request, data), data, seed=request.seed, **roles)
        else:
            posterior = bd.fit(
                data,
                features=request.features,
                family=request.family,
                seed=request.seed,
                **roles,
                **design,
            )
    decision = bd.decide(posterior, loss, units, baseline=baseline, extrapolate=request.extrapolate)
    _finish(posterior, decision, cells, request.out)


def _read_data(request: Request, more: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the trial's cells as written, and the columns that are used with their types."""
    if stray := set(request.categorical) - set(request.features):
        raise InputError(f"--categorical names {sorted(stray)}, which --features does not.")
    design = [name for name in (request.cluster, request.weights, request.trials) if name]
    named = [request.outcome, request.action, *request.features, *design, *more]
    cells = read_table(request.trial, named)
    labels = dict.fromkeys([*request.categorical, *filter(None, [request.cluster])], ())
    # A model file may use columns that the command does not name.
    data = typed(cells, list(cells.columns) if request.model else named, labels, request.decimal)
    if (
        not (request.continuous or looks_like_a_dose(data[request.action]))
        or request.continuous is False
    ):
        data[request.action] = typed(cells, [], {request.action: ()})[request.action]
    return cells, data.astype(dict.fromkeys(request.categorical, "category"))


def _read_units(
    request: Request, trial: Trial, more: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    needed = [*(str(f.name) for f in trial.features if f.kind != "cluster"), *more]
    optional = [name for name in (request.cluster, request.weights) if name]
    cells = read_table(request.units or request.trial, needed, optional)
    levels = {str(f.name): f.levels for f in trial.features if f.levels and f.name in cells}
    units = typed(
        cells, [*needed, *(name for name in optional if name in cells)], levels, request.decimal
    )
    encode(trial.features, units)
    return cells, units


def _cost(costs: list[tuple[str, Any]], trial: Trial) -> Any:
    if not trial.roles.continuous or not costs:
        by_action = {same_label(label, trial.actions): cost for label, cost in costs}
        if len(by_action) < len(costs):
            raise InputError("--cost is given twice for the same action.")
        return by_action
    (label, price), *others = costs
    if (
        others
        or same_label(label, [trial.roles.action]) != trial.roles.action
        or isinstance(price, str)
    ):
        raise InputError(
            f"The action is a dose, so give its cost per unit as --cost {trial.roles.action}=NUMBER. "
            "To treat its values as labels, add --labels."
        )

    def per_unit(dose: float) -> float:
        return price * dose

    per_unit.__name__ = f"{price:g} × dose"
    return per_unit


def _build(request: Request, data: pd.DataFrame) -> Any:
    try:
        build = runpy.run_path(str(request.model))["build"]
        return build(data, request.outcome, request.action, request.features)
    except Exception as error:  # the file is the user's, so any failure in it is their mistake
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(request.model)
        ]
        where = f" at line {frames[-1].lineno}" if frames else ""
        raise InputError(
            f"{request.model} failed{where}: {type(error).__name__}: {error}. It must define "
            "build(data, outcome, action, features), which returns a PyMC model."
        ) from error


def _split_cost(text: str) -> tuple[str, Any]:
    label, equals, cost = text.rpartition("=")
    if not (equals and label.strip() and cost.strip()):
        raise InputError(f"--cost takes LABEL=COST, such as training=774, not {text!r}.")
    try:
        return label, float(cost)
    except ValueError:
        if not any(character.isalpha() for character in cost):
            raise InputError(
                f"Write the cost in {text!r} as a plain number, like 1234.5."
            ) from None
        return label, cost.strip()


def _refuse_overwriting_inputs(request: Request) -> None:
    for given in (request.trial, request.units):
        for output in (request.out / name for name in _OUTPUTS):
            if given and output.exists() and output.samefile(given):
                raise InputError(f"The results would overwrite {given}. Choose another --out.")


def _finish(
    posterior: "bd.Posterior", decision: "bd.Decision", cells: pd.DataFrame, out: Path
) -> None:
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
