"""Evaluating the built-in model's draws on any units."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdecide.distributions import Distribution
from bayesdecide.distributions.mixtures import Deferred
from bayesdecide.evidence.base import ALL, Response, Units
from bayesdecide.models.base import Samples
from bayesdecide.models.response.term_draws import TermDraws
from bayesdecide.runtime.parallel import in_parallel, runs
from bayesdecide.runtime.unit_random import keyed_normals

if TYPE_CHECKING:
    from bayesdecide.models.response.model import ResponseModel

_TILE_ROWS = 500  # bounds the (draw, row) arrays that a thread holds at once


class ResponsePredictor:
    """Evaluates each labelled action directly, and a dose as a weighted sum of the functions."""

    def __init__(self, model: "ResponseModel", samples: Samples, seed: int) -> None:
        self._model = model
        self._samples = samples
        self._seed = seed
        codes = model.coding.codes
        self._codes = np.eye(codes.shape[1]) if model.trial.roles.continuous else codes
        self._shape = None if model.shape is None else model.shape.predictor(samples)
        self._coefficients = {name: self._coefficients_by_action(name) for name in model.layouts}

    def __call__(self, x: np.ndarray) -> Response:
        """Return the response of encoded units."""
        model = self._model
        responses = self.responses(x)
        trials_column = model.trial.position("trials")
        extras = {name: self._samples[name] for name in model.extra_names}

        def respond(action: Any, units: Units = ALL) -> Distribution:
            if model.trial.roles.continuous:
                group = 0
                codes = model.coding.at(action)
                parameters = {
                    name: np.tensordot(codes, by_function[:, :, units], 1)
                    for name, by_function in responses.items()
                }
            else:
                group = model.trial.actions.index(action)
                parameters = {
                    name: by_action[group][:, units] for name, by_action in responses.items()
                }
            for name, draws in extras.items():
                is_shared = draws.shape[1] == 1
                parameters[name] = draws[:, [0 if is_shared else group]]
            if trials_column is not None:
                parameters["trials"] = x[None, units, trials_column]
            if model.dispersion is not None and self._shape is None:
                parameters["dispersion"] = model.dispersion.sizes[group]
            outcome = model.family.distribution(parameters)
            if self._shape is None:
                return outcome
            return Deferred(outcome.mean, partial(self._shape, outcome.mean, x[units], group))

        return respond

    def responses(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return each response as (action, draw, unit), or for a dose as (function, draw, unit)."""
        model = self._model
        design = model.design(x)
        cluster_column = model.trial.position("cluster")
        responses = {}
        for name, coefficients in self._coefficients.items():
            n_actions, n_draws, n_columns = coefficients.shape
            smooth_part = model.basis.combine(coefficients.reshape(-1, n_columns), design)
            values = smooth_part.reshape(n_actions, n_draws, len(x))
            terms = TermDraws.of(self._samples, name)
            if terms is not None:
                self._add_terms(terms, design, values)
            if cluster_column is not None:
                self._add_new_clusters(name, x[:, cluster_column], values)
            responses[name] = values
        return responses

    def quasi_log_likelihood(self) -> np.ndarray:
        """Return each draw's total under the likelihood that was sampled, which ignores the noise's shape."""
        model = self._model
        (part,) = model.parts
        (name,) = part.likelihood.responses
        extras = {extra: self._samples[extra] for extra in model.extra_names}
        # For each logged action, the weights along the first axis of `responses`.
        weights = model.coding.codes if model.trial.roles.continuous else np.eye(len(self._codes))

        def total(tile: slice) -> np.ndarray:
            response = self.responses(model.trial.x[tile])[name]
            logged_response = np.einsum("uf,fdu->du", weights[model.trial.arm[tile]], response)
            parameters = {name: logged_response}
            parameters |= {key: draws[:, part.group[tile]] for key, draws in extras.items()}
            parameters |= {key: known[tile] for key, known in part.known.items()}
            log_density = part.likelihood.evaluate(part.y[tile], parameters)[0]
            return log_density @ part.weight[tile]

        return np.sum(list(in_parallel(total, runs(len(part.y), _TILE_ROWS))), axis=0)

    def _coefficients_by_action(self, name: str) -> np.ndarray:
        """Return a response's (action, draw, coefficient) weights on the basis."""
        by_function = self._samples[f"{name}_coefficient"]
        by_action = np.einsum("af,dfc->adc", self._codes, by_function, order="C", optimize=True)
        by_action = np.ascontiguousarray(by_action)
        if self._model.trial.position("cluster") is not None:
            # These are the unseen and the missing cluster's, for which `_add_new_clusters` draws.
            by_action[..., -2:] = 0
        return by_action

    def _add_terms(self, terms: TermDraws, design: np.ndarray, out: np.ndarray) -> None:
        from bayesdecide.models.response.sampler.rows import add_terms  # numba is slow to import

        factor_dictionary = self._model.factor_dictionary
        scratch = design[0].copy()
        add_terms(
            design, factor_dictionary.row, factor_dictionary.form, *terms, self._codes, scratch, out
        )

    def _add_new_clusters(self, name: str, cluster: np.ndarray, out: np.ndarray) -> None:
        """Add effects from the clusters' prior, which depend only on the seed and a cluster's code."""
        new = np.flatnonzero(cluster < 0)
        if len(new) == 0:
            return
        # The cluster is the basis's last block.
        scale = self._samples[f"{name}_scale"][..., -1]
        deviation = scale * self._model.layouts[name].shape[:, -1]
        salt = np.random.SeedSequence([self._seed, *name.encode()]).generate_state(1, np.uint64)
        keys = (-cluster[new]).astype(np.uint64) + salt
        standard = keyed_normals(keys, deviation.size).reshape(*deviation.shape, -1)
        cluster_effects = standard * deviation[..., None]
        out[:, :, new] += np.einsum("af,dfu->adu", self._codes, cluster_effects)
