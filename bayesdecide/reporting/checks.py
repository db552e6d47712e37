"""The checks that a decision's report runs by itself, where they are cheap."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from bayesdecide import studies
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.confounding import ConfoundingBounds
from bayesdecide.evaluation.evaluate import evaluate
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.evidence.base import Evidence
from bayesdecide.studies.information import InformationValue
from bayesdecide.studies.loss_sweep import LossSensitivity
from bayesdecide.studies.sensitivity import Sensitivity

_MOST_CELLS, _QUICK_SEARCH = 200_000, 0.1  # units times actions; and seconds
_MOST_TERMS, _TERMS_OF_A_CURVE = 500, 8
_MOST_ROWS_FOR_PRIORS = 20_000
_MOST_ROWS_HELD_OUT = 100_000  # its brief fits together take about as long as the fit itself


class Checked(NamedTuple):
    """Results in the order of their sections, and a sentence for each check that was not run."""

    results: list[Any]
    skipped: list[str]


def run_checks(decision: BayesDecision, given: Sequence[Any], wanted: bool = True) -> Checked:
    """Add to the given results each cheap check of a kind that is not among them, unless that is done."""
    if isinstance(given, Checked):
        return given
    found, skipped = {type(result): result for result in given}, []
    evidence, search_problem, quick = (
        decision.evidence,
        decision.problem.search_problem,
        _quick_to_decide(decision),
    )

    def add(kind: type, subject: str, call: str, cheap: bool, run: Callable[[], Any]) -> None:
        if kind in found:
            return
        if not (wanted and cheap):
            skipped.append(
                f"{subject} was not "
                f"checked{', as that would be slow or needs a built-in fit' * wanted}. Use {call}."
            )
            return
        try:
            found[kind] = run()
        except InputError as error:
            # A check that does not suit this decision must not cost its report.
            skipped.append(f"{subject} could not be checked. {error}")

    add(
        LogsEvaluation,
        "The gain on held-out rows",
        "evaluate",
        quick and _quick_to_fit(evidence, _MOST_ROWS_HELD_OUT),
        lambda: evaluate(decision, progress=False),
    )
    add(
        Sensitivity,
        "The prior's influence",
        "studies.prior_sensitivity",
        quick and _quick_to_fit(evidence, _MOST_ROWS_FOR_PRIORS),
        lambda: studies.prior_sensitivity(decision, ["sceptical", "enthusiastic"], progress=False),
    )
    add(
        LossSensitivity,
        "The influence of costs and values",
        "studies.loss_sensitivity",
        quick,
        lambda: studies.loss_sensitivity(decision),
    )
    if LogsEvaluation in found and wanted:
        add(
            ConfoundingBounds,
            "Hidden confounding",
            "under_confounding",
            True,
            found[LogsEvaluation].under_confounding,
        )
    add(
        InformationValue,
        "The value of more data",
        "studies.value_of_information",
        quick,
        lambda: studies.value_of_information(
            decision,
            sizes=[len(evidence.trial.y)] if evidence.trial and search_problem is None else [],
        ),
    )
    order = [LogsEvaluation, Sensitivity, LossSensitivity, ConfoundingBounds, InformationValue]
    results = [*given, *(own for own in found.values() if not any(own is each for each in given))]
    return Checked(
        sorted(
            results, key=lambda own: order.index(type(own)) if type(own) in order else len(order)
        ),
        skipped,
    )


def _quick_to_decide(decision: BayesDecision) -> bool:
    evidence, search_problem = decision.evidence, decision.problem.search_problem
    small = len(decision.units) * len(evidence.actions) <= _MOST_CELLS and not evidence.continuous
    return small and (search_problem is None or search_problem.seconds < _QUICK_SEARCH)


def _quick_to_fit(evidence: Evidence, most_rows: int) -> bool:
    if getattr(evidence, "sampler", None) != "gibbs" or (trial := evidence.trial) is None:
        return False
    terms = len(trial.actions) * sum(len(f.levels) or _TERMS_OF_A_CURVE for f in trial.features)
    return len(trial.y) <= most_rows and terms <= _MOST_TERMS
