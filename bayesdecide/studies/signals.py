"""Signals, and the bases on which losses are regressed.

A signal is what a study would observe if a draw were the truth. Its array is (replicate, draw, term),
with several replicates of each draw where the study has noise.
"""

import numpy as np
from scipy import special
from scipy.interpolate import BSpline

# More mirrored pairs average the noise out better, and make the regression slower.
_PAIRS_IN_ALL = 20_000
_FEWEST_PAIRS_PER_DRAW = 2
_MOST_PAIRS_PER_DRAW = 10
# A larger basis follows the losses more closely, and overfits the draws more.
_MOST_TERMS_WITH_SPLINES = 4
_KNOTS_PLUS_TERMS = 6
_SPLINE_DEGREE = 2
_MOST_COMPONENTS = 80
_DRAWS_PER_COMPONENT = 10
_NEGLIGIBLE_VARIANCE = 1e-9  # relative to the first component's


def with_noise(values: np.ndarray, deviation: np.ndarray | float) -> np.ndarray:
    """Return replicates of (draw, term) values, with stratified normal noise in antithetic pairs."""
    if not np.any(deviation):
        return values[None]
    n_draws, n_terms = values.shape
    n_pairs = int(np.clip(_PAIRS_IN_ALL // n_draws, _FEWEST_PAIRS_PER_DRAW, _MOST_PAIRS_PER_DRAW))
    n_strata = n_pairs * n_draws
    quantiles = special.ndtri((np.arange(n_strata) + 0.5) / n_strata)
    normals = np.random.default_rng(1).permuted(np.tile(quantiles[:, None], n_terms), axis=0)
    noise = normals.reshape(n_pairs, n_draws, n_terms) * deviation
    return values + np.concatenate([noise, -noise])


def spline_basis(signals: np.ndarray) -> np.ndarray:
    """Return the standardised terms, and if there are few, their splines and products too."""
    signals = signals[..., signals.std(axis=(0, 1)) > 0]
    standardised = (signals - signals.mean(axis=(0, 1))) / signals.std(axis=(0, 1))
    n_terms = standardised.shape[2]
    blocks = [standardised]
    if n_terms <= _MOST_TERMS_WITH_SPLINES:
        knot_levels = np.linspace(0.01, 0.99, _KNOTS_PLUS_TERMS - n_terms)
        for index in range(n_terms):
            term = standardised[..., index]
            knots = np.unique(np.quantile(term, knot_levels, method="nearest"))
            if len(knots) > 1:
                products = term[..., None] * standardised[..., :index]
                blocks += [_splines(term, knots), products]
    return np.concatenate(blocks, axis=2)


def _splines(term: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return B-splines of one term, which are constant beyond the outer knots."""
    inside = term.clip(knots[0], knots[-1]).ravel()
    padded = np.pad(knots, _SPLINE_DEGREE, "edge")
    design = BSpline.design_matrix(inside, padded, _SPLINE_DEGREE).toarray()
    return design.reshape(*term.shape, -1)


def principal_components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading components of (draw, cell) values, standardised, and their variances."""
    n_draws, n_cells = values.shape
    centred = values - values.mean(axis=0)
    # Both products have the same nonzero eigenvalues, so the smaller one is decomposed.
    is_wide = n_cells > n_draws
    product = centred @ centred.T if is_wide else centred.T @ centred
    variances, vectors = np.linalg.eigh(product / n_draws)
    largest_first = np.flatnonzero(variances > _NEGLIGIBLE_VARIANCE * variances[-1])[::-1]
    kept = largest_first[: min(_MOST_COMPONENTS, n_draws // _DRAWS_PER_COMPONENT)]
    components = vectors[:, kept] if is_wide else centred @ vectors[:, kept]
    return components / components.std(axis=0), variances[kept]
