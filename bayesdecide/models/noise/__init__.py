"""The noise of the quasi-likelihood families, which is learned from residuals.

    residuals.py   what a fit leaves unexplained
    stepwise.py    small regressions, for the parts of the noise that vary with the features
    outliers.py    wild rows, which count toward the mean but cannot buy a term of their own
    dispersion.py  the noise's size, by moments: it weighs the rows, and so sets every interval
    components.py  mixtures fitted to an action's residuals, with their uncertainty
    shape.py       those mixtures as draws, and as each unit's distribution
    atoms.py       the same for an outcome with only a few values

The shape never feeds back into the mean. It serves non-linear losses and predictive draws.
"""
