"""Comparing models by leave-one-out cross-validation, and stacking them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesdecide.errors import InputError
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import number
from bayesdecide.models.checks import log_likelihood
from bayesdecide.models.ensembles import Stack
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.reweighting.importance import HIGH_K

_MOST_ROWS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Shown):
    """The result of `compare`."""

    posteriors: Mapping[Any, Posterior]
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


def compare(posteriors: Mapping[Any, Posterior]) -> Comparison:
    """Compare fits to the same rows by Pareto-smoothed leave-one-out cross-validation.

    Above 10,000 rows, an even sample of the rows is scored. Rows are left out one at a time, so
    with clusters this scores predictions within known clusters.

    Parameters
    ----------
    posteriors : dict
        Two or more results of `fit` or `from_pymc`, by name.

    Returns
    -------
    Comparison
    """
    fits = dict(posteriors) if isinstance(posteriors, Mapping) else {}
    if len(fits) < 2 or not all(isinstance(each, Posterior) for each in fits.values()):
        raise InputError(
            "compare takes a dict of two or more posteriors, such as {'a': one, 'b': other}."
        )
    scored = {name: _score(posterior) for name, posterior in fits.items()}
    (first, reference), *_ = scored.items()
    for name, rows in scored.items():
        if not rows[["outcome", "weight"]].equals(reference[["outcome", "weight"]]):
            raise InputError(
                f"{first!r} and {name!r} were not fitted to the same rows, outcomes and weights."
            )
        if not rows["has_mass"].equals(reference["has_mass"]):
            raise InputError(
                f"{first!r} and {name!r} cannot be compared by likelihood: one gives some outcomes a "
                "probability where the other gives a density. Compare their predictive checks instead."
            )
    pointwise = np.array([rows["elpd"] for rows in scored.values()])
    weight = reference["weight"].to_numpy()
    behind = weight * (pointwise[(pointwise @ weight).argmax()] - pointwise)
    table = pd.DataFrame(
        {
            "elpd": pointwise @ weight,
            "elpd_behind": behind.sum(axis=1),
            "standard_error": behind.std(axis=1) * np.sqrt(len(weight)),
            "weight": _stacking_weights(pointwise, weight),
            "high_k": [(rows["k"] > HIGH_K).sum() for rows in scored.values()],
        },
        pd.Index(list(fits), name="model"),
    )
    return Comparison(fits, table.sort_values("elpd_behind"))


def _score(posterior: Posterior) -> pd.DataFrame:
    trial = posterior.trial
    sample = trial.subset(
        np.isin(trial.rows, np.sort(trial.rows)[:: 1 + len(trial.rows) // _MOST_ROWS])
    )
    density, has_mass = log_likelihood(sample, posterior.respond)
    log_weights, k = _leave_one_out_weights(density * sample.weight)
    elpd = special.logsumexp(log_weights + density, axis=0) - special.logsumexp(log_weights, axis=0)
    columns = {
        "outcome": sample.y,
        "weight": sample.weight,
        "has_mass": has_mass,
        "elpd": elpd,
        "k": k,
    }
    return pd.DataFrame(columns, sample.rows).sort_index()


def _leave_one_out_weights(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (draw, row) log weights that leave each row out, and each row's Pareto k."""
    import arviz_stats  # noqa: F401 (it adds the azstats accessor)

    log_weights = -log_likelihood
    k = np.zeros(log_likelihood.shape[1])
    # Where the largest weights are all equal, as for a row that no parameter touches, they are
    # bounded and have no tail to smooth.
    n_largest = (log_weights >= log_weights.max(axis=0) - 1e-12).sum(axis=0)
    n_draws = len(log_likelihood)
    has_tail = n_largest < max(2, min(n_draws // 5, int(3 * np.sqrt(n_draws))))
    if has_tail.any():
        # psislw takes the log-likelihood, and itself negates it to leave a row out.
        ratios = xr.DataArray(log_likelihood[:, has_tail], dims=("draw", "row"))
        smoothed, k[has_tail] = ratios.azstats.psislw(dim="draw")
        log_weights[:, has_tail] = smoothed.transpose("draw", "row").to_numpy()
    return log_weights, k


def _stacking_weights(pointwise: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Maximise the mix's leave-one-out score (Yao et al. 2018), by expectation-maximisation."""
    density = np.exp(pointwise - pointwise.max(axis=0))
    shares = np.full(len(pointwise), 1 / len(pointwise))
    for _ in range(5000):
        shares = shares * (density @ (weight / (shares @ density))) / weight.sum()
    return shares
