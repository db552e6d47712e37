"""Exact MCMC for one response function under a Gaussian likelihood, in compiled kernels.

The likelihood enters only through the Gram matrix of the basis under each action (`gram.py`), so
most updates never touch the rows. One sweep (`sweep.py`) alternates

    blocks.py           Gibbs updates of each block's coefficients and scale, and of each pool's scale
    collapsed.py        a block's scale again, with its coefficients integrated out
    working_set.py      a joint draw of all the coefficients that the data can move
    reversible_jump.py  births, deaths and changes of product terms, with that set integrated out

Only the last makes passes over the rows (`rows.py`). `state.py` describes the arrays that they share,
and `chain.py` holds those arrays for one chain.

With normal noise, a sweep alternates with a draw of the noise's size (`NormalSampler`). A sweep is
reversible, so under any other likelihood it serves as a Metropolis-Hastings proposal (the auxiliary
gradient sampler).
"""
