"""A table of logged actions, with the probability that each had of being taken."""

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
from bayesdecide.data.trial import Trial, read_trial
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.identification.confounders import varies_within
from bayesdecide.identification.support import Support, supported_actions
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, listing, native
from bayesdecide.offpolicy.adjustment import ConfounderRegression, confounders_of, without_levels
from bayesdecide.offpolicy.balance import Balance, balance_of
from bayesdecide.offpolicy.dropout_weights import DropoutWeights
from bayesdecide.offpolicy.propensities import Propensities, PropensitySpec
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.offpolicy.stated import StatedPropensity, read_propensities
from bayesdecide.regression.estimators import SklearnEstimator, is_estimator

LEARNING_ESTIMATORS = ("dr", "ipw", "direct")  # those that score each row on its own
ESTIMATORS = (*LEARNING_ESTIMATORS, "self_normalised", "switch", "shrinkage")
_DOSE_GRID = 41  # doses: a finer grid makes every table of scores larger
_ROWS_SURVEYED = 50_000  # for untried regions: more would find smaller ones, and take longer
_MIN_CLUSTERS = 4  # with fewer, the spread between clusters says next to nothing


class Logs(NotebookDisplay):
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
        A dict from each action to its probability or to a column of them, or a table of them. Or the
        probability of the action that was logged (for a dose, its density): a column, a Series, or one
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
        For cross-fitting: each row is predicted by models that were fitted to the other folds.
    seed : int
        Of the folds.

    Attributes
    ----------
    actions : tuple
        The labels, sorted; for a dose, a grid.

    Raises
    ------
    InputError
        If the table cannot be used, or the propensities cannot be those of these actions.

    References
    ----------
    Robins, Rotnitzky and Zhao (1994). Estimation of regression coefficients when some regressors are not
    always observed. *Journal of the American Statistical Association*.

    Dudík, Langford and Li (2011). Doubly robust policy evaluation and learning. *Proceedings of ICML*.

    Chernozhukov et al. (2018). Double/debiased machine learning for treatment and structural parameters.
    *The Econometrics Journal*.

    Examples
    --------
    In this trial of job training, 185 of 445 men were assigned to training at random.

    >>> import bayesdecide as bd
    >>> logs = bd.Logs(
    ...     bd.datasets.supported_work(),
    ...     outcome="earnings",
    ...     action="arm",
    ...     features=["age", "school"],
    ...     propensity={"training": 185 / 445, "none": 260 / 445},
    ... )
    >>> logs.actions
    ('none', 'training')
    >>> result = bd.evaluate("training", logs, bd.losses.NetBenefit(1), baseline="none")
    >>> low, high = result.interval
    >>> 0 < low < 1800 < high
    True
    """

    def __init__(
        self,
        data: Any,
        *,
        outcome: Hashable,
        action: Hashable,
        features: Iterable[Hashable],
        propensity: StatedPropensity | None = None,
        cluster: Hashable | None = None,
        weights: Hashable | pd.Series | None = None,
        estimator: str = "dr",
        outcome_model: SklearnEstimator | Evidence | None = None,
        propensity_model: SklearnEstimator | None = None,
        clip: float | None = None,
        continuous: bool | None = None,
        bandwidth: float | None = None,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        _check_models(outcome_model, propensity_model)
        _check_numbers(clip=clip, bandwidth=bandwidth, folds=folds, seed=seed)
        table = as_frame(data, "data")
        is_by_action = isinstance(propensity, Mapping | pd.DataFrame)
        if continuous is None:
            logged = column(table, action, "action")
            continuous = not is_by_action and _is_dose(logged)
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
            trial = _with_every_action(trial, propensity)
            self.actions = trial.actions
            position = trial.arm
        clusters = None if cluster is None else _read_clusters(trial, cluster)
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
        self.estimator = checked_estimator(estimator)
        self.outcome_model = outcome_model
        self.continuous = continuous
        self._spec = PropensitySpec(
            actions=self.actions, model=propensity_model, clip=clip, bandwidth=bandwidth
        )
        if propensity is not None:
            if propensity_model is not None:
                raise InputError("Give either the propensities or a propensity_model, not both.")
            of_all, of_logged = read_propensities(propensity, self.sample, self.actions)
            self._spec = replace(self._spec, table=of_all, logged_propensity=of_logged)

    @cached_property
    def propensities(self) -> Propensities:
        """The propensities, which are estimated when first needed if they were not given."""
        fitted = self._spec.fitted(self.sample)
        if self._spec.known or self.continuous:
            return fitted
        return fitted.rescaled_to_levels(confounders_of(self.sample, self.cluster))

    @cached_property
    def adjustment(self) -> ConfounderRegression | None:
        """The regression on the confounders, unless the importance weights are those of the design."""
        sample = self.sample
        known = self._spec.known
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
        rows = slice(None, None, 1 + len(self.sample) // _ROWS_SURVEYED)
        return Support.of(
            self.sample.trial,
            rows=rows,
            clusters=self.sample.clusters,
            always_possible=self.propensities.always_possible(),
        )

    @cached_property
    def fitted_models(self) -> dict[Hashable, Any]:
        """The outcome models that have been fitted, for later calls to reuse."""
        return {}

    def balance(self) -> Balance:
        """Compare the actions' groups on each feature, before and after weighting by the propensities."""
        return balance_of(self.sample, self.propensities)

    def subset(self, rows: np.ndarray) -> Logs:
        """Return some of the complete rows, by position. Every model is fitted afresh to those."""
        return self.of(self.sample.subset(rows), self._spec.subset(rows))

    def of(self, sample: Sample, spec: PropensitySpec) -> Logs:
        """Return logs with these settings, of other rows."""
        other = copy(self)
        for name in ("propensities", "adjustment", "diagnostics", "support", "fitted_models"):
            vars(other).pop(name, None)  # these were cached for the old rows
        other.sample = sample
        other._spec = spec
        return other

    def reuse_propensities(self, whole: Logs, rows: np.ndarray) -> None:
        """Take over what has been worked out for the logs that these are a subset of."""
        self.propensities = whole.propensities.restricted_to(self.sample, rows)
        self.support = whole.support

    def unlike(self, units: pd.DataFrame, chosen: np.ndarray) -> np.ndarray:
        """Tell which units are unlike the logged rows that had their action, if they have the features."""
        features = self.sample.trial.features
        if not all(feature.name in units.columns for feature in features):
            return np.zeros(len(units), bool)
        lacks = self.support.lacks_of_overlap(encode(features, units), self.actions)
        supported = supported_actions(lacks, len(units), len(self.actions))
        return ~supported[chosen, np.arange(len(units))]

    def __repr__(self) -> str:
        trial = self.sample.trial
        clusters = self.sample.clusters
        actions = "a dose" if self.continuous else f"the actions {listing(self.actions, 8)}"
        within = "" if clusters is None else f" in {count(int(clusters.max()) + 1, 'cluster')}"
        lines = [
            f"Logs of {trial.roles.outcome!r}: {count(len(trial.y), 'row')}{within}, with {actions}",
            f"Propensities are {'known' if self._spec.known else 'estimated'}; the estimator is "
            f"{self.estimator!r}.",
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])


