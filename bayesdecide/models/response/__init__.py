"""The built-in model of the response to features and action.

function.py     the mathematics, and the prior as arrays; read this first
model.py        the model as data, made of a basis, factors, a coding and an adjustment
recognition.py  chooses the family and the default priors, with the help of a pilot fit
sampling.py     runs chains (runner.py) of the compiled updates (sampler/) until they converge
predict.py      evaluates the draws on any units
prior/          the same prior as a density, as a simulator and in PyMC
"""
