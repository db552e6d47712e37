"""A family's constants as plain data, and back.

A family is saved under the `name` that users pass to `fit`. Its constants are named by the entry
of its nearest base in the table below, so a subclass needs an entry only if it adds a constant.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from bayesdecide.models.families import FAMILIES
from bayesdecide.models.families.base import Family
from bayesdecide.models.families.counts import Bernoulli, Poisson
from bayesdecide.models.families.positive import Gamma, Hurdle, LogNormal
from bayesdecide.models.families.quasi import QuasiBinomial, QuasiPoisson
from bayesdecide.models.families.symmetric import Normal, StudentT
from bayesdecide.storage.plain import Record


@dataclass(frozen=True)
class _Entry[T: Family]:
    """How to list the constants of a family, and how to pass them to a subclass's constructor."""

    cls: type[T]
    take_apart: Callable[[T], Record]
    put_together: Callable[[type[T], Record], T]


_ENTRIES = (
    _Entry(Family, lambda family: {}, lambda cls, saved: cls()),  # type: ignore[type-abstract]
    _Entry(
        Normal,
        lambda family: {"centre": family.centre, "spread": family.spread},
        lambda cls, saved: cls(centre=saved["centre"], spread=saved["spread"]),
    ),
    _Entry(
        StudentT,
        lambda family: {"centre": family.centre, "spread": family.spread},
        lambda cls, saved: cls(centre=saved["centre"], spread=saved["spread"]),
    ),
    _Entry(
        LogNormal,
        lambda family: {
            "centre": family.centre,
            "spread": family.spread,
            "ceiling": family.ceiling,
        },
        lambda cls, saved: cls(
            centre=saved["centre"], spread=saved["spread"], ceiling=saved["ceiling"]
        ),
    ),
    _Entry(
        Gamma,
        lambda family: {"size": family.size, "spread": family.spread, "ceiling": family.ceiling},
        lambda cls, saved: cls(
            size=saved["size"], spread=saved["spread"], ceiling=saved["ceiling"]
        ),
    ),
    _Entry(
        Hurdle,
        lambda family: {"occurs": family.occurs, "amount": family.amount},
        lambda cls, saved: cls(occurs=saved["occurs"], amount=saved["amount"]),
    ),
    _Entry(
        Bernoulli,
        lambda family: {"centre": family.centre, "low": family.low, "high": family.high},
        lambda cls, saved: cls(centre=saved["centre"], low=saved["low"], high=saved["high"]),
    ),
    _Entry(
        QuasiBinomial,
        lambda family: {
            "centre": family.centre,
            "low": family.low,
            "high": family.high,
            "other_trials": family.other_trials,
        },
        lambda cls, saved: cls(
            centre=saved["centre"],
            low=saved["low"],
            high=saved["high"],
            other_trials=saved["other_trials"],
        ),
    ),
    _Entry(
        Poisson,
        lambda family: {
            "centre": family.centre,
            "spread": family.spread,
            "unit": family.unit,
            "ceiling": family.ceiling,
        },
        lambda cls, saved: cls(
            centre=saved["centre"],
            spread=saved["spread"],
            unit=saved["unit"],
            ceiling=saved["ceiling"],
        ),
    ),
    _Entry(
        QuasiPoisson,
        lambda family: {
            "centre": family.centre,
            "spread": family.spread,
            "unit": family.unit,
            "ceiling": family.ceiling,
            "plug_in": family.plug_in,
        },
        lambda cls, saved: cls(
            centre=saved["centre"],
            spread=saved["spread"],
            unit=saved["unit"],
            ceiling=saved["ceiling"],
            plug_in=saved["plug_in"],
        ),
    ),
)
_BY_CLASS: dict[type, _Entry[Any]] = {entry.cls: entry for entry in _ENTRIES}


def family_to_record(family: Family) -> Record:
    """Return a family and its constants as plain data."""
    constants = _entry_of(type(family)).take_apart(family)
    constants |= {name: getattr(family, name) for name in added_constants(type(family))}
    record = {"name": family.name}
    return record | {
        name: family_to_record(value) if isinstance(value, Family) else value
        for name, value in constants.items()
    }


def family_from_record(record: Record) -> Family:
    """Undo `family_to_record`."""
    cls = FAMILIES[record["name"]]
    constants = {
        name: family_from_record(value) if isinstance(value, dict) else value
        for name, value in record.items()
    }
    added = {name: constants[name] for name in added_constants(cls) if name in constants}
    constructor: Any = partial(cls, **added)
    return _entry_of(cls).put_together(constructor, constants)


def added_constants(cls: type[Family]) -> list[str]:
    """Return the fields that a user's own family adds, which are saved under the user's names."""
    listed = {field.name for field in fields(_entry_of(cls).cls)}
    return [field.name for field in fields(cls) if field.name not in listed]


def _entry_of(cls: type[Family]) -> _Entry[Any]:
    return next(_BY_CLASS[base] for base in cls.__mro__ if base in _BY_CLASS)
