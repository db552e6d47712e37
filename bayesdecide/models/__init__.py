"""Causal models of a trial, and the way from a table to their posterior.

Read downward from `fit`; each of these imports only those below it.

    fit.py          reads the table, builds a model and picks its sampler
    posterior.py    what the user gets
    reweighting/    brings priors on the average effect into the draws
    draws.py        a model with draws of its parameters, which predicts for any units
    sampling.py     each kind of model's usual sampler
    response/       the built-in model; gp/ has the Gaussian process with a user's kernel
    base.py         what every model provides

A user's own model enters by `pymc/from_pymc.py` in place of `fit`. `comparison.py`, `ensembles.py`
and `variants.py` work with finished posteriors.
"""
