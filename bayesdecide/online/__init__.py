"""Learners that decide in sequence, and log what they did so that it can be evaluated."""

from bayesdecide.online.exp4 import Exp4
from bayesdecide.online.hedge import Hedge
from bayesdecide.online.thompson import Thompson

__all__ = ["Exp4", "Hedge", "Thompson"]
