"""Bringing a belief about the average effect into a posterior, or into the prior.

The belief is a factor on the model's prior. In the built-in model it also replaces the prior on the
difference between the two actions' levels, so that it is all that is assumed about the average effect.

The average is not a parameter that the sampler could draw. So the model is sampled without the belief,
each draw's levels are moved to where a normal approximation says that the belief would put them, and
importance weights make that exact. Other models' draws are only weighted. A belief far from the data
leaves the weights unreliable. The moved draws then stand as they are, and a diagnostic says so.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_root

from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import number, percent
from bayesdecide.models.base import Model, Run, Samples
from bayesdecide.models.convergence import check
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.prior.density import deviations, log_normal, log_prior
from bayesdecide.models.response.prior.draws import balanced_prior
from bayesdecide.models.reweighting.importance import resampled, smoothed

_FEW_ROWS = 200
_CONFLICT = 2.576  # standard deviations, which a sound prior exceeds once in a hundred
_MOSTLY = 0.9
_FAR = 1e3  # a step in a level that no prior draw needs
Direction = dict[str, np.ndarray]  # by response, a step for each function's level


def sample_with(model: Model, run: Run, beliefs: Sequence[EffectPrior]) -> Posterior:
    """Sample a model under beliefs about its average effects."""
    if not beliefs:
        return Posterior.sampled(model, run)
    spare = 3 if isinstance(model, ResponseModel) else 8
    posterior = Posterior.sampled(model, run._replace(draws=spare * run.draws))
    conflicts = [note for belief in beliefs for note in _conflict(posterior, belief)]
    for index, belief in enumerate(beliefs, 1):
        posterior = _imposed(
            posterior, belief, run.draws if index == len(beliefs) else posterior.draws
        )
    before = posterior.convergence
    after = check(model, posterior.samples, run.chains, before.sweeps)
    posterior.convergence = replace(after, rhat=max(after.rhat, before.rhat))
    kept = [note for note in posterior.diagnostics if note.code != "not_converged"]
    posterior.diagnostics = (*kept, *conflicts, *posterior.convergence.diagnostics())
    return posterior


def average_effect(
    posterior: Posterior, belief: EffectPrior, rows: Trial | None = None
) -> np.ndarray:
    """Return draws of the effect that a belief is about."""
    means = (
        posterior.average_outcomes(belief.action, belief.against)
        if rows is None
        else _means(posterior, belief, rows)
    )
    return means[0] - means[1]


def log_factor(posterior: Posterior, model: Model, beliefs: Sequence[EffectPrior]) -> np.ndarray:
    """Return what beliefs add to a model's log prior at each of a posterior's draws."""
    total = np.zeros(posterior.chains * posterior.draws)
    for belief in beliefs:
        total += log_normal(average_effect(posterior, belief) - belief.mean, belief.deviation)
        if isinstance(model, ResponseModel):
            name, contrast = _contrast(model, belief)
            scales = deviations(model.layouts[name], posterior.samples[f"{name}_scale"])[..., 0]
            if not (scales * contrast).any():
                raise InputError("A prior on the average effect needs an effect.level above zero.")
            level = posterior.samples[f"{name}_coefficient"][..., 0] @ contrast
            total -= log_normal(level, np.linalg.norm(scales * contrast, axis=1))
    return total


def before_data(posterior: Posterior, count: int) -> Posterior:
    """Return about this many draws from a posterior's prior."""
    model = posterior.model
    if not isinstance(model, ResponseModel):
        spare = 8 if posterior.effect_priors else 1
        prior = posterior.with_samples(model.prior_samples(spare * count, posterior.seed), 1)
        if posterior.effect_priors:
            weights = special.softmax(log_factor(prior, model, posterior.effect_priors))
            prior = prior.with_draws(resampled(weights, 1, count))
        return prior
    samples = dict(balanced_prior(model, count, posterior.seed))
    if posterior.effect_priors and not model.family.additive:
        # Under a link, an amount in the outcome's units has a meaning only near the outcome's own level.
        for name in model.layouts:
            samples[f"{name}_coefficient"][:, 0] = 0
            if f"{name}_term_owner" in samples:
                samples[f"{name}_term_coefficient"] *= samples[f"{name}_term_owner"] > 0
    prior, rng = posterior.with_samples(samples, 1), np.random.default_rng(posterior.seed)
    for belief in posterior.effect_priors:
        name, contrast = _contrast(model, belief)
        direction = {name: contrast if model.trial.roles.continuous else 1.0 * (contrast > 0)}
        scores = rng.permutation(special.ndtri((np.arange(prior.draws) + 0.5) / prior.draws))
        wanted = belief.mean + belief.deviation * scores
        prior, steps = _moved_to(prior, belief, direction, wanted, _FAR)
        # A chance cannot rise past one, nor an amount fall below zero.
        if len(reached := np.flatnonzero(np.isfinite(steps))) < prior.draws / 10:
            raise InputError(
                f"The {model.family.name} family cannot hold the belief that {belief}."
            )
        prior = prior.with_draws(reached[None])
    return prior


def _conflict(without_beliefs: Posterior, belief: EffectPrior) -> list[Diagnostic]:
    """Report a belief under which the data are a surprise: the prior predictive check of Box (1980)."""
    effect = average_effect(without_beliefs, belief)
    if abs(effect.mean() - belief.mean) <= _CONFLICT * np.hypot(effect.std(), belief.deviation):
        return []
    low, high = np.quantile(effect, [(1 - belief.chance) / 2, (1 + belief.chance) / 2])
    message = (
        f"The data contradict the prior that {belief}. Without it they put the effect at "
        f"{number(effect.mean())} ({percent(belief.chance)} interval {number(low)} to "
        f"{number(high)}). The fit honours the prior and is pulled toward it. Check its sign and "
        "units, or widen it."
    )
    return [Diagnostic("prior_conflict", message)]


