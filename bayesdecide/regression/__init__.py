"""Point estimates by regression, which models and off-policy scores share.

==============  ==========================================================================
`regressors`    the design matrix of a trial's features
`glm`           generalised linear models, by maximum likelihood or with a ridge penalty
`ridge`         ridge regression by least squares, in closed form
`logistic`      logistic regression with a fixed normal prior, for large or sparse designs
`boosting`      gradient-boosted trees
`propensity`    models of the logged action, built from the last two
`estimators`    the adapter for users' scikit-learn estimators
`threads`       running scikit-learn on one thread
==============  ==========================================================================
"""
