# Textbook GP-EI on standardised values from a Sobol design, with nothing added: a baseline.
defaults:
  - searcher/gp
  - override design: sobol
  - override kernel: matern52
  - override warp: none
  - _self_

_target_: bolab.optimizers.full_budget.FullBudget
check_noise: false
deadline: null  # it does not weigh time
model: {cap: null, mean: 0, robust: false}
