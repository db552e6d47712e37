"""A user's PyMC model as a causal model: set the action, and follow it through to the outcome."""

from collections.abc import Hashable
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors

from bayesdecide.core.actions import looks_like_a_dose
from bayesdecide.core.composites import Blend
from bayesdecide.core.distributions import Distribution
from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import ALL
from bayesdecide.core.quadrature import spread_scores
from bayesdecide.core.tables import column, numbers
from bayesdecide.core.text import listing
from bayesdecide.core.trial import read_trial
from bayesdecide.models.base import Model, Replay, Samples, Variables
from bayesdecide.models.custom.nodes import Node, parents_of
from bayesdecide.models.custom.sources import Source, find_source
from bayesdecide.models.families import FAMILIES

_MEDIATOR_POINTS = 32


class CustomModel(Model):
    """The part of a PyMC model that leads to the outcome.

    Only the free variables' draws are used, so nothing stale in a trace can be read. An observed
    variable that lies between the action and the outcome is a mediator, and is integrated out.
    """

    def __init__(
        self,
        model: pm.Model,
        table: pd.DataFrame,
        outcome: Hashable,
        action: Hashable,
        continuous: bool | None,
    ) -> None:
        self._model, self._action, rows = model, action, len(table)
        dose = (
            looks_like_a_dose(column(table, action, "action")) if continuous is None else continuous
        )
        observed = {
            rv: np.asarray(model.rvs_to_values[rv].eval(mode="FAST_COMPILE"))
            for rv in model.observed_RVs
        }
        self._outcome = _outcome_variable(
            observed, numbers(column(table, outcome, "outcome")), outcome
        )
        containers = (v for v in model.named_vars.values() if isinstance(v, SharedVariable))
        data = {v: v.get_value() for v in containers if v.get_value().shape[:1] == (rows,)}
        others = {rv: values for rv, values in observed.items() if rv is not self._outcome}
        stops = [*model.free_RVs, *others, *data]
        # A model often feeds a mediator's data, instead of the mediator, into the outcome.
        self._alias = {
            v: rv
            for v, seen in data.items()
            for rv, own in others.items()
            if np.array_equal(seen, own)
        }
        parents = {
            rv: parents_of(rv, [stop for stop in stops if stop is not rv]) for rv in observed
        }
        features = table.drop(columns=outcome)
        self._sources: dict[Any, list[Source]] = {}

        def sources(variable: Any) -> list[Source]:
            values = (data | others)[variable]
            if variable not in self._sources:
                self._sources[variable] = [
                    find_source(variable.name, each, features, action, dose)
                    for each in values.reshape(rows, -1).T
                ]
            return self._sources[variable]

        def follows_action(variable: Any, path: tuple[Any, ...] = ()) -> bool:
            rv = self._alias.get(variable, variable)
            if rv in parents and rv not in path:
                return any(follows_action(parent, (*path, rv)) for parent in parents[rv])
            if variable in data:
                return any(source.column == action for source in sources(variable))
            return any(
                follows_action(v, path)
                for v in ancestors([variable])
                if v in data and variable not in parents
            )

        if not follows_action(self._outcome):
            raise InputError(
                f"The outcome does not depend on {action!r} in this model. Put the action in a "
                "pm.Data container: a plain array cannot be intervened on."
            )
        self._nodes: dict[Any, Node] = {}
        self.parameters: list[Any] = []
        graph: dict[Any, list[Any]] = {}
        self._inputs: list[Any] = []
        waiting = [self._outcome]
        while waiting:
            rv = waiting.pop()
            free = [parent for parent in parents[rv] if parent in model.free_RVs]
            if moved := [parent.name for parent in free if follows_action(parent)]:
                raise InputError(
                    f"The free variables {listing(moved)} depend on the action, so their draws hold "
                    "only for the logged actions. Marginalise them, or use a basis such as gp.HSGP."
                )
            mediators = [
                p for p in parents[rv] if self._alias.get(p, p) in others and follows_action(p)
            ]
            fixed = [parent for parent in parents[rv] if parent not in (*free, *mediators)]
            self._nodes[rv] = Node(rv, [*free, *mediators], fixed)
            graph[rv] = [self._alias.get(mediator, mediator) for mediator in mediators]
            waiting += [mediator for mediator in graph[rv] if mediator not in graph]
            self.parameters += [parent for parent in free if parent not in self.parameters]
            self._inputs += [
                parent for parent in fixed if sources(parent) and parent not in self._inputs
            ]
        self._order = list(TopologicalSorter(graph).static_order())
        self._shapes = {variable: (data | others)[variable].shape[1:] for variable in self._inputs}
        used = [s for v in self._inputs for s in self._sources[v] if s.column not in (None, action)]
        typed = table.astype({source.column: "category" for source in used if source.lookup})
        self.trial = read_trial(
            typed, outcome, action, [source.column for source in used], continuous=dose
        )
        self.knows_parameters = all(node.exact for node in self._nodes.values())
        self.family = FAMILIES[self._nodes[self._outcome].family].learn(self.trial.y)
        self.labels: tuple[dict[str, tuple[str, ...]], dict[str, Any]] = ({}, {})

    @property
    def description(self) -> str:
        mediators = [rv.name for rv in self._order if rv is not self._outcome]
        return "your PyMC model" + (f", through {listing(mediators)}" if mediators else "")

    def replay(self, samples: Samples, seed: int = 0) -> Replay:
        drawn = {rv: samples[rv.name] for rv in self.parameters}
        draws = len(next(iter(samples.values())))
        mediators = self._order[:-1]
        points = _MEDIATOR_POINTS if mediators and self.knows_parameters else 1

        def outcome(x: np.ndarray, action: Any) -> Distribution:
            values, parts = drawn | self._data(x, action), []
            for scores in spread_scores(points, max(1, len(mediators)), draws):
                for index, (rv, score) in enumerate(zip(mediators, scores, strict=False)):
                    values[rv] = self._nodes[rv](
                        values, (draws, len(x)), seed + index + 1
                    ).at_score(score)
                    values |= {v: values[rv] for v, same in self._alias.items() if same is rv}
                parts.append(self._nodes[self._outcome](values, (draws, len(x)), seed))
            return Blend(parts) if points > 1 else parts[0]

        return lambda x: lambda action, units=ALL: outcome(x[units], action)

    def require_separable(self, samples: Samples) -> None:
        """Refuse a model in which a unit's prediction depends on the other rows, or on its position."""
        replay, x = (
            self.replay({name: values[:3] for name, values in samples.items()}),
            self.trial.x,
        )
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

    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        dims, coords = self.labels
        return {name: (dims[name], values) for name, values in samples.items()}, coords

    def prior_samples(self, count: int, seed: int) -> Samples:
        values = pm.draw(self.parameters, count, seed, mode="FAST_COMPILE")
        return {rv.name: each for rv, each in zip(self.parameters, values, strict=True)}

    def to_pymc(self) -> pm.Model:
        return self._model

    def _parameters_at(self, samples: Samples, x: np.ndarray, action: Any) -> np.ndarray:
        values = {rv: samples[rv.name][0] for rv in self.parameters} | self._data(x, action)
        return self._nodes[self._order[0]].fingerprint(values, len(x))

    def _data(self, x: np.ndarray, action: Any) -> dict[Any, np.ndarray]:
        """Return the model's per-row arrays for encoded units under one action."""
        position = {feature.name: index for index, feature in enumerate(self.trial.features)}

        def values(source: Source) -> np.ndarray:
            if source.column is None or source.column == self._action:
                return np.full(
                    len(x), source.intercept if source.column is None else source.of_value(action)
                )
            cells, levels = (
                x[:, position[source.column]],
                self.trial.features[position[source.column]].levels,
            )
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
        for variable in self._inputs:
            array = np.column_stack([values(source) for source in self._sources[variable]])
            if variable.dtype.startswith(("int", "uint", "bool")):
                if np.abs(array - array.round()).max() > 1e-6:
                    raise InputError(
                        f"The model holds {variable.name!r} as whole numbers. Make it a float."
                    )
                array = array.round()
            found[variable] = array.reshape(len(x), *self._shapes[variable])
        return found


def _outcome_variable(observed: dict[Any, np.ndarray], y: np.ndarray, name: Hashable) -> Any:
    for rv, values in observed.items():
        if values.shape == y.shape and np.allclose(values, y, rtol=1e-6, atol=0):
            return rv
    raise InputError(
        f"None of the model's observed variables ({listing(rv.name for rv in observed)}) holds the "
        f"column {name!r}, row for row. Pass the table that the model was built from, without gaps, "
        "and keep the outcome in its own units: rescale the parameters instead."
    )
