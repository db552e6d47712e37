"""Comparing models by leave-one-out cross-validation, and stacking them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesdecide.errors import InputError
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number
from bayesdecide.models.checks import log_likelihood
from bayesdecide.models.ensembles import Stack
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.reweighting.importance import HIGH_K, tail_length

_MOST_ROWS = 10_000  # bounds the (draw, row) arrays, at a cost in the comparison's precision
_STACKING_ITERATIONS = 5000  # each is cheap, and a useless model's weight falls slowly
_TIE = 1e-12  # log weights that are closer than this count as equal


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(NotebookDisplay):
    """The result of `compare`."""

    posteriors: Mapping[Hashable, Posterior]
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Return a row per model, best first.

        ``elpd`` is the expected log predictive density, ``elpd_behind`` its distance from the best,
        with a ``standard_error``, and ``weight`` the model's share in the stack. ``high_k`` counts
        the rows whose leave-one-out estimate is unreliable.
        """
        return self._table.copy()

    def stack(self) -> Stack:
        """Return the mix of the models that predicts best, as evidence for `decide`."""
        return Stack(self.posteriors, self._table["weight"].to_dict())

    def __repr__(self) -> str:
        return self._table.round({"weight": 3}).to_string(float_format=number)


def compare[Name: Hashable](posteriors: Mapping[Name, Posterior]) -> Comparison:
    """Compare fits to the same rows by Pareto-smoothed leave-one-out cross-validation.

    Above 10,000 rows, an even sample of the rows is used. Rows are left out one at a time, so
    with clusters this judges predictions within known clusters.

    Parameters
    ----------
    posteriors : dict
        Two or more results of `fit` or `from_pymc`, by name.

    Returns
    -------
    Comparison

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. *Statistics and Computing* 27.

    Yao, Vehtari, Simpson and Gelman (2018). Using stacking to average Bayesian predictive
    distributions. *Bayesian Analysis* 13.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> trial["employed"] = trial["earnings"] > 0
    >>> roles = {"outcome": "employed", "action": "arm", "progress": False}
    >>> fits = {name: bd.fit(trial, features=[name], **roles) for name in ("age", "ethnicity")}
    >>> bd.compare(fits).to_frame().index.tolist()
    ['ethnicity', 'age']
    """
    fits: dict[Hashable, Posterior] = {}
    if isinstance(posteriors, Mapping):
        fits.update(posteriors.items())
    if len(fits) < 2 or not all(isinstance(fit, Posterior) for fit in fits.values()):
        raise InputError(
            "compare takes a dict of two or more posteriors, such as {'a': one, 'b': other}."
        )
    rows_by_model = {name: _leave_one_out(posterior) for name, posterior in fits.items()}
    _require_comparable(rows_by_model)
    row_tables = list(rows_by_model.values())
    pointwise = np.array([rows["elpd"] for rows in row_tables])
    row_weights = row_tables[0]["weight"].to_numpy()
    elpd = pointwise @ row_weights
    behind_best = row_weights * (pointwise[elpd.argmax()] - pointwise)
    table = pd.DataFrame(
        {
            "elpd": elpd,
            "elpd_behind": behind_best.sum(axis=1),
            "standard_error": behind_best.std(axis=1) * np.sqrt(len(row_weights)),
            "weight": _stacking_weights(pointwise, row_weights),
            "high_k": [(rows["k"] > HIGH_K).sum() for rows in row_tables],
        },
        index=pd.Index(list(fits), name="model"),
    )
    return Comparison(fits, table.sort_values("elpd_behind"))


def _require_comparable(rows_by_model: Mapping[Hashable, pd.DataFrame]) -> None:
    first, reference = next(iter(rows_by_model.items()))
    for name, rows in rows_by_model.items():
        if not rows[["outcome", "weight"]].equals(reference[["outcome", "weight"]]):
            raise InputError(
                f"{first!r} and {name!r} were not fitted to the same rows, outcomes and weights."
            )
        if not rows["has_mass"].equals(reference["has_mass"]):
            raise InputError(
                f"{first!r} and {name!r} cannot be compared by likelihood: one gives some outcomes a "
                "probability where the other gives a density. Compare their predictive checks instead."
            )


def _leave_one_out(posterior: Posterior) -> pd.DataFrame:
    """Return each row's log predictive density when it is left out (Vehtari et al. 2017)."""
    trial = posterior.trial
    stride = 1 + len(trial.rows) // _MOST_ROWS
    sample = trial.subset(np.isin(trial.rows, np.sort(trial.rows)[::stride]))
    log_density, has_mass = log_likelihood(sample, posterior.respond)
    log_weights, k = _leave_one_out_weights(log_density * sample.weight)
    log_total_weight = special.logsumexp(log_weights, axis=0)
    columns = {
        "outcome": sample.y,
        "weight": sample.weight,
        "has_mass": has_mass,
        "elpd": special.logsumexp(log_weights + log_density, axis=0) - log_total_weight,
        "k": k,
    }
    return pd.DataFrame(columns, index=sample.rows).sort_index()


def _leave_one_out_weights(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (draw, row) log weights that leave each row out, and each row's Pareto k."""
    import arviz_stats  # noqa: F401 (it adds the azstats accessor)

    log_weights = -log_likelihood
    k = np.zeros(log_likelihood.shape[1])
    # Where the largest weights are all equal, as for a row that no parameter touches, they are
    # bounded and have no tail to smooth.
    n_largest = (log_weights >= log_weights.max(axis=0) - _TIE).sum(axis=0)
    n_draws = len(log_likelihood)
    has_tail = n_largest < max(2, min(n_draws // 5, tail_length(n_draws)))
    if has_tail.any():
        # psislw takes the log-likelihood, and itself negates it to leave a row out.
        ratios = xr.DataArray(log_likelihood[:, has_tail], dims=("draw", "row"))
        smoothed, k[has_tail] = ratios.azstats.psislw(dim="draw")
        log_weights[:, has_tail] = smoothed.transpose("draw", "row").to_numpy()
    return log_weights, k


def _stacking_weights(pointwise: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Maximise the mixture's leave-one-out density (Yao et al. 2018), by expectation-maximisation."""
    density = np.exp(pointwise - pointwise.max(axis=0))
    shares = np.full(len(pointwise), 1 / len(pointwise))
    for _ in range(_STACKING_ITERATIONS):
        mixture = shares @ density
        shares = shares * (density @ (row_weights / mixture)) / row_weights.sum()
    return shares
