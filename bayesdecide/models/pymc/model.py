"""A user's PyMC model as a causal model: set the action, and follow it through to the outcome."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr

from bayesdecide.data.actions import looks_like_a_dose
from bayesdecide.data.tables import column
from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution
from bayesdecide.distributions.composites import Blend
from bayesdecide.distributions.quadrature import sobol_normals
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Response
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import listing
from bayesdecide.models.base import Model, Predictor, Run, Samples, Setting, Variables
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.pymc.arrays.ambiguity import require_one_reading
from bayesdecide.models.pymc.arrays.codings import Cells
from bayesdecide.models.pymc.arrays.sources import Sources
from bayesdecide.models.pymc.changes import log_change, settings_of, with_change, with_outcomes
from bayesdecide.models.pymc.draws import checked_draws
from bayesdecide.models.pymc.features import trial_of, with_clusters
from bayesdecide.models.pymc.graph import CausalGraph
from bayesdecide.models.pymc.hierarchy import grouping_columns
from bayesdecide.models.pymc.labels import alias, storable
from bayesdecide.models.pymc.nodes import ExactNode, Node
from bayesdecide.models.pymc.prior import draw_prior, starting_point
from bayesdecide.models.pymc.runner import run_until_converged
from bayesdecide.models.pymc.units import cells_of, coded_arrays
from bayesdecide.models.pymc.unsupported import require_plain_tensors
from bayesdecide.models.pymc.verification import verify
from bayesdecide.runtime.parallel import single_threaded_blas

_MEDIATOR_POINTS = 32  # for each draw. Each costs one more evaluation of the outcome.
_TARGET_ACCEPT = 0.9  # above NUTS's usual 0.8: smaller steps, for fewer divergences


class CustomModel(Model):
    """A copy of a user's model, so that a later ``set_data`` changes nothing.

    Only the free variables' draws are used, so nothing stale in a trace can be read.
    """

    sampler = "PyMC"

    def __init__(
        self,
        model: pm.Model,
        table: pd.DataFrame,
        *,
        outcome: Hashable,
        action: Hashable,
        continuous: bool | None,
        pretreatment: Sequence[Hashable] = (),
    ) -> None:
        require_plain_tensors(model)
        logged = column(table, action, "action")
        for name in pretreatment:
            column(table, name, "pretreatment")
        self.pretreatment = tuple(pretreatment)
        self._is_dose = looks_like_a_dose(logged) if continuous is None else continuous
        self._table = table.copy()
        self._changes: dict[str, float] = {}
        self._dims: dict[str, tuple[str, ...]] = {}
        self._coords: dict[str, np.ndarray] = {}
        # PyMC's own copy refuses initial values, and plain pickle refuses a model.
        self._pickled_model = cloudpickle.dumps(model)
        self._read_graph(outcome, action)
        trial = trial_of(
            self._graph, self._table, outcome=outcome, action=action, is_dose=self._is_dose
        )
        self.trial = with_clusters(trial, grouping_columns(self._graph, self._model))
        self.knows_parameters = all(isinstance(node, ExactNode) for node in self._graph.nodes)
        self.family = FAMILIES[self._graph.outcome.family].learn(self.trial.y)

    @property
    def description(self) -> str:
        mediators = [node.name for node in self._graph.mediators]
        return "your PyMC model" + (f", through {listing(mediators)}" if mediators else "")

    def predictor(self, samples: Samples, seed: int = 0) -> Predictor:
        def respond(x: np.ndarray) -> Response:
            return lambda action, units=ALL: self._outcome(samples, x[units], action, seed)

        return respond

    def _outcome(self, samples: Samples, x: np.ndarray, action: Any, seed: int) -> Distribution:
        """Return the outcome's distribution under an action, by the g-formula (Robins 1986)."""
        graph = self._graph
        n_draws = len(next(iter(samples.values())))
        n_units = len(x)
        coded_action = action if self._is_dose else self.trial.actions.index(action)
        units = cells_of(self.trial, x, np.full(n_units, coded_action))
        fixed = list(dict.fromkeys(array for node in graph.nodes for array in node.parents.fixed))
        values = {parameter: samples[parameter.name] for parameter in graph.parameters}
        values |= coded_arrays(graph, fixed, units, n_units)

        def distribution(node: Node, seed: int) -> Distribution:
            mediated = coded_arrays(graph, node.parents.mediated, units, n_units)
            return node(values | mediated, (n_draws, n_units), seed)

        n_points = _MEDIATOR_POINTS if graph.mediators and self.knows_parameters else 1
        by_point = []
        for point in sobol_normals(n_points, max(1, len(graph.mediators)), n_draws):
            for index, mediator in enumerate(graph.mediators):
                drawn = distribution(mediator, seed + index + 1).from_normal(point[index])
                units[mediator.variable] = Cells(drawn)
            by_point.append(distribution(graph.outcome, seed))
        return Blend(by_point) if n_points > 1 else by_point[0]

    def require_unambiguous(self, units: pd.DataFrame) -> None:
        """Refuse units for which the fitted rows do not settle what one of the arrays should hold."""
        for feature in self.trial.features:
            column(
                units, feature.name, "feature"
            )  # the model has no parameter for an unnamed cluster
        for array, codings in self._graph.codings.items():
            for coding in codings:
                require_one_reading(
                    str(array.name),
                    coding,
                    units,
                    action=self.trial.roles.action,
                    actions=self.trial.actions,
                )

    def samples_of(self, trace: xr.DataTree, thin: int) -> Samples:
        """Check a trace against the model and the model under it, and keep every so many draws."""
        posterior = checked_draws(
            trace,
            self._model,
            outcome=self._graph.outcome.name,
            needed=self._graph.parameters,
            shapes=self._graph.shapes,
        )
        posterior = posterior.isel(draw=slice(None, None, thin))
        self._dims = {
            str(name): tuple(map(str, draws.dims[2:])) for name, draws in posterior.items()
        }
        self._coords = {
            str(name): storable(labels.to_numpy())
            for name, labels in posterior.coords.items()
            if name not in ("chain", "draw")
        }
        samples = {
            str(name): draws.to_numpy().reshape(-1, *draws.shape[2:]).copy()
            for name, draws in posterior.items()
        }
        verify(self._graph, self.trial, samples)
        return samples

    def sample(self, run: Run) -> tuple[Samples, Convergence, list[Diagnostic]]:
        # This spares most models that will be refused their sampling. The draws check them again.
        start = starting_point(self._model)
        if start:
            verify(self._graph, self.trial, start)
        return run_until_converged(self, self.samples_of, _TARGET_ACCEPT, run)

    def settings(self) -> dict[str, Setting]:
        return settings_of(self._model)

    def changed(self, settings: Mapping[str, float]) -> CustomModel:
        if min(settings.values(), default=1) <= 0:
            raise InputError(
                "A prior in your model is changed by a factor above zero on its width."
            )
        other = object.__new__(CustomModel)
        vars(other).update(vars(self), _changes=dict(settings))
        return other

    def log_ratio(self, other: Any, samples: Samples) -> np.ndarray | None:
        if not isinstance(other, CustomModel) or other._pickled_model != self._pickled_model:
            return None
        return log_change(self._model, other._changes, samples)

    def on(self, trial: Trial) -> CustomModel:
        if self._graph.mediators or len(trial.table) != len(self.trial.table):
            raise InputError(
                "Your own PyMC model can be refitted to new outcomes for the same rows, if it has no "
                "mediators. To simulate more, pass a function that builds it and decides; to hold rows "
                "out, fit it to some and evaluate its policy on the others."
            )
        roles = self.trial.roles
        outcomes = trial.table[roles.outcome].to_numpy()
        return CustomModel(
            with_outcomes(self._copy(), self._graph.outcome.name, outcomes),
            trial.table,
            outcome=roles.outcome,
            action=roles.action,
            continuous=roles.continuous,
            pretreatment=self.pretreatment,
        )

    def identity(self) -> list[Any]:
        """Return what tells this model from another, without its compiled parts."""
        graph = pytensor.dprint(
            [*self._model.basic_RVs, *self._model.potentials], file="str", id_type=""
        )
        return [self.trial, self._changes, re.sub("0x[0-9A-Fa-f]+", "", str(graph))]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the graph and its functions, which do not travel."""
        return {name: held for name, held in vars(self).items() if name not in ("_model", "_graph")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._read_graph(self.trial.roles.outcome, self.trial.roles.action)

    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        variables = {
            alias(name): (tuple(map(alias, self._dims[name])), draws)
            for name, draws in samples.items()
        }
        return variables, {alias(name): labels for name, labels in self._coords.items()}

    def prior_samples(self, count: int, seed: int) -> Samples:
        return draw_prior(self._model, self._graph.parameters, count, seed)

    def to_pymc(self) -> pm.Model:
        return with_change(self._copy(), self._changes) if self._changes else self._copy()

    def _copy(self) -> pm.Model:
        return cloudpickle.loads(self._pickled_model)

    def _read_graph(self, outcome: Hashable, action: Hashable) -> None:
        self._model = self._copy()
        sources = Sources(
            self._table,
            outcome=outcome,
            action=action,
            is_dose=self._is_dose,
            pretreatment=self.pretreatment,
        )
        with single_threaded_blas():  # its many small regressions only wait for threads
            self._graph = CausalGraph(self._model, self._table, outcome, sources)
