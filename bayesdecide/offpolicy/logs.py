"""A table of logged actions, with the chance that each had of being taken."""

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.actions import looks_like_a_dose, sort_labels
from bayesdecide.data.choices import Choice
from bayesdecide.data.features import encode, level_name
from bayesdecide.data.rounding import dose_grid
from bayesdecide.data.tables import as_frame, column, is_missing, rows_at_fault
from bayesdecide.data.trial import read_trial
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.identification.confounders import varies_within
from bayesdecide.identification.support import Support, supported_actions
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, listing, native
from bayesdecide.offpolicy.adjustment import ConfounderRegression, confounders_of, without_levels
from bayesdecide.offpolicy.balance import Balance, balance_of
from bayesdecide.offpolicy.dropout_weights import DropoutWeights
from bayesdecide.offpolicy.propensities import Given, Propensities
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.offpolicy.stated import read_propensities

LEARNERS = ("dr", "ipw", "direct")  # those that score each row on its own
ESTIMATORS = (*LEARNERS, "self_normalised", "switch", "shrinkage")
_DOSE_GRID = 41
_SURVEYED = 50_000  # rows searched for regions where an action was never taken


class Logs(Shown):
    """Logged actions and their outcomes, as evidence that needs no model to be right.

    Estimates are causal if the propensities are those that really chose the actions. Estimated ones
    need the features to hold everything that drove both the action and the outcome. Every level
    of those features is then adjusted for. Rows that lack an outcome are weighted for, by action and
    features.

    Parameters
    ----------
    data : DataFrame
    outcome, action : str
    features : list of str
        Columns that were known before the action, for the outcome and propensity models.
    propensity : dict, DataFrame, str, Series or float, optional
        A dict from each action to its chance or to a column of chances, or a table of them. Or the
        chance of the action that was logged (for a dose, its density): a column, a Series, or one
        number for all. By default they are estimated.
    cluster : str, optional
        Rows in a cluster stay in one fold, and intervals allow for their dependence. With estimated
        propensities each cluster is also adjusted for, unless whole clusters were assigned.
    weights : str or Series, optional
        Sampling weights.
    estimator : str, default "dr"
        "dr" (doubly robust), "ipw" or "direct"; and for evaluation also "self_normalised", "switch"
        and "shrinkage".
    outcome_model : estimator or Posterior, optional
        A scikit-learn estimator is fitted once per action. A posterior is refitted without each fold,
        unless it never saw these rows. By default, ridge regressions and then boosted trees.
    propensity_model : estimator, optional
        A scikit-learn classifier, or for a dose a regressor. By default a logistic regression, or
        boosted trees if they predict better.
    clip : float, optional
        Propensities are raised to at least this. By default only estimated ones are, to 2% of an
        equal share, or for a rare action with 30 rows to a fifth of its own share.
    continuous : bool, optional
        Whether the action is a dose. By default it is if it has many values that are not whole.
    bandwidth : float, optional
        Of the normal kernel around a dose, in its own units.
    folds : int, default 5
    seed : int

    Attributes
    ----------
    actions : tuple
        The labels, sorted; for a dose, a grid.

    Raises
    ------
    InputError
        If the table cannot be used, or the propensities cannot be those of these actions.
    """

    def __init__(
        self,
        data: Any,
        *,
        outcome: Hashable,
        action: Hashable,
        features: Iterable[Hashable],
        propensity: Any = None,
        cluster: Hashable | None = None,
        weights: Any = None,
        estimator: str = "dr",
        outcome_model: Any = None,
        propensity_model: Any = None,
        clip: float | None = None,
        continuous: bool | None = None,
        bandwidth: float | None = None,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        _check_options(outcome_model, propensity_model, clip, bandwidth, folds, seed)
        table, by_action = as_frame(data, "data"), isinstance(propensity, Mapping | pd.DataFrame)
        if continuous is None:  # many whole numbers are items, here
            logged = column(table, action, "action")
            continuous = (
                not by_action
                and not pd.api.types.is_integer_dtype(logged)
                and looks_like_a_dose(logged)
                and bool((logged.dropna() % 1).any())
            )
        trial = read_trial(
            table,
            outcome,
            action,
            features,
            weights=weights,
            continuous=continuous,
            for_logs=True,
            copies_within=cluster,
        )
        if continuous:
            dose = trial.dose
            self.actions = dose_grid(dose.min(), dose.max(), _DOSE_GRID)
            position = np.interp(dose, self.actions, np.arange(_DOSE_GRID))
        else:
            named = (
                [native(label) for label in propensity if label not in trial.actions]
                if by_action
                else []
            )
            self.actions = sort_labels([*trial.actions, *named])
            position = np.array([self.actions.index(label) for label in trial.actions], np.int32)[
                trial.arm
            ]
            trial = replace(trial, actions=self.actions, arm=position)
        clusters = (
            None
            if cluster is None
            else _clusters(column(trial.table, cluster, "cluster").iloc[trial.rows])
        )
        self.cluster = cluster
        self.dropout = DropoutWeights.of(trial)
        self.sample = Sample(
            trial=trial,
            logged=Choice(len(self.actions), position),
            folds=int(folds),
            seed=int(seed),
            clusters=clusters,
            within_clusters=clusters is not None and varies_within(trial, clusters),
        ).weighted_for(self.dropout)
        self.estimator, self.outcome_model = checked_estimator(estimator), outcome_model
        self.continuous = continuous
        self._given = read_propensities(
            propensity, self.sample, self.actions, propensity_model, clip, bandwidth
        )

    @cached_property
    def propensities(self) -> Propensities:
        """The propensities, which are estimated when first needed if they were not given."""
        fitted = self._given.fitted(self.sample)
        if self._given.known or self.continuous:
            return fitted
        return fitted.rescaled_to_levels(confounders_of(self.sample, self.cluster))

    @cached_property
    def adjustment(self) -> ConfounderRegression | None:
        """The regression on the confounders, unless the importance weights are those of the design."""
        sample, known = self.sample, self._given.known
        if known and not self.propensities.clipped:
            return None
        confounders = confounders_of(sample, self.cluster)
        if not known:
            return ConfounderRegression(
                sample, self.actions, confounders, absorbs_clusters=sample.within_clusters
            )
        # Clipped weights need their balance back. A known design compares rows across levels and
        # clusters, so those are not absorbed, which would discard the ones with a single action.
        regression = ConfounderRegression(
            sample, self.actions, without_levels(confounders), absorbs_clusters=False
        )
        return regression if regression.identifies_every_action() else None

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Findings about the table and the propensities."""
        return (*self.sample.trial.diagnostics, *self.propensities.diagnostics)

    @cached_property
    def support(self) -> Support:
        """What the logged rows cover."""
        rows = slice(None, None, 1 + len(self.sample) // _SURVEYED)
        return Support.of(
            self.sample.trial, rows, self.sample.clusters, self.propensities.everywhere()
        )

    @cached_property
    def fitted_models(self) -> dict[Any, Any]:
        """The outcome models that have been fitted, for later calls to reuse."""
        return {}

    def balance(self) -> Balance:
        """Compare the actions' groups on each feature, before and after weighting by the propensities."""
        return balance_of(self.sample, self.propensities)

    def subset(self, rows: np.ndarray) -> Logs:
        """Return some of the complete rows, by position. Every model is fitted afresh to those."""
        return self.of(self.sample.subset(rows), self._given.subset(rows))

    def of(self, sample: Sample, given: Given) -> Logs:
        """Return logs with these settings, of other rows."""
        other = copy(self)
        for name in ("propensities", "adjustment", "diagnostics", "support", "fitted_models"):
            vars(other).pop(name, None)
        other.sample, other._given = sample, given
        return other

    def reuse_propensities(self, whole: Logs, rows: np.ndarray) -> None:
        """Take over what has been worked out for the logs that these are a subset of."""
        fitted: Any = whole.propensities
        chances = fitted.chances and (lambda chosen: fitted.chances(rows[chosen]))
        propensities = replace(
            fitted,
            sample=self.sample,
            logged_chance=fitted.logged_chance[rows],
            chances=chances,
            multiplier=None if fitted.multiplier is None else fitted.multiplier[rows],
            stood_for=None if fitted.stood_for is None else fitted.stood_for[rows],
        )
        vars(self).update(propensities=propensities, support=whole.support)

    def unlike(self, units: pd.DataFrame, chosen: np.ndarray) -> np.ndarray:
        """Tell which units are unlike the logged rows that had their action, if they have the features."""
        features = self.sample.trial.features
        if not all(feature.name in units.columns for feature in features):
            return np.zeros(len(units), bool)
        gaps = self.support.gaps(encode(features, units), self.actions)
        return ~supported_actions(gaps, len(units), len(self.actions))[
            chosen, np.arange(len(units))
        ]

    def __repr__(self) -> str:
        trial, clusters = self.sample.trial, self.sample.clusters
        actions = "a dose" if self.continuous else f"the actions {listing(self.actions, 8)}"
        within = "" if clusters is None else f" in {count(int(clusters.max()) + 1, 'cluster')}"
        lines = [
            f"Logs of {trial.roles.outcome!r}: {count(len(trial.y), 'row')}{within}, with {actions}",
            f"Propensities are {'known' if self._given.known else 'estimated'}; the estimator is "
            f"{self.estimator!r}.",
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])


