"""The exact search for trees.

A tree's best cost on some rows is the least, over first splits, of its two sides' best costs one level
down. A tree of one split is a *stump*. Three methods find the best first split without trying them all,
and `splits` chooses the quickest for each set of rows:

- `pair_sums`, where features have few values: sums over pairs of tests answer every split at once.
- `sweeps`, at depth two: one pass over a second feature evaluates sixteen cuts of the first.
- `bisection`, deeper: cuts are ruled out by the bounds that their neighbours give.

Limits tie the branches together, so `frontiers` lists every subtree that could still be part of the best.
"""
