"""A user's own PyMC model as a posterior.

`from_pymc` wraps the model in a `model.CustomModel`, which predicts for any units under any action.

1. `graph` finds the outcome, the mediators and the per-row arrays that they depend on.
2. `sources` matches each array to the action, a mediator or a column, and learns its coding
   (`codings`). `dependence` makes sure that nothing that the action determines is held fixed.
3. `nodes` turns each observed variable into a function of those arrays. Its noise is integrated
   (`likelihoods`) or else simulated (`common_noise`).
4. `traces` samples the model, `draws` checks a trace against it, and `verification` checks by
   evaluation that the model has been read rightly.
5. `units` codes new units, once `ambiguity` has found that the fitted rows settle their coding.

`prior` and `changes` serve the studies of a prior. The other modules each serve one of those steps.
"""