def checked_estimator(name: str, allowed: tuple[str, ...] = ESTIMATORS) -> str:
    """Return an estimator's name, or refuse it."""
    if name not in allowed:
        raise InputError(f"The estimator must here be one of {listing(allowed)}, not {name!r}.")
    return name


def _is_dose(logged: pd.Series) -> bool:
    """Tell whether logged actions are doses. Many whole numbers are taken for items' codes."""
    if pd.api.types.is_integer_dtype(logged) or not looks_like_a_dose(logged):
        return False
    return bool((logged.dropna() % 1).any())


def _with_every_action(trial: Trial, propensity: StatedPropensity | None) -> Trial:
    """Sort the actions, with any that have a propensity but were never taken."""
    untaken = []
    if isinstance(propensity, Mapping | pd.DataFrame):
        untaken = [native(label) for label in propensity if label not in trial.actions]
    actions = sort_labels([*trial.actions, *untaken])
    new_position = np.array([actions.index(label) for label in trial.actions], np.int32)
    return replace(trial, actions=actions, arm=new_position[trial.arm])


def _read_clusters(trial: Trial, cluster: Hashable) -> np.ndarray:
    """Number the complete rows' clusters from zero, in the order of their labels."""
    values = column(trial.table, cluster, "cluster").iloc[trial.rows]
    missing = is_missing(values)
    if missing.any():
        raise InputError(
            f"The cluster {values.name!r} is missing in {rows_at_fault(values, missing)}. Give "
            "those rows a cluster, or leave them out."
        )
    labels = values if pd.api.types.is_numeric_dtype(values) else values.map(level_name)
    codes, distinct = pd.factorize(labels, sort=True)
    if len(distinct) < _MIN_CLUSTERS:
        raise InputError(
            f"Column {values.name!r} has {len(distinct)} clusters, and intervals need at least "
            f"{_MIN_CLUSTERS}."
        )
    return codes


def _check_models(outcome_model: object, propensity_model: object) -> None:
    if not isinstance(outcome_model, Evidence):
        _check_estimator("outcome_model", outcome_model)
    _check_estimator("propensity_model", propensity_model)


def _check_estimator(name: str, model: object) -> None:
    if model is not None and not is_estimator(model):
        raise InputError(
            f"{name} must be a scikit-learn estimator, such as RidgeCV(), not {model!r}."
        )


def _check_numbers(*, clip: object, bandwidth: object, folds: object, seed: object) -> None:
    for name, value in (("clip", clip), ("bandwidth", bandwidth)):
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise InputError(f"{name} must be a number above zero, not {value!r}.")
    folds_are_valid = isinstance(folds, Integral) and int(folds) >= 2
    seed_is_valid = isinstance(seed, Integral) and int(seed) >= 0
    if not (folds_are_valid and seed_is_valid):
        raise InputError("folds must be a whole number from 2 up, and seed one from 0 up.")
