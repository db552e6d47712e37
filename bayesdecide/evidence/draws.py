"""Draws from any sampler, as evidence for a decision."""

from collections.abc import Hashable
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.data.tables import align, as_frame
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, Response, Units
from bayesdecide.messages.text import count, listing, native

_DIMENSIONS = ("action", "chain", "draw", "unit")


class Draws(Evidence):
    """Draws from any sampler.

    Each array has the dimensions ``draw``, ``unit`` and ``action`` in any order, with the actions'
    labels as a coordinate. It may also have ``chain``, and may leave out ``unit`` if there is one.

    Parameters
    ----------
    outcomes : xarray.DataArray, optional
        Posterior predictive draws, which include the outcome's own noise. They serve any loss.
        Use the same random numbers for every action, or the noise will decide close calls.
    expected : xarray.DataArray, optional
        Draws of the expected outcome. They serve only linear losses, and also give the probability
        that each action is best and the regret against knowing the parameters.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import numpy as np
    >>> import xarray as xr
    >>> effect = np.random.default_rng(1).normal(0.2, 1, size=(4000, 1))
    >>> means = xr.DataArray(effect * [0, 1], {"action": ["wait", "go"]}, ("draw", "action"))
    >>> draws = bd.Draws(expected=means)
    >>> draws
    Draws of the expected outcome: 4,000 draws, 1 unit, 2 actions
    >>> bd.decide(draws, bd.losses.NetBenefit(value=1), baseline="wait").actions.tolist()
    ['go']
    """

    def __init__(
        self, outcomes: xr.DataArray | None = None, *, expected: xr.DataArray | None = None
    ) -> None:
        if outcomes is None and expected is None:
            raise InputError("Give Draws the predictive outcomes, or expected= draws of the mean.")
        self._outcomes = None if outcomes is None else _checked(outcomes, "outcomes")
        self._expected = None if expected is None else _checked(expected, "expected")
        arrays = [array for array in (self._outcomes, self._expected) if array is not None]
        if not _have_same_labels(arrays[0], arrays[-1]):
            raise InputError(
                "outcomes and expected must have the same units and actions, in order."
            )
        self._array = arrays[0]  # the predictive draws if there are any, since they serve any loss
        self._index = self._array.get_index("unit")
        self.actions = tuple(native(label) for label in self._array.get_index("action"))
        self.chains = self._array.sizes["chain"]
        self.draws = self._array.sizes["draw"]
        self.binary = outcomes is not None and _is_binary(self._array.to_numpy())

    def __repr__(self) -> str:
        kind = "expected outcome" if self.knows_parameters else "outcome"
        return (
            f"Draws of the {kind}: {count(self.chains * self.draws, 'draw')}, "
            f"{count(len(self._index), 'unit')}, {count(len(self.actions), 'action')}"
        )

    @property
    def knows_parameters(self) -> bool:
        return self._outcomes is None

    def for_loss(self, linear: bool) -> Evidence:
        if self._outcomes is None and not linear:
            raise InputError(
                "Draws of the expected outcome serve only a linear loss such as NetBenefit: any "
                "other depends on the outcome's noise. Pass predictive draws as Draws(outcomes)."
            )
        has_both = self._outcomes is not None and self._expected is not None
        suited = Draws(expected=self._expected) if has_both and linear else self
        return suited if self.is_distribution else suited.scenarios()

    def scenarios(self) -> Evidence:
        if not self.is_distribution:
            return self
        other = copy(self)
        other.is_distribution = False
        return other

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        if units is None:
            columns = {
                name: coordinate.to_numpy()
                for name, coordinate in self._array.coords.items()
                if coordinate.dims == ("unit",) and name != "unit"
            }
            return pd.DataFrame(columns, index=self._index), np.arange(len(self._index))
        frame = as_frame(units, "units")
        return frame, align(self._index, frame.index, "The draws")

    def respond(self, encoded: np.ndarray) -> Response:
        tile = self._array.to_numpy()[..., encoded].astype(float, copy=False)
        chains_joined = tile.reshape(len(tile), -1, len(encoded))
        by_action = dict(zip(self.actions, chains_joined, strict=True))

        def response(action: Hashable, units: Units = ALL) -> Certain:
            return Certain(by_action[action][:, units])

        return response


def _checked(array: xr.DataArray, role: str) -> xr.DataArray:
    """Check a user's draws, and return them as (action, chain, draw, unit)."""
    is_labelled = isinstance(array, xr.DataArray)
    if not (is_labelled and {"draw", "action"} <= set(array.dims) <= set(_DIMENSIONS)):
        received = f"dimensions {array.dims}" if is_labelled else type(array).__name__
        raise InputError(
            f"{role} must be an xarray.DataArray with the dimensions draw, unit and action (and "
            f"chain if you like), not {received}. For a NumPy array use "
            "xarray.DataArray(values, {'action': labels}, ('draw', 'unit', 'action'))."
        )
    if array.size == 0 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{role} must hold numbers, not {array.size} values of type {array.dtype}."
        )
    actions = array.get_index("action")
    if not actions.is_unique:
        raise InputError(f"{role} repeats the actions {listing(actions[actions.duplicated()])}.")
    array = _with_all_dimensions(array)
    faulty = ~np.isfinite(array.to_numpy().sum(axis=(0, 1, 2), dtype=float))
    if faulty.any():
        raise InputError(
            f"{role} has missing or infinite draws for the units "
            f"{listing(array.get_index('unit')[faulty], 5)}. Remove those draws or units."
        )
    return array


def _with_all_dimensions(array: xr.DataArray) -> xr.DataArray:
    absent = [name for name in ("chain", "unit") if name not in array.dims]
    # Selecting one chain or unit leaves a scalar coordinate of that name behind.
    array = array.drop_vars([name for name in absent if name in array.coords])
    return array.expand_dims(absent).transpose(*_DIMENSIONS).compute()


def _have_same_labels(one: xr.DataArray, other: xr.DataArray) -> bool:
    return all(one.get_index(name).equals(other.get_index(name)) for name in ("unit", "action"))


def _is_binary(values: np.ndarray) -> bool:
    return all(((part == 0) | (part == 1)).all() for part in values)
