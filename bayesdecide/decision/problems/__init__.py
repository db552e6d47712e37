"""One problem for each kind of evidence. Importing a kind's file registers it with `formulate`."""

from bayesdecide.decision.problems import bounds, draws, logs, network
from bayesdecide.decision.problems.base import Problem, formulate

__all__ = ["Problem", "bounds", "draws", "formulate", "logs", "network"]
