"""Ready-made worlds in which the effect depends on the units' features."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesdecide.datasets.worlds import World
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing

_N_UNITS = 2000  # more are closer to a continuous population, and slower to decide for
_FEATURES = ["x1", "x2", "x3", "x4"]
_EFFECTS: dict[str, Callable[[pd.DataFrame], pd.Series | np.ndarray | float]] = {
    "constant": lambda units: 1.0,
    "smooth": lambda units: 1.5 * np.tanh(units["x1"]) + 0.5 * units["x2"],
    "steps": lambda units: np.where((units["x1"] > 0) & (units["x2"] < 0.5), 1.5, -0.75),
    "confounded": lambda units: units["x2"] - 0.25,
}


def targeting_world(shape: str = "smooth", strength: float = 0.5, *, binary: bool = False) -> World:
    """Return a world of 2,000 units with the features x1 to x4, in which some gain from "treated".

    Parameters
    ----------
    shape : {"smooth", "steps", "constant", "confounded"}
        How the effect depends on the features. In the last, x1 drives both the action and the outcome.
    strength : float
        About the size of the effect, in standard deviations of the noise or in log-odds.
    binary : bool
        Whether the outcome is 0 or 1.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> world = bd.datasets.targeting_world("steps")
    >>> world
    World of 2,000 units with the actions 'control', 'treated'
    >>> list(world.sample(500))
    ['x1', 'x2', 'x3', 'x4', 'action', 'outcome']
    """
    if shape not in _EFFECTS:
        raise InputError(f"There is no world {shape!r}. Choose from {listing(_EFFECTS)}.")
    values = np.random.default_rng(0).normal(size=(_N_UNITS, len(_FEATURES)))
    inverse_link: Callable[[ArrayLike], np.ndarray] = special.expit if binary else np.asarray

    def control_mean(units: pd.DataFrame) -> np.ndarray:
        return inverse_link(_prognosis(units))

    def treated_mean(units: pd.DataFrame) -> np.ndarray:
        return inverse_link(_prognosis(units) + strength * _EFFECTS[shape](units))

    return World(
        {"control": control_mean, "treated": treated_mean},
        pd.DataFrame(values, columns=_FEATURES),
        noise="binary" if binary else 1.0,
        propensity=_confounded_propensity if shape == "confounded" else None,
    )


def _prognosis(units: pd.DataFrame) -> pd.Series:
    """Return the linear predictor under control."""
    return units["x1"] + np.sin(2 * units["x3"])


def _confounded_propensity(units: pd.DataFrame) -> dict[str, pd.Series]:
    return {"control": special.expit(-units["x1"]), "treated": special.expit(units["x1"])}
