"""Several fits as evidence, with no weights between them: rival priors, or experts who disagree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.distributions.composites import Pooled
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence, Response
from bayesdecide.identification.support import LackOfOverlap
from bayesdecide.messages.text import listing


class Scenarios(Evidence):
    """Each member, averaged over its own draws, counts as one draw."""

    chains, is_distribution = 1, False

    def __init__(self, members: Mapping[Any, Evidence] | Sequence[Evidence]) -> None:
        self.members = dict(members) if isinstance(members, Mapping) else dict(enumerate(members))
        fits = list(self.members.values())
        if len(fits) < 2 or not all(
            isinstance(each, Evidence) and not each.outcomes for each in fits
        ):
            raise InputError(
                "Several priors are a dict or a list of two or more posteriors or Draws, each of one outcome."
            )
        first = fits[0]
        if not first.continuous and any(set(each.actions) != set(first.actions) for each in fits):
            raise InputError(
                "All the priors need the same actions, but they have "
                f"{'; '.join(listing(e.actions) for e in fits)}."
            )
        self.actions = first.actions
        self.continuous = first.continuous
        self.trial = first.trial
        self.draws = len(fits)
        self.diagnostics = tuple(dict.fromkeys(note for each in fits for note in each.diagnostics))

    def __repr__(self) -> str:
        return f"The priors {listing(self.members)}"

    def for_loss(self, linear: bool) -> Evidence:
        suited = {name: each.for_loss(linear) for name, each in self.members.items()}
        return (
            self
            if all(suited[name] is each for name, each in self.members.items())
            else Scenarios(suited)
        )

    def refit(self, table: pd.DataFrame, brief: bool = False) -> Evidence:
        return Scenarios({name: each.refit(table, brief) for name, each in self.members.items()})

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame = next(iter(self.members.values())).read_units(units)[0]
        parts = [each.read_units(frame)[1] for each in self.members.values()]
        encoded = np.empty(
            len(frame), [(str(i), own.dtype, own.shape[1:]) for i, own in enumerate(parts)]
        )
        for index, own in enumerate(parts):
            encoded[str(index)] = own
        return frame, encoded

    def respond(self, encoded: np.ndarray) -> Response:
        responses = [each.respond(encoded[str(i)]) for i, each in enumerate(self.members.values())]
        return lambda action, units=ALL: Pooled([each(action, units) for each in responses])

    def gaps(self, encoded: np.ndarray, actions: Sequence[Any]) -> list[LackOfOverlap]:
        gaps = (
            gap
            for i, each in enumerate(self.members.values())
            for gap in each.gaps(encoded[str(i)], actions)
        )
        return list({gap.description: gap for gap in gaps}.values())

    def tiles(self, units: int) -> list[slice]:
        return max((each.tiles(units) for each in self.members.values()), key=len)
