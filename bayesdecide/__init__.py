"""Bayesian decisions: from a trial's table to the best action for each person."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesdecide.version import __version__ as __version__

if TYPE_CHECKING:
    from bayesdecide import (
        constraints,
        criteria,
        datasets,
        kernels,
        losses,
        networks,
        online,
        partitioned,
        rules,
        studies,
    )
    from bayesdecide.criteria.bounds import Bounds
    from bayesdecide.decision.criteria_comparison import compare_criteria
    from bayesdecide.decision.curve import gain_curve
    from bayesdecide.decision.decide import decide
    from bayesdecide.decision.level import choose_level
    from bayesdecide.decision.results.base import Decision
    from bayesdecide.decision.spec import DecisionSpec
    from bayesdecide.errors import ConvergenceWarning, InputError
    from bayesdecide.evaluation.evaluate import evaluate, targeting_curve
    from bayesdecide.evaluation.result import Evaluation
    from bayesdecide.evidence.draws import Draws
    from bayesdecide.evidence.estimate import Estimate
    from bayesdecide.models.comparison import compare
    from bayesdecide.models.effect_prior import EffectPrior
    from bayesdecide.models.fit import fit
    from bayesdecide.models.posterior import Posterior
    from bayesdecide.models.priors import FunctionPrior, Priors
    from bayesdecide.models.pymc.from_pymc import from_pymc
    from bayesdecide.offpolicy.logs import Logs
    from bayesdecide.offpolicy.replay import replay
    from bayesdecide.policies.base import Policy
    from bayesdecide.reporting.page import report
    from bayesdecide.reporting.plots import plot
    from bayesdecide.solvers.solve import solve
    from bayesdecide.storage.files import load, save

# Names load on first use, so that importing the package costs next to nothing.
_HOMES = {
    "Bounds": "criteria.bounds",
    "ConvergenceWarning": "errors",
    "Decision": "decision.results.base",
    "DecisionSpec": "decision.spec",
    "Draws": "evidence.draws",
    "EffectPrior": "models.effect_prior",
    "Estimate": "evidence.estimate",
    "Evaluation": "evaluation.result",
    "FunctionPrior": "models.priors",
    "InputError": "errors",
    "Logs": "offpolicy.logs",
    "Policy": "policies.base",
    "Posterior": "models.posterior",
    "Priors": "models.priors",
    "choose_level": "decision.level",
    "compare": "models.comparison",
    "compare_criteria": "decision.criteria_comparison",
    "decide": "decision.decide",
    "evaluate": "evaluation.evaluate",
    "from_pymc": "models.pymc.from_pymc",
    "fit": "models.fit",
    "gain_curve": "decision.curve",
    "load": "storage.files",
    "plot": "reporting.plots",
    "replay": "offpolicy.replay",
    "report": "reporting.page",
    "save": "storage.files",
    "solve": "solvers.solve",
    "targeting_curve": "evaluation.evaluate",
}
__all__ = [
    "Bounds",
    "ConvergenceWarning",
    "Decision",
    "DecisionSpec",
    "Draws",
    "EffectPrior",
    "Estimate",
    "Evaluation",
    "FunctionPrior",
    "InputError",
    "Logs",
    "Policy",
    "Posterior",
    "Priors",
    "choose_level",
    "compare",
    "compare_criteria",
    "constraints",
    "criteria",
    "datasets",
    "decide",
    "evaluate",
    "fit",
    "from_pymc",
    "gain_curve",
    "kernels",
    "load",
    "losses",
    "networks",
    "online",
    "partitioned",
    "plot",
    "replay",
    "report",
    "rules",
    "save",
    "solve",
    "studies",
    "targeting_curve",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
