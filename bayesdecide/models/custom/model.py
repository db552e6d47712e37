"""A user's PyMC model as a causal model: set the action, and follow it through to the outcome."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
from pytensor.graph.traversal import ancestors

from bayesdecide.core.actions import looks_like_a_dose
from bayesdecide.core.composites import Blend
from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.distributions import Distribution
from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import ALL
from bayesdecide.core.quadrature import spread_scores
from bayesdecide.core.tables import column
from bayesdecide.core.text import listing
from bayesdecide.core.trial import Trial, read_trial
from bayesdecide.models.base import Model, Replay, Run, Samples, Setting, Variables
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.custom.changes import log_change, settings_of, with_change
from bayesdecide.models.custom.graph import CausalGraph
from bayesdecide.models.custom.sources import Source
from bayesdecide.models.custom.traces import checked_draws, group_of
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.nuts import run_until_converged

_MEDIATOR_POINTS = 32


class CustomModel(Model):
    """Only the free variables' draws are used, so nothing stale in a trace can be read."""

    sampler = "PyMC"

    def __init__(
        self,
        model: pm.Model,
        table: pd.DataFrame,
        outcome: Hashable,
        action: Hashable,
        continuous: bool | None,
    ) -> None:
        dose = (
            looks_like_a_dose(column(table, action, "action")) if continuous is None else continuous
        )
        graph = self._graph = CausalGraph(model, table, outcome, action, dose)
        self._model, self._action, self.parameters = model, action, graph.parameters
        self._nodes, (*self._mediators, self._outcome) = graph.nodes, graph.nodes
        used = [s for own in graph.inputs.values() for s in own if s.column not in (None, action)]
        typed = table.astype({source.column: "category" for source in used if source.lookup})
        self.trial = read_trial(
            typed, outcome, action, [source.column for source in used], continuous=dose
        )
        self.knows_parameters = all(node.exact for node in self._nodes.values())
        self.family = FAMILIES[self._nodes[self._outcome].family].learn(self.trial.y)
        self._table, self._changes = table, dict[str, float]()
        self.labels: tuple[dict[str, tuple[str, ...]], dict[str, Any]] = ({}, {})

    @property
    def description(self) -> str:
        mediators = [rv.name for rv in self._mediators]
        return "your PyMC model" + (f", through {listing(mediators)}" if mediators else "")

    def replay(self, samples: Samples, seed: int = 0) -> Replay:
        drawn = {rv: samples[rv.name] for rv in self.parameters}
        draws = len(next(iter(samples.values())))
        mediators = self._mediators
        points = _MEDIATOR_POINTS if mediators and self.knows_parameters else 1

        def outcome(x: np.ndarray, action: Any) -> Distribution:
            values, parts = drawn | self._data(x, action), []
            for scores in spread_scores(points, max(1, len(mediators)), draws):
                for index, (rv, score) in enumerate(zip(mediators, scores, strict=False)):
                    values[rv] = self._nodes[rv](
                        values, (draws, len(x)), seed + index + 1
                    ).at_score(score)
                    values |= {
                        v: values[rv] for v, same in self._graph.aliases.items() if same is rv
                    }
                parts.append(self._nodes[self._outcome](values, (draws, len(x)), seed))
            return Blend(parts) if points > 1 else parts[0]

        return lambda x: lambda action, units=ALL: outcome(x[units], action)

    def require_separable(self, samples: Samples) -> None:
        """Refuse a model in which a unit's prediction depends on the other rows, or on its position."""
        replay = self.replay({name: values[:3] for name, values in samples.items()})
        x = self.trial.x
        some, action = np.arange(len(x))[::-3][:7], self.trial.actions[-1]
        try:
            whole, part = replay(x)(action).mean[:, some], replay(x[some])(action).mean
            if not self.knows_parameters:  # simulated noise differs, so compare what lies behind it
                whole, part = (
                    self._parameters_at(samples, x[rows], action) for rows in (ALL, some)
                )
                whole = whole[:, some]
        except (ValueError, IndexError, AssertionError, TypeError) as error:
            problem = str(error).splitlines()[0]
        else:
            if np.allclose(
                whole, part, rtol=1e-6, atol=1e-9 * np.nanmax(np.abs(whole)), equal_nan=True
            ):
                return
            problem = "its predictions change with the other rows"
        raise InputError(
            f"This model cannot predict for new units ({problem}). Put every per-row array in "
            "pm.Data, centre and scale with constants, and marginalise variables that have a value "
            "per row (for gp.Latent, use gp.HSGP)."
        )

    def samples_of(self, trace: Any, thin: int) -> Samples:
        """Check a trace against the model, and keep every so many of its draws."""
        held = group_of(trace, "posterior")
        others = [
            rv for rv in self._model.free_RVs if rv.name in held and rv not in self.parameters
        ]
        found = checked_draws(trace, self._model, [*self.parameters, *others])
        found = found.isel(draw=slice(None, None, thin))
        coords = {
            str(k): v.to_numpy() for k, v in found.coords.items() if k not in ("chain", "draw")
        }
        self.labels = {str(k): tuple(map(str, v.dims[2:])) for k, v in found.items()}, coords
        samples = {str(k): v.to_numpy().reshape(-1, *v.shape[2:]).copy() for k, v in found.items()}
        self.require_separable(samples)
        return samples

    def sample(self, run: Run) -> tuple[Samples, Convergence, list[Diagnostic]]:
        return run_until_converged(self, self.samples_of, 0.9, run)

    def settings(self) -> dict[str, Setting]:
        return settings_of(self._model)

    def changed(self, settings: Mapping[str, float]) -> "CustomModel":
        if min(settings.values(), default=1) <= 0:
            raise InputError(
                "A prior in your model is changed by a factor above zero on its width."
            )
        other = object.__new__(CustomModel)
        vars(other).update(vars(self), _changes=dict(settings))
        return other

    def log_ratio(self, other: Any, samples: Samples) -> np.ndarray | None:
        if not isinstance(other, CustomModel) or other._model is not self._model:
            return None
        return log_change(self._model, other._changes, samples)

    def on(self, trial: Trial) -> "CustomModel":
        self.require_same_design(len(trial.table))
        outcome = self.trial.roles.outcome
        observed = trial.table[outcome].to_numpy().astype(self._outcome.dtype)
        model = pm.observe(self._model, {self._outcome: observed})
        return CustomModel(model, trial.table, outcome, self._action, trial.roles.continuous)

    def require_same_design(self, rows: int) -> None:
        """Refuse to refit to more than new outcomes, since the rest is written into the model."""
        if self._mediators or rows != len(self.trial.table):
            raise InputError(
                "Your own PyMC model can be refitted to new outcomes for the same rows, if it has no "
                "mediators. To simulate more, pass a function that builds it and decides; to hold rows "
                "out, fit it to some and evaluate its policy on the others."
            )

    def identity(self) -> list[Any]:
        """Return what tells this model from another, without its compiled parts."""
        graph = pytensor.dprint(
            [*self._model.basic_RVs, *self._model.potentials], file="str", id_type=""
        )
        return [self.trial, self._changes, re.sub("0x[0-9A-Fa-f]+", "", str(graph))]

    def __reduce__(self) -> tuple[Any, ...]:
        """Rebuild the compiled functions on the other side, since they do not travel."""
        roles = self.trial.roles
        arguments = (self._model, self._table, roles.outcome, roles.action, roles.continuous)
        return CustomModel, arguments, {"labels": self.labels, "_changes": self._changes}

    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        dims, coords = self.labels
        return {name: (dims[name], values) for name, values in samples.items()}, coords

    @property
    def draws_its_prior(self) -> bool:
        """Whether forward sampling gives the prior."""
        drawn = (v.owner.op for v in ancestors(self.parameters) if v.owner)
        return not (
            self._model.potentials or any(isinstance(op, (pm.Flat, pm.HalfFlat)) for op in drawn)
        )

    def prior_samples(self, count: int, seed: int) -> Samples:
        if not self.draws_its_prior:
            raise InputError(
                "This model's prior cannot be drawn from, because it has a flat prior or a pm.Potential, "
                "which forward sampling ignores."
            )
        values = pm.draw(self.parameters, count, seed, mode="FAST_COMPILE")
        return {rv.name: each for rv, each in zip(self.parameters, values, strict=True)}

    def to_pymc(self) -> pm.Model:
        return with_change(self._model, self._changes) if self._changes else self._model

    def _parameters_at(self, samples: Samples, x: np.ndarray, action: Any) -> np.ndarray:
        values = {rv: samples[rv.name][0] for rv in self.parameters} | self._data(x, action)
        return next(iter(self._nodes.values())).fingerprint(values, len(x))

    def _data(self, x: np.ndarray, action: Any) -> dict[Any, np.ndarray]:
        """Return the model's per-row arrays for encoded units under one action."""
        position = {feature.name: index for index, feature in enumerate(self.trial.features)}

        def values(source: Source) -> np.ndarray:
            if source.column is None or source.column == self._action:
                return np.full(
                    len(x), source.intercept if source.column is None else source.of_value(action)
                )
            cells = x[:, position[source.column]]
            levels = self.trial.features[position[source.column]].levels
            if np.isnan(cells).any() or (levels and (cells == len(levels)).any()):
                raise InputError(
                    f"Some units have a missing value or a new level in {source.column!r}, for which "
                    "your PyMC model has no parameter. Leave them out, or use the built-in model."
                )
            if not levels:
                return source.of_value(cells)
            return np.array([source.of_value(v if source.lookup else float(v)) for v in levels])[
                cells.astype(int)
            ]

        found = {}
        for variable, sources in self._graph.inputs.items():
            array = np.column_stack([values(source) for source in sources])
            if variable.dtype.startswith(("int", "uint", "bool")):
                if np.abs(array - array.round()).max() > 1e-6:
                    raise InputError(
                        f"The model holds {variable.name!r} as whole numbers. Make it a float."
                    )
                array = array.round()
            found[variable] = array.reshape(len(x), *self._graph.values[variable].shape[1:])
        return found
