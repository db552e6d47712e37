"""The noise of the quasi-likelihood families, which is learned from residuals.

    residuals.py   what a fit leaves unexplained
    stepwise.py    small regressions, for the parts of the noise that vary with the features
    outliers.py    extreme rows, which count toward the mean but cannot each get a product term
    dispersion.py  the noise's size, by moments: it weights the rows, and so sets every interval
    components.py  finite mixtures fitted to an action's residuals, with their uncertainty
    shape.py       those mixtures as draws, and as each unit's distribution
    atoms.py       the same for an outcome with only a few values

A *group* is the rows that share a distribution of noise: those of one action, or of all doses.
The shape never feeds back into the mean. It serves non-linear losses and predictive draws.
"""
