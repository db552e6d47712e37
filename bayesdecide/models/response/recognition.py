"""Choosing the outcome's family.

By default only likelihoods with a canonical link are used, since those alone keep each action's mean
right whatever the noise's shape (Gourieroux, Monfort and Trognon 1984). So the choice among them follows
the outcome's range, and a wrong choice costs precision but not validity. Families that model the shape
are used only when named.
"""

import numpy as np

from bayesdecide.data.tables import rows_at_fault
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.families.counts import Binomial
from bayesdecide.models.families.quasi import QuasiNormal
from bayesdecide.models.noise.atoms import AtomShape
from bayesdecide.models.noise.components import NormalKind, binned, fit_mixture
from bayesdecide.models.noise.dispersion import Dispersion, learn_dispersion
from bayesdecide.models.noise.residuals import residuals_of
from bayesdecide.models.noise.shape import MANY_ZEROS
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.pilot import fit_pilot

_LEAST_ROWS = 30  # fewer residuals show no shape
_LEAST_SKEWNESS = 0.2  # a milder skew does not call for a log link, even if it is beyond chance
_LEAST_VARIATION = 0.05  # as a share of the mean; with less, a log link is as good as straight
# For rare events: the prior size of an effect's level, over the log ratio that it is to allow, and
# its limit. Wider means less shrinkage of real effects, and more noise where there is none.
_LEVEL_PER_LOG_RATIO = 1.2
_WIDEST_LEVEL = 2.5
_NOISELESS = 0.03  # residuals below this share of the outcome's spread are the pilot's own error


def response_model(trial: Trial, name: str | None, priors: Priors | None) -> ResponseModel:
    """Return the built-in model. A family or priors that are not given follow from the outcome."""
    dispersion = None
    if name is None:
        name, dispersion = _recognise(trial)
    family = _checked_family(trial, name)
    if family.quasi and dispersion is None:
        dispersion = learn_dispersion(trial, family, fit_pilot(trial, family))
    return ResponseModel.build(trial, family, priors or _default_priors(family, trial), dispersion)


def _recognise(trial: Trial) -> tuple[str, Dispersion | None]:
    """Return the default family, with its dispersion if that was learned on the way."""
    y = trial.y
    if trial.position("trials") is not None:
        return "quasi_binomial", None
    if len(np.unique(y)) == 2:
        return "bernoulli", None
    if len(y) < _LEAST_ROWS:
        return "normal", None
    if np.mean(y == 0) >= MANY_ZEROS:
        name = "quasi_poisson" if y.min() == 0 else "quasi_normal"
        return name, None
    family = QuasiNormal.learn(y)
    pilot = fit_pilot(trial, family)
    residuals, _ = residuals_of(family, trial, pilot.means)
    if residuals.std() < _NOISELESS:
        return "normal", None
    if _suits_log_link(y, residuals):
        return "quasi_poisson", None
    dispersion = learn_dispersion(trial, family, pilot)
    if AtomShape.learn(y) is None and _is_normal(trial, residuals, dispersion):
        return "normal", None
    return "quasi_normal", dispersion


def _suits_log_link(y: np.ndarray, residuals: np.ndarray) -> bool:
    """Tell whether an outcome is never negative, varies enough, and has noise skewed to the right."""
    skewness = np.mean(residuals**3) / residuals.std() ** 3
    standard_error = np.sqrt(6 / len(y))  # under normal noise
    is_skewed = skewness > max(_LEAST_SKEWNESS, 2 * standard_error)
    return y.min() >= 0 and y.std() > _LEAST_VARIATION * y.mean() and is_skewed


def _is_normal(trial: Trial, residuals: np.ndarray, dispersion: Dispersion) -> bool:
    """Tell whether the quasi-normal family would find one size and one normal component for each action."""
    if len(dispersion.pattern.terms) > 0:
        return False
    group, _ = groups_of(trial)
    for index in np.unique(group):
        in_group = group == index
        mixture = fit_mixture(NormalKind(), binned(residuals[in_group], trial.weight[in_group]))
        if len(mixture.probability) != 1:
            return False
    return True


def _default_priors(family: Family, trial: Trial) -> Priors:
    """Return `Priors()`, with room for the large ratios that rare events may have.

    The usual prior allows an effect of about the outcome's standard deviation. Under a link that is
    a ratio of one plus the coefficient of variation, which grows as events become rare.
    """
    if family.name == "bernoulli":
        share = np.mean(trial.y == trial.y.max())
        variation = np.sqrt(1 / min(share, 1 - share) - 1)
    elif family.name == "quasi_poisson":
        variation = trial.y.std() / trial.y.mean()
    else:
        return Priors()
    level = np.clip(
        _LEVEL_PER_LOG_RATIO * np.log1p(variation), Priors().effect.level, _WIDEST_LEVEL
    )
    return Priors().replace(effect={"level": round(float(level), 1)})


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
    if position is None:
        trials = None
        faulty = family.cannot_hold(y)
    else:
        trials = trial.x[:, position]
        faulty = (y < 0) | (y % 1 != 0) | (y > trials)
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
