"""The values of a command's options. Each field is named after its parameter in `options`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """The options that name a criterion, a rule class and limits."""

    cvar: float | None
    rule: str | None
    rule_features: list[str]
    depth: int | None
    min_leaf: int | None
    capacities: tuple[str, ...]
    floors: tuple[str, ...]
    parities: tuple[str, ...]
    eligibles: tuple[str, ...]
    budget: float | None
    budget_per_unit: float | None
    time_limit: float | None


@dataclass(frozen=True, kw_only=True)
class ReportSettings:
    """The options of the report, and the command as it was given."""

    checks: bool = True
    by: Sequence[str] = ()
    stands_for: str | None = None
    manipulable: Sequence[str] = ()
    origin: str | None = None


@dataclass(frozen=True, kw_only=True)
class Settings(SearchSettings):
    """The options of every command that fits and decides."""

    trial: Path
    outcome: str
    action: str
    features: list[str]
    value: float
    costs: tuple[str, ...]
    units: Path | None
    baseline: str | None
    family: str | None
    cluster: str | None
    weights: str | None
    trials: str | None
    continuous: bool | None
    model: Path | None
    categorical: list[str]
    decimal: str | None
    effect_priors: tuple[str, ...]
    actions: list[str]
    risk_aversion: float | None
    set_priors: tuple[str, ...]
    extrapolate: bool
    seed: int
    out: Path
    report: ReportSettings
