"""One dose for everyone, under a welfare that may depend on the whole dose-response curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from bayesdecide.data.tables import sampling_weights
from bayesdecide.decision.bayes.summary import INTERVAL
from bayesdecide.decision.problems.draws import fitted_weights
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number

_POINTS = 1001  # of the fine grid, so that the level is found to a thousandth of the range


@dataclass(frozen=True, eq=False)
class Curve:
    """Draws of the mean outcome over the units, as a function of the dose.

    Attributes
    ----------
    dose : (dose,) array
        A fine grid over the doses tried.
    mean, slope, integral : (draw, dose) arrays
        The integral runs from the lowest dose.
    """

    dose: np.ndarray
    mean: np.ndarray
    slope: np.ndarray
    integral: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class LevelDecision(NotebookDisplay):
    """The result of `choose_level`.

    Attributes
    ----------
    curve : Curve
    welfare : (draw, dose) array
    """

    curve: Curve
    welfare: np.ndarray
    diagnostics: tuple[Diagnostic, ...]

    @property
    def level(self) -> float:
        """The dose with the greatest expected welfare."""
        return float(self.curve.dose[self.welfare.mean(axis=0).argmax()])

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the dose that would be best if the curve were known."""
        low, high = np.quantile(self.curve.dose[self.welfare.argmax(axis=1)], INTERVAL)
        return float(low), float(high)

    @property
    def regret(self) -> float:
        """The expected welfare lost by not knowing the curve."""
        return float(self.welfare.max(axis=1).mean() - self.welfare.mean(axis=0).max())

    def excess(self, level: float) -> float:
        """Return the expected welfare lost by choosing another level."""
        dose = self.curve.dose
        welfare = self.welfare.mean(axis=0)
        if not dose[0] <= level <= dose[-1]:
            raise InputError(f"{level!r} is outside the doses tried, {dose[0]:g} to {dose[-1]:g}.")
        return float(welfare.max() - np.interp(level, dose, welfare))

    def to_frame(self) -> pd.DataFrame:
        """Return the mean outcome and the welfare at each dose, with 95% intervals."""
        columns = {}
        for name, draws in (("outcome", self.curve.mean), ("welfare", self.welfare)):
            columns[name] = draws.mean(axis=0)
            columns[f"{name}_low"], columns[f"{name}_high"] = np.quantile(draws, INTERVAL, axis=0)
        return pd.DataFrame(columns, pd.Index(self.curve.dose, name="dose"))

    def __repr__(self) -> str:
        low, high = map(number, self.interval)
        first = (
            f"The best level for everyone is {number(self.level)}. If the curve were known it would "
            f"lie from {low} to {high} (95%), and welfare would be {number(self.regret)} higher."
        )
        return "\n".join([first, *(f"! {note}" for note in self.diagnostics)])


def choose_level(
    posterior: Evidence,
    welfare: Callable[[Curve], np.ndarray],
    units: Any = None,
    *,
    weights: Any = None,
) -> LevelDecision:
    """Choose one dose for everyone, by its posterior expected welfare.

    Parameters
    ----------
    posterior : Posterior
        A fit whose action is a dose.
    welfare : callable
        Takes a `Curve` and returns the (draw, dose) welfare, where more is better. For example,
        ``lambda curve: 1.5 * curve.integral - curve.dose * curve.mean``.
    units : DataFrame, optional
        The population. By default, the rows of the fitted table.
    weights : str or Series, optional
        As in `decide`.

    Returns
    -------
    LevelDecision

    References
    ----------
    Kasy (2018), "Optimal taxation and insurance using machine learning: sufficient statistics and
    beyond", Journal of Public Economics 167.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import bayesdecide as bd
    >>> rng = np.random.default_rng(0)
    >>> trial = pd.DataFrame({"dose": rng.uniform(0, 4, 300)})
    >>> trial["y"] = rng.normal(-((trial["dose"] - 2) ** 2), 0.5)
    >>> posterior = bd.fit(trial, outcome="y", action="dose", features=[], progress=False)
    >>> round(bd.choose_level(posterior, lambda curve: curve.mean).level)
    2
    """
    if not isinstance(posterior, Evidence) or not posterior.continuous or posterior.outcomes:
        raise InputError(
            "choose_level needs a fit of one outcome whose action is a dose (continuous=True). "
            "For labelled actions, decision.regret has a row for each."
        )
    frame, encoded = posterior.read_units(units)
    weight = sampling_weights(
        fitted_weights(posterior, frame) if weights is None else weights, frame
    )
    coarse = posterior.at_doses(posterior.actions[::2])
    spline = CubicSpline(coarse.actions, coarse.average_outcome(encoded, weight), axis=1)
    dose = np.linspace(coarse.actions[0], coarse.actions[-1], _POINTS)
    curve = Curve(
        dose=dose, mean=spline(dose), slope=spline(dose, 1), integral=spline.antiderivative()(dose)
    )
    values = np.asarray(welfare(curve), dtype=float)
    if values.shape != curve.mean.shape or not np.isfinite(values).all():
        raise InputError(
            f"The welfare must be a finite (draw, dose) array of shape {curve.mean.shape}, but it has "
            f"shape {values.shape} and {np.sum(~np.isfinite(values)):,} values that are not finite."
        )
    return LevelDecision(curve=curve, welfare=values, diagnostics=posterior.diagnostics)
