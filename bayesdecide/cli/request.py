"""What the user asked for on the command line."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Request:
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
    extrapolate: bool
    seed: int
    out: Path
