"""Choosing the outcome's family.

By default only likelihoods with a canonical link are used, since those alone keep each action's mean
right whatever the noise's shape. So the choice among them follows the outcome's range, and a wrong
choice costs precision but never honesty. Families that model the shape are used only when named.
"""

import numpy as np

from bayesdecide.core.errors import InputError
from bayesdecide.core.tables import rows_at_fault
from bayesdecide.core.trial import Trial
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.families.counts import Binomial
from bayesdecide.models.families.quasi import QuasiNormal
from bayesdecide.models.model import ResponseModel
from bayesdecide.models.noise.components import NormalKind, binned, fit_mixture
from bayesdecide.models.noise.dispersion import Dispersion, learn_dispersion
from bayesdecide.models.noise.residuals import residuals_of
from bayesdecide.models.pilot import fit_pilot
from bayesdecide.models.priors import Priors

_LEAST_ROWS = 30  # fewer residuals show no shape
_MANY_ZEROS = 0.02
_SKEWED = 0.2
_NOISELESS = 0.03  # residuals below this share of the outcome's spread are the pilot's own error


def response_model(trial: Trial, name: str | None, priors: Priors) -> ResponseModel:
    """Return the built-in model with the named family, or with the default for the outcome."""
    dispersion = None
    if name is None:
        name, dispersion = _recognise(trial)
    family = _checked_family(trial, name)
    if family.quasi and dispersion is None:
        dispersion = learn_dispersion(trial, family, fit_pilot(trial, family))
    return ResponseModel.build(trial, family, priors, dispersion)


def _recognise(trial: Trial) -> tuple[str, Dispersion | None]:
    """Return the default family, with its dispersion if that was learned on the way."""
    y = trial.y
    if trial.position("trials") is not None:
        return "quasi_binomial", None
    if len(np.unique(y)) == 2:
        return "bernoulli", None
    if len(y) < _LEAST_ROWS:
        return "normal", None
    if y.min() == 0 and np.mean(y == 0) >= _MANY_ZEROS:
        return "quasi_poisson", None
    family = QuasiNormal.learn(y)
    pilot = fit_pilot(trial, family)
    residuals, _ = residuals_of(family, trial, pilot.means)
    if residuals.std() < _NOISELESS:
        return "normal", None
    skewness = np.mean(residuals**3) / residuals.std() ** 3
    if y.min() >= 0 and skewness > max(_SKEWED, 2 * np.sqrt(6 / len(y))):
        return "quasi_poisson", None
    dispersion = learn_dispersion(trial, family, pilot)
    # With one size and a normal shape for each action, the quasi-normal family is the normal one.
    group, _ = groups_of(trial)
    by_group = (binned(residuals[group == g], trial.weight[group == g]) for g in np.unique(group))
    if len(dispersion.pattern.terms) or any(
        len(fit_mixture(NormalKind(), bins).chance) > 1 for bins in by_group
    ):
        return "quasi_normal", dispersion
    return "normal", None


def _checked_family(trial: Trial, name: str) -> Family:
    """Return a family after checking that it can hold the outcome."""
    if name not in FAMILIES:
        raise InputError(f"There is no family {name!r}. Choose from {', '.join(sorted(FAMILIES))}.")
    family = FAMILIES[name]
    y = trial.y
    position = trial.position("trials")
    if family.has_trials != (position is not None):
        raise InputError(
            "The binomial families and trials=, the column of each row's trials, go together."
        )
    trials = None if position is None else trial.x[:, position]
    faulty = family.cannot_hold(y) if trials is None else (y < 0) | (y % 1 != 0) | (y > trials)
    if faulty.any():
        in_table = np.isin(np.arange(len(trial.table)), trial.rows[faulty])
        raise InputError(
            f"The {family.name} family holds {family.holds}, but the outcome {trial.roles.outcome!r} is "
            f"something else in {rows_at_fault(trial.table[trial.roles.outcome], in_table)}. Correct "
            "those rows, or choose another family."
        )
    if trials is not None and issubclass(family, Binomial):
        return family.learn_out_of(y, trials)
    return family.learn(y)
