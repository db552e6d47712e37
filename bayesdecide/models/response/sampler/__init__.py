"""Exact MCMC for one response function under a Gaussian likelihood, in compiled kernels.

The likelihood enters only through the Gram matrix of the basis under each action, so most moves
never touch the rows. One sweep (`sweep.py`) alternates

    smooth.py   each block's coefficients and scale, and each pool's scale      no rows
    leaps.py    a block's scale again, with its coefficients integrated out     no rows
    joint.py    all coefficients that matter, at once, by a Cholesky factor     no rows
    terms.py    product terms born, killed and moved, with those coefficients
                integrated out                                                  passes in rows.py

A sweep is reversible, so it also serves as the proposal for other likelihoods (`tether.py`).
"""
