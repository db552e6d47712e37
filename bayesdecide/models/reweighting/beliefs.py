"""Bringing a prior on the average effect into draws from the posterior, or from the model's prior.

An effect prior is a factor on the model's prior. In the built-in model it also replaces the prior on
the difference between the two actions' levels, so that it is all that is assumed about the average effect.

The average is not a parameter that the sampler could draw. So the model is sampled without the effect
prior, each draw's levels are shifted to where a normal approximation says that it would put them, and
importance weights make that exact. Other models' draws are only weighted. An effect prior far from the
data leaves the weights unreliable. The shifted draws then stand as they are, and a diagnostic says so.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import number, percent
from bayesdecide.models.base import Model, Run
from bayesdecide.models.convergence import check
from bayesdecide.models.draws import ModelDraws
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.prior.density import deviations, log_normal
from bayesdecide.models.response.prior.draws import balanced_prior
from bayesdecide.models.reweighting.importance import resampled, smoothed
from bayesdecide.models.reweighting.shifts import (
    average_effect,
    level_contrast,
    shifted_to,
    shifted_toward_prior,
)

# Draws sampled for each one kept. Shifted draws have more even weights, so fewer are lost.
_OVERSAMPLING_IF_SHIFTED = 3
_OVERSAMPLING = 8
_CONFLICT = 2.576  # standard deviations, which a sound prior exceeds once in a hundred
# The shares of the draws that must reach their targets, lest those left be unrepresentative.
_LEAST_SHARE_OF_POSTERIOR = 0.9
_LEAST_SHARE_OF_PRIOR = 0.1
_LONGEST_PRIOR_STEP = 1e3  # longer than any prior draw's level needs


def oversampled(model: Model, run: Run) -> Run:
    """Return a run with enough spare draws for `with_effect_priors` to resample from."""
    factor = _OVERSAMPLING_IF_SHIFTED if isinstance(model, ResponseModel) else _OVERSAMPLING
    return run._replace(draws=factor * run.draws)


def with_effect_priors[D: ModelDraws](
    posterior: D, effect_priors: Sequence[EffectPrior], draws: int
) -> D:
    """Return a posterior under priors on its average effects, with this many draws in each chain."""
    conflicts = [note for prior in effect_priors for note in _conflict(posterior, prior)]
    *earlier_priors, last_prior = effect_priors
    for effect_prior in earlier_priors:
        posterior = _with_effect_prior(posterior, effect_prior, posterior.draws)
    posterior = _with_effect_prior(posterior, last_prior, draws)

    before = posterior.convergence
    after = check(posterior.model, posterior.samples, posterior.chains, before.sweeps)
    # Resampling moves draws between chains, which could hide that they disagreed.
    posterior.convergence = replace(after, rhat=max(after.rhat, before.rhat))
    still_true = [note for note in posterior.diagnostics if note.code != "not_converged"]
    posterior.diagnostics = (*still_true, *conflicts, *posterior.convergence.diagnostics())
    return posterior


def log_factor(draws: ModelDraws, model: Model, effect_priors: Sequence[EffectPrior]) -> np.ndarray:
    """Return what effect priors add to a model's log prior at each draw."""
    total = np.zeros(draws.chains * draws.draws)
    for prior in effect_priors:
        total += log_normal(average_effect(draws, prior) - prior.mean, prior.deviation)
        if isinstance(model, ResponseModel):
            total -= _log_replaced_prior(draws, model, prior)
    return total


def before_data[D: ModelDraws](posterior: D, count: int) -> D:
    """Return about this many draws from a posterior's prior."""
    if isinstance(posterior.model, ResponseModel):
        return _shifted_prior_draws(posterior, posterior.model, count)
    return _weighted_prior_draws(posterior, count)


def _weighted_prior_draws[D: ModelDraws](posterior: D, count: int) -> D:
    model = posterior.model
    if not posterior.effect_priors:
        return posterior.with_samples(model.prior_samples(count, posterior.seed), chains=1)
    samples = model.prior_samples(_OVERSAMPLING * count, posterior.seed)
    prior = posterior.with_samples(samples, chains=1)
    weights = special.softmax(log_factor(prior, model, posterior.effect_priors))
    return prior.with_draws(resampled(weights, chains=1, draws=count))


