"""How `decide` reduces uncertainty to one number. Each works with every rule class and constraint."""

from bayesdecide.criteria.standard import (
    Bayes,
    Confounding,
    Criterion,
    CVaR,
    Minimax,
    MinimaxRegret,
)

__all__ = ["Bayes", "CVaR", "Confounding", "Criterion", "Minimax", "MinimaxRegret"]
