"""The shapes that an outcome's noise may take. A new family is one class, listed in `FAMILIES`."""

from dataclasses import fields
from typing import Any

from bayesdecide.models.families.base import Family
from bayesdecide.models.families.counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from bayesdecide.models.families.positive import Gamma, Hurdle, HurdleLogNormal, LogNormal
from bayesdecide.models.families.symmetric import Heteroscedastic, Normal, StudentT

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Normal,
        Heteroscedastic,
        StudentT,
        Bernoulli,
        Binomial,
        Poisson,
        NegativeBinomial,
        Gamma,
        LogNormal,
        Hurdle,
        HurdleLogNormal,
    )
}


def family_to_dict(family: Family) -> dict[str, Any]:
    """Return a family and its constants as plain data."""
    values = {field.name: getattr(family, field.name) for field in fields(family)}
    nested = {k: family_to_dict(v) for k, v in values.items() if isinstance(v, Family)}
    return {"name": family.name, **values, **nested}


def family_from_dict(plain: dict[str, Any]) -> Family:
    """Undo `family_to_dict`."""
    values: Any = {k: family_from_dict(v) if isinstance(v, dict) else v for k, v in plain.items()}
    return FAMILIES[values.pop("name")](**values)
