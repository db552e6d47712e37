"""Evaluating the built-in model's draws on any units."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdecide.distributions import Distribution
from bayesdecide.distributions.mixtures import Deferred
from bayesdecide.evidence.base import ALL, Response, Units
from bayesdecide.models.base import Samples
from bayesdecide.runtime.parallel import in_parallel, runs
from bayesdecide.runtime.unit_random import keyed_scores

if TYPE_CHECKING:
    from bayesdecide.models.response.model import ResponseModel

TERM_ARRAYS = ("owner", "factors", "coefficient")
_TILE_ROWS = 500


class ResponseReplay:
    """Evaluates each labelled action directly, and a dose as a mix of the functions."""

    def __init__(self, model: "ResponseModel", samples: Samples, seed: int) -> None:
        self._model, self._samples, self._seed = model, samples, seed
        codes = model.coding.codes
        self._codes = np.eye(codes.shape[1]) if model.trial.roles.continuous else codes
        self._shape = None if model.shape is None else model.shape.predictor(samples)
        self._weights = {
            name: np.einsum(
                "af,dfc->adc", self._codes, samples[f"{name}_coefficient"], order="C", optimize=True
            )
            for name in model.layouts
        }
        self._weights = {name: np.ascontiguousarray(w) for name, w in self._weights.items()}
        if model.trial.position("cluster") is not None:
            for weights in self._weights.values():
                weights[..., -2:] = 0  # each new cluster gets draws of its own instead

    def __call__(self, x: np.ndarray) -> Response:
        """Return the response of encoded units."""
        model = self._model
        responses = self.responses(x)
        trials = self._model.trial.position("trials")
        extras = [extra.name for part in model.parts for extra in part.likelihood.extras]

        def respond(action: Any, units: Units = ALL) -> Distribution:
            if model.trial.roles.continuous:
                index, mix = 0, model.coding.at(action)
                values = {
                    name: np.tensordot(mix, each[:, :, units], 1)
                    for name, each in responses.items()
                }
            else:
                index = model.trial.actions.index(action)
                values = {name: each[index][:, units] for name, each in responses.items()}
            for name in extras:
                values[name] = self._samples[name][:, [index % self._samples[name].shape[1]]]
            if trials is not None:
                values["trials"] = x[None, units, trials]
            if model.dispersion is not None and self._shape is None:
                values["dispersion"] = model.dispersion.sizes[index]
            outcome = model.family.distribution(values)
            if self._shape is None:
                return outcome
            return Deferred(outcome.mean, partial(self._shape, outcome.mean, x[units], index))

        return respond

    def responses(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return each response as (action, draw, unit), or for a dose as (function, draw, unit)."""
        model, design, found = self._model, self._model.design(x), {}
        for name, weights in self._weights.items():
            flat = model.basis.combine(weights.reshape(-1, weights.shape[2]), design)
            found[name] = flat.reshape(*weights.shape[:2], len(x))
            if f"{name}_term_owner" in self._samples:
                from bayesdecide.models.response.sampler.rows import add_terms

                terms = [self._samples[f"{name}_term_{key}"] for key in TERM_ARRAYS]
                row, form = model.catalogue.row, model.catalogue.form
                add_terms(design, row, form, *terms, self._codes, design[0].copy(), found[name])
            if (position := model.trial.position("cluster")) is not None:
                self._add_new_clusters(name, x[:, position], found[name])
        return found

    def quasi_log_likelihood(self) -> np.ndarray:
        """Return each draw's total under the likelihood that was sampled, which ignores the noise's shape."""
        model = self._model
        (part,) = model.parts
        (name,) = part.likelihood.responses
        extras = {extra.name: self._samples[extra.name] for extra in part.likelihood.extras}

        def total(tile: slice) -> np.ndarray:
            arm = model.trial.arm[tile]
            mix = (
                model.coding.codes[arm]
                if model.trial.roles.continuous
                else np.eye(len(self._codes))[arm]
            )
            values = {name: np.einsum("uf,fdu->du", mix, self.responses(model.trial.x[tile])[name])}
            values |= {key: draws[:, part.group[tile]] for key, draws in extras.items()}
            values |= {key: known[tile] for key, known in part.known.items()}
            return part.likelihood.evaluate(part.y[tile], values)[0] @ part.weight[tile]

        return np.sum(list(in_parallel(total, runs(len(part.y), _TILE_ROWS))), axis=0)

    def _add_new_clusters(self, name: str, cluster: np.ndarray, out: np.ndarray) -> None:
        new = np.flatnonzero(cluster < 0)
        if len(new):
            deviation = (
                self._samples[f"{name}_scale"][..., -1] * self._model.layouts[name].shape[:, -1]
            )
            salt = [self._seed, *name.encode()]
            keys = (-cluster[new]).astype(np.uint64) + np.random.SeedSequence(salt).generate_state(
                1, np.uint64
            )
            own = (
                keyed_scores(keys, deviation.size).reshape(*deviation.shape, -1)
                * deviation[..., None]
            )
            out[:, :, new] += np.einsum("af,dfu->adu", self._codes, own)
