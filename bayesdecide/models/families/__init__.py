"""The distributions that an outcome may have. A new family is one class in one of these modules.

base.py       what a family must provide
symmetric.py  normal, heteroscedastic and Student-t noise
counts.py     binary outcomes, successes out of trials, and counts
positive.py   skewed amounts, with or without zeros
quasi.py      the defaults, which model only the mean
"""

from bayesdecide.models.families import counts, positive, quasi, symmetric
from bayesdecide.models.families.base import FAMILIES, Family

__all__ = ["FAMILIES", "Family", "counts", "positive", "quasi", "symmetric"]
