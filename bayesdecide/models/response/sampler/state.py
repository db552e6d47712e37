"""The arrays that the kernels share.

A response is a sum of *functions*: the baseline, and the effects that each action's codes weight.
Each function has a coefficient for every *column*. The columns are the basis, followed by *slots* for
product terms. A term has a coefficient only in the function that *owns* it, and its values are
computed only under the actions which that function touches.
"""

from typing import NamedTuple

import numpy as np

from bayesdecide.models.response.function import MAX_TERMS

# A sweep never reuses a slot that was full when it began, so that undoing it is cheap.
SLOTS = 2 * MAX_TERMS + 1
EMPTY = -1  # the owner of a slot that holds no term
CHUNK = 4096  # rows at a time, so that the vector shared by all columns stays in cache


class Rows(NamedTuple):
    """The data of one chain, sorted by action.

    Attributes
    ----------
    design : (design row, unit)
        The values of the numeric columns, and then each category's level as a number.
    level_starts : (category + 1,)
        Where each category's columns start. The first entry counts the numeric columns, and the last
        counts the whole basis.
    action_starts : (action + 1,)
        Where each action's units start.
    weight, response : (unit,)
    term_values : (slot, unit)
    partial_residual : (unit,)
        The response less the columns outside the working set.
    weighted_residual : (unit,)
        The response less all columns, times the weight.
    scratch : (CHUNK,)
    """

    design: np.ndarray
    level_starts: np.ndarray
    action_starts: np.ndarray
    weight: np.ndarray
    response: np.ndarray
    term_values: np.ndarray
    partial_residual: np.ndarray
    weighted_residual: np.ndarray
    scratch: np.ndarray


class Parameters(NamedTuple):
    """The state of the Markov chain.

    Attributes
    ----------
    coefficient : (function, column)
    scale : (function, block)
    pool_scale : (pool,)
    term_scale : (function,)
    owner : (slot,)
        The function that a term belongs to, or `EMPTY`.
    factors : (slot, 3)
        Each term's factors, by their positions in the dictionary of factors. Factor 0 is the constant.
    """

    coefficient: np.ndarray
    scale: np.ndarray
    pool_scale: np.ndarray
    term_scale: np.ndarray
    owner: np.ndarray
    factors: np.ndarray


class SufficientStatistics(NamedTuple):
    """All that the likelihood depends on, by action. X holds the columns and W the rows' weights.

    Attributes
    ----------
    codes : (action, function)
    action_range : (function, 2)
        The range of actions outside which a function's codes are zero.
    level_range : (column, 2)
        For a level, the range of its category's columns, and otherwise zeros. The Gram matrix is
        diagonal within that range, so its other entries there are never read.
    precision : (action,)
        Multiplies the weights.
    gram : (action, column, column)
        X'WX.
    response_products : (action, column)
        X'W response.
    action_coefficient : (action, column)
        The codes times the coefficients.
    residual_products : (action, column)
        X'W residual. It is current only for the columns that were last refreshed.
    scratch : (2, action, column)
    """

    codes: np.ndarray
    action_range: np.ndarray
    level_range: np.ndarray
    precision: np.ndarray
    gram: np.ndarray
    response_products: np.ndarray
    action_coefficient: np.ndarray
    residual_products: np.ndarray
    scratch: np.ndarray
