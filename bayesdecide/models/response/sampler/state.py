"""The arrays that the kernels share.

Columns are the basis followed by slots for product terms. A term's column has a coefficient in
its owner's function only, and is computed only for the actions which that function touches.
"""

from typing import NamedTuple

import numpy as np

from bayesdecide.models.response.function import MAX_TERMS

# A sweep never reuses a slot that was full when it began, so that undoing it is cheap.
SLOTS = 2 * MAX_TERMS + 1
EMPTY = -1
CHUNK = 4096  # rows at a time, so that the vector shared by all columns stays in cache


class Rows(NamedTuple):
    """The data of one chain, sorted by action.

    Attributes
    ----------
    design : (design row, unit)
    level_starts : (category + 1,)
    bounds : (action + 1,)
        Where each action's units start.
    weight, response : (unit,)
    terms : (slot, unit)
        The values of the product terms.
    partial, residual : (unit,)
        The response less the columns outside the working set, and less all columns, weighted.
    buffer : (CHUNK,)
    """

    design: np.ndarray
    level_starts: np.ndarray
    bounds: np.ndarray
    weight: np.ndarray
    response: np.ndarray
    terms: np.ndarray
    partial: np.ndarray
    residual: np.ndarray
    buffer: np.ndarray


class Parameters(NamedTuple):
    """What is sampled.

    Attributes
    ----------
    coefficient : (function, column)
    scale : (function, block)
    pool_scale : (pool,)
    term_scale : (function,)
    owner : (slot,)
        The function that a term belongs to, or `EMPTY`.
    factors : (slot, 3)
        Positions in the catalogue.
    """

    coefficient: np.ndarray
    scale: np.ndarray
    pool_scale: np.ndarray
    term_scale: np.ndarray
    owner: np.ndarray
    factors: np.ndarray


class Moments(NamedTuple):
    """All that the likelihood knows, by action. X holds the columns and W the rows' weights.

    Attributes
    ----------
    codes : (action, function)
    span : (function, 2)
        The range of actions outside which a function's codes are zero.
    siblings : (column, 2)
        The range of a level's category. The Gram matrix is diagonal there, and is not read.
    precision : (action,)
        Multiplies the weights.
    gram : (action, column, column)
        X'WX.
    target : (action, column)
        X'W response.
    combined : (action, column)
        The codes times the coefficients.
    score : (action, column)
        X'W residual, for whichever columns were last refreshed.
    work : (2, action, column)
    """

    codes: np.ndarray
    span: np.ndarray
    siblings: np.ndarray
    precision: np.ndarray
    gram: np.ndarray
    target: np.ndarray
    combined: np.ndarray
    score: np.ndarray
    work: np.ndarray