def _imposed(posterior: Posterior, belief: EffectPrior, draws: int) -> Posterior:
    model, beliefs = posterior.model, (*posterior.effect_priors, belief)
    effect, moved, log_ratio = average_effect(posterior, belief), posterior, np.zeros(1)
    if isinstance(model, ResponseModel):
        moved, log_ratio = _transported(posterior, model, belief, effect)
    weights = smoothed(
        log_ratio + log_factor(moved, model, beliefs) - log_factor(posterior, model, beliefs[:-1])
    )
    values, notes = weights.values, []
    reached = np.isfinite(log_ratio)  # a chance cannot rise past one, however far a level moves
    if not weights.reliable and moved is not posterior and reached.mean() > _MOSTLY:
        values = reached / reached.sum()
        message = (
            f"The prior that {belief} is brought in by a normal approximation. It moves the average "
            "effect, and leaves the noise and the other scales as the data alone have them."
        )
        notes.append(Diagnostic("prior_approximated", message))
    elif not weights.reliable:
        low, high = map(number, np.quantile(effect, [0.05, 0.95]))
        raise InputError(
            f"The belief that {belief} is too far from what the data say ({low} to {high}) to be "
            "brought into this model's draws. Widen it, or write it into a PyMC model of your own."
        )
    result = moved.with_draws(resampled(values, posterior.chains, draws))
    result.diagnostics = (*result.diagnostics, *notes)
    result.effect_priors = beliefs
    return result


def _transported(
    posterior: Posterior, model: ResponseModel, belief: EffectPrior, effect: np.ndarray
) -> tuple[Posterior, np.ndarray]:
    """Return the moved draws, and the log of their density over that of where they came from."""
    centred, rows = effect - effect.mean(), model.trial.sample(_FEW_ROWS)
    kept = belief.deviation**2 / (belief.deviation**2 + effect.var())
    change = (1 - kept) * (belief.mean - effect.mean()) + (np.sqrt(kept) - 1) * centred
    direction = {
        name: centred @ posterior.samples[f"{name}_coefficient"][..., 0] / (centred @ centred)
        for name in model.layouts
    }
    moved, steps = _moved_to(
        posterior, belief, direction, effect + change, 4 * np.abs(change).max()
    )
    small = np.full(len(effect), 1e-3 * effect.std())
    slopes = [
        average_effect(_moved(each, direction, small), belief, rows)
        - average_effect(each, belief, rows)
        for each in (posterior, moved)
    ]
    before, after = (
        log_prior(model, each.samples) + model.total_log_likelihood(each.samples)
        for each in (posterior, moved)
    )
    with np.errstate(all="ignore"):
        return moved, after - before + np.log(slopes[0] / slopes[1]) + 0 * steps


def _moved_to(
    posterior: Posterior,
    belief: EffectPrior,
    direction: Direction,
    wanted: np.ndarray,
    reach: float,
) -> tuple[Posterior, np.ndarray]:
    """Move each draw until its effect is as wanted. A few rows find the steps, and all correct the aim."""
    moved, rows = posterior, posterior.trial.sample(_FEW_ROWS)
    for _ in range(1 if posterior.model.family.additive else 3):
        offset = average_effect(moved, belief) - average_effect(moved, belief, rows)
        steps = _steps_to(posterior, belief, direction, wanted - offset, reach)
        moved = _moved(posterior, direction, np.nan_to_num(steps))
    return moved, steps


def _steps_to(
    posterior: Posterior,
    belief: EffectPrior,
    direction: Direction,
    target: np.ndarray,
    reach: float,
) -> np.ndarray:
    """Return how far each draw must move for its effect on a few rows to hit a target, or NaN."""
    rows = posterior.trial.sample(_FEW_ROWS)

    def miss(steps: np.ndarray, draws: np.ndarray) -> np.ndarray:
        moved = _moved(posterior.with_draws(draws.astype(int)[None]), direction, steps)
        return average_effect(moved, belief, rows) - target[draws.astype(int)]

    tolerances = {"fatol": 1e-3 * min(belief.deviation, float(target.std()))}
    found = find_root(miss, (-reach, reach), args=(np.arange(len(target)),), tolerances=tolerances)
    return np.where(found.success, found.x, np.nan)


def _moved(posterior: Posterior, direction: Direction, steps: np.ndarray) -> Posterior:
    samples: Samples = posterior.samples
    for name, step in direction.items():
        coefficient = samples[f"{name}_coefficient"].astype(float)
        coefficient[..., 0] += np.outer(steps, step)
        samples = {**samples, f"{name}_coefficient": coefficient}
    return posterior.with_samples(samples, posterior.chains)


def _means(posterior: Posterior, belief: EffectPrior, rows: Trial) -> list[np.ndarray]:
    response = posterior.respond(rows.x)
    weight = rows.weight / rows.weight.sum()
    return [response(action).mean @ weight for action in (belief.action, belief.against)]


def _contrast(model: ResponseModel, belief: EffectPrior) -> tuple[str, np.ndarray]:
    """Return the response that carries the outcome's size, and its levels' weights in the effect."""
    one, other = (
        model.coding.at(action)
        if model.trial.roles.continuous
        else model.coding.codes[model.trial.actions.index(action)]
        for action in (belief.action, belief.against)
    )
    return model.parts[-1].likelihood.responses[0], one - other
