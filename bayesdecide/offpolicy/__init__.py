"""Evidence from logged actions: scores, estimates of a policy, and where the logs are too thin.

The modules, in the order in which the data pass through them:

1. `logs` reads the table into a `sample`, weighted by `dropout_weights`.
2. `propensities` turns the `stated` or estimated propensities into importance weights. Stated ones
   face `propensity_checks`, and estimated ones are post-stratified by `level_shares`.
3. `scores` combines the weights with one of the `loss_models`, which `adjustment` corrects for the
   confounders. The models of the loss and of the action come from `learners`, through `crossfit`.
4. `estimators` gives each row's term in a policy's value, and `contrasts` the interval of their mean,
   with allowances from `events` and `uncompared`.
5. `balance` and `overlap` check the evidence. `targeting` judges a ranking, and `replay` a learner.
"""
