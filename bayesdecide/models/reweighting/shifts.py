"""Shifting the built-in model's levels until each draw has a chosen average effect.

A *level* is the constant of the baseline or of an effect, which is its first coefficient.
"""

from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root

from bayesdecide.data.trial import Trial
from bayesdecide.models.draws import ModelDraws
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.prior.density import log_prior

_SEARCH_ROWS = 200  # root finding predicts many times over, so it uses a sample of the rows
# There the sample's error changes with the shift, so it is corrected again.
_ROUNDS_UNDER_A_LINK = 3
_RELATIVE_PRECISION = 1e-3  # of roots and finite differences, beside the effect's spread
_BRACKET_MARGIN = 4  # a step is sought up to this many times the largest change in the effect

type Direction = dict[str, np.ndarray]  # by response, how far a unit step moves each level


def average_effect(
    draws: ModelDraws, effect_prior: EffectPrior, rows: Trial | None = None
) -> np.ndarray:
    """Return draws of the effect that a prior is about, over some rows or all the fitted ones."""
    actions = (effect_prior.action, effect_prior.against)
    if rows is None:
        treated, control = draws.average_outcomes(*actions)
    else:
        response = draws.respond(rows.x)
        weight = rows.weight / rows.weight.sum()
        treated, control = (response(action).mean @ weight for action in actions)
    return treated - control


def level_contrast(model: ResponseModel, effect_prior: EffectPrior) -> tuple[str, np.ndarray]:
    """Return the response that carries the outcome's size, and its levels' weights in the effect."""

    def codes(action: Any) -> np.ndarray:
        if model.trial.roles.continuous:
            return model.coding.at(action)
        return model.coding.codes[model.trial.actions.index(action)]

    response = model.parts[-1].likelihood.responses[0]
    return response, codes(effect_prior.action) - codes(effect_prior.against)


def shifted_toward_prior[D: ModelDraws](
    posterior: D, model: ResponseModel, effect_prior: EffectPrior, effect: np.ndarray
) -> tuple[D, np.ndarray]:
    """Shift draws to where a conjugate normal update of their average `effect` would put them.

    Also return the log of each shifted draw's posterior density over the original's, with the
    shift's Jacobian. That is NaN for a draw that no shift takes there.
    """
    centred = effect - effect.mean()
    variance_kept = effect_prior.deviation**2 / (effect_prior.deviation**2 + effect.var())
    change_in_mean = (1 - variance_kept) * (effect_prior.mean - effect.mean())
    change = change_in_mean + (np.sqrt(variance_kept) - 1) * centred
    # The levels move along their regression on the effect.
    direction = {
        name: centred @ posterior.samples[f"{name}_coefficient"][..., 0] / (centred @ centred)
        for name in model.layouts
    }
    shifted, steps = shifted_to(
        posterior,
        effect_prior,
        direction,
        target=effect + change,
        longest_step=_BRACKET_MARGIN * np.abs(change).max(),
    )

    rows = model.trial.sample(_SEARCH_ROWS)
    small_steps = np.full(len(effect), _RELATIVE_PRECISION * effect.std())

    def finite_difference(draws: ModelDraws) -> np.ndarray:
        nudged = _shifted(draws, direction, small_steps)
        return average_effect(nudged, effect_prior, rows) - average_effect(
            draws, effect_prior, rows
        )

    def log_posterior(draws: ModelDraws) -> np.ndarray:
        return log_prior(model, draws.samples) + model.total_log_likelihood(draws.samples)

    gradient_before = finite_difference(posterior)
    gradient_after = finite_difference(shifted)
    log_before = log_posterior(posterior)
    log_after = log_posterior(shifted)
    with np.errstate(all="ignore"):
        log_ratio = log_after - log_before + np.log(gradient_before / gradient_after)
    return shifted, np.where(np.isfinite(steps), log_ratio, np.nan)


def shifted_to[D: ModelDraws](
    draws: D,
    effect_prior: EffectPrior,
    direction: Direction,
    *,
    target: np.ndarray,
    longest_step: float,
) -> tuple[D, np.ndarray]:
    """Shift each draw until its average effect is its target, and return the draws and their steps.

    A draw that cannot reach its target stays where it is, and its step is NaN.
    """
    rows = draws.trial.sample(_SEARCH_ROWS)
    shifted = draws
    for _ in range(1 if draws.model.family.additive else _ROUNDS_UNDER_A_LINK):
        offset = average_effect(shifted, effect_prior) - average_effect(shifted, effect_prior, rows)
        steps = _steps_to(
            draws,
            effect_prior,
            direction,
            rows=rows,
            target=target - offset,
            longest_step=longest_step,
        )
        shifted = _shifted(draws, direction, np.nan_to_num(steps))
    return shifted, steps


def _steps_to(
    draws: ModelDraws,
    effect_prior: EffectPrior,
    direction: Direction,
    *,
    rows: Trial,
    target: np.ndarray,
    longest_step: float,
) -> np.ndarray:
    """Return how far each draw must move for its effect on some rows to hit its target, or NaN."""

    def error(steps: np.ndarray, unsolved: np.ndarray) -> np.ndarray:
        positions = unsolved.astype(int)
        shifted = _shifted(draws.with_draws(positions[None]), direction, steps)
        return average_effect(shifted, effect_prior, rows) - target[positions]

    spread = min(effect_prior.deviation, float(target.std()))
    roots = find_root(
        error,
        (-longest_step, longest_step),
        args=(np.arange(len(target)),),
        tolerances={"fatol": _RELATIVE_PRECISION * spread},
    )
    return np.where(roots.success, roots.x, np.nan)


def _shifted[D: ModelDraws](draws: D, direction: Direction, steps: np.ndarray) -> D:
    samples = dict(draws.samples)
    for name, unit_step in direction.items():
        coefficient = samples[f"{name}_coefficient"].astype(float)
        coefficient[..., 0] += np.outer(steps, unit_step)
        samples[f"{name}_coefficient"] = coefficient
    return draws.with_samples(samples, draws.chains)
