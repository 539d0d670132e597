# Bayesian optimisation at full fidelity: a SingleTaskGP and Expected Improvement.
defaults:
  - searcher/gp
  - _self_

_target_: bolab.optimizers.full_budget.FullBudget
