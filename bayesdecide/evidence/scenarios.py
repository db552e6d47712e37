"""Several fits as evidence, with no weights between them: competing priors, or experts who disagree."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.distributions.composites import Pooled
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, Response, Units
from bayesdecide.identification.support import LackOfOverlap
from bayesdecide.messages.text import listing


class Scenarios(Evidence):
    """Each member, averaged over its own draws, counts as one draw."""

    chains = 1
    is_distribution = False

    def __init__(self, members: Mapping[Any, Evidence] | Sequence[Evidence]) -> None:
        self.members = dict(members) if isinstance(members, Mapping) else dict(enumerate(members))
        fits = list(self.members.values())
        are_usable = all(isinstance(fit, Evidence) and not fit.outcomes for fit in fits)
        if len(fits) < 2 or not are_usable:
            raise InputError(
                "Several priors are a dict or a list of two or more posteriors or Draws, each of one outcome."
            )
        first = fits[0]
        if not first.continuous and any(set(fit.actions) != set(first.actions) for fit in fits):
            raise InputError(
                "All the priors need the same actions, but they have "
                f"{'; '.join(listing(fit.actions) for fit in fits)}."
            )
        self.actions = first.actions
        self.continuous = first.continuous
        self.trial = first.trial
        self.draws = len(fits)
        self.diagnostics = tuple(dict.fromkeys(note for fit in fits for note in fit.diagnostics))

    def __repr__(self) -> str:
        return f"The priors {listing(self.members)}"

    def for_loss(self, linear: bool) -> Evidence:
        suited = {name: fit.for_loss(linear) for name, fit in self.members.items()}
        if all(suited[name] is fit for name, fit in self.members.items()):
            return self
        return Scenarios(suited)

    def refit(self, table: pd.DataFrame, brief: bool = False) -> Evidence:
        return Scenarios({name: fit.refit(table, brief) for name, fit in self.members.items()})

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the units, and a structured array with a field for each member's encoding."""
        fits = list(self.members.values())
        frame, _ = fits[0].read_units(units)
        encodings = {str(index): fit.read_units(frame)[1] for index, fit in enumerate(fits)}
        fields = [(name, part.dtype, part.shape[1:]) for name, part in encodings.items()]
        encoded = np.empty(len(frame), dtype=fields)
        for name, part in encodings.items():
            encoded[name] = part
        return frame, encoded

    def respond(self, encoded: np.ndarray) -> Response:
        responses = [fit.respond(part) for fit, part in self._split(encoded)]

        def pooled(action: Hashable, units: Units = ALL) -> Pooled:
            return Pooled([response(action, units) for response in responses])

        return pooled

    def lacks_of_overlap(self, encoded: np.ndarray, actions: Sequence[Any]) -> list[LackOfOverlap]:
        by_description = {
            lack.description: lack
            for fit, part in self._split(encoded)
            for lack in fit.lacks_of_overlap(part, actions)
        }
        return list(by_description.values())

    def tiles(self, n_units: int) -> list[slice]:
        """Cut the units as finely as any member does."""
        return max((fit.tiles(n_units) for fit in self.members.values()), key=len)

    def _split(self, encoded: np.ndarray) -> list[tuple[Evidence, np.ndarray]]:
        """Pair each member with its encoding of the units."""
        return [(fit, encoded[str(index)]) for index, fit in enumerate(self.members.values())]