def checked_estimator(name: Any, allowed: tuple[str, ...] = ESTIMATORS) -> str:
    """Return an estimator's name, or refuse it."""
    if name not in allowed:
        raise InputError(f"The estimator must here be one of {listing(allowed)}, not {name!r}.")
    return name


def _clusters(values: pd.Series) -> np.ndarray:
    if is_missing(values).any():
        raise InputError(
            f"The cluster {values.name!r} is missing in {rows_at_fault(values, is_missing(values))}. Give "
            "those rows a cluster, or leave them out."
        )
    codes, distinct = pd.factorize(
        values if pd.api.types.is_numeric_dtype(values) else values.map(level_name), sort=True
    )
    if len(distinct) < 4:
        raise InputError(
            f"Column {values.name!r} has {len(distinct)} clusters, and intervals need at least 4."
        )
    return codes


def _check_options(
    outcome_model: Any, propensity_model: Any, clip: Any, bandwidth: Any, folds: Any, seed: Any
) -> None:
    for name, model in (("outcome_model", outcome_model), ("propensity_model", propensity_model)):
        usable = not isinstance(model, type) and hasattr(model, "fit") and hasattr(model, "predict")
        if not (
            model is None or usable or (name == "outcome_model" and isinstance(model, Evidence))
        ):
            raise InputError(
                f"{name} must be a scikit-learn estimator, such as RidgeCV(), not {model!r}."
            )
    for name, value in (("clip", clip), ("bandwidth", bandwidth)):
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise InputError(f"{name} must be a number above zero, not {value!r}.")
    if not (
        isinstance(folds, Integral)
        and int(folds) >= 2
        and isinstance(seed, Integral)
        and int(seed) >= 0
    ):
        raise InputError("folds must be a whole number from 2 up, and seed one from 0 up.")
