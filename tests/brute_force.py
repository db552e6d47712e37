"""Every assignment that a rule class can make, listed from the definitions, for tiny problems."""

from itertools import combinations, product

import numpy as np
import pandas as pd

from bayesdecide import rules


def sides(values):
    """Return every set of rows that one question about a column can pick out."""
    levels = sorted(values.dropna().unique())
    if pd.api.types.is_numeric_dtype(values):
        picked = [(values < level).to_numpy() for level in [*levels, np.inf]]
    else:
        picked = [
            values.isin(subset).to_numpy()
            for size in range(len(levels) + 1)
            for subset in combinations(levels, size)
        ]
    is_missing = values.isna().to_numpy()
    picked += [side | is_missing for side in picked]
    return np.unique([*picked, *(~side for side in picked)], axis=0)


def trees(units, actions, rule, logged):
    """Return every assignment of a tree, and the fewest leaves with which each can be made."""
    splits = np.unique(np.vstack([sides(units[name]) for name in rule.features]), axis=0)
    # An assignment is coded as a number with one digit for each unit, so two branches' codes add up.
    place_values = actions ** np.arange(len(units))
    cache = {}

    def fewest_leaves(inside, depth):
        key = inside.tobytes(), depth
        if key not in cache:
            cache[key] = grow(inside, depth)
        return cache[key]

    def grow(inside, depth):
        counts = np.bincount(logged[inside], minlength=actions)
        if inside.sum() < rule.min_leaf or counts.min() < rule.min_per_action:
            return {}
        leaves_by_code = {action * int(place_values[inside].sum()): 1 for action in range(actions)}
        if depth == 0:
            return leaves_by_code
        for left in np.unique(splits & inside, axis=0):
            right = inside & ~left
            has_first_row = left[inside.argmax()]  # so that mirror images are tried only once
            if not (has_first_row and right.any()):
                continue
            branches = (fewest_leaves(side, depth - 1).items() for side in (left, right))
            for (left_code, left_leaves), (right_code, right_leaves) in product(*branches):
                code = left_code + right_code
                n_leaves = left_leaves + right_leaves
                leaves_by_code[code] = min(n_leaves, leaves_by_code.get(code, n_leaves))
        return leaves_by_code

    leaves_by_code = fewest_leaves(np.ones(len(units), bool), rule.depth)
    codes = np.array(list(leaves_by_code))
    return codes[:, None] // place_values % actions, np.array(list(leaves_by_code.values()))


def half_spaces(table):
    """The features must be small whole numbers, so that small whole weights reach every direction."""
    x = pd.get_dummies(table, dtype=float).to_numpy(float)
    n_units, n_terms = x.shape
    known = ~np.isnan(x).any(axis=1)
    largest = 8 if n_terms < 4 else 3
    weights = np.array(list(product(range(-largest, largest + 1), repeat=n_terms)))
    sums = weights @ np.nan_to_num(x).T
    inside = (sums[:, None] >= sums[..., None]).reshape(-1, n_units) & known
    codes = np.unique([0, *np.unique(inside @ 2 ** np.arange(n_units))])
    return (codes[:, None] >> np.arange(n_units)) & 1


def quadrants(table):
    """Return every set of rows that questions about two different columns pick out together."""
    pairs = combinations([sides(table[name]) for name in table], 2)
    return np.array([one & other for pair in pairs for one, other in product(*pair)])


def assignments(rule, units, actions, logged):
    """Return (assignment, unit) actions, with 0 as the baseline, and each one's number of leaves."""
    if isinstance(rule, rules.Tree):
        return trees(units, actions, rule, logged)
    if isinstance(rule, rules.Threshold):
        return trees(units, actions, rules.Tree(1, features=rule.features), logged)
    if isinstance(rule, rules.Unrestricted):
        assigned = np.array(list(product(range(actions), repeat=len(units))))
    elif isinstance(rule, rules.Constant):
        assigned = np.repeat(np.arange(actions)[:, None], len(units), axis=1)
    else:
        regions = half_spaces if isinstance(rule, rules.Linear) else quadrants
        inside = regions(units[list(rule.features)])
        assigned = np.vstack([action * inside for action in range(1, actions)])
    return assigned, np.zeros(len(assigned))
