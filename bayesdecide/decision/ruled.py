"""What the decisions from logs, from bounds and on networks all read off their policy."""

from typing import Any

import pandas as pd

from bayesdecide.messages.display import Shown
from bayesdecide.policies.base import Policy


class Ruled(Shown):
    """A decision whose policy holds its actions."""

    policy: Policy

    @property
    def baseline(self) -> Any:
        """The status quo."""
        return self.policy.baseline

    @property
    def actions(self) -> pd.Series:
        """Each unit's action; if it is randomised, one draw of the lot."""
        return self.policy.actions

    @property
    def limits(self) -> pd.DataFrame:
        """A row per constraint, with its use and its price. Nonlinear spillovers leave it no price."""
        return self.policy.limits
