"""Choosing the outcome's family from the data.

The normal family is kept unless another is clearly better. A family that would shift the expected
outcome for the sake of shape is never chosen: Student-t needs symmetric residuals, and log-normal
must reproduce the outcome's mean.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesdecide.core.errors import InputError
from bayesdecide.core.tables import rows_at_fault
from bayesdecide.core.trial import Trial
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.families.base import Family
from bayesdecide.models.families.counts import Binomial, counting_unit
from bayesdecide.models.pilot import Pilot, skewness

_LEAST_ROWS = 30
_CLEARLY = 10.0  # a gain in log-likelihood that chance does not give
_WORTHWHILE = 0.03  # the gain per row that repays a slower sampler
_SMALL_COUNT = 30


def choose_family(trial: Trial, name: str | None) -> Family:
    """Return the named family after checking that it can hold the outcome, or recognise one."""
    if name is not None and name not in FAMILIES:
        raise InputError(f"There is no family {name!r}. Choose from {', '.join(sorted(FAMILIES))}.")
    trials = trial.position("trials")
    if name is not None and FAMILIES[name].has_trials != (trials is not None):
        raise InputError(
            "The binomial families and trials=, the column of each row's trials, go together."
        )
    y = trial.y
    if trials is None:
        family = FAMILIES[name or _recognise(trial)]
        faulty = family.cannot_hold(y)
    else:
        family, faulty = Binomial, (y < 0) | (y % 1 != 0) | (y > trial.x[:, trials])
    if faulty.any():
        in_table = np.isin(np.arange(len(trial.table)), trial.rows[faulty])
        raise InputError(
            f"The {family.name} family holds {family.holds}, but the outcome {trial.roles.outcome!r} is "
            f"something else in {rows_at_fault(trial.table[trial.roles.outcome], in_table)}. Correct "
            "those rows, or choose another family."
        )
    if trials is None:
        return family.learn(y)
    counted: Any = FAMILIES[name or _out_of(trial, trial.x[:, trials])]
    return counted(float(np.log((y.sum() + 0.5) / ((trial.x[:, trials] - y).sum() + 0.5))))


def _out_of(trial: Trial, trials: np.ndarray) -> str:
    """Tell whether successes vary more than their trials alone would make them."""
    if np.count_nonzero(trials > 1) < _LEAST_ROWS or np.ptp(trial.y / trials) == 0:
        return "binomial"
    pilot = Pilot(replace(trial, y=trial.y / trials))
    trials, chance = trials[pilot.rows], pilot.mean.clip(0, 1)
    several = trials > 1
    expected = np.maximum(chance * (1 - chance), 0.2 * pilot.y.mean() * (1 - pilot.y.mean()))
    dispersion = (trials * pilot.residual**2)[several].sum() / expected[several].sum()
    return "beta_binomial" if dispersion > 1.1 + 4 / np.sqrt(several.sum()) else "binomial"


def _recognise(trial: Trial) -> str:
    y = trial.y
    if len(np.unique(y)) == 2:
        return "bernoulli"
    if len(y) < _LEAST_ROWS:
        return "normal"
    if y.min() < 0:
        return _symmetric(Pilot(trial))[0]
    unit, zeros = counting_unit(y), int((y == 0).sum())
    if unit and y.mean() <= _SMALL_COUNT * unit and (name := _counts(Pilot(trial), unit)):
        return name
    if zeros >= max(5, 0.02 * len(y)):
        enough = len(y) - zeros >= _LEAST_ROWS
        return (
            "hurdle_lognormal"
            if enough and _is_lognormal(Pilot(trial, y > 0, np.log))
            else "hurdle"
        )
    plain = Pilot(trial, y > 0)
    name, score = _symmetric(plain)
    if max(skewness(y), skewness(plain.standard)) > 0.3:
        logged = Pilot(trial, y > 0, np.log)
        if max(logged.normal_score(), logged.gamma_score()) - logged.y.sum() > score + _CLEARLY / 2:
            names = ("hurdle", "hurdle_lognormal") if zeros else ("gamma", "lognormal")
            return names[_is_lognormal(logged)]
    return name


def _symmetric(pilot: Pilot) -> tuple[str, float]:
    """Return the best family with additive noise, and its log-likelihood."""
    normal = pilot.normal_score()
    if np.median(np.abs(pilot.residual)) < 0.02 * np.median(np.abs(pilot.y - np.median(pilot.y))):
        return "normal", normal  # what is left is the pilot's own error, and not noise
    if np.unique(pilot.y, return_counts=True)[1].max() > 0.2 * len(pilot.y):
        return "normal", normal  # the other two would shrink their noise onto a repeated value
    margin = max(_CLEARLY, _WORTHWHILE * len(pilot.y))
    scores = {"normal": normal + margin, "heteroscedastic": pilot.heteroscedastic_score()}
    if pilot.is_symmetric():
        scores["student_t"] = pilot.student_score()
    best = max(scores, key=lambda name: scores[name])
    return best, normal if best == "normal" else scores[best]


def _counts(pilot: Pilot, unit: float) -> str | None:
    """Return a family for small whole numbers, or None where zeros come from elsewhere."""
    counts, mean = np.round(pilot.y / unit), np.maximum(pilot.mean, 0.2 * pilot.y.mean()) / unit
    dispersion = np.sum(pilot.residual**2) / unit**2 / mean.sum()
    zeros, ones = np.mean(counts == 0), np.mean(counts == 1)
    if zeros > 0.05 and ones < 0.2 * min(zeros, np.mean(counts == np.median(counts[counts > 0]))):
        return None
    if dispersion < 0.7 or skewness(counts) < 0:
        return "normal"  # a rating, or a rounded measurement
    return "poisson" if dispersion < 1 + 1 / np.sqrt(len(mean)) else "negative_binomial"


def _is_lognormal(logged: Pilot) -> bool:
    if logged.fewest < _LEAST_ROWS:
        return False  # its mean rests on each action's noise, which few rows leave too open
    ratio = np.exp(logged.residual - logged.noise**2 / 2)
    error = (ratio - logged.residual).std() / np.sqrt(len(ratio))
    return bool(logged.normal_score() > logged.gamma_score() and abs(ratio.mean() - 1) < 3 * error)