def _shifted_prior_draws[D: ModelDraws](posterior: D, model: ResponseModel, count: int) -> D:
    samples = dict(balanced_prior(model, count, posterior.seed))
    if posterior.effect_priors and not model.family.additive:
        # Under a link, an amount in the outcome's units has a meaning only near the outcome's
        # observed level, so the baseline (function 0) is taken out.
        for name in model.layouts:
            samples[f"{name}_coefficient"][:, 0] = 0
            if f"{name}_term_owner" in samples:
                samples[f"{name}_term_coefficient"] *= samples[f"{name}_term_owner"] > 0
    prior = posterior.with_samples(samples, chains=1)
    rng = np.random.default_rng(posterior.seed)
    for effect_prior in posterior.effect_priors:
        response, contrast = level_contrast(model, effect_prior)
        unit_step = contrast if model.trial.roles.continuous else (contrast > 0).astype(float)
        quantiles = special.ndtri((np.arange(prior.draws) + 0.5) / prior.draws)
        prior, steps = shifted_to(
            prior,
            effect_prior,
            {response: unit_step},
            target=effect_prior.mean + effect_prior.deviation * rng.permutation(quantiles),
            longest_step=_LONGEST_PRIOR_STEP,
        )
        # A probability cannot rise past one, nor an amount fall below zero.
        reached = np.flatnonzero(np.isfinite(steps))
        if len(reached) / prior.draws < _LEAST_SHARE_OF_PRIOR:
            raise InputError(
                f"The {model.family.name} family cannot hold the belief that {effect_prior}."
            )
        prior = prior.with_draws(reached[None])
    return prior


def _log_replaced_prior(
    draws: ModelDraws, model: ResponseModel, effect_prior: EffectPrior
) -> np.ndarray:
    """Return the log density of the difference in levels, whose prior the effect prior replaces."""
    response, contrast = level_contrast(model, effect_prior)
    scales = draws.samples[f"{response}_scale"]
    level_deviations = deviations(model.layouts[response], scales)[..., 0]
    if not (level_deviations * contrast).any():
        raise InputError("A prior on the average effect needs an effect.level above zero.")
    difference = draws.samples[f"{response}_coefficient"][..., 0] @ contrast
    return log_normal(difference, np.linalg.norm(level_deviations * contrast, axis=1))


def _conflict(unweighted: ModelDraws, prior: EffectPrior) -> list[Diagnostic]:
    """Report a prior under which the data are a surprise: the prior predictive check of Box (1980)."""
    effect = average_effect(unweighted, prior)
    if abs(effect.mean() - prior.mean) <= _CONFLICT * np.hypot(effect.std(), prior.deviation):
        return []
    low, high = np.quantile(effect, [(1 - prior.chance) / 2, (1 + prior.chance) / 2])
    message = (
        f"The data contradict the prior that {prior}. Without it they put the effect at "
        f"{number(effect.mean())} ({percent(prior.chance)} interval {number(low)} to "
        f"{number(high)}). The fit honours the prior and is pulled toward it. Check its sign and "
        "units, or widen it."
    )
    return [Diagnostic("prior_conflict", message)]


def _with_effect_prior[D: ModelDraws](posterior: D, prior: EffectPrior, draws: int) -> D:
    """Shift the draws if the model allows that, weigh them, and resample."""
    model = posterior.model
    all_priors = (*posterior.effect_priors, prior)
    effect = average_effect(posterior, prior)
    if isinstance(model, ResponseModel):
        proposal, log_ratio = shifted_toward_prior(posterior, model, prior, effect)
    else:
        proposal = posterior
        log_ratio = np.zeros(1)
    weights = smoothed(
        log_ratio
        + log_factor(proposal, model, all_priors)
        - log_factor(posterior, model, posterior.effect_priors)
    )

    reached = np.isfinite(
        log_ratio
    )  # a probability cannot rise past one, however far a level moves
    if weights.reliable:
        probabilities = weights.values
        diagnostics = []
    elif isinstance(model, ResponseModel) and reached.mean() > _LEAST_SHARE_OF_POSTERIOR:
        probabilities = reached / reached.sum()
        message = (
            f"The prior that {prior} is brought in by a normal approximation. It moves the average "
            "effect, and leaves the noise and the other scales as the data alone have them."
        )
        diagnostics = [Diagnostic("prior_approximated", message)]
    else:
        low, high = map(number, np.quantile(effect, [0.05, 0.95]))
        raise InputError(
            f"The belief that {prior} is too far from what the data say ({low} to {high}) to be "
            "brought into this model's draws. Widen it, or write it into a PyMC model of your own."
        )
    updated = proposal.with_draws(resampled(probabilities, posterior.chains, draws))
    updated.diagnostics = (*updated.diagnostics, *diagnostics)
    updated.effect_priors = all_priors
    return updated
