"""The distributions that an outcome may have. A new family is one class in one of these modules.

base.py       what a family must provide
symmetric.py  normal, heteroscedastic and Student-t noise
counts.py     binary outcomes, successes out of trials, and counts
positive.py   skewed amounts, with or without zeros
quasi.py      the defaults, which model only the mean
"""

from dataclasses import fields
from typing import Any

from bayesdecide.models.families import counts, positive, quasi, symmetric
from bayesdecide.models.families.base import FAMILIES, Family

__all__ = [
    "FAMILIES",
    "counts",
    "family_from_dict",
    "family_to_dict",
    "positive",
    "quasi",
    "symmetric",
]


def family_to_dict(family: Family) -> dict[str, Any]:
    """Return a family and its constants as plain data."""
    values = {field.name: getattr(family, field.name) for field in fields(family)}
    nested = {k: family_to_dict(v) for k, v in values.items() if isinstance(v, Family)}
    return {"name": family.name, **values, **nested}


def family_from_dict(plain: dict[str, Any]) -> Family:
    """Undo `family_to_dict`."""
    values: Any = {k: family_from_dict(v) if isinstance(v, dict) else v for k, v in plain.items()}
    return FAMILIES[values.pop("name")](**values)
