"""The checks that a decision's report runs by itself, where they are cheap."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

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

# What counts as cheap. Higher limits would check more decisions, and slow their reports.
_MOST_CELLS = 200_000  # units times actions
_MOST_SEARCH_SECONDS = 0.1
_MOST_TERMS = 500  # of the model, over all actions
_TERMS_OF_A_CURVE = 8
_MOST_ROWS_FOR_PRIORS = 20_000
_MOST_ROWS_HELD_OUT = 100_000  # its brief fits together take about as long as the fit itself

_SECTION_ORDER = [LogsEvaluation, Sensitivity, LossSensitivity, ConfoundingBounds, InformationValue]


class Checked(NamedTuple):
    """Results in the order of their sections, and a sentence for each check that was not run."""

    results: list[object]
    skipped: list[str]


class _Check(NamedTuple):
    """A check, with the words for saying that it was not run."""

    result_type: type
    subject: str
    function_name: str
    is_cheap: bool
    run: Callable[[], object]


class _Checklist:
    """Runs checks, unless a result of the same type is already in hand."""

    def __init__(self, supplied: Sequence[object], enabled: bool) -> None:
        self.enabled = enabled
        self.results = list(supplied)
        self.skipped: list[str] = []

    def last[Result](self, result_type: type[Result]) -> Result | None:
        """Return the last result of exactly this type."""
        for result in reversed(self.results):
            if type(result) is result_type:
                return result
        return None

    def attempt(self, check: _Check) -> None:
        """Add a check's result, or the reason that there is none."""
        if self.last(check.result_type) is not None:
            return
        if not (self.enabled and check.is_cheap):
            why = ", as that would be slow or needs a built-in fit" if self.enabled else ""
            self.skipped.append(f"{check.subject} was not checked{why}. Use {check.function_name}.")
            return
        try:
            self.results.append(check.run())
        except InputError as error:
            # A check that does not suit this decision must not cost its report.
            self.skipped.append(f"{check.subject} could not be checked. {error}")


def run_checks(
    decision: BayesDecision, supplied: Sequence[object], enabled: bool = True
) -> Checked:
    """Add to the supplied results each cheap check of a type that is not among them.

    What this returns may be passed in again, and is then returned as it is.
    """
    if isinstance(supplied, Checked):
        return supplied
    is_quick = _quick_to_decide(decision)
    checklist = _Checklist(supplied, enabled)
    checklist.attempt(_held_out_check(decision, is_quick))
    checklist.attempt(_prior_check(decision, is_quick))
    checklist.attempt(_loss_check(decision, is_quick))
    evaluation = checklist.last(LogsEvaluation)
    if enabled and evaluation is not None:
        checklist.attempt(_confounding_check(evaluation))
    checklist.attempt(_information_check(decision, is_quick))
    return Checked(results=sorted(checklist.results, key=_section_rank), skipped=checklist.skipped)


def _held_out_check(decision: BayesDecision, is_quick: bool) -> _Check:
    return _Check(
        result_type=LogsEvaluation,
        subject="The gain on held-out rows",
        function_name="evaluate",
        is_cheap=is_quick and _quick_to_fit(decision.evidence, _MOST_ROWS_HELD_OUT),
        run=lambda: evaluate(decision, progress=False),
    )


def _prior_check(decision: BayesDecision, is_quick: bool) -> _Check:
    stances = ["sceptical", "enthusiastic"]
    return _Check(
        result_type=Sensitivity,
        subject="The prior's influence",
        function_name="studies.prior_sensitivity",
        is_cheap=is_quick and _quick_to_fit(decision.evidence, _MOST_ROWS_FOR_PRIORS),
        run=lambda: studies.prior_sensitivity(decision, stances, progress=False),
    )


def _loss_check(decision: BayesDecision, is_quick: bool) -> _Check:
    return _Check(
        result_type=LossSensitivity,
        subject="The influence of costs and values",
        function_name="studies.loss_sensitivity",
        is_cheap=is_quick,
        run=lambda: studies.loss_sensitivity(decision),
    )


def _confounding_check(evaluation: LogsEvaluation) -> _Check:
    return _Check(
        result_type=ConfoundingBounds,
        subject="Hidden confounding",
        function_name="under_confounding",
        is_cheap=True,
        run=evaluation.under_confounding,
    )


def _information_check(decision: BayesDecision, is_quick: bool) -> _Check:
    """Value information, and where no search is needed, a second trial as large as the first."""
    trial = decision.evidence.trial
    sizes = [len(trial.y)] if trial and decision.problem.is_separable else []
    return _Check(
        result_type=InformationValue,
        subject="The value of more data",
        function_name="studies.value_of_information",
        is_cheap=is_quick,
        run=lambda: studies.value_of_information(decision, sizes=sizes),
    )


def _section_rank(result: object) -> int:
    if type(result) in _SECTION_ORDER:
        return _SECTION_ORDER.index(type(result))
    return len(_SECTION_ORDER)


def _quick_to_decide(decision: BayesDecision) -> bool:
    evidence = decision.evidence
    if evidence.continuous or len(decision.units) * len(evidence.actions) > _MOST_CELLS:
        return False
    search_problem = decision.problem.search_problem
    return search_problem is None or search_problem.seconds < _MOST_SEARCH_SECONDS


def _quick_to_fit(evidence: Evidence, most_rows: int) -> bool:
    trial = evidence.trial
    if trial is None or getattr(evidence, "sampler", None) != "gibbs":
        return False
    terms_per_action = sum(len(feature.levels) or _TERMS_OF_A_CURVE for feature in trial.features)
    return len(trial.y) <= most_rows and len(trial.actions) * terms_per_action <= _MOST_TERMS
