"""Every assignment that a rule class can make, listed from the definitions, for tiny problems."""

from itertools import combinations, product

import numpy as np
import pandas as pd

from bayesdecide import rules


def sides(values):
    """Return every set of rows that one question about a column can pick out."""
    gaps = values.isna().to_numpy()
    levels = sorted(values.dropna().unique())
    if pd.api.types.is_numeric_dtype(values):
        found = [(values < level).to_numpy() for level in [*levels, np.inf]]
    else:
        found = [
            values.isin(s).to_numpy()
            for k in range(len(levels) + 1)
            for s in combinations(levels, k)
        ]
    found += [side | gaps for side in found]
    return np.unique([*found, *(~side for side in found)], axis=0)


def trees(units, actions, rule, logged):
    """Return the fewest leaves with which each assignment can be made."""
    splits = np.unique(np.vstack([sides(units[name]) for name in rule.features]), axis=0)
    powers, known = actions ** np.arange(len(units)), {}

    def grow(inside, depth):
        key = inside.tobytes(), depth
        if key not in known:
            counts = np.bincount(logged[inside], minlength=actions)
            enough = inside.sum() >= rule.min_leaf and counts.min() >= rule.min_per_action
            found = known[key] = {
                action * int(powers[inside].sum()): 1 for action in range(actions * enough)
            }
            for side in np.unique(splits & inside, axis=0) if depth and enough else ():
                if side[inside.argmax()] and (inside & ~side).any():
                    pairs = product(
                        grow(side, depth - 1).items(), grow(inside & ~side, depth - 1).items()
                    )
                    for (left, one), (right, other) in pairs:
                        found[left + right] = min(one + other, found.get(left + right, 99))
        return known[key]

    found = grow(np.ones(len(units), bool), rule.depth)
    return np.array(list(found))[:, None] // powers % actions, np.array(list(found.values()))


def half_spaces(table):
    """The features must be small whole numbers, so that small whole weights reach every direction."""
    x = pd.get_dummies(table, dtype=float).to_numpy(float)
    known, reach = ~np.isnan(x).any(axis=1), 8 if x.shape[1] < 4 else 3
    scores = (
        np.array(list(product(range(-reach, reach + 1), repeat=x.shape[1]))) @ np.nan_to_num(x).T
    )
    inside = (scores[:, None] >= scores[..., None]).reshape(-1, len(x)) & known
    codes = np.unique([0, *np.unique(inside @ 2 ** np.arange(len(x)))])
    return (codes[:, None] >> np.arange(len(x))) & 1


def assignments(rule, units, actions, logged):
    """Return (assignment, unit) actions, with 0 as the baseline, and each one's number of leaves."""
    if isinstance(rule, rules.Tree):
        return trees(units, actions, rule, logged)
    if isinstance(rule, rules.Threshold):
        return trees(units, actions, rules.Tree(1, features=rule.features), logged)
    if isinstance(rule, rules.Unrestricted):
        found = np.array(list(product(range(actions), repeat=len(units))))
    elif isinstance(rule, rules.Constant):
        found = np.repeat(np.arange(actions)[:, None], len(units), axis=1)
    else:
        if isinstance(rule, rules.Linear):
            inside = half_spaces(units[list(rule.features)])
        else:
            pairs = combinations([sides(units[name]) for name in rule.features], 2)
            inside = np.array([one & other for pair in pairs for one, other in product(*pair)])
        found = np.vstack([action * inside for action in range(1, actions)])
    return found, np.zeros(len(found))
